#!/bin/bash
# Jobs on hosts with many cards, and jobs that are started in the wrong way.
# shellcheck source=across.sh
. "$(dirname "$0")/across.sh"

test_the_ranks_of_a_host_spread_over_its_equal_cards() {
    local method
    for method in "${methods[@]}"; do
        VERBENA_METHODS=$method reports job four-equal-cards 8 field_first_card
        [[ $(sort <<<"$output") == "$(printf '%s\n' {far,near}' mlx5_'{0..3})" ]] ||
            fail "by $method, two ranks of a host share a card"
    done
}

test_functions_that_carry_no_traffic_pin_no_memory() {
    exits 0 job ten-functions-memlock 2 verbena bench stream --size 1M --memory registered --iters 8
}

# These are the variables that Slurm gives a task, by plug-in.
test_under_srun_without_pmix_the_error_names_the_option() {
    local rank=("${launcher[@]}" --private -- env SLURM_JOB_ID=7 SLURM_PROCID=0)
    exits 0 "${rank[@]}" SLURM_STEP_ID=0 PMI_FD=9 PMI_RANK=0 PMI_SIZE=2 field_rank barrier
    says 'no-job: srun started this process with PMI-1 or PMI-2' --mpi=pmix
    exits 0 "${rank[@]}" SLURM_STEP_ID=0 field_rank barrier
    says 'no-job: srun started this process with no MPI plug-in' --mpi=pmix
    exits 0 "${rank[@]}" field_rank barrier
    says 'no-job: this process is not a rank' --mpi=pmix
}

test_a_wrong_join_timeout_is_refused() {
    VERBENA_JOIN_TIMEOUT_MS=soon exits 0 job ring-of-three 1 field_rank barrier
    says VERBENA_JOIN_TIMEOUT_MS soon
}

run_tests
