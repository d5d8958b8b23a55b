#!/bin/bash
# --strict catches each planted mistake, and says nothing about the corrected program.
#
# usage: strict.sh [SEEDS]    (default: 2)
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"
seeds=${1:-2}

# planted SEED PROGRAM wrong|right
planted() {
    verbena run --strict --seed "$1" --topology "$root/tests/verbs/two-cards.yaml" -- \
        verbs_planted --role "$2" "$3" </dev/null
}

# A pause exposes a mistake only if the program runs during it, and a busy machine may not let it.
planted_until_caught() {
    planted "$@" && planted "$@" && planted "$@"
}

test_each_mistake_is_reported_with_its_call_work_request_and_rule() {
    local program code heading seed details='ibv_[a-z_]+: .*\(wr_id [0-9a-fx]+\) on QP 0x.* Rule: '
    while read -r program code heading; do
        for ((seed = 0; seed < seeds; seed++)); do
            exits 0 planted $seed "$program" right
            never_says verbena:
            [[ $code != - ]] || continue
            exits "$code" planted_until_caught $seed "$program" wrong
            grep -qE "$heading: $details" <<<"$output" || fail "$program, seed $seed: no '$heading'"
        done
    done <<'EOF'
reuse_send_buffer           123  mistake \(send-buffer-changed\)
reuse_after_reply           123  mistake \(send-buffer-changed\)
reuse_after_the_wrong_completion 123 mistake \(send-buffer-changed\)
repost_before_reading       -
receive_signals_in_one_buffer 123  mistake \(buffer-posted-twice\)
keep_reads_in_order         -
destroy_after_posting       1    \(request-abandoned\)
read_early                  1    \(buffer-used-early\)
receive_early               1    \(buffer-used-early\)
read_next_to_a_receive      -
compare_nothing_at_a_read   -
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
}

test_a_mistake_fails_every_enclosing_strict_run_and_never_hides_a_failure() {
    local wrong='verbs_planted --role reuse_send_buffer wrong'
    exits 0 verbena run --private -- sh -c "$wrong"
    exits 123 verbena run --strict --private -- sh -c "verbena run --private -- $wrong"
    exits 123 verbena run --strict --private -- sh -c "verbena run --strict -- $wrong; true"
    exits 123 verbena run --strict -n 2 -- sh -c "$wrong"
    exits 7 verbena run --strict --private -- sh -c "$wrong; exit 7"
}

test_options_that_conflict_are_refused() {
    exits 125 verbena run --strict --slow-motion 10 -- true
    exits 125 verbena run --strict --native -- true
    exits 125 verbena run --slow-motion 0 -- true
}

run_tests
