#!/bin/bash
# Each method on each link, the choice among them, and what a failed connect says.
# shellcheck source=../discover/hosts.sh
. "$(dirname "$0")/../discover/hosts.sh"

# pings STATUS PLACE LISTENER-SETTING CLIENT-SETTING [CLIENT-PLACE]
pings() {
    local client=${5:-$2} host=127.0.0.1
    [[ $client == "$2" ]] || host=${2#*/}
    serve "$2" env "$3" verbena ping --listen :0
    exits "$1" on "$client" env "$4" verbena ping --json -s 100K "$host:$port"
    kill "$server"
    wait "$server" || true
    trap - EXIT
}
readonly here=$HOSTNAME plain=VERBENA_METHODS=

test_every_method_connects_on_infiniband_and_roce() {
    local link method
    for link in ib roce; do
        for method in udcm rdmacm oob xoob; do
            pings 0 "$link/$here" "VERBENA_METHODS=$method" "VERBENA_METHODS=$method"
            json .method "$method"
        done
    done
}

test_iwarp_takes_only_rdmacm_and_says_so() {
    pings 0 "iwarp/$here" "$plain" "$plain"
    json .method rdmacm
    local method
    for method in udcm oob xoob; do
        pings 1 "iwarp/$here" "$plain" "VERBENA_METHODS=$method"
        says "${method#x}: declined: iWARP connects only through rdmacm"
    done
}

test_either_end_can_order_or_exclude_methods() {
    pings 0 "ib/$here" "$plain" "$plain"
    json .method rdmacm
    pings 0 "ib/$here" "$plain" VERBENA_METHODS=udcm,rdmacm
    json .method udcm
    pings 0 "ib/$here" VERBENA_METHODS=^rdmacm "$plain"
    json .method oob
}

test_with_no_method_in_common_each_is_listed_with_who_declined_it() {
    pings 1 "ib/$here" VERBENA_METHODS=oob VERBENA_METHODS=^oob
    says 'udcm: declined: the peer excludes it' 'rdmacm: declined: the peer excludes it' \
        'oob: declined: this end excludes it'
}

test_a_method_that_fails_gives_way_to_the_next() {
    fault='fail-call rdma_connect 1' pings 0 "roce/$here" "$plain" "$plain"
    json .method oob
}

test_x_queues_on_a_card_without_xrc_fall_back_to_rc() {
    pings 0 one-with-xrc/plain VERBENA_METHODS=xoob VERBENA_METHODS=xoob one-with-xrc/able
    json .method oob
}

test_tcp_that_works_beside_an_rdma_path_that_does_not_names_both_gids() {
    fault='loss 1' pings 1 pods/pod-b VERBENA_METHODS=oob VERBENA_TIMEOUT_MS=1500 pods/pod-a
    says 'GID ::ffff:127.1.0.1' 'to GID ::ffff:127.1.0.2' 'has never carried a full-size packet'
}

test_wrong_settings_name_the_field() {
    exits 2 on "ib/$here" env VERBENA_METHODS=oob,tcp verbena ping localhost
    says "'tcp' is not a connection method"
    exits 2 on "ib/$here" env VERBENA_QUEUES=P,128,256:S,2048,64,64 verbena ping localhost
    says 'receive queue 2' 'low is 64'
}

readonly large=VERBENA_QUEUES=P,128,256,64,32,32:S,2048,1024,128,32:S,12288,1024,128,32:S,65536,1024,128,32

test_open_mpis_large_queues_work_given_the_memlock() {
    pings 0 "ib/$here" "$large" "$large"
    pings 0 "ib/$here" "$large" "$plain"
}

test_and_otherwise_name_the_bytes_needed() {
    exits 1 on one-with-xrc/able env "$large" verbena ping --listen :0
    says 'need 81985536 bytes' 'the memlock limit is 8192 KiB' 'ulimit -l'
}

run_tests
