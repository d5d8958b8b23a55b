#include "model/wait.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SECOND_NS = 1000000000
};

uint64_t model_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND_NS + now.tv_nsec;
}

void model_sleep(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns)
{
    struct timespec timeout = {timeout_ns / SECOND_NS, timeout_ns % SECOND_NS};
    syscall(SYS_futex, word, FUTEX_WAIT, expected,
            timeout_ns == MODEL_NO_DEADLINE ? NULL : &timeout);
}

void model_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

void model_lock(struct model_mutex *mutex)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    pthread_mutex_lock(&mutex->mutex);
    mutex->cancel_state = state;
}

bool model_try_lock(struct model_mutex *mutex)
{
    if (pthread_mutex_trylock(&mutex->mutex))
        return false;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mutex->cancel_state);
    return true;
}

void model_unlock(struct model_mutex *mutex)
{
    int state = mutex->cancel_state;
    pthread_mutex_unlock(&mutex->mutex);
    pthread_setcancelstate(state, NULL);
}
