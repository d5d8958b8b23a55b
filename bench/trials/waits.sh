# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# Waking a receiver, and four threads on one context.

pipe() {
    "${limit[@]}" "$programs/bench_pipe" "$BENCH_CPUS" "$time_ms" | figures
}

# our_threads PLACEMENT PATTERNS
our_threads() {
    "${limit[@]}" "${fabric[@]}" "$programs/bench_threads_verbena" "$BENCH_CPUS" "$@" "$time_ms" |
        figures
}

# ucx_threads spinlock|mutex WINDOW SPINS PLACEMENT PATTERNS
ucx_threads() {
    local uses_mutex=n
    [[ $1 == spinlock ]] || uses_mutex=y
    needs bench_threads_ucx
    "${limit[@]}" "${fabric[@]}" env "${ucx_settings[@]}" "${ucx_rc[@]}" \
        UCX_USE_MT_MUTEX=$uses_mutex BENCH_WINDOW="$2" BENCH_SPINS="$3" \
        "$peers/bench_threads_ucx" "$BENCH_CPUS" "${@:4}" "$time_ms" | figures
}
