#!/bin/bash
# Two network namespaces with one host name and one user, as two containers may have.
#
#   here   bridge0 172.17.0.1    slow 10.78.0.1, fd78::1    fast 10.79.0.1
#   there  bridge0 172.17.0.1    slow 10.78.0.2, fd78::2    fast 10.79.0.2
if [[ ${1-} != --inside ]]; then
    exec unshare --net --map-user=65534 --map-group=65534 --keep-caps "$0" --inside
fi
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

export VERBENA_TRANSPORTS=shm,tcp VERBENA_JOB_KEY=secret VERBENA_SIZE=2

# Each test gets a second namespace of its own, and $there runs a command in it.
connect_namespaces() {
    start holder unshare --net bash -c 'echo $$; exec sleep 100'
    eventually test -s "$tmp/holder.out"
    local pid link
    pid=$(<"$tmp/holder.out")
    there=(nsenter --net="/proc/$pid/ns/net")
    for link in bridge0 slow fast; do ip link delete "$link" 2>/dev/null || true; done
    for link in slow fast; do ip link add "$link" type veth peer name "$link" netns "$pid"; done
    configure 1 | ip -batch -
    configure 2 | "${there[@]}" ip -batch -
    export VERBENA_RENDEZVOUS=$tmp/job$pid
    mkdir "$VERBENA_RENDEZVOUS"
}

configure() {
    cat <<COMMANDS
link set lo up
link add bridge0 up type veth peer name bridge1
link set bridge1 up
link set slow up
link set fast up
address add 172.17.0.1/16 dev bridge0
address add 10.78.0.$1/24 dev slow
address add fd78::$1/64 dev slow nodad
address add 10.79.0.$1/24 dev fast
COMMANDS
}

at_both_ends() {
    "$@"
    "${there[@]}" "$@"
}

job_runs() {
    start rank1 "${there[@]}" env VERBENA_RANK=1 choice_job
    VERBENA_RANK=0 prints '-t t-' choice_job
    ends rank1 0
}

# Rank 1 makes no call after it has joined, so only rank 0 dials.
job_fails() {
    start rank1 "${there[@]}" env VERBENA_RANK=1 choice_job join-only
    eventually has_printed rank1 joined
    VERBENA_RANK=0 VERBENA_TIMEOUT_MS=500 exits 1 choice_job
}

bytes_sent_on() {
    ip -json -statistics link show "$1" | jq '.[0].stats64.tx.bytes'
}

test_a_client_tries_shm_and_then_takes_tcp_over_ipv4_or_ipv6() {
    connect_namespaces
    start server verbena ping --listen :7500
    eventually has_printed server listening
    local host
    for host in 10.78.0.1 '[fd78::1]' '[::ffff:10.79.0.1]'; do
        reports "${there[@]}" verbena ping --json -s 100K "$host:7500"
        json .transport tcp
        says 'shm: declined' 'another network namespace'
    done
    reports verbena ping --json '[::1]:7500'
    json .transport shm
}

# Both ranks have the same port, so loopback and the bridge lead each to itself.
test_ranks_find_each_other_among_addresses_that_both_have() {
    connect_namespaces
    VERBENA_TCP_PORTS=7600 job_runs
}

test_ranks_connect_with_ipv6_alone() {
    connect_namespaces
    at_both_ends ip -4 address flush scope global
    job_runs
    VERBENA_RENDEZVOUS='[fd78::1]:7500' job_runs
}

test_ranks_connect_by_routed_addresses_of_the_loopback_interface() {
    connect_namespaces
    at_both_ends ip address flush scope global
    ip -batch - <<<$'address add 10.80.0.1/32 dev lo\nroute add 10.80.0.2 dev fast'
    "${there[@]}" ip -batch - <<<$'address add 10.80.0.2/32 dev lo\nroute add 10.80.0.1 dev fast'
    job_runs
    ip address delete 10.80.0.1/32 dev lo
}

test_ranks_keep_to_the_subnet_of_their_rendezvous() {
    connect_namespaces
    VERBENA_RENDEZVOUS=10.79.0.1:7500 VERBENA_TCP_PORTS=7600 VERBENA_SIZE=1 VERBENA_RANK=0 \
        start alone choice_job join-only
    eventually has_printed alone joined
    output=$(ss -Hltn 'sport = :7600' | awk '{print $4}' | sort | xargs)
    [[ $output == '10.79.0.1:7600 127.0.0.1:7600' ]] || fail "the rank listens elsewhere"
    VERBENA_RENDEZVOUS=10.79.0.1:7501 job_runs
    (($(bytes_sent_on fast) > 70000 && $(bytes_sent_on slow) < 70000)) || fail "the job did not use the fast link"
}

test_a_connection_moves_to_another_network_when_its_own_fails() {
    connect_namespaces
    export VERBENA_TIMEOUT_MS=2000
    start server verbena ping --listen :7500
    eventually has_printed server listening
    start client "${there[@]}" verbena ping -c 20 --interval-ms 30 10.78.0.1:7500
    eventually has_printed client 'reply 1 '
    ip link set slow down
    ends client 0
    says '20 sent, 20 received'
}

test_a_rank_with_no_route_is_not_taken_for_dead() {
    connect_namespaces
    ip address flush dev slow
    ip address flush dev fast
    job_fails
    says 'have no path between them' 'has no IP route to rank 1'
}

test_a_rank_behind_a_firewall_that_drops_packets_names_the_setting() {
    connect_namespaces
    "${there[@]}" ip -4 rule add ipproto tcp sport 7600 blackhole
    "${there[@]}" ip -6 rule add ipproto tcp sport 7600 blackhole
    VERBENA_TCP_PORTS=7600 job_fails
    says 'a firewall hides its TCP port 7600' VERBENA_TCP_PORTS
}

run_tests
