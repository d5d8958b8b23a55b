#!/bin/bash
# tools/run-tests tells why a test failed or was skipped, and fails for a skip in CI.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

cat >"$tmp/CTestTestfile.cmake" <<'TESTS'
add_test(passes true)
add_test(fails sh -c "cat cases; exit 1")
add_test(whole sh -c "echo needs a unicorn; exit 77")
add_test(partial printf "[ RUN      ] one_case\\n[  SKIPPED ] one_case\\n")
add_test(in_python printf "..s\\nSKIPPED [1] test_it.py:7: needs a dragon\\n")
set_tests_properties(whole PROPERTIES SKIP_RETURN_CODE 77)
TESTS
cat >"$tmp/cases" <<'CASES'
[ RUN      ] good_in_c
[       OK ] good_in_c
[ RUN      ] bad_in_c
the cause
[  FAILED  ] bad_in_c
ok: good_in_shell
FAILED: bad_in_shell
CASES

test_the_status_is_that_of_the_tests() {
    exits 0 env CI=true "$root/tools/run-tests" "$tmp" -R passes
    says '100% tests passed'
    exits 8 env CI=true "$root/tools/run-tests" "$tmp" -R fails
    exits 8 env CI=true "$root/tools/run-tests" "$tmp" -R nothing
}

test_a_failure_shows_only_the_cases_that_failed() {
    exits 8 "$root/tools/run-tests" "$tmp" -R fails
    says '[ RUN ] bad_in_c' 'the cause' bad_in_shell
    never_says good_
}

test_a_skip_is_explained_and_fails_only_in_ci() {
    exits 0 env -u CI "$root/tools/run-tests" "$tmp" -R whole
    says 'whole: needs a unicorn'
    exits 1 env CI=true "$root/tools/run-tests" "$tmp" -R whole
    exits 1 env CI=true "$root/tools/run-tests" "$tmp" -R partial
    says one_case
    exits 1 env CI=true "$root/tools/run-tests" "$tmp" -R in_python
    says 'needs a dragon'
}

test_builds_that_run_meanwhile_end_with_the_command_and_keep_their_warnings() {
    cd "$tmp"
    # shellcheck disable=SC2016 # for make
    printf 'later:\n\t@echo "warning: kept"; echo $$$$ >pid; exec sleep 1000\n' >Makefile
    exits 3 "$root/tools/build-meanwhile" later sh -c 'until [ -s pid ]; do sleep 0.01; done; exit 3'
    says 'warning: kept'
    [[ ! -e /proc/$(<pid)/fd/1 ]] || fail "the build is still running"
}

run_tests
