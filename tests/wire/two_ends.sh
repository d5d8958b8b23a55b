# shellcheck shell=bash
# For tests that run a program in each namespace of namespaces.sh. Both ends are the fabric; or, with
# its --rxe, one is the kernel's rxe, and each pair of programs runs with either end as the server.
# shellcheck source=../checks.sh
. "$(dirname "${BASH_SOURCE[0]}")/../checks.sh"

declare -A ipv4=([a]=10.88.0.1 [b]=10.88.0.2)
declare -A address=([a]=${ipv4[a]} [b]=${ipv4[b]}) other=([a]=b [b]=a) pid
faults=()

use_ipv6() {
    address=([a]=fd88::1 [b]=fd88::2)
}

is_rxe() {
    [[ $1 == a && ${WIRE_HAS_RXE-} ]]
}

gid_index() {
    local file wanted='*:0a58:0001'
    is_rxe "$1" || { echo 0 && return; }
    [[ ${address[a]} != *:* ]] || wanted='fd88:*'
    for file in /sys/class/infiniband/rxe0/ports/1/gids/?; do
        # shellcheck disable=SC2053 # it is a glob
        [[ $(<"$file") != $wanted ]] || { echo "${file##*/}" && return; }
    done
}

# launch SIDE WORD...: start a command there. The word GID stands for its address's GID index.
launch() {
    local side=$1 words=("${@:2}") fabric=()
    is_rxe "$side" || fabric=(verbena run --wire "${address[$side]}" "${faults[@]}" --explain --)
    on "$side" timeout --foreground -k 5 100 "${fabric[@]}" "${words[@]/#GID/$(gid_index "$side")}" \
        >"$tmp/$side" 2>&1 &
    pid[$side]=$!
    trap 'kill "${pid[@]}" 2>/dev/null || true' EXIT
}

# Wait for both ends, of which $1 should end first. $output is all that they printed.
both_succeed() {
    local later=${pid[${other[$1]}]} status=0
    wait "${pid[$1]}" || { status=1 && kill "$later" 2>/dev/null; } || true
    wait "$later" || status=1
    output=$(tail -n 40 "$tmp/a" "$tmp/b")
    return $status
}

# is_ready SIDE tcp|cm|say:TEXT
is_ready() {
    kill -0 "${pid[$1]}" 2>/dev/null || fail "the server has ended: $(<"$tmp/$1")"
    case $2 in
    tcp) grep -qs ' 0A ' "/proc/${pid[$1]}"/net/tcp{,6} ;;
    say:*) [[ $(<"$tmp/$1") == *"${2#say:}"* ]] ;;
    cm)
        if is_rxe "$1"; then
            [[ $(rdma resource show cm_id) == *LISTEN* ]]
        else
            compgen -G "$WIRE_TMPDIR/$1/*/process.*/cm" >/dev/null
        fi
        ;;
    esac
}

# A client of rdma_cm can come too early, as tests/stock/run.sh explains. Then both start again.
came_too_early() {
    [[ $(<"$tmp/$1") =~ REJECTED|Unexpected\ CM\ event.*\ 8 ]]
}

# Before rdma-core 59, rping's event thread may read the channel that its main thread has closed.
rping_failed_only_at_exit() {
    [[ $output == *'rdma_get_cm_event: Bad file descriptor'* && $output == *'rdma-ping-2: '* ]]
}

# serve SERVER CLIENT READY 'SERVER COMMAND' 'CLIENT COMMAND'
serve() {
    local server=${4//HOST/${address[$1]}} client=${5/#+/$4} tries
    client=${client//HOST/${address[$1]}} client=${client//IPV4/${ipv4[$1]}}
    for ((tries = 10; tries > 0; tries--)); do
        # shellcheck disable=SC2086 # these are lists of words
        launch "$1" $server
        eventually is_ready "$1" "$3"
        # shellcheck disable=SC2086
        launch "$2" $client
        if both_succeed "$2" || rping_failed_only_at_exit; then return; fi
        came_too_early "$2" || break
    done
    fail "'$client' on $2 failed with '$server' on $1"
}

# works READY 'SERVER COMMAND' 'CLIENT COMMAND' TEXT: both succeed, and one prints the text. HOST
# stands for the server's address, and a + at the start of the client's command for the server's.
works() {
    serve a b "${@:1:3}"
    says "$4"
    if [[ ${WIRE_HAS_RXE-} ]]; then
        serve b a "${@:1:3}"
        says "$4"
    fi
}

# Their servers listen on IPv4 alone, whichever GID they use.
pingpong() {
    works tcp "$* -g GID -n 20 -c" '+ IPV4' '20 iters'
}

# perftest PROGRAM SIZE OPTION...
perftest() {
    works tcp "$1 -F -x GID -n 20 -s ${*:2}" '+ HOST' " $2 20 "
}

perftest_by_rdma_cm() {
    works cm "$1 -F -R -n 20 -s $2" '+ HOST' " $2 20 "
}

rping_verifies() {
    works cm "rping -s -a HOST -C 3 -S $1 -V" "rping -c -a HOST -C 3 -S $1 -V -v" 'rdma-ping-2: '
}

# verbena_pings SIZE TARGET
verbena_pings() {
    works say:listening 'verbena ping --listen --clients 1' "verbena ping -s $1 $2" '4 sent, 4 received'
}

# mixes ROUNDS
mixes() {
    export TEST_ROUNDS=$1
    launch a wire_mix --role first "$tmp/socket"
    launch b wire_mix --role second "$tmp/socket"
    both_succeed b || fail "the mixture failed"
    says "$(($1 * 48)) operations each way were verified"
}
