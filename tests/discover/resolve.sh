#!/bin/bash
# `verbena resolve` on the software fabric.
# shellcheck source=hosts.sh
. "$(dirname "$0")/hosts.sh"

route='"\(.local.device):\(.local.port) \(.local.address) to \(.remote.address)"'

test_each_pod_uses_its_own_gid_index() {
    exits 0 on pods/pod-a verbena resolve --json pod-b
    json '[.local.gid_index, .local.gid, .remote.gid]' '[7,"::ffff:127.1.0.1","::ffff:127.1.0.2"]'
    exits 0 on pods/pod-b verbena resolve --json pod-a:99
    json '[.local.gid_index, .mtu]' '[5,1024]'
    exits 0 on pods/pod-a verbena resolve pod-b
    says 'software fabric' 'pod-b gives 127.1.0.2' 'same subnet' 'index 7' 'RoCE v2'
}

test_an_address_is_found_again_after_its_gid_moves() {
    fault='gid-move pod-b/mlx5_0:1' exits 0 on pods/pod-b verbena resolve --json pod-a
    json '[.local.gid_index == 5, .local.gid, .local.gid_type]' '[false,"::ffff:127.1.0.2","v2"]'
}

test_infiniband_takes_the_path_record() {
    exits 0 on cluster/node-a verbena resolve --json node-c
    json "$route" 'mlx5_0:1 127.1.0.1 to 127.1.0.3'
    json '[.service_level, .mtu, .remote.lid > 0]' '[3,4096,true]'
    exits 0 on partitions/node-a verbena resolve --json node-b
    json '[.pkey, .mtu, .local.interface]' '[32773,2048,"ib0.8005"]'
}

test_a_port_is_chosen_by_name_guid_interface_or_subnet() {
    local choice
    exits 0 on cluster/node-a verbena info --json mlx5_0:2
    for choice in mlx5_0:2 "$(jq -r '.devices[0].ports[0].guid' <<<"$output")" ib1 127.2.0.0/16; do
        exits 0 on cluster/node-a env VERBENA_PORTS="$choice" verbena resolve --json node-b
        json "$route" 'mlx5_0:2 127.2.0.1 to 127.2.0.2'
    done
}

test_a_port_that_is_down_is_passed_over_with_the_reason() {
    fault='port-down node-a/mlx5_0:1' exits 0 on cluster/node-a verbena resolve node-b
    says 'not mlx5_0:1: the port is down' 'mlx5_0:2, from 127.2.0.1'
    fault='port-down node-a/mlx5_0:1' exits 1 on cluster/node-a verbena resolve --ports ib0 node-b
    says 'no usable RDMA port among ib0' 'the port is down'
}

test_every_address_is_tried_and_ipv6_is_as_good_as_ipv4() {
    exits 0 on field/dual-stack verbena resolve --json plain
    json "$route" 'hca0:1 fd00:1::2 to fd00:1::1'
    json '[.steps[] | select(.passed_over).text | startswith("127.9.0.1")]' '[true]'
    exits 0 on field/dual-stack verbena resolve --json '[fe80::1%net0]:99'
    json "$route" 'hca0:1 fe80::2%net0 to fe80::1%net0'
}

test_a_route_may_cross_subnets() {
    exits 0 on field/other-subnet verbena resolve --json 127.1.0.1
    json "$route" 'hca0:1 127.2.0.1 to 127.1.0.1'
}

test_a_guid_needs_no_ip_address() {
    exits 0 on no-ipoib/node-a verbena resolve --json guid:0002:c903:0000:00b1
    json '[.local.address, .local.gid, .remote.address, .remote.gid]' \
        '[null,"fe80::2:c903:0:a1",null,"fe80::2:c903:0:b1"]'
    exits 1 on no-ipoib/node-a verbena resolve guid:0002:c903:0000:00b2
    says 'no InfiniBand port reaches' mlx4_0:1
}

test_a_management_address_leads_on_only_through_a_listener() {
    exits 1 on misleading-names/node-a verbena resolve node-b
    says 'no address that RDMA reaches' 127.9.0.2 'start a listener'
    serve misleading-names/node-b discover_pingpong reset
    exits 0 on misleading-names/node-a verbena resolve --json "node-b:$port"
    json "$route" 'mlx4_0:2 127.2.0.1 to 127.2.0.2'
    # Resolving has not used up the listener's one accept.
    exits 0 on misleading-names/node-a discover_pingpong reset "node-b:$port"
    served
}

test_a_listener_without_ipoib_leads_on_by_its_guid() {
    serve no-ipoib/node-b discover_pingpong reset
    exits 0 on no-ipoib/node-a verbena resolve --json "node-b:$port"
    json '[.remote.address, .remote.gid]' '[null,"fe80::2:c903:0:b1"]'
}

test_the_alias_of_this_host_stands_for_a_working_port() {
    exits 0 on misleading-names/node-a verbena resolve --json node-a
    json "$route" 'mlx4_0:2 127.2.0.1 to 127.2.0.1'
}

test_the_source_is_bound_when_two_ports_share_a_subnet() {
    exits 0 on field/one-subnet verbena resolve --json --ports hca0:2 127.1.0.1
    json "$route" 'hca0:2 127.1.0.6 to 127.1.0.1'
}

test_a_bond_resolves_to_the_card_that_is_bound() {
    fault='port-down bond/hca0:1' exits 0 on field/bond verbena resolve --json 127.1.0.1
    json "$route" 'hca1:1 127.1.0.3 to 127.1.0.1'
}

test_a_card_that_reaches_no_peer_is_passed_over_and_the_reason_kept() {
    exits 0 on field/stray-card verbena resolve --timeout 2 --json 127.1.0.1
    json "$route" 'hca1:1 127.1.0.8 to 127.1.0.1'
    says '127.1.0.1 from 127.1.0.7: '
}

test_a_card_with_a_zero_guid_does_without_rdma_cm() {
    exits 0 on field/virtual-function verbena resolve --json 127.7.0.1
    json "$route" 'vf1:1 127.7.0.10 to 127.7.0.1'
    exits 0 on field/virtual-function verbena resolve 127.2.0.1
    says 'vf0:1' 'taken on trust'
}

test_localhost_resolves_on_every_link() {
    local link
    for link in ib roce iwarp; do
        exits 0 verbena run --topology $link -- verbena resolve --json 127.0.0.1
        json "$route" 'vb0:1 127.0.0.1 to 127.0.0.1'
    done
}

test_wrong_input_is_told_from_failure() {
    exits 2 on pods/pod-a verbena resolve pod-b:99999
    exits 2 on pods/pod-a verbena resolve
    for timeout in 0 0.0001 -1 1e3 1.2.3 . nan 86401 ''; do
        exits 2 verbena resolve --timeout "$timeout" pod-b
        says 'takes seconds'
    done
    exits 2 on pods/pod-a verbena resolve --ports 10.0.0.0/99 pod-b
    exits 1 on pods/pod-a verbena resolve pod-c
    says "cannot look up the name 'pod-c'"
    exits 1 on field/no-card verbena resolve plain
    says 'no RDMA card'
}

run_tests
