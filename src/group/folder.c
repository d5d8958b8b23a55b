/*
 * The rendezvous as a directory, which may serve one job after another.
 *
 * A rank takes its place in the first round N that has one free, as the file join-N-rank-R. The
 * first to come opens the round with the link join-N, whose text is the job's size. Its ranks
 * renew the link's time for as long as others may still come. A round whose link has grown old is
 * what is left of a job whose other ranks never came.
 */
#include "group/rank_lock.h"

#include "base/fork.h"

#include <fcntl.h>
#include <sys/stat.h>

#define OPEN_MIN_NS (60000 * VBI_MS)
enum {
    NAME_BYTES = 64,
    RENEWERS = 8 /* ranks that renew the round in each period, on average */
};

struct folder {
    struct vbi_exchange exchange;
    struct vbi_job job;
    int fd;
    atomic_uint join;
    struct vbi_rank_lock *lock;
    bool has_opened_round;
    struct vbi_loop *loop;
    struct vbi_timer renewal;
    int64_t renews_until;
};

static const char *link_of(unsigned join, char name[NAME_BYTES])
{
    snprintf(name, NAME_BYTES, "join-%u", join);
    return name;
}

static const char *file_of(unsigned join, uint32_t rank, char name[NAME_BYTES])
{
    snprintf(name, NAME_BYTES, "join-%u-rank-%u", join, rank);
    return name;
}

/* Both times are the file system's, so the hosts' clocks need not agree. */
static bool admits(struct folder *folder, unsigned join, time_t now)
{
    char name[NAME_BYTES], size[NAME_BYTES];
    struct stat status;
    snprintf(size, sizeof size, "%u", folder->job.size);
    folder->has_opened_round = symlinkat(size, folder->fd, link_of(join, name)) == 0;
    if (folder->has_opened_round || fstatat(folder->fd, name, &status, AT_SYMLINK_NOFOLLOW))
        return true;
    ssize_t len = readlinkat(folder->fd, name, size, sizeof size - 1);
    size[VBI_MAX(len, 0)] = '\0';
    return folder->job.rank < strtoul(size, NULL, 10) &&
           now - status.st_mtime <= VBI_MAX(folder->job.timeout_ns, OPEN_MIN_NS) / (1000 * VBI_MS);
}

/* Returns 0 or an errno value. */
static int take_place(struct folder *folder, const char *draft)
{
    char name[NAME_BYTES];
    struct stat status;
    if (fstatat(folder->fd, draft, &status, 0))
        return errno;
    for (unsigned join = 1;; join++) {
        if (!admits(folder, join, status.st_mtime))
            continue;
        folder->join = join;
        if (!linkat(folder->fd, draft, folder->fd, file_of(join, folder->job.rank, name), 0))
            return 0;
        if (errno != EEXIST)
            return errno;
    }
}

static void schedule_renewal(struct folder *folder)
{
    int64_t period_ns = VBI_MIN(folder->job.timeout_ns, OPEN_MIN_NS / 4);
    int64_t at = vbi_now() + vbi_jitter(folder->loop, period_ns);
    if (at < folder->renews_until)
        vbi_timer_set(folder->loop, &folder->renewal, at);
}

/* Only a few ranks do it, so that a large job does not load the file server. */
static void renew_round(struct vbi_timer *timer)
{
    struct folder *folder = VBI_OWNER(timer, struct folder, renewal);
    char name[NAME_BYTES];
    if (folder->has_opened_round || vbi_random() % folder->job.size < RENEWERS)
        utimensat(folder->fd, link_of(folder->join, name), NULL, AT_SYMLINK_NOFOLLOW);
    schedule_renewal(folder);
}

/* Written under another name and then linked, so that nobody reads half of it. */
static int publish(struct vbi_exchange *exchange, const struct vbi_job *job, const uint8_t *profile,
                   size_t profile_len)
{
    struct folder *folder = VBI_OWNER(exchange, struct folder, exchange);
    VBI_TRY(vbi_rank_lock_take(folder->fd, job, &folder->lock));
    uint8_t entry[VBI_ENTRY_MAX];
    size_t len = vbi_entry_write(job, profile, profile_len, entry);
    char draft[NAME_BYTES];
    snprintf(draft, sizeof draft, "draft-%016" PRIx64, vbi_random());
    int fd = VBI_FD_OPEN(openat(folder->fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    int err = fd < 0 ? errno : 0;
    errno = ENOSPC; /* for a short write */
    if (!err && write(fd, entry, len) != (ssize_t)len)
        err = errno;
    vbi_fd_close(fd);
    if (!err)
        err = take_place(folder, draft);
    unlinkat(folder->fd, draft, 0);
    if (err)
        return vbi_fail_errno(err, "cannot write to the rendezvous %s", job->rendezvous);
    vbi_loop_enter(folder->loop);
    folder->renews_until = vbi_now() + job->join_timeout_ns;
    schedule_renewal(folder);
    vbi_loop_leave(folder->loop);
    return 0;
}

static int fetch(struct vbi_directory *directory, uint32_t rank, uint8_t bytes[VBI_PROFILE_MAX])
{
    struct folder *folder = VBI_OWNER(directory, struct folder, exchange.directory);
    char name[NAME_BYTES];
    int fd = VBI_FD_OPEN(
        openat(folder->fd, file_of(folder->join, rank, name), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (fd < 0)
        return errno == ENOENT ? VB_EAGAIN
                               : vbi_fail_errno(errno, "cannot read rank %u's profile", rank);
    uint8_t entry[VBI_ENTRY_MAX];
    ssize_t len = read(fd, entry, sizeof entry);
    vbi_fd_close(fd);

    struct vbi_wire in = vbi_reader(entry, len > 0 ? (size_t)len : 0);
    return vbi_entry_take(&folder->job, &in, rank, bytes);
}

static void close_folder(struct vbi_directory *directory)
{
    struct folder *folder = VBI_OWNER(directory, struct folder, exchange.directory);
    vbi_timer_cancel(folder->loop, &folder->renewal);
    vbi_rank_lock_drop(folder->lock);
    vbi_fd_close(folder->fd);
    free(folder);
}

int vbi_folder_open(struct vbi_loop *loop, struct vbi_job *job, struct vbi_exchange **out)
{
    int fd = VBI_FD_OPEN(open(job->rendezvous, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (fd < 0)
        return vbi_fail_errno(errno, "cannot open the rendezvous directory %s (VERBENA_RENDEZVOUS)",
                              job->rendezvous);
    struct folder *folder = malloc(sizeof *folder);
    if (!folder) {
        vbi_fd_close(fd);
        return vbi_no_memory();
    }
    *folder = (struct folder){.exchange = {{.fetch = fetch, .close = close_folder}, publish},
                              .job = *job,
                              .fd = fd,
                              .loop = loop,
                              .renewal.fire = renew_round};
    *out = &folder->exchange;
    return 0;
}
