#!/bin/bash
# verbena_verbs.h on the software fabric.
# shellcheck source=hosts.sh
. "$(dirname "$0")/hosts.sh"

test_the_attributes_of_a_route_carry_messages_on_each_link() {
    exits 0 on two-ports/ib discover_attributes if0 127.1.0.2 if1 127.1.0.1
    exits 0 on two-ports/roce discover_attributes if0 fd00::2 if1 fd00::1
    exits 0 verbena run --topology iwarp -- discover_attributes vb0 127.0.0.1 vb0 127.0.0.1
}

run_tests
