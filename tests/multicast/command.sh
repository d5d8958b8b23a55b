#!/bin/bash
# `verbena mcast` on the software fabric, between hosts and with stock mckey.
# shellcheck disable=SC2317 # run_tests calls them
here=$(dirname "$(realpath "$0")")
# shellcheck source=tests/multicast/receivers.sh
source "$here/receivers.sh"

group=(-m 239.1.1.1)
mcast() { verbena run --host "$1" -- verbena mcast "${@:2}"; }
receiver() { joins "$1" verbena run --host "$2" -- verbena mcast --json "${@:3}"; }

# inside TOPOLOGY FUNCTION [OPTION...]: run a function of this file in a fabric of its own.
inside() { verbena run --topology "$1" "${@:3}" -- "$here/command.sh" "$2"; }

# The far host's packets are sent last, and complete each receiver's count.
loopback_choices() {
    local card far
    for card in qp host ignored refused; do
        far=flag-qp
        [[ $card != qp ]] || far=flag-host
        receiver everyone "flag-$card" "${group[@]}" -C 8
        receiver other_hosts "flag-$card" "${group[@]}" -C 5 --hear other-hosts
        receiver far "$far" "${group[@]}" -C 10
        exits 0 mcast "flag-$card" "${group[@]}" -s -l -C 2 --json
        says '"received": 0' '"withheld": 2'
        exits 0 mcast "flag-$card" "${group[@]}" -s -C 3 --hear others
        says '3 sent, 0 received' '3 withheld'
        exits 0 mcast "$far" "${group[@]}" -s -C 5
        says '5 sent, 5 received' '5 looped back'
        counted everyone 8 3 2
        counted other_hosts 5 0 5
        counted far 10 5 0
    done
}
test_the_loopback_choices_hold_between_hosts_on_every_card() { inside loopback-flags loopback_choices; }

test_the_probe_tells_the_cards_apart() {
    local card
    for card in qp host ignored refused; do
        exits 0 verbena run --topology loopback-flags --host "flag-$card" -- verbena mcast --probe --json
        json .loopback_flag "$card"
    done
    exits 0 verbena run --topology roce -- verbena mcast --probe
    says 'software fabric' 'BLOCK_SELF_MCAST_LB: qp'
}

both_ports_of_a_host() {
    receiver second node-a "${group[@]}" -b 127.2.0.1 -c 3 -C 4
    exits 0 mcast node-b "${group[@]}" -s -C 9 --ports mlx5_0:1
    exits 0 mcast node-b "${group[@]}" -s -o -c 2 -C 2 -S 4096 -b 127.2.0.2
    counted second 12 0 0
    json .port 2
}
test_a_group_stays_on_the_network_of_its_port() { inside cluster both_ports_of_a_host; }

assigned_group() {
    receiver first node-a -M 0 -C 3
    local mgid
    mgid=$(awk '/^joined/ { print $2 }' "$tmp/first.err")
    exits 0 mcast node-b -M "$mgid" -s -C 3
    counted first 3 0 0
}
test_the_subnet_manager_assigns_a_group() { inside cluster assigned_group; }

test_a_port_with_no_address_joins_the_usual_group() {
    exits 0 verbena run --topology no-ipoib -- verbena mcast "${group[@]}" -s
    says 'joined ff12:4001:ffff::f01:101' '10 received'
    exits 0 verbena run --private -- verbena mcast "${group[@]}" -s -p 0x0002
    says 'joined ff12:401b:ffff::f01:101' '10 received'
    exits 0 verbena run --private -- verbena mcast -m ff0e::1:2 -s
    says 'joined ff12:6001:ffff::1:2' '10 received'
}

# The receiver is stopped by hand, since it cannot know how many will come.
faulty_wire() {
    receiver counter node-a "${group[@]}" -C 1000
    exits 0 mcast node-b "${group[@]}" -s -o -C 100
    kill -TERM "${started[counter]}"
    ends_with_report counter 1
    json '.lost > 0 and .repeated > 0 and .received + .lost <= 100 and .received + .lost > 80' true
}
test_lost_and_repeated_packets_are_counted() {
    inside cluster faulty_wire --fault 'loss 0.2' --fault 'duplicate 0.2' --seed 1
}

flapping_port() {
    receiver survivor node-a "${group[@]}" -C 1 --ports mlx5_0:1
    verbena fault port-down node-a/mlx5_0:1
    sleep 0.3 # so that a first attempt to join again is likely to fail
    verbena fault port-up node-a/mlx5_0:1
    while kill -0 "${started[survivor]}" 2>/dev/null; do
        exits 0 mcast node-b "${group[@]}" -s -o -C 1 --ports mlx5_0:1
    done
    ends survivor 0
}
test_a_membership_is_renewed_after_its_port_flaps() { inside cluster flapping_port; }

removed_card() {
    receiver orphan node-a "${group[@]}" -C 1 --ports mlx5_0:1
    verbena fault device-remove node-a/mlx5_0
    ends orphan 1
    says mlx5_0 'has gone'
}
test_a_receiver_is_told_that_its_card_has_gone() { inside cluster removed_card; }

# mckey waits three seconds before it sends or polls, so both directions run at once.
with_mckey() {
    joins stock verbena run --host node-a -- stdbuf -oL mckey -m 239.1.1.2 -b 127.1.0.1
    receiver ours node-a "${group[@]}" -b 127.1.0.1
    exits 0 mcast node-b -m 239.1.1.2 -b 127.1.0.2 -s -l
    exits 0 verbena run --host node-b -- mckey "${group[@]}" -b 127.1.0.2 -s
    counted ours 10 0 0
    ends stock 0
}
test_mckey_and_we_hear_each_other() { inside cluster with_mckey; }

test_too_few_packets_is_a_failure() {
    exits 1 verbena run --private -- verbena mcast "${group[@]}" --count 10 --size 1K --timeout 0.2
    says 'only 0 of 10 packets arrived' 'start the receiver first'
}

test_what_a_link_cannot_do_is_explained() {
    exits 1 verbena run --topology iwarp -- verbena mcast "${group[@]}"
    says 'no multicast, like every iWARP card'
    exits 1 verbena run --topology roce -- verbena mcast -M 0
    says 'only InfiniBand assigns groups'
    exits 1 verbena run --topology roce -- verbena mcast -m ff0e::1:2
    says 'IPv'
}

test_wrong_usage_gives_status_2() {
    local line
    for line in '' '-m 127.0.0.1' '-M zz' '-m 239.1.1.1 -M 0' '-m 239.1.1.1 -o' '-m 239.1.1.1 extra' \
        '-m 239.1.1.1 -c 0' '-m 239.1.1.1 -S 5000' '-m 239.1.1.1 -p 7' '-m 239.1.1.1 --hear me' -x; do
        # shellcheck disable=SC2086 # split on purpose
        exits 2 verbena run --private -- verbena mcast $line
    done
    exits 0 verbena mcast --help
}

# The subshell keeps the trap that `start` sets from replacing the one that removes $tmp.
if (($#)); then ("$1"); else run_tests; fi
