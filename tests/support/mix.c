#include "support/mix.h"

#include "support/support.h"

#include <stdio.h>

enum {
    TASKS = 24,      /* open at once */
    SPARE_TASKS = 8, /* of those, kept for receives, so that the peer never waits on our own work */
    SLOTS = 6,       /* parts of the region, each written by one put at a time */
    KEPT_MAX = 3,
    BATCH = 8,
};

enum kind {
    IDLE,
    SEND,
    RECV,
    PUT,
    GET,
    ATOMIC,
    FLUSH,
    SIGNAL
};

/* The value of a notification is number * SIGNALS + signal. */
enum signal {
    CHECK_SLOT, /* the tag of the put, which says where it went */
    SLOT_CHECKED,
    STOPPED, /* how many messages were sent */
    SIGNALS
};

struct extent {
    unsigned slot;
    size_t offset, len;
};

struct task {
    enum kind kind;
    uint64_t order, tag, old, desired;
    struct extent extent;
    uint8_t *bytes;
    struct buffer buffer;
};

struct slot {
    uint64_t put_order;
    unsigned readers;
    bool awaits_check, owes_check;
};

struct hello {
    uint64_t seed;
    uint8_t key[VB_KEY_MAX];
};

struct mix {
    vb_ctx *ctx;
    vb_ep *ep;
    uint64_t random;
    size_t max_bytes;
    struct hello own, peer;
    struct region local, exposed;
    bool has_atomics, has_hello, is_stopping, has_stopped, has_peer_stopped, has_ended;
    int failure;

    struct task tasks[TASKS];
    unsigned open[SIGNAL + 1];
    uint64_t order, arrived; /* Every put older than `arrived` is in the peer's memory. */
    uint64_t progress;

    uint64_t sent, claimed, received, peer_sent; /* messages */
    bool owes_recv;                              /* An RTS is waiting for its receive. */
    struct kept {
        const void *data;
        uint64_t number;
    } kept[KEPT_MAX];

    uint8_t *model;
    struct slot slots[SLOTS];
    unsigned slots_verified;
    uint64_t word, word_in_doubt;
};

/* A length up to @max. Each power of two is equally likely as its bound. */
static size_t draw_len(uint64_t *random, size_t max)
{
    size_t bound = max >> draw(random) % (64 - __builtin_clzll(max));
    return draw(random) % (bound + 1);
}

static size_t message_len(const struct mix *mix, uint64_t tag)
{
    return draw_len(&tag, mix->max_bytes);
}

static struct extent extent_of(const struct mix *mix, uint64_t tag)
{
    struct extent extent = {.slot = draw(&tag) % SLOTS};
    extent.len = draw_len(&tag, mix->max_bytes);
    extent.offset = extent.slot * mix->max_bytes + draw(&tag) % (mix->max_bytes - extent.len + 1);
    return extent;
}

static bool one_in(struct mix *mix, unsigned count)
{
    return draw(&mix->random) % count == 0;
}

static struct task *begin(struct mix *mix, enum kind kind, uint64_t tag, size_t len)
{
    struct task *task = mix->tasks;
    while (task->kind != IDLE)
        CHECK(++task < mix->tasks + TASKS);
    mix->open[IDLE]--;
    mix->open[kind]++;
    *task = (struct task){kind, ++mix->order, tag, .extent.len = len};
    task->bytes = mix->local.bytes + (task - mix->tasks) * mix->max_bytes;
    enum form form = kind <= GET ? draw(&mix->random) % FORMS : PLAIN;
    present(&task->buffer, form, task->bytes, len, mix->local.mem);

    vb_op *op = &task->buffer.op;
    op->user = task;
    op->flags |= VB_ASYNC;
    if (kind == RECV || kind == SIGNAL)
        return task;
    if (one_in(mix, 8))
        op->flags &= ~VB_ASYNC;
    else if (kind != FLUSH)
        op->flags |=
            (kind != ATOMIC && one_in(mix, 4) ? VB_QUIET : 0) | (one_in(mix, 4) ? VB_MORE : 0);
    return task;
}

