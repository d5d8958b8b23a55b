# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# Counts of instructions, by callgrind.

# instructions LIBRARY STYLE...
instructions() {
    local messages=20000 program=$programs/bench_count_$1 style counts
    [[ -x $peers/bench_count_$1 ]] && program=$peers/bench_count_$1
    for style in "${@:2}"; do
        counts=$programs/results/callgrind.$1.$style
        "${limit[@]}" "${fabric[@]}" env "${ucx_rc[@]}" valgrind -q \
            --tool=callgrind --toggle-collect=counted_messages --compress-strings=no \
            --callgrind-out-file="$counts" "$program" \
            $messages "$style" >"$tmp/out" 2>&1 || { cat "$tmp/out" >&2 && exit 1; }
        "$here/extract.py" instructions $messages <"$counts" | sed "s/ /:$style /"
    done
}
