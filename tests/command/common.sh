# shellcheck shell=bash
# Shared by the shell tests of this folder, which run under ../run/isolated.sh.
# shellcheck source=../run/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../run/common.sh"

# reports COMMAND...: it succeeds, and $output is its standard output alone.
reports() {
    output=$("$@" 2>"$tmp/stderr") || fail "'$*' failed: $(<"$tmp/stderr")"
}

# start NAME COMMAND...: run it in the background, with its output in $tmp/NAME; sets $pid.
start() {
    : >"$tmp/$1"
    timeout -k 20 120 "${@:2}" >>"$tmp/$1" 2>&1 &
    pid=$!
    started+=("$pid")
    trap 'kill "${started[@]}" 2>/dev/null || true' EXIT
}

# listens COMMAND...: start a listener; sets $listener and $port.
# shellcheck disable=SC2034 # for the tests
listens() {
    start listener "$@"
    listener=$pid
    eventually grep -q 'listening on port' "$tmp/listener"
    port=$(grep -oP 'listening on port \K\d+' "$tmp/listener")
}

# ends NAME PID STATUS: wait for what `start` started; $output is what it printed.
ends() {
    local status=0
    wait "$2" || status=$?
    output=$(<"$tmp/$1")
    ((status == $3)) || fail "the $1 gave status $status, not $3"
}

# kill_program PID: kill the program inside the `verbena run` that `start` started.
kill_program() {
    local pid=$1 child
    while child=$(awk '{ print $NF }' "/proc/$pid/task/$pid/children") && [[ $child ]]; do
        pid=$child # the youngest, since `verbena run` starts a helper first
    done
    kill -KILL "$pid"
}
