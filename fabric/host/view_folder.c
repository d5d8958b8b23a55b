#include "host/view_folder.h"

#include "base/raw.h"
#include "base/scratch.h"
#include "model/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The mode is open, but the fabric's directory keeps other users out. */
int view_make_directory(const char *path)
{
    return mkdir(path, 0755) && errno != EEXIST ? -1 : chmod(path, 0755);
}

static bool join(const struct view_folder *folder, const char *name, char path[PATH_MAX])
{
    *folder->failed |=
        snprintf(path, PATH_MAX, "%s%s/%s", folder->root, folder->path, name) >= PATH_MAX;
    return !*folder->failed;
}

void view_folder(const struct view_folder *parent, struct view_folder *child, const char *name)
{
    SCRATCH_PATH(path);
    *child = *parent;
    *parent->failed = !join(parent, name, path) || view_make_directory(path) ||
                      snprintf(child->path, sizeof child->path, "%s",
                               path + strlen(parent->root)) >= (int)sizeof child->path;
}

void view_link(const struct view_folder *folder, const char *name, const char *format, ...)
{
    SCRATCH_PATH(path);
    SCRATCH_PATH(target);
    va_list args;
    va_start(args, format);
    vsnprintf(target, PATH_MAX, format, args);
    va_end(args);
    *folder->failed = !join(folder, name, path) || symlink(target, path);
}

static bool has_text(const char *path, const char *line)
{
    SCRATCH_PATH(old);
    int fd = raw_open(path, O_RDONLY);
    if (fd < 0)
        return false;
    long length = raw_read(fd, old, PATH_MAX);
    raw_close(fd);
    return (size_t)length == strlen(line) && memcmp(old, line, length) == 0;
}

void view_file(const struct view_folder *folder, const char *name, const char *format, ...)
{
    SCRATCH_PATH(path);
    SCRATCH_PATH(draft);
    SCRATCH_PATH(line);
    va_list args;
    va_start(args, format);
    vsnprintf(line, PATH_MAX - 1, format, args);
    va_end(args);
    ssize_t length = stpcpy(line + strlen(line), "\n") - line;
    if (!join(folder, name, path) || has_text(path, line))
        return;
    /* Write the draft outside the folder, because someone may be listing that. */
    model_file_path(0, "draft.XXXXXX", draft);
    int fd = mkostemp(draft, O_CLOEXEC);
    *folder->failed =
        fd < 0 || write(fd, line, length) != length || fchmod(fd, 0444) || rename(draft, path);
    if (fd >= 0 && *folder->failed)
        unlink(draft);
    if (fd >= 0)
        close(fd);
}
