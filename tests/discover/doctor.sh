#!/bin/bash
# `verbena doctor` on the software fabric.
# shellcheck source=hosts.sh
. "$(dirname "$0")/hosts.sh"

troubles='[.findings[] | select(.level != "ok" and .id != "lossy-class") | "\(.level) \(.id) \(.subject)"] | join(", ")'
pairs='[.pairs[] | "\(.device):\(.port) \(.works)"] | join(", ")'

test_a_sound_host_has_no_finding() {
    exits 0 on cluster/node-a verbena doctor
    says 'mlx5_0:2: InfiniBand, active' '0 problems and 0 warnings, on the software fabric'
}

test_a_host_with_no_card_is_told_how_to_do_without() {
    exits 1 on field/no-card verbena doctor
    says 'no RDMA card' 'cure: to try RDMA without one' 'verbena run'
}

test_a_container_without_an_interface_is_told_the_three_cures() {
    exits 1 on field/container verbena doctor --json
    json "$troubles" 'problem no-gid hca0:1'
    says macvlan 'virtual function' 'host networking'
}

test_a_port_that_is_down_is_a_problem_only_if_there_is_no_other() {
    exits 0 on misleading-names/node-a verbena doctor --json
    json "$troubles" 'warning port-down mlx4_0:1, warning no-rdma-address node-a'
    says 'give those 127.2.0.1'
    exits 1 on misleading-names/node-a verbena doctor --json --ports eth2
    json "$troubles" 'problem port-down mlx4_0:1'
}

test_a_missing_subnet_manager_is_named() {
    exits 1 on partitions/unmanaged verbena doctor
    says 'no subnet manager' opensm
}

test_a_card_that_cannot_be_opened_is_named() {
    fault='fail-call ibv_open_device 1' exits 0 on field/virtual-function verbena doctor --json
    json "$troubles" 'warning device-failed vf0, warning zero-guid vf1'
}

test_too_little_lockable_memory_is_a_problem() {
    exits 1 on field/little-memory verbena doctor
    says 'only 64 KiB' 'ulimit -l' LimitMEMLOCK
}

test_two_ports_in_one_subnet_should_have_one_mtu() {
    exits 0 on field/one-subnet verbena doctor --json
    json '[.findings[] | select(.id == "mtu").subject]' '["hca0:1 and hca0:2"]'
    says '1024 and 4096'
}

test_a_wrong_setting_is_found_and_wrong_usage_is_not_a_finding() {
    exits 1 on cluster/node-a env VERBENA_METHODS=pigeon verbena doctor
    says pigeon
    exits 1 on cluster/node-a env VERBENA_PORTS=mlx9 verbena doctor
    says "'mlx9' matches no RDMA port"
    exits 2 on cluster/node-a verbena doctor node-b:0
    exits 2 on cluster/node-a verbena doctor --ports ,
}

test_each_pair_of_ports_is_tried() {
    serve cluster/node-b verbena ping --listen :0
    exits 0 on cluster/node-a verbena doctor --json "node-b:$port"
    json "$pairs" 'mlx5_0:1 true, mlx5_0:1 false, mlx5_0:2 false, mlx5_0:2 true'
    json "$troubles" ''
}

test_a_card_that_reaches_no_peer_is_named() {
    serve field/dual-stack verbena ping --listen :0
    exits 0 on field/stray-card verbena doctor --json "127.1.0.2:$port"
    json "$pairs" 'hca0:1 false, hca1:1 true'
    json '[.findings[] | select(.id == "no-pair").subject]' '["hca0:1"]'
}

test_differing_mtus_are_seen_from_either_end() {
    serve pods/pod-b verbena ping --listen :0
    exits 0 on pods/pod-a verbena doctor "pod-b:$port"
    says 'MTU is 4096 here and 1024 there'
    kill "$server"
    serve pods/pod-a verbena ping --listen :0
    exits 0 on pods/pod-b verbena doctor "pod-a:$port"
    says 'MTU is 1024 here and 4096 there'
}

test_a_management_name_is_a_warning_and_the_path_is_still_shown() {
    serve misleading-names/node-b verbena ping --listen :0
    exits 0 on misleading-names/node-a verbena doctor "node-b:$port"
    says 'gives no address that RDMA reaches' 'from GID ::ffff:127.2.0.1 to ::ffff:127.2.0.2'
}

test_a_target_where_nobody_listens_is_a_problem() {
    exits 1 on cluster/node-a verbena doctor node-b
    says 'cannot connect' 'verbena ping --listen'
}

run_tests
