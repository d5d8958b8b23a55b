# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# All-reduce of two ranks over shared memory, with a CPU each. The sizes ascend.

# shm_ranks COMMAND...
shm_ranks() {
    # shellcheck disable=SC2016 # each rank expands it
    VERBENA_TRANSPORTS=shm "${limit[@]}" "$verbena" run --native -n 2 -- \
        bash -c 'cpus=(${0/,/ }); exec taskset -c "${cpus[VERBENA_RANK]}" "$@"' "$BENCH_CPUS" \
        "$@"
}

# our_all_reduce SIZE...
our_all_reduce() {
    shm_ranks "$programs/bench_all_reduce" "$time_ms" "$@" | figures
}

# open_mpi_all_reduce copying|ucx ALGORITHM SIZE... The algorithm is one of coll_tuned's.
open_mpi_all_reduce() {
    local options=(--mca pml ob1 --mca btl "vader,self" --mca smsc ^cma
        --mca btl_vader_single_copy_mechanism none --mca btl_vader_eager_limit 131072
        --mca btl_vader_max_send_size 131072)
    local command=("$peers/bench_mpi" all-reduce "$time_ms" "${@:3}")
    [[ $1 != ucx ]] || options=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any)
    [[ $2 == default ]] ||
        options+=(--mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_allreduce_algorithm "$2")
    fabric=()
    ucx_over sm,self
    mpi_launch "${options[@]}" --mca mpi_yield_when_idle 0 \
        -np 1 taskset -c "${BENCH_CPUS%,*}" "${command[@]}" : \
        -np 1 taskset -c "${BENCH_CPUS#*,}" "${command[@]}" | figures
}
