/*
 * The calls that take or return a path. A path in a view (host/views.h) is redirected to the tree,
 * and opening rdma_cm's device file makes a channel. Each call has up to four names: plain,
 * large-file, fortified, and that of glibc before 2.33, which conda and pip packages use.
 */
#include "base/scratch.h"
#include "cm/device_file.h"
#include "host/host.h"
#include "host/lookup.h"
#include "host/views.h"
#include "libc/rereading.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

_Noreturn void __chk_fail(void);

/* This also declares the function, for names that libc's headers do not. */
#define DEFINE(type, name, parameters) \
    type name parameters;              \
    MODEL_EXPORT type name parameters

/* Each definition has a parameter named `path`. */
#define REDIRECT(type, name, at, follow, parameters, ...) \
    MODEL_EXPORT type name parameters                     \
    {                                                     \
        SCRATCH_PATH(buffer);                             \
        path = lookup_file(at, path, follow, buffer);     \
        return REAL(name)(__VA_ARGS__);                   \
    }

#define FOLLOWING(type, name, ...) REDIRECT(type, name, AT_FDCWD, true, __VA_ARGS__)
#define NOT_FOLLOWING(type, name, ...) REDIRECT(type, name, AT_FDCWD, false, __VA_ARGS__)
#define RELATIVE(type, name, ...) \
    REDIRECT(type, name, at, !(flags & AT_SYMLINK_NOFOLLOW), __VA_ARGS__)

enum opening {
    OPEN_ELSEWHERE,
    OPEN_IN_VIEW,
    OPEN_CHANNEL,
    OPEN_REFUSED
};

/* Replace *@path by what is to be opened. Nothing in a view can be written, even by root. */
static enum opening prepare_open(int at, const char **path, int flags, char buffer[PATH_MAX])
{
    bool follow = !(flags & O_NOFOLLOW);
    const char *real = lookup_path(at, *path, follow, buffer);
    const char *name = real == *path ? NULL : view_name_of(real);
    if (name && strcmp(name, CM_DEVICE_FILE) == 0 && !(flags & (O_PATH | O_DIRECTORY)))
        return OPEN_CHANNEL;
    *path = name ? lookup_device(real) : real;
    if (!name || *path != real)
        return OPEN_ELSEWHERE;
    if (!(flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)))
        return OPEN_IN_VIEW;
    if (flags & O_CREAT || access(real, F_OK) == 0)
        errno = EACCES;
    return OPEN_REFUSED;
}

#define OPEN_BODY(name, at, ...)                                     \
    SCRATCH_PATH(buffer);                                            \
    enum opening opening = prepare_open(at, &path, flags, buffer);   \
    if (opening == OPEN_CHANNEL)                                     \
        return cm_open_device_file(flags);                           \
    int fd = opening == OPEN_REFUSED ? -1 : REAL(name)(__VA_ARGS__); \
    return opening == OPEN_IN_VIEW ? rereading_note(fd) : fd

#define OPEN(name, at, parameters, ...)                             \
    MODEL_EXPORT int name parameters                                \
    {                                                               \
        va_list args;                                               \
        va_start(args, flags);                                      \
        mode_t mode = takes_mode(flags) ? va_arg(args, mode_t) : 0; \
        va_end(args);                                               \
        OPEN_BODY(name, at, __VA_ARGS__, mode);                     \
    }

/* What _FORTIFY_SOURCE makes of a call with no mode. */
#define OPEN_FORTIFIED(name, at, parameters, ...) \
    DEFINE(int, name, parameters)                 \
    {                                             \
        OPEN_BODY(name, at, __VA_ARGS__);         \
    }

#define OPEN_STREAM(name, parameters, ...)                                            \
    MODEL_EXPORT FILE *name parameters                                                \
    {                                                                                 \
        SCRATCH_PATH(buffer);                                                         \
        enum opening opening = prepare_open(AT_FDCWD, &path, flags_of(mode), buffer); \
        FILE *opened = opening == OPEN_REFUSED ? NULL : REAL(name)(__VA_ARGS__);      \
        if (opened && opening == OPEN_IN_VIEW)                                        \
            rereading_note(fileno(opened));                                           \
        return opened;                                                                \
    }

