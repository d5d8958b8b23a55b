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
        -e infiniband.aeth.syndrome -e frame.comment -e _ws.expert.message -e _ws.malformed
    cut -f 1,2 <<<"$output" | diff - <("$here/packets.py" --numbers "$1") || fail "the two differ"
    output=$(cut -f 3- <<<"$output")
    [[ -z $(cut -f 5- <<<"$output" | tr -d '[:space:]') ]] || fail "tshark finds a fault"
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

# meet SERVER-OPTION CLIENT-OPTION ADDRESS: rping, and then verbena ping, each in two runs.
meet() {
    local server=(verbena run "$1" --) client=(verbena run "$2" --)
    start server "${server[@]}" stdbuf -oL rping -s -a "$3" -C 2 -S 3000 -d
    eventually has_printed server rdma_listen
    eventually "${client[@]}" rping -c -a "$3" -C 2 -S 3000
    ends server 0
    start listener "${server[@]}" verbena ping --listen
    eventually has_printed listener listening
    exits 0 "${client[@]}" verbena ping -c 2 --interval-ms 1 "$3"
    kill "${started[listener]}"
    wait
}

# capture_meeting FILE FABRIC-OPTION ARGUMENT-OF-MEET...
capture_meeting() {
    exits 0 verbena run --capture "$1" "$2" -- "$here/tools.sh" meet "${@:3}"
    is_decoded "$1"
    says 'CM: ConnectRequest' 'CM: ConnectReply' 'CM: ReadyToUse' 'CM: DisconnectRequest' \
        'RC RDMA Read Request' 'RC Acknowledge'
}

test_tshark_shows_how_programs_connect_on_infiniband() {
    capture_meeting ib.pcap --topology=cluster --host=node-a --host=node-b 127.1.0.1
}

test_scapy_and_tcpdump_read_simulated_and_real_roce() {
    capture_meeting simulated.pcap --topology=roce --host=localhost --host=localhost 127.0.0.1
    capture_meeting real.pcap --private --wire=127.0.0.1 --wire=127.0.0.2 127.0.0.1
    LINK=ipv4 capture 'operations*'
    local file counts=()
    for file in simulated.pcap real.pcap file.pcap; do
        lists --addresses "$file"
        counts+=("$file $(grep -c '^ipv4 ' <<<"$output")")
    done
    reports "$here/icrcs.py" simulated.pcap real.pcap file.pcap
    says "${counts[*]}"
    reports tcpdump -n -r real.pcap
    says '> 127.0.0.1.4791: UDP' '> 127.0.0.2.4791: UDP'
}

test_real_packets_over_ipv6_are_decoded() {
    exits 0 "$root/tests/wire/namespaces.sh" "$here/tools.sh" meet_across_veth "$tmp/ipv6.pcap"
    is_decoded ipv6.pcap
    says 'ipv6:udp:infiniband' 'CM: ConnectRequest' 'RC RDMA Read Response'
}

meet_across_veth() {
    start server on b verbena run --wire fd88::2 -- stdbuf -oL rping -s -a fd88::2 -C 2 -d
    eventually has_printed server rdma_listen
    eventually on a verbena run --wire fd88::1 --capture "$1" -- rping -c -a fd88::2 -C 2
    ends server 0
}

if (($#)); then "$@"; else run_tests; fi
