#include "device/base.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SECOND = 1000 * MS,
    SPINNING_TURNS = 64,
    YIELDING_TURNS = SPINNING_TURNS + 16
};

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + now.tv_nsec;
}

void back_off(unsigned turn)
{
    _Atomic uint32_t nobody_wakes = 0;
    if (turn < SPINNING_TURNS)
        cpu_relax();
    else if (turn < YIELDING_TURNS)
        sched_yield();
    else
        futex_sleep(&nobody_wakes, 0, smaller((uint64_t)turn * US, MS));
}

void futex_sleep(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns)
{
    struct timespec timeout = {timeout_ns / SECOND, timeout_ns % SECOND};
    syscall(SYS_futex, word, FUTEX_WAIT, expected, timeout_ns == NO_DEADLINE ? NULL : &timeout);
}

void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

int raw_open(const char *path, int flags)
{
    return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0);
}

long raw_read(int fd, void *bytes, size_t size)
{
    return syscall(SYS_read, fd, bytes, size);
}

long raw_write(int fd, const void *bytes, size_t size)
{
    return syscall(SYS_write, fd, bytes, size);
}

void raw_close(int fd)
{
    syscall(SYS_close, fd);
}

COLD void lock_wait(struct lock *lock)
{
    for (unsigned turn = 0; (PEEK(lock->count) & 1) || (atomic_fetch_or(&lock->count, 1) & 1);)
        back_off(turn++);
}
