# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# Between two network namespaces, as tests/wire/namespaces.sh joins them.

# on_veth SET-LINK-OPTION... -- COMMAND...
on_veth() {
    "$here/../tests/wire/namespaces.sh" "$here/trial" set_link_and_run "$@"
}

set_link_and_run() {
    local options=()
    while [[ $1 != -- ]]; do
        options+=("$1")
        shift
    done
    set-link "${options[@]}"
    fabric=() server_prefix=(on a) client_prefix=(on b) host=10.88.0.1
    "${@:2}"
    [[ ${options[*]} != *--loss* ]] || (($(set-link --dropped))) ||
        { echo "no packet was lost" >&2 && exit 1; }
}

wired() {
    server_prefix+=("$verbena" run --wire 10.88.0.1 --)
    client_prefix+=("$verbena" run --wire 10.88.0.2 --)
    "$@"
}

# socket_pair tcp|udp|sendto WAIT PATTERN SIZE
socket_pair() {
    pair "$programs/bench_socket" "$1" "$2" "$3" "$time_ms" "$4"
}

# Where BBR is the default, its pacing holds a stream on a veth back.
with_reno() {
    on b --admin tee /proc/sys/net/ipv4/tcp_congestion_control <<<reno >/dev/null
    "$@"
}

verified_stream() {
    ours stream --size 1M --memory registered --verify | grep bytes_per_s
}

# In tools/kernel-vm: two devices on a veth pair of their own, since one would skip the network.
between_rxes() {
    if [[ ! -e /sys/class/infiniband/rxe-a ]]; then
        ip -batch - <<'END'
link add wire-a up mtu 9000 type veth peer name wire-b mtu 9000
link set wire-b up
address add 10.89.0.1/24 dev wire-a
address add 10.89.0.2/24 dev wire-b
END
        rdma link add rxe-a type rxe netdev wire-a
        rdma link add rxe-b type rxe netdev wire-b
    fi
    fabric=() perftest_options=(-x 1 -d rxe-b) perftest_server_options=(-d rxe-a)
    "$@"
}
