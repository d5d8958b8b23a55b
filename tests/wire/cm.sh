#!/bin/bash
# Run a test of rdma_cm on a wire fabric. It gets three addresses of one namespace: its own, one for
# its peer, and one for a stranger. A fourth is on the link and belongs to nobody.
#
# usage: namespaces.sh cm.sh 4|6|loopback COMMAND...
set -euo pipefail

case $1 in
4) prefix=10.88.0. bits=24 ;;
6) prefix=fd88:: bits='64 nodad' ;;
loopback) prefix=127.0.0. bits= ;;
esac
shift
export TEST_OWN=${prefix}1 TEST_PEER=${prefix}3 TEST_STRANGER=${prefix}4 TEST_NOBODY=${prefix}5

# Some routes for the tests of resolving. A neighbour is given up after 30 ms, not 3 s.
[[ ! $bits ]] || ip -batch - <<END
address add $TEST_PEER/$bits dev wire0
address add $TEST_STRANGER/$bits dev wire0
route add unreachable 10.88.1.0/24
route add unreachable fd88:1::/64
route add 10.88.2.0/24 dev wire0 mtu 1000
route add fd88:2::/64 dev wire0
ntable change name arp_cache dev wire0 retrans 10
ntable change name ndisc_cache dev wire0 retrans 10
END
exec on a verbena run --wire "$TEST_OWN" -- "$@"
