#!/bin/bash
# --transports of verbena ping, bench and doctor, mostly with no fabric.
# shellcheck source=listeners.sh
source "$(dirname "$0")/listeners.sh"

no_card=(verbena run --topology "$root/tests/discover/topologies/field.yaml" --host no-card --)

test_a_wrong_list_is_wrong_usage() {
    local command
    for command in 'ping localhost' 'bench pingpong' doctor; do
        # shellcheck disable=SC2086 # two words
        exits 2 verbena $command --transports shm,pigeon
        says pigeon shm rdma tcp
        # shellcheck disable=SC2086
        exits 2 verbena $command --transports ' '
        says '--transports takes'
    done
}

test_with_no_card_the_commands_mean_rdma_and_name_the_cure() {
    exits 1 "${no_card[@]}" env -u VERBENA_TRANSPORTS verbena ping localhost
    says 'no RDMA card' '--transports shm,tcp'
    exits 1 "${no_card[@]}" env VERBENA_TRANSPORTS= verbena bench --listen :0
    says 'no RDMA card' '--transports shm,tcp'
    exits 1 "${no_card[@]}" env -u VERBENA_TRANSPORTS verbena mcast --probe
    says 'no RDMA card' 'verbena run --'
}

test_a_client_with_a_card_is_told_how_to_reach_a_listener_with_none() {
    local with_card=(verbena run -- env -u VERBENA_TRANSPORTS verbena)
    listens verbena ping --transports tcp --listen :0
    exits 1 "${with_card[@]}" ping "localhost:$port"
    says 'no transport leads' '--transports shm,tcp'
    exits 1 "${with_card[@]}" bench pingpong "localhost:$port"
    says 'no transport leads' '--transports shm,tcp'
    exits 1 "${with_card[@]}" doctor --json "localhost:$port"
    json .transports.peer tcp
}

test_ping_uses_what_the_option_or_else_the_variable_allows() {
    local used='[.transport, .received, .rails, .mtu, .software_fabric]'
    listens verbena ping --transports shm,tcp --listen :0 --clients 3
    reports verbena ping --transports ' TCP, shm' --size 3M --json "localhost:$port"
    json "$used" '["shm",4,[],0,false]'
    reports env VERBENA_TRANSPORTS=^shm,rdma verbena ping --size 3M --json "localhost:$port"
    json "$used" '["tcp",4,[],0,false]'
    exits 0 env VERBENA_TRANSPORTS=tcp verbena ping --transports shm "localhost:$port"
    says 'by shm' '4 sent, 4 received'
    ends listener 0
}

test_on_a_host_with_a_card_rdma_stays_the_default() {
    listens verbena run -- verbena ping --transports shm,rdma,tcp --listen :0 --clients 2
    reports verbena run -- env -u VERBENA_TRANSPORTS verbena ping --json "localhost:$port"
    json '[.transport, .rails[0].device]' '["rdma","vb0"]'
    reports verbena run -- verbena ping --transports shm,rdma --json "localhost:$port"
    json '[.transport, .rails]' '["shm",[]]'
    ends listener 0
    reports verbena run -- env -u VERBENA_TRANSPORTS verbena bench pingpong --iters 9 --json
    json .transport rdma
}

test_bench_starts_no_fabric_for_them() {
    local transport
    for transport in shm tcp; do
        exits 0 verbena bench pingpong --transports $transport --iters 9 --time-ms 9 --json
        json '[.transport, .rails, .software_fabric]' "[\"$transport\",[],false]"
    done
}

test_slow_motion_does_not_scale_what_it_does_not_model() {
    exits 1 verbena run --slow-motion 10 -- verbena bench pingpong --transports shm --iters 1
    says 'models only RDMA'
    never_says median
}

test_doctor_judges_rdma_and_says_what_a_program_would_use() {
    exits 1 "${no_card[@]}" env -u VERBENA_TRANSPORTS verbena doctor --json
    json '[.findings[] | select(.level != "ok").id]' '["no-device"]'
    json .transports '{"available":["shm","tcp"],"this_host":"shm","peer":null}'
    says 'by tcp, since this one has no card'
    exits 0 verbena run -- env -u VERBENA_TRANSPORTS verbena doctor --json
    json '[.transports.available, .transports.this_host]' '[["shm","rdma","tcp"],"shm"]'
    exits 0 verbena run -- verbena doctor
    says 'a program has rdma, as VERBENA_TRANSPORTS allows'
}

test_doctor_says_that_a_broken_card_does_not_mean_tcp() {
    local broken=("${no_card[@]/no-card/container}" env -u VERBENA_TRANSPORTS verbena doctor)
    exits 1 "${broken[@]}"
    says 'a program would not start' VERBENA_TRANSPORTS=shm,tcp
    exits 0 "${broken[@]}" --transports shm,tcp
    says 'since rdma is left out' '0 problems'
}

test_doctor_reports_once_that_nobody_listens() {
    exits 1 verbena run -- env -u VERBENA_TRANSPORTS verbena doctor --json localhost:9
    json '[.findings[] | select(.level != "ok").level]' '["problem"]'
}

test_doctor_fails_if_the_transports_that_it_judges_do_not_work() {
    exits 1 unshare --user --net verbena doctor --transports tcp --json # loopback is down there
    json '[.findings[] | select(.level == "problem").id]' '["no-transport"]'
}

test_doctor_tries_a_peer_with_the_transports_that_it_is_told() {
    listens verbena ping --transports tcp --listen :0
    exits 0 verbena doctor --transports shm,tcp --json "localhost:$port"
    json '[.ok, .pairs, .transports.this_host, .transports.peer]' '[true,[],"shm","tcp"]'
    json '.findings[-1].details | length > 0' true
    exits 1 verbena doctor --transports shm "localhost:$port"
    says 'cannot connect' '--transports'
    exits 1 env VERBENA_TRANSPORTS=pigeon verbena doctor
    says pigeon
}

run_tests
