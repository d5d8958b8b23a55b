/* The fabric's own threads, and the clock, futexes and locks that they wait on. */
#ifndef FABRIC_BASE_THREAD_H
#define FABRIC_BASE_THREAD_H

#include "base/base.h"
#include "base/checkers.h"

#include <pthread.h>

/* Start a thread with all signals blocked. Cancellation must be off. Returns 0 or an errno. */
int thread_start(void *(*run)(void *), void *argument, const char *name);

/* Whether all the program's threads have ended, including the main thread. */
bool only_fabric_threads_remain(void);

uint64_t monotonic_ns(void);

/* These futexes work between processes. @timeout_ns may be NO_DEADLINE. */
#define NO_DEADLINE UINT64_MAX
void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns);
void futex_wake(_Atomic uint32_t *word);

/* One turn of a waiting loop: spins at first, then yields, then sleeps. */
void back_off(unsigned turn);

/*
 * A spin lock for the threads of one process. The count is odd while it is held, so a reader
 * without the lock can compare two counts to see that nothing changed.
 */
struct lock {
    _Atomic uint32_t count;
};

void lock_wait(struct lock *lock);

static inline void lock_take(struct lock *lock)
{
    if (UNLIKELY(atomic_fetch_or(&lock->count, 1) & 1))
        lock_wait(lock);
    checker_acquire(lock);
}

static inline bool lock_try(struct lock *lock)
{
    if (atomic_fetch_or(&lock->count, 1) & 1)
        return false;
    checker_acquire(lock);
    return true;
}

static inline void lock_release(struct lock *lock)
{
    checker_release(lock);
    RELEASE(lock->count, READ_ONCE(lock->count) + 1);
}

/* A mutex within one process. It disables cancellation while it is held. */
struct mutex {
    pthread_mutex_t mutex;
    int cancel_state;
};

#define MUTEX_INITIALIZER                  \
    {                                      \
        .mutex = PTHREAD_MUTEX_INITIALIZER \
    }

void mutex_lock(struct mutex *mutex);
bool mutex_try_lock(struct mutex *mutex);
void mutex_unlock(struct mutex *mutex);

#endif
