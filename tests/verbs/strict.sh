#!/bin/bash
# Each planted mistake is caught by --strict, and its right twin is left alone.
#
# usage: strict.sh [SEEDS]    (default: 2)
set -uo pipefail
seeds=${1:-2}
topology=$(dirname "$0")/two-cards.yaml
failures=0

# check PROGRAM VARIANT STATUS PATTERN: with no pattern, the fabric must say nothing.
check() {
    local seed output status
    for ((seed = 0; seed < seeds; seed++)); do
        output=$(verbena run --strict --seed $seed --topology "$topology" -- verbs_planted "$1" "$2" 2>&1)
        status=$?
        if [[ $status == "$3" ]] &&
            if [[ $4 ]]; then grep -qE "$4" <<<"$output"; else [[ $output != *verbena:* ]]; fi; then
            continue
        fi
        printf '%s %s, seed %s: status %s, wanted %s and /%s/:\n%s\n' "$1" "$2" $seed $status "$3" "$4" "$output"
        failures=$((failures + 1))
    done
}

# The call, a work request and the rule.
details='ibv_[a-z_]+: .*\(wr_id [0-9a-fx]+\) on QP 0x.* Rule: '
while read -r program status heading; do
    check "$program" right 0 ''
    [[ $status == - ]] || check "$program" wrong "$status" "$heading: $details"
done <<'EOF'
reuse_send_buffer           123  mistake \(send-buffer-changed\)
reuse_after_reply           123  mistake \(send-buffer-changed\)
reuse_after_the_wrong_completion 123 mistake \(send-buffer-changed\)
repost_before_reading       -
receive_bells_in_one_buffer 123  mistake \(buffer-posted-twice\)
keep_reads_in_order         -
destroy_after_posting       1    \(request-abandoned\)
read_early                  1    \(buffer-used-early\)
receive_early               1    \(buffer-used-early\)
read_next_to_a_receive      -
post_receive_twice          123  mistake \(buffer-posted-twice\)
ping_pong_in_one_buffer     -
read_twice_into_one_buffer  123  mistake \(buffer-posted-twice\)
forward_what_is_read        123  mistake \(missing-fence\)
overwrite_what_is_read      123  mistake \(missing-fence\)
write_after_atomic          123  mistake \(missing-fence\)
release_what_is_read        1    possible cause of the failure \(missing-fence\)
notify_on_another_qp        1    \(order-across-qps\)
read_back_on_another_qp     123  mistake \(order-across-qps\)
watch_last_byte             1    \(order-within-write\)
read_deeper_than_the_peer   123  mistake \(max-rd-atomic\)
add_through_two_cards       123  mistake \(atomics-two-cards\)
send_from_remapped_memory   123  mistake \(memory-remapped\)
EOF

expect_status() {
    local wanted=$1
    shift
    "$@" >/dev/null 2>&1
    [[ $? == "$wanted" ]] && return
    echo "$*: wanted status $wanted"
    failures=$((failures + 1))
}

# A mistake reaches every strict run around it, and never hides the command's own failure.
planted='verbs_planted reuse_send_buffer wrong'
expect_status 0 verbena run --private -- sh -c "$planted"
expect_status 123 verbena run --strict --private -- sh -c "verbena run --private -- $planted"
expect_status 123 verbena run --strict --private -- sh -c "verbena run --strict -- $planted; true"
expect_status 123 verbena run --strict -n 2 -- sh -c "$planted"
expect_status 7 verbena run --strict --private -- sh -c "$planted; exit 7"
expect_status 125 verbena run --strict --slow-motion 10 -- true
expect_status 125 verbena run --strict --native -- true
expect_status 125 verbena run --slow-motion 0 -- true
((failures == 0))
