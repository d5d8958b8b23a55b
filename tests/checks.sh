# shellcheck shell=bash
# Helpers for tests written in shell. Source it; $tmp is a folder that goes when the test ends.
set -euo pipefail

# shellcheck disable=SC2034 # for the tests
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

fail() {
    printf 'FAILED: %s\n' "$*" >&2
    printf '%s\n' "${output-}" >&2
    exit 1
}

# exits STATUS COMMAND...: run it, check its status, and keep all that it printed in $output.
exits() {
    local status=0
    output=$("${@:2}" 2>&1) || status=$?
    ((status == $1)) || fail "'${*:2}' gave status $status, not $1"
}

# says TEXT...: $output holds each, wherever its lines were wrapped.
says() {
    local text flat
    flat=$(tr -s '[:space:]' ' ' <<<"$output")
    for text; do [[ $flat == *"$text"* ]] || fail "the output lacks '$text'"; done
}

never_says() {
    [[ $(tr -s '[:space:]' ' ' <<<"$output") != *"$1"* ]] || fail "the output has '$1'"
}

# json FILTER VALUE: jq finds this compact value in $output.
json() {
    local found
    found=$(jq -cr "$1" <<<"$output") || fail "the output is not JSON"
    [[ $found == "$2" ]] || fail "$1 is $found, not $2"
}

# Run every function whose name starts with test_, each in a subshell.
run_tests() {
    local name names
    names=$(compgen -A function test_)
    for name in $names; do
        ("$name")
        echo "ok: ${name#test_}"
    done
}
