#!/bin/bash
# Run the stock programs of ./cases on the software fabric, as an ordinary user in a network
# namespace of their own, with server and client under separate `verbena run`s.
#
# usage: run.sh [-s] [-r REPEATS] [-p 'PRESET...'] [PATTERN...]
# `verbena` and mpi_ring must be on the PATH. PATTERN is a glob for the cases' names.
# With -s they run under --strict, which may name only the mistakes that ./cases lists.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

[[ ${1-} == --isolated ]] || exec "$here/../run/isolated.sh" "$0" --isolated "$@"
shift

repeats=1 presets='ib roce iwarp cluster' strict=()
while getopts r:p:s option; do
    case $option in
    s) strict=(--strict) ;;
    r) repeats=$OPTARG ;;
    p) presets=$OPTARG ;;
    *) exit 2 ;;
    esac
done
patterns=("${@:OPTIND}")

tmp=$(mktemp -d)
# The XRC programs leave these behind, where they would stop the next user's run.
trap 'rm -rf "$tmp" /tmp/xrc_domain{,_server,_client}' EXIT
cd "$tmp"
export HOME=$tmp TMPDIR=$tmp DAT_OVERRIDE=$here/dat.conf
export mpirun='mpirun -np 2 --oversubscribe' outer=10.77.0.1 host address client_address gid
# Open MPI would otherwise use UCX on Mellanox cards only.
export ucx='--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any'

# Sets the variables that the cases use, and the options of each side's `verbena run`.
use_preset() {
    host=127.0.0.1 address=127.0.0.2 client_address=127.0.0.2 gid=''
    server_options=(--name stock --topology "$1") client_options=("${server_options[@]}")
    case $1 in
    ib) server_options=() client_options=() ;;
    roce) gid='-g 1' ;;
    cluster)
        host=node-a address=127.1.0.1 client_address=127.1.0.2
        client_options+=(--host node-b)
        ;;
    esac
}

# side NAME LINE OPTION...: become that side's `verbena run`.
side() {
    exec timeout -k 1 "${STOCK_TIMEOUT:-60}" verbena run "${strict[@]}" "${@:3}" --explain="$1.explain" -- \
        sh -c "exec stdbuf -oL $2" >"$1.log" 2>&1 </dev/null
}

is_ready() {
    case $1 in
    tcp) grep -qs ' 0A ' /proc/net/tcp /proc/net/tcp6 ;;
    tcp:*) grep -qs ":$(printf %04X "${1#tcp:}") .* 0A " /proc/net/tcp /proc/net/tcp6 ;;
    cm) compgen -G "$VERBENA_TMPDIR/*/process.*/cm" >/dev/null ;;
    say:*) grep -qs "${1#say:}" server.log ;;
    esac
}

# Before rdma-core 59, rping's event thread may read the channel that the main thread has just
# closed, which fails a run that went well. Then that is its only complaint.
rping_failed_only_at_exit() {
    local usual='DISCONNECT EVENT|^wait for RDMA_READ_ADV state 10$|possible cause of the failure'
    [[ $name == rping* && $(grep -vE "$usual" "$1.log") == 'rdma_get_cm_event: Bad file descriptor' ]]
}

# passes SIDE STATUS: it succeeded, or --strict put its failure down to the case's known mistakes.
passes() {
    local id named=false
    (($2 != 255)) || ! rping_failed_only_at_exit "$1" || return 0
    if (($2 != 123)); then
        (($2 == 0)) || grep -qF "possible cause of the failure (${known:-none})" "$1.log"
        return
    fi
    while read -r id; do
        [[ " $known " == *" $id "* ]] || return 1
        named=true
    done < <(sed -n 's/.*mistake (\([a-z-]*\)): .*/\1/p' "$1.log")
    $named
}

run_sides() {
    local ready=$1 server=$2 client=${3/#+/$2} pid status=0
    rm -f server.* client.*
    side server "$server" "${server_options[@]}" &
    pid=$!
    if [[ $ready != alone ]]; then
        while ! is_ready "$ready" && kill -0 $pid 2>/dev/null; do sleep 0.01; done
        (side client "$client" "${client_options[@]}") || passes client $? ||
            { status=1 && kill $pid 2>/dev/null; }
    fi
    wait $pid || passes server $? || { echo "the server gave status $?" >>server.log && status=1; }
    return $status
}

# A program's own helpers may outlive it by a moment.
leaves_nothing() {
    for _ in {1..500}; do
        [[ $(ls -A "$VERBENA_TMPDIR") ]] || return 0
        sleep 0.01
    done
    ls -R "$VERBENA_TMPDIR"
    return 1
}

# A client can come too early: an rdma_cm listener shows just before it listens, and perftest's
# client does not wait for its server's second listener. That server would take a new client for
# the old one's second connection, so both sides start again.
run_once() {
    for _ in {1..10}; do
        run_sides "$@" && return 0
        grep -qs 'nothing listens there' client.explain && leaves_nothing || return 1
    done
    return 1
}

is_chosen() {
    local pattern
    for pattern in "${patterns[@]:-*}"; do
        # shellcheck disable=SC2053 # it is a glob
        [[ $1 != $pattern ]] || return 0
    done
    return 1
}

passed=0 failed=0
while IFS='|' read -r name applies ready server client; do
    known=''
    [[ $name != *' '* ]] || known=${name#* } name=${name%% *}
    is_chosen "$name" || continue
    for preset in $presets; do
        [[ " $applies " == *" $preset "* ]] || continue
        use_preset "$preset"
        started=${EPOCHREALTIME//[.,]/}
        for ((round = 1; round <= repeats; round++)); do
            run_once "$ready" "$server" "$client" && leaves_nothing && continue
            echo "FAILED: $name on $preset, round $round"
            tail -n 12 server.* client.* 2>/dev/null || true
            failed=$((failed + 1))
            continue 2
        done
        echo "ok: $name on $preset, $repeats times in $(((${EPOCHREALTIME//[.,]/} - started) / 1000)) ms"
        passed=$((passed + 1))
    done
done < <(sed -E '/^(#|$)/d; s/ *\| */|/g' "$here/cases")
echo "$passed passed, $failed failed"
((passed > 0 && failed == 0))
