#!/bin/bash
# Verbena's own library across a wire, and the manual's recipe. Run it under namespaces.sh.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

ip address add 10.88.0.3/24 dev wire0
ip address add fe80::1/64 dev wire0 nodad
on b --admin ip address add fe80::2/64 dev wire0 nodad
export VERBENA_TIMEOUT_MS=60000 VERBENA_JOB_KEY=a-secret-of-your-own

# pings ADDRESS SIDE PEER METHOD...
pings() {
    local method
    start server on "$2" verbena run --wire "$3" -- verbena ping --listen --clients $(($# - 3))
    eventually has_printed server listening
    for method in "${@:4}"; do
        reports on a verbena run --wire "$1" -- verbena ping --json -c 1 --size 100001 --methods "$method" "$3"
        json '[.method, .received, (.rails[0].peer_gid | ltrimstr("::ffff:"))] | join(" ")' "$method 1 ${3%\%*}"
    done
    ends server 0
}

test_each_method_connects_between_two_machines() {
    pings 10.88.0.1 b 10.88.0.2 udcm rdmacm oob
    pings fd88::1 b fd88::2 udcm rdmacm oob
    pings fe80::1%wire0 b fe80::2%wire0 udcm rdmacm oob
}

test_each_method_connects_between_two_addresses_of_one_machine() {
    pings 10.88.0.3 a 10.88.0.1 udcm rdmacm oob
    pings 127.0.0.1 a 127.0.0.2 udcm rdmacm oob
    pings 127.0.0.2 a 127.0.0.1 udcm
}

test_the_benchmarks_verify_every_byte() {
    for pattern in stream put get atomic; do
        start server on b verbena run --wire 10.88.0.2 -- verbena bench --listen
        eventually has_printed server listening
        reports on a verbena run --wire 10.88.0.1 -- \
            verbena bench $pattern --json --verify --iters 4 --size 1,300001 10.88.0.2
        json '[.verified, .transport]' '[true,"rdma"]'
        ends server 0
    done
}

# job SIDE:ADDRESS...: a rank at each.
job() {
    local rank=0 place
    for place; do
        start rank$rank on "${place%%:*}" env VERBENA_RANK=$rank VERBENA_SIZE=$# \
            VERBENA_RENDEZVOUS="${1#*:}:7000" verbena run --wire "${place#*:}" -- \
            verbena bench all-to-all --verify --iters 2 --size 8,20001
        rank=$((rank + 1))
    done
    while ((rank--)); do ends rank$rank 0; done
    says "all-to-all, $# ranks connected by"
}

test_a_group_spans_two_addresses() {
    job a:10.88.0.1 b:10.88.0.2 a:10.88.0.1 b:10.88.0.2
    job a:127.0.0.1 a:127.0.0.2
}

# This stands in for Docker: a container is a namespace with eth0, and a name for the other.
docker() {
    [[ $1 == run ]] || return 0
    local side=a detached=false
    while [[ $1 != verbena-app ]]; do
        [[ $1 != --name ]] || { side=b && echo "10.88.0.2 $2" >"$tmp/hosts"; }
        [[ $1 != --detach ]] || detached=true
        shift
    done
    # shellcheck disable=SC2016 # the new shell expands it
    local command=(unshare --mount sh -c 'mount --bind "$0" /etc/hosts && exec "$@"' "$tmp/hosts" on "$side" "${@:2}")
    if $detached; then start server "${command[@]}"; else "${command[@]}" >>"$tmp/client.out"; fi
}

# It renames the interface, so its name makes it run last.
test_with_two_containers_the_recipe_works() {
    ip address delete 10.88.0.3/24 dev wire0
    for side in a b; do
        printf 'link set wire0 down\nlink set wire0 name eth0 up\n' | on $side --admin ip -batch -
    done
    # shellcheck disable=SC2016 # they are Markdown's backquotes
    eval "$(sed -n '/^### Two containers/,/^## /p' "$root/docs/fabric.md" | sed -n '/^```sh/,/^```$/{/^```/!p}')"
    output=$(<"$tmp/client.out")
    says 'connected to server' '3 sent, 3 received' 'RoCE v2 passes in both directions'
}

run_tests
