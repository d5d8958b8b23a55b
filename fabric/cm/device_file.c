#include "cm/device_file.h"

#include "cm/commands.h"
#include "cm/connection.h"
#include "cm/events.h"
#include "cm/ids.h"
#include "cm/receive.h"
#include "host/host.h"
#include "host/netlink.h"
#include "model/faults.h"
#include "model/process.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_FDS = 1 << 20
};

/* By descriptor. Every write() reads its entry without the lock. Most pages are never touched. */
static struct cm_channel *_Atomic channels[MAX_FDS];
static int highest_fd = -1;
static pid_t owner;

/* The lock's holder uses internal descriptors, whose numbers may have a stale entry. */
static bool may_be_channel(int fd)
{
    return fd >= 0 && fd < MAX_FDS && atomic_load_explicit(&channels[fd], memory_order_relaxed) &&
           !cm_holds_lock();
}

static void destroy_channel(struct cm_channel *channel)
{
    channels[channel->fd] = NULL;
    channel->fd = -1; /* its number may be another file's by now */
    for (uint32_t handle = 0; channel->id_count && handle < cm_handle_limit(); handle++)
        if (cm_id_at(handle) && cm_id_at(handle)->channel == channel)
            cm_destroy(cm_id_at(handle));
    for (struct cm_event *event = TAILQ_FIRST(&channel->events), *next; event; event = next) {
        next = TAILQ_NEXT(event, in_channel); /* only an inherited channel has some left */
        free(event);
    }
    free(channel);
}

/* Check the inode, because dup2() or close_range() may have replaced the descriptor. */
static struct cm_channel *channel_at(int fd)
{
    struct cm_channel *channel = channels[fd];
    struct stat status;
    if (!channel || (REAL(fstat)(fd, &status) == 0 && S_ISSOCK(status.st_mode) &&
                     status.st_ino == channel->inode))
        return channel;
    if (getpid() == owner)
        destroy_channel(channel);
    return NULL;
}

static void after_fork(void)
{
    if (owner) {
        owner = getpid();
        for (int fd = 0; fd <= highest_fd; fd++)
            if (channels[fd])
                channels[fd]->is_inherited = true;
        cm_connections_after_fork();
    }
    cm_unlock();
}

/*
 * Registered at load, so that fork() takes the lock after the program's handlers have run. They may
 * wait for a thread that is in an rdma_cm call, which the kernel would let finish.
 */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(cm_lock, cm_unlock, after_fork);
}

__attribute__((destructor)) static void explain_leaks(void)
{
    unsigned count = 0;
    if (getpid() != owner || !model_explaining() || cm_holds_lock())
        return;
    cm_lock();
    for (uint32_t handle = 0; handle < cm_handle_limit(); handle++)
        count += cm_id_at(handle) && cm_id_at(handle)->channel;
    cm_unlock();
    if (count)
        model_explain("exit: leaked %u rdma_cm id%s; see rdma_destroy_id", count,
                      count > 1 ? "s" : "");
}

static int open_channel(int flags, bool is_probe)
{
    struct cm_channel *channel = cm_channel_new(flags);
    if (!channel)
        return -1;
    int fd = channel->fd;
    if (fd >= MAX_FDS) {
        close(fd);
        free(channel);
        return host_result(EMFILE);
    }
    if (channels[fd])
        destroy_channel(channels[fd]);
    channel->is_probe = is_probe;
    channels[fd] = channel;
    highest_fd = fd > highest_fd ? fd : highest_fd;
    return fd;
}

int cm_open_device_file(int flags)
{
    static atomic_flag opened_before = ATOMIC_FLAG_INIT;
    int error = model_join();
    if (error)
        return host_result(error);
    bool is_first = !atomic_flag_test_and_set(&opened_before);
    if (is_first) {
        owner = getpid();
        model_watch(cm_review);
    } else if ((error = model_call_fails(MODEL_CALL_rdma_create_event_channel))) {
        return host_result(error);
    }
    cm_lock();
    int fd = open_channel(flags, is_first);
    cm_unlock();
    return fd;
}

static bool asks_for_event(const void *bytes)
{
    struct rdma_ucm_cmd_hdr header;
    memcpy(&header, bytes, sizeof header);
    return header.cmd == RDMA_USER_CM_CMD_GET_EVENT;
}

static ssize_t write_command(int fd, const void *bytes, size_t size)
{
    for (bool has_waited = false;; has_waited = true) {
        int error = 0;
        char byte;
        cm_lock();
        struct cm_channel *channel = channel_at(fd);
        if (channel && channel->is_inherited)
            error =
                model_refuse(EACCES, "rdma_cm: a child of fork cannot use its parent's channel");
        else if (channel)
            error = cm_execute(channel, bytes, size);
        cm_unlock();
        /* As in the kernel, a blocked call stays blocked if another thread closes the channel. */
        if (!channel)
            return has_waited ? pause() : REAL(write)(fd, bytes, size);
        if (error != EAGAIN || !asks_for_event(bytes))
            return error ? host_result(error) : (ssize_t)size;
        if (recv(fd, &byte, 1, MSG_PEEK) < 0 && (errno == EAGAIN || errno == EINTR))
            return -1;
    }
}

MODEL_EXPORT ssize_t write(int fd, const void *bytes, size_t size)
{
    if (may_be_channel(fd))
        return write_command(fd, bytes, size);
    return netlink_finish_write(fd, REAL(write)(fd, bytes, size), bytes, size);
}

/* The child of a vfork shares our memory, but closes only its own descriptor. */
MODEL_EXPORT int close(int fd)
{
    if (may_be_channel(fd) && getpid() == owner) {
        cm_lock();
        if (channels[fd])
            destroy_channel(channels[fd]);
        cm_unlock();
    }
    return REAL(close)(fd);
}

/* librdmacm checks that it has opened a character device. */
static int as_device(int fd, int result, mode_t *mode)
{
    if (result == 0 && S_ISSOCK(*mode) && may_be_channel(fd)) {
        cm_lock();
        if (channel_at(fd))
            *mode = S_IFCHR | 0666;
        cm_unlock();
    }
    return result;
}

MODEL_EXPORT int fstat(int fd, struct stat *status)
{
    return as_device(fd, REAL(fstat)(fd, status), &status->st_mode);
}

MODEL_EXPORT int fstat64(int fd, struct stat64 *status)
{
    return as_device(fd, REAL(fstat64)(fd, status), &status->st_mode);
}
