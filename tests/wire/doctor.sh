#!/bin/bash
# Each diagnosis of `verbena doctor` about a wire, with its real cause. Run it under namespaces.sh.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

# Each test starts with a sound link and no rules. $a and $b are its two addresses.
fresh() {
    a=10.88.0.1 b=10.88.0.2
    [[ ${1-} != 6 ]] || a=fd88::1 b=fd88::2
    for side in a b; do
        on $side --admin nft flush ruleset
        on $side --admin ip link set wire0 mtu 9000
        on $side --admin sh -c 'cd /proc/sys/net; echo 0 | tee ipv4/icmp_ratelimit ipv6/icmp/ratelimit' >/dev/null
    done
}

# rule SIDE TYPE HOOK RULE
rule() {
    on "$1" --admin nft "table inet test { chain $3 { type $2 hook $3 priority 0; $4; }; }"
}

# Any program will do as the peer, so this one is not Verbena's.
serve() {
    start peer on b verbena run --wire "$b" -- rping -s -a "$b"
    eventually eval "[[ -n \$(on b ss -Huan sport 4791) ]]"
}

stop() {
    kill "${started[peer]}"
    wait "${started[peer]}" || true
}

# finds STATUS FINDINGS [OPTION...]: the findings about $b are these, as "LEVEL ID,...".
finds() {
    exits "$1" on a verbena doctor --wire "$a" --json --timeout 60 "${@:3}" "$b"
    json "[.findings[] | select(.subject == \"$b\") | \"\(.level) \(.id)\"] | join(\",\")" "$2"
}

test_a_sound_path_passes() {
    for family in 4 6; do
        fresh $family
        serve
        finds 0 'ok wire-peer,ok path-mtu'
        says 'a software fabric answers' 'packets of MTU 4096 pass'
        stop
    done
}

test_two_doctors_are_each_others_peer() {
    fresh
    start peer on b verbena doctor --wire $b --timeout 60 "$a"
    eventually eval "[[ -n \$(on b ss -Huan sport 4791) ]]"
    exits 0 on a verbena doctor --wire $a --timeout 60 "$b:7471"
    says 'RoCE v2 passes in both directions'
    ends peer 0
    says 'RoCE v2 passes in both directions'
}

test_inside_a_run_it_also_connects() {
    fresh
    start peer on b verbena run --wire $b -- verbena ping --listen
    eventually has_printed peer listening
    exits 0 on a verbena run --wire $a -- verbena doctor --json --timeout 60 $b
    json '[.findings[].id | select(test("^(wire|path|connect|pair)"))]' \
        '["wire","wire-peer","path-mtu","connect","pair"]'
    stop
}

test_a_closed_port_differs_from_dropped_packets() {
    for family in 4 6; do
        fresh $family
        # Unlike --wire, this form does not wait for a peer to start.
        exits 1 on a verbena run --wire "$a" -- verbena doctor --json --timeout 60 "$b"
        json '[.findings[] | select(.level == "problem").id]' '["nothing-listens"]'
        says "the ICMP error came from $b"
        rule b filter input 'udp dport 4791 drop'
        finds 1 'problem no-answer' --timeout 0.3
        says 'allow UDP to port 4791'
    done
}

test_a_firewall_that_rejects_is_named() {
    for family in 4 6; do
        fresh $family
        rule b filter input 'udp dport 4791 reject with icmpx admin-prohibited'
        finds 1 'problem firewall'
        says 'a firewall rejects'
        rule a filter output 'udp dport 4791 drop'
        finds 1 'problem firewall'
        says "this machine's firewall"
    done
}

test_a_firewall_on_the_way_back_is_found() {
    fresh
    serve
    rule a filter input 'udp dport 4791 drop'
    finds 1 'problem firewall,ok path-mtu' --timeout 8
    says "to port 4791 of $a"
    stop
}

test_a_nat_at_either_end_is_found() {
    fresh
    serve
    ip address add 10.99.0.1/32 dev lo
    a=10.99.0.1
    rule a nat postrouting "ip saddr $a masquerade"
    finds 1 'problem nat,ok path-mtu'
    says "packets from $a to $b arrive as from 10.88.0.1 to $b"
    exits 0 on b verbena doctor --wire $b
    says 'the last from 10.88.0.1, had a wrong checksum'

    # As with a published port, or a cloud's public address.
    fresh
    b=10.99.0.2
    ip route add $b via 10.88.0.2
    rule b nat prerouting "ip daddr $b dnat ip to 10.88.0.2"
    finds 1 'problem nat,ok path-mtu'
    says "packets from $a to $b arrive as from $a to 10.88.0.2"
    stop
}

