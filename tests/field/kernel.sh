#!/bin/bash
# Inside tools/kernel-vm with four rxe devices: routes follow the kernel's source rules and VRFs.
#
#   eth0 10.0.0.1 --+
#   eth1 10.1.0.1 --+-- br0 -- router, in a namespace of its own -- eth2 10.2.0.1
#   eth3 10.3.0.1 --+
#
# The main table has no route through the router. eth3 is in a VRF.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

export VERBENA_TIMEOUT_MS=30s
readonly route='"\(.local.device) \(.local.address) to \(.remote.address)"'

modprobe vrf
ip netns add router
ip -batch - <<'COMMANDS'
link add uplink type veth peer name near netns router
link set uplink master br0 up
link set port2 netns router
link add tenant up type vrf table 103
link set eth3 master tenant
address del 192.0.2.1/24 dev eth0
address del 192.0.2.2/24 dev eth1
address del 192.0.2.3/24 dev eth2
address del 192.0.2.4/24 dev eth3
address add 10.0.0.1/24 dev eth0
address add 10.1.0.1/24 dev eth1
address add 10.2.0.1/24 dev eth2
address add 10.3.0.1/24 dev eth3
rule add from 10.0.0.1 lookup 100
rule add from 10.1.0.1 lookup 101
rule add from 10.2.0.1 lookup 102
route add 10.50.0.0/24 via 10.0.0.254 table 100
route add 10.51.0.0/24 via 10.1.0.254 table 101
route add 10.2.0.0/24 via 10.1.0.254 table 101
route add 10.1.0.0/24 via 10.2.0.254 table 102
route add 10.53.0.0/24 via 10.3.0.254 vrf tenant
COMMANDS
ip -netns router -batch - <<'COMMANDS'
link set lo up
link set near up
link set port2 up
address add 10.0.0.254/24 dev near
address add 10.1.0.254/24 dev near
address add 10.3.0.254/24 dev near
address add 10.2.0.254/24 dev port2
address add 10.50.0.9/32 dev lo
address add 10.51.0.9/32 dev lo
address add 10.53.0.9/32 dev lo
COMMANDS
# The router answers ARP for its distant addresses too, so only the tables tell the ports apart.
ip netns exec router sh -c 'cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 0 >conf/all/arp_ignore'

# The kernel fills GID tables a moment after addresses change.
has_all_gids() {
    (($(verbena info --json | jq '[.devices[].ports[].gids[].gid | select(startswith("::ffff:10."))] | length') == 4))
}
eventually has_all_gids

test_a_source_rule_chooses_the_port() {
    reports verbena resolve --json 10.51.0.9
    json "$route" 'rxe1 10.1.0.1 to 10.51.0.9'
    reports verbena resolve --json 10.50.0.9
    json "$route" 'rxe0 10.0.0.1 to 10.50.0.9'
}

# rxe receives nothing on an interface in a VRF, so this one only resolves.
test_a_vrf_chooses_the_port() {
    reports verbena resolve --json 10.53.0.9
    json "$route" 'rxe3 10.3.0.1 to 10.53.0.9'
}

test_each_method_connects_by_the_port_whose_rule_has_a_route() {
    local method
    start listener verbena ping --ports eth2 --listen
    eventually has_printed listener 'listening on port'
    for method in rdmacm oob udcm; do
        reports verbena ping --json --ports eth0,eth1 --methods "$method" 10.2.0.1
        json '.rails[0] | "\(.device) \(.gid) to \(.peer_gid)"' 'rxe1 ::ffff:10.1.0.1 to ::ffff:10.2.0.1'
    done
}

run_tests
