#!/bin/bash
# The table of `make bench` draws the right conclusions from its samples.
# shellcheck source=../checks.sh
source "$(dirname "$0")/../checks.sh"

# table CONTEST FIGURE 'CONTENDER=VALUE...'...: a value for each round.
table() {
    local entry round value
    for entry in "${@:3}"; do
        round=0
        for value in ${entry#*=}; do
            printf '%s\t%s\t%s\t%s\t%s\n' "$1" $((++round)) "${entry%=*}" "$2" "$value"
        done
    done >"$tmp/$1.tsv"
    exits 0 awk -f "$root/bench/samples.awk" -f "$root/bench/table.awk" "$tmp/$1.tsv" "$root/bench/rows"
}

test_the_ratio_is_against_the_best_peer_round_by_round() {
    table rate messages_per_s:8 'Verbena=10e6 30e6 9e6' 'UCX rc_verbs=5e6 10e6 9e6' \
        'libfabric=1e6 1e6 20e6' 'Open MPI openib=2e6 2e6 2e6' 'UCX shared memory=20e6 20e6 20e6'
    says "| 10.0 M/s | UCX rc_verbs: 9.00 M/s;" "| 2.00 (1.00 to 3.00) | 1.3x better | yes |"
    says "| 0.50 (0.45 to 1.50) | level or better | **no** |"
}

test_less_latency_is_better_and_slack_counts() {
    table latency latency_us:8 Verbena=0.125 ib_send_lat=0.1 'UCX shared memory=0.25'
    says "| 0.80 | within 10% or 30 ns | yes |" "| 2.00 | level or better | yes |"
    table latency latency_us:8 Verbena=0.135 ib_send_lat=0.1
    says "| within 10% or 30 ns | **no** |"
}

test_a_missing_peer_gives_no_verdict() {
    table latency latency_us:8 Verbena=0.1 libfabric=1
    says "UCX rc_verbs: no result" "| 10.00 | 1.3x better | |"
    never_says "| yes |"
}

test_a_row_without_a_target_gives_no_verdict() {
    table idle messages_per_s:8 '1000 idle=1e6' 'one connection=2e6'
    says "| 0.50 | | |"
}

# sweep SIZE='BYTES-PER-S...'...: a bandwidth for each round, at a latency that never changes.
sweep() {
    local entry round value
    for entry; do
        round=0
        for value in ${entry#*=}; do
            printf 'sweep\t%s\tVerbena, registered\t%s\t%s\n' $((++round)) "latency_us:${entry%=*}" 1 \
                $round "bytes_per_s:${entry%=*}" "$value"
        done
    done >"$tmp/sweep.tsv"
    exits 0 awk -f "$root/bench/samples.awk" -f "$root/bench/table.awk" "$tmp/sweep.tsv" "$root/bench/rows"
}

test_a_cliff_is_a_fall_in_most_rounds() {
    sweep 0='0 0 0' 1='9 9 3' 2='9 3 3' 4='9 3 3'
    says "| registered | 1.00x at 2 B |"
    sweep 0='0 0 0' 1='9 9 3' 2='9 9 3' 4='3 9 1'
    says "| registered | 3.00x at 4 B |"
}

test_every_row_names_contenders_of_its_contest() {
    local contest ours beside names name
    while IFS='|' read -r contest _ _ _ ours beside _; do
        output=$(sed -n "/^$contest /,/^\$/p" "$root/bench/contests")
        IFS=';' read -ra names <<<"$ours;${beside//; /;}"
        for name in "${names[@]}"; do says " $name |"; done
    done < <(sed -nE '/^[a-z]/{s/ *\| */|/g;p}' "$root/bench/rows")
}

run_tests
