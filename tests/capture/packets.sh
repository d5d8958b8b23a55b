#!/bin/bash
# The packets that a capture derives from traffic inside a fabric.
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"

# is_as_expected NAME OPTION...
is_as_expected() {
    capture "$1*" "${@:2}"
    lists "$tmp/file.pcap"
    exits 0 diff "$here/$1.expected" - <<<"$output"
}

test_quick_every_operation_and_refusal_on_infiniband() {
    LINK=ib is_as_expected operations
}

test_each_link_has_its_own_headers_and_addresses() {
    local link ends
    while read -r link ends; do
        LINK=$link is_as_expected operations
        lists --addresses "$tmp/file.pcap"
        counts "$(grep -c '^>' "$here/operations.expected")" "^$link $ends "
    done <<'END'
ib-global fe80::[0-9a-f:]*101 > fe80::[0-9a-f:]*201
roce-v1 ::ffff:7f01:1 > ::ffff:7f01:2
ipv4 127.1.0.1 > 127.1.0.2
ipv6 fd01::1 > fd01::2
END
}

test_the_modes_send_the_same_packets() {
    is_as_expected operations --strict
    is_as_expected operations --slow-motion 1
}

test_faults_show_as_lost_repeated_and_late_packets() {
    is_as_expected faults
}

test_a_repeated_atomic_gives_its_first_result_under_strict() {
    capture 'faults_2*' --strict
    lists "$tmp/file.pcap"
    counts 2 'ATOMIC_ACK psn fffffe, syndrome 1f msn 1, original 41 '
}

test_a_read_that_strict_repeats_shows_what_the_program_got() {
    exits 123 "${on_links[@]}" --strict --capture "$tmp/file.pcap" -- capture_traffic 'overtaken*'
    lists "$tmp/file.pcap"
    says '8 bytes from 0'
    counts 1 'READ_ONLY.* 8 bytes from 100'
}

test_exactly_the_acks_that_are_marked_lost_bring_a_duplicate() {
    capture 'stream*' --fault 'ack-loss 10%'
    lists "$tmp/file.pcap"
    says 'ack-loss fault'
    counts 100 'ACK psn [^#]*$'
    # shellcheck disable=SC2016 # for awk
    exits 0 awk '/^>/ { if (($5 == psn) != lost) exit 1; psn = $5 } /^</ { lost = /Lost/ }' <<<"$output"
}

test_nothing_takes_the_fast_path() {
    capture 'stream*'
    lists "$tmp/file.pcap"
    counts 100 WRITE_ONLY
    says 'ACK psn 000061, syndrome 1f msn 100'
}

test_a_multicast_message_is_one_packet() {
    LINK=ipv4 capture 'multicast*'
    prints 'ipv4 127.1.0.1 > 239.1.2.3 UD SEND_ONLY psn fffffe, qkey 1234, 20 bytes from 0' \
        "$here/packets.py" --addresses "$tmp/file.pcap"
}

run_tests
