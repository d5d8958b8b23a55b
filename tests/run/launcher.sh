#!/bin/bash
# `verbena run`: statuses, signals, ranks, and the life of a fabric.
# shellcheck disable=SC2016 # the commands' own shells expand these
# shellcheck source=../checks.sh
source "$(dirname "$0")/../checks.sh"

has_ended() {
    ! grep -qs '^State:\s*[^Z[:space:]]' "/proc/$1/status"
}

# hold OPTION...: start a run that lasts until `release`. Sets $launcher, $program and $fabric.
hold() {
    rm -f "$tmp/held"
    verbena run "$@" -- sh -c 'echo $$ "$VERBENA_FABRIC" >"$0"; exec sleep 100' "$tmp/held" 2>/dev/null &
    launcher=$!
    eventually test -s "$tmp/held"
    read -r program fabric <"$tmp/held"
}

release() {
    kill "$launcher"
    ends_with 143 "$launcher"
}

test_it_returns_the_status_of_the_command() {
    exits 0 verbena run true
    exits 42 verbena run -- sh -c 'exit 42'
    exits 137 verbena run -- sh -c 'kill -9 $$'
    says 'killed by signal 9'
    no_fabrics || fail "a fabric was left"
}

test_its_own_failures_are_125_to_127() {
    exits 127 verbena run -- no-such-program
    exits 126 verbena run -- /dev/null
    exits 125 verbena run
    exits 125 verbena run --bogus true
    exits 125 verbena run -n 0 true
    exits 125 verbena run --name ../up true
    exits 125 verbena run --private --name x true
    exits 125 verbena run --native --topology ib true
    exits 125 verbena run --explain=/no/such/file true
    exits 125 verbena run --topology cluster --host node-z true
    says 'node-a node-b node-c node-d'
    VERBENA_TMPDIR=/no/such/folder exits 125 verbena run true
    says VERBENA_TMPDIR
    no_fabrics || fail "a fabric was left"
}

test_a_folder_of_path_that_cannot_be_searched_hides_no_cause() {
    mkdir -m 0 "$tmp/locked"
    mkdir "$tmp/bin"
    touch "$tmp/bin/not-executable"
    PATH=$tmp/locked:$tmp/bin:$PATH
    exits 127 verbena run -- no-such-program
    says 'No such file'
    exits 126 verbena run -- not-executable
    rmdir "$tmp/locked"
}

test_signals_reach_the_command() {
    verbena run -- sh -c 'trap "exit 7" USR1; : >"$0"; while :; do sleep 0.01; done' "$tmp/trapped" &
    eventually test -e "$tmp/trapped"
    kill -USR1 $!
    ends_with 7 $!
}

test_separate_runs_share_the_default_fabric_and_no_private_one() {
    hold
    prints "$fabric" verbena run -- printenv VERBENA_FABRIC
    [[ $(stat -c %a "$fabric") == 700 ]] || fail "others can enter the fabric"
    for own in --private '--name other' '--topology ib' '-n 1'; do
        # shellcheck disable=SC2086 # an option and its value
        exits 0 verbena run $own -- printenv VERBENA_FABRIC
        never_says "$fabric"
    done
    release
    no_fabrics || fail "a fabric was left"
}

test_a_run_inside_a_run_joins_it_unless_given_its_own() {
    local both='printenv VERBENA_FABRIC; verbena run "$@" printenv VERBENA_FABRIC'
    [[ $(verbena run --private sh -c "$both" - | uniq | wc -l) == 1 ]] || fail "it did not join"
    [[ $(verbena run --private sh -c "$both" - -n 2 | uniq | wc -l) == 1 ]] || fail "ranks did not join"
    [[ $(verbena run --private sh -c "$both" - --private | uniq | wc -l) == 2 ]] || fail "it joined"
    prints node-c verbena run --topology cluster --host node-c verbena run hostname
    prints node-b verbena run --topology cluster verbena run --host NODE-B hostname
    prints "$(hostname)" verbena run --topology cluster verbena run --private hostname
}

