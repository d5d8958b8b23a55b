/* Helpers for the whole fabric: atomics, arithmetic and short copies. */
#ifndef FABRIC_BASE_BASE_H
#define FABRIC_BASE_BASE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define NOINLINE_FLAT __attribute__((noinline, flatten)) /* a call, with its callees inlined */
#define COLD __attribute__((cold, noinline))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* An atomic variable used by its plain name is sequentially consistent; these are weaker. */
#define READ_ONCE(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define WRITE_ONCE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)
#define ACQUIRE(variable) atomic_load_explicit(&(variable), memory_order_acquire)
#define RELEASE(variable, value) atomic_store_explicit(&(variable), value, memory_order_release)

enum {
    CACHE_LINE = 64,
    US = 1000, /* in nanoseconds */
    MS = 1000 * US
};

static inline bool cas32(_Atomic uint32_t *word, uint32_t expected, uint32_t desired)
{
    return atomic_compare_exchange_strong(word, &expected, desired);
}

static inline bool cas64(_Atomic uint64_t *word, uint64_t expected, uint64_t desired)
{
    return atomic_compare_exchange_strong(word, &expected, desired);
}

/* Whether counter @a is past @b, allowing for wrap-around. */
static inline bool is_after(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) > 0;
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

static inline uint32_t power_of_two_from(uint32_t value)
{
    return value <= 1 ? 1 : 2U << (31 - __builtin_clz(value - 1));
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static inline void prefetch_for_writing(const void *line)
{
#if defined(__x86_64__)
    __asm__("prefetchw %0" : : "m"(*(const char *)line)); /* The compiler would need a -m flag. */
#else
    __builtin_prefetch(line, 1);
#endif
}

/* Copy up to 48 bytes, enough for a ring slot's payload, without calling memmove(). */
static inline void copy_small(char *to, const char *from, size_t length)
{
    if (length >= 16) {
        memmove(to, from, 16);
        if (length > 32)
            memmove(to + 16, from + 16, 16);
        memmove(to + length - 16, from + length - 16, 16);
    } else if (length >= 8) {
        memmove(to, from, 8);
        memmove(to + length - 8, from + length - 8, 8);
    } else if (length >= 4) {
        memmove(to, from, 4);
        memmove(to + length - 4, from + length - 4, 4);
    } else if (length) {
        to[0] = from[0];
        to[length / 2] = from[length / 2];
        to[length - 1] = from[length - 1];
    }
}

static inline void copy_small_or_large(char *to, const char *from, size_t length)
{
    if (length > 48)
        memmove(to, from, length);
    else
        copy_small(to, from, length);
}

#endif
