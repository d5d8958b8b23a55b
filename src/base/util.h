/* Small things that every layer uses, and the headers of the C library that most files need. */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VBI_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define VBI_MIN(a, b) ((a) < (b) ? (a) : (b))
#define VBI_MAX(a, b) ((a) > (b) ? (a) : (b))
#define VBI_CLAMP(value, low, high) VBI_MIN(VBI_MAX(value, low), high)
#define VBI_ROUND_UP(value, unit) (((value) + (unit)-1) / (unit) * (unit))
#define VBI_OWNER(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define VBI_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define VBI_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define VBI_ALWAYS_INLINE inline __attribute__((always_inline))
#define VBI_NEVER_INLINE __attribute__((noinline))

#define VBI_KIB ((size_t)1024)
#define VBI_MIB (1024 * VBI_KIB)

/* Times are nanoseconds on the monotonic clock. */
#define VBI_US ((int64_t)1000)
#define VBI_MS (1000 * VBI_US)
#define VBI_NEVER INT64_MAX

int64_t vbi_now(void);

/* The timeout for poll() or epoll_wait() that ends no earlier than @deadline. */
int vbi_ms_until(int64_t deadline);

/* Whether @fd is ready for these poll() @events by @deadline. */
bool vbi_await_fd(int fd, short events, int64_t deadline);

/* How many descriptors this process may have. */
uint64_t vbi_descriptor_limit(void);

/* Append to the string in @text as much as fits. */
__attribute__((format(printf, 3, 4))) void vbi_text_add(char *text, size_t capacity,
                                                        const char *format, ...);

/* 64 unguessable bits, never 0. */
uint64_t vbi_random(void);

/* Mix @len bytes into @seed. For names and tables, not for secrets. */
uint64_t vbi_hash(uint64_t seed, const void *bytes, size_t len);
