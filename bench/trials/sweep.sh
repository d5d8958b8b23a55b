# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# Messages of every size, for the plot.

sweep_sizes() {
    local size
    echo 0 1 2 3
    for ((size = 4; size < 64 << 20; size *= 2)); do echo $size $((size * 3 / 2)); done
    echo $size
}

our_sweep() {
    time_ms=$((time_ms / 10 + 1))
    ours stream --memory "$1" --size "$(sweep_sizes | xargs | tr ' ' ,)"
}

our_tuned_sweep() {
    ours tune --memory "$1" >/dev/null
    setting=VERBENA_ZERO_COPY_BYTES=$(jq .zero_copy_bytes "$tmp/out")
    our_sweep "$1"
}

mpi_sweep() {
    time_ms=$((time_ms / 10 + 1))
    # shellcheck disable=SC2046 # a word for each size
    mpi_pair pingpong,stream $(sweep_sizes)
}
