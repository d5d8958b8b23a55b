/* The clock, and the ways in which a thread of the fabric sleeps. */
#ifndef FABRIC_MODEL_WAIT_H
#define FABRIC_MODEL_WAIT_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

uint64_t model_now_ns(void);

/* A futex that processes share. @timeout_ns may be MODEL_NO_DEADLINE. */
#define MODEL_NO_DEADLINE UINT64_MAX
void model_sleep(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns);
void model_wake(_Atomic uint32_t *word);

/* A mutex of one process, whose holder cannot be cancelled. */
struct model_mutex {
    pthread_mutex_t mutex;
    int cancel_state;
};

#define MODEL_MUTEX_INITIALIZER            \
    {                                      \
        .mutex = PTHREAD_MUTEX_INITIALIZER \
    }

void model_lock(struct model_mutex *mutex);
bool model_try_lock(struct model_mutex *mutex);
void model_unlock(struct model_mutex *mutex);

#endif
