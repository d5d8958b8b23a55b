#!/bin/bash
# The README's hello runs with no `verbena run`: on one machine, and between two network namespaces.
if [[ ${1-} != --inside ]]; then
    exec unshare --net --map-user=65534 --map-group=65534 --keep-caps "$0" --inside
fi
# shellcheck source=../checks.sh
source "$(dirname "$0")/../checks.sh"

# A real card would be visible here, but none of its interfaces, which is an error.
! compgen -G '/sys/class/infiniband/*' >/dev/null || export VERBENA_TRANSPORTS=shm,tcp
hello=(setpriv --ambient-caps=-all --inh-caps=-all manual_hello)
ip link set lo up

is_listening() { [[ $(ss -Hltn 'sport = :7471') ]]; }

# greets TRANSPORT CLIENT...: the server runs in this namespace.
greets() {
    start server "${hello[@]}"
    eventually is_listening
    prints "$1: hello" "${@:2}"
    ends server 0
    [[ $output == "$1: hello" ]] || fail "the server did not get its hello over $1"
}

test_on_one_machine_it_uses_shared_memory() {
    greets shm "${hello[@]}" localhost:7471
}

test_a_client_that_leaves_out_shared_memory_gets_tcp() {
    greets tcp env VERBENA_TRANSPORTS=tcp "${hello[@]}" localhost:7471
}

# Both have one host name and one user, as two containers may.
test_between_two_namespaces_it_uses_tcp() {
    start holder unshare --net bash -c 'echo $$; exec sleep 100'
    eventually test -s "$tmp/holder.out"
    local pid there
    pid=$(<"$tmp/holder.out")
    there=(nsenter --net="/proc/$pid/ns/net")
    ip link add near type veth peer name far netns "$pid"
    ip address add 10.78.0.1/24 dev near
    ip link set near up
    "${there[@]}" ip address add 10.78.0.2/24 dev far
    "${there[@]}" ip link set far up
    greets tcp "${there[@]}" "${hello[@]}" 10.78.0.1:7471
}

run_tests
