#include "bench/payload.h"

#include <endian.h>
#include <string.h>

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

/* Spreads every bit of the seed into the first byte, which is all that a short message has. */
static uint64_t first_word(uint64_t seed)
{
    uint64_t word = (seed + 1) * GOLDEN_RATIO;
    word = (word ^ word >> 32) * GOLDEN_RATIO;
    return word ^ word >> 32;
}

void payload_fill(void *bytes, size_t len, uint64_t seed)
{
    uint8_t *at = bytes;
    uint64_t word = first_word(seed);
    for (; len >= sizeof word; len -= sizeof word, at += sizeof word, word += GOLDEN_RATIO)
        memcpy(at, &(uint64_t){htole64(word)}, sizeof word);
    for (; len; len--, word >>= 8)
        *at++ = (uint8_t)word;
}

size_t payload_check(const void *bytes, size_t len, uint64_t seed)
{
    const uint8_t *start = bytes;
    uint64_t word = first_word(seed);
    size_t good = 0;
    for (; len - good >= sizeof word; good += sizeof word, word += GOLDEN_RATIO)
        if (memcmp(start + good, &(uint64_t){htole64(word)}, sizeof word) != 0)
            break;
    for (; good < len && start[good] == (uint8_t)word; word >>= 8)
        good++;
    return good;
}
