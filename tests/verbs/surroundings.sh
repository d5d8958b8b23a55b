#!/bin/bash
# The device under debugging tools and in a container's conditions.
#
# usage: surroundings.sh FABRIC-LIBRARY
# shellcheck disable=SC2317 # run_tests calls the functions
source "$(dirname "$0")/../checks.sh"
fabric=$1
here=$root/tests/verbs

# Build a test program with other compiler flags.
build() {
    cc -D_GNU_SOURCE -g "${@:2}" -I"$root/tests" -o "$tmp/$1" "$here"/{"$1",fixture,ends,child}.c \
        "$root"/tests/harness/{check,main}.c -libverbs -lcmocka
}

test_programs_built_with_address_sanitizer_run() {
    build transfers -fsanitize=address
    exits 0 verbena run --private -- "$tmp/transfers"
}

test_programs_built_with_thread_sanitizer_run() {
    build threads -fsanitize=thread
    exits 0 setarch -R verbena run --private -- "$tmp/threads"
}

test_valgrind_finds_nothing() {
    exits 0 verbena run --private -- \
        valgrind -q --error-exitcode=9 --leak-check=full verbs_transfers
    never_says WARNING
    exits 0 verbena run --topology iwarp -- valgrind -q --leak-check=full verbs_iwarp
    never_says pthread_create # librdmacm has leaks of its own
}

test_glibcs_debugging_allocator_gets_its_own_blocks_back() {
    # shellcheck disable=SC2016 # the inner shell expands it
    exits 0 verbena run --private -- sh -c 'MALLOC_CHECK_=3 \
        LD_PRELOAD="$LD_PRELOAD libc_malloc_debug.so.0" exec verbs_remapping "one_threads_*"'
    never_says "cannot be preloaded"
}

test_gdb_stops_in_a_verb_and_goes_on() {
    exits 0 verbena run --private -- gdb -q -batch -ex 'set breakpoint pending on' \
        -ex 'tbreak ibv_create_cq' -ex run -ex continue --args verbs_transfers --no-fork
    says "Temporary breakpoint 1" "exited normally"
}

in_small_shm() {
    # shellcheck disable=SC2016 # the inner shell expands it
    unshare -rm sh -c 'mount -t tmpfs -o size=64m none /dev/shm && exec "$@"' sh "$@"
}

test_ten_thousand_queue_pairs_fit_in_64_mib() {
    exits 0 in_small_shm verbena run --private -- verbs_scale
}

test_a_full_file_system_is_reported() {
    exits 0 in_small_shm verbena run --private --explain -- verbs_exhaustion
    says "ibv_create_qp: out of memory, of room under /dev/shm"
}

test_a_seed_repeats_the_same_losses() {
    local seed digests=()
    for seed in 1 1 2; do
        exits 0 verbena run --topology "$here/two-cards.yaml" --seed $seed -- verbs_faults --role print_digest
        digests+=("$output")
    done
    [[ ${digests[0]} == "${digests[1]}" && ${digests[0]} != "${digests[2]}" ]] ||
        fail "the digests are ${digests[*]}"
}

# Stock libibverbs crashes on our objects, so it may keep only the functions that take none.
test_every_function_that_takes_an_object_is_ours() {
    local pure='_str@|_kern@|rate|sysfs|fork_range@|register_driver@|PRIVATE'
    exported() { nm -D --defined-only "$1" | awk '$2 == "T" && /@@/ { print $3 }' | sort; }
    output=$(comm -23 <(exported "$(dirname "$fabric")/libibverbs-stock.so") <(exported "$fabric") |
        grep -Ev "$pure" || true)
    [[ -z $output && $(exported "$fabric") == *ibv_reg_mr@@IBVERBS_1.1* ]] || fail "these are missing"
}

run_tests