/* A 64-bit machine has one layout of struct stat, so the version is ignored. */
#define OLD_STAT(name, today, status)                                      \
    DEFINE(int, name, (int version, const char *path, struct status *out)) \
    {                                                                      \
        (void)version;                                                     \
        return today(path, out);                                           \
    }

#define OLD_FSTAT(name, today, status)                           \
    DEFINE(int, name, (int version, int fd, struct status *out)) \
    {                                                            \
        (void)version;                                           \
        return today(fd, out);                                   \
    }

#define OLD_FSTATAT(name, today, status)                                                      \
    DEFINE(int, name, (int version, int at, const char *path, struct status *out, int flags)) \
    {                                                                                         \
        (void)version;                                                                        \
        return today(at, path, out, flags);                                                   \
    }

static bool takes_mode(int flags)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
}

/* Flags for prepare_open(). O_PATH keeps it from making an rdma_cm channel for a stream. */
static int flags_of(const char *mode)
{
    return O_PATH | (mode[0] != 'r' ? O_CREAT : 0) | (strchr(mode, '+') ? O_RDWR : 0);
}

/* clang-format off */
OPEN(open, AT_FDCWD, (const char *path, int flags, ...), path, flags)
OPEN(open64, AT_FDCWD, (const char *path, int flags, ...), path, flags)
OPEN(openat, at, (int at, const char *path, int flags, ...), at, path, flags)
OPEN(openat64, at, (int at, const char *path, int flags, ...), at, path, flags)
OPEN_FORTIFIED(__open_2, AT_FDCWD, (const char *path, int flags), path, flags)
OPEN_FORTIFIED(__open64_2, AT_FDCWD, (const char *path, int flags), path, flags)
OPEN_FORTIFIED(__openat_2, at, (int at, const char *path, int flags), at, path, flags)
OPEN_FORTIFIED(__openat64_2, at, (int at, const char *path, int flags), at, path, flags)
OPEN_STREAM(fopen, (const char *path, const char *mode), path, mode)
OPEN_STREAM(fopen64, (const char *path, const char *mode), path, mode)
OPEN_STREAM(freopen, (const char *path, const char *mode, FILE *file), path, mode, file)
OPEN_STREAM(freopen64, (const char *path, const char *mode, FILE *file), path, mode, file)

FOLLOWING(int, chdir, (const char *path), path)
FOLLOWING(int, access, (const char *path, int mode), path, mode)
FOLLOWING(int, eaccess, (const char *path, int mode), path, mode)
FOLLOWING(int, euidaccess, (const char *path, int mode), path, mode)
RELATIVE(int, faccessat, (int at, const char *path, int mode, int flags), at, path, mode, flags)
FOLLOWING(int, stat, (const char *path, struct stat *out), path, out)
FOLLOWING(int, stat64, (const char *path, struct stat64 *out), path, out)
NOT_FOLLOWING(int, lstat, (const char *path, struct stat *out), path, out)
NOT_FOLLOWING(int, lstat64, (const char *path, struct stat64 *out), path, out)
RELATIVE(int, fstatat, (int at, const char *path, struct stat *out, int flags),
         at, path, out, flags)
RELATIVE(int, fstatat64, (int at, const char *path, struct stat64 *out, int flags),
         at, path, out, flags)
RELATIVE(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *out),
         at, path, flags, mask, out)
FOLLOWING(int, statfs, (const char *path, struct statfs *out), path, out)
FOLLOWING(int, statfs64, (const char *path, struct statfs64 *out), path, out)
FOLLOWING(int, statvfs, (const char *path, struct statvfs *out), path, out)
FOLLOWING(int, statvfs64, (const char *path, struct statvfs64 *out), path, out)
FOLLOWING(long, pathconf, (const char *path, int name), path, name)
FOLLOWING(ssize_t, getxattr, (const char *path, const char *name, void *out, size_t size),
          path, name, out, size)
NOT_FOLLOWING(ssize_t, lgetxattr, (const char *path, const char *name, void *out, size_t size),
              path, name, out, size)
