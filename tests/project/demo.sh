#!/bin/bash
# The demo lists a port and measures with verified messages, and owns up to having no card.
#
# usage: demo.sh BUILD-DIR
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

exits 0 env VERBENA_TMPDIR="$tmp" "$root/tools/demo" "$1"
says 'port 1:' 'pingpong, 2 ranks' 'stream, 2 ranks' verified
compgen -G '/sys/class/infiniband/*' >/dev/null || says vb0 'on the software fabric (not a card)'
