/* The histogram and the payload check of `verbena bench`. */
#include "bench/meter.h"
#include "bench/payload.h"
#include "harness/harness.h"

TEST(percentiles_are_exact_for_short_times)
{
    static struct histogram histogram;
    CHECK_EQ(histogram_percentile_ns(&histogram, 0.5), 0);
    for (uint64_t ns = 500; ns; ns--)
        histogram_add(&histogram, ns);
    CHECK_EQ(histogram_percentile_ns(&histogram, 0), 1);
    CHECK_EQ(histogram_percentile_ns(&histogram, 0.5), 250);
    CHECK_EQ(histogram_percentile_ns(&histogram, 0.75), 375);
    CHECK_EQ(histogram_percentile_ns(&histogram, 1), 500);
}

TEST(percentiles_are_close_for_any_time)
{
    static struct histogram histogram;
    for (uint64_t ns = 1; ns < UINT64_MAX / 4; ns = ns * 3 + 1) {
        histogram_add(&histogram, ns);
        CHECK_RANGE(histogram_percentile_ns(&histogram, 1), ns - ns / 250, ns + ns / 250);
    }
    histogram_add(&histogram, UINT64_MAX);
    CHECK(histogram_percentile_ns(&histogram, 1) > UINT64_MAX - UINT64_MAX / 250);
}

TEST(verification_finds_any_wrong_byte)
{
    uint8_t bytes[43];
    for (size_t len = 0; len <= sizeof bytes; len++) {
        payload_fill(bytes, len, 7);
        CHECK_EQ(payload_check(bytes, len, 7), len);
        for (size_t at = 0; at < len; at++) {
            bytes[at] ^= 0x10;
            CHECK_EQ(payload_check(bytes, len, 7), at);
            bytes[at] ^= 0x10;
        }
    }
}

TEST(verification_finds_a_message_or_a_piece_out_of_place)
{
    uint8_t bytes[64];
    payload_fill(bytes, sizeof bytes, payload_seed(1, 2, 3));
    CHECK(payload_check(bytes, 8, payload_seed(1, 2, 4)) < 8);
    CHECK(payload_check(bytes, 8, payload_seed(1, 3, 3)) < 8);
    CHECK(payload_check(bytes, 8, payload_seed(2, 2, 3)) < 8);
    memcpy(bytes + 32, bytes, 32);
    CHECK_RANGE(payload_check(bytes, sizeof bytes, payload_seed(1, 2, 3)), 32, 39);
}
