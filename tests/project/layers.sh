#!/bin/bash
# tools/check-layers refuses each forbidden use, and no other.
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

# judging STATUS [FILE TEXT]...: judge a tree of these files.
judging() {
    local status=$1 tree
    tree=$(mktemp -d "$tmp/tree.XXXXXX")
    while (($# > 1)); do
        install -D -m 644 <(printf '%b\n' "$3") "$tree/$2"
        shift 2
    done
    exits "$status" "$root/tools/check-layers" "$tree"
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
    including 0 python/core/a.c '<verbena.h>'
    including 1 python/core/a.c '"../../src/base/error.h"'
    says 'python/ may not use src/'
    including 1 course/01/a.c '"src/base/error.h"'
    including 1 include/verbena_verbs.h '"base/error.h"'
}

test_a_new_folder_of_the_library_must_be_given_a_place() {
    including 1 src/extra/a.c '<string.h>'
    says 'not a layer'
}

test_a_circle_of_includes_is_refused() {
    for folder in src/base fabric/base; do
        local files=("$folder/a.h" '' "$folder/b.h" '#include "a.h"' "$folder/c.h" '#include "b.h"')
        judging 0 "${files[@]}" "$folder/d.c" '#include "c.h"'
        judging 1 "${files[@]}" "$folder/a.c" '#include "c.h"'
        says 'is part of a circle' "$folder/a.c:1 includes $folder/c.h"
    done
}

test_a_circle_of_calls_is_refused_though_one_header_declares_all() {
    for folder in src/base fabric/base; do
        local files=("$folder/all.h" 'int up(void);\nint down(void);'
            "$folder/a.c" '#include "all.h"\nint up(void) { return down(); }' "$folder/b.c")
        judging 0 "${files[@]}" '#include "all.h"\nint down(void) { return 0; /* up() */ }'
        judging 1 "${files[@]}" '#include "all.h"\nint down(void) { return up(); }'
        says "$folder/b.c uses up of $folder/a.c"
    done
}

test_only_three_folders_see_a_verbs_header() {
    for folder in transport/verbs discover connect/methods; do
        judging 0 "src/$folder/a.c" '#include <infiniband/verbs.h>\n#include <rdma/rdma_cma.h>'
    done
    for folder in base transport protocol connect api multicast group; do
        judging 1 "src/$folder/a.c" '#include <infiniband/verbs.h>'
        says "src/$folder/a.c: error: includes infiniband/verbs.h"
    done
    judging 1 src/discover/a.h '#include <rdma/rdma_cma.h>' src/api/b.c '#include "discover/a.h"'
    says 'rdma/rdma_cma.h, through src/discover/a.h'
}

test_the_protocol_uses_a_transport_only_through_the_seam() {
    judging 1 src/transport/verbs/a.h '' src/protocol/b.c '#include "transport/verbs/a.h"'
    says 'only the seam'
}

run_tests
