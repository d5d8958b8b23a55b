#!/bin/bash
# Where finding the peer is hard, a connection by name takes the right ports, and verbs work on it.
# shellcheck source=hosts.sh
. "$(dirname "$0")/hosts.sh"

# pair TOPOLOGY/HOST HOST TARGET: ping-pong from the first to the second, and keep both outputs.
pair() {
    local client
    serve "${1%/*}/$2" discover_pingpong reset
    fault='' exits 0 on "$1" env VERBENA_PORTS="${ports-}" discover_pingpong reset "$3$port"
    client=$output
    served
    output="client $client server $output"
}

test_pods_use_their_own_gid_indexes_and_the_smaller_mtu() {
    pair pods/pod-a pod-b pod-b:
    says 'client mlx5_0:1 index 7, ::ffff:127.1.0.1 to ::ffff:127.1.0.2, MTU 1024' \
        'server mlx5_0:1 index 5, ::ffff:127.1.0.2 to ::ffff:127.1.0.1, MTU 1024'
}

test_without_ipoib_a_host_is_reached_by_name_and_by_guid() {
    pair no-ipoib/node-a node-b node-b:
    says 'client mlx4_0:1 index 0, fe80::2:c903:0:a1 to fe80::2:c903:0:b1, MTU 4096, by oob'
    pair no-ipoib/node-a node-b guid:0002:c903:0000:00b1@
    says 'fe80::2:c903:0:a1 to fe80::2:c903:0:b1, MTU 4096, by rdmacm'
}

test_misleading_names_connect_all_the_same() {
    pair misleading-names/node-a node-b node-b:
    says 'client mlx4_0:2' '::ffff:127.2.0.1 to ::ffff:127.2.0.2' 'server mlx5_1:1'
    never_says 127.0.1.1
    pair misleading-names/node-a node-a node-a:
    says '::ffff:127.2.0.1 to ::ffff:127.2.0.1'
}

test_ipv6_is_as_good_as_ipv4_and_link_local_comes_last() {
    ports=fd00:1::/64 pair field/dual-stack plain plain:
    says 'fd00:1::2 to fd00:1::1'
    pair field/dual-stack plain plain:
    never_says 'index 3, fe80::2 to'
}

test_a_bond_uses_the_card_that_is_bound() {
    pair field/bond plain 127.1.0.1:
    says 'client hca0:1'
    fault='port-down bond/hca0:1' pair field/bond plain 127.1.0.1:
    says 'client hca1:1'
}

test_a_vlan_on_the_second_port_works_while_the_first_is_down() {
    pair field/vlan plain 127.7.0.1:
    says 'client hca0:2' '::ffff:127.7.0.4 to ::ffff:127.7.0.1'
}

test_a_gid_that_two_interfaces_have_is_taken_from_the_one_that_leads_to_the_peer() {
    for method in rdmacm oob udcm; do
        VERBENA_METHODS=$method pair shared-gids/tunnel plain 10.1.0.2:
        says 'client hca0:1 index 5, ::ffff:10.1.0.1'
        VERBENA_METHODS=$method pair shared-gids/routed tunnel 10.1.0.1:
        says 'server hca0:1 index 5, ::ffff:10.1.0.1'
        VERBENA_METHODS=$method pair shared-gids/vlan tagged '[fe80::2%eth1.10]:'
        says 'client hca0:1 index 5, fe80::1'
    done
    exits 0 on shared-gids/tunnel verbena resolve plain
    says 'from 10.1.0.1 on bond0' 'index 5'
}

test_a_link_local_address_is_reached_on_its_own_link_only() {
    for method in rdmacm oob udcm; do
        VERBENA_METHODS=$method pair shared-gids/untagged namesake '[fe80::2%eth2]:'
        says 'client hca1:1' 'fe80::4 to fe80::2'
    done
    serve shared-gids/tagged discover_pingpong reset
    exits 1 on shared-gids/untagged discover_pingpong reset "[fe80::2%eth1]:$port"
    says 'TCP to' 'No route to host'
}

test_a_card_with_a_zero_guid_works() {
    pair field/plain virtual-function 127.7.0.10:
    says 'server vf1:1'
    pair field/virtual-function plain 127.7.0.1:
    says 'client vf1:1'
    VERBENA_METHODS=rdmacm,oob pair field/virtual-function plain 127.7.0.1:
    says 'by oob' 'GUID is zero'
    VERBENA_METHODS=rdmacm,oob pair field/plain virtual-function 127.7.0.10:
    says 'by oob'
    exits 1 on field/virtual-function discover_pingpong reset 127.7.0.1
    says 'nobody listens'
}

test_the_chosen_one_of_two_ports_in_a_subnet_is_the_source() {
    ports=hca0:2 pair field/one-subnet plain 127.1.0.1:
    says 'client hca0:2' '::ffff:127.1.0.6 to ::ffff:127.1.0.1'
}

test_a_card_that_reaches_no_peer_is_passed_over_and_the_reason_kept() {
    pair field/stray-card plain 127.1.0.1:
    says 'client hca1:1' hca0:1
}

run_tests
