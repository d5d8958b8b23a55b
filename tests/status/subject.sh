# shellcheck shell=bash
# Starting status_subject, for the scripts here.
# shellcheck source=../checks.sh
source "$(dirname "$0")/../checks.sh"
export VERBENA_TRANSPORTS=shm

# subject NAME COMMAND...: start it, and set $pid once it is ready.
subject() {
    start "$@"
    eventually has_printed "$1" ready
    # shellcheck disable=SC2034 # for the tests
    pid=$(grep -oP 'ready \K\d+' <<<"$output")
}

# shows TEXT COMMAND...: whether it succeeds and prints that.
shows() {
    output=$("${@:2}" 2>&1) && [[ $output == *"$1"* ]]
}

# end NAME...: so that the next test does not see them.
end() {
    local name
    for name; do
        kill "${started[$name]}"
        wait "${started[$name]}" 2>/dev/null || true
    done
}
