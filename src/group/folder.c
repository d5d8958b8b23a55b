/* The rendezvous as a directory. A rank's Nth join leaves the file join-N-rank-R there. */
#include "group/job.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    NAME_BYTES = 64
};

struct folder {
    struct vbi_exchange exchange;
    struct vbi_job job;
    int fd;
    atomic_uint join;
};

static const char *file_of(unsigned join, uint32_t rank, char name[NAME_BYTES])
{
    snprintf(name, NAME_BYTES, "join-%u-rank-%u", join, rank);
    return name;
}

/* Written under another name and then linked, so that nobody reads half of it. */
static int publish(struct vbi_exchange *exchange, const struct vbi_job *job, const uint8_t *profile,
                   size_t profile_len)
{
    struct folder *folder = VBI_OWNER(exchange, struct folder, exchange);
    uint8_t entry[VBI_ENTRY_MAX];
    size_t len = vbi_entry_write(job, profile, profile_len, entry);
    char draft[NAME_BYTES], name[NAME_BYTES];
    snprintf(draft, sizeof draft, "draft-%016" PRIx64, vbi_random());
    int fd = openat(folder->fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int err = fd < 0 ? errno : 0;
    errno = ENOSPC; /* for a short write */
    if (!err && write(fd, entry, len) != (ssize_t)len)
        err = errno;
    if (fd >= 0)
        close(fd);
    while (!err &&
           linkat(folder->fd, draft, folder->fd, file_of(++folder->join, job->rank, name), 0))
        err = errno == EEXIST ? 0 : errno;
    unlinkat(folder->fd, draft, 0);
    return err ? vbi_fail_errno(err, "cannot write to the rendezvous %s", job->rendezvous) : 0;
}

static int fetch(struct vbi_directory *directory, uint32_t rank, uint8_t bytes[VBI_PROFILE_MAX])
{
    struct folder *folder = VBI_OWNER(directory, struct folder, exchange.directory);
    char name[NAME_BYTES];
    int fd =
        openat(folder->fd, file_of(folder->join, rank, name), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? VB_EAGAIN
                               : vbi_fail_errno(errno, "cannot read rank %u's profile", rank);
    uint8_t entry[VBI_ENTRY_MAX];
    ssize_t len = read(fd, entry, sizeof entry);
    close(fd);

    struct vbi_reader in = vbi_reader(entry, len > 0 ? (size_t)len : 0);
    return vbi_entry_take(&folder->job, &in, rank, bytes);
}

static void close_folder(struct vbi_directory *directory)
{
    struct folder *folder = VBI_OWNER(directory, struct folder, exchange.directory);
    close(folder->fd);
    free(folder);
}

int vbi_folder_open(struct vbi_job *job, struct vbi_exchange **out)
{
    int fd = open(job->rendezvous, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return vbi_fail_errno(errno, "cannot open the rendezvous directory %s (VERBENA_RENDEZVOUS)",
                              job->rendezvous);
    struct folder *folder = malloc(sizeof *folder);
    if (!folder) {
        close(fd);
        return vbi_no_memory();
    }
    *folder = (struct folder){.exchange = {{fetch, close_folder}, publish}, .job = *job, .fd = fd};
    *out = &folder->exchange;
    return 0;
}
