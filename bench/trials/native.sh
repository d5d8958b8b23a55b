# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# Shared memory and TCP within this host, with no fabric.

copy() {
    taskset -c "${BENCH_CPUS%,*}" "$programs/bench_copy" "$1" "$time_ms" "$2" | figures
}

ucx_over() {
    export UCX_TLS=$1 UCX_NET_DEVICES=lo UCX_WARN_UNUSED_ENV_VARS=n
}

# ucx_tagged TRANSPORTS PATTERNS SIZE [WINDOW]
ucx_tagged() {
    ucx_over "$1"
    "${limit[@]}" "$peers/bench_ucx" "$BENCH_CPUS" "${4:-64}" "$2" "$time_ms" "$3" | figures
}

# ucx_tool TRANSPORTS TEST SIZE ITERATIONS
ucx_tool() {
    local unmeasured=latency_us
    [[ $2 != *_lat ]] || unmeasured=_per_s
    fabric=()
    ucx_over "$1"
    ucx "$@" | grep -v $unmeasured
}

# mpi_shm PATTERNS SIZE [WINDOW]. Open MPI 5 calls it sm, but still takes the name that 4 needs.
mpi_shm() {
    local command=("$peers/bench_mpi" "$1" "$time_ms" "$2")
    fabric=()
    BENCH_WINDOW=${3:-64} mpi_launch --mca pml ob1 --mca btl vader,self --mca mpi_yield_when_idle 0 \
        -np 1 taskset -c "${BENCH_CPUS%,*}" "${command[@]}" : \
        -np 1 taskset -c "${BENCH_CPUS#*,}" "${command[@]}" | figures
}

# Without process_vm_readv(). Open MPI 5 reads the first variable, and 4 the second.
mpi_shm_copying() {
    with OMPI_MCA_smsc=^cma OMPI_MCA_btl_vader_single_copy_mechanism=none mpi_shm "$@"
}

cache_line() {
    "${limit[@]}" "$programs/bench_cache_line" "$BENCH_CPUS" "$1" "$time_ms" | figures
}

# socket WAIT PATTERNS SIZE
socket() {
    "${limit[@]}" "$programs/bench_socket" "$BENCH_CPUS" "$1" "$2" "$time_ms" "$3" | figures
}
