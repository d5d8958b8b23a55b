#include "base/fork.h"

#include "base/util.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

enum {
    FDS_MAX = 1 << 22, /* four times the kernel's default limit; most pages stay untouched */
    WORD_BITS = 64
};

unsigned vbi_forks;
static _Atomic uint64_t fds[FDS_MAX / WORD_BITS];
static atomic_int words_used;
static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static _Thread_local bool is_locked_for_fork;
static _Thread_local unsigned holds;

/* A holder may wait for a lock that another library's handler has taken, so this gives up. */
static void before_fork(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    is_locked_for_fork = pthread_rwlock_timedwrlock(&lock, &deadline) == 0;
}

static void in_parent(void)
{
    if (is_locked_for_fork)
        pthread_rwlock_unlock(&lock);
}

static void in_child(void)
{
    vbi_forks++;
    for (int word = 0; word < words_used; word++)
        for (uint64_t bits = atomic_exchange(&fds[word], 0); bits; bits &= bits - 1)
            close(word * WORD_BITS + __builtin_ctzll(bits));
    in_parent();
    pthread_rwlock_init(&lock, NULL); /* Any readers were threads that the child lacks. */
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

void vbi_fork_hold(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    if (holds++ == 0)
        pthread_rwlock_rdlock(&lock);
}

void vbi_fork_release(void)
{
    if (--holds == 0)
        pthread_rwlock_unlock(&lock);
}

void vbi_fd_add(int fd)
{
    if (fd < 0 || fd >= FDS_MAX)
        return;
    int word = fd / WORD_BITS;
    fds[word] |= (uint64_t)1 << fd % WORD_BITS;
    int used = words_used;
    while (used <= word && !atomic_compare_exchange_weak(&words_used, &used, word + 1))
        continue;
}

void vbi_fd_remove(int fd)
{
    if (fd >= 0 && fd < FDS_MAX)
        fds[fd / WORD_BITS] &= ~((uint64_t)1 << fd % WORD_BITS);
}

int vbi_fd_opened(int fd)
{
    vbi_fd_add(fd);
    vbi_fork_release();
    return fd;
}

void vbi_fd_close(int fd)
{
    if (fd < 0)
        return;
    int before = errno;
    vbi_fork_hold();
    vbi_fd_remove(fd);
    close(fd);
    vbi_fork_release();
    errno = before;
}
