# shellcheck shell=bash disable=SC2034,SC2154 # bench/trial shares its variables
# Collectives on a modelled cluster, in slow motion, each beside the model's bound.
#
# BYTES is a rank's whole buffer, but in all-gather and all-to-all 8 means 8 for each rank. The
# ranks of a host use shm, which slow motion does not slow, so only the hosts count in a bound.

# busiest_port_bytes HOSTS RANKS-EACH PATTERN BLOCK: what must cross it in one direction.
busiest_port_bytes() {
    local remote=$((($1 - 1) * $2))
    case $3 in
    barrier) echo 0 ;;
    broadcast) echo "$4" ;;
    all-gather) echo $((remote * $4)) ;;
    all-to-all) echo $(($2 * remote * $4)) ;;
    all-reduce) echo $((2 * ($1 - 1) * $4 / $1)) ;;
    esac
}

# cluster HOSTS RANKS-EACH PATTERN BYTES [OPTION...]
cluster() {
    local hosts=$1 ranks=$(($1 * $2)) pattern=$3 bytes=$4 block=$4 hops=0 bound_ns
    [[ $pattern != all-gather && $pattern != all-to-all ]] || ((bytes == 8)) || block=$((bytes / ranks))
    while ((1 << hops < hosts)); do hops=$((hops + 1)); done
    bound_ns=$(($(busiest_port_bytes "$hosts" "$2" "$pattern" "$block") * 8 / 100))
    ((bound_ns > hops * 1000)) || bound_ns=$((hops * 1000))

    # The bound is stretched to many times what two CPUs need to move the bytes, up to a limit that
    # keeps the run short. An all-to-all has the most messages, and needs a higher one.
    local factor=$((ranks * (bytes > 1000000 ? 25 : 6) * 1000000 / bound_ns))
    local most=$((bytes > 8 ? 20000 : 10000))
    [[ $pattern != all-to-all ]] || most=$((3 * most))
    ((factor < most)) || factor=$most
    "$here/topology" "$hosts" >"$tmp/topology.yaml"
    export VERBENA_TRANSPORTS=shm,rdma VERBENA_TIMEOUT_MS=60000
    export VERBENA_METHODS=oob # whose handshake is not slowed
    # Rounded sums are combined in rank order, so they are numbered host by host, as by mpirun.
    local numbered=()
    # shellcheck disable=SC2016 # each rank expands it
    [[ $pattern != all-reduce ]] || numbered=(bash -c
        'VERBENA_RANK=$((VERBENA_RANK % $0 * $1 + VERBENA_RANK / $0)) exec "${@:2}"' "$hosts" "$2")
    "${limit[@]}" "$verbena" run --topology "$tmp/topology.yaml" \
        --slow-motion "${BENCH_SLOW_MOTION:-$factor}" -n "$ranks" -- "${numbered[@]}" \
        "$verbena" bench "$pattern" --isolated --size "$block" --iters 3 --json "${@:5}" |
        jq -r --arg name "${pattern}_us:$bytes" --argjson bound "$bound_ns" \
            '"\($name) \(.results[0].latency_us)", "\($name) \($bound / 1000) the bound"'
}

# cluster_collectives HOSTS RANKS-EACH
cluster_collectives() {
    local pattern bytes
    cluster "$1" "$2" barrier 8
    for pattern in broadcast all-gather all-to-all; do
        for bytes in 8 65536 4194304; do
            cluster "$1" "$2" $pattern $bytes
        done
    done
}

# cluster_all_reduces HOSTS RANKS-EACH. Its long call also has the two CPUs add the vectors up.
cluster_all_reduces() {
    cluster "$1" "$2" all-reduce 8
    cluster "$1" "$2" all-reduce 65536
    BENCH_SLOW_MOTION=${BENCH_SLOW_MOTION:-$(($1 * $2 * 100))} cluster "$1" "$2" all-reduce 4194304
}
