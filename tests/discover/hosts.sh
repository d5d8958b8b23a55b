# shellcheck shell=bash
# Helpers for tests on virtual hosts.
# shellcheck source=../checks.sh
. "$(dirname "${BASH_SOURCE[0]}")/../checks.sh"

# A topology of this folder, or else a preset.
topology() {
    local file=$root/tests/discover/topologies/$1.yaml
    if [[ -f $file ]]; then echo "$file"; else echo "$1"; fi
}

# on TOPOLOGY/HOST COMMAND...: run it there, under the fault in $fault if there is one.
on() {
    verbena run --topology "$(topology "${1%/*}")" --host "${1#*/}" ${fault:+--fault "$fault"} \
        -- "${@:2}"
}