# Ping over rdma_cm on a fixed port number, create file $1, wait for file $0, and ping again.
# rping's own status is left aside: its event thread may fail it while it is exiting.
ping_until='rping -s -P -a 127.0.0.1 &
    until rping -c -a 127.0.0.1 -C 3 -V 2>/dev/null; do kill -0 $! || exit; done
    : >"$1"
    until [ -e "$0" ]; do sleep 0.01; done
    rping -c -a 127.0.0.1 -C 3 -V -v | grep -c "ping data" | grep -qx 3
    status=$?
    kill $!
    exit $status'

test_two_private_fabrics_run_at_once() {
    verbena run --private -- sh -c "$ping_until" "$tmp/second" "$tmp/first" 2>/dev/null &
    exits 0 verbena run --private -- sh -c "$ping_until" "$tmp/first" "$tmp/second"
    ends_with 0 $!
    eventually no_fabrics
}

test_a_named_fabric_keeps_its_topology() {
    hold --name lab --topology cluster
    prints node-b verbena run --name lab --host node-b hostname
    exits 0 verbena run --name lab --topology cluster true
    exits 125 verbena run --name lab --topology pods true
    says 'another topology'
    release
}

test_ranks_are_dealt_round_the_hosts() {
    exits 0 verbena run --topology pods -n 3 -- sh -c 'echo "$VERBENA_RANK/$VERBENA_SIZE@$(hostname)"'
    says 0/3@pod-a 1/3@pod-b 2/3@pod-a
    prints $'pod-b\npod-b' verbena run --topology pods --host pod-b -n 2 hostname
}

