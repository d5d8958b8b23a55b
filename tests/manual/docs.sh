#!/bin/bash
# The manual's links lead somewhere, and its C compiles against the headers.
# shellcheck source=../project/user.sh
. "$(dirname "$0")/../project/user.sh"

test_every_link_leads_somewhere() {
    exits 0 "$root/tests/manual/links.py" "$root"
}

test_the_readme_leads_to_every_page() {
    local page
    for page in "$root"/docs/*.md; do
        grep -qF "(docs/${page##*/})" "$root/README.md" || fail "README.md does not name $page"
    done
}

# They are fragments, so each goes in a function, among the variables that it takes for granted.
test_every_fragment_of_c_compiles() {
    local page
    for page in "$root"/docs/*.md; do
        awk -v page="$page" '
            $0 == "```c" { printf "void at_%d(void) {\n#line %d \"%s\"\n", NR, NR + 1, page; c = 1; next }
            /^```/ && c { print "}"; c = 0 }
            c' "$page" >"$tmp/fragments.c"
        exits 0 cc -fsyntax-only -Werror -I "$root/include" -include "$root/tests/manual/granted.h" \
            "$tmp/fragments.c"
    done
}

run_tests
