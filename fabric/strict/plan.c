#include "strict/plan.h"

#include "base/hash.h"

struct strict strict;

uint64_t checksum_add(uint64_t sum, const char *bytes, size_t length)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t lanes[4] = {sum, 1, 2, 3}, words[4];
    for (; length >= sizeof(words); bytes += sizeof(words), length -= sizeof(words)) {
        memcpy(words, bytes, sizeof(words));
        for (size_t i = 0; i < COUNT_OF(lanes); i++)
            lanes[i] = ((lanes[i] << 29 | lanes[i] >> 35) ^ words[i]) * odd;
    }
    for (size_t i = 0; i < COUNT_OF(lanes); i++)
        sum = hash_mix(sum + lanes[i]);
    return hash_bytes(sum, bytes, length);
}
