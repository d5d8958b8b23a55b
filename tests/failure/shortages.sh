#!/bin/bash
# The scenarios on hosts that are short of memory. Each must end, and leak nothing.
# shellcheck disable=SC2317 # run_tests calls the functions
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

# raise FUNCTION CAUSE AMOUNT...: the first amount is too little, and the last is enough.
raise() {
    exits 0 "$1" "$3"
    says "cut short"
    for amount in "${@:3}"; do
        exits 0 "$1" "$amount"
        [[ $output == finished* || $output =~ $2 ]] || fail "with $amount, it does not say '$2'"
    done
    says finished
}

with_memlock() {
    cat >"$tmp/host.yaml" <<END
hosts:
  - name: short
    memlock: $1K
    interfaces: [{name: net0, addresses: [127.1.0.1/24]}]
    devices: [{name: card0, ports: [{link: $link, interfaces: [net0]}]}]
END
    verbena run --topology "$tmp/host.yaml" -- env VERBENA_PORTS=card0 failure "$scenario"
}

test_too_little_memlock_is_named() {
    cause="ulimit -l|no locked memory|the memlock limit is" # A peer's reason may be cut short.
    for link in ib iwarp; do
        for scenario in pair job; do
            raise with_memlock "$cause" 0 4 64 256 512 768 1024 1280 1536 2048 3072 4096 8192
        done
    done
    link=roce scenario=multicast raise with_memlock "$cause" 0 4 64 256 320 384 512 1024
}

with_shared_memory() {
    # shellcheck disable=SC2016 # the inner shell expands it
    unshare -rm sh -c 'mount -t tmpfs -o "size=$1k" none "$VERBENA_TMPDIR" && shift && exec "$@"' \
        sh "$1" verbena run --private -- failure pair
}

test_too_little_shared_memory_is_reported() {
    raise with_shared_memory "memory" 100 200 300 400 500 600 800 1200 4000
}

run_tests
