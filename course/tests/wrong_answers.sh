#!/bin/bash
# Answers that print the right output on a lenient card, and that the check must refuse.
# shellcheck source=../../tests/checks.sh
source "$(dirname "$0")/../../tests/checks.sh"

# refused LESSON EDIT TEXT: the solution, after this sed script, fails with this text.
refused() {
    local folder run
    folder=$(echo "$root/course/$1"*)
    patch -s -o - "$folder/exercise.c" "$folder/solution.patch" | sed -E "$2" >"$tmp/answer.c"
    for ((run = 0; run < ${runs:-1}; run++)); do
        exits 1 "$root/course/check" "$1" "$tmp/answer.c"
        says "$3"
    done
}

test_a_sum_changed_before_its_send_completes_fails_every_time() {
    runs=20 refused 11 '/await\(node->sent/d' 'mistake (send-buffer-changed)'
}

test_a_send_awaited_too_late_fails() {
    refused 11 '/await\(node->sent/d; s/\*out \+= \*in;/& await(node->sent);/' \
        'mistake (send-buffer-changed)'
    refused 03 '0,/await\(node->sent\);/s//*number = 0; &/' 'mistake (send-buffer-changed)'
}

test_a_region_deregistered_before_its_send_completes_fails() {
    refused 02 '/ibv_dereg_mr/d; s/await\(node.sent\);/TRY(ibv_dereg_mr(mr)); &/' \
        'lost its registration'
}

# Whether these are also named depends on watchpoints.
test_a_buffer_read_before_its_completion_fails() {
    refused 04 's/\(int\)await\(node.received\).byte_len - header/mtu/' FAILED
    refused 05 '/await\(node->sent/d; s/puts\(copy->word\);/& await(node->sent);/' FAILED
    refused 11 '/await\(node->received/d; s/\*out \+= \*in;/& await(node->received);/' FAILED
}

test_completions_that_are_counted_but_not_polled_fail() {
    refused 10 's/^ {8}await\(node->sent\);/continue;/' 'before its last completion'
}

test_each_mistake_of_the_ordering_exercise_fails_alone() {
    refused 13 '/IBV_SEND_FENCE/d' 'mistake (missing-fence)'
    refused 13 's/words\[1\]/words[0]/' FAILED
    refused 13 '/i < 3/,+1d; s/^ {4}await\(node->sent\);/for (int i = 0; i < 4; i++) &/' \
        '(order-across-qps)'
}

run_tests
