# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# Shared memory and TCP within this host, with no fabric.

copy() {
    taskset -c "${BENCH_CPUS%,*}" "$programs/bench_copy" "$1" "$time_ms" "$2" | figures
}

ucx_over() {
    export UCX_TLS=$1 UCX_NET_DEVICES=lo UCX_WARN_UNUSED_ENV_VARS=n
}

# ucx_native TRANSPORTS PATTERNS SIZE [WINDOW [STYLE]]
ucx_native() {
    needs bench_ucx
    ucx_over "$1"
    "${limit[@]}" "$peers/bench_ucx" "$BENCH_CPUS" "${4:-64}" "$2" "$time_ms" "$3" "${5:-tags}" |
        figures
}

# shm_sizes COMMAND...: for a program that takes one size, as its last argument.
shm_sizes() {
    local size
    for size in 4096 65536 1048576; do "$@" $size; done
}

# mpi_shm PATTERNS SIZE... Open MPI 5 calls it sm, but still takes the name that 4 needs.
mpi_shm() {
    local command=("$peers/bench_mpi" "$1" "$time_ms" "${@:2}")
    fabric=()
    mpi_launch --mca pml ob1 --mca btl vader,self --mca mpi_yield_when_idle 0 \
        -np 1 taskset -c "${BENCH_CPUS%,*}" "${command[@]}" : \
        -np 1 taskset -c "${BENCH_CPUS#*,}" "${command[@]}" | figures
}

# Without process_vm_readv(). Open MPI 5 reads the first variable, and 4 the second.
mpi_shm_copying() {
    with OMPI_MCA_smsc=^cma OMPI_MCA_btl_vader_single_copy_mechanism=none mpi_shm "$@"
}

# mpich_pair PATTERNS SIZE...
mpich_pair() {
    fabric=()
    ucx_over sm,self
    mpich_launch -bind-to "user:$BENCH_CPUS" -n 2 "$peers/bench_mpich" "$1" "$time_ms" "${@:2}" |
        figures
}

cache_line() {
    "${limit[@]}" "$programs/bench_cache_line" "$BENCH_CPUS" "$1" "$time_ms" | figures
}

# socket WAIT PATTERNS SIZE
socket() {
    "${limit[@]}" "$programs/bench_socket" "$BENCH_CPUS" tcp "$1" "$2" "$time_ms" "$3" | figures
}
