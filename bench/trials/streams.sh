# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# Streams of 1 KiB to 4 MiB, and one long message on several rails.

stream_sizes=(1024 4096 16384 65536 262144 1048576 4194304)

# The fabric would not hold UCX to this user's memlock limit, so both get a cluster's.
roomy_memlock=4GiB
on_roomy_host() {
    "$here/topology" 1 1 $roomy_memlock >"$tmp/topology.yaml"
    "${limit[@]}" "$verbena" run --topology "$tmp/topology.yaml" -- "$@"
}

# our_stream MEMORY
our_stream() {
    on_roomy_host env VERBENA_TRANSPORTS=rdma "$programs/bench_stream_verbena" \
        "$BENCH_CPUS" "$1" "$time_ms" "${stream_sizes[@]}" | figures | grep bytes_per_s
}

# ucx_stream MEMORY [NAME=VALUE...]
ucx_stream() {
    needs bench_stream_ucx
    on_roomy_host env "${ucx_rc[@]}" UCX_LOG_FILE=stderr UCX_LOG_LEVEL=fatal "${@:2}" \
        "$peers/bench_stream_ucx" "$BENCH_CPUS" "$1" "$time_ms" "${stream_sizes[@]}" |
        figures | grep bytes_per_s
}

# Eager at every size, in segments that the fabric copies without the kernel, and with so few
# receive buffers that they stay in the cache.
ucx_short_queue() {
    ucx_stream "$@" UCX_RNDV_THRESH=inf UCX_RC_VERBS_SEG_SIZE=16400 UCX_RC_VERBS_RX_QUEUE_LEN=256 \
        UCX_RC_FC_WND_SIZE=128
}

# long_messages MEMORY. More rails get a slower clock, or the processors could not keep up.
long_messages() {
    local size=$((64 << 20)) rails factor ns
    for rails in 1 2 8; do
        factor=$((100 * rails))
        "$here/topology" 2 $rails $roomy_memlock >"$tmp/topology.yaml"
        ns=$("${limit[@]}" "$verbena" run --topology "$tmp/topology.yaml" --slow-motion $factor \
            -n 2 -- "$programs/bench_long_message" $rails "$1" $size)
        echo "bytes_per_s:$rails $((size * factor * 1000000 / (ns / 1000)))"
        echo "bytes_per_s:$rails $((rails * 12500000000)) the ports"
    done | name_rails
}
