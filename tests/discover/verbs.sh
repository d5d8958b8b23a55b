#!/bin/bash
# verbena_verbs.h on the software fabric.
# shellcheck source=hosts.sh
. "$(dirname "$0")/hosts.sh"

test_the_attributes_of_a_route_carry_messages_on_each_link() {
    exits 0 on two-ports/ib discover_attributes if0 127.1.0.2 if1 127.1.0.1
    exits 0 on two-ports/roce discover_attributes if0 fd00::2 if1 fd00::1
    exits 0 verbena run --topology iwarp -- discover_attributes vb0 127.0.0.1 vb0 127.0.0.1
}

test_a_programs_own_queue_pairs_connect_on_infiniband_and_roce() {
    local scenario
    for scenario in reset init mistakes; do
        serve partitions/node-b discover_pingpong $scenario
        exits 0 on partitions/node-a discover_pingpong $scenario "node-b:$port"
        says 'MTU 2048'
        served
        serve pods/pod-b discover_pingpong $scenario
        exits 0 on pods/pod-a discover_pingpong $scenario "pod-b:$port"
        served
    done
}

test_a_peer_that_never_calls_is_a_timeout() {
    serve pods/pod-b discover_pingpong alone
    exits 0 on pods/pod-a discover_pingpong alone "pod-b:$port"
    served
}

test_an_interrupted_call_goes_on_when_it_is_repeated() {
    serve pods/pod-b discover_pingpong interrupted
    exits 0 on pods/pod-a discover_pingpong interrupted "pod-b:$port"
    served
}

test_iwarp_is_refused_at_both_ends_and_the_endpoint_survives() {
    serve two-ports/iwarp discover_pingpong iwarp
    exits 0 on two-ports/iwarp discover_pingpong iwarp "127.3.0.1:$port"
    served
}

run_tests
