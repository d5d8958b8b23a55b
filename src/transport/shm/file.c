#include "transport/shm/file.h"

#include "base/fork.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

int vbi_shm_file_create(const char *name, size_t len, int *fd, void **mapped)
{
    struct rlimit file_limit = {0};
    getrlimit(RLIMIT_FSIZE, &file_limit);
    if (file_limit.rlim_cur < len) /* Growing past it would raise SIGXFSZ. */
        return vbi_fail(VB_ELIMIT, "memory",
                        "shared memory needs files of %zu KiB; raise `ulimit -f`",
                        len / VBI_KIB + 1);
    *fd = VBI_FD_OPEN(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (*fd < 0 || ftruncate(*fd, (off_t)len) ||
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ||
        !(*mapped = vbi_shm_file_map(*fd, 0, len))) {
        vbi_fd_close(*fd);
        *fd = -1;
        return vbi_fail_errno(errno, "cannot make shared memory");
    }
    return 0;
}

/* An access beyond the end of a file raises SIGBUS. */
static bool keeps_bytes(int fd, uint64_t offset, uint64_t len)
{
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && seals & F_SEAL_SHRINK && !fstat(fd, &status) &&
           len <= (uint64_t)status.st_size && offset <= (uint64_t)status.st_size - len;
}

void *vbi_shm_file_map(int fd, uint64_t offset, uint64_t len)
{
    if (!keeps_bytes(fd, offset, len)) {
        errno = EPROTO;
        return NULL;
    }
    vbi_fork_hold();
    void *mapped = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    if (mapped != MAP_FAILED) {
        madvise(mapped, len, MADV_DONTFORK);
        madvise(mapped, len, MADV_DONTDUMP); /* A dump would allocate every unused page. */
    }
    vbi_fork_release();
    return mapped == MAP_FAILED ? NULL : mapped;
}

void vbi_shm_file_unmap(void *mapped, size_t len)
{
    if (mapped)
        munmap(mapped, len);
}
