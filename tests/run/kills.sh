#!/bin/bash
# Kill the processes that create, join and remove a fabric, before each of their system calls.
# shellcheck source=../checks.sh
source "$(dirname "$0")/../checks.sh"

# list_calls STRACE-ARGUMENT...: print "NAME N" for the Nth call of each name in a run, from the
# first that has to do with fabrics. Calls on memory and signal masks do not affect a fabric.
list_calls() {
    strace -o "$tmp/trace" -e 'trace=!%memory,rt_sigprocmask,rt_sigaction,futex' "$@" &>/dev/null || true
    sed -E 's/^([0-9]+ +)?/&;/' "$tmp/trace" | awk -F'[;(]' -v home="$VERBENA_TMPDIR" '
        $2 !~ /^[a-z_0-9]+$/ { next }
        { count = ++seen[$1, $2] }
        index($0, home) { started = 1 }
        started && !listed[$2, count]++ { print $2, count }'
    eventually no_fabrics
}

# for_each_call CHECK STRACE-ARGUMENT...: run once for each call, killed there, and then CHECK.
for_each_call() {
    local calls call number
    calls=$(list_calls "${@:2}")
    (($(wc -l <<<"$calls") > 30)) || fail "the trace has only: $calls"
    while read -r call number; do
        output="killed at $call number $number"
        (strace -o /dev/null -e "inject=$call:signal=KILL:when=$number" "${@:2}" || true) \
            </dev/null &>/dev/null
        "$1" || fail "it was $output"
    done <<<"$calls"
}

nothing_is_left() {
    eventually no_fabrics
}

test_the_cleaner_clears_up_after_a_launcher_killed_anywhere() {
    for_each_call nothing_is_left verbena run --name doomed --topology cluster -n 2 true
}

the_next_run_works_and_clears_up() {
    verbena run --name doomed -- ibv_devinfo | grep PORT_ACTIVE >/dev/null && nothing_is_left
}

# Each process is killed at its own Nth call, so often both the launcher and its cleaner are.
test_the_next_run_clears_up_after_any_were_killed() {
    for_each_call the_next_run_works_and_clears_up -f verbena run --name doomed true
}

# rping's own status is left aside: its event thread may fail it while it is exiting.
a_newcomer_is_served() {
    local said
    said=$(rping -c -a 127.0.0.1 -C 1 -V -v 2>&1) || true
    [[ $said != *'ping data'* ]] || return 0
    echo "the newcomer said: $said" >&2
    return 1
}

test_a_killed_member_harms_no_server_and_no_newcomer() {
    exits 0 verbena run --private -- "$0" --inside
    eventually no_fabrics
}

if [[ ${1-} == --inside ]]; then
    no_fabrics() { :; } # this one lasts
    rping -s -P -a 127.0.0.1 &>/dev/null &
    trap 'kill $!; rm -rf "$tmp"' EXIT
    eventually a_newcomer_is_served
    # It asks on a port where nothing listens, since rping's server ends with any broken client.
    for_each_call a_newcomer_is_served -f rping -c -a 127.0.0.1 -p 7000
else
    run_tests
fi
