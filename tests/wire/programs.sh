#!/bin/bash
# Other people's programs and `verbena ping`, between two namespaces as an ordinary user.
# shellcheck source=two_ends.sh
. "$(dirname "$0")/two_ends.sh"

test_the_pingpong_programs_work() {
    set-link
    pingpong ibv_rc_pingpong
    pingpong ibv_rc_pingpong -e
    pingpong ibv_uc_pingpong
    pingpong ibv_ud_pingpong -s 1024
    pingpong ibv_ud_pingpong -s 1024 -e
    pingpong ibv_srq_pingpong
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
    perftest ib_write_bw 1048576
    perftest ib_read_bw 1048576
    perftest ib_atomic_bw 8
}

test_rdma_cm_connects_rping_perftest_and_verbena() {
    set-link
    rping_verifies 5000
    perftest_by_rdma_cm ib_write_bw 65536
    verbena_pings 1M HOST
}

test_libfabric_and_ucx_work() {
    set-link
    works tcp 'fi_pingpong -p verbs -e msg -c -I 5 -S 65536' '+ HOST' '64k'
    works tcp 'env UCX_TLS=rc_verbs,ud_verbs ucx_perftest' '+ HOST -t tag_bw -s 65536 -n 20 -w 1' 'Final:'
}

test_they_work_over_ipv6() {
    set-link --mtu 9000
    use_ipv6
    rping_verifies 5000
    verbena_pings 1M '[HOST]'
    pingpong ibv_ud_pingpong -s 4096
    pingpong ibv_rc_pingpong -s 100000 -m 4096
}

# The pingpong programs do not wait for each other at the end, so a lost last ACK would fail one.
test_they_work_when_packets_are_lost() {
    set-link --loss 2
    perftest ib_send_bw 50000 -b
    verbena_pings 1M '--timeout 60 HOST'
    (($(set-link --dropped))) || fail "no packet was lost"
}

run_tests
