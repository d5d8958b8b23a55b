#include "cm/messages.h"

#include "base/hash.h"
#include "base/raw.h"
#include "base/scratch.h"
#include "base/thread.h"
#include "cm/ids.h"
#include "model/faults.h"
#include "model/files.h"
#include "model/process.h"
#include "model/route.h"
#include "model/wire.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(sizeof(struct cm_message) <= PIPE_BUF, "a message must be one atomic write");

enum {
    TICK_MS = 250,
    FULL_RETRY_MS = 2,
    BATCH = 32,
    WIRE_FIFO_BYTES = 256 << 10,
    BUCKETS = 4096
};

static const char fifo_name[] = "cm";

struct pending_message {
    TAILQ_ENTRY(pending_message) in_pending;
    const struct pending_message *next_in_bucket;
    uint64_t due_ms, expiry_ms;
    struct cm_message message;
};

static struct {
    const struct cm_message_handlers *handlers; /* NULL until the FIFO is open */
    int fd;
    bool ticking;
    atomic_bool tick_is_due;
    uint64_t next_tick_ms;
    uint64_t next_flush_ms; /* 0 if the next tick is soon enough */
    TAILQ_HEAD(, pending_message) pending;
    const struct pending_message *waiting[BUCKETS]; /* by token; each retry fills it anew */
} messages;

uint64_t cm_now_ms(void)
{
    return monotonic_ns() / 1000000;
}

/* If the FIFO is full, the thread is about to wake anyway. */
static bool wake_thread(void)
{
    static const struct cm_message wake = {.type = CM_WAKE};
    return write(messages.fd, &wake, sizeof wake) > 0;
}

void cm_tick_now(void)
{
    messages.tick_is_due = true;
    wake_thread();
}

void cm_tick_by(uint64_t time_ms)
{
    if (messages.ticking && messages.next_tick_ms <= time_ms)
        return;
    messages.ticking = true;
    messages.next_tick_ms = MIN(time_ms, cm_now_ms() + TICK_MS);
    wake_thread();
}

void cm_start_ticking(void)
{
    if (!messages.ticking)
        cm_tick_by(cm_now_ms() + TICK_MS);
}

/* The fault that blocks a message, or NULL. Partial loss is ignored, as if retransmitted. */
static const char *obstacle_to(const struct cm_message *message)
{
    if (message->ignores_faults)
        return NULL;
    enum model_reach reach = model_reach(cm_port(&message->from), cm_port(&message->to));
    if (reach != MODEL_REACHED)
        return model_reach_text(reach);
    return model_wire_loses_all() ? "every packet is being lost" : NULL;
}

