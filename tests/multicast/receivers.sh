# shellcheck shell=bash
# Receivers in the background, for tests of `verbena mcast`. Source it after checks.sh.
# shellcheck disable=SC2034,SC2154 # tmp and output belong to that

declare -A receivers

# await_line NAME TEXT: wait until that receiver has printed it.
await_line() {
    local tries
    for ((tries = 0; tries < 3000; tries++)); do
        grep -qs "$2" "$tmp/$1.out" "$tmp/$1.err" && return
        sleep 0.02
    done
    output=$(cat "$tmp/$1.err")
    fail "$1 never said '$2'"
}

# start NAME COMMAND...: start a receiver, ours or mckey, and wait until it has joined.
start() {
    rm -f "$tmp/$1".*
    timeout 120 "${@:2}" >"$tmp/$1.out" 2>"$tmp/$1.err" &
    receivers[$1]=$!
    await_line "$1" joined
}

# ends NAME STATUS: wait for it, and keep its standard output in $output.
ends() {
    local status=0
    wait "${receivers[$1]}" || status=$?
    output=$(cat "$tmp/$1.out" "$tmp/$1.err")
    ((status == $2)) || fail "$1 gave status $status, not $2"
    output=$(cat "$tmp/$1.out")
}

# counted NAME RECEIVED LOOPED-BACK WITHHELD: it ended well, with nothing lost or repeated.
counted() {
    ends "$1" 0
    json '[.received, .looped_back, .withheld, .lost, .repeated]' "[$2,$3,$4,0,0]"
}
