#!/bin/bash
# rdma-core's own tests on the RoCE preset. None may fail, and each file must pass as many as on the
# kernel's rxe, and besides those the tests of XRC and re-registration, which rxe lacks.
source "$(dirname "$0")/../checks.sh"

declare -A wanted=(
    [addr]=3 [atomic]=9 [cq]=4 [cq_events]=2 [cqex]=5 [device]=13 [fork]=1 [mr]=12 [pd]=4 [qp]=21
    [qpex]=19 [rdmacm]=10 [relaxed_ordering]=3
)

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
for file in "${!wanted[@]}"; do
    count=$(grep -c "tests.test_$file\." <<<"$passed" || true)
    ((count >= wanted[$file])) || fail "$count tests of test_$file pass, not ${wanted[$file]}"
done
echo "$(wc -l <<<"$passed") tests pass"
