/*
 * Direct system calls, which are not cancellation points and cannot be interposed. Do not mix them
 * with libc's on one descriptor: ThreadSanitizer would miss the close and report a race.
 */
#ifndef FABRIC_BASE_RAW_H
#define FABRIC_BASE_RAW_H

#include <fcntl.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int raw_open(const char *path, int flags)
{
    return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0);
}

static inline long raw_read(int fd, void *bytes, size_t size)
{
    return syscall(SYS_read, fd, bytes, size);
}

static inline long raw_write(int fd, const void *bytes, size_t size)
{
    return syscall(SYS_write, fd, bytes, size);
}

static inline void raw_close(int fd)
{
    syscall(SYS_close, fd);
}

/* The value of an integer socket option, or 0 on failure. */
static inline int raw_socket_option(int fd, int level, int name)
{
    int value = 0;
    syscall(SYS_getsockopt, fd, level, name, &value, &(socklen_t){sizeof value});
    return value;
}

#endif
