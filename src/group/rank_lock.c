#include "group/rank_lock.h"

#include "base/fork.h"
#include "base/log.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The file's text names the holder. One byte's lock guards that text, and another's is the rank. */
enum {
    TEXT_BYTE,
    RANK_BYTE
};

enum {
    RETRY_US = 1000
};

/* Closing any descriptor of a file ends the process's locks on it, so its groups share one. */
struct vbi_rank_lock {
    struct vbi_node node;
    unsigned refs;
    int fd;
    pid_t pid; /* A child of fork() has the list, but not the locks. */
    struct stat file;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct vbi_list locks = {{&locks.ends, &locks.ends}};

/* Returns 0, EAGAIN if another process has the byte, or another errno value. */
static int set_lock(int fd, off_t byte, short type)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_SETLK, &range) == 0 ? 0 : errno == EACCES || errno == EINTR ? EAGAIN : errno;
}

static int fail_taken(int fd, const struct vbi_job *job)
{
    uint8_t bytes[2 + VBI_PROCESS_NAME_MAX];
    char holder[VBI_PROCESS_NAME_MAX];
    ssize_t len = pread(fd, bytes, sizeof bytes, 0);
    struct vbi_wire in = vbi_reader(bytes, len > 0 ? (size_t)len : 0);
    vbi_get_text(&in, holder, sizeof holder);
    return vbi_fail_rank_taken(job->rank, *holder ? holder : "another process", job->process);
}

static int write_holder(int fd, const struct vbi_job *job)
{
    uint8_t bytes[2 + VBI_PROCESS_NAME_MAX] = {0};
    struct vbi_wire out = vbi_writer(bytes, sizeof bytes);
    vbi_put_blob(&out, job->process, strlen(job->process));
    errno = ENOSPC; /* for a short write */
    if (pwrite(fd, bytes, sizeof bytes, 0) != sizeof bytes)
        return vbi_fail_errno(errno, "cannot write to the rendezvous %s", job->rendezvous);
    return 0;
}

/* On NFS, taking a lock also refreshes the text, and releasing one writes it out. */
static int claim(int fd, const struct vbi_job *job)
{
    int64_t deadline = vbi_now() + job->timeout_ns;
    int err;
    while ((err = set_lock(fd, TEXT_BYTE, F_WRLCK)) == EAGAIN && vbi_now() < deadline)
        usleep(RETRY_US);
    if (!err)
        err = set_lock(fd, RANK_BYTE, F_WRLCK);
    int rc = err == EAGAIN ? fail_taken(fd, job) : err ? 0 : write_holder(fd, job);
    if (err && err != EAGAIN)
        vbi_log("%s has no file locks (errno %d), so a rank that is started twice goes unnoticed",
                job->rendezvous, err);
    set_lock(fd, TEXT_BYTE, F_UNLCK);
    return rc;
}

static struct vbi_rank_lock *find_held(int directory_fd, const char *name)
{
    struct stat file;
    if (fstatat(directory_fd, name, &file, AT_SYMLINK_NOFOLLOW))
        return NULL;
    VBI_EACH (lock, &locks, struct vbi_rank_lock, node) {
        if (lock->pid == getpid() && lock->file.st_dev == file.st_dev &&
            lock->file.st_ino == file.st_ino)
            return lock;
    }
    return NULL;
}

static int create(int directory_fd, const char *name, const struct vbi_job *job,
                  struct vbi_rank_lock **out)
{
    struct vbi_rank_lock *lock = malloc(sizeof *lock);
    if (!lock)
        return vbi_no_memory();
    int fd =
        VBI_FD_OPEN(openat(directory_fd, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
    *lock = (struct vbi_rank_lock){.refs = 1, .fd = fd, .pid = getpid()};
    int rc = fd < 0 || fstat(fd, &lock->file)
                 ? vbi_fail_errno(errno, "cannot write to the rendezvous %s", job->rendezvous)
                 : claim(fd, job);
    if (rc < 0) {
        vbi_fd_close(fd);
        free(lock);
        return rc;
    }
    vbi_append(&locks, &lock->node);
    *out = lock;
    return 0;
}

int vbi_rank_lock_take(int directory_fd, const struct vbi_job *job, struct vbi_rank_lock **lock)
{
    /* The file stays, and the next job may be that of a user who cannot open it. */
    char name[64];
    snprintf(name, sizeof name, "lock-%u-rank-%u", geteuid(), job->rank);
    int rc = 0;
    vbi_fork_hold();
    pthread_mutex_lock(&mutex);
    if ((*lock = find_held(directory_fd, name)))
        (*lock)->refs++;
    else
        rc = create(directory_fd, name, job, lock);
    pthread_mutex_unlock(&mutex);
    vbi_fork_release();
    return rc;
}

void vbi_rank_lock_drop(struct vbi_rank_lock *lock)
{
    if (!lock)
        return;
    vbi_fork_hold();
    pthread_mutex_lock(&mutex);
    if (--lock->refs == 0) {
        vbi_unlist(&lock->node);
        vbi_fd_close(lock->fd);
        free(lock);
    }
    pthread_mutex_unlock(&mutex);
    vbi_fork_release();
}
