/*
 * The calls that change a directory or a file's mode. In a view (views.h) they fail as they do in
 * sysfs for a user who is not root.
 */
#include "base/scratch.h"
#include "host/host.h"
#include "host/lookup.h"
#include "host/views.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum change {
    CREATES,
    REMOVES,
    WRITES, /* whether or not the file exists */
    SETS_MODE
};

/* Returns true with errno set, or else replaces *@path by the real path. */
static bool is_refused(int at, const char **path, enum change change, char buffer[PATH_MAX])
{
    const char *given = *path;
    *path = lookup_path(at, given, change == SETS_MODE, buffer);
    if (*path == given || !view_name_of(*path))
        return false;
    bool exists = syscall(SYS_faccessat, AT_FDCWD, *path, F_OK) == 0 ||
                  syscall(SYS_readlinkat, AT_FDCWD, *path, &(char){0}, 1) > 0;
    if (change == CREATES || change == WRITES)
        errno = exists && change == CREATES ? EEXIST : EACCES;
    else if (exists)
        errno = change == REMOVES ? EACCES : EPERM;
    else
        errno = ENOENT;
    return true;
}

/* Each definition has a parameter named `path`. */
#define GUARD(name, at, change, parameters, ...)                                     \
    MODEL_EXPORT int name parameters                                                 \
    {                                                                                \
        SCRATCH_PATH(buffer);                                                        \
        return is_refused(at, &path, change, buffer) ? -1 : REAL(name)(__VA_ARGS__); \
    }

/* And these have one named `old` too. */
#define GUARD_BOTH(name, old_at, at, change, parameters, ...) \
    MODEL_EXPORT int name parameters                          \
    {                                                         \
        SCRATCH_PATH(old_buffer);                             \
        SCRATCH_PATH(buffer);                                 \
        if (is_refused(old_at, &old, REMOVES, old_buffer) ||  \
            is_refused(at, &path, change, buffer))            \
            return -1;                                        \
        return REAL(name)(__VA_ARGS__);                       \
    }

/* libc writes the name into the caller's own pattern. */
#define GUARD_PATTERN(name, parameters, ...)                                               \
    MODEL_EXPORT int name parameters                                                       \
    {                                                                                      \
        SCRATCH_PATH(buffer);                                                              \
        const char *path = pattern;                                                        \
        return is_refused(AT_FDCWD, &path, WRITES, buffer) ? -1 : REAL(name)(__VA_ARGS__); \
    }

/* clang-format off */
GUARD(mkdir, AT_FDCWD, CREATES, (const char *path, mode_t mode), path, mode)
GUARD(mkdirat, at, CREATES, (int at, const char *path, mode_t mode), at, path, mode)
GUARD(mkfifo, AT_FDCWD, CREATES, (const char *path, mode_t mode), path, mode)
GUARD(mkfifoat, at, CREATES, (int at, const char *path, mode_t mode), at, path, mode)
GUARD(symlink, AT_FDCWD, CREATES, (const char *target, const char *path), target, path)
GUARD(symlinkat, at, CREATES, (const char *target, int at, const char *path), target, at, path)
GUARD(unlink, AT_FDCWD, REMOVES, (const char *path), path)
GUARD(unlinkat, at, REMOVES, (int at, const char *path, int flags), at, path, flags)
GUARD(rmdir, AT_FDCWD, REMOVES, (const char *path), path)
GUARD(remove, AT_FDCWD, REMOVES, (const char *path), path)
GUARD(creat, AT_FDCWD, WRITES, (const char *path, mode_t mode), path, mode)
GUARD(creat64, AT_FDCWD, WRITES, (const char *path, mode_t mode), path, mode)
GUARD(chmod, AT_FDCWD, SETS_MODE, (const char *path, mode_t mode), path, mode)
GUARD(fchmodat, at, SETS_MODE, (int at, const char *path, mode_t mode, int flags),
      at, path, mode, flags)
GUARD(chown, AT_FDCWD, SETS_MODE, (const char *path, uid_t user, gid_t group), path, user, group)
GUARD(fchownat, at, SETS_MODE, (int at, const char *path, uid_t user, gid_t group, int flags),
      at, path, user, group, flags)
GUARD_BOTH(link, AT_FDCWD, AT_FDCWD, CREATES, (const char *old, const char *path), old, path)
GUARD_BOTH(linkat, old_at, at, CREATES,
           (int old_at, const char *old, int at, const char *path, int flags),
           old_at, old, at, path, flags)
GUARD_BOTH(rename, AT_FDCWD, AT_FDCWD, WRITES, (const char *old, const char *path), old, path)
GUARD_BOTH(renameat, old_at, at, WRITES, (int old_at, const char *old, int at, const char *path),
           old_at, old, at, path)
GUARD_BOTH(renameat2, old_at, at, WRITES,
           (int old_at, const char *old, int at, const char *path, unsigned flags),
           old_at, old, at, path, flags)
GUARD_PATTERN(mkstemp, (char *pattern), pattern)
GUARD_PATTERN(mkstemp64, (char *pattern), pattern)
GUARD_PATTERN(mkostemp, (char *pattern, int flags), pattern, flags)
GUARD_PATTERN(mkostemp64, (char *pattern, int flags), pattern, flags)
/* clang-format on */
