# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# Puts and gets: scattered pieces, their instructions, and a burst in slow motion.

# one_sided_program verbena|verbs|ucx
one_sided_program() {
    program=$programs/bench_one_sided_$1
    [[ $1 == ucx ]] || return 0
    needs bench_one_sided_ucx
    program=$peers/bench_one_sided_ucx
}

one_sided_settings=(VERBENA_TRANSPORTS=rdma "${ucx_rc[@]}" UCX_LOG_FILE=stderr UCX_LOG_LEVEL=fatal)

# pieces LIBRARY SIZE
pieces() {
    one_sided_program "$1"
    on_roomy_host env "${one_sided_settings[@]}" "$program" "$BENCH_CPUS" 100000 \
        "$time_ms" put-pieces,get-pieces "$2" | figures | grep _us:
}

# one_sided_instructions LIBRARY PIECES SIZE WAY...: for each piece. Only rank 0's file has any counts.
one_sided_instructions() {
    local count=$2 way
    one_sided_program "$1"
    for way in "${@:4}"; do
        on_roomy_host env "${one_sided_settings[@]}" valgrind -q --tool=callgrind \
            --toggle-collect=counted_pieces --compress-strings=no \
            --callgrind-out-file="$tmp/$way.%p" "$program" "$BENCH_CPUS" "$count" 0 "$way" "$3" >&2
        sed s/bench_one_sided/bench_count/ "$(grep -l '^fn=counted_pieces' "$tmp/$way".*)" |
            "$here/extract.py" instructions "$count" | sed "s/^instructions/instructions:$way/"
    done
}

# put_bursts MEMORY. With more rails the processor must post faster, so time runs slower.
put_bursts() {
    local rails
    for rails in 1 2 8; do
        "$here/topology" 2 $rails "$roomy_memlock" >"$tmp/topology.yaml"
        "${limit[@]}" "$verbena" run --topology "$tmp/topology.yaml" --slow-motion $((400 * rails)) \
            -n 2 -- "$programs/bench_put_burst" 1000 4096 "$1" $rails
        echo "bytes_per_s:$rails $((rails * 12500000000)) the ports"
    done | name_rails
}
