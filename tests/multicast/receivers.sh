# shellcheck shell=bash
# Receivers in the background, for tests of `verbena mcast`.
# shellcheck source=../checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../checks.sh"

# joins NAME COMMAND...: start a receiver, ours or mckey, and wait until it has joined.
joins() {
    start "$@"
    eventually has_printed "$1" joined
}

# ends_with_report NAME STATUS: wait for it, and keep its standard output alone in $output.
ends_with_report() {
    ends "$@"
    output=$(<"$tmp/$1.out")
}

# counted NAME RECEIVED LOOPED-BACK WITHHELD: it succeeded, with nothing lost or repeated.
counted() {
    ends_with_report "$1" 0
    json '[.received, .looped_back, .withheld, .lost, .repeated]' "[$2,$3,$4,0,0]"
}
