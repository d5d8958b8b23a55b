/* The calls that take a path: those inside a view (views.h) go there, and rdma_cm's opens a
 * channel. */
#include "cm/device_file.h"
#include "host/host.h"
#include "host/views.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Each definition has a parameter named `path`. */
#define REDIRECT(type, name, parameters, ...) \
    MODEL_EXPORT type name parameters         \
    {                                         \
        char buffer[PATH_MAX];                \
        path = view_redirect(path, buffer);   \
        return REAL(name)(__VA_ARGS__);       \
    }

#define OPEN_BODY(name, ...)                                \
    char buffer[PATH_MAX];                                  \
    if (view_covers(path) && !strcmp(path, CM_DEVICE_FILE)) \
        return cm_open_device_file(flags);                  \
    path = view_redirect(path, buffer);                     \
    return REAL(name)(__VA_ARGS__)

#define OPEN(name, parameters, ...)                                 \
    MODEL_EXPORT int name parameters                                \
    {                                                               \
        va_list args;                                               \
        va_start(args, flags);                                      \
        mode_t mode = takes_mode(flags) ? va_arg(args, mode_t) : 0; \
        va_end(args);                                               \
        OPEN_BODY(name, __VA_ARGS__, mode);                         \
    }

/* What _FORTIFY_SOURCE makes of a call with no mode. */
#define OPEN_FORTIFIED(name, parameters, ...) \
    int name parameters;                      \
    MODEL_EXPORT int name parameters          \
    {                                         \
        OPEN_BODY(name, __VA_ARGS__);         \
    }

static bool takes_mode(int flags)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
}

typedef int filter(const struct dirent *);
typedef int order(const struct dirent **, const struct dirent **);
typedef int filter64(const struct dirent64 *);
typedef int order64(const struct dirent64 **, const struct dirent64 **);

/* clang-format off */
OPEN(open, (const char *path, int flags, ...), path, flags)
OPEN(open64, (const char *path, int flags, ...), path, flags)
OPEN(openat, (int at, const char *path, int flags, ...), at, path, flags)
OPEN(openat64, (int at, const char *path, int flags, ...), at, path, flags)
OPEN_FORTIFIED(__open_2, (const char *path, int flags), path, flags)
OPEN_FORTIFIED(__open64_2, (const char *path, int flags), path, flags)
OPEN_FORTIFIED(__openat_2, (int at, const char *path, int flags), at, path, flags)
OPEN_FORTIFIED(__openat64_2, (int at, const char *path, int flags), at, path, flags)

REDIRECT(FILE *, fopen, (const char *path, const char *mode), path, mode)
REDIRECT(FILE *, fopen64, (const char *path, const char *mode), path, mode)
REDIRECT(DIR *, opendir, (const char *path), path)
REDIRECT(int, scandir, (const char *path, struct dirent ***list, filter *keep, order *sort),
         path, list, keep, sort)
REDIRECT(int, scandir64, (const char *path, struct dirent64 ***list, filter64 *keep, order64 *sort),
         path, list, keep, sort)
REDIRECT(int, chdir, (const char *path), path)
REDIRECT(int, access, (const char *path, int mode), path, mode)
REDIRECT(int, eaccess, (const char *path, int mode), path, mode)
REDIRECT(int, euidaccess, (const char *path, int mode), path, mode)
REDIRECT(int, faccessat, (int at, const char *path, int mode, int flags), at, path, mode, flags)
REDIRECT(int, stat, (const char *path, struct stat *out), path, out)
REDIRECT(int, stat64, (const char *path, struct stat64 *out), path, out)
REDIRECT(int, lstat, (const char *path, struct stat *out), path, out)
REDIRECT(int, lstat64, (const char *path, struct stat64 *out), path, out)
REDIRECT(int, fstatat, (int at, const char *path, struct stat *out, int flags),
         at, path, out, flags)
REDIRECT(int, fstatat64, (int at, const char *path, struct stat64 *out, int flags),
         at, path, out, flags)
REDIRECT(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *out),
         at, path, flags, mask, out)
REDIRECT(ssize_t, readlink, (const char *path, char *out, size_t size), path, out, size)
REDIRECT(ssize_t, readlinkat, (int at, const char *path, char *out, size_t size),
         at, path, out, size)
REDIRECT(ssize_t, getxattr, (const char *path, const char *name, void *out, size_t size),
         path, name, out, size)
REDIRECT(ssize_t, lgetxattr, (const char *path, const char *name, void *out, size_t size),
         path, name, out, size)
/* clang-format on */

static void *open_directory(const char *path)
{
    return opendir(path);
}

static struct dirent *read_directory(void *directory)
{
    return readdir(directory);
}

static void close_directory(void *directory)
{
    closedir(directory);
}

/* libc's glob() would bypass the calls above. */
MODEL_EXPORT int glob(const char *pattern, int flags, int (*on_error)(const char *, int),
                      glob_t *found)
{
    if (!(flags & GLOB_ALTDIRFUNC) && view_covers(pattern)) {
        flags |= GLOB_ALTDIRFUNC;
        found->gl_opendir = open_directory;
        found->gl_readdir = read_directory;
        found->gl_closedir = close_directory;
        found->gl_stat = stat;
        found->gl_lstat = lstat;
    }
    return REAL(glob)(pattern, flags, on_error, found);
}