FOLLOWING(ssize_t, listxattr, (const char *path, char *out, size_t size), path, out, size)
NOT_FOLLOWING(ssize_t, llistxattr, (const char *path, char *out, size_t size), path, out, size)

OLD_STAT(__xstat, stat, stat)
OLD_STAT(__xstat64, stat64, stat64)
OLD_STAT(__lxstat, lstat, stat)
OLD_STAT(__lxstat64, lstat64, stat64)
OLD_FSTAT(__fxstat, fstat, stat)
OLD_FSTAT(__fxstat64, fstat64, stat64)
OLD_FSTATAT(__fxstatat, fstatat, stat)
OLD_FSTATAT(__fxstatat64, fstatat64, stat64)
/* clang-format on */

/* A link in /proc may name something open in a view. */
MODEL_EXPORT ssize_t readlinkat(int at, const char *path, char *out, size_t size)
{
    SCRATCH_PATH(buffer);
    SCRATCH_PATH(target);
    path = lookup_file(at, path, false, buffer);
    ssize_t length = REAL(readlinkat)(at, path, out, size);
    if (length <= 0 || out[0] != '/' || !lookup_has_entered())
        return length;
    ssize_t whole = REAL(readlinkat)(at, path, target, PATH_MAX - 1);
    target[whole < 0 ? 0 : whole] = '\0';
    lookup_hide_tree(target);
    if (whole < 0 || strlen(target) == (size_t)whole)
        return length;
    length = strnlen(target, size);
    memset(out, 0, (size_t)whole < size ? (size_t)whole : size); /* some callers count on zeros */
    memcpy(out, target, length);
    return length;
}

MODEL_EXPORT ssize_t readlink(const char *path, char *out, size_t size)
{
    return readlinkat(AT_FDCWD, path, out, size);
}

DEFINE(ssize_t, __readlinkat_chk, (int at, const char *path, char *out, size_t size, size_t room))
{
    if (size > room)
        __chk_fail();
    return readlinkat(at, path, out, size);
}

DEFINE(ssize_t, __readlink_chk, (const char *path, char *out, size_t size, size_t room))
{
    return __readlinkat_chk(AT_FDCWD, path, out, size, room);
}

MODEL_EXPORT char *realpath(const char *path, char *out)
{
    SCRATCH_PATH(buffer);
    SCRATCH_PATH(own);
    const char *real = lookup_path(AT_FDCWD, path, true, buffer);
    const char *name = real == path ? NULL : view_name_of(real);
    if (!name) {
        /* Before glibc 2.36, dlsym() finds the version that refuses NULL. */
        char *found = REAL(realpath)(real, out ? out : own);
        return found == own ? strdup(own) : found;
    }
    if (access(real, F_OK))
        return NULL;
    return out ? memcpy(out, name, strlen(name) + 1) : strdup(name);
}

MODEL_EXPORT char *canonicalize_file_name(const char *path)
{
    return realpath(path, NULL);
}

DEFINE(char *, __realpath_chk, (const char *path, char *out, size_t room))
{
    if (room < PATH_MAX)
        __chk_fail();
    return realpath(path, out);
}

MODEL_EXPORT char *getcwd(char *out, size_t size)
{
    SCRATCH_PATH(buffer);
    const char *name = lookup_has_entered() ? lookup_name(AT_FDCWD, buffer) : NULL;
    if (!name || !lookup_is_in_tree(name) || (out && !size))
        return REAL(getcwd)(out, size);
    size_t needed = strlen(name) + 1;
    if (size && size < needed) {
        errno = ERANGE;
        return NULL;
    }
    if (!out)
        out = malloc(size ? size : needed);
    return out ? memcpy(out, name, needed) : NULL;
}

DEFINE(char *, __getcwd_chk, (char *out, size_t size, size_t room))
{
    if (size > room)
        __chk_fail();
    return getcwd(out, size);
}

MODEL_EXPORT char *get_current_dir_name(void)
{
    char *path = REAL(get_current_dir_name)();
    if (path)
        lookup_hide_tree(path);
    return path;
}
