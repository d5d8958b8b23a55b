#!/bin/bash
# verbena ping.
# shellcheck source=listeners.sh
source "$(dirname "$0")/listeners.sh"

test_wrong_usage_says_what_is_wrong() {
    exits 2 verbena ping
    says "give a target, or --listen"
    exits 2 verbena ping -c 0 localhost
    says "-c takes a whole number"
    exits 2 verbena ping --size 1G localhost
    exits 2 verbena ping --clients 1 localhost
    exits 2 verbena ping a b
    exits 2 verbena run -- verbena ping localhost:99999
    exits 0 verbena ping --help
}

test_every_size_comes_back() {
    listens verbena run -- verbena ping --listen :0 --clients 5
    for size in 0 64 20000 3M; do
        reports verbena run -- verbena ping -c 3 --size $size --json "localhost:$port"
        json '[.sent, .received, .mtu, .software_fabric]' '[3,3,4096,true]'
        json '.method | IN("rdmacm", "oob")' true
    done
    exits 0 verbena run -- verbena ping --methods oob "127.0.0.1:$port"
    says "by oob, on the software fabric" "4 sent, 4 received"
    ends listener 0
    says "echoed 16 messages"
    eventually no_fabrics
}

test_the_default_port_needs_no_number() {
    listens verbena run -- verbena ping --listen
    ((port == 7471)) || fail "it listens on $port"
    exits 0 verbena run -- verbena ping -c 1 localhost
    kill -TERM "${started[listener]}"
    ends listener 0
}

test_a_listener_serves_many_at_once_and_outlives_any() {
    listens verbena run -- verbena ping --listen :0
    start slow verbena run -- verbena ping -c 99999 --interval-ms 20 "localhost:$port"
    eventually has_printed slow "reply 1 "

    exits 0 verbena run -- silent_client "localhost:$port"
    (exec 3<>"/dev/tcp/127.0.0.1/$port")
    exits 0 verbena run -- verbena run -n 8 -- verbena ping -c 200 --size 40K "localhost:$port"
    kill_program slow
    ends slow 137
    exits 0 verbena run -- verbena ping "localhost:$port"
    kill -INT "${started[listener]}"
    ends listener 0
    eventually no_fabrics
}

test_a_killed_listener_is_an_error() {
    listens verbena run -- verbena ping --listen :0
    start client verbena run -- verbena ping -c 99999 --interval-ms 1 --timeout 2 "localhost:$port"
    eventually has_printed client "reply 1 "
    kill_program listener
    ends client 1
    says "localhost:$port" " sent, "
    ends listener 137
    eventually no_fabrics
}

test_nobody_listening_and_no_card_are_errors() {
    exits 1 verbena run -- verbena ping localhost:7
    says localhost
    compgen -G "/sys/class/infiniband/*" >/dev/null || exits 1 verbena ping localhost
}

run_tests
