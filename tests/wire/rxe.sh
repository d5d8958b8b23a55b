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

test_the_doctor_knows_rxe_as_a_peer_and_as_the_ports_owner() {
    set-link
    exits 0 on b verbena doctor --wire 10.88.0.2 --timeout 60 10.88.0.1
    says 'RoCE v2 passes in both directions' 'as with rxe'
    exits 125 on a verbena run --wire 10.88.0.1 -- true
    says "the kernel's rxe"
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

# rxe's bursts then overflow the socket, also with packets that have arrived before.
test_every_operation_is_exact_with_large_packets_duplicates_and_reordering() {
    set-link --mtu 9000 --loss 1
    faults=(--fault 'duplicate 5%' --fault 'reorder 3%')
    TEST_SEED=6 mixes 4
}

run_tests
