/*
 * Seeded churn: in each of two processes, threads share one context and one endpoint. They send,
 * receive, put, get, move lists and add, while they cancel, time out and are interrupted, under
 * faults that a connection survives. Each operation must have exactly one outcome. A message must
 * arrive once if its send succeeded, and else never.
 *
 * It runs rounds for a tenth of TEST_SOAK_SECONDS, or else one.
 */
#include "support/broken_sockets.h"
#include "support/support.h"

#include <signal.h>
#include <stdatomic.h>

enum {
    SENDERS = 3,
    SLOTS = 4,       /* open operations of one thread */
    MESSAGES = 1200, /* at most, of one process in one round */
    LAST = MESSAGES, /* the number of the message that ends the round */
    BYTES_MAX = 300 * 1024,
    /* The region that the peer reaches: a counter, bytes to get, and room for puts. */
    TO_GET = 4096,
    TO_PUT = TO_GET + BYTES_MAX,
    REGION_BYTES = TO_PUT + SENDERS * SLOTS * BYTES_MAX,
    PIECES_MAX = 5000, /* so that the longest lists are copied without the lock */
    REGION_TAG = 99999
};

enum kind {
    SEND,
    PUT,
    GET,
    PUT_LIST,
    GET_LIST,
    ADD,
    FLUSH,
    RECV
};

struct slot {
    atomic_bool is_open;
    enum kind kind;
    uint64_t number, len;
    struct region buffer;
};

struct worker {
    uint64_t random;
    unsigned index;
    struct slot slots[SLOTS];
    vb_piece pieces[PIECES_MAX];
};

static struct {
    struct end end;
    struct region region;
    uint8_t key[VB_KEY_MAX];
    struct worker workers[SENDERS + 1];
    atomic_uint next_number, senders, added, adds_in_doubt, failed_adds, failed_flushes, stopped;
    atomic_bool has_last, is_over;
    atomic_uchar sent[MESSAGES + 1], arrived[MESSAGES + 1];
} self;

static unsigned pick(struct worker *worker, unsigned count)
{
    return draw(&worker->random) % count;
}

static void note_arrival(const uint8_t *bytes, size_t len)
{
    uint64_t head[2];
    memcpy(head, bytes, sizeof head);
    CHECK_RANGE(head[0], 0, LAST);
    CHECK_EQ(len, head[1]);
    verify(bytes + sizeof head, len - sizeof head, head[0]);
    self.arrived[head[0]]++;
    if (head[0] == LAST)
        self.has_last = true;
}

static void note_outcome(struct slot *slot, int status, size_t len)
{
    bool is_stopped = status == VB_ECANCELED || status == VB_ETIMEDOUT || status == VB_EINTR;
    /* A flush repeats the failure of an add whose event has not been polled yet. */
    bool is_add_failure = (slot->kind == ADD || slot->kind == FLUSH) &&
                          (status == VB_EINDOUBT || status == VB_EUNREACH);
    if (status && !is_stopped && !is_add_failure)
        FAIL("an operation of kind %d failed with %d: %s", slot->kind, status,
             vb_ep_error(self.end.ep));
    if (!slot->is_open)
        FAIL("an operation of kind %d has a second outcome, %d", slot->kind, status);
    self.stopped += is_stopped;
    self.adds_in_doubt += slot->kind == ADD && status == VB_EINDOUBT;
    *(slot->kind == ADD ? &self.failed_adds : &self.failed_flushes) += is_add_failure;
    if (status == 0 && slot->kind == SEND)
        self.sent[slot->number]++;
    else if (status == 0 && slot->kind == RECV)
        note_arrival(slot->buffer.bytes, len);
    else if (status == 0 && (slot->kind == GET || slot->kind == GET_LIST))
        verify(slot->buffer.bytes, slot->len, REGION_TAG);
    else if (status == 0 && slot->kind == ADD)
        self.added++;
    /* The buffer is the program's again, so a late use of it shows as a wrong message. */
    memset(slot->buffer.bytes, 0xee, 64);
    slot->is_open = false;
}

static void write_message(struct slot *slot, uint64_t number)
{
    uint64_t head[] = {slot->number = number, slot->len};
    memcpy(slot->buffer.bytes, head, sizeof head);
    fill(slot->buffer.bytes + sizeof head, slot->len - sizeof head, number);
}

/* Cut the slot's bytes into pieces, the last first so that none merge. Gives how many. */
static size_t cut_up(struct worker *worker, const struct slot *slot, uint64_t offset)
{
    static const unsigned counts[] = {1, 3, 3, 40, 40, 40, 300, PIECES_MAX};
    size_t count = counts[pick(worker, COUNT(counts))];
    for (size_t i = 0; i < count; i++) {
        uint64_t at = slot->len * i / count, len = slot->len * (i + 1) / count - at;
        worker->pieces[count - 1 - i] = (vb_piece){slot->buffer.bytes + at, offset + at, len};
    }
    return count;
}

