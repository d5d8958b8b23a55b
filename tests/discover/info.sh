#!/bin/bash
# `verbena info` on the software fabric.
# shellcheck source=hosts.sh
. "$(dirname "$0")/hosts.sh"

addresses='[.devices[].ports[].addresses[] | "\(.address) \(.interface) \(.gid_index)"] | join(", ")'

test_each_link_answers_for_this_machine_and_is_labelled() {
    local link methods
    for link in ib roce iwarp; do
        methods='["udcm","rdmacm","oob","xoob"]'
        [[ $link != iwarp ]] || methods='["rdmacm"]'
        exits 0 verbena run --topology $link -- verbena info --json 127.0.0.1
        json '.devices[0] | [.name, .ports[0].link, .ports[0].methods]' "[\"vb0\",\"$link\",$methods]"
        json .software_fabric true
    done
    exits 0 verbena run --private -- verbena info
    says 'software fabric' vb0 'InfiniBand, active, 100 Gb/s' '127.0.0.1/8 on lo'
}

test_it_never_starts_the_fabric_itself() {
    exits 0 verbena info --json
    json .software_fabric false
}

test_a_host_with_no_card_is_told_how_to_do_without() {
    exits 0 on field/no-card verbena info
    says 'no RDMA card' 'verbena run'
}

test_a_table_with_holes_gives_the_v2_entry_of_each_address() {
    exits 0 on pods/pod-a verbena info --json
    json "$addresses" '127.1.0.1 net1 7'
    json '[.devices[0].ports[0].gids[].index]' '[6,7,8,9]'
    exits 0 on pods/pod-b verbena info --json
    json "$addresses" '127.1.0.2 net1 5'
}

test_link_local_addresses_come_last_and_management_ones_are_apart() {
    exits 0 on field/plain verbena info --json
    json '.devices[0].ports[0].addresses[-1].address' 'fe80::1'
    json '[.other_addresses[] | select(.interface != "lo").address]' '["127.9.0.1"]'
    json '[.devices[].ports[].addresses[] | select(.interface == "lo")]' '[]'
}

test_both_cards_of_a_bond_have_its_address_and_one_is_bound() {
    local standby='[.devices[] | [.name, (.ports[0].addresses[0] | .address, .standby)]]'
    exits 0 on field/bond verbena info --json 127.1.0.3
    json "$standby" '[["hca0","127.1.0.3",false],["hca1","127.1.0.3",true]]'
}

test_ports_are_judged_one_by_one_and_a_vlan_is_under_its_port() {
    exits 0 on field/vlan verbena info --json
    json '[.devices[0].ports[] | [.state, .problem_id]]' '[["down","port-down"],["active",null]]'
    json '.devices[0].ports[1] | [.addresses[].interface]' '["net1.7"]'
    exits 0 on field/vlan verbena info net1
    says 'port 2' 'net1, with no address'
    never_says 'port 1'
}

test_an_ipoib_child_has_its_partition() {
    exits 0 on partitions/node-a verbena info --json
    json '.devices[0].ports[0] | [.addresses[] | [.interface, .pkey]]' \
        '[["ib0",65535],["ib0.8005",32773]]'
}

test_what_a_card_lacks_is_said_in_words() {
    exits 0 on partitions/node-b verbena info
    says 'lacks atomics, one connection per host (XRC)'
    never_says xoob
}

test_a_card_that_cannot_be_opened_is_listed_and_the_others_work() {
    fault='fail-call ibv_open_device 1' exits 0 on field/virtual-function verbena info --json
    json '[.devices[] | [.name, .problem_id, (.ports | length)]]' \
        '[["vf0","device-failed",0],["vf1",null,1]]'
}

test_cards_with_a_zero_guid_work_but_cannot_be_chosen_by_it() {
    exits 0 on field/virtual-function verbena info --json
    json '[.devices[].ports[].guid] | unique | length' 2
    json '.devices[0].ports[0].methods' '["udcm","oob","xoob"]'
    exits 2 on field/virtual-function verbena info 0000:0000:0000:0000
    says 'zero names no port'
}

test_a_choice_that_matches_nothing_lists_what_there_is() {
    exits 1 on cluster/node-a verbena info mlx5_0:3
    says 'mlx5_0:2' 'ib1 127.2.0.1'
    exits 2 verbena info one two
    exits 2 verbena info --ports one two
    exits 0 on cluster/node-a verbena info --ports mlx5_0:2 --json
    json '[.devices[].ports[].port]' '[2]'
}

run_tests
