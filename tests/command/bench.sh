#!/bin/bash
# verbena bench: its options, its output, and how it starts and ends.
# shellcheck source=listeners.sh
source "$(dirname "$0")/listeners.sh"

bench() {
    verbena run -- verbena bench --time-ms 10 "$@"
}

test_wrong_usage_says_what_is_wrong() {
    local words complaint
    while IFS='|' read -r words complaint; do
        # shellcheck disable=SC2086 # several words
        exits 2 verbena bench $words
        says "$complaint"
    done <<'END'
|give a pattern
pongping|no pattern 'pongping'
put-list --size 0|takes no --size 0
get-list --size 8,0|takes no --size 0
pingpong --size 8,|--size takes
pingpong --size 2G|at most 1073741824
pingpong --size 1M:8|runs backwards
pingpong --size 0:1G,0:1G,0:1G,0:1G,0:1G|at most 128 sizes
pingpong --iters 0|--iters takes
pingpong --iters|needs a value
pingpong --memory gpu|alloc, registered or unregistered
pingpong --frobnicate|unknown option
pingpong -n 1|-n takes
pingpong -n 2 localhost|neither --listen nor a target
pingpong localhost extra|unexpected argument 'extra'
pingpong --senders 1|only to m-to-n
m-to-n -n 3 --senders 3|none of the 3 ranks
broadcast localhost|only as the ranks of a job
--listen --plot x.svg|give --plot there
END
    exits 2 verbena run -n 1 -- verbena bench stream
    says "at least 2 ranks"
}

test_json_has_its_keys_and_its_figures_agree() {
    reports bench pingpong --size 0:2,1000 --iters 500 --json
    json '[.pattern, .ranks, .verified, .software_fabric]' '["pingpong",2,false,true]'
    json '.method | IN("udcm", "rdmacm", "oob")' true
    json '[.results[] | [.size, .iters]]' '[[0,500],[1,500],[2,500],[1000,500]]'
    json '.results[3] | [0, .latency_min_us, .latency_us, .latency_p90_us, .latency_p99_us,
        .latency_p999_us, .latency_max_us] | . == sort and .[1] > 0' true
    json '.results[3] | (.bytes_per_s / .messages_per_s | round)' 1000
    json '.results[3] | (.messages_per_s * .seconds | round)' 1000
    json '.results[3] | .latency_mean_us * 1000 / 1e6 <= .seconds' true
}

test_alone_it_starts_its_ranks_and_labels_the_fabric() {
    if ! compgen -G "/sys/class/infiniband/*" >/dev/null; then
        exits 0 verbena bench pingpong --time-ms 10
        says "no RDMA card" "2 ranks" "on the software fabric"
    fi
    exits 0 bench fan-in -n 3 --verify
    says "3 ranks" "on the software fabric" "Every byte was verified" median 99.9%
    eventually no_fabrics
}

test_each_kind_of_memory_is_used_when_asked_for() {
    for pattern in stream put get; do
        for kind in alloc registered unregistered; do
            reports bench $pattern --memory $kind --size 100,300001 --iters 5 --verify --json
            json '[.results[].memory]' "[\"$kind\",\"$kind\"]"
        done
    done
}

test_defaults_fit_the_usual_memlock_limit() {
    local limited=(verbena run --topology "$root/tests/command/limited.yaml" -- verbena bench)
    for pattern in stream put get all-to-all; do
        reports "${limited[@]}" $pattern --time-ms 1 --json
        json '[.results[].memory] | unique' '["alloc"]'
    done
    reports "${limited[@]}" stream --size 16M --iters 1 --verify --json
    json '.results[0].memory' unregistered
    exits 1 "${limited[@]}" stream --size 16M --memory alloc
    says "ulimit -l"
}

test_a_sweep_is_plotted() {
    exits 0 bench stream --size 0:1K --time-ms 1 --plot "$tmp/sweep.svg"
    output=$(<"$tmp/sweep.svg")
    says "<svg " "</svg>" "software fabric" "Latency" "Bandwidth" ">1K<"
    never_says nan
    (($(grep -o 'h0' <<<"$output" | wc -l) == 12 + 11)) || fail "a size lacks its dots"
    exits 1 bench stream --size 8 --plot "$tmp/absent/sweep.svg"
    says "messages/s" "cannot write"
}

test_idle_connections_and_a_sleeper_are_measured() {
    reports bench pingpong --idle 20 --json
    json '[.idle_connections, .idle_connect_us > 0, has("idle_peer_bytes")]' '[20,true,true]'
    reports bench wake --json
    json '[.results[0].latency_us > 0, .idle_cpu_percent >= 0]' '[true,true]'
}

test_tune_names_the_switch_points() {
    reports verbena run --topology cluster -n 3 -- verbena bench tune --size 4K:16K --iters 3 --json
    json '[.results[].setting] | .[0], .[3], .[6]' $'copied\nzero-copy\nstripes of 16K'
    json '.zero_copy_bytes | IN(4096, 8192, 16384, 4294967295)' true
    json '.stripe_bytes >= 16384' true
}

test_isolated_calls_take_at_least_the_modelled_latency() {
    reports verbena run --topology cluster --slow-motion 1000 -n 4 -- \
        verbena bench all-gather --isolated --size 8 --iters 2 --json
    json '.results[0] | [.iters, .latency_min_us > 0.99]' '[2,true]'
    exits 2 bench stream --isolated
}

test_a_listener_follows_its_clients_plan() {
    for pattern in pingpong stream put get put-list get-list atomic fan-out fan-in m-to-n all-to-all connect wake tune; do
        listens verbena run -- verbena bench --listen :0
        [[ $pattern != stream ]] || exits 0 verbena run -- silent_client "localhost:$port"
        reports bench $pattern --size 8,100K --iters 3 --verify --json "localhost:$port"
        json '[.pattern, .verified, .results[0].size, .results[0].iters]' "[\"$pattern\",true,8,3]"
        ends listener 0
    done
    eventually no_fabrics
}

test_another_kind_of_listener_is_an_error() {
    listens verbena run -- verbena ping --listen :0 --clients 1
    exits 1 bench pingpong "localhost:$port"
    says "verbena bench --listen"
}

test_a_long_run_shows_progress_and_a_killed_peer_ends_it() {
    export VERBENA_TIMEOUT_MS=3000
    local pattern victim survivor
    for pattern in pingpong stream; do
        listens verbena run -- verbena bench $pattern --listen :0
        start client verbena run -- verbena bench $pattern --time-ms 9999999 "localhost:$port"
        eventually has_printed client "$pattern, 8 bytes: 0%"
        victim=listener survivor=client
        [[ $pattern == pingpong ]] || victim=client survivor=listener
        kill_program "$victim"
        ends "$survivor" 1
        says "verbena bench: "
        never_says median
        wait "${started[$victim]}" || true
    done
    eventually no_fabrics
}

run_tests
