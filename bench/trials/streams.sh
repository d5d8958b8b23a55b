# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# Streams of 1 KiB to 4 MiB, and one long message on several rails.

stream_sizes=(1024 4096 16384 65536 262144 1048576 4194304)

# our_stream MEMORY
our_stream() {
    "${limit[@]}" "${fabric[@]}" env VERBENA_TRANSPORTS=rdma "$programs/bench_stream_verbena" \
        "$BENCH_CPUS" "$1" "$time_ms" "${stream_sizes[@]}" | figures | grep bytes_per_s
}

# ucx_stream MEMORY [NAME=VALUE...]
ucx_stream() {
    needs bench_stream_ucx
    "${limit[@]}" "${fabric[@]}" env "${ucx_rc[@]}" UCX_LOG_FILE=stderr UCX_LOG_LEVEL=fatal "${@:2}" \
        "$peers/bench_stream_ucx" "$BENCH_CPUS" "$1" "$time_ms" "${stream_sizes[@]}" |
        figures | grep bytes_per_s
}

# long_message RAILS MEMORY. With more rails the processors must copy more in the same time.
long_message() {
    "$here/topology" 2 "$1" >"$tmp/topology.yaml"
    "${limit[@]}" "$verbena" run --topology "$tmp/topology.yaml" --slow-motion $((50 * $1)) -n 2 -- \
        "$verbena" bench pingpong --size 64M --iters 1 --memory "$2" --json |
        jq -r --arg rails "$1" '.results[0] | (.size / .latency_us * 1e6) as $rate
            | "bytes_per_s:\($rails) \($rate)", "bytes_per_s:\($rails) \($rails | tonumber * 12.5e9) the ports"'
}

# long_messages MEMORY
long_messages() {
    local rails
    for rails in 1 2 8; do long_message $rails "$1"; done
}
