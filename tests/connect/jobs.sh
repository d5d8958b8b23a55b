#!/bin/bash
# Joining a job in each way, and connecting its ranks.
# shellcheck disable=SC2317 # run_tests calls the functions
#
# usage: jobs.sh quick|pmix|crowd|rxe|siw
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

readonly x_queues=VERBENA_QUEUES=X,256,1024:X,4096,128 lossy=(--fault 'loss 20%' --fault 'duplicate 10%' --fault 'reorder 10%')

# job RANKS METHOD [RUN-OPTION...] [-- SETTING...]: all ranks connect, by that method.
job() {
    local ranks=$1 method=$2
    shift 2
    [[ " $* " == *" -- "* ]] || set -- "$@" -- env
    exits 0 verbena run -n "$ranks" "$@" "VERBENA_METHODS=$method" connect_job "$method" ${hosts:+"hosts=$hosts"}
    says "$ranks ranks connected"
}

# Start a rank by hand, with rank 0's address as the rendezvous.
by_address() {
    VERBENA_RENDEZVOUS=127.0.0.1:7500 VERBENA_RANK=$1 VERBENA_SIZE=$2 VERBENA_JOB_KEY=${key:-secret} \
        verbena run -- connect_job "${@:3}"
}

quick() {
    test_ranks_connect_by_each_method() {
        local method
        for method in udcm rdmacm oob; do job 7 "$method" --topology cluster; done
        job 3 rdmacm --topology iwarp
        job 1 udcm --topology roce
        job 4 oob --topology no-ipoib
        job 4 rdmacm --topology no-ipoib
    }
    test_a_job_prefers_udcm() { exits 0 verbena run -n 3 -- connect_job udcm; }
    test_under_xrc_send_queue_pairs_number_the_hosts() {
        hosts=4 job 12 xoob --topology cluster -- env VERBENA_PORTS=mlx5_0:1
        hosts=4 job 12 udcm --topology cluster -- env "$x_queues" VERBENA_PORTS=mlx5_0:1
    }
    test_udcm_survives_a_bad_wire() { job 7 udcm --topology cluster "${lossy[@]}"; }
    test_a_busy_rank_still_answers() { VERBENA_TIMEOUT_MS=1500 exits 0 verbena run -n 2 -- connect_job any busy=1; }
    test_a_rank_that_never_arrives_is_named() {
        VERBENA_JOIN_TIMEOUT_MS=300 VERBENA_TIMEOUT_MS=300 exits 0 verbena run -n 3 -- connect_job any absent=1
    }
    test_a_folder_serves_jobs_of_any_size_and_after_one_that_lacked_a_rank() {
        local ranks folder=$VERBENA_TMPDIR/reused
        mkdir "$folder"
        for ranks in 2 4 3 4; do job "$ranks" udcm -- env "VERBENA_RENDEZVOUS=$folder"; done
        VERBENA_JOIN_TIMEOUT_MS=300 VERBENA_TIMEOUT_MS=300 exits 0 verbena run -n 3 -- \
            env "VERBENA_RENDEZVOUS=$folder" connect_job any absent=1
        touch --no-dereference --date '2 minutes ago' "$folder"/*
        job 3 udcm -- env "VERBENA_RENDEZVOUS=$folder"
    }
    test_ranks_meet_at_an_address_and_a_wrong_key_is_refused() {
        by_address 0 3 udcm >/dev/null &
        local first=$!
        key=guess exits 1 by_address 1 3 udcm
        says 'hold different keys' VERBENA_JOB_KEY
        by_address 2 3 udcm &
        exits 0 by_address 1 3 udcm
        wait "$first" $! || fail "a rank failed"
    }
    test_at_an_address_every_rank_learns_who_is_missing() {
        export VERBENA_JOIN_TIMEOUT_MS=2000 VERBENA_TIMEOUT_MS=2000
        by_address 1 3 any absent=2 &
        exits 0 by_address 0 3 any absent=2
        wait $! || fail "rank 1 was not told"
        VERBENA_JOIN_TIMEOUT_MS=200 exits 0 by_address 1 2 any absent=0
    }
    test_outside_a_job_the_ways_to_start_one_are_given() {
        exits 1 verbena run -- connect_job any
        says 'verbena run -n N' mpirun
    }
}

pmix() {
    under_mpirun() { exits 0 verbena run -- mpirun --oversubscribe -np "$@"; }
    test_ranks_connect_under_mpirun() {
        under_mpirun 5 connect_job udcm
        says '5 ranks connected'
    }
    test_they_share_an_xrc_domain() { VERBENA_METHODS=xoob under_mpirun 4 connect_job xoob hosts=1; }
    test_a_busy_rank_still_answers() { VERBENA_TIMEOUT_MS=2000 under_mpirun 2 connect_job any busy=1; }
    test_a_rank_that_never_arrives_is_named() {
        VERBENA_JOIN_TIMEOUT_MS=500 VERBENA_TIMEOUT_MS=500 OMPI_MCA_orte_allowed_exit_without_sync=1 \
            under_mpirun 3 connect_job any absent=1
    }
}

crowd() {
    # Two cores serve 128 threads here, and a step that timed out would try another pair of ports.
    export VERBENA_TIMEOUT_MS=60000
    test_64_ranks_connect_all_to_all_by_each_method() {
        local method
        for method in udcm rdmacm oob; do job 64 "$method" --topology cluster; done
    }
    test_and_under_xrc_with_a_send_queue_pair_for_each_host() {
        hosts=4 job 64 xoob --topology cluster -- env VERBENA_PORTS=mlx5_0:1
        hosts=4 job 64 udcm --topology cluster -- env "$x_queues" VERBENA_PORTS=mlx5_0:1
    }
    test_and_by_udcm_on_a_bad_wire() { job 64 udcm --topology cluster "${lossy[@]}"; }
    test_2000_clients_dial_16_servers_at_once() { exits 0 verbena run -n 16 -- connect_storm; }
}

rxe() {
    export VERBENA_TIMEOUT_MS=60000
    test_each_method_connects_ranks_and_strangers() {
        local method
        for method in udcm rdmacm oob; do
            job 3 "$method" --native
            VERBENA_METHODS=$method exits 0 connect_pairs '*_both_ways_*'
        done
    }
    test_two_ends_agree() { exits 0 connect_pairs; }
}

siw() {
    export VERBENA_TIMEOUT_MS=60000
    test_rdmacm_connects_ranks() { job 3 rdmacm --native; }
    test_two_ends_agree() { exits 0 connect_pairs; }
}

"${1:?usage: jobs.sh quick|pmix|crowd|rxe|siw}"
run_tests
