#!/bin/bash
# Who is answered, and programs in namespaces. It runs as root in the kernel lane's guest.
#
# usage: users.sh BUILD-DIR
# shellcheck source=subject.sh
source "$(dirname "$0")/subject.sh"

# The users may not be let into the build's folder.
chmod 755 "$tmp"
cp -a "$1"/{bin,lib*} "$tmp"
cp "$1/tests/bin/status_subject" "$tmp/bin"
chmod -R a+rX "$tmp"
cd "$tmp"
export PATH=$tmp/bin:$PATH:/usr/sbin LD_LIBRARY_PATH=$tmp/lib
ip link set lo up

owner=(setpriv --reuid=1000 --regid=1000 --clear-groups)
other=(setpriv --reuid=1001 --regid=1001 --clear-groups)

test_only_the_owner_and_root_are_answered() {
    local name
    subject one "${owner[@]}" status_subject pair
    eventually shows 'sent 1000 bytes' "${owner[@]}" verbena status "$pid"
    eventually shows 'sent 1000 bytes' verbena status
    exits 1 "${other[@]}" verbena status "$pid"
    says 'belongs to user 1000'
    exits 0 "${other[@]}" verbena status
    says 'No program'

    name=$(grep -m1 -oP "@\\Kverbena-status\\.$pid\\..*" /proc/net/unix)
    prints 0 "${other[@]}" status_subject read "$name"
    exits 0 "${owner[@]}" status_subject read "$name"
    ((output > 100)) || fail 'the owner got no report'
    end one
}

test_root_sees_into_other_namespaces() {
    subject one unshare --net --pid --kill-child \
        sh -c "ip link set lo up && exec ${owner[*]} status_subject pair"
    eventually shows 'sent 1000 bytes' verbena status
    reports verbena status --json
    pid=$(jq '.contexts[0].pid' <<<"$output")
    prints status_subject cat "/proc/$pid/comm"
    exits 1 "${owner[@]}" verbena status "$pid"
    says 'another network namespace'
    kill -9 "$pid"
    wait
}

run_tests
