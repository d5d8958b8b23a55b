# shellcheck shell=bash
# Helpers for tests on virtual hosts.
# shellcheck source=../checks.sh
. "$(dirname "${BASH_SOURCE[0]}")/../checks.sh"

# A topology of this folder, or else a preset.
topology() {
    local file=$root/tests/discover/topologies/$1.yaml
    if [[ -f $file ]]; then echo "$file"; else echo "$1"; fi
}

# Set $run to the command that runs another on TOPOLOGY/HOST, or on the machine's own cards for "-".
# It takes the fabric's name from $fabric and a fault from $fault, if they are set.
place() {
    run=(env)
    [[ $1 == - ]] || run=(verbena run --topology "$(topology "${1%/*}")" --host "${1#*/}"
        ${fabric:+--name "$fabric"} ${fault:+--fault "$fault"} --)
}

# on TOPOLOGY/HOST COMMAND...
on() {
    place "$1"
    "${run[@]}" "${@:2}"
}

# serve TOPOLOGY/HOST COMMAND...: start a listener, on a fabric that `on` will join, and set $port.
serve() {
    fabric=discover-$BASHPID-$RANDOM
    place "$1"
    exec {from_server}< <(exec "${run[@]}" "${@:2}" 2>&1)
    server=$!
    trap 'kill "$server" 2>/dev/null || true; wait "$server" || true' EXIT
    read -r -u "$from_server" output || true
    [[ $output =~ listening\ on\ port\ ([0-9]+) ]] || fail "the server did not start"
    # shellcheck disable=SC2034 # for the tests
    port=${BASH_REMATCH[1]}
}

# Wait for the server to succeed, and keep the rest of what it printed in $output.
served() {
    output=$(cat <&"$from_server")
    wait "$server" || fail "the server failed"
    trap - EXIT
}
