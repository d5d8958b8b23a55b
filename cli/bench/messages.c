/* The loops that send and receive: round trips, streams, and waking a blocked receiver. */
#include "bench/bench.h"
#include "bench/must.h"
#include "bench/payload.h"

#include <string.h>

#define WAKE_INTERVAL_NS (2 * NS_PER_MS) /* far longer than a blocked call spins */

enum {
    BATCH = 64,
    WAKE_WARM_UP = 256, /* round trips with no pause, which touch every receive buffer once */
    WINDOW = 64         /* sends whose events are awaited */
};

#define EACH_PEER(peer, bench)                                                                 \
    for (struct peer * (peer) = (bench)->peers; (peer) < (bench)->peers + (bench)->peer_count; \
         (peer)++)

static void fill(const struct bench *bench, struct peer *to, void *bytes)
{
    payload_fill(bytes, bench->size, payload_seed(bench->team->rank, to->rank, to->sent++));
}

static void check(const struct bench *bench, struct peer *from, const void *bytes, size_t len)
{
    buffers_check_length(bench, len, from->rank);
    buffers_check(bench, bytes, from->rank,
                  payload_seed(from->rank, bench->team->rank, from->received++));
}

static inline void send_to_each(const struct bench *bench, const vb_op *op, bool verify)
{
    EACH_PEER (peer, bench) {
        if (verify)
            fill(bench, peer, bench->out);
        must(vb_send(peer->ep, bench->out, bench->size, op));
    }
}

static inline void receive_from_each(const struct bench *bench, const vb_op *op, bool verify)
{
    EACH_PEER (peer, bench) {
        size_t len;
        must(vb_recv(peer->ep, bench->in, bench->size, &len, op));
        if (verify)
            check(bench, peer, bench->in, len);
    }
}

static void blocking_round_trips(struct bench *bench, uint64_t iters)
{
    const vb_op *op = bench->mem ? VB_OP(.mem = bench->mem) : NULL;
    const bool verify = bench->plan->verify;
    if (!bench->is_initiator) {
        for (uint64_t i = 0; i < iters; i++) {
            receive_from_each(bench, op, verify);
            send_to_each(bench, op, verify);
        }
        return;
    }
    uint64_t mark_ns = meter_now_ns();
    for (uint64_t i = 0; i < iters && bench->peer_count; i++) {
        send_to_each(bench, op, verify);
        if (i) /* read the clock while the message is in flight, where that adds no latency */
            mark_ns = histogram_lap(bench->latencies, mark_ns);
        receive_from_each(bench, op, verify);
    }
    histogram_lap(bench->latencies, mark_ns);
}

static void check_event(const vb_event *event)
{
    if (event->status >= 0)
        return;
    const char *cause = event->ep ? vb_ep_error(event->ep) : NULL;
    DIE("%s", cause ? cause : vb_strerror(event->status));
}

void messages_wait_for_room(const struct bench *bench)
{
    vb_event events[BATCH];
    int count = must(vb_poll(bench->team->ctx, events, BATCH, VB_FOREVER));
    for (int i = 0; i < count; i++)
        check_event(&events[i]);
}

static void flush_each(const struct bench *bench)
{
    EACH_PEER (peer, bench)
        must(vb_flush(peer->ep, NULL));
}

static inline void post(const struct bench *bench, vb_ep *ep, const void *bytes, const vb_op *op)
{
    int rc;
    while ((rc = vb_send(ep, bytes, bench->size, op)) == VB_EAGAIN)
        messages_wait_for_room(bench);
    must(rc);
}

static void send_verified(const struct bench *bench, uint64_t iters, const vb_op *op)
{
    uint64_t slot = 0;
    for (uint64_t i = 0; i < iters; i++)
        EACH_PEER (peer, bench) {
            if (slot == bench->slots) {
                flush_each(bench);
                slot = 0;
            }
            uint8_t *bytes = bench->out + slot++ * bench->size;
            fill(bench, peer, bytes);
            post(bench, peer->ep, bytes, op);
        }
}

