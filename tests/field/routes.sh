#!/bin/bash
# Set-ups in which the right pair of ports, addresses or GIDs is hard to find.
# shellcheck source=across.sh
. "$(dirname "$0")/across.sh"

readonly route='"\(.local.device):\(.local.port) index \(.local.gid_index) \(.local.gid) to \(.remote.gid)"'

# connects TARGET PATTERN: by each method the first rail matches the glob, and is the route that
# `verbena resolve` gives. $output is that route as JSON.
connects() {
    local method resolved expected
    reports near verbena resolve --json "$1"
    resolved=$output
    expected=$(jq -r "$route" <<<"$resolved")
    # shellcheck disable=SC2053 # it is a glob
    [[ $expected == $2 ]] || fail "the route is $expected, not $2"
    for method in "${methods[@]}"; do
        VERBENA_METHODS=$method prints "$expected by $method" near field_first_rail "$1"
    done
    output=$resolved
}

# Under --strict a dead pair is silent, as under the kernel.
test_isolated_rails_connect_and_no_pair_on_two_rails_is_tried() {
    far_listens isolated-rails
    connects far '* ::ffff:10.?.1.1 to ::ffff:10.?.2.1'
    json '[.local.address, .remote.address] | map(split(".")[1]) | unique | length' 1
    far_stops
    exits 0 cat "$explanations"
    never_says 'different networks'
    never_says 'has no route'
}

test_the_second_address_serves_when_the_first_is_in_a_closed_partition() {
    far_listens second-address-partition
    connects far 'mlx5_0:1 *'
    json '[.local.address, .remote.address, .pkey]' "[\"10.5.0.1\",\"10.5.0.2\",$((0x8005))]"
    far_stops
}

test_a_tenants_partition_is_found_behind_the_default_one() {
    far_listens tenant-partition
    connects far 'mlx5_0:1 *'
    json .pkey $((0x8005))
    far_stops
}

test_a_full_members_entry_is_found_behind_a_limited_one() {
    far_listens limited-then-full
    connects far 'mlx5_0:1 *'
    json '[.remote.address, .pkey]' "[\"10.1.0.2\",$((0xffff))]"
    far_stops
}

test_the_one_usable_function_of_forty_is_used() {
    far_listens forty-functions
    connects far 'mlx5_35:1 * ::ffff:10.1.0.1 to ::ffff:10.1.0.2'
    far_stops
}

test_the_dialled_address_is_the_first_rail() {
    far_listens dialled-rail
    connects 10.2.2.1 'mlx5_1:1 * ::ffff:10.2.1.1 to ::ffff:10.2.2.1'
    json .remote.address 10.2.2.1
    connects 10.1.2.1 'mlx5_0:1 * ::ffff:10.1.1.1 to ::ffff:10.1.2.1'
    far_stops
}

test_the_address_that_the_name_gives_is_used() {
    far_listens second-address
    connects far 'mlx5_0:1 * ::ffff:10.1.0.1 to ::ffff:10.2.0.2'
    json .remote.address 10.2.0.2
    far_stops
}

test_the_second_addresses_serve_when_the_first_are_not_routed() {
    far_listens second-address-unrouted
    connects far 'mlx5_0:1 * ::ffff:10.2.0.1 to ::ffff:10.2.0.2'
    far_stops
}

test_infiniband_comes_before_a_management_card() {
    far_listens management-card-first
    connects far 'mlx5_1:1 *'
    json '[.remote.address, .mtu]' '["10.1.0.2",4096]'
    far_stops
}

test_of_two_like_cards_the_faster_comes_first() {
    far_listens slow-card-first
    connects far 'mlx5_1:1 * ::ffff:10.1.0.1 to ::ffff:10.1.0.2'
    far_stops
}

test_a_scope_chooses_the_card() {
    far_listens link-local-scope
    connects fe80::2:2%eth2 'mlx5_1:1 * fe80::2:1 to fe80::2:2'
    far_stops
}

test_a_link_local_address_is_not_reached_by_another_link() {
    local method
    far_listens link-local-scope
    export VERBENA_TIMEOUT_MS=300
    exits 1 near verbena resolve fe80::2:2%eth1
    for method in "${methods[@]}"; do
        VERBENA_METHODS=$method exits 1 near verbena ping fe80::2:2%eth1
        says fe80::2:2
    done
    far_stops
}

test_a_vlan_uses_its_own_entry_of_its_parents_gid() {
    far_listens vlan-shares-gid
    connects fe80::2%eth1.10 'mlx5_0:1 index 5 fe80::1 to fe80::2'
    far_stops
}

test_a_bonds_gid_is_found_behind_that_of_a_tunnel() {
    far_listens vxlan-gid-first
    connects far 'mlx5_bond_0:1 index 5 ::ffff:10.1.0.1 to ::ffff:10.1.0.2'
    far_stops
}

test_of_two_interfaces_with_one_address_that_of_the_route_gives_the_gid() {
    far_listens shared-address
    connects far 'mlx5_bond_0:1 index 5 ::ffff:10.1.0.1 to ::ffff:10.1.0.2'
    far_stops
}

test_that_holds_too_if_the_other_interface_got_the_address_last() {
    far_listens shared-address-tunnel-last
    connects far 'mlx5_bond_0:1 index 5 ::ffff:10.1.0.1 to ::ffff:10.1.0.2'
    far_stops
}

test_an_infiniband_router_is_crossed_by_its_lid() {
    far_listens infiniband-router
    connects far 'mlx5_0:1 index 0 fec0::1:* to fec0::2:*'
    far_stops
}

test_a_caret_leaves_out_every_card_of_the_list() {
    local list
    far_listens four-equal-cards
    for list in ^mlx5_0,mlx5_1 ^=mlx5_0,mlx5_1; do
        VERBENA_PORTS=$list connects far 'mlx5_[23]:1 *'
    done
    VERBENA_PORTS=^mlx5_0,mlx5_1,mlx5_3 connects far 'mlx5_2:1 *'
    far_stops
}

run_tests
