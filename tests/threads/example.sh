#!/bin/bash
# examples/rpc_server.c: clients that start first, and a server that Ctrl-C ends cleanly.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

test_clients_that_start_first_are_answered_and_ctrl_c_ends_the_server() {
    local clients=() server
    for client in a b c; do
        rpc_server 127.0.0.1 "$client"{a..z} >"$tmp/$client" &
        clients+=($!)
    done
    rpc_server &
    server=$!
    for client in "${clients[@]}"; do
        wait "$client" || { kill $server && fail "a client failed"; }
    done
    kill -INT $server
    wait $server || fail "the server ended with status $?"
    [[ $(cat "$tmp"/{a,b,c}) == "$(printf '%s\n' {A..C}{A..Z})" ]] || fail "a reply is wrong"
}

run_tests
