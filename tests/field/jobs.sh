#!/bin/bash
# Jobs on hosts with many cards, or with too few cables.
# shellcheck source=across.sh
. "$(dirname "$0")/across.sh"

test_the_ranks_of_a_host_spread_over_its_equal_cards() {
    local method
    for method in "${methods[@]}"; do
        VERBENA_METHODS=$method reports job four-equal-cards 8 field_first_card
        [[ $(sort <<<"$output") == "$(printf '%s\n' {far,near}' mlx5_'{0..3})" ]] ||
            fail "by $method, two ranks of a host share a card"
    done
}

test_functions_that_carry_no_traffic_pin_no_memory() {
    exits 0 job ten-functions-memlock 2 verbena bench stream --size 1M --memory registered --iters 8
}

test_ranks_with_no_path_between_them_say_so() {
    local method rank
    for method in "${methods[@]}"; do
        # The launcher would end the other ranks as soon as one has failed.
        VERBENA_METHODS=$method exits 0 job switchless-ring 4 field_barriers
        never_says died
        for rank in 0 1 2 3; do
            grep -qE "^rank $rank: rank-unreachable: .*(rank 0.*rank 2|rank 2.*rank 0|rank 1.*rank 3|rank 3.*rank 1).* no path" \
                <<<"$output" || fail "by $method, rank $rank does not name two ranks that have no path"
        done
    done
}

test_a_ring_of_three_has_every_path() {
    local method
    for method in "${methods[@]}"; do
        VERBENA_METHODS=$method prints '' job ring-of-three 3 field_barriers
    done
}

run_tests