/* Returns false if it should be retried soon. Opening for reading too rules out SIGPIPE. */
static bool deliver(const struct cm_message *message)
{
    model_id to = message->to.process;
    if (!model_alive(to))
        return true;
    int fd = to == model_self ? messages.fd : model_file_open(to, fifo_name, O_RDWR | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT;
    bool written = write(fd, message, sizeof *message) == sizeof *message;
    if (fd != messages.fd)
        close(fd);
    return written;
}

void cm_try_to_post(const struct cm_message *message)
{
    SCRATCH_PATH(path);
    model_file_path(message->to.process, fifo_name, path);
    int fd = raw_open(path, O_RDWR | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return;
    raw_write(fd, message, sizeof *message);
    raw_close(fd);
}

static const struct pending_message **bucket_of(const struct cm_message *message)
{
    return &messages.waiting[hash_mix(message->from.token) % BUCKETS];
}

/* Only the messages of one id keep their order. A later id may have the same handle. */
static bool sender_waits(const struct cm_message *message)
{
    if (message->from.process != model_self)
        return false;
    const struct pending_message *entry = *bucket_of(message);
    while (entry && entry->message.from.token != message->from.token)
        entry = entry->next_in_bucket;
    return entry;
}

static void mark_sender(struct pending_message *entry)
{
    if (entry->message.from.process != model_self)
        return;
    entry->next_in_bucket = *bucket_of(&entry->message);
    *bucket_of(&entry->message) = entry;
}

/* Retry the pending messages by @time_ms. Returns whether that is sooner than was planned. */
static bool flush_by(uint64_t time_ms)
{
    if (messages.next_flush_ms && messages.next_flush_ms <= time_ms)
        return false;
    messages.next_flush_ms = time_ms;
    return true;
}

void cm_post(const struct cm_message *message, unsigned delay_ms)
{
    const char *obstacle = obstacle_to(message);
    if (obstacle)
        model_explain("rdma_cm: a message from %s to %s does not get through: %s",
                      MODEL_PORT_TEXT(cm_port(&message->from)),
                      MODEL_PORT_TEXT(cm_port(&message->to)), obstacle);
    if (!delay_ms && !obstacle && !sender_waits(message)) {
        if (deliver(message))
            return;
        delay_ms = FULL_RETRY_MS;
    }
    if (delay_ms && flush_by(cm_now_ms() + delay_ms))
        wake_thread();
    struct pending_message *entry = malloc(sizeof *entry);
    if (!entry)
        return; /* like a lost packet: a time-out follows */
    *entry = (struct pending_message){.due_ms = cm_now_ms() + delay_ms,
                                      .expiry_ms = cm_now_ms() + CM_TIMEOUT_MS,
                                      .message = *message};
    TAILQ_INSERT_TAIL(&messages.pending, entry, in_pending);
    mark_sender(entry);
    cm_start_ticking();
}

void cm_retry_messages(void)
{
    uint64_t now = cm_now_ms();
    model_id full = 0;
    messages.next_flush_ms = 0;
    if (!messages.handlers || TAILQ_EMPTY(&messages.pending))
        return;
    memset(messages.waiting, 0, sizeof messages.waiting);
    for (struct pending_message *entry = TAILQ_FIRST(&messages.pending), *next; entry;
         entry = next) {
        const struct cm_message *message = &entry->message;
        bool done = now >= entry->expiry_ms;
        next = TAILQ_NEXT(entry, in_pending);
        if (!done && now >= entry->due_ms && message->to.process != full &&
            !sender_waits(message) && !obstacle_to(message)) {
            done = deliver(message);
            full = done ? full : message->to.process;
        }
        if (now < entry->due_ms)
            flush_by(entry->due_ms);
        if (done) {
            TAILQ_REMOVE(&messages.pending, entry, in_pending);
            free(entry);
        } else {
            mark_sender(entry);
        }
    }
    if (full)
        flush_by(now + FULL_RETRY_MS);
}

/* Returns how long to sleep. */
static int run_timers(void)
{
    uint64_t now = cm_now_ms();
    bool tick = atomic_exchange(&messages.tick_is_due, false) ||
                (messages.ticking && now >= messages.next_tick_ms);
    if (tick) {
        messages.next_tick_ms = now + TICK_MS; /* the handler may bring it forward */
        messages.ticking = messages.handlers->tick();
    }
    if (tick || (messages.next_flush_ms && now >= messages.next_flush_ms))
        cm_retry_messages();
    messages.ticking |= !TAILQ_EMPTY(&messages.pending);
    if (messages.next_flush_ms && messages.next_flush_ms < messages.next_tick_ms)
        return (int)(messages.next_flush_ms - now);
    return messages.ticking ? (int)(MAX(messages.next_tick_ms, now) - now) : -1;
}

static void *receive_thread(void *unused)
{
    static struct cm_message batch[BATCH];
    struct pollfd fifo = {.fd = messages.fd, .events = POLLIN};
    for (int sleep_ms = -1;;) {
        poll(&fifo, 1, sleep_ms);
        ssize_t size = read(fifo.fd, batch, sizeof batch);
        if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
            return unused; /* the program has closed our descriptor */
        cm_lock();
        cm_call = "rdma_cm";
        for (ssize_t i = 0; i < size / (ssize_t)sizeof *batch; i++)
            if (batch[i].type != CM_WAKE)
                messages.handlers->receive(&batch[i]);
        sleep_ms = run_timers();
        cm_unlock();
    }
}

int cm_start_messages(const struct cm_message_handlers *handlers)
{
    char path[PATH_MAX];
    if (messages.handlers)
        return 0;
    model_file_path(model_self, fifo_name, path);
    if ((mkfifo(path, 0600) && errno != EEXIST) ||
        (messages.fd = model_file_open(model_self, fifo_name, O_RDWR | O_NONBLOCK)) < 0)
        return cm_refuse(errno, "cannot open %s", path);
    if (model_has_wire()) /* MADs come in bursts, and cannot wait in their senders */
        fcntl(messages.fd, F_SETPIPE_SZ, WIRE_FIFO_BYTES);
    TAILQ_INIT(&messages.pending);
    int error = thread_start(receive_thread, NULL, "verbena-cm");
    if (error) {
        close(messages.fd);
        return cm_refuse(error, "cannot start a thread");
    }
    messages.handlers = handlers;
    return 0;
}

void cm_messages_after_fork(void)
{
    if (!messages.handlers)
        return;
    for (struct pending_message *entry = TAILQ_FIRST(&messages.pending), *next; entry;
         entry = next) {
        next = TAILQ_NEXT(entry, in_pending);
        free(entry);
    }
    close(messages.fd);
    memset(&messages, 0, sizeof messages);
    messages.fd = -1;
}
