#include "base/thread.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SPINNING_TURNS = 64,
    YIELDING_TURNS = SPINNING_TURNS + 16,
    SECOND_NS = 1000000000,
    STATE_TO_THREADS = 17 /* fields of /proc/PID/stat */
};

static _Atomic long own_threads; /* never more than the true number */

struct start {
    void *(*run)(void *);
    void *argument;
    sem_t begun;
};

/*
 * glibc keeps only a pointer into the middle of a thread's TLS table, so valgrind reports the table
 * as "possibly lost" if the thread is alive at exit. Keep a pointer to its start.
 */
static void keep_storage_table_reachable(void)
{
#if defined(__x86_64__) || defined(__aarch64__)
    static _Thread_local void **volatile table;
    void ***control_block = __builtin_thread_pointer();
#if defined(__x86_64__)
    control_block++;
#endif
    table = *control_block - 2;
    (void)table;
#endif
}

static void *begin(void *given)
{
    struct start *start = given;
    void *(*run)(void *) = start->run, *argument = start->argument;
    keep_storage_table_reachable();
    own_threads++;
    sem_post(&start->begun);
    void *result = run(argument);
    own_threads--;
    return result;
}

static void after_fork(void)
{
    own_threads = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork);
}

/* The kernel counts an ended main thread, as a zombie, until the process ends. */
bool only_fabric_threads_remain(void)
{
    char text[512] = "";
    long own = own_threads;
    int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    const char *field = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(fd);
    if (!field || strncmp(field, ") Z", 3) != 0)
        return false;
    for (unsigned i = 0; field && i <= STATE_TO_THREADS; i++)
        field = strchr(field + 1, ' ');
    return field && strtol(field, NULL, 10) == own + 1 && own == own_threads;
}

int thread_start(void *(*run)(void *), void *argument, const char *name)
{
    struct start start = {.run = run, .argument = argument};
    sigset_t all, previous;
    pthread_t thread;
    sem_init(&start.begun, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&thread, NULL, begin, &start);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error)
        return error;
    while (sem_wait(&start.begun))
        continue;
    pthread_setname_np(thread, name);
    return pthread_detach(thread);
}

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

void back_off(unsigned turn)
{
    _Atomic uint32_t nobody_wakes = 0;
    if (turn < SPINNING_TURNS)
        cpu_relax();
    else if (turn < YIELDING_TURNS)
        sched_yield();
    else
        futex_wait(&nobody_wakes, 0, min_u64((uint64_t)turn * US, MS));
}

COLD void lock_wait(struct lock *lock)
{
    for (unsigned turn = 0; (READ_ONCE(lock->count) & 1) || (atomic_fetch_or(&lock->count, 1) & 1);)
        back_off(turn++);
}
