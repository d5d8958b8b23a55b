#!/bin/bash
# An idle job asks nothing of the subnet manager, however many keep-alives it sends, and even if some
# pairs of ports have no path.
# shellcheck source=across.sh
. "$(dirname "$0")/across.sh"

readonly ranks=4 uncounted=1000000

# The fabric counts down to a failure that never comes.
path_queries() {
    verbena fault --name "$1" | awk -v all=$uncounted '/rdma_resolve_route/ { print all - $3 }'
}

all_have_reported() {
    [[ $(stat -c %s "$1" 2>/dev/null) == "$ranks" ]]
}

# The jobs run side by side, since they mostly wait.
test_by_no_method_does_an_idle_job_ask_for_paths() {
    local method
    local -A asked
    for method in "${methods[@]}"; do
        start "$method" "${launcher[@]}" --name "$method" -n $ranks \
            --topology "$topologies/unshared-subnets.yaml" --fault "fail-call rdma_resolve_route $uncounted" -- \
            env VERBENA_TIMEOUT_MS=2s "VERBENA_METHODS=$method" \
            field_rank stripe "$tmp/$method.tally" $((ranks + 1))
    done
    for method in "${methods[@]}"; do
        eventually all_have_reported "$tmp/$method.tally"
    done
    sleep 1.5 # Further rails may still be coming up.
    for method in "${methods[@]}"; do
        asked[$method]=$(path_queries "$method")
        ((${asked[$method]} > 0)) || fail "by $method, connecting asked for no path"
    done
    sleep 3 # more than the timeout
    for method in "${methods[@]}"; do
        prints "${asked[$method]}" path_queries "$method"
        echo >>"$tmp/$method.tally"
        ends "$method" 0
        (($(grep -c '^done$' <<<"$output") == ranks)) || fail "by $method, a rank failed"
    done
}

run_tests
