#!/bin/bash
# Every pattern of verbena bench verifies every byte, with small and with large messages.
#
# usage: bench-patterns.sh PRESET RANKS...
# shellcheck source=../checks.sh
source "$(dirname "$0")/../checks.sh"

patterns=$(verbena bench --help | sed -n '/The patterns:/,/--size/s/^  \([a-z][a-z-]*\) .*/\1/p')
[[ $patterns == pingpong*all-to-all*connect* ]] || fail "the help lists no patterns"

for ranks in "${@:2}"; do
    for pattern in $patterns; do
        [[ $1 != iwarp || $pattern != atomic ]] || continue # such cards have none
        reports verbena run --topology "$1" -n "$ranks" -- \
            verbena bench "$pattern" --size 8,3001,70001 --iters 40 --time-ms 10 --verify --json
        json '[.pattern, .ranks, .verified]' "[\"$pattern\",$ranks,true]"
        json '.results | length > 0 and all(.latency_us > 0 and .messages_per_s > 0)' true
        echo "ok: $pattern with $ranks ranks"
    done
done
eventually no_fabrics
