# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# Counts of instructions, by callgrind.

instructions() {
    local messages=20000 program=$programs/bench_count_$1
    [[ -x $peers/bench_count_$1 ]] && program=$peers/bench_count_$1
    "${limit[@]}" "${fabric[@]}" env "${ucx_rc[@]}" valgrind -q \
        --tool=callgrind --toggle-collect=counted_messages --compress-strings=no \
        --callgrind-out-file="$programs/results/callgrind.$1" "$program" \
        $messages "$2" >"$tmp/out" 2>&1 || { cat "$tmp/out" >&2 && exit 1; }
    "$here/extract.py" instructions $messages <"$programs/results/callgrind.$1"
}
