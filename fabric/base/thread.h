/* The fabric's own threads, and the clock, futexes and mutexes that they wait on. */
#ifndef FABRIC_BASE_THREAD_H
#define FABRIC_BASE_THREAD_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Start a thread with all signals blocked. Cancellation must be off. Returns 0 or an errno. */
int thread_start(void *(*run)(void *), void *argument, const char *name);

/* Whether all the program's threads have ended, including the main thread. */
bool only_fabric_threads_remain(void);

uint64_t monotonic_ns(void);

/* These futexes work between processes. @timeout_ns may be NO_DEADLINE. */
#define NO_DEADLINE UINT64_MAX
void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns);
void futex_wake(_Atomic uint32_t *word);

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
