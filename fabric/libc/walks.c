/*
 * ftw(), nftw() and fts, whose internal lookups cannot be replaced. A walk that starts in a view is
 * given the path TREE + MARK + the program's path. Each path that it reports is then shortened to
 * the part after MARK.
 */
#include "base/scratch.h"
#include "host/host.h"
#include "host/lookup.h"
#include "host/sysfs.h"
#include "host/views.h"

#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define MARK "/././././"

static bool is_same_file(const char *one, const char *other)
{
    struct stat first, second;
    return !lstat(one, &first) && !lstat(other, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Where libc must start: @path itself, or what is put in @start. */
static const char *start_of(const char *path, char start[PATH_MAX])
{
    SCRATCH_PATH(buffer);
    SCRATCH_PATH(root);
    SCRATCH_PATH(here);
    const char *real = lookup_path(AT_FDCWD, path, false, buffer);
    const char *name = real == path ? NULL : view_name_of(real);
    if (!name)
        return real == path ? path : memmove(start, real, strlen(real) + 1);
    /* Links may lead to any view. */
    snprintf(root, PATH_MAX, "%.*s", (int)(name - real), real);
    view_prepare_below(root, "/");
    sysfs_refresh_counters(root, NULL);
    const char *base = path[0] == '/' ? "" : lookup_name(AT_FDCWD, here);
    if (base && snprintf(start, PATH_MAX, "%s%s" MARK "%s", root, base, path) < PATH_MAX &&
        is_same_file(start, real))
        return start;
    /* The path leads through directories that the tree lacks. */
    return snprintf(start, PATH_MAX, "%s" MARK "%s", root, name) < PATH_MAX ? start : path;
}

static size_t hidden_length(const char *path)
{
    const char *mark = strstr(path, MARK);
    return mark && view_name_of(path) ? mark + strlen(MARK) - path : 0;
}

typedef int walk_function(const char *, const struct stat *, int);
typedef int walk_function_at(const char *, const struct stat *, int, struct FTW *);

/* The program's callback. It is saved and restored, because a walk may start another. */
static _Thread_local union callback {
    walk_function *plain;
    walk_function_at *with_place;
} callback;

static int report(const char *path, const struct stat *status, int type)
{
    return callback.plain(path + hidden_length(path), status, type);
}

static int report_with_place(const char *path, const struct stat *status, int type,
                             struct FTW *place)
{
    int hidden = hidden_length(path);
    struct FTW shown = {.base = place->base - hidden, .level = place->level};
    return callback.with_place(path + hidden, status, type, &shown);
}

MODEL_EXPORT int ftw(const char *path, walk_function *function, int descriptors)
{
    SCRATCH_PATH(buffer);
    const char *start = start_of(path, buffer);
    if (start == path)
        return REAL(ftw)(path, function, descriptors);
    union callback outer = callback;
    callback.plain = function;
    int result = REAL(ftw)(start, report, descriptors);
    callback = outer;
    return result;
}

MODEL_EXPORT int nftw(const char *path, walk_function_at *function, int descriptors, int flags)
{
    SCRATCH_PATH(buffer);
    const char *start = start_of(path, buffer);
    if (start == path)
        return REAL(nftw)(path, function, descriptors, flags);
    union callback outer = callback;
    callback.with_place = function;
    int result = REAL(nftw)(start, report_with_place, descriptors, flags);
    callback = outer;
    return result;
}

MODEL_EXPORT int ftw64(const char *path, __ftw64_func_t function, int descriptors)
{
    return ftw(path, (walk_function *)function, descriptors);
}

MODEL_EXPORT int nftw64(const char *path, __nftw64_func_t function, int descriptors, int flags)
{
    return nftw(path, (walk_function_at *)function, descriptors, flags);
}

typedef int fts_order(const FTSENT **, const FTSENT **);

MODEL_EXPORT FTS *fts_open(char *const *paths, int options, fts_order *sort)
{
    SCRATCH_PATH(buffer);
    size_t count = 0, copied = 0;
    while (paths[count])
        count++;
    char **starts = calloc(count + 1, sizeof *starts);
    while (starts && copied < count && (starts[copied] = strdup(start_of(paths[copied], buffer))))
        copied++;
    FTS *walk = starts && copied == count ? REAL(fts_open)(starts, options, sort) : NULL;
    while (copied)
        free(starts[--copied]);
    free(starts);
    return walk;
}

/* Point the current entry's path at @offset in the walk's buffer. Undo that before calling libc. */
static void show_from(FTS *walk, size_t offset)
{
    FTSENT *entry = walk->fts_cur;
    entry->fts_pathlen += entry->fts_path - (walk->fts_path + offset);
    entry->fts_path = walk->fts_path + offset;
}

static bool is_cut(const FTS *walk)
{
    const FTSENT *entry = walk->fts_cur;
    return entry && entry->fts_info != FTS_INIT && entry->fts_path != walk->fts_path &&
           entry->fts_path == walk->fts_path + hidden_length(walk->fts_path);
}

MODEL_EXPORT FTSENT *fts_read(FTS *walk)
{
    if (is_cut(walk))
        show_from(walk, 0);
    FTSENT *entry = REAL(fts_read)(walk);
    size_t hidden = entry ? hidden_length(entry->fts_path) : 0;
    if (hidden)
        show_from(walk, hidden);
    return entry;
}

MODEL_EXPORT FTSENT *fts_children(FTS *walk, int options)
{
    bool was_cut = is_cut(walk);
    if (was_cut)
        show_from(walk, 0);
    FTSENT *children = REAL(fts_children)(walk, options);
    if (was_cut)
        show_from(walk, hidden_length(walk->fts_path));
    return children;
}

MODEL_EXPORT FTS64 *fts64_open(char *const *paths, int options,
                               int (*sort)(const FTSENT64 **, const FTSENT64 **))
{
    return (FTS64 *)fts_open(paths, options, (fts_order *)sort);
}

MODEL_EXPORT FTSENT64 *fts64_read(FTS64 *walk)
{
    return (FTSENT64 *)fts_read((FTS *)walk);
}

MODEL_EXPORT FTSENT64 *fts64_children(FTS64 *walk, int options)
{
    return (FTSENT64 *)fts_children((FTS *)walk, options);
}
