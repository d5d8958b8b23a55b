#include "base/raw.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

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