static void send_stream(const struct bench *bench, uint64_t iters)
{
    const vb_op *op = VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_MORE, .mem = bench->mem);
    if (bench->plan->verify)
        send_verified(bench, iters, op);
    else
        for (uint64_t i = 0; i < iters; i++)
            EACH_PEER (peer, bench)
                post(bench, peer->ep, bench->out, op);
    flush_each(bench);
}

/* Returns whether the message has been received; if not, VB_EV_DONE follows. */
static bool receive_large(const struct bench *bench, struct peer *from)
{
    size_t len;
    if (!bench->plan->verify) {
        int rc = vb_recv(from->ep, bench->in, bench->size, NULL,
                         VB_OP(.flags = VB_ASYNC, .mem = bench->mem));
        if (rc != VB_EAGAIN)
            return must(rc) != 0;
    }
    must(vb_recv(from->ep, bench->in, bench->size, &len, VB_OP(.mem = bench->mem)));
    if (bench->plan->verify)
        check(bench, from, bench->in, len);
    return true;
}

/* Returns whether @event brought a message. */
static inline bool handle_event(const struct bench *bench, const vb_event *event, bool verify)
{
    struct peer *from = event->ep_user;
    if (event->kind == VB_EV_MESSAGE && from) {
        if (verify || event->len != bench->size)
            check(bench, from, event->data, event->len);
        /* A program could use the data in place. The copy makes the work equal to other tools'. */
        memcpy(bench->in, event->data, bench->size);
        return true;
    }
    check_event(event);
    return event->kind == VB_EV_LARGE && from ? receive_large(bench, from)
                                              : event->kind == VB_EV_DONE;
}

static void receive_stream(const struct bench *bench, uint64_t iters)
{
    vb_event events[BATCH];
    const bool verify = bench->plan->verify;
    for (uint64_t received = 0, expected = iters * bench->peer_count; received < expected;) {
        int count = must(vb_poll(bench->team->ctx, events, BATCH, VB_FOREVER));
        for (int i = 0; i < count; i++)
            received += handle_event(bench, &events[i], verify);
    }
}

static void receive_stream_blocking(const struct bench *bench, uint64_t iters)
{
    const vb_op *op = bench->mem ? VB_OP(.mem = bench->mem) : NULL;
    const bool verify = bench->plan->verify;
    for (uint64_t i = 0; i < iters; i++)
        receive_from_each(bench, op, verify);
}

static void send_stream_blocking(const struct bench *bench, uint64_t iters)
{
    const vb_op *op = bench->mem ? VB_OP(.mem = bench->mem) : NULL;
    const bool verify = bench->plan->verify;
    for (uint64_t i = 0; i < iters; i++)
        send_to_each(bench, op, verify);
}

/* One end of a pair in the style of events. The `user` of a send's event points to this. */
struct tally {
    const struct bench *bench;
    uint64_t sending, received;
    bool verify;
};

static inline void take_events(struct tally *tally)
{
    vb_event events[BATCH];
    int count = must(vb_poll(tally->bench->team->ctx, events, BATCH, VB_FOREVER));
    for (const vb_event *event = events; event < events + count; event++)
        if (event->kind == VB_EV_DONE && event->user == tally && event->status == 0)
            tally->sending--;
        else
            tally->received += handle_event(tally->bench, event, tally->verify);
}

static inline void send_with_event(struct tally *tally, const vb_op *op)
{
    const struct bench *bench = tally->bench;
    /* Verified messages differ, so each waits for the buffer. */
    while (tally->sending >= (tally->verify ? 1 : WINDOW))
        take_events(tally);
    if (tally->verify)
        fill(bench, bench->peers, bench->out);
    int rc;
    while ((rc = vb_send(bench->peers->ep, bench->out, bench->size, op)) == VB_EAGAIN)
        take_events(tally);
    must(rc);
    tally->sending++;
}

static inline void await_messages(struct tally *tally, uint64_t count)
{
    while (tally->received < count)
        take_events(tally);
}

static void await_sends(struct tally *tally)
{
    while (tally->sending)
        take_events(tally);
}

