# shellcheck shell=bash
# What the tests of captures share.
# shellcheck source=../checks.sh
. "$(dirname "${BASH_SOURCE[0]}")/../checks.sh"
here=$root/tests/capture
on_links=(verbena run --topology "$here/links.yaml")

# capture TESTS OPTION...: capture those tests of capture_traffic in $tmp/file.pcap.
capture() {
    exits 0 "${on_links[@]}" --capture "$tmp/file.pcap" "${@:2}" -- capture_traffic "$1"
    never_says verbena
}

# lists [OPTION] FILE: the file is sound, and $output lists its packets.
lists() {
    reports "$here/packets.py" "$@"
}

# counts NUMBER PATTERN: so many lines of $output match.
counts() {
    local found
    found=$(grep -c -e "$2" <<<"$output" || true)
    ((found == $1)) || fail "$found lines match '$2', not $1"
}
