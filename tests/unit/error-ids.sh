#!/bin/bash
# Every id that the library can give is in the manual.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

ids=$(cat "$root"/src/*/*.[ch] | tr -s '[:space:]' ' ' | grep -oE 'VB_E[A-Z]+, "[a-z-]+"' | cut -d'"' -f2 | sort -u)
(($(wc -w <<<"$ids") > 40)) || fail "the ids were not found"
for id in $ids; do
    grep -qF "\`$id\`" "$root/docs/errors.md" || fail "docs/errors.md does not explain $id"
done
