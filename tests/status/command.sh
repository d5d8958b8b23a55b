#!/bin/bash
# `verbena status`: its three forms, and which programs it finds.
# shellcheck source=subject.sh
source "$(dirname "$0")/subject.sh"

test_a_blocked_program_is_shown_in_each_form() {
    subject one status_subject pair
    eventually shows 'blocked in vb_recv()' verbena status "$pid"
    says "process $pid (status_subject)" 'waits for 127.0.0.1:' 'no message has come' \
        'connected, over shm' 'sent 1000 bytes, received 0 bytes' 'carried 1'
    never_says 'software fabric'

    reports verbena status --json "$pid"
    json '[.endpoints[] | [.pid, .transport, .bytes_sent, .bytes_received]]' \
        "[[$pid,\"shm\",1000,0],[$pid,\"shm\",0,1000]]"
    json '.endpoints[0].bytes_carried >= 1000' true
    json '.blocked_calls[0] | [.thread, .call, .endpoint, .reason]' "[$pid,\"vb_recv()\",1,\"no-message\"]"
    json '[.blocked_calls[0].peer == .endpoints[0].peer, .software_fabric]' '[true,false]'

    reports verbena status --prometheus "$pid"
    says '# TYPE verbena_endpoint_sent_bytes_total counter' '# TYPE verbena_endpoint_credits gauge'
    grep -qP '^verbena_endpoint_sent_bytes_total\{.*endpoint="1".*\} 1000$' <<<"$output" ||
        fail 'the bytes are missing'
    grep -qP '^verbena_endpoint_carried_bytes_total\{.*endpoint="1".*\} [1-9]\d{3}$' <<<"$output" ||
        fail 'the carried bytes are missing'
    end one
}

test_all_programs_are_listed_and_their_names_stay_text() {
    exits 0 verbena status
    says 'No program'
    subject first status_subject pair $'a"b\e[2J\\'
    local first=$pid series label='[a-z_]+="([^"\\]|\\["\\])*"'
    subject second status_subject pair
    reports verbena status --prometheus "$pid"
    series=$(grep -oP '^verbena_up\S+' <<<"$output")
    kill -STOP "$pid"
    eventually shows 'it is stopped' verbena status
    says "process $first (a\"b?[2J"
    never_says $'\e'
    exits 1 verbena status "$pid"
    reports verbena status --json
    json '[.contexts[] | [.pid, .problem == null]] | sort_by(.[1])' "[[$pid,false],[$first,true]]"
    json '[.contexts[].context]' '[1,1]'

    reports verbena status --prometheus
    says 'verbena_contexts 2' "$series 0" 'program="a\"b?[2J'
    ! grep -vP "^(# (HELP|TYPE) verbena_\\w+ .+|verbena_\\w+(\\{$label(,$label)*\\})? [0-9.]+)\$" \
        <<<"$output" || fail 'a line is malformed'
    [[ -z $(grep -oP '^(# \w+ \w+|verbena.* )' <<<"$output" | sort | uniq -d) ]] ||
        fail 'a series or a metric is repeated'
    kill -CONT "$pid"
    end first second
}

test_a_job_on_the_fabric_is_seen_from_outside_and_inside() {
    unset VERBENA_TRANSPORTS
    subject job verbena run --name lab --topology cluster -n 2 -- status_subject rank
    eventually shows 'blocked in vb_barrier()' verbena status "$pid"
    says 'on the software fabric' 'waits for rank 1' 'over rdma' 'rail '
    reports verbena run --name lab --host node-b -- verbena status --json
    json '[(.contexts | length), .software_fabric, .blocked_calls[0].reason]' '[2,true,"collective"]'
    json ".endpoints[] | select(.pid == $pid) | [.rank, .bytes_sent, .collective_bytes_sent >= 1000]" \
        '[1,0,true]'
    reports verbena status --prometheus "$pid"
    grep -qP '^verbena_software_fabric\{.*\} 1$' <<<"$output" || fail 'the fabric is not named'
    end job
}

test_wrong_usage_is_explained() {
    exits 2 verbena status server
    says 'PID takes a whole number'
    exits 2 verbena status 1 2
    exits 2 verbena status --json --prometheus
    exits 1 verbena status $$
    says 'no open context'
}

run_tests
