#!/bin/bash
# Which pairs of ports a connection takes, among cards that differ or that cannot all reach the peer.
# shellcheck source=../field/across.sh
. "$(dirname "$0")/../field/across.sh"

# host NAME NUMBER CARD...: each CARD is "DEVICE KEYS|PORT KEYS|SUBNET", and the subnet may be empty.
# The host's name gives the addresses in $named, or else one without RDMA.
host() {
    local card device port subnet i=0 interfaces='' devices=''
    for card in "${@:3}"; do
        IFS='|' read -r device port subnet <<<"$card"
        if [[ $subnet ]]; then
            interfaces+=", {name: net$i, addresses: [10.$subnet.0.$2$i/24]}"
            port+=", interfaces: [net$i]"
        fi
        devices+="{name: mlx5_$i, ${device:+$device, }ports: [{$port}]}, "
        ((++i))
    done
    echo "  - {name: $1, resolves_to: [${named:-192.0.2.$2}], devices: [$devices],"
    echo "     interfaces: [{name: mgmt0, addresses: [192.0.2.$2/24]}$interfaces]}"
}

# between NEAR FAR: start far's listener in a topology of these two hosts.
between() {
    printf 'hosts:\n%s\n%s\n' "$1" "$2" >"$tmp/hosts-$BASHPID.yaml"
    far_listens "$(realpath --relative-to="$topologies" "$tmp")/hosts-$BASHPID"
}

# rails_are TARGET CARDS: by each method, and as `verbena resolve` says of the first.
rails_are() {
    local method
    reports near verbena resolve --json "$1"
    json .local.device "${2%% *}"
    for method in "${methods[@]}"; do
        VERBENA_METHODS=$method prints "$2" near connect_rails "$1" "$(wc -w <<<"$2")"
    done
}

readonly slow='|link: roce, network: office, speed_gbps: 25|9'
readonly fast=('|link: ib, network: rail1|1' '|link: ib, network: rail2, speed_gbps: 200|2')

test_the_fastest_port_is_first_and_a_management_port_is_no_rail() {
    between "$(host near 1 "$slow" "${fast[@]}")" "$(host far 2 "$slow" "${fast[@]}")"
    rails_are far 'mlx5_2 mlx5_1'
    VERBENA_PORTS=mlx5_0,mlx5_1 rails_are far mlx5_1
    VERBENA_PORTS=mlx5_0 rails_are far mlx5_0
    far_stops
}

test_a_name_does_not_lead_to_a_management_port_but_its_typed_address_does() {
    between "$(host near 1 "$slow" "${fast[0]}")" "$(named=10.9.0.20 host far 2 "$slow" "${fast[0]}")"
    rails_are far mlx5_1
    rails_are 10.9.0.20 'mlx5_0 mlx5_1'
    far_stops
}

test_a_management_port_serves_if_no_fast_one_reaches_the_peer() {
    between "$(host near 1 "$slow" '|link: ib, network: east|')" \
        "$(host far 2 "$slow" '|link: ib, network: west|')"
    rails_are far mlx5_0
    far_stops
}

test_fast_ports_without_addresses_come_after_a_slow_one_that_has_one() {
    local i near=() far=()
    for i in 1 2 3 4 5 6; do
        near+=("|link: roce, network: east$i|")
        far+=("|link: roce, network: west$i|")
    done
    between "$(host near 1 "${near[@]}" "$slow")" "$(host far 2 "${far[@]}" "$slow")"
    rails_are far mlx5_6
    far_stops
}

# Routes lead to the subnets of far's fast ports, as a host on near's network has them too.
test_silent_fast_pairs_leave_time_for_a_slow_one() {
    local i near=() far=() decoy=()
    for i in 1 2 3 4 5 6 7 8; do
        near+=("|link: roce, network: east|1$i")
        decoy+=("|link: roce, network: east|2$i")
        far+=("|link: roce, network: west|2$i")
    done
    between "$(host near 1 "${near[@]}" "$slow")" "$(host far 2 "${far[@]}" "$slow")
$(host decoy 3 "${decoy[@]}")"
    VERBENA_TIMEOUT_MS=3s rails_are far mlx5_8
    far_stops
}

