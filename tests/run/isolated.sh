#!/bin/bash
# Run a command as a user without privileges, in a network namespace that has loopback and one
# other interface, 10.77.0.1. Its fabrics are kept apart from the user's own, in $VERBENA_TMPDIR.
#
# usage: isolated.sh COMMAND...
set -euo pipefail

if [[ $1 != --inside ]]; then
    exec unshare --net --map-user=65534 --map-group=65534 --keep-caps "$0" --inside "$@"
fi
shift

PATH=$PATH:/usr/sbin:/sbin
ip -batch - <<'END'
link set lo up
link add outer type veth peer name outer-peer
address add 10.77.0.1/24 dev outer
link set outer up
link set outer-peer up
END

VERBENA_TMPDIR=$(mktemp -d -p /dev/shm)
export VERBENA_TMPDIR
trap 'rm -rf "$VERBENA_TMPDIR"' EXIT
setpriv --ambient-caps=-all --inh-caps=-all "$@"
