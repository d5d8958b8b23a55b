#!/bin/bash
# What tshark, scapy and tcpdump make of captures. They start slowly, so each file holds many runs.
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"
cd "$tmp"

# Wireshark 4.0 fails on a send of fewer than 16 bytes while it tests whether that is RPC over RDMA.
decode() {
    reports tshark -n --disable-protocol rpcordma -o ip.check_checksum:TRUE \
        -o udp.check_checksum:TRUE -T fields "$@"
}

# is_decoded FILE: tshark finds no fault, and the opcodes and PSNs that packets.py does.
# $output then has a line for each packet.
is_decoded() {
    decode -r "$1" -e infiniband.bth.opcode -e infiniband.bth.psn -e frame.protocols -e _ws.col.Info \
        -e infiniband.aeth.syndrome -e _ws.expert.message -e _ws.malformed
    cut -f 1,2 <<<"$output" | diff - <("$here/packets.py" --numbers "$1") || fail "the two differ"
    output=$(cut -f 3- <<<"$output")
    ! cut -f 4- <<<"$output" | grep -vP '^(Lost to the \S+ fault)?\t$' || fail "tshark finds a fault"
}

# shellcheck disable=SC2016 # the inner shell expands it
each_link='for link in $0; do LINK=$link "$@" || exit; done'

test_tshark_decodes_every_operation_and_link_in_one_file() {
    exits 0 "${on_links[@]}" --capture all.pcap -- bash -c "$each_link" \
        'ib ib-global roce-v1 ipv4 ipv6' capture_traffic 'operations*' 'faults_2*'
    is_decoded all.pcap
    counts 2 '^erf:infiniband.*Read Response Middle'
    counts 1 '^eth:ethertype:ip:udp:infiniband.*Read Response Middle'
    counts 1 '^eth:ethertype:ipv6:udp:infiniband.*Read Response Middle'
    counts 1 '^eth:ethertype:infiniband.*Read Response Middle'
    counts 20 $'RC Acknowledge.*\t44\t' # RNR NAKs, with timer 12
    counts 5 $'RC Acknowledge.*\t98\t'  # access errors
    counts 20 'Lost to the ack-loss fault'
}

# meet SERVER CLIENT ADDRESS: rping, and then verbena ping. Each end is a command that ends in "--".
meet() {
    local server client
    read -ra server <<<"$1"
    read -ra client <<<"$2"
    start server "${server[@]}" rping -s -a "$3" -C 2 -S 3000
    start listener "${server[@]}" verbena ping --listen
    eventually has_printed listener listening
    exits 0 "${client[@]}" "$here/tools.sh" be_client "$3"
    ends server 0
}

be_client() {
    eventually rping -c -a "$1" -C 2 -S 3000
    if [[ $1 == *:* ]]; then set -- "[$1]"; fi
    verbena ping -c 2 --interval-ms 1 "$1"
}

shows_connections() {
    is_decoded "$1"
    says 'CM: ConnectRequest' 'CM: ConnectReply' 'CM: ReadyToUse' 'CM: DisconnectRequest' \
        'RC RDMA Read Request' 'RC RDMA Read Response' 'RC Acknowledge'
}

# Only the client's run captures, and has the server's packets too.
meet_in_fabric() {
    exits 0 verbena run --topology "$2" -- "$here/tools.sh" meet "verbena run --host $3 --" \
        "verbena run --capture $tmp/$1 --" "$4"
    shows_connections "$1"
}

meet_across_wire() {
    exits 0 "$root/tests/wire/namespaces.sh" "$here/tools.sh" meet "on b verbena run --wire $3 --" \
        "on a verbena run --wire $2 --capture $tmp/$1 --" "$3"
    shows_connections "$1"
}

test_tshark_shows_how_programs_connect_on_infiniband() {
    meet_in_fabric ib.pcap cluster node-b 127.1.0.2
}

test_tshark_decodes_real_packets_over_ipv6() {
    meet_across_wire ipv6.pcap fd88::1 fd88::2
}

test_scapy_and_tcpdump_read_simulated_and_real_roce() {
    meet_in_fabric simulated.pcap roce localhost 127.0.0.1
    meet_across_wire real.pcap 10.88.0.1 10.88.0.2
    LINK=ipv4 capture 'operations*'
    local file expected=()
    for file in simulated.pcap real.pcap file.pcap; do
        lists --addresses "$file"
        says ipv4
        expected+=("$file $(grep -c '^ipv4 ' <<<"$output")")
    done
    reports "$here/icrcs.py" simulated.pcap real.pcap file.pcap
    says "${expected[*]}"
    reports tcpdump -n -r real.pcap
    says '> 10.88.0.1.4791: UDP' '> 10.88.0.2.4791: UDP'
}

if (($#)); then "$@"; else run_tests; fi
