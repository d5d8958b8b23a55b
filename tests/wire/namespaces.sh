#!/bin/bash
# Run a command with two network namespaces that a veth pair joins, as two machines on one cable.
#
#   a   wire0   10.88.0.1/24   fd88::1/64      The command starts here.
#   b   wire0   10.88.0.2/24   fd88::2/64
#
# The command may configure both, and finds two tools on its PATH: `on` runs a program in either
# without privileges, and `set-link` changes the link. Each side has fabrics of its own.
#
# usage: namespaces.sh [--rxe] COMMAND...
#
# --rxe is for root in `tools/kernel-vm --devices 0`. Then a is the guest's first namespace, the only
# one that rxe works in, and its wire0 has the device rxe0.
set -euo pipefail

# A descriptor keeps b alive, so no process has to.
case $1 in
--in-b)
    exec {b}</proc/self/ns/net
    WIRE_NETNS_b=/proc/$$/fd/$b exec unshare --net "$0" --in-a "${@:2}"
    ;;
--in-a) shift ;;
--rxe)
    ip netns add b
    export WIRE_NETNS_b=/run/netns/b WIRE_HAS_RXE=1
    shift
    ;;
*) exec unshare --net --map-user=65534 --map-group=65534 --keep-caps "$0" --in-b "$@" ;;
esac

WIRE_TMPDIR=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$WIRE_TMPDIR"' EXIT
mkdir -m 700 "$WIRE_TMPDIR"/{a,b}
export WIRE_TMPDIR WIRE_NETNS_a=/proc/$$/ns/net VERBENA_TMPDIR=$WIRE_TMPDIR/a
PATH=$(realpath "$(dirname "$0")/bin"):$PATH:/usr/sbin:/sbin

configure() {
    on "$1" --admin ip -batch - <<END
link set lo up
link set wire0 up
address add 10.88.0.$2/24 dev wire0
address add fd88::$2/64 dev wire0 nodad
END
}

ip link add wire0 type veth peer name wire0 netns "$WIRE_NETNS_b"
configure a 1
configure b 2
# The kernel may take a second to notice the carrier, unless it is asked.
for side in a b; do
    until [[ $(on $side ip link show wire0) == *'state UP'* ]]; do sleep 0.01; done
done
[[ -z ${WIRE_HAS_RXE-} ]] || rdma link add rxe0 type rxe netdev wire0
"$@"
