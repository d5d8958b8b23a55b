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
