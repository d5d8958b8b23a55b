#!/bin/bash
# usage: exercise.sh LESSON
# shellcheck source=../../tests/checks.sh
source "$(dirname "$0")/../../tests/checks.sh"
lesson=$1

test_the_starter_compiles_and_fails_its_check() {
    exits 1 "$root/course/check" "$lesson"
    says FAILED
    never_says warning
}

test_the_solution_passes() {
    exits 0 "$root/course/check" --solution "$lesson"
    says PASSED
    never_says warning
}

run_tests
