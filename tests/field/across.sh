# shellcheck shell=bash
# Helpers for commands on the host near, against a listener on the host far. The script's arguments
# are `verbena run` and its options, so that a twin can add --strict.
# shellcheck source=../checks.sh
. "$(dirname "${BASH_SOURCE[0]}")/../checks.sh"

(($#)) || fail "usage: $0 verbena run [OPTION...]"
readonly launcher=("$@") topologies=$root/tests/field/topologies

# shellcheck disable=SC2034 # for the tests
readonly methods=(rdmacm oob udcm)

# job TOPOLOGY RANKS COMMAND...
job() {
    "${launcher[@]}" --topology "$topologies/$1.yaml" -n "$2" -- "${@:3}"
}

# far_listens TOPOLOGY: start a fabric with `verbena ping --listen` on far. $explanations is the
# file in which the fabric explains what it refuses and drops.
far_listens() {
    explanations=$tmp/explanations-$BASHPID
    on_fabric=("${launcher[@]}" --topology "$topologies/$1.yaml" --name "field-$BASHPID"
        "--explain=$explanations")
    start listener "${on_fabric[@]}" --host far -- verbena ping --listen ${listen_at:+"$listen_at"}
    eventually has_printed listener 'listening on port'
}

# The listener's status tells whether --strict named a mistake of its own.
far_stops() {
    kill "${started[listener]}"
    ends listener 0
}

near() {
    "${on_fabric[@]}" --host near -- "$@"
}
