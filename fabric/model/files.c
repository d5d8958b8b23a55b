#include "model/files.h"

#include "base/scratch.h"
#include "model/environment.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

void model_file_path(model_id owner, const char *name, char path[PATH_MAX])
{
    if (owner)
        snprintf(path, PATH_MAX, "%s/process.%x/%s", model_directory(), owner, name);
    else
        snprintf(path, PATH_MAX, "%s/%s", model_directory(), name);
}

int model_file_open(model_id owner, const char *name, int flags)
{
    SCRATCH_PATH(path);
    model_file_path(owner, name, path);
    return open(path, flags | O_CLOEXEC | O_NOFOLLOW, 0600);
}

int model_grow_file(int fd, size_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || size <= limit.rlim_cur)
        return ftruncate(fd, size);
    errno = EFBIG;
    return -1;
}

static void *map_open_file(int fd, size_t size, bool create)
{
    struct stat status;
    if (fstat(fd, &status))
        return NULL;
    if ((size_t)status.st_size < size) {
        errno = ENOENT;
        if (!create || model_grow_file(fd, size))
            return NULL;
    }
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return NULL;
    madvise(start, size, MADV_DONTDUMP); /* a core dump would allocate the whole sparse file */
    return start;
}

void *model_file_map(model_id owner, const char *name, size_t size, bool create)
{
    int fd = model_file_open(owner, name, O_RDWR | (create ? O_CREAT : 0));
    if (fd < 0)
        return NULL;
    void *start = map_open_file(fd, size, create);
    int error = errno;
    close(fd);
    errno = error;
    return start;
}

int model_make_directory(const char *path)
{
    return mkdir(path, 0700) ? -1 : chmod(path, 0700);
}

int model_make_unique_directory(char *path)
{
    return mkdtemp(path) ? chmod(path, 0700) : -1;
}

int model_check_directory(const char *path)
{
    struct stat status;
    if (lstat(path, &status))
        return errno;
    return S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & 077) ? 0
                                                                                            : EPERM;
}

int model_reserve(void *start, size_t size)
{
    size_t slack = (uintptr_t)start % getpagesize();
    /* Before Linux 5.14 this advice gives EINVAL, which is taken as success. */
    if (madvise((char *)start - slack, size + slack, MADV_POPULATE_WRITE) == 0 ||
        (errno != EFAULT && errno != ENOMEM))
        return 0;
    return errno = ENOMEM;
}

static void empty_directory(int parent, const char *name, const char *spared)
{
    /* Raw calls, because the fabric's own would redirect to the current view and refuse. */
    int fd = syscall(SYS_openat, parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        if (fd >= 0)
            close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *child = entry->d_name;
        if (!strcmp(child, ".") || !strcmp(child, "..") || !strcmp(child, spared))
            continue;
        if (syscall(SYS_unlinkat, fd, child, 0) && errno == EISDIR) {
            empty_directory(fd, child, "");
            syscall(SYS_unlinkat, fd, child, AT_REMOVEDIR);
        }
    }
    closedir(directory);
}

void model_empty_directory(const char *path, const char *spared)
{
    empty_directory(AT_FDCWD, path, spared);
}

void model_remove_tree(const char *path)
{
    model_empty_directory(path, "");
    rmdir(path);
}
