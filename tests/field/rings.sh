#!/bin/bash
# Jobs on hosts that are cabled in a ring, with no switch.
# shellcheck source=across.sh
. "$(dirname "$0")/across.sh"

# A rank waits the whole timeout for a path to appear, so the jobs run side by side.
test_every_rank_names_two_that_have_no_path_between_them() {
    local method
    for method in "${methods[@]}"; do
        start "$method" "${launcher[@]}" --topology "$topologies/switchless-ring.yaml" -n 4 -- \
            env "VERBENA_METHODS=$method" field_rank barrier "$tmp/$method" 4
    done
    for method in "${methods[@]}"; do
        ends "$method" 0
        never_says died
        (($(grep -cE '^rank-unreachable: rank (0 and rank 2|1 and rank 3) have no path' <<<"$output") == 4)) ||
            fail "by $method, some rank does not"
    done
}

test_a_ring_of_three_has_every_path() {
    local method
    for method in "${methods[@]}"; do
        VERBENA_METHODS=$method prints $'done\ndone\ndone' job ring-of-three 3 field_rank barrier
    done
}

run_tests
