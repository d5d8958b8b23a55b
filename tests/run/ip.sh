#!/bin/bash
# What `ip` and /proc show of a virtual host. It runs on host near of routes.yaml.
# shellcheck source=../checks.sh
source "$(dirname "$0")/../checks.sh"

test_links_and_addresses_are_the_hosts() {
    exits 0 ip -json address
    json 'map(.ifname)' '["lo","vxlan0","eth1","eth2","eth3","eth4"]'
    json '.[2].addr_info | map("\(.local)/\(.prefixlen)")' '["10.1.0.1/24","fd01::1/64"]'
    exits 0 ip -json -4 address show dev eth2
    json 'map(.addr_info[].broadcast)' '["10.3.0.255"]'
    exits 1 ip link show outer
}

test_a_dead_link_has_no_carrier() {
    exits 0 verbena fault port-down card2:1
    exits 0 ip link show eth2
    says NO-CARRIER
    exits 0 ip route show dev eth2
    says linkdown
    exits 0 verbena fault clear
}

test_routes_follow_from_the_networks() {
    exits 0 ip -json route
    json 'map([.dst, .gateway, .dev])' \
        '[["10.1.0.0/24",null,"eth1"],["10.3.0.0/24",null,"eth2"],["10.2.0.0/24","10.1.0.254","eth1"]]'
    exits 0 ip -json -6 route
    json 'map("\(.dst) \(.dev)")' '["fd01::/64 eth1","fe80::/64 eth3","fe80::/64 eth4","fd02::/64 eth1"]'
    exits 0 ip route show table local
    says 'local 10.3.0.1 dev eth2'
    exits 0 ip -json rule
    json 'map(.table)' '["local","main","default"]'
}

test_one_route_is_looked_up() {
    local query
    while IFS='|' read -r query answer; do
        # shellcheck disable=SC2086 # it is several words
        exits 0 ip route get $query
        says "$answer"
    done <<'END'
10.2.0.99|via 10.1.0.254 dev eth1 src 10.1.0.1
10.2.0.2 from 10.3.0.1|from 10.3.0.1 via 10.1.0.254 dev eth1
10.2.0.2 oif eth2|10.2.0.2 dev eth2 src 10.3.0.1
fibmatch 10.2.0.2|10.2.0.0/24 via 10.1.0.254
10.3.0.1|local 10.3.0.1 dev lo
127.0.0.1|local 127.0.0.1 dev lo
fd02::2|via fd01::ffff:ffff:ffff:fffe dev eth1
fe80::4 oif eth4|dev eth4
10.2.0.2 from 10.3.0.1 oif eth2|10.2.0.2 from 10.3.0.1 dev eth2
10.3.0.1 from 10.1.0.1 oif eth1|10.3.0.1 from 10.1.0.1 dev eth1
10.3.0.1 from 10.3.0.1 oif eth2|local 10.3.0.1 from 10.3.0.1 dev lo
fibmatch 10.2.0.2 from 10.1.0.1 oif eth1|10.2.0.0/24 via 10.1.0.254
fd02::2 from fd01::1 oif eth2|via fd01::ffff:ffff:ffff:fffe dev eth1
END
    for query in 10.4.0.2 10.77.0.1 '10.2.0.2 from 10.2.0.3' 'fd02::2 oif eth2'; do
        # shellcheck disable=SC2086
        exits 2 ip route get $query
        says 'Network is unreachable'
    done
}

test_a_route_that_is_only_assumed_matches_no_entry() {
    local target
    for target in 10.2.0.2 10.1.0.1; do
        exits 2 ip route get fibmatch "$target" from 10.3.0.1 oif eth2
        says 'No route to host'
    done
}

test_proc_has_the_same_routes() {
    for file in /proc/net/route /proc/self/net/route; do
        exits 0 cat "$file"
        says 'Iface Destination Gateway Flags' 'eth2 0000030A 00000000 0001 0 0 0 00FFFFFF' \
            'eth1 0000020A FE00010A 0003'
        never_says outer
    done
    exits 0 cat /proc/net/unix # the rest is the machine's
}

test_nothing_can_be_changed() {
    exits 2 ip route add 10.8.0.0/24 dev eth1
    says 'Operation not permitted'
}

run_tests
