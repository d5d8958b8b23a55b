#!/bin/bash
# Ranks that start late, die or never start, at each kind of rendezvous.
# shellcheck disable=SC2016 # the ranks expand their own variables
# shellcheck source=across.sh
. "$(dirname "$0")/across.sh"

# A late rank sleeps for more than twice the timeout: scaled down, unless TEST_DELAY gives seconds.
readonly delay=${TEST_DELAY:-3.2}
[[ ${TEST_DELAY-} ]] || export VERBENA_TIMEOUT_MS=1.5s

readonly ways=(directory address pmix)

# three_ranks WAY SCRIPT: each runs the script, with its rank in $rank.
three_ranks() {
    local script='rank=${VERBENA_RANK:-$PMIX_RANK}; '$2
    case $1 in
    directory) "${launcher[@]}" --topology cluster -n 3 -- bash -c "$script" ;;
    address)
        "${launcher[@]}" --topology cluster -n 3 -- env VERBENA_RENDEZVOUS=node-a:7500 bash -c "$script"
        ;;
    pmix)
        OMPI_MCA_orte_allowed_exit_without_sync=1 \
            "${launcher[@]}" --private -- mpirun --oversubscribe -np 3 bash -c "$script"
        ;;
    esac
}

# side_by_side SCRIPT WAY...: the output of each job is in $tmp/WAY.
side_by_side() {
    local way pid pids=()
    for way in "${@:2}"; do
        rm -f "$tmp/$way.tally"
        TALLY=$tmp/$way.tally three_ranks "$way" "$1" >"$tmp/$way" 2>&1 &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do
        wait "$pid" || { output=$(cd "$tmp" && tail "${@:2}") && fail "a job failed"; }
    done
}

# each_says COUNT PATTERN WAY...: in each of those jobs, so many ranks printed a matching line.
each_says() {
    local way
    for way in "${@:3}"; do
        output=$(<"$tmp/$way")
        (($(grep -cE "$2" <<<"$output") == $1)) || fail "by $way, not $1 ranks said '$2'"
    done
}

test_a_barrier_waits_for_a_late_rank_0() {
    side_by_side "((rank != 0)) || sleep $delay; exec field_rank barrier" "${ways[@]}"
    each_says 3 '^done$' "${ways[@]}"
}

test_a_root_that_only_sends_waits_for_a_late_rank() {
    side_by_side "((rank != 2)) || sleep $delay; exec field_rank broadcast" "${ways[@]}"
    each_says 3 '^done$' "${ways[@]}"
}

test_a_close_waits_for_a_late_rank_to_take_what_was_sent() {
    side_by_side "((rank != 2)) || sleep $delay; exec field_rank post" directory
    each_says 3 '^done$' directory
}

test_every_rank_names_one_that_never_starts() {
    export VERBENA_JOIN_TIMEOUT_MS=2s
    side_by_side '((rank == 2)) || exec field_rank barrier "$TALLY" 2' "${ways[@]}"
    each_says 2 'rank 2 (has not joined|did not come).* 2000 ms.*VERBENA_JOIN_TIMEOUT_MS' "${ways[@]}"
}

# Rank 2 never starts here, and the wait for it would outlast the test.
test_a_death_is_reported_while_a_late_rank_is_awaited() {
    export VERBENA_JOIN_TIMEOUT_MS=1h
    side_by_side 'case $rank in
        0) exec field_rank barrier ;;
        1) field_rank die || true ;;
        esac' directory
    each_says 1 '^rank-lost: rank 1 ' directory
}

test_a_rank_that_dies_before_its_first_connection_is_not_taken_for_one_with_no_path() {
    local link method
    for link in ib roce; do
        for method in "${methods[@]}"; do
            VERBENA_METHODS=$method exits 0 "${launcher[@]}" --topology $link -n 2 -- bash -c '
                ((VERBENA_RANK == 0)) || { field_rank die || touch "$0"; exit; }
                until [[ -e $0 ]]; do sleep 0.01; done
                field_rank barrier' "$tmp/$link.$method"
            says 'rank-lost: rank 1 died'
        done
    done
}

# by_hand RANK [HOST]: start one of four ranks, which meet at rank 0's address.
by_hand() {
    start "rank$1" "${launcher[@]}" --name "field-$BASHPID" --topology cluster --host "${2:-node-a}" -- \
        env VERBENA_RENDEZVOUS=node-a:7500 VERBENA_JOB_KEY=secret VERBENA_SIZE=4 "VERBENA_RANK=$1" \
        field_rank barrier
}

ranks_wait_at_the_address() {
    (($(ss -Htno state established | grep -c keepalive) == 2 * $1))
}

test_that_holds_at_an_address_too() {
    by_hand 0
    by_hand 1 node-b
    by_hand 2 node-c
    eventually ranks_wait_at_the_address 2
    kill "${started[rank2]}"
    ends rank0 0
    says 'rank-lost: rank 2 died'
    ends rank1 0
    says 'rank-lost: rank 0 says: rank 2 died'
}

is_renewed() {
    [[ $(find "$1" -mmin -1) ]]
}

test_a_directory_stays_open_for_a_late_rank_while_another_lives() {
    local rank=("${launcher[@]}" --name "field-$BASHPID" -- env "VERBENA_RENDEZVOUS=$tmp/job" VERBENA_SIZE=2)
    mkdir "$tmp/job"
    start first "${rank[@]}" VERBENA_RANK=0 field_rank barrier
    eventually test -e "$tmp/job/join-1-rank-0"
    touch --no-dereference --date '2 minutes ago' "$tmp/job/join-1"
    eventually is_renewed "$tmp/job/join-1"
    prints 'done' "${rank[@]}" VERBENA_RANK=1 field_rank barrier
    ends first 0
}

run_tests
