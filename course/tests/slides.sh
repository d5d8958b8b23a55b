#!/bin/bash
# One command makes the slides; they hold every lesson, and none spills onto a second page.
# shellcheck source=../../tests/checks.sh
source "$(dirname "$0")/../../tests/checks.sh"

exits 0 "$root/course/slides" "$tmp"
slides=$(grep -c 'class="slide' "$tmp/helloib.html")
exits 0 pdfinfo "$tmp/helloib.pdf"
says "Pages: $slides "
exits 0 pdftotext "$tmp/helloib.pdf" -
for page in "$root"/course/*/README.md; do says "$(sed -n '1s/^# //p' "$page")"; done

# shellcheck disable=SC2016 # the backticks are the fences of a code block
diagrams=$(sed -sn '/^```text/,/^```$/p' "$root"/course/*/README.md)
if output=$(LC_ALL=C.UTF-8 grep -E '.{85}' <<<"$diagrams"); then
    fail "a diagram is wider than a slide"
fi