static void check_message(struct mix *mix, const void *bytes, size_t len, uint64_t number)
{
    CHECK_EQ(len, message_len(mix, mix->peer.seed + number));
    verify(bytes, len, mix->peer.seed + number);
}

static void check_atomic(struct mix *mix, const struct task *task)
{
    if (task->old != mix->word_in_doubt)
        CHECK_EQ(task->old, mix->word);
    mix->word = mix->word == mix->word_in_doubt ? task->desired : task->old;
    mix->word_in_doubt = mix->word;
}

static void check_result(struct mix *mix, const struct task *task, size_t len)
{
    if (task->kind == RECV) {
        check_message(mix, task->bytes, len, task->tag);
        mix->received++;
    } else if (task->kind == GET) {
        CHECK(!memcmp(task->bytes, mix->model + task->extent.offset, task->extent.len));
    } else if (task->kind == ATOMIC) {
        check_atomic(mix, task);
    }
    if ((task->kind == FLUSH || task->kind == ATOMIC) && task->order > mix->arrived)
        mix->arrived = task->order;
    mix->progress++;
}

static void note_failure(struct mix *mix, const struct task *task, int status)
{
    if (task->kind == ATOMIC && status == VB_EINDOUBT && mix->word == mix->word_in_doubt)
        mix->word_in_doubt = task->desired;
    else if ((task->kind == ATOMIC || task->kind == FLUSH) &&
             (status == VB_EINDOUBT || status == VB_EUNREACH))
        return; /* An atomic has failed alone, and the endpoint lives on. */
    else if (!mix->failure && (task->kind != RECV || status != VB_ECLOSED))
        mix->failure = status;
}

static void retire(struct mix *mix, struct task *task, int status, size_t len)
{
    CHECK(task->kind != IDLE); /* or it has completed twice */
    if (status)
        note_failure(mix, task, status);
    else
        check_result(mix, task, len);
    mix->slots[task->extent.slot].readers -= task->kind == GET;
    mix->open[task->kind]--;
    mix->open[IDLE]++;
    task->kind = IDLE;
}

static bool is_quiet(const struct task *task)
{
    return task->kind != IDLE && task->buffer.op.flags & VB_QUIET;
}

static void complete(struct mix *mix, struct task *task, int status, size_t len)
{
    for (struct task *earlier = mix->tasks; earlier < mix->tasks + TASKS; earlier++)
        if (task->kind == FLUSH && (!status || status == VB_EINDOUBT || status == VB_EUNREACH) &&
            is_quiet(earlier) && earlier->order < task->order)
            retire(mix, earlier, 0, 0);
    retire(mix, task, status, len);
}

static void posted(struct mix *mix, struct task *task, int rc)
{
    if (rc < 0 || !(task->buffer.op.flags & VB_ASYNC))
        complete(mix, task, rc, 0);
}

static void start_send(struct mix *mix)
{
    uint64_t tag = mix->own.seed + mix->sent++;
    struct task *task = begin(mix, SEND, tag, message_len(mix, tag));
    fill(task->bytes, task->extent.len, tag);
    posted(mix, task, vb_send(mix->ep, task->buffer.buf, task->buffer.len, &task->buffer.op));
}

static void start_recv(struct mix *mix)
{
    uint64_t number = mix->claimed++;
    mix->owes_recv = false;
    struct task *task = begin(mix, RECV, number, message_len(mix, mix->peer.seed + number));
    posted(mix, task, vb_recv(mix->ep, task->buffer.buf, task->buffer.len, NULL, &task->buffer.op));
}

static void start_early_recv(struct mix *mix)
{
    if (mix->open[RECV] < 2)
        start_recv(mix);
}

