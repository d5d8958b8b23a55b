/* Annotations for valgrind and ThreadSanitizer, which cannot see what other processes do. */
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
void AnnotateIgnoreReadsBegin(const char *file, int line)
    __attribute__((weak, visibility("default")));
void AnnotateIgnoreReadsEnd(const char *file, int line)
    __attribute__((weak, visibility("default")));

/*
 * Tell ThreadSanitizer of a happens-before order on @token. It would miss the order, because this
 * library is not built with it, or because only a peer process orders the two threads.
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

/* Hide this thread's loads and stores, as a card's are, while only another machine orders them. */
static inline void checker_ignore(bool ignores)
{
    if (__builtin_expect(AnnotateIgnoreReadsBegin != 0, 0))
        (ignores ? AnnotateIgnoreReadsBegin : AnnotateIgnoreReadsEnd)(__FILE__, __LINE__);
}

#endif
