#!/bin/bash
# examples/heat.c beside its MPI twin. Run it inside run/isolated.sh.
# shellcheck source=../checks.sh
source "$(dirname "$0")/../checks.sh"

# agrees EXPECTED COMMAND...: it takes as many steps, and its residual differs only by rounding.
agrees() {
    local steps residual
    read -r steps _ _ residual <<<"$1"
    reports "${@:2}"
    awk -v steps="$steps" -v residual="$residual" \
        '{ agrees = $1 == steps && steps > 1 && ($4 / residual - 1) ^ 2 < 1e-24 } END { exit !agrees }' \
        <<<"$output" || fail "'${*:2}' did not give '$1'"
}

# Four ranks have each neighbour on two sides, and three are their own neighbours.
test_every_transport_gives_the_result_of_one_rank() {
    reports verbena run --native -n 1 -- heat
    local alone=$output
    agrees "$alone" verbena run --private -n 4 -- env VERBENA_TRANSPORTS=rdma heat
    agrees "$alone" verbena run --native -n 3 -- env VERBENA_TRANSPORTS=tcp heat
    agrees "$alone" verbena run --native -n 9 -- env VERBENA_TRANSPORTS=shm heat
}

test_mpi_gives_the_same_result() {
    reports mpirun --oversubscribe -np 4 --mca pml ob1 --mca btl vader,self \
        --mca mpi_yield_when_idle 1 heat_mpi
    agrees "$output" verbena run --native -n 4 -- heat
}

# The lines of an example, without comments, blank lines and lone braces. A wrapped line is joined.
code_of() {
    sed -E 's/^ +//; /^(\/\*|\*( |\/|$)|[{}]?$)/d' "$root/examples/$1" | sed -z 's/,\n/, /g' | sort
}

# no_more WHAT OURS THEIRS
no_more() {
    echo "$1: heat.c has $2, and heat_mpi.c has $3"
    (($2 > 0 && $2 <= $3)) || fail "heat.c has more"
}

# The two share the solver, so a line that only one has is there for communication. That includes
# declarations, error handling and finding the neighbours.
test_it_needs_no_more_lines_of_communication_than_mpi() {
    code_of heat.c >"$tmp/ours"
    code_of heat_mpi.c >"$tmp/theirs"
    no_more 'lines that the other lacks' "$(comm -23 "$tmp/ours" "$tmp/theirs" | wc -l)" \
        "$(comm -13 "$tmp/ours" "$tmp/theirs" | wc -l)"
    no_more 'lines that name the library' "$(grep -ci vb_ "$tmp/ours")" "$(grep -c MPI_ "$tmp/theirs")"
}

run_tests
