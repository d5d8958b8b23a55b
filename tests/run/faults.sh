#!/bin/bash
# `verbena fault` and --fault, and what sysfs shows of them. It runs on host alpha of lab.yaml.
# shellcheck source=../checks.sh
source "$(dirname "$0")/../checks.sh"
cards=/sys/class/infiniband

test_every_fault_is_listed_until_cleared() {
    local specs=('port-down alpha/hca0:1' 'device-remove beta/hca0' 'power-off gamma' 'partition alpha beta'
        'loss 0.2' 'duplicate 1' 'reorder 0.001' 'fail-call ibv_alloc_mw 3')
    for spec in "${specs[@]}"; do exits 0 verbena fault "$spec"; done
    exits 0 verbena fault
    says "${specs[@]}"
    exits 0 verbena fault --json loss 5%
    json '[(.faults | length), .software_fabric]' '[8,true]'
    says 'loss 0.05'
    exits 0 verbena fault clear
    prints '' verbena fault
}

test_a_wrong_spec_is_refused_with_the_cause() {
    refused() { exits 2 verbena fault "$1" && says "$2"; }
    refused 'explode' 'there are loss, duplicate'
    refused '' 'unknown fault'
    refused 'loss' "write it as 'loss CHANCE'"
    refused 'clear now' "write it as 'clear'"
    refused 'loss 20' 'from 0 to 1'
    refused 'loss nan' 'from 0 to 1'
    refused 'port-down alpha/hca0' 'HOST/DEVICE:PORT'
    refused 'port-down alpha/hca0:2' 'it has 1'
    refused 'port-down alpha/hca9:1' "no device 'hca9'"
    refused 'power-off delta' "no host 'delta'"
    refused 'partition alpha alpha' 'two different hosts'
    refused 'gid-move hca0:1' 'only a RoCE port'
    refused 'fail-call ibv_regmr 1' "did you mean 'ibv_reg_mr'"
    refused 'fail-call reg_mr 0' 'count from 1'
    exits 125 verbena run --fault 'loss 1' --fault nonsense true
    prints '' verbena fault
    exits 1 verbena fault --name absent clear
    says 'no fabric is running'
}

test_a_port_goes_down_and_comes_back() {
    verbena fault port-down hca0:1
    exits 0 ibv_devinfo -d hca0
    says PORT_DOWN
    prints '1: DOWN' cat $cards/hca0/ports/1/state
    prints down cat /sys/class/net/ib0/operstate
    prints '4: ACTIVE' verbena run --host beta cat $cards/hca0/ports/1/state
    verbena fault port-up hca0:1
    prints '4: ACTIVE' cat $cards/hca0/ports/1/state
}

test_a_run_can_start_with_faults() {
    prints '4: ACTIVE' verbena run --topology misleading-names --fault 'port-up node-a/mlx4_0:1' \
        cat $cards/mlx4_0/ports/1/state
}

test_moved_gids_leave_holes_behind() {
    local gids=$cards/roce0/ports/1/gids address=0000:0000:0000:0000:0000:ffff:0a02:0001
    prints $address cat $gids/3
    verbena fault gid-move roce0:1
    prints 0000:0000:0000:0000:0000:0000:0000:0000 cat $gids/3
    prints $address cat $gids/5
    prints 'RoCE v2' cat $gids/../gid_attrs/types/5
    prints bond0 cat $gids/../gid_attrs/ndevs/5
}

test_a_removed_device_leaves_no_trace() {
    verbena fault device-remove roce1
    prints $'hca0\nrnic0\nroce0' ls $cards
    prints $'rdma_cm\nuverbs0\nuverbs1\nuverbs3' ls /dev/infiniband
    exits 0 ibv_devices
    never_says roce1
    verbena fault clear
    [[ -c /dev/infiniband/uverbs2 ]] || fail "it did not come back"
}

test_only_the_nth_call_fails() {
    verbena fault fail-call open_device 2
    exits 0 ibv_devinfo -d hca0
    exits 1 verbena run --explain ibv_devinfo -d hca0
    says 'ibv_open_device: failed on purpose'
    exits 0 ibv_devinfo -d hca0
}

run_tests
