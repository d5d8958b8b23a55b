#!/bin/bash
# A job with 8 ranks on each host, and 8 cards in each, on InfiniBand and on routed RoCE.
# TEST_HOSTS says how many hosts.
# shellcheck source=across.sh
. "$(dirname "$0")/across.sh"

readonly hosts=${TEST_HOSTS:-2} rails=8

# Hundreds of ranks may share two processors.
export VERBENA_TIMEOUT_MS=60s

# describe LINK MEMLOCK: each rail is a network. On RoCE every port has a subnet of its own.
describe() {
    local host rail subnet
    echo 'hosts:'
    for ((host = 1; host <= hosts; host++)); do
        echo "- name: node$host"
        echo "  memlock: $2"
        echo "  resolves_to: 192.0.2.$host"
        echo '  interfaces:'
        echo "  - {name: mgmt0, addresses: 192.0.2.$host/24}"
        for ((rail = 0; rail < rails; rail++)); do
            [[ $1 == ib ]] && subnet=10.$rail.0.$host/24 || subnet=10.$rail.$host.1/31
            echo "  - {name: rail$rail, addresses: $subnet}"
        done
        echo '  devices:'
        for ((rail = 0; rail < rails; rail++)); do
            echo "  - {name: mlx5_$rail, ports: {link: $1, network: rail$rail, interfaces: rail$rail}}"
        done
    done
}

# runs_on LINK MEMLOCK RAILS-TO-STRIPE-OVER
runs_on() {
    describe "$1" "$2" >"$tmp/$1.yaml"
    exits 0 "${launcher[@]}" --topology "$tmp/$1.yaml" -n $((8 * hosts)) -- field_many_rails "$3"
    says "$((8 * hosts)) ranks finished"
}

test_infiniband() { runs_on ib 64M $rails; }
test_roce() { runs_on roce 64M $rails; }
test_collectives_fit_the_usual_memlock() { runs_on ib 8M 0; }

run_tests
