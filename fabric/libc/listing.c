/*
 * Listing directories. A directory in a view is listed from the tree. A directory of the machine
 * above a view, such as /sys/class, is merged with the entries that only the tree has.
 */
#include "base/scratch.h"
#include "host/host.h"
#include "host/lookup.h"
#include "host/views.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

_Static_assert(sizeof(struct dirent) == sizeof(struct dirent64), "the 64-bit calls are the same");

enum {
    MAX_MERGED = 64 /* open at once; any more list the machine's entries alone */
};

static struct merged {
    DIR *_Atomic machine;
    DIR *tree;
} merged[MAX_MERGED];
static _Atomic unsigned merged_used; /* no slot past these has ever been taken */

static struct merged *find_merged(DIR *directory)
{
    for (unsigned i = 0; i < merged_used; i++)
        if (merged[i].machine == directory)
            return &merged[i];
    return NULL;
}

static struct merged *take_slot(DIR *directory)
{
    for (unsigned i = 0; i < MAX_MERGED; i++) {
        DIR *none = NULL;
        if (!atomic_compare_exchange_strong(&merged[i].machine, &none, directory))
            continue;
        for (unsigned used = merged_used; used <= i;)
            atomic_compare_exchange_weak(&merged_used, &used, i + 1);
        return &merged[i];
    }
    return NULL;
}

/* Whether @directory needs merging; @path is then its counterpart in the tree. */
static bool find_counterpart(DIR *directory, char path[PATH_MAX])
{
    SCRATCH_PATH(buffer);
    const char *name = lookup_name(dirfd(directory), buffer);
    if (!name || !name[1] || !view_is_below(name) || lookup_is_in_tree(name) || model_attach())
        return false;
    size_t used = view_tree(path);
    view_prepare_below(path, name);
    snprintf(path + used, PATH_MAX - used, "%s", name);
    return true;
}

static DIR *merge(DIR *directory)
{
    SCRATCH_PATH(path);
    int saved = errno;
    struct merged *slot =
        directory && find_counterpart(directory, path) ? take_slot(directory) : NULL;
    if (slot && !(slot->tree = REAL(opendir)(path)))
        slot->machine = NULL;
    errno = saved;
    return directory;
}

MODEL_EXPORT DIR *opendir(const char *path)
{
    SCRATCH_PATH(buffer);
    return merge(REAL(opendir)(lookup_file(AT_FDCWD, path, true, buffer)));
}

MODEL_EXPORT DIR *fdopendir(int fd)
{
    return merge(REAL(fdopendir)(fd));
}

MODEL_EXPORT int closedir(DIR *directory)
{
    DIR *given = directory;
    __asm__("" : "+r"(given)); /* libc declares that it is not NULL, but accepts NULL */
    struct merged *slot = given ? find_merged(given) : NULL;
    if (slot) {
        REAL(closedir)(slot->tree);
        slot->machine = NULL;
    }
    return REAL(closedir)(directory);
}

MODEL_EXPORT void rewinddir(DIR *directory)
{
    struct merged *slot = find_merged(directory);
    if (slot)
        REAL(rewinddir)(slot->tree);
    REAL(rewinddir)(directory);
}

static struct dirent *next_of_tree(const struct merged *slot)
{
    struct dirent *entry;
    int saved = errno;
    while ((entry = REAL(readdir)(slot->tree)) &&
           syscall(SYS_faccessat, dirfd(slot->machine), entry->d_name, F_OK) == 0)
        continue;
    errno = saved;
    return entry;
}

MODEL_EXPORT struct dirent *readdir(DIR *directory)
{
    struct merged *slot = find_merged(directory);
    struct dirent *entry = slot ? next_of_tree(slot) : NULL;
    return entry ? entry : REAL(readdir)(directory);
}

MODEL_EXPORT struct dirent64 *readdir64(DIR *directory)
{
    return (struct dirent64 *)readdir(directory);
}

/* libc's scandir() and glob() would bypass the calls above. */

typedef int filter(const struct dirent *);
typedef int order(const struct dirent **, const struct dirent **);
typedef int filter64(const struct dirent64 *);
typedef int order64(const struct dirent64 **, const struct dirent64 **);

static int compare(const void *one, const void *other, void *sort)
{
    return (*(order **)sort)((const struct dirent **)one, (const struct dirent **)other);
}

/* Returns the new count, or -1 having freed the list. */
static int add_copy(struct dirent ***list, int count, const struct dirent *entry)
{
    struct dirent **longer = reallocarray(*list, count + 1, sizeof(struct dirent *));
    if (longer)
        *list = longer;
    if (longer && (longer[count] = malloc(entry->d_reclen))) {
        memcpy(longer[count], entry, entry->d_reclen);
        return count + 1;
    }
    while (count--)
        free((*list)[count]);
    free(*list);
    return -1;
}

static int scan_merged(DIR *directory, struct dirent ***out, filter *keep, order *sort)
{
    struct dirent **list = NULL;
    int count = 0;
    for (const struct dirent *entry; count >= 0 && (entry = readdir(directory));)
        if (!keep || keep(entry))
            count = add_copy(&list, count, entry);
    if (count > 0 && sort)
        qsort_r(list, count, sizeof(struct dirent *), compare, &sort);
    if (count >= 0)
        *out = list;
    return count;
}

MODEL_EXPORT int scandirat(int at, const char *path, struct dirent ***list, filter *keep,
                           order *sort)
{
    SCRATCH_PATH(buffer);
    path = lookup_file(at, path, true, buffer);
    int fd = REAL(openat)(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        if (fd >= 0)
            close(fd);
        return -1;
    }
    int count = find_merged(directory) ? scan_merged(directory, list, keep, sort)
                                       : REAL(scandirat)(fd, ".", list, keep, sort);
    closedir(directory);
    return count;
}

MODEL_EXPORT int scandir(const char *path, struct dirent ***list, filter *keep, order *sort)
{
    return scandirat(AT_FDCWD, path, list, keep, sort);
}

MODEL_EXPORT int scandirat64(int at, const char *path, struct dirent64 ***list, filter64 *keep,
                             order64 *sort)
{
    return scandirat(at, path, (struct dirent ***)list, (filter *)keep, (order *)sort);
}

MODEL_EXPORT int scandir64(const char *path, struct dirent64 ***list, filter64 *keep, order64 *sort)
{
    return scandirat64(AT_FDCWD, path, list, keep, sort);
}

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

MODEL_EXPORT int glob(const char *pattern, int flags, int (*on_error)(const char *, int),
                      glob_t *found)
{
    if (flags & GLOB_ALTDIRFUNC)
        return REAL(glob)(pattern, flags, on_error, found);
    found->gl_opendir = open_directory;
    found->gl_readdir = read_directory;
    found->gl_closedir = close_directory;
    found->gl_stat = stat;
    found->gl_lstat = lstat;
    int result = REAL(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
    if (result == 0)
        found->gl_flags &= ~GLOB_ALTDIRFUNC;
    return result;
}

MODEL_EXPORT int glob64(const char *pattern, int flags, int (*on_error)(const char *, int),
                        glob64_t *found)
{
    return glob(pattern, flags, on_error, (glob_t *)found);
}
