/* The instruments of `verbena bench` tell the truth. */
#include "bench/meter.h"
#include "bench/payload.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void percentiles_are_exact_for_short_times(void **state)
{
    (void)state;
    static struct histogram histogram;
    assert_int_equal(histogram_percentile_ns(&histogram, 0.5), 0);
    for (uint64_t ns = 500; ns; ns--)
        histogram_add(&histogram, ns);
    assert_int_equal(histogram_percentile_ns(&histogram, 0), 1);
    assert_int_equal(histogram_percentile_ns(&histogram, 0.5), 250);
    assert_int_equal(histogram_percentile_ns(&histogram, 0.75), 375);
    assert_int_equal(histogram_percentile_ns(&histogram, 1), 500);
}

static void percentiles_are_close_for_any_time(void **state)
{
    (void)state;
    static struct histogram histogram;
    for (uint64_t ns = 1; ns < UINT64_MAX / 4; ns = ns * 3 + 1) {
        histogram_add(&histogram, ns);
        assert_in_range(histogram_percentile_ns(&histogram, 1), ns - ns / 250, ns + ns / 250);
    }
    histogram_add(&histogram, UINT64_MAX);
    assert_true(histogram_percentile_ns(&histogram, 1) > UINT64_MAX - UINT64_MAX / 250);
}

static void verification_finds_any_wrong_byte(void **state)
{
    (void)state;
    uint8_t bytes[43];
    for (size_t len = 0; len <= sizeof bytes; len++) {
        payload_fill(bytes, len, 7);
        assert_int_equal(payload_check(bytes, len, 7), len);
        for (size_t at = 0; at < len; at++) {
            bytes[at] ^= 0x10;
            assert_int_equal(payload_check(bytes, len, 7), at);
            bytes[at] ^= 0x10;
        }
    }
}

static void verification_finds_a_message_or_a_piece_out_of_place(void **state)
{
    (void)state;
    uint8_t bytes[64];
    payload_fill(bytes, sizeof bytes, payload_seed(1, 2, 3));
    assert_true(payload_check(bytes, 8, payload_seed(1, 2, 4)) < 8);
    assert_true(payload_check(bytes, 8, payload_seed(1, 3, 3)) < 8);
    assert_true(payload_check(bytes, 8, payload_seed(2, 2, 3)) < 8);
    memcpy(bytes + 32, bytes, 32);
    assert_in_range(payload_check(bytes, sizeof bytes, payload_seed(1, 2, 3)), 32, 39);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_are_exact_for_short_times),
        cmocka_unit_test(percentiles_are_close_for_any_time),
        cmocka_unit_test(verification_finds_any_wrong_byte),
        cmocka_unit_test(verification_finds_a_message_or_a_piece_out_of_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
