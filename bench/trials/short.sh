# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# 8-byte messages on RDMA.

idle_memory() {
    setting=${1:+VERBENA_QUEUES=$1} time_ms=1
    ours pingpong --idle 1000
}

# The difference between a long run and a short one leaves out what starting and ending cost.
system_calls() {
    local iters
    for iters in 100000 2100000; do
        server "$verbena" bench --listen :0
        client strace -fc -A -o "$tmp/calls" "$verbena" bench pingpong --iters $iters "$host:$port"
    done
    "$here/extract.py" system-calls 4000000 <"$tmp/calls"
}

# our_short STYLE [OPTION...]
our_short() {
    ours stream --size 8 --memory unregistered --style "$@"
}

# ucx_short STYLE [WINDOW]
ucx_short() {
    needs bench_ucx
    export "${ucx_rc[@]}"
    pair "$peers/bench_ucx" "${2:-64}" pingpong,stream "$time_ms" 8 "$1"
}

# with_ucx_tuned COMMAND...: longer queues and batches, which raise its rate.
with_ucx_tuned() {
    # UCX 1.13 aborts with batches so long.
    if is_ucx_recent; then export UCX_RC_VERBS_RX_MAX_{POLL,BATCH}=64; fi
    with UCX_RC_VERBS_{TX_QUEUE_LEN=1024,TX_CQ_MODERATION=128,FC_WND_SIZE=2048} "$@"
}

ucx_perftest_short() {
    ucx rc tag_lat 8 1000000 >"$tmp/latency"
    ucx rc tag_bw 8 4000000 >"$tmp/rate"
    grep latency_us "$tmp/latency"
    grep messages_per_s "$tmp/rate"
}

# libfabric STYLE
libfabric() {
    needs bench_libfabric
    local command=(env FI_OFI_RXM_COMP_PER_PROGRESS=16 "$peers/bench_libfabric" "$1" "$time_ms")
    server "${command[@]}" server "$host" 0
    client "${command[@]}" client "$host" "$port"
    figures "$tmp/out"
}
