#!/bin/bash
# The fabric against the kernel's rxe, with either end as the server.
#
# usage: tools/kernel-vm --devices 0 --cpus 2 -- namespaces.sh --rxe rxe.sh
# shellcheck source=two_ends.sh
. "$(dirname "$0")/two_ends.sh"

test_the_pingpong_programs_work() {
    set-link
    pingpong ibv_rc_pingpong
    pingpong ibv_uc_pingpong -e
    pingpong ibv_ud_pingpong -s 1024
}

test_perftest_measures_latency() {
    set-link
    perftest ib_send_lat 8
    perftest ib_write_lat 8
    perftest ib_read_lat 8
    perftest ib_atomic_lat 8
}

test_perftest_measures_bandwidth() {
    set-link --mtu 9000
    perftest ib_send_bw 65536
    perftest ib_write_bw 65536
    perftest ib_read_bw 65536
    perftest ib_atomic_bw 8
}

test_rdma_cm_connects_rping_and_verbena() {
    set-link
    rping_verifies 5000
    verbena_pings 100K HOST
}

test_rping_works_over_ipv6() {
    set-link
    use_ipv6
    rping_verifies 5000
}

# Each end then judges the other's go-back-N, and its answers to duplicates.
test_every_operation_is_exact_both_ways_when_packets_are_lost() {
    set-link --loss 2
    mixes 4
    (($(set-link --dropped))) || fail "no packet was lost"
}

run_tests
