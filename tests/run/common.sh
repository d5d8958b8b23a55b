# shellcheck shell=bash
# Shared by the shell tests of this folder, which run under isolated.sh.
# shellcheck source=../checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../checks.sh"

# shellcheck disable=SC2034 # for the tests
lab=$root/tests/run/lab.yaml

# eventually COMMAND...: wait until it succeeds.
eventually() {
    for _ in {1..3000}; do
        ! "$@" || return 0
        sleep 0.01
    done
    fail "'$*' never held"
}

no_fabrics() {
    [[ -z $(ls -A "$VERBENA_TMPDIR") ]]
}

prints() {
    exits 0 "${@:2}"
    [[ $output == "$1" ]] || fail "'${*:2}' did not print '$1'"
}
