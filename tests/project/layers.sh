#!/bin/bash
# tools/check-layers refuses each forbidden include, however it is spelt, and no other.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

# including STATUS FILE NAME: judge a small tree in which FILE includes NAME.
including() {
    local tree file
    tree=$(mktemp -d "$tmp/tree.XXXXXX")
    for file in include/verbena.h src/base/error.h src/connect/oob.h fabric/model/fabric.h "$2"; do
        install -D -m 644 /dev/null "$tree/$file"
    done
    printf '#include <stdio.h>\n#  include %s\n' "$3" >"$tree/$2"
    exits "$1" "$root/tools/check-layers" "$tree"
}

test_layers_may_point_down() {
    including 0 src/connect/a.c '"base/error.h"'
    including 0 src/connect/a.c '"oob.h"'
    including 0 src/base/a.c '<verbena.h>'
    including 0 cli/a.c '<verbena.h>'
    including 0 cli/run/a.c '"model/fabric.h"'
}

test_a_layer_may_not_include_a_later_one() {
    including 1 src/base/a.c '"connect/oob.h"'
    says 'src/base/a.c:2: error: includes src/connect/oob.h'
    including 1 src/transport/a.h '"../connect/oob.h"'
}

test_the_library_and_the_fabric_share_nothing() {
    including 1 src/group/a.c '"model/fabric.h"'
    says 'src/ may not use fabric/'
    including 1 src/group/a.c '"../../fabric/model/fabric.h"'
    including 1 fabric/cm/a.c '<base/error.h>'
    including 1 fabric/cm/a.c '<verbena.h>'
}

test_users_of_the_library_see_only_its_public_headers() {
    including 1 cli/a.c '"base/error.h"'
    including 1 course/01/a.c '"src/base/error.h"'
    including 1 include/verbena_verbs.h '"base/error.h"'
}

test_a_new_folder_of_the_library_must_be_given_a_place() {
    including 1 src/extra/a.c '<string.h>'
    says 'not a layer'
}

run_tests