static int call(struct worker *worker, struct slot *slot, const vb_op *op, size_t *len)
{
    vb_ep *ep = self.end.ep;
    void *bytes = slot->buffer.bytes;
    size_t place = worker->index * SLOTS + (slot - worker->slots);
    switch (slot->kind) {
    case SEND:
        return vb_send(ep, bytes, slot->len, op);
    case PUT:
        return vb_put(ep, bytes, slot->len, self.key, TO_PUT + place * BYTES_MAX, op);
    case GET:
        return vb_get(ep, bytes, slot->len, self.key, TO_GET, op);
    case PUT_LIST:
        return vb_put_list(ep, worker->pieces, cut_up(worker, slot, TO_PUT + place * BYTES_MAX),
                           self.key, op);
    case GET_LIST:
        return vb_get_list(ep, worker->pieces, cut_up(worker, slot, TO_GET), self.key, op);
    case ADD:
        return vb_fetch_add(ep, 1, NULL, self.key, 0, op);
    case FLUSH:
        return vb_flush(ep, op);
    default:
        return vb_recv(ep, bytes, BYTES_MAX, len, op);
    }
}

/* Start an operation in a slot, or cancel the one that is open there. */
static void step(struct worker *worker, enum kind kind)
{
    static const size_t sizes[] = {16, 200, 5000, 40000, BYTES_MAX, BYTES_MAX};
    struct slot *slot = &worker->slots[pick(worker, SLOTS)];
    if (slot->is_open) {
        if (pick(worker, 2))
            OK(vb_cancel(self.end.ep, slot));
        else
            sleep_ms(1);
        return;
    }
    slot->kind = kind;
    slot->len = sizes[pick(worker, COUNT(sizes))];
    unsigned number = kind == SEND ? self.next_number++ : 0;
    if (number >= MESSAGES)
        return;
    if (kind == SEND)
        write_message(slot, number);
    bool is_async = pick(worker, 3), is_registered = kind != ADD && pick(worker, 2);
    const vb_op *op = VB_OP(.flags = is_async ? VB_ASYNC : 0, .user = slot,
                            .mem = is_registered ? slot->buffer.mem : NULL,
                            .timeout_ms = is_async ? 0 : 1 + pick(worker, 2));
    size_t len = 0;
    slot->is_open = true;
    int rc = call(worker, slot, op, &len);
    if (!is_async)
        note_outcome(slot, rc, len);
    else if (OK(rc) == 0 && pick(worker, 4) == 0)
        OK(vb_cancel(self.end.ep, slot));
}

/* An operation that has no outcome shows as a timeout here. */
static void await_outcomes(struct worker *worker)
{
    for (struct slot *slot = worker->slots; slot < worker->slots + SLOTS; slot++) {
        OK(vb_cancel(self.end.ep, slot));
        while (slot->is_open)
            sleep_ms(1);
    }
}

static void *keep_sending(void *argument)
{
    static const enum kind kinds[] = {SEND, SEND,     SEND,     SEND,  SEND, PUT,
                                      GET,  PUT_LIST, GET_LIST, FLUSH, ADD};
    struct worker *worker = argument;
    unsigned kind_count = COUNT(kinds) - !has_atomics();
    while (self.next_number < scaled(100, 250, MESSAGES))
        step(worker, kinds[pick(worker, kind_count)]);
    await_outcomes(worker);
    self.senders--;
    return NULL;
}

/* Messages can be recalled only while no receive is posted and no poll reports them. */
static void *keep_receiving(void *argument)
{
    struct worker *worker = argument;
    while (!self.has_last) {
        step(worker, RECV);
        if (pick(worker, 16))
            continue;
        OK(vb_ep_pause(self.end.ep, 1));
        await_outcomes(worker);
        sleep_ms((int)pick(worker, 8));
        OK(vb_ep_pause(self.end.ep, 0));
    }
    await_outcomes(worker);
    return NULL;
}

static void *keep_polling(void *unused)
{
    while (!self.is_over) {
        vb_event events[8];
        int count = vb_poll(self.end.ctx, events, COUNT(events), 5);
        for (vb_event *event = events; count != VB_EINTR && event < events + OK(count); event++) {
            if (event->kind == VB_EV_DONE)
                note_outcome(event->user, event->status, event->len);
            else if (event->kind == VB_EV_MESSAGE)
                note_arrival(event->data, event->len);
            else if (event->kind != VB_EV_LARGE)
                FAIL("there is an event of kind %u: %s", event->kind, vb_ep_error(self.end.ep));
        }
    }
    return unused;
}

