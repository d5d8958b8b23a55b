#!/bin/bash
# A job under each launcher: on shm, on tcp, and on all three transports at once.
# shellcheck disable=SC2317 # run_tests calls the functions
#
# usage: jobs.sh launchers|pmix|crowd
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

declare -rA alike=([shm]='-ss s-s ss-' [tcp]='-tt t-t tt-')
readonly hosts=(node-a node-a node-b plain-a plain-a) mixed='-srtt s-rtt rr-tt ttt-s ttts-'
readonly on_fabric=(env VERBENA_TRANSPORTS=all verbena run --topology "$root/tests/choice/hosts.yaml")
# shellcheck disable=SC2016 # for the rank's own shell
readonly placed=(bash -c 'hosts=("$@"); exec verbena run --host "${hosts[${PMIX_RANK:-$VERBENA_RANK}]}" -- choice_job'
    rank "${hosts[@]}")

launchers() {
    test_ranks_meet_in_a_folder_or_at_an_address() {
        local transport address
        for transport in shm tcp; do
            export VERBENA_TRANSPORTS=$transport
            prints "${alike[$transport]}" verbena run --native -n 3 -- choice_job
            for address in 127.0.0.1:7500 '[::1]:7501' 10.77.0.1:7502; do
                prints "${alike[$transport]}" verbena run --native -n 3 -- \
                    env "VERBENA_RENDEZVOUS=$address" choice_job
            done
        done
    }
    test_one_job_uses_all_three() {
        prints "$mixed" "${on_fabric[@]}" -n 5 -- "${placed[@]}"
        prints "$mixed" "${on_fabric[@]}" -n 5 -- env VERBENA_RENDEZVOUS=node-a:7500 "${placed[@]}"
    }
    test_ranks_with_no_transport_in_common_are_told_so() {
        exits 1 "${on_fabric[@]}" -n 4 -- env VERBENA_TRANSPORTS=^tcp "${placed[@]}"
        # Any rank may be the first to exit, and the launcher then ends the others.
        says '[rank-unreachable]' 'allow tcp at both ends'
    }
    test_the_rank_that_finds_no_transport_says_what_was_tried() {
        exits 0 "${on_fabric[@]}" -n 4 -- \
            env VERBENA_TRANSPORTS=^tcp sh -c '! "$@"' rank "${placed[@]}"
        says 'no transport leads to rank' 'leaves it out (VERBENA_TRANSPORTS)'
    }
}

crowd() {
    test_128_ranks_connect_all_to_all_within_the_usual_limit_on_descriptors() {
        local transport
        ulimit -n 1024
        for transport in shm tcp; do
            VERBENA_TRANSPORTS=$transport prints '128 ranks connected' \
                verbena run --native -n 128 -- connect_job "$transport"
        done
    }
}

pmix() {
    test_ranks_meet_under_mpirun() {
        local transport
        for transport in shm tcp; do
            VERBENA_TRANSPORTS=$transport prints "${alike[$transport]}" mpirun --oversubscribe -np 3 choice_job
        done
    }
    test_one_job_uses_all_three() {
        prints "$mixed" "${on_fabric[@]}" -- mpirun --oversubscribe -np 5 "${placed[@]}"
    }
}

"${1:?usage: jobs.sh launchers|pmix|crowd}"
run_tests