test_a_smaller_mtu_at_the_peer_is_found() {
    fresh
    on b --admin ip link set wire0 mtu 1500
    serve
    finds 1 'ok wire-peer,problem path-mtu'
    says 'MTU is 4096, but the largest that passes is 1024' "peer's port has MTU 1024" VERBENA_MTU=1024
    stop
}

test_a_larger_mtu_at_the_peer_is_a_warning() {
    fresh
    ip link set wire0 mtu 1500
    serve
    finds 0 'ok wire-peer,warning mtu'
    says '1024 here and 4096 there'
    stop
}

test_a_path_that_drops_large_packets_is_found() {
    fresh 6
    serve
    rule b filter input 'meta length > 3000 drop'
    finds 1 'ok wire-peer,problem path-mtu'
    says 'largest that passes is 2048' 'does not say so' 'lower that of wire0 to 2144'
    stop
}

# The peer is in a third namespace, and b is the router.
test_a_router_reports_a_small_mtu_and_a_missing_route() {
    fresh
    b=10.97.0.2
    ip route add 10.97.0.0/16 via 10.88.0.2
    on b --admin sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
    # shellcheck disable=SC2154 # namespaces.sh sets it
    start peer unshare --net bash -ec "ip link add far mtu 9000 type veth peer name near netns $WIRE_NETNS_b
        ip address add $b/24 dev far
        ip link set far up
        on b --admin ip address add 10.97.0.1/24 dev near
        on b --admin ip link set near mtu 3000 up
        ip route add default via 10.97.0.1
        exec verbena run --wire $b -- verbena ping --listen"
    eventually has_printed peer listening
    finds 1 'ok wire-peer,problem path-mtu'
    says "path's IP MTU is 3000" 'largest that passes is 2048'
    b=10.97.1.2 finds 1 'problem no-route'
    says 'the ICMP error came from 10.88.0.2'
    stop
}

# To a doctor, rxe and cards look like this: they answer rdma_cm and no probe.
test_a_peer_that_answers_no_probes_is_still_judged() {
    fresh
    serve
    rule b filter input 'udp dport 4791 @th,64,8 0xff drop'
    finds 0 'ok wire-peer'
    says 'as with rxe or a card'
    ip route add $b dev wire0 mtu 1400
    finds 1 'ok wire-peer,problem path-mtu'
    ip route delete $b
    says "path's IP MTU is 1400" 'largest that passes is 1024' 'lower that of wire0 to 1400'
    stop
}

test_a_target_that_cannot_be_probed_is_a_problem() {
    fresh
    b=10.98.0.1 finds 1 'problem no-route'
    b=fd88::2 finds 1 'problem target'
    says 'no IPv4 address'
    b=$a finds 1 'ok wire,problem target'
    says 'own address'
    b=127.0.0.1 finds 1 'problem target'
    says loopback
    exits 2 verbena doctor --wire $b
    says 'not local'
    exits 2 verbena doctor --wire $a --ports vb0
}

# No test may lower net.core.rmem_max, so a library lowers what the socket asks for.
test_a_small_receive_buffer_is_a_warning() {
    cc -shared -fPIC -xc - -o "$tmp/small.so" <<'END'
#include <sys/socket.h>
long syscall(long, ...);
#include <sys/syscall.h>
int getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
    if (level == SOL_SOCKET && name == SO_RCVBUF)
        syscall(SYS_setsockopt, fd, level, name, &(int){65536}, sizeof(int));
    return syscall(SYS_getsockopt, fd, level, name, value, size);
}
END
    exits 0 env LD_PRELOAD="$tmp/small.so" verbena doctor --wire 10.88.0.1
    says 'warning receive buffer: net.core.rmem_max limits it to 64 KiB' 'sysctl -w net.core.rmem_max='
}

test_only_whole_probes_are_answered_and_with_no_more_bytes() {
    fresh
    serve
    exits 0 python3 -S - <<'END'
import socket
mark = b"\xff\xffvbprob"
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
s.connect(("10.88.0.2", 4791))
for size in 48, 49, 4136, 8000:
    s.send(mark.ljust(47, b"\0"))
    s.send((mark + b"\1\5").ljust(100, b"\0"))
    s.send(b"\xff" * 100)
    s.send(mark.ljust(size, b"\0"))
    answer = s.recv(65536)
    assert len(answer) == size and answer[8] == 1 and not any(answer[48:]), answer
END
    exits 0 on b verbena doctor --wire $b
    says 'the last from 10.88.0.1, were no RoCE'
    stop
}

run_tests
