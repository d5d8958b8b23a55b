#!/bin/bash
# rdma-core's own tests on the RoCE preset. None may fail, and those in pyverbs.expected must pass:
# all that pass on the kernel's rxe, and the tests of XRC and re-registration, which rxe lacks.
source "$(dirname "$0")/../checks.sh"

# The tests of rdma_cm take their address from `ip`, so they need a real interface.
if [[ ${1-} != inside ]]; then
    unshare -rn "$0" inside
    exit
fi
ip link set lo up
ip link add eth0 type veth peer name eth1
ip address add 10.77.0.1/24 dev eth0
ip link set eth0 up
ip link set eth1 up

cp -r /usr/share/doc/rdma-core/tests "$tmp" || fail "the package rdma-core has no documentation here"
gunzip -qr "$tmp/tests" || true
cd "$tmp"
exits 0 verbena run --topology roce -- /usr/bin/python3 tests/run_tests.py -v -b --dev vb0

# A result follows its test's name, on the same line or after a description.
passed=$(awk '/^test_.* \(tests\./ { name = $2 } /\.\.\. ok$/ { print name }' <<<"$output")
missing=$(tr -d '()' <<<"$passed" | grep -vxFf - "$root/tests/verbs/pyverbs.expected" || true)
[[ -z $missing ]] || fail "these did not pass: $missing"
echo "$(wc -l <<<"$passed") tests pass"
