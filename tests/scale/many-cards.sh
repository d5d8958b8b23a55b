#!/bin/bash
# A rank whose peers are spread over many cards has queues on each, and must still fit 8 MiB.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

# topology CARDS: two hosts with a rail for each card.
topology() {
    local host rail
    echo "networks: [$(seq -s, -f '{name: rail%g}' "$1")]"
    echo "hosts:"
    for host in 1 2; do
        printf '  - name: node%s\n    memlock: 8MiB\n    interfaces:\n' $host
        for rail in $(seq "$1"); do
            echo "      - {name: ib$rail, addresses: [10.$rail.0.$host/24]}"
        done
        echo "    devices:"
        for rail in $(seq "$1"); do
            echo "      - {name: mlx5_$rail, ports: [{link: ib, network: rail$rail, interfaces: [ib$rail]}]}"
        done
    done
}

# all_to_all CARDS METHOD
all_to_all() {
    topology "$1" >"$tmp/hosts.yaml"
    exits 0 verbena run --topology "$tmp/hosts.yaml" -n $((2 * $1)) -- env VERBENA_METHODS="$2" \
        verbena bench all-to-all --size 8,12K,40K --iters 2 --memory unregistered --verify
}

test_the_default_queues_fit_on_eight_cards() {
    all_to_all 8 udcm
    all_to_all 8 xoob
}

test_the_default_queues_fit_on_sixteen_cards() {
    all_to_all 16 udcm
    all_to_all 16 xoob
}

run_tests
