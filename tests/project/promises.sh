#!/bin/bash
# What docs/compatibility.md promises besides the C API still holds.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"
export LC_ALL=C

on() { verbena run --topology "$root/abi/format-1.yaml" --host "$1" -- "${@:2}"; }

cards_of() {
    on "$1" verbena info --json | jq -r '.devices[] | "\(.name) \(.guid)", (.ports[] |
        "  \(.port) \(.link) \(.state) \(.guid) lid \(.lid) mtu \(.mtu) \(.capabilities | join(","))",
        (.addresses[] | "    \(.address)/\(.prefix_len) \(.interface) pkey \(.pkey)"),
        (.gids[] | "    gid \(.index) \(.gid) \(.type) \(.interface)"),
        (.pkeys[] | "    pkey \(.index) \(.pkey)"))'
}

test_a_topology_of_format_1_opens_whole() {
    exits 0 diff "$root/abi/format-1.cards" <(cards_of alpha && cards_of beta)
    exits 0 on alpha bash -c 'ulimit -l; hostname -I'
    says '4096 10.9.0.1 '
    exits 0 on alpha verbena resolve --json beta
    json '[.service_level, .remote.address, .steps[-5].text]' '[7,"10.1.0.2","beta gives 10.1.0.2"]'
    for card in alpha/hca0/host beta/hca0/qp beta/roce0/ignored; do
        IFS=/ read -r host device meaning <<<"$card"
        exits 0 on "$host" verbena mcast --probe --ports "$device" --json
        json .loopback_flag "$meaning"
    done
}

# keys COMMAND ARGUMENT...: each key in its JSON, with the type of its value.
keys() {
    verbena "$@" --json | jq -r --arg command "$1" 'paths as $path | getpath($path) |
        select(. != null and ($path[-1] | type) == "string") |
        "key \($command) \($path | map(strings) | join(".")) \(type)"'
}

all_keys() {
    local listener
    verbena run --host beta -- verbena ping --listen >"$tmp/listening" 2>&1 &
    listener=$!
    until [[ -s $tmp/listening ]]; do sleep 0.05; done
    keys info
    keys resolve beta
    keys ping beta
    keys doctor beta
    verbena ping -c 1000 --interval-ms 200 beta >/dev/null 2>&1 &
    until keys status >"$tmp/status" && grep -q 'calls.call' "$tmp/status" &&
        grep -q 'rails.bytes' "$tmp/status"; do sleep 0.05; done
    cat "$tmp/status"
    kill $! "$listener"
    keys mcast -m 239.1.1.1 -s 2>/dev/null
    keys mcast --probe
    keys bench pingpong --size 8 --iters 10 --idle 1
    keys bench connect
    keys bench wake --iters 3
    keys fault
}

# The first column of each list in --help: options, patterns and faults.
all_words() {
    local command
    for command in $(verbena --help | grep -oP '^  \K[a-z]+'); do
        verbena "$command" --help | grep -oP '(^  |\G, )\K[-a-z][-\w]*' |
            sed "s/^/word $command /"
    done
}

surface() {
    all_words
    on alpha bash -c "tmp=$tmp; $(declare -f keys all_keys); all_keys"
    grep -rhoP '"\KVERBENA_[A-Z_]+(?=")' "$root"/{src,cli,fabric} | sed 's/^/setting /'
    grep -oP '^\| \K`[^|]*' "$root/docs/errors.md" | grep -oE '[a-z][a-z-]+' | sed 's/^/error /'
}

test_no_option_key_setting_or_error_id_has_gone() {
    surface | sort -u >"$tmp/surface"
    output=$(comm -23 "$root/abi/words" "$tmp/surface")
    [[ -z $output ]] || fail "abi/words promises these, and they are gone"
}

if [[ ${1-} == --record ]]; then
    surface | sort -u - "$root/abi/words" -o "$root/abi/words"
else
    run_tests
fi
