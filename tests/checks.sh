# shellcheck shell=bash
# How every shell test is written. Source this, define functions named test_*, and call run_tests.
# $root is the source tree, and $tmp is a folder that is removed when the script ends.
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

# skip REASON: end this test as skipped. tools/run-tests looks for the prefix, and CI fails on it.
skip() {
    echo "[  SKIPPED ] $*"
    exit 77
}

# exits STATUS COMMAND...: run it, check its status, and keep all that it printed in $output.
exits() {
    local status=0
    output=$("${@:2}" 2>&1) || status=$?
    ((status == $1)) || fail "'${*:2}' gave status $status, not $1"
}

# reports COMMAND...: it succeeds, and $output is its standard output alone.
reports() {
    output=$("$@" 2>"$tmp/stderr") || fail "'$*' failed: $(<"$tmp/stderr")"
}

# prints TEXT COMMAND...: it succeeds, and prints exactly that.
prints() {
    exits 0 "${@:2}"
    [[ $output == "$1" ]] || fail "'${*:2}' did not print '$1'"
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

# eventually COMMAND...: wait until it succeeds.
eventually() {
    for _ in {1..6000}; do
        ! "$@" || return 0
        sleep 0.01
    done
    fail "'$*' never held"
}

no_fabrics() {
    [[ -z $(ls -A "$VERBENA_TMPDIR") ]]
}

# ends_with STATUS PID: wait for a background process, and check its status.
ends_with() {
    local status=0
    wait "$2" 2>/dev/null || status=$?
    ((status == $1)) || fail "process $2 gave status $status, not $1"
}

# start NAME COMMAND...: run it in the background until the test ends, with its output in
# $tmp/NAME.out and $tmp/NAME.err. Its process id is ${started[NAME]}.
declare -A started
start() {
    : >"$tmp/$1.out" 2>"$tmp/$1.err"
    # Without --foreground a SIGCONT follows each signal, and can hang LeakSanitizer's check at exit.
    timeout --foreground -k 20 120 "${@:2}" >>"$tmp/$1.out" 2>>"$tmp/$1.err" &
    started[$1]=$!
    trap 'kill "${started[@]}" 2>/dev/null || true' EXIT
}

# has_printed NAME TEXT: whether what `start` started has. $output is all that it has printed.
has_printed() {
    output=$(cat "$tmp/$1.out" "$tmp/$1.err")
    [[ $output == *"$2"* ]]
}

# ends NAME STATUS: wait for what `start` started. $output is all that it printed.
ends() {
    local status=0
    wait "${started[$1]}" || status=$?
    output=$(cat "$tmp/$1.out" "$tmp/$1.err")
    ((status == $2)) || fail "$1 gave status $status, not $2"
}

# Run each function named test_* in a subshell, or only those whose names match the glob $TEST_ONLY.
run_tests() {
    local name status only=${TEST_ONLY:-*} count=0 failures=0
    unset TEST_ONLY # It does not apply to the programs that a test runs.
    for name in $(compgen -A function test_); do
        # shellcheck disable=SC2053 # it is a glob
        [[ ${name#test_} == ${only#test_} ]] || continue
        count=$((count + 1))
        # In a condition, the subshell would ignore `set -e`.
        set +e
        (set -e; "$name")
        status=$?
        set -e
        case $status in
        0) echo "ok: ${name#test_}" ;;
        77) echo "skipped: ${name#test_}" ;;
        *) echo "FAILED: ${name#test_}" && failures=$((failures + 1)) ;;
        esac
    done
    ((count)) || skip "no test is selected"
    ((failures == 0))
}