test_ranks_share_a_fresh_key_and_rendezvous() {
    local report='echo "$VERBENA_JOB_KEY" "$VERBENA_RENDEZVOUS" $(stat -c %a "$VERBENA_RENDEZVOUS") $(ls -A "$VERBENA_RENDEZVOUS")'
    local kind key folder rest previous=''
    for kind in --private --native; do
        output=$(verbena run $kind -n 4 sh -c "$report" | uniq)
        read -r -d '' key folder rest <<<"$output" || true
        [[ $key =~ ^[0-9a-f]{32}$ && $key != "$previous" && $rest == 700 ]] || fail "the ranks disagree"
        [[ $folder == /* && ! -e $folder ]] || fail "the rendezvous was left"
        previous=$key
    done
    exits 1 verbena run --native -n 1 printenv VERBENA_FABRIC
}

test_the_first_failure_ends_every_rank_and_its_children() {
    exits 3 verbena run -n 3 -- sh -c '
        if [ "$VERBENA_RANK" = 0 ]; then
            until [ -s "$0.1" ] && [ -s "$0.2" ]; do sleep 0.01; done
            exit 3
        fi
        [ "$VERBENA_RANK" = 1 ] || trap "" TERM
        sleep 100 & echo $! >"$0.$VERBENA_RANK"; wait' "$tmp/child"
    says 'rank 0 exited with status 3'
    { has_ended "$(<"$tmp/child.1")" && has_ended "$(<"$tmp/child.2")"; } || fail "a child lives"
    no_fabrics || fail "a fabric was left"
}

test_killing_the_launcher_kills_the_command_and_leaves_nothing() {
    for kind in '--name n' '--topology cluster' '--native -n 1'; do
        # shellcheck disable=SC2086 # an option and its value
        hold $kind
        kill -9 "$launcher"
        ends_with 137 "$launcher"
        eventually has_ended "$program"
        eventually no_fabrics
    done
}

test_a_fabric_lasts_as_long_as_a_program_that_outlives_its_run() {
    verbena run --private -- sh -c '
        { until [ -e "$0.go" ]; do sleep 0.01; done; ibv_devices >"$0"; } &' "$tmp/late"
    touch "$tmp/late.go"
    eventually grep -qs vb0 "$tmp/late"
    eventually no_fabrics
}

test_the_next_run_clears_up_when_even_the_cleaner_was_killed() {
    local children
    hold --name doomed --fault 'loss 1'
    children=$(<"/proc/$launcher/task/$launcher/children")
    # shellcheck disable=SC2086 # a list
    kill -STOP "$launcher" $children && kill -9 $children "$launcher"
    ends_with 137 "$launcher"
    for child in $children; do eventually has_ended "$child"; done
    [[ -d $fabric ]] || fail "the cleaner was not killed"
    prints '' verbena run --name doomed verbena fault
    no_fabrics || fail "a fabric was left"
}

test_a_kill_at_any_moment_leaves_nothing_and_harms_no_other_run() {
    for round in {1..60}; do
        verbena run --name busy -- ibv_devices >/dev/null 2>&1 &
        local victim=$!
        verbena run --name busy -- ibv_devices >"$tmp/survivor" &
        for ((spin = 0; spin < round * 40; spin++)); do :; done
        kill -9 $victim 2>/dev/null || true
        wait $victim 2>/dev/null || true
        ends_with 0 $!
        grep -q vb0 "$tmp/survivor" || fail "the other run saw no device"
    done
    eventually no_fabrics
}

test_a_planted_directory_or_link_is_refused_and_left_alone() {
    hold --name planted
    release
    mkdir -m 777 "$fabric"
    touch "$fabric/state"
    exits 125 verbena run --name planted true
    says 'not a directory that only you can use'
    mv "$fabric" "$tmp/elsewhere"
    chmod 700 "$tmp/elsewhere"
    ln -s "$tmp/elsewhere" "$fabric"
    exits 125 verbena run --name planted true
    [[ -e $tmp/elsewhere/state ]] || fail "it followed the link"
    rm "$fabric"
}

test_fabrics_are_not_kept_where_anyone_could_replace_them() {
    mkdir -m 777 "$tmp/open"
    VERBENA_TMPDIR=$tmp/open exits 125 verbena run true
    says 'another user could replace' VERBENA_TMPDIR
    chmod +t "$tmp/open"
    VERBENA_TMPDIR=$tmp/open exits 0 verbena run true
}

test_a_program_does_not_join_a_fabric_that_has_been_opened_to_others() {
    exits 1 verbena run --private -- sh -c 'chmod 770 "$VERBENA_FABRIC"; ibv_devices
        status=$?; chmod 700 "$VERBENA_FABRIC"; exit $status'
    says 'cannot join the fabric'
}

test_a_low_limit_on_file_sizes_is_an_error_and_no_signal() {
    exits 125 prlimit --fsize=65536 verbena run true
    says 'File too large'
    exits 1 verbena run -- prlimit --fsize=65536 ibv_devinfo
    says 'File too large'
    eventually no_fabrics
}

test_the_umask_does_not_matter() {
    umask 177
    exits 0 verbena run --private -- sh -c "$ping_until" / /dev/null
    prints '4: ACTIVE' verbena run -n 1 -- sh -c ': >"$VERBENA_RENDEZVOUS/file" &&
        cat /sys/class/infiniband/vb0/ports/1/state'
    eventually no_fabrics
}

test_a_fabric_of_another_version_is_refused() {
    hold --name old
    printf x | dd of="$fabric/state" conv=notrunc status=none seek=7 bs=1
    exits 125 verbena run --name old true
    says 'another version'
    release
}

test_a_container_with_no_passwd_entry_and_a_small_shm_will_do() {
    exits 0 env -u HOME -u USER -u VERBENA_TMPDIR unshare --mount --map-user=54321 --map-group=54321 --keep-caps sh -ec '
        mount -t tmpfs -o size=64m shm /dev/shm
        if id -un; then exit 1; fi
        verbena run --topology cluster -n 64 -- ibv_devices >/dev/null
        test -z "$(ls -A /dev/shm)"
        verbena run -- sh -c "$0" / /dev/null' "$ping_until"
}

test_it_can_be_moved_even_to_a_path_with_a_space() {
    local build moved="$tmp/a b"
    build=$(dirname "$(dirname "$(command -v verbena)")")
    mkdir "$moved"
    cp -a "$build"/{bin,lib*,share} "$moved"
    exits 0 "$moved/bin/verbena" run --topology pods -- sh -c 'ibv_devices; grep libibverbs /proc/$$/maps'
    says mlx5_0 "$moved/"
}

test_explanations_can_go_to_a_file() {
    local refused=(rping -c -a 127.0.0.1)
    exits 255 verbena run --private "${refused[@]}"
    never_says 'nothing listens'
    exits 255 verbena run --private --explain "${refused[@]}"
    says 'nothing listens'
    cd "$tmp"
    exits 255 verbena run --private --explain=why.txt env -C / "${refused[@]}"
    never_says 'nothing listens'
    grep -q 'rping [0-9]*\] rdma_cm: .* nothing listens' why.txt || fail "the file lacks it"
}

run_tests
