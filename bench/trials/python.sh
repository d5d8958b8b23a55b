# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# The Python package over shared memory, beside the same work in C and with mpi4py.

# needs_python MODULE...: $peers/python can import each, and the package of this build.
needs_python() {
    local module
    [[ -d $BENCH_BUILD/python/verbena ]] || exit 77
    for module; do grep -qsx "$module" "$peers/python-modules" || exit 77; done
    export PYTHONPATH=$BENCH_BUILD/python OPENBLAS_NUM_THREADS=1
}

# binding WAY SIZE: Python and C both, in the same processes.
binding() {
    needs_python numpy
    shm_ranks "$peers/python" "$here/binding.py" "$time_ms" "$@" "$programs/libbench_binding.so"
}

# mpi4py ob1|ucx WAY SIZE
mpi4py() {
    local command=("$peers/python" "$here/binding.py" "$time_ms" "${@:2}")
    local options=(--mca btl "vader,self")
    [[ $1 == ob1 ]] || options=(--mca pml_ucx_tls any --mca pml_ucx_devices any)
    needs_python numpy mpi4py
    fabric=()
    ucx_over sm,self
    mpi_launch --mca pml "$1" "${options[@]}" --mca mpi_yield_when_idle 0 \
        -np 1 taskset -c "${BENCH_CPUS%,*}" "${command[@]}" : \
        -np 1 taskset -c "${BENCH_CPUS#*,}" "${command[@]}"
}

# torch_all_reduce SIZE...: Verbena and Gloo both, so that PyTorch is imported once.
torch_all_reduce() {
    needs_python torch
    "${limit[@]}" "$peers/python" "$here/torch_all_reduce.py" "$BENCH_CPUS" "$time_ms" "$@"
}
