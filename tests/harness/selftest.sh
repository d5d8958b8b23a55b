#!/bin/bash
# The harness selects, fails and skips as it says, in C and in shell.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

test_tests_are_selected_by_name_and_by_file() {
    prints $'passes_every_check\npasses_with_fresh_globals' harness_sample --list 'passes*'
    prints skips harness_sample --list '^passes*' '^fails*'
    TEST_ONLY=skips prints skips harness_sample --list sample
    TEST_ONLY=absent exits 77 harness_sample
    exits 2 harness_sample skips absent
    says 'no test matches absent'
}

test_each_test_has_its_own_process_and_hooks() {
    exits 0 harness_sample 'passes*'
    says 'torn down' 'PASSED ] 2 test(s)'
    exits 1 harness_sample --no-fork 'passes*'
    says 'setups is 2, not 1'
}

test_a_failure_does_not_stop_the_other_tests() {
    exits 1 harness_sample
    says 'fails_in_a_thread: unused is false' Killed 'timed out' 'FAILED ] 3 test(s)' \
        'PASSED ] 2 test(s)'
}

test_every_check_can_fail() {
    exits 0 harness_sample --role fail_check none
    for check in eq range str contains mem ok errno; do
        exits 1 harness_sample --role fail_check $check
        says sample.c:
    done
}

test_a_skip_gives_its_reason() {
    exits 0 harness_sample skips
    says '[ SKIPPED ] skips: it needs a unicorn'
}

test_shell_tests_behave_alike() {
    cat >"$tmp/sample.sh" <<END
. "$root/tests/checks.sh"
test_fails() { false; echo carried on; }
test_passes() { true; }
test_skips() { skip 'it needs a unicorn'; }
run_tests
END
    exits 1 bash "$tmp/sample.sh"
    says 'FAILED: fails' 'ok: passes' '[ SKIPPED ] it needs a unicorn'
    never_says 'carried on'
    TEST_ONLY='pass*' prints 'ok: passes' bash "$tmp/sample.sh"
    TEST_ONLY=absent exits 77 bash "$tmp/sample.sh"
}

test_the_users_environment_does_not_reach_a_test() {
    umask 077
    trap '' INT
    exits 0 env TEST_PATH=/built TEST_HOME=/empty TEST_ONLY='a b' HOME='/a b' TMPDIR='/a b' \
        VERBENA_PORTS=none LANGUAGE=de "$root/tests/harness/clean-env" \
        sh -c 'env; umask; grep SigIgn /proc/self/status'
    says PATH=/built:/usr HOME=/empty 'TEST_ONLY=a b' 'XDG_CACHE_HOME='  0022
    # glibc keeps signals 32 and 33 for itself, and leaves them ignored under make.
    [[ $output == *SigIgn:*0000000 ]] || fail 'a signal is still ignored'
    never_says VERBENA_
    never_says TMPDIR
    never_says LANGUAGE
}

run_tests
