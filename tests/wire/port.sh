#!/bin/bash
# Run port.c, under namespaces.sh, for each family. Host 3 is its peer, host 4 has port 4791 closed,
# host 5 has no route, the path to host 6 has a small MTU, and nobody has the address of host 7.
set -euo pipefail

set-link --mtu 9000
ip -batch - <<'END'
address add 10.88.0.3/32 dev lo
address add 10.88.0.4/32 dev lo
address add fd88::3/128 dev lo nodad
address add fd88::4/128 dev lo nodad
route add unreachable 10.88.0.5
route add unreachable fd88::5
route add 10.88.0.6 dev wire0 mtu 1280
route add fd88::6 dev wire0 mtu 1280
END

for address in 10.88.0.1 fd88::1; do
    on a verbena run --wire $address --explain="$WIRE_TMPDIR/explained" -- wire_port
done
