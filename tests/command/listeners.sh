# shellcheck shell=bash
# Listeners for the tests of this folder, which run under ../run/isolated.sh.
# shellcheck source=../checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../checks.sh"

# listens COMMAND...: start it under the name "listener", and set $port.
# shellcheck disable=SC2034 # for the tests
listens() {
    start listener "$@"
    eventually has_printed listener 'listening on port'
    port=$(grep -oP 'listening on port \K\d+' <<<"$output")
}

# kill_program NAME: kill the program inside the `verbena run` that `start` started.
kill_program() {
    local pid=${started[$1]} child
    while child=$(awk '{ print $NF }' "/proc/$pid/task/$pid/children") && [[ $child ]]; do
        pid=$child # the youngest, since `verbena run` starts a helper first
    done
    kill -KILL "$pid"
}
