# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# In the guest of tools/kernel-vm, where everything is about a hundred times slower.

on_rxe() {
    fabric=() perftest_options=(-d rxe0 -x 1)
    host=$(ip -j -4 address show eth0 | jq -r '.[0].addr_info[0].local')
    "$@"
}

our_short_pair() {
    ours pingpong --size 8
    time_ms=$((time_ms * 3))
    ours stream --size 1M --memory registered | grep bytes_per_s
}

perftest_short_pair() {
    perftest ib_send_lat 8 3000
    perftest ib_write_bw 1048576 40
}
