/* Hash functions, for random sequences and for short keys in shared words. */
#ifndef FABRIC_BASE_HASH_H
#define FABRIC_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* The finaliser of SplitMix64. */
static inline uint64_t hash_mix(uint64_t value)
{
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

static inline uint64_t hash_bytes(uint64_t start, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        start = (start ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3) + 1;
    return hash_mix(start);
}

#endif
