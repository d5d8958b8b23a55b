/*
 * The kernel regenerates a sysfs file whenever it is read from the start, so a monitor may keep a
 * counter open. Here, seeking to the start reopens the current file on the same descriptor.
 */
#include "libc/rereading.h"

#include "base/raw.h"
#include "base/scratch.h"
#include "host/host.h"
#include "host/lookup.h"
#include "host/views.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    HINTS = 4096
};

_Noreturn void __chk_fail(void);
ssize_t __pread_chk(int fd, void *bytes, size_t size, off_t offset, size_t room);
ssize_t __pread64_chk(int fd, void *bytes, size_t size, off_t offset, size_t room);

/* Descriptors that may be open in a view. Seeks on others skip the check. */
static _Atomic bool hints[HINTS];

int rereading_note(int fd)
{
    if (fd >= 0)
        hints[fd % HINTS] = true;
    return fd;
}

static bool open_anew(int fd)
{
    static const char replaced[] = " (deleted)";
    SCRATCH_PATH(name);
    SCRATCH_PATH(buffer);
    struct stat status;
    if (!lookup_name(fd, name) || !view_containing(name) || fstat(fd, &status) ||
        !S_ISREG(status.st_mode))
        return false;
    char *suffix = strstr(name, replaced);
    if (suffix)
        *suffix = '\0';
    int fresh = raw_open(lookup_path(AT_FDCWD, name, true, buffer), O_RDONLY);
    if (fresh < 0)
        return true;
    syscall(SYS_lseek, fresh, syscall(SYS_lseek, fd, 0L, SEEK_CUR), SEEK_SET);
    syscall(SYS_dup3, fresh, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
    raw_close(fresh);
    return true;
}

/* Returns whether @fd is a file of a view. */
static bool refresh(int fd)
{
    if (fd < 0 || !hints[fd % HINTS])
        return false;
    int saved = errno;
    bool is_in_view = open_anew(fd);
    if (!is_in_view && fd < HINTS)
        hints[fd] = false;
    errno = saved;
    return is_in_view;
}

MODEL_EXPORT ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    if (offset == 0)
        refresh(fd);
    return REAL(pread)(fd, bytes, size, offset);
}

MODEL_EXPORT ssize_t pread64(int fd, void *bytes, size_t size, off64_t offset)
{
    return pread(fd, bytes, size, offset);
}

MODEL_EXPORT ssize_t __pread_chk(int fd, void *bytes, size_t size, off_t offset, size_t room)
{
    if (size > room)
        __chk_fail();
    return pread(fd, bytes, size, offset);
}

MODEL_EXPORT ssize_t __pread64_chk(int fd, void *bytes, size_t size, off_t offset, size_t room)
{
    return __pread_chk(fd, bytes, size, offset, room);
}

MODEL_EXPORT off_t lseek(int fd, off_t offset, int whence)
{
    if (offset == 0 && whence == SEEK_SET)
        refresh(fd);
    return REAL(lseek)(fd, offset, whence);
}

MODEL_EXPORT off64_t lseek64(int fd, off64_t offset, int whence)
{
    return lseek(fd, offset, whence);
}

/* Flushing drops what the stream has read ahead. */
static void refresh_stream(FILE *stream)
{
    int saved = errno;
    if (refresh(fileno(stream)))
        fflush(stream);
    errno = saved;
}

MODEL_EXPORT void rewind(FILE *stream)
{
    refresh_stream(stream);
    REAL(rewind)(stream);
}

MODEL_EXPORT int fseek(FILE *stream, long offset, int whence)
{
    if (offset == 0 && whence == SEEK_SET)
        refresh_stream(stream);
    return REAL(fseek)(stream, offset, whence);
}

MODEL_EXPORT int fseeko(FILE *stream, off_t offset, int whence)
{
    return fseek(stream, offset, whence);
}

MODEL_EXPORT int fseeko64(FILE *stream, off64_t offset, int whence)
{
    return fseek(stream, offset, whence);
}