/* The peer can send more RTS frames than there are tasks for receives. */
static void start_owed_recv(struct mix *mix)
{
    if (mix->owes_recv && mix->open[RECV] < SPARE_TASKS)
        start_recv(mix);
}

static void put(struct mix *mix, struct task *task)
{
    posted(mix, task,
           vb_put(mix->ep, task->buffer.buf, task->buffer.len, mix->peer.key, task->extent.offset,
                  &task->buffer.op));
}

static void notify(struct task *task, enum signal signal, uint64_t number)
{
    task->buffer.op.flags |= VB_NOTIFY;
    task->buffer.op.value = number * SIGNALS + signal;
}

static void start_signal(struct mix *mix, enum signal signal, uint64_t number)
{
    struct task *task = begin(mix, SIGNAL, 0, 0);
    notify(task, signal, number);
    put(mix, task);
}

static void start_put(struct mix *mix)
{
    uint64_t tag = draw(&mix->random) / SIGNALS;
    struct extent extent = extent_of(mix, tag);
    struct slot *slot = &mix->slots[extent.slot];
    if (slot->put_order > mix->arrived || slot->readers || slot->awaits_check)
        return;
    struct task *task = begin(mix, PUT, tag, extent.len);
    task->extent = extent;
    fill(task->bytes, extent.len, tag);
    fill(mix->model + extent.offset, extent.len, tag);
    slot->put_order = task->order;
    slot->awaits_check = one_in(mix, 2);
    if (slot->awaits_check)
        notify(task, CHECK_SLOT, tag);
    put(mix, task);
}

static void get(struct mix *mix, struct extent extent)
{
    struct task *task = begin(mix, GET, 0, extent.len);
    task->extent = extent;
    mix->slots[extent.slot].readers++;
    posted(mix, task,
           vb_get(mix->ep, task->buffer.buf, task->buffer.len, mix->peer.key, extent.offset,
                  &task->buffer.op));
}

static void start_get(struct mix *mix)
{
    get(mix, extent_of(mix, draw(&mix->random)));
}

/* After an atomic that is in doubt, adding 0 reads the word's actual value. */
static void start_atomic(struct mix *mix)
{
    if (!mix->has_atomics || mix->open[ATOMIC])
        return;
    struct task *task = begin(mix, ATOMIC, 0, 0);
    const vb_op *op = &task->buffer.op;
    uint64_t offset = SLOTS * mix->max_bytes;
    uint64_t addend = mix->word == mix->word_in_doubt ? draw(&mix->random) : 0;
    uint64_t sum = task->desired = mix->word + addend;
    if (!addend || one_in(mix, 2)) {
        posted(mix, task, vb_fetch_add(mix->ep, addend, &task->old, mix->peer.key, offset, op));
        return;
    }
    bool misses = one_in(mix, 3);
    if (misses)
        task->desired = mix->word;
    posted(
        mix, task,
        vb_compare_swap(mix->ep, mix->word + misses, sum, &task->old, mix->peer.key, offset, op));
}

static void start_flush(struct mix *mix)
{
    if (mix->open[FLUSH])
        return;
    struct task *task = begin(mix, FLUSH, 0, 0);
    posted(mix, task, vb_flush(mix->ep, &task->buffer.op));
}

static unsigned own_tasks(const struct mix *mix)
{
    return TASKS - mix->open[IDLE] - mix->open[RECV];
}

static bool has_room(const struct mix *mix)
{
    return !mix->failure && own_tasks(mix) < TASKS - SPARE_TASKS - 1;
}

static void verify_and_finish(struct mix *mix)
{
    while (mix->slots_verified < SLOTS && has_room(mix)) {
        unsigned slot = mix->slots_verified++;
        get(mix, (struct extent){slot, slot * mix->max_bytes, mix->max_bytes});
    }
    bool is_waiting = mix->slots_verified < SLOTS || own_tasks(mix);
    for (unsigned i = 0; i < SLOTS; i++)
        is_waiting |= mix->slots[i].awaits_check;
    if (!is_waiting && !mix->has_stopped) {
        mix->has_stopped = true;
        start_signal(mix, STOPPED, mix->sent);
    }
}

