#include "engine/wire.h"

#include "model/explain.h"

enum {
    TICK_MS = 1,
    BUSY_NS = 10 * MS,  /* after a packet, polls read the socket for this long */
    STREAM_PACKETS = 4, /* so many at once suggest that more will follow */
    STREAM_SPIN_NS = 50 * US,
    SPINNING_POLLS = 16, /* a program that waits for events makes fewer between them */
    POLLS_PER_TICK = 4,  /* with fewer, the program has stopped polling */
    POLL_PACKETS = 256,  /* a poll that has received so many leaves the rest to the next */
    STEADY_TICKS = 8,
    LONGEST_PAUSE_NS = 256 * MS,
    DRAIN_ROUNDS = 1024
};

static struct wire {
    _Atomic bool is_started, is_busy;
    _Atomic uint32_t stands_by; /* a futex */

    /* Polls count these, so that they need no clock. A lost count does no harm. */
    _Atomic uint32_t polls, polled_packets;

    /* The thread's own: */
    uint64_t last_packet_ns;
    uint64_t pause_ns, pause_end_ns; /* it does not stand by during a pause */
} wire;

static struct mutex start_lock = MUTEX_INITIALIZER;
static bool is_open;

/* Update is_busy, after the thread has received @count packets. Returns the time. */
static uint64_t note_packets(unsigned count)
{
    uint64_t now_ns = monotonic_ns();
    if (count || (READ_ONCE(wire.polled_packets) && atomic_exchange(&wire.polled_packets, 0)))
        wire.last_packet_ns = now_ns;
    WRITE_ONCE(wire.is_busy, wire.last_packet_ns + BUSY_NS > now_ns);
    return now_ns;
}

/* Receive until the socket is empty, or the program polls. Returns the time. */
static uint64_t receive_all(void)
{
    uint32_t polls = READ_ONCE(wire.polls);
    for (uint64_t spin_end_ns = 0;;) {
        wire_receiver_lock();
        unsigned count = wire_receive();
        wire_send_acks();
        wire_receiver_unlock();
        uint64_t now_ns = note_packets(count);
        if (count >= STREAM_PACKETS)
            spin_end_ns = now_ns + STREAM_SPIN_NS;
        if ((!count && now_ns >= spin_end_ns) || polls >= SPINNING_POLLS ||
            READ_ONCE(wire.polls) != polls)
            return now_ns;
    }
}

/* Do what the program has left. Returns whether a peer was waiting for that. */
static bool catch_up(void)
{
    wire_receiver_lock();
    unsigned before = wire_count_one_sided();
    bool peer_waited = wire_send_acks();
    wire_receive();
    wire_send_acks();
    peer_waited |= wire_count_one_sided() != before;
    wire_receiver_unlock();
    return peer_waited;
}

/*
 * A program may poll for a while and then wait for an RDMA WRITE in its memory, which nobody would
 * receive for a tick or two. Each time that happens, stay away from standing by for longer.
 */
static void stand_by(void)
{
    unsigned ticks = 0;
    wire.stands_by = true;
    while (atomic_exchange(&wire.polls, 0) >= POLLS_PER_TICK && wire.is_busy) {
        futex_wait(&wire.stands_by, true, TICK_MS * MS);
        if (!wire.stands_by)
            break;
        note_packets(0);
        ticks++;
    }
    bool has_stopped = atomic_exchange(&wire.stands_by, false);
    if (ticks >= STEADY_TICKS)
        wire.pause_ns = 0;
    if (catch_up() && has_stopped) {
        wire.pause_end_ns = monotonic_ns() + wire.pause_ns;
        wire.pause_ns = min_u64(2 * wire.pause_ns + MS, LONGEST_PAUSE_NS);
    }
}

static void *wire_thread(void *unused)
{
    for (;;) {
        udp_wait(wire.is_busy ? TICK_MS : -1);
        if (receive_all() < wire.pause_end_ns)
            wire.polls = 0;
        else if (wire.polls >= SPINNING_POLLS)
            stand_by();
    }
    return unused;
}

int wire_start(void)
{
    if (wire.is_started)
        return 0;
    mutex_lock(&start_lock);
    int error = is_open ? 0 : udp_open();
    is_open = !error;
    if (!error && !wire.is_started && (error = thread_start(wire_thread, NULL, "verbena-wire")))
        model_refuse(error, "cannot start the thread that receives packets");
    wire.is_started = !error;
    mutex_unlock(&start_lock);
    return error;
}

void wire_drain(void)
{
    wire_receiver_lock_first();
    for (unsigned round = 0; wire.is_started && round < DRAIN_ROUNDS && wire_receive(); round++)
        continue;
    wire_send_acks();
    wire_receiver_unlock();
}

/* The ACKs of these packets wait for the next poll, since the program's reply may carry them. */
static unsigned receive_in_poll(void)
{
    if (!wire_receiver_try_lock())
        return 0;
    wire_send_acks();
    unsigned count = wire_receive();
    if (!wire.stands_by)
        wire_send_acks();
    wire_receiver_unlock();
    if (count)
        WRITE_ONCE(wire.polled_packets, count);
    WRITE_ONCE(wire.polls, READ_ONCE(wire.polls) + 1);
    return count;
}

/* The program may compute between polls while the thread stands by, so a poll follows a stream. */
int wire_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
    int taken = cq_poll(cq, count, wc);
    for (unsigned total = 0; !taken && total < POLL_PACKETS && READ_ONCE(wire.is_busy);) {
        unsigned packets = receive_in_poll();
        if (packets)
            taken = cq_poll(cq, count, wc);
        if (packets < STREAM_PACKETS)
            break;
        total += packets;
    }
    return taken;
}

int wire_arm_cq(struct ibv_cq *cq, int solicited_only)
{
    wire.polls = 0;
    if (wire.stands_by && atomic_exchange(&wire.stands_by, false))
        futex_wake(&wire.stands_by);
    return cq_arm(cq, solicited_only);
}

void wire_after_fork(void)
{
    udp_after_fork();
    is_open = false;
    wire = (struct wire){0};
    pthread_mutex_init(&start_lock.mutex, NULL);
    wire_receiver_after_fork();
}