static void inject_a_fault(struct peer *other, uint64_t *random)
{
    static const char *const packet_faults[] = {"loss 1%", "duplicate 5%", "reorder 5%"};
    unsigned choice = draw(random) % 4, which = draw(random) % 6;
    if (choice == 0) {
        peer_suspend(other);
        sleep_ms(20);
        peer_signal(other, SIGCONT);
    } else if (!strcmp(test_transport(), "tcp")) {
        peer_signal(other, BREAK_SOCKETS);
    } else if (has_fabric() && is_over_rdma()) {
        if (choice == 1)
            fault("%s", packet_faults[which % COUNT(packet_faults)]);
        else
            fault("port-down %s/mlx5_0:%u", own_host(), 1 + which % 2);
        sleep_ms(50);
        fault("clear");
    }
    sleep_ms(50);
}

static void disturb(struct peer *other, uint64_t *random)
{
    while (self.senders) {
        sleep_ms((int)(draw(random) % 10));
        OK(vb_interrupt(self.end.ctx));
        sleep_ms((int)(draw(random) % 2));
        OK(vb_interrupt_clear(self.end.ctx));
        if (other != parent)
            inject_a_fault(other, random);
    }
}

static uint64_t swap(struct peer *other, uint64_t own)
{
    peer_send(other, own);
    return peer_recv(other);
}

static void compare_ledgers(struct peer *other)
{
    for (unsigned first = 0; first <= LAST; first += 64) {
        uint64_t sent = 0;
        for (unsigned i = first; i <= LAST && i < first + 64; i++)
            sent |= (uint64_t)atomic_exchange(&self.sent[i], 0) << (i - first);
        sent = swap(other, sent);
        for (unsigned i = first; i <= LAST && i < first + 64; i++)
            CHECK_EQ(atomic_exchange(&self.arrived[i], 0), sent >> (i - first) & 1);
    }
    uint64_t counter = 0;
    OK(vb_get(self.end.ep, &counter, sizeof counter, self.key, 0, NULL));
    CHECK_RANGE(counter, self.added, self.added + self.adds_in_doubt);
    CHECK(self.failed_adds || !self.failed_flushes);
    peer_barrier(other);
}

static void run_round(struct peer *other, uint64_t *random)
{
    pthread_t threads[SENDERS + 1];
    allow_seconds(90);
    self.has_last = self.is_over = false;
    self.next_number = 0;
    self.senders = SENDERS;
    pthread_t pollers[] = {thread_start(keep_polling, NULL), thread_start(keep_polling, NULL)};
    for (unsigned i = 0; i <= SENDERS; i++) {
        self.workers[i].random = draw(random);
        threads[i] = thread_start(i < SENDERS ? keep_sending : keep_receiving, &self.workers[i]);
    }
    disturb(other, random);
    struct slot *last = self.workers[0].slots;
    last->len = 16;
    write_message(last, LAST);
    OK(vb_send(self.end.ep, last->buffer.bytes, last->len, NULL));
    self.sent[LAST]++;
    for (unsigned i = 0; i <= SENDERS; i++)
        thread_join(threads[i]);
    self.is_over = true;
    for (unsigned i = 0; i < COUNT(pollers); i++)
        thread_join(pollers[i]);
    CHECK_EQ(vb_poll(self.end.ctx, &(vb_event){0}, 1, 0), 0);
    compare_ledgers(other);
}

static void churn(struct peer *other, uint64_t random)
{
    const char *seconds = getenv("TEST_SOAK_SECONDS");
    int64_t until = now_ms() + (seconds ? 100 * strtoll(seconds, NULL, 10) : 0);
    self.region = region_alloc(self.end.ctx, REGION_BYTES, MEM_ALL);
    fill(self.region.bytes + TO_GET, BYTES_MAX, REGION_TAG);
    for (unsigned i = 0; i <= SENDERS; i++) {
        self.workers[i].index = i;
        for (unsigned j = 0; j < SLOTS; j++)
            self.workers[i].slots[j].buffer = region_alloc(self.end.ctx, BYTES_MAX, 0);
    }
    send_key(self.end.ep, self.region.mem);
    recv_key(self.end.ep, self.key);
    bool wants_more;
    do {
        run_round(other, &random);
        wants_more = now_ms() < until;
    } while (swap(other, wants_more) && wants_more);
    CHECK(self.stopped > 0);
    OK(vb_close(self.end.ctx));
}

/* With this timeout, every fault ends long before a call gives up draining. */
#define PATIENT VB_OPTIONS(.timeout_ms = 40000, .spin_us = 1, .stripe_bytes = 64 * KIB)

ROLE(churning_server)
{
    allow_broken_sockets(test_seed());
    self.end = serve(PATIENT);
    churn(parent, ~test_seed());
}

TEST(threads_cancels_and_faults_leave_each_operation_one_outcome)
{
    struct peer *server = peer_start_on("node-b", churning_server);
    self.end = dial(server, PATIENT);
    churn(server, test_seed());
    peer_join(server);
}
