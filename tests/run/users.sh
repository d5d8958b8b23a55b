#!/bin/bash
# Two users on one machine, and Yama. It runs as root in the kernel lane's guest.
#
# usage: users.sh BUILD-DIR
# shellcheck disable=SC2016 # the commands' own shells expand these
# shellcheck source=../checks.sh
source "$(dirname "$0")/../checks.sh"

# The users may not be let into the build's folder.
chmod 755 "$tmp"
cp -a "$1"/{bin,lib*,share} "$tmp"
cp "$1/tests/bin/verbs_processes" "$tmp/bin"
chmod -R a+rX "$tmp"
cd "$tmp"
export PATH=$tmp/bin:$PATH LD_LIBRARY_PATH=$tmp/lib VERBENA_TMPDIR=/dev/shm/fabrics
mkdir -m 1777 "$VERBENA_TMPDIR"

owner=(setpriv --reuid=1000 --regid=1000 --clear-groups)
other=(setpriv --reuid=1001 --regid=1001 --clear-groups)

# hold OPTION...: start a run of the owner's with a device open. Sets $launcher, $program, $fabric.
hold() {
    rm -f "$tmp/held"
    "${owner[@]}" verbena run "$@" -- sh -c 'echo $$ "$VERBENA_FABRIC"; exec ibv_asyncwatch' >"$tmp/held" &
    launcher=$!
    eventually grep -qs 'async event FD' "$tmp/held"
    read -r program fabric <"$tmp/held"
}

release() {
    kill "$launcher"
    wait "$launcher" || true
}

# library_joins DIRECTORY USER...: join a fabric directly, without the checks of `verbena run`.
library_joins() {
    "${@:2}" env VERBENA_FABRIC="$1" LD_PRELOAD="$tmp/lib/verbena/libibverbs.so.1" ibv_devices
}

test_another_user_cannot_join() {
    hold --name lab
    exits 0 library_joins "$fabric" "${owner[@]}"
    exits 1 library_joins "$fabric" "${other[@]}"
    says 'cannot join the fabric'
    exits 1 library_joins "$fabric" # not even root, whose files the owner could not use
    VERBENA_FABRIC=$fabric exits 125 "${other[@]}" verbena run true
    says 'not a directory that only you can use'
    VERBENA_FABRIC=$fabric exits 1 "${other[@]}" verbena fault loss 1
    exits 0 "${other[@]}" verbena run --name lab --fault 'loss 1' printenv VERBENA_FABRIC
    never_says "$fabric"
    prints '' "${owner[@]}" verbena fault --name lab
    release
    no_fabrics || fail "a fabric was left"
}

test_what_another_user_has_put_in_its_place_is_refused_and_left_alone() {
    local planted=$VERBENA_TMPDIR/verbena-1000-lab before plant
    hold --name real
    for plant in 'mkdir -m 700 "$0"' 'mkdir -m 777 "$0" && ln -s "$1/state" "$0"' 'ln -s "$1" "$0"' \
        'mkfifo -m 666 "$0"'; do
        "${other[@]}" sh -c "$plant" "$planted" "$fabric"
        before=$(ls -lRi "$planted")
        exits 125 "${owner[@]}" verbena run --name lab true
        says 'not a directory that only you can use'
        exits 1 library_joins "$planted" "${owner[@]}"
        [[ $(ls -lRi "$planted") == "$before" ]] || fail "it changed what '$plant' made"
        rm -r "$planted"
    done
    release
}

test_a_capture_is_not_written_to_a_file_of_another_user() {
    mkdir -m 777 open
    "${other[@]}" touch open/planted.pcap
    exits 125 verbena run --capture open/planted.pcap true # Root could, and could make it 0600.
    says 'belongs to another user'
    prints 0 stat -c %s open/planted.pcap
}

test_fabrics_are_not_kept_where_another_user_could_replace_them() {
    "${other[@]}" mkdir -m 1777 /dev/shm/theirs
    VERBENA_TMPDIR=/dev/shm/theirs exits 125 "${owner[@]}" verbena run true
    says 'another user could replace'
    rmdir /dev/shm/theirs
}

# Opening this file takes the same right as process_vm_writev().
reach='exec </proc/"$0"/mem'

every_way_works() {
    exits 0 "${owner[@]}" verbena run --private -- verbs_processes "$1"
    says PASSED
    never_says ' 0 test(s)'
}

# It comes last, since scope 3 cannot be left.
test_yama_admits_only_peers_or_else_the_service_thread_copies() {
    local scope=/proc/sys/kernel/yama/ptrace_scope
    echo 1 >$scope
    # A sibling is let in, but only once a device is open.
    exits 0 "${owner[@]}" verbena run --private -- bash -c '
        sleep 100 &
        ! sh -c "$0" $! || exit
        kill $!
        coproc exec ibv_asyncwatch
        read -r <&"${COPROC[0]}" && sh -c "$0" $! && kill $!' "$reach"
    hold --private
    exits 2 "${owner[@]}" sh -c "$reach" "$program"
    release
    hold --name lab
    exits 0 "${owner[@]}" sh -c "$reach" "$program"
    exits 2 "${other[@]}" sh -c "$reach" "$program"
    echo 2 >$scope
    exits 2 "${owner[@]}" sh -c "$reach" "$program"
    release
    echo 1 >$scope
    every_way_works '*'
    echo 3 >$scope
    every_way_works 'every_size*'
    every_way_works 'no_addition*'
}

run_tests
