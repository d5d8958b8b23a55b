# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# Messages of every size, for the plot.

# our_sweep MEMORY
our_sweep() {
    ours stream --memory "$1" --size 0:16M
}

mpi_sweep() {
    local sizes=(0) size
    for ((size = 1; size <= 16 << 20; size *= 2)); do sizes+=("$size"); done
    mpi_pair pingpong,stream "${sizes[@]}"
}