static bool has_quiet_tasks(const struct mix *mix)
{
    bool any = false;
    for (unsigned i = 0; i < TASKS; i++)
        any |= is_quiet(&mix->tasks[i]);
    return any;
}

void mix_step(struct mix *mix)
{
    static void (*const starts[])(struct mix *) = {
        start_send, start_send, start_send,   start_send,  start_early_recv, start_put,
        start_put,  start_get,  start_atomic, start_flush, start_put,        start_send};
    if (!mix->has_hello || mix->failure || mix->has_ended)
        return;
    start_owed_recv(mix);
    for (unsigned i = 0; i < SLOTS && has_room(mix); i++) {
        if (mix->slots[i].owes_check)
            start_signal(mix, SLOT_CHECKED, i);
        mix->slots[i].owes_check = false;
    }
    for (unsigned left = draw(&mix->random) % BATCH; left && !mix->is_stopping; left--)
        if (has_room(mix))
            starts[draw(&mix->random) % COUNT(starts)](mix);
    if (mix->is_stopping)
        verify_and_finish(mix);
    if ((mix->is_stopping || !has_room(mix)) && has_quiet_tasks(mix))
        start_flush(mix);
}

static void release(struct mix *mix, struct kept *kept)
{
    if (!kept->data)
        return;
    check_message(mix, kept->data, message_len(mix, mix->peer.seed + kept->number), kept->number);
    OK(vb_release(mix->ctx, kept->data));
    kept->data = NULL;
}

static void on_message(struct mix *mix, const vb_event *event)
{
    check_message(mix, event->data, event->len, mix->claimed);
    if (one_in(mix, 4)) {
        struct kept *kept = &mix->kept[draw(&mix->random) % KEPT_MAX];
        release(mix, kept);
        OK(vb_keep(mix->ctx, event->data));
        *kept = (struct kept){event->data, mix->claimed};
    }
    mix->claimed++;
    mix->received++;
    mix->progress++;
}

static void on_notify(struct mix *mix, uint64_t value)
{
    uint64_t number = value / SIGNALS;
    if (value % SIGNALS == CHECK_SLOT) {
        struct extent extent = extent_of(mix, number);
        verify(mix->exposed.bytes + extent.offset, extent.len, number);
        CHECK(!mix->slots[extent.slot].owes_check);
        mix->slots[extent.slot].owes_check = true;
    } else if (value % SIGNALS == SLOT_CHECKED) {
        CHECK(number < SLOTS && mix->slots[number].awaits_check);
        mix->slots[number].awaits_check = false;
    } else {
        CHECK(!mix->has_peer_stopped);
        mix->has_peer_stopped = mix->is_stopping = true;
        mix->peer_sent = number;
    }
}

/* The receive of the peer's seed and key has no task. */
static void on_done(struct mix *mix, const vb_event *event)
{
    if (event->user)
        complete(mix, event->user, event->status, event->len);
    else if (event->status && !mix->failure)
        mix->failure = event->status;
    else
        mix->has_hello |= event->len == sizeof mix->peer;
}

void mix_handle(const vb_event *event)
{
    struct mix *mix = event->ep_user;
    if (!event->ep)
        return; /* Closing cancelled a receive that was posted early. */
    if (event->kind == VB_EV_DONE) {
        on_done(mix, event);
    } else if (event->kind == VB_EV_MESSAGE) {
        on_message(mix, event);
    } else if (event->kind == VB_EV_LARGE) {
        CHECK_EQ(event->len, message_len(mix, mix->peer.seed + mix->claimed));
        mix->owes_recv = true;
        start_owed_recv(mix);
    } else if (event->kind == VB_EV_NOTIFY) {
        on_notify(mix, event->value);
    } else if (event->kind == VB_EV_ENDED) {
        CHECK(!mix->has_ended);
        mix->has_ended = true;
        if (!mix->failure && (event->status != VB_ECLOSED || !mix->has_peer_stopped))
            mix->failure = event->status;
    } else {
        CHECK_EQ(event->kind, VB_EV_CONNECTED);
    }
}

