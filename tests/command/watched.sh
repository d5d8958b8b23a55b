#!/bin/bash
# verbena bench, watched from outside: by strace, and through a library that corrupts its messages.
#
# usage: watched.sh BIT-FLIPPER-LIBRARY
# shellcheck source=../checks.sh
source "$(dirname "$0")/../checks.sh"
bit_flipper=$1

test_verify_notices_one_wrong_bit() {
    cp "$bit_flipper" "$tmp/preload.so" # LD_PRELOAD cannot hold a path with a space.
    export LD_PRELOAD=$tmp/preload.so
    for pattern in pingpong stream put fan-in all-to-all connect; do
        exits 0 verbena run -- verbena bench $pattern --size 777 --iters 2
        exits 1 verbena run -- verbena bench $pattern --size 777 --iters 2 --verify
        says "verification failed" "byte 776 of 777"
        never_says median
    done
}

# Waiting for a peer that has lost its CPU takes system calls, as many as the machine is busy.
# Moving a message must take none.
test_a_small_message_costs_no_system_call() {
    local calls messages=200000
    exits 0 strace -fc -o "$tmp/calls" verbena run -- verbena bench stream --size 8 --time-ms 1 \
        --iters $messages
    output=$(<"$tmp/calls")
    calls=$(awk '$NF !~ /total|sched_yield/ && $4 ~ /^[0-9]+$/ { n += $4 } END { print n }' <<<"$output")
    ((calls > 0 && calls < messages / 4)) || fail "$calls system calls for $messages messages"
}

run_tests
