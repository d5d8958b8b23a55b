#!/bin/bash
# The mixture of mix.c between two namespaces. ROUNDS, by default 6, scales each case.
#
# usage: namespaces.sh mix.sh [ROUNDS]
# shellcheck source=two_ends.sh
. "$(dirname "$0")/two_ends.sh"
rounds=${1:-6}

test_every_operation_is_exact_on_a_good_link() {
    set-link --mtu 9000
    mixes "$rounds"
}

test_every_operation_is_exact_when_the_link_loses_packets() {
    set-link --loss 3
    mixes "$rounds"
    (($(set-link --dropped))) || fail "no packet was lost"
}

test_every_operation_is_exact_under_heavy_loss() {
    set-link --loss 15
    mixes 1
}

test_every_operation_is_exact_under_loss_duplication_and_reordering() {
    set-link
    use_ipv6
    faults=(--seed "${TEST_SEED:-1}" --fault 'loss 2%' --fault 'duplicate 5%' --fault 'reorder 3%')
    mixes "$rounds"
}

run_tests
