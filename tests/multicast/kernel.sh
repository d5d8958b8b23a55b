#!/bin/bash
# Multicast on the kernel's rxe, inside tools/kernel-vm with two devices.
# shellcheck disable=SC2317 # run_tests calls them
here=$(dirname "$(realpath "$0")")
# shellcheck source=tests/multicast/receivers.sh
source "$here/receivers.sh"

test_members_behave_as_on_the_fabric_and_leave_nothing_behind() {
    VERBENA_PORTS=rxe0 TEST_SCALE=small multicast_members
    output=$(ip maddress show dev eth0)
    never_says 'inet 239.'
    never_says '01:00:5e:02'
}

test_another_card_of_this_host_is_still_this_host() {
    local mcast=(verbena mcast -m 239.1.1.1)
    joins everyone "${mcast[@]}" --json --ports rxe1 -C 3
    joins other_hosts "${mcast[@]}" --json --ports rxe1 -C 1 --hear other-hosts
    exits 0 "${mcast[@]}" --ports rxe0 -s -l -C 2
    exits 0 "${mcast[@]}" --ports rxe0 -s -o -C 3
    counted everyone 3 3 2
    kill -TERM "${started[other_hosts]}"
    ends_with_report other_hosts 1
    json '[.received, .withheld]' '[0,5]'
}

test_mckey_and_we_hear_each_other() {
    joins stock stdbuf -oL mckey -m 239.1.1.2 -b 192.0.2.1
    joins ours verbena mcast --json -m 239.1.1.1 -b 192.0.2.1
    exits 0 verbena mcast -m 239.1.1.2 -b 192.0.2.2 -s
    exits 0 mckey -m 239.1.1.1 -b 192.0.2.2 -s
    counted ours 10 10 0
    ends stock 0
}

test_the_probe_finds_that_rxe_refuses_the_flag() {
    exits 0 verbena mcast --probe --json
    json '[.loopback_flag, .software_fabric]' '["refused",false]'
}

test_an_ipv6_group_is_refused_with_the_reason() {
    exits 1 verbena mcast -m ff0e::1:1
    says 'RoCE v2 has only IPv4 groups'
}

run_tests
