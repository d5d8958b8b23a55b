#include "base/wait.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SECOND_NS = 1000000000
};

uint64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND_NS + now.tv_nsec;
}

void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns)
{
    struct timespec timeout = {timeout_ns / SECOND_NS, timeout_ns % SECOND_NS};
    syscall(SYS_futex, word, FUTEX_WAIT, expected, timeout_ns == NO_DEADLINE ? NULL : &timeout);
}

void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

void mutex_lock(struct mutex *mutex)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    pthread_mutex_lock(&mutex->mutex);
    mutex->cancel_state = state;
}

bool mutex_try_lock(struct mutex *mutex)
{
    if (pthread_mutex_trylock(&mutex->mutex))
        return false;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mutex->cancel_state);
    return true;
}

void mutex_unlock(struct mutex *mutex)
{
    int state = mutex->cancel_state;
    pthread_mutex_unlock(&mutex->mutex);
    pthread_setcancelstate(state, NULL);
}
