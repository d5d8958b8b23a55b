#!/bin/bash
# The manual's links lead somewhere, and its C compiles against the headers.
# shellcheck source=../project/user.sh
. "$(dirname "$0")/../project/user.sh"

anchors_of() { sed -nE 's/^#+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

# shellcheck disable=SC2016 # the backticks are the fences of a code block
test_every_link_leads_somewhere() {
    local page link file
    for page in "$root"/{README,CHANGELOG,docs/*,course/README,course/*/README}.md; do
        while read -r link; do
            file=$(dirname "$page")/${link%#*}
            [[ $link != \#* ]] || file=$page
            [[ -e $file ]] || fail "$page links to $link"
            [[ $link != *\#* ]] || grep -qxF "${link#*#}" <<<"$(anchors_of "$file")" ||
                fail "$page links to $link, and there is no such heading"
        done < <(sed '/^```/,/^```/d' "$page" | grep -oP '\]\((?!https?:)\K[^)]+')
    done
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
