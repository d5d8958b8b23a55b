#include "queues/channel.h"

#include "base/raw.h"
#include "model/files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct token {
    uint32_t cq_name, armed;
};

/* A cache of descriptors of peers' channels. Its size does not depend on the number of peers. */
static struct writer {
    struct lock lock;
    uint32_t channel; /* 0 if there is no descriptor */
    int fd;
} writers[61];

static void channel_path(model_id owner, uint32_t channel, char path[PATH_MAX])
{
    char name[32];
    snprintf(name, sizeof(name), "channel-%u", channel);
    model_file_path(owner, name, path);
}

/* Open for reading too, so that a write raises no SIGPIPE after the owner's death. */
static int open_fifo(model_id owner, uint32_t channel)
{
    char path[PATH_MAX];
    channel_path(owner, channel, path);
    return raw_open(path, O_RDWR | O_NONBLOCK);
}

static void close_writer(struct writer *writer)
{
    if (writer->channel)
        raw_close(writer->fd);
    writer->channel = 0;
}

static struct writer *lock_writer(uint32_t channel)
{
    struct writer *writer = &writers[channel % COUNT_OF(writers)];
    lock_take(&writer->lock);
    return writer;
}

/* Cache only descriptors in the lower half of the limit, and leave the rest to the program. */
static bool may_keep(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur / 2;
}

static bool open_writer(struct writer *writer, model_id owner, uint32_t channel)
{
    if (writer->channel == channel)
        return true;
    close_writer(writer);
    writer->fd = open_fifo(owner, channel);
    writer->channel = writer->fd < 0 ? 0 : channel;
    return writer->channel;
}

int channel_open(struct channel *channel)
{
    char path[PATH_MAX];
    channel->name = ++shared->channel_count;
    channel_path(model_self, channel->name, path);
    if (mkfifo(path, 0600) || chmod(path, 0600))
        return errno;
    channel->ibv.fd = open(path, O_RDWR | O_CLOEXEC);
    if (channel->ibv.fd >= 0)
        return 0;
    int error = errno;
    unlink(path);
    return error;
}

void channel_close(struct channel *channel)
{
    struct writer *writer = lock_writer(channel->name);
    if (writer->channel == channel->name)
        close_writer(writer);
    lock_release(&writer->lock);

    char path[PATH_MAX];
    channel_path(model_self, channel->name, path);
    unlink(path);
    close(channel->ibv.fd);
}

void channel_add(struct channel *channel, struct channel_entry *entry)
{
    entry->shared->channel = channel->name;
    lock_take(&channel->lock);
    list_add(&channel->cqs, &entry->node);
    lock_release(&channel->lock);
}

static void drop_tokens(int fd, uint32_t cq_name)
{
    int bytes = 0;
    syscall(SYS_ioctl, fd, FIONREAD, &bytes);
    for (struct token token; bytes > 0 && raw_read(fd, &token, sizeof(token)) > 0;) {
        bytes -= sizeof(token);
        if (token.cq_name != cq_name)
            raw_write(fd, &token, sizeof(token));
    }
}

void channel_remove(struct channel *channel, struct channel_entry *entry)
{
    lock_take(&channel->lock);
    list_remove(&entry->node);
    lock_release(&channel->lock);

    int fd = open_fifo(model_self, channel->name);
    if (fd < 0)
        return; /* channel_take() then skips the stale events. */
    drop_tokens(fd, entry->shared->name);
    raw_close(fd);
}

static void disarm(struct shared_cq *cq, uint32_t armed)
{
    cas32(&cq->armed, armed, armed & ~ARMED_MASK);
}

static struct channel_entry *find_entry(struct channel *channel, uint32_t name)
{
    LIST_EACH (struct channel_entry, entry, channel->cqs, node)
        if (entry->shared->name == name)
            return entry;
    return NULL;
}

struct channel_entry *channel_take(struct channel *channel)
{
    struct channel_entry *entry = NULL;
    while (!entry) {
        struct token token;
        if (read(channel->ibv.fd, &token, sizeof(token)) != sizeof(token))
            return NULL;
        lock_take(&channel->lock);
        entry = find_entry(channel, token.cq_name);
        if (entry) {
            entry->events_taken++;
            disarm(entry->shared, token.armed);
            list_remove(&entry->node); /* Move to the front, so busy queues are found quickly. */
            list_add(&channel->cqs, &entry->node);
        }
        lock_release(&channel->lock);
    }
    return entry;
}

/*
 * Write, and then disarm. Two senders may then both write, which a program must allow for anyway.
 * In the other order, a sender that died in between would lose this event and all later ones.
 */
bool channel_send(struct shared_cq *cq, uint32_t armed)
{
    struct token token = {cq->name, armed};
    struct writer *writer = lock_writer(cq->channel);
    bool is_new = writer->channel != cq->channel;
    bool sent = open_writer(writer, cq->owner, cq->channel) &&
                raw_write(writer->fd, &token, sizeof(token)) == sizeof(token);
    if (is_new && !may_keep(writer->fd))
        close_writer(writer);
    lock_release(&writer->lock);
    if (sent)
        disarm(cq, armed);
    return sent;
}

bool channel_send_here(struct channel *channel, struct channel_entry *entry, uint32_t armed)
{
    struct token token = {entry->shared->name, armed};
    struct pollfd room = {.fd = channel->ibv.fd, .events = POLLOUT};
    bool sent =
        poll(&room, 1, 0) == 1 && raw_write(room.fd, &token, sizeof(token)) == sizeof(token);
    if (sent)
        disarm(entry->shared, armed);
    return sent;
}

void channels_after_fork(void)
{
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        if (!(READ_ONCE(writers[i].lock.count) & 1))
            close_writer(&writers[i]);
        writers[i] = (struct writer){0};
    }
}
