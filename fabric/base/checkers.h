/* Telling valgrind and ThreadSanitizer what other processes do, which they cannot see. */
#ifndef FABRIC_BASE_CHECKERS_H
#define FABRIC_BASE_CHECKERS_H

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#define TELL_VALGRIND(request, start, size) ((void)VALGRIND_##request(start, size))
#else
#define TELL_VALGRIND(request, start, size) ((void)(start), (void)(size))
#endif

#define RACES_HARMLESSLY __attribute__((no_sanitize("thread")))

/* Present only in a program built with ThreadSanitizer. */
void __tsan_acquire(void *address) __attribute__((weak, visibility("default")));
void __tsan_release(void *address) __attribute__((weak, visibility("default")));

/*
 * State an order, by way of @token, that the sanitizer would miss: this library is not built with
 * it, and two threads that write one buffer of a peer in turn are ordered only by that peer.
 */
static inline void checker_acquire(void *token)
{
    if (__builtin_expect(__tsan_acquire != 0, 0))
        __tsan_acquire(token);
}

static inline void checker_release(void *token)
{
    if (__builtin_expect(__tsan_release != 0, 0))
        __tsan_release(token);
}

#endif
