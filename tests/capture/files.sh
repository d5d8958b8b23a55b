#!/bin/bash
# The file of a capture: who writes to it, and what happens when something goes wrong.
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"
cd "$tmp"

refuses() {
    exits 125 verbena run --capture "$1" -- touch ran
    says "$2"
    [[ ! -e ran ]] || fail "the command ran"
}

test_a_file_that_cannot_be_used_is_refused_at_the_start() {
    refuses missing/file.pcap 'missing/file.pcap: No such file'
    refuses . 'Is a directory'
    refuses /dev/full 'No space left'
    refuses - 'standard output belongs to the command'
    echo precious >program
    refuses ./program 'is not a capture'
    prints precious cat program
    exits 125 verbena run --capture twice.pcap -- verbena run --capture twice.pcap -- true
    says 'another run is writing'
    exits 125 verbena run --native --capture native.pcap -- true
    eventually no_fabrics
}

test_the_file_is_private_and_replaces_an_older_capture() {
    capture 'stream*'
    prints 600 stat -c %a file.pcap
    chmod 644 file.pcap
    exits 7 verbena run --capture file.pcap -- sh -c 'exit 7'
    prints 600 stat -c %a file.pcap
    prints '' "$here/packets.py" file.pcap
}

test_the_program_may_replace_its_descriptors_directory_and_environment() {
    exits 0 "${on_links[@]}" --capture relative.pcap -- capture_traffic 'descriptors*'
    lists relative.pcap
    counts 2 WRITE_ONLY
}

test_ranks_and_nested_runs_on_other_links_share_the_file() {
    local long
    long=$tmp/$(printf '%0200d' 0) # too long for a socket's address
    mkdir -m 700 "$long"
    # shellcheck disable=SC2016 # the inner shell expands it
    VERBENA_TMPDIR=$long exits 0 verbena run --capture all.pcap -n 4 -- bash -c \
        'links=(ib ib ipv4 roce-v1); LINK=${links[VERBENA_RANK]} exec "$@"' - \
        "${on_links[@]}" -- capture_traffic 'stream*'
    lists --addresses all.pcap
    counts 400 '^ib '
    counts 200 '^ipv4 '
    counts 200 '^roce-v1 '
}

is_listening() {
    [[ $(ss -Hltn "sport = $1") ]]
}

test_a_run_sees_what_other_runs_send_to_it() {
    start server verbena run --capture server.pcap -- ibv_rc_pingpong -n 50 -s 100
    eventually is_listening 18515
    exits 0 verbena run -- ibv_rc_pingpong -n 50 -s 100 127.0.0.1
    ends server 0
    lists server.pcap
    counts 100 SEND_ONLY
    counts 100 ACK
}

test_a_run_does_not_see_what_goes_to_another_card() {
    start run "${on_links[@]}" --name two --capture own.pcap -- capture_traffic --role wait_for_datagrams
    eventually has_printed run 'waiting at'
    QPN=${output#*waiting at } exits 0 verbena run --name two -- capture_traffic 'datagrams*'
    kill "${started[run]}"
    ends run 143
    lists own.pcap
    says '20 bytes'
    never_says '30 bytes'
}

# The kernel gives a MAD to any process on the address, so one of the two reads the other's.
test_runs_on_one_wire_address_each_get_their_own_connections() {
    local port
    export VERBENA_METHODS=rdmacm
    for port in 7001 7002; do
        start $port verbena run --wire 127.0.0.2 --capture $port.pcap -- verbena ping --listen 127.0.0.2:$port
        eventually has_printed $port listening
    done
    exits 0 verbena run --wire 127.0.0.1 -- verbena ping -c 1 127.0.0.2:7001
    exits 0 verbena run --wire 127.0.0.1 -- verbena ping -c 1 127.0.0.2:7002
    kill "${started[@]}"
    wait
    for port in 7001 7002; do
        lists --addresses $port.pcap
        output=$(grep '^ipv4 127.0.0.1 .* REQ ' <<<"$output" | sed 's/.* REQ //' | sort -u)
        [[ $output == "for port $port" ]] || fail "$port.pcap has other requests than its own"
    done
}

test_a_program_that_is_killed_on_a_wire_has_its_disconnection_captured() {
    start server verbena run --wire 127.0.0.2 -- verbena ping --listen 127.0.0.2:7001
    eventually has_printed server listening
    # shellcheck disable=SC2016 # the inner shell expands it
    VERBENA_METHODS=rdmacm start client verbena run --wire 127.0.0.1 --capture killed.pcap -- \
        sh -c 'echo $$ >pid; exec verbena ping -c 100000 127.0.0.2:7001'
    eventually has_printed client ' us'
    kill -KILL "$(<pid)"
    ends client 137
    lists --addresses killed.pcap
    grep -q '^ipv4 127.0.0.1 .*DREQ' <<<"$output" || fail "there is no DREQ"
}

start_writing() {
    start run "${on_links[@]}" --capture "$1" -- capture_traffic --role write_for_ever
    eventually has_printed run 'writing as'
    program=${output#*writing as }
    program=${program%%$'\n'*}
}

test_the_file_is_whole_after_a_kill() {
    start_writing killed.pcap
    kill -KILL "$program"
    ends run 137
    lists killed.pcap
    says 'ACK psn 00003d'

    start_writing orphan.pcap
    kill -KILL "$(awk '/^PPid/ { print $2 }' "/proc/$program/status")"
    ends run 137 2>/dev/null
    exits 0 flock -w 60 orphan.pcap true
    lists orphan.pcap
    says 'ACK psn 00003d'
    eventually no_fabrics
}

# ends_early CAUSE: the run in $output has said so once, and cut.pcap has its first packets.
ends_early() {
    counts 1 'ends here'
    says "$1"
    lists cut.pcap
    says 'msn 20 '
    never_says 'msn 100'
}

test_a_limit_on_file_size_ends_only_the_capture() {
    exits 0 "${on_links[@]}" -- bash -c \
        'ulimit -Sf 50; verbena run --capture cut.pcap -- prlimit --fsize=unlimited capture_traffic "stream*"'
    ends_early 'ulimit -f'
}

test_a_full_disk_ends_only_the_capture() {
    mkdir small
    exits 0 unshare --map-root-user --mount sh -c \
        'mount -t tmpfs -o size=64k none small && "$@" && cp small/cut.pcap .' - \
        "${on_links[@]}" --capture small/cut.pcap -- capture_traffic 'stream*'
    ends_early 'No space left'
}

test_a_pipe_gets_packets_while_the_program_runs() {
    mkfifo live
    start run "${on_links[@]}" --capture live -- capture_traffic --role write_for_ever
    eventually has_printed run 'waiting for a reader'
    prints 70000 sh -c 'head -c 70000 live | wc -c'
    eventually has_printed run 'its reader has gone'
    kill "${started[run]}"
    ends run 143
}

test_a_reader_that_takes_nothing_does_not_hold_up_the_program() {
    mkfifo stuck
    exec 3<>stuck
    start_writing stuck
    eventually has_printed run 'leaves out packets'
    kill -KILL "$program"
    eventually has_printed run 'killed by signal'
    kill "${started[run]}"
    ends run 137
}

run_tests
