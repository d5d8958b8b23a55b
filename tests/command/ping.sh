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

test_sizes_and_times_take_units() {
    listens verbena run -- verbena ping --listen :0 --timeout 10s
    reports verbena run -- env VERBENA_TIMEOUT_MS=10s VERBENA_STRIPE_BYTES=1MiB \
        VERBENA_ZERO_COPY_BYTES=64K VERBENA_SPIN_US=1ms \
        verbena ping -c $' 2\r' --size '1.5 KiB' --interval-ms 0.01s --json "localhost:$port"
    json '[.size, .received]' '[1536,2]'
    local text
    for text in 5000MS .5min 2.5; do
        exits 0 verbena run -- verbena ping -c 1 --timeout $text "localhost:$port"
    done
    for text in 0s 100us 25h 1K 1e3 -1 1..2 s '1 s s' inf 0x10; do
        exits 2 verbena ping --timeout "$text" localhost
        says '500ms or 10s'
    done
    for text in 1.5 10s 1KK 99999999999999999999 99999999999G; do
        exits 2 verbena ping --size $text localhost
    done
    exits 2 verbena ping -c 1K localhost
    kill -TERM "${started[listener]}"
    ends listener 0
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

test_with_wait_a_client_may_start_first() {
    start client verbena ping --transports tcp --wait --timeout 60 127.0.0.1:7000
    exits 1 verbena ping --transports tcp --wait --timeout 0.1 127.0.0.1:7000
    says "no server came up"
    exits 0 verbena ping --transports tcp --listen 127.0.0.1:7000 --clients 1
    ends client 0
    says "4 sent, 4 received"
    exits 2 verbena ping --wait --listen
}

test_nobody_listening_and_no_card_are_errors() {
    exits 1 verbena run -- verbena ping localhost:7
    says localhost
    compgen -G "/sys/class/infiniband/*" >/dev/null || exits 1 verbena ping localhost
}

run_tests
