#!/bin/bash
# The project's check. ../check starts it on node-a, and gives it the program and judge().
set -euo pipefail
program=$1

client() { verbena run --host node-b -- "$program" node-a 2>&1; }

# step WHAT EXPECTED COMMANDS
step() {
    judge "$1" "$2" "$(client <<<"$3")"
    echo "ok: $1"
}

# The same line, so many times.
repeat() { seq "$1" | sed "s/.*/$2/"; }

exec {from_server}< <(exec "$program" 2>&1)
server=$!
trap 'kill -KILL $server' EXIT
read -r -t 30 -u "$from_server" line || true
judge "the server starts" listening "${line-}"
cat <&"$from_server" & # A mistake in the server is named there.

word=v$RANDOM
step "a put, then a get" $'not found\nok\n'"$word" $'get a\nput a '"$word"$'\nget a'
step "a put replaces a value" $'ok\nnew' $'put a new\nget a'
step "255 more keys fit" "$(repeat 255 ok)" "$(seq 255 | sed "s/.*/put k& $word&/")"
step "keys that collide keep their values" "$(seq -f "$word%g" 255)" "$(seq -f 'get k%g' 255)"
step "a full table says so" $'full\nnot found' $'put b 1\nget b'

coproc { client; }
ask() {
    echo "$1" >&"${COPROC[1]}"
    read -r -t 20 -u "${COPROC[0]}" line || line="(no answer in 20 s)"
}
ask 'get a' # Now it has connected.
kill -STOP $server
ask 'get k7'
kill -CONT $server
to_client=${COPROC[1]}
exec {to_client}>&-
judge "a get works while the server is stopped" "${word}7" "$line"
echo "ok: a get works while the server is stopped"

x=$(repeat 95 x | tr -d '\n')
y=${x//x/y}
client <<<"put a $x" >/dev/null
repeat 2000 "put a $y\nput a $x" | client >/dev/null &
judge "no get sees half of a put" "" "$(repeat 20000 'get a' | client | grep -vxF -e "$x" -e "$y")"
wait $!
echo "ok: no get sees half of a put"
