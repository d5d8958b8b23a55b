#!/bin/bash
# verbena bench verifies every byte over shm and tcp, with no fabric and under each launcher.
# shellcheck source=listeners.sh
source "$(dirname "$0")/listeners.sh"

briefly=(--size "8,3001,70001" --iters 10 --time-ms 10 --verify --json)

# verified PATTERN RANKS TRANSPORT
verified() {
    json '[.pattern, .ranks, .transport, .verified, .software_fabric]' "[\"$1\",$2,\"$3\",true,false]"
    json '.results | length > 0 and all(.latency_us > 0 and .messages_per_s > 0)' true
}

test_all_to_all_runs_under_mpirun() {
    local job=(mpirun --oversubscribe -np 8 verbena bench all-to-all)
    reports "${job[@]}" --verify --transports shm,tcp
    says 'all-to-all, 8 ranks connected by shm' 'Every byte was verified'
    never_says 'software fabric'
    reports "${job[@]}" --transports tcp "${briefly[@]}"
    verified all-to-all 8 tcp
}

test_every_pattern_runs_as_a_job() {
    local patterns pattern transport
    patterns=$(verbena bench --help | sed -n '/The patterns:/,/--size/s/^  \([a-z][a-z-]*\) .*/\1/p')
    [[ $patterns == pingpong*all-to-all*tune ]] || fail "the help lists no patterns"
    for transport in shm tcp; do
        for pattern in $patterns; do
            reports verbena bench "$pattern" -n 3 --transports $transport "${briefly[@]}"
            verified "$pattern" 3 $transport
        done
        reports verbena bench pingpong --idle 5 --transports $transport "${briefly[@]}"
        json .idle_connections 5
    done
}

test_streams_can_be_received_by_blocking_calls() {
    local pattern transport
    for transport in shm tcp; do
        for pattern in stream m-to-n; do
            reports verbena bench $pattern -n 4 --blocking --transports $transport "${briefly[@]}"
            verified $pattern 4 $transport
        done
    done
    exits 2 verbena bench put --blocking
    says '--blocking applies only'
}

test_pairs_run_in_each_style() {
    local style
    for style in blocking events; do
        reports verbena bench stream -n 3 --style $style --transports shm "${briefly[@]}" --size 8,1M
        verified stream 3 shm
    done
    exits 2 verbena bench fan-in --style events
    says '--style applies only'
    exits 2 verbena bench stream --style fast
    says '--style takes blocking or events'
}

test_a_listener_serves_a_client() {
    local pattern transport
    for transport in shm tcp; do
        for pattern in stream get connect tune; do
            listens verbena bench --transports shm,tcp --listen :0
            reports verbena bench $pattern --transports $transport --memory unregistered \
                "${briefly[@]}" "localhost:$port"
            verified $pattern 2 $transport
            ends listener 0
        done
    done
}

run_tests