static void event_round_trips(struct bench *bench, uint64_t iters)
{
    struct tally tally = {.bench = bench, .verify = bench->plan->verify};
    const vb_op *op = VB_OP(.flags = VB_ASYNC, .mem = bench->mem, .user = &tally);
    const bool initiates = bench->is_initiator;
    uint64_t mark_ns = meter_now_ns();
    for (uint64_t i = 0; i < iters; i++) {
        await_messages(&tally, initiates ? i : i + 1);
        send_with_event(&tally, op);
        if (initiates && i)
            mark_ns = histogram_lap(bench->latencies, mark_ns);
    }
    await_messages(&tally, iters);
    histogram_lap(bench->latencies, mark_ns);
    await_sends(&tally);
}

static void send_stream_with_events(const struct bench *bench, uint64_t iters)
{
    struct tally tally = {.bench = bench, .verify = bench->plan->verify};
    const vb_op *op = VB_OP(.flags = VB_ASYNC, .mem = bench->mem, .user = &tally);
    for (uint64_t i = 0; i < iters; i++)
        send_with_event(&tally, op);
    await_sends(&tally);
}

void messages_round_trips(struct bench *bench, uint64_t iters)
{
    if (bench->plan->style == STYLE_EVENTS && bench->peer_count)
        event_round_trips(bench, iters);
    else
        blocking_round_trips(bench, iters);
}

void messages_stream(struct bench *bench, uint64_t iters)
{
    const struct plan *plan = bench->plan;
    bool sends = bench->is_initiator != (plan->pattern->shape == SHAPE_FAN_IN);
    if (!bench->peer_count)
        return;
    if (sends && plan->style == STYLE_BLOCKING)
        send_stream_blocking(bench, iters);
    else if (sends && plan->style == STYLE_EVENTS)
        send_stream_with_events(bench, iters);
    else if (sends)
        send_stream(bench, iters);
    else if (plan->blocking || plan->style == STYLE_BLOCKING)
        receive_stream_blocking(bench, iters);
    else
        receive_stream(bench, iters);
}

/* The initiator busy-polls, so that a sample holds one wake-up and not two. */
static void await_reply(const struct bench *bench)
{
    vb_event event;
    while (!must(vb_poll(bench->team->ctx, &event, 1, 0)) ||
           !handle_event(bench, &event, bench->plan->verify))
        continue;
}

void messages_wake(struct bench *bench, uint64_t iters)
{
    if (!bench->is_initiator) {
        messages_round_trips(bench, iters);
        return;
    }
    for (uint64_t i = 0; i < iters && bench->peer_count; i++) {
        meter_sleep_ns(WAKE_INTERVAL_NS);
        uint64_t start_ns = meter_now_ns();
        send_to_each(bench, VB_OP(.mem = bench->mem), bench->plan->verify);
        await_reply(bench);
        histogram_lap(bench->latencies, start_ns);
    }
}

void messages_run_wake(struct bench *bench, struct measurements *measurements)
{
    buffers_make(bench, sizeof(uint64_t));
    team_barrier(bench->team);
    messages_round_trips(bench, WAKE_WARM_UP);
    team_barrier(bench->team);
    buffers_free(bench);
    measure_sizes(bench, measurements);
    uint64_t idle_ns = bench->plan->time_ms * NS_PER_MS, cpu_ns = 0;
    if (bench->peer_count && bench->is_initiator) {
        meter_sleep_ns(idle_ns);
        must(vb_send(bench->peers->ep, "", 0, NULL));
    } else if (bench->peer_count) {
        uint64_t before_ns = meter_read_ns(CLOCK_PROCESS_CPUTIME_ID);
        must(vb_recv(bench->peers->ep, NULL, 0, NULL, NULL));
        cpu_ns = meter_read_ns(CLOCK_PROCESS_CPUTIME_ID) - before_ns;
    }
    add_figure(measurements, "idle_cpu_percent", "percent of a CPU used by a blocked receiver",
               100 * (double)team_max(bench->team, cpu_ns) / (double)idle_ns);
}
