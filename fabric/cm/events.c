#include "cm/events.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static struct cm_event spare;

/*
 * A datagram socket that is connected to itself. Unlike an eventfd it can be waited on without
 * being emptied, with MSG_PEEK, and that wait obeys O_NONBLOCK and SA_RESTART as the kernel's does.
 */
static int open_event_socket(int open_flags, ino_t *inode)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t length = sizeof name;
    struct stat status;
    int type = SOCK_DGRAM | (open_flags & O_CLOEXEC ? SOCK_CLOEXEC : 0) |
               (open_flags & O_NONBLOCK ? SOCK_NONBLOCK : 0);
    int fd = socket(AF_UNIX, type, 0);
    if (fd < 0)
        return -1;
    if (bind(fd, (struct sockaddr *)&name, sizeof name.sun_family) == 0 &&
        getsockname(fd, (struct sockaddr *)&name, &length) == 0 &&
        connect(fd, (struct sockaddr *)&name, length) == 0 &&
        fstatat(fd, "", &status, AT_EMPTY_PATH) == 0) {
        *inode = status.st_ino;
        return fd;
    }
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

struct cm_channel *cm_channel_new(int open_flags)
{
    struct cm_channel *channel = calloc(1, sizeof *channel);
    if (!channel)
        return NULL;
    TAILQ_INIT(&channel->events);
    channel->fd = open_event_socket(open_flags, &channel->inode);
    if (channel->fd >= 0)
        return channel;
    free(channel);
    return NULL;
}

/* Send a new byte each time, which wakes a second waiter and triggers edge-triggered epoll. */
static void update_readiness(struct cm_channel *channel)
{
    char byte = 0;
    bool was_readable = channel->readable;
    channel->readable =
        !TAILQ_EMPTY(&channel->events) && send(channel->fd, &byte, 1, MSG_DONTWAIT) == 1;
    if (was_readable)
        recv(channel->fd, &byte, 1, MSG_DONTWAIT);
}

struct cm_event *cm_raise(struct cm_id *id, enum cm_event_type type, int status)
{
    struct cm_event *event = id->uid ? malloc(sizeof *event) : NULL;
    if (!event)
        return &spare;
    memset(event, 0, sizeof *event);
    event->id = id;
    event->report.uid = id->uid;
    event->report.id = id->handle;
    event->report.event = type;
    event->report.status = status;
    TAILQ_INSERT_TAIL(&id->channel->events, event, in_channel);
    id->events_queued++;
    update_readiness(id->channel);
    return event;
}

bool cm_was_queued(const struct cm_event *event)
{
    return event != &spare;
}

static void discard(struct cm_channel *channel, struct cm_event *event)
{
    TAILQ_REMOVE(&channel->events, event, in_channel);
    event->id->events_queued--;
    free(event);
}

int cm_take_event(struct cm_channel *channel, struct rdma_ucm_event_resp *report)
{
    struct cm_event *event = TAILQ_FIRST(&channel->events);
    if (!event)
        return EAGAIN;
    *report = event->report;
    event->id->events_reported++;
    if (event->join)
        event->join->events_reported++;
    if (event->request) {
        cm_move_id(event->request, channel);
        event->id->backlog_room++;
    }
    discard(channel, event);
    update_readiness(channel);
    return 0;
}

void cm_drop_events(struct cm_id *id, const struct cm_join *join, void (*orphaned)(struct cm_id *))
{
    if (!id->events_queued)
        return;
    for (struct cm_event *event = TAILQ_FIRST(&id->channel->events), *next;
         event && id->events_queued; event = next) {
        next = TAILQ_NEXT(event, in_channel);
        if (event->id != id || (join && event->join != join))
            continue;
        if (event->request)
            orphaned(event->request);
        discard(id->channel, event);
    }
    update_readiness(id->channel);
}

void cm_move_id(struct cm_id *id, struct cm_channel *channel)
{
    struct cm_channel *old = id->channel;
    id->channel = channel;
    if (channel)
        channel->id_count++;
    if (old)
        old->id_count--;
    if (!old || !channel || old == channel || !id->events_queued)
        return;
    for (struct cm_event *event = TAILQ_FIRST(&old->events), *next; event; event = next) {
        next = TAILQ_NEXT(event, in_channel);
        if (event->id == id) {
            TAILQ_REMOVE(&old->events, event, in_channel);
            TAILQ_INSERT_TAIL(&channel->events, event, in_channel);
        }
    }
    update_readiness(old);
    update_readiness(channel);
}
