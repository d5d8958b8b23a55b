/* Telling valgrind and ThreadSanitizer what other processes do, which they cannot see. */
#ifndef FABRIC_DEVICE_CHECKERS_H
#define FABRIC_DEVICE_CHECKERS_H

#include "device/base.h"

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#define TELL_VALGRIND(request, start, size) ((void)VALGRIND_##request(start, size))
#else
#define TELL_VALGRIND(request, start, size) ((void)(start), (void)(size))
#endif

/* Present only in a program built with ThreadSanitizer. */
void __tsan_acquire(void *address) __attribute__((weak, visibility("default")));
void __tsan_release(void *address) __attribute__((weak, visibility("default")));

/*
 * Two threads that write one buffer of a peer in turn are ordered by that peer, who takes the first
 * message and posts the buffer again. These state such an order, by way of @token.
 */
static inline void checker_acquire(void *token)
{
    if (UNLIKELY(__tsan_acquire))
        __tsan_acquire(token);
}

static inline void checker_release(void *token)
{
    if (UNLIKELY(__tsan_release))
        __tsan_release(token);
}

#endif