struct mix *mix_start(vb_ctx *ctx, vb_ep *ep, uint64_t seed, size_t max_bytes)
{
    struct mix *mix = allocate(sizeof *mix);
    *mix = (struct mix){ctx, ep, seed, max_bytes, .own.seed = draw(&seed), .open[IDLE] = TASKS};
    mix->has_atomics = has_atomics();
    mix->local = region_alloc(ctx, TASKS * max_bytes, 0);
    mix->exposed = region_alloc(ctx, SLOTS * max_bytes + sizeof mix->word, MEM_ALL);
    mix->model = allocate(SLOTS * max_bytes);
    size_t key_len;
    const void *key = vb_mem_key(mix->exposed.mem, &key_len);
    memcpy(mix->own.key, key, key_len);

    vb_ep_set_user(ep, mix);
    mix->failure = vb_recv(ep, &mix->peer, sizeof mix->peer, NULL, ASYNC);
    if (!mix->failure)
        mix->failure = vb_send(ep, &mix->own, sizeof mix->own, VB_OP(.flags = VB_ASYNC | VB_QUIET));
    return mix;
}

void mix_poll(struct mix *mix)
{
    vb_event events[BATCH];
    mix_step(mix);
    int count = OK(vb_poll(mix->ctx, events, BATCH, has_room(mix) && !mix->is_stopping ? 0 : 1));
    for (int i = 0; i < count; i++)
        mix_handle(&events[i]);
    if (mix->failure && mix->failure != VB_ECLOSED && !vb_ep_error(mix->ep))
        FAIL("an operation failed with %d, and the endpoint tells no cause", mix->failure);
}

uint64_t mix_progress(const struct mix *mix)
{
    return mix->progress;
}

void mix_stop(struct mix *mix)
{
    mix->is_stopping = true;
}

bool mix_is_over(const struct mix *mix)
{
    /* After a failure, a quiet operation that succeeded has no flush to tell of it. */
    for (const struct task *task = mix->tasks; task < mix->tasks + TASKS; task++)
        if (task->kind != IDLE && !is_quiet(task) && (task->kind != RECV || mix->has_ended))
            return false;
    if (mix->has_ended && !mix->failure)
        CHECK_EQ(mix->received, mix->peer_sent);
    return mix->has_ended || (!mix->failure && mix->has_stopped && mix->has_peer_stopped &&
                              mix->received == mix->peer_sent);
}

int mix_close(struct mix *mix, char cause[256])
{
    const char *text = vb_ep_error(mix->ep);
    snprintf(cause, 256, "%s", text ? text : "no cause");
    int closed = vb_ep_close(mix->ep, NULL);
    int rc = mix->failure ? mix->failure : closed;
    if (!mix->failure && closed)
        snprintf(cause, 256, "%s", vb_error());
    for (unsigned i = 0; i < KEPT_MAX; i++)
        release(mix, &mix->kept[i]);
    OK(vb_mem_free(mix->local.mem));
    OK(vb_mem_free(mix->exposed.mem));
    free(mix->model);
    free(mix);
    return rc;
}

void mix_finish(struct mix *mix)
{
    while (!mix_is_over(mix))
        mix_poll(mix);
    if (mix->failure)
        FAIL("the mix failed with %d: %s", mix->failure, vb_ep_error(mix->ep));
    for (unsigned i = 0; i < KEPT_MAX; i++)
        release(mix, &mix->kept[i]);
    OK(vb_close(mix->ctx));
    free(mix->model);
    free(mix);
}
