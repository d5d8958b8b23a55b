#!/bin/bash
# The course's own tools notice what they are there to notice.
# shellcheck source=../../tests/checks.sh
source "$(dirname "$0")/../../tests/checks.sh"

test_a_stale_page_is_refused_until_it_is_rewritten() {
    cp -r "$root/course" "$tmp/course"
    local replay=$tmp/course/tools/replay page=$tmp/course/01-ports/page.md
    printf '%s\n' '<!-- ../helloib.h: seconds -->' '```c' 'old code' '```' \
        '```console' '$ echo new output' 'old output' '```' >"$page"
    exits 1 "$replay" "$page"
    says '-old code' '+static inline double seconds(void)' '-old output' '+new output'
    exits 0 "$replay" --write "$page"
    exits 0 "$replay" "$page"
}

test_a_check_that_cannot_be_tried_says_why() {
    exits 2 "$root/course/check" 14
    says usage
    echo 'not C' >"$tmp/answer.c"
    exits 2 "$root/course/check" 3 "$tmp/answer.c"
    says 'does not compile'
}

run_tests
