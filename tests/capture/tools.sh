#!/bin/bash
# What tshark, scapy and tcpdump make of captures. They start slowly, so each file holds many runs.
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"
cd "$tmp"

# Wireshark fails on a send of up to 12 bytes while it tests whether that is RPC over RDMA.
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
    counts 5 $'RC Acknowledge.*\t96\t'  # sequence errors
    counts 5 $'RC Acknowledge.*\t98\t'  # access errors
    counts 20 'Lost to the ack-loss fault'
}

# rping may fail as it exits (see wire/two_ends.sh), so go by what it prints.
rping_is_answered() {
    [[ $(rping -c -a "$1" -C 2 -S 3001 -v) == *rdma-ping-1:* ]]
}

# rping_once SERVER CLIENT ADDRESS
rping_once() {
    local server client
    read -ra server <<<"$1"
    read -ra client <<<"$2"
    start server "${server[@]}" rping -s -a "$3" -C 2 -S 3001
    exits 0 "${client[@]}" "$here/tools.sh" eventually rping_is_answered "$3"
    wait "${started[server]}" || true
}

# meet SERVER CLIENT ADDRESS: rping, and then verbena ping. Each end is a command that ends in "--".
meet() {
    local server client
    read -ra server <<<"$1"
    read -ra client <<<"$2"
    start server "${server[@]}" rping -s -a "$3" -C 2 -S 3001
    start listener "${server[@]}" verbena ping --listen
    eventually has_printed listener listening
    exits 0 "${client[@]}" "$here/tools.sh" be_client "$3"
    wait "${started[server]}" || true
}

be_client() {
    eventually rping_is_answered "$1"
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

# pingpong SERVER CLIENT ADDRESS PROGRAM OPTION...
pingpong() {
    local server client
    read -ra server <<<"$1"
    read -ra client <<<"$2"
    start server "${server[@]}" "${@:4}" -n 3
    exits 0 "${client[@]}" "$here/tools.sh" eventually "${@:4}" -n 3 "$3"
    ends server 0
}

# stock_programs SERVER CLIENT ADDRESS OPTION...: add their packets to stock.pcap, a section each.
stock_programs() {
    local program capturing="${2% --} --capture $tmp/one.pcap --"
    for program in ibv_{rc,uc,ud}_pingpong 'ibv_srq_pingpong -q 1'; do
        # shellcheck disable=SC2086 # it is a list of words
        pingpong "$1" "$capturing" "$3" $program "${@:4}"
        cat "$tmp/one.pcap" >>"$STOCK_FILE"
    done
    rping_once "$1" "$capturing" "$3"
    cat "$tmp/one.pcap" >>"$STOCK_FILE"
}

test_plain_tshark_finds_no_malformed_packet_of_rping_or_the_pingpongs() {
    export STOCK_FILE=$tmp/stock.pcap
    local in_fabric=("$here/tools.sh" stock_programs 'verbena run --' 'verbena run --' 127.0.0.1)
    exits 0 verbena run --topology ib -- "${in_fabric[@]}"
    exits 0 verbena run --topology roce -- "${in_fabric[@]}" -g 3
    exits 0 "$root/tests/wire/namespaces.sh" "$here/tools.sh" stock_programs \
        'on b verbena run --wire 10.88.0.2 --' 'on a verbena run --wire 10.88.0.1 --' 10.88.0.2 -g 0
    reports tshark -r stock.pcap
    never_says Malformed
    local ends kind
    for ends in 'LID: .* LID: ' '127.0.0.1 .* 127.0.0.1 ' '10.88.0.2 .* 10.88.0.1 '; do
        for kind in 'RC Send Middle' 'UC Send Last' 'UD Send Only' 'RC RDMA Write' ConnectReply; do
            grep -q "$ends.*$kind" <<<"$output" || fail "there is no $kind between $ends"
        done
    done
}

on_iwarp() {
    ! rping -c -a 127.0.0.1 -C 1 -p 9 || fail "something listens"
    rping_once 'verbena run --' 'verbena run --' ::1
    verbs_iwarp 'a_refusal*' 'a_send_with_no*'
}

# tshark remarks on each connection's opening and closing, and would on a wrong number or checksum.
test_tshark_decodes_iwarp() {
    exits 0 verbena run --topology iwarp --capture iwarp.pcap -- "$here/tools.sh" on_iwarp
    reports tshark -n -r iwarp.pcap --disable-protocol rpcordma -o tcp.check_checksum:TRUE \
        -o ip.check_checksum:TRUE -o tcp.try_heuristic_first:TRUE -T fields -e _ws.col.Info \
        -e iwarp_ddp.qn -e iwarp_ddp.msn -e iwarp_ddp.mo -e iwarp_rdma.rdmardsz \
        -e iwarp_rdma.term_errcode_ddp_untagged -e iwarp_mpa.privatedata -e iwarp_mpa.rej_flag \
        -e _ws.expert.message
    ! cut -f 9 <<<"$output" | tr , '\n' | grep -v -i -e '^$' -e connection -e 'Reject bit' ||
        fail "tshark finds a fault"
    counts 1 ' 9 .SYN.'
    counts 1 '^9 .*RST, ACK'
    counts 2 $'Read Request .*\t1\t[12]\t0\t3001\t'
    counts 4 'Read Response .more'
    counts 2 'Read Response .last'
    counts 2 '7174 > .* Write .last'
    counts 2 $'7174.* Send .*\t0\t4\t0\t' # the fourth of each end
    counts 1 $'Send .last.*\t0\t1\t2048\t'
    counts 1 $'Terminate.*\t0x02\t' # no buffer
    counts 1 $'Terminate.*\t0x05\t' # too long
    counts 1 $'MPA Reply.*\t6e6f\t1\t'
    counts $((2 * $(grep -c 'MPA Request' <<<"$output"))) 'FIN, ACK'
}

if (($#)); then "$@"; else run_tests; fi