# rdma_cm listens at IPv4 addresses only, so it refuses the third rail, which goes by GID.
test_a_refused_rail_does_not_make_the_listener_seem_closed() {
    local cards=('|link: ib, network: rail1|1' '|link: ib, network: rail2|2' '|link: ib, network: rail3|')
    listen_at=0.0.0.0:7471 between "$(host near 1 "${cards[@]}")" "$(host far 2 "${cards[@]}")"
    start client "${on_fabric[@]}" --host near -- \
        env VERBENA_METHODS=rdmacm VERBENA_LOG=1 verbena ping -c 20 --interval-ms 100 far
    eventually has_printed client 'nobody listens on that rdma_cm port'
    exits 0 near verbena fault port-down near/mlx5_0:1
    ends client 0
    far_stops
}

test_the_typed_address_is_used_though_its_port_has_too_many_for_a_profile() {
    local many
    many=$(printf '10.%d.0.2/24, ' {10..79})
    between "$(host near 1 '|link: roce|79')" "$(host far 2 '|link: roce|1' | sed "s,10.1.0.20/24,${many//,/\\,},")"
    reports near verbena resolve --json 10.79.0.2
    json .remote.address 10.79.0.2
    far_stops
}

test_the_card_of_the_callers_numa_node_is_first() {
    local cpu node
    cpu=$(taskset -cp $BASHPID | grep -o '[0-9]*$')
    taskset -cp "$cpu" $BASHPID >/dev/null
    node=$(lscpu -p=CPU,NODE | sed -n "s/^$cpu,//p")
    local cards=('numa_node: 1023|link: ib, network: rail1|1'
        "numa_node: ${node:-0}|link: ib, network: rail2|2")
    between "$(host near 1 "${cards[@]}")" "$(host far 2 "${cards[@]}")"
    rails_are far 'mlx5_1 mlx5_0'
    far_stops
}

test_a_partition_of_two_full_members_comes_before_one_with_a_limited_member() {
    between "$(host near 1 '|link: ib, pkeys: [0x7fff, 0x8003, 0x8005]|')" \
        "$(host far 2 '|link: ib, pkeys: [0xffff, 0x8004, 0x8005]|')"
    reports near verbena ping -c 1 --json far
    json '.rails[0].pkey' $((0x8005))
    VERBENA_PKEY=0x7fff reports near verbena ping -c 1 --json far
    json '.rails[0].pkey' $((0x7fff))
    VERBENA_PKEY=3 exits 1 near verbena ping far
    says 'not both in partition 0x0003'
    far_stops
}

test_two_limited_members_are_told_why_they_cannot_talk() {
    between "$(host near 1 '|link: ib, pkeys: [0x7fff]|')" "$(host far 2 '|link: ib, pkeys: [0x7fff]|')"
    exits 1 near verbena ping far
    says 'shares no partition' 'full member'
    far_stops
}

# Of eight cards of far's, only the last reaches near's one, and nothing says so. One at a time, the
# silent pairs would take seven fifths of the timeout.
finds_the_last_of_eight() {
    local i method cards=()
    for i in 1 2 3 4 5 6 7 0; do
        cards+=("$1|link: $2, network: rail$i|$3")
    done
    between "$(host near 1 "${cards[7]}")" "$(host far 2 "${cards[@]}")"
    for method in "${@:4}"; do
        VERBENA_TIMEOUT_MS=4s VERBENA_METHODS=$method prints mlx5_0 near connect_rails far 1
    done
}

# Under --strict the neighbour's address is never resolved.
test_silent_roce_pairs_are_tried_side_by_side() {
    finds_the_last_of_eight '' roce 1 "${methods[@]}"
    VERBENA_TIMEOUT_MS=4s reports near verbena resolve --json far
    json .remote.address 10.1.0.27
    far_stops
}

# Without a GUID no path record can be had, so only the request or the probe tests a pair.
test_so_are_infiniband_pairs_that_are_silent_within_the_handshake() {
    finds_the_last_of_eight 'node_guid: 0' ib '' oob udcm
    far_stops
}

test_cards_without_ud_connect_by_rdmacm_and_oob() {
    local link without method
    for link in ib roce; do
        for without in 'without: [ud]/' '/without: [ud]'; do
            between "$(host near 1 "${without%/*}|link: $link|1")" \
                "$(host far 2 "${without#*/}|link: $link, guid: 0x2c903000000b1|1")"
            for method in rdmacm oob; do
                VERBENA_METHODS=$method prints mlx5_0 near connect_rails far 1
            done
            [[ $link == roce ]] || prints mlx5_0 near connect_rails guid:0002:c903:0000:00b1 1
            VERBENA_METHODS=udcm exits 1 near verbena ping far
            says 'no UD queue pair'
            far_stops
        done
    done
}

run_tests
