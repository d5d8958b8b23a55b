#include "engine/wire.h"

#include "model/explain.h"

enum {
    TICK_MS = 1,
    BUSY_NS = 10 * MS,  /* after a packet, polls read the socket for this long */
    STREAM_PACKETS = 4, /* so many at once suggest that more will follow */
    STREAM_SPIN_NS = 50 * US,
    SPINNING_POLLS = 16,   /* a program that waits for events makes fewer between them */
    POLLING_NS = 50 * US,  /* the program polls if its last poll is this recent */
    STOPPED_NS = 300 * US, /* and has stopped if it is this old */
    STEADY_TICKS = 8,
    DRAIN_ROUNDS = 1024,
    LONGEST_PAUSE_NS = 256 * MS
};

static struct wire {
    _Atomic bool is_started, is_busy;
    _Atomic uint32_t stands_by; /* a futex */
    _Atomic uint32_t polls;     /* since a CQ was last armed, up to SPINNING_POLLS */
    _Atomic uint64_t last_poll_ns, last_packet_ns;
    uint64_t pause_ns, pause_end_ns; /* the thread does not stand by during a pause */
} wire;

static struct mutex start_lock = MUTEX_INITIALIZER;
static bool is_open;

static bool is_recent(uint64_t time_ns, uint64_t age_ns)
{
    return time_ns + age_ns > monotonic_ns();
}

static unsigned receive_in_thread(void)
{
    wire_receiver_lock();
    unsigned count = wire_receive();
    wire_send_acks();
    wire_receiver_unlock();
    return count;
}

/* Receive until the socket is empty, or the program takes over. */
static void receive_all(void)
{
    for (uint64_t spin_end_ns = 0;;) {
        unsigned count = receive_in_thread();
        uint64_t now_ns = monotonic_ns();
        if (count) {
            WRITE_ONCE(wire.last_packet_ns, now_ns);
            WRITE_ONCE(wire.is_busy, true);
        }
        if (count >= STREAM_PACKETS)
            spin_end_ns = now_ns + STREAM_SPIN_NS;
        if ((!count && now_ns >= spin_end_ns) || READ_ONCE(wire.last_poll_ns) + POLLING_NS > now_ns)
            return;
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
 * receive until the next tick. Each time that happens, stay away from standing by for longer.
 */
static void stand_by(void)
{
    unsigned ticks = 0;
    wire.stands_by = true;
    while (wire.stands_by && wire.polls && is_recent(wire.last_poll_ns, STOPPED_NS) &&
           is_recent(wire.last_packet_ns, BUSY_NS)) {
        futex_wait(&wire.stands_by, true, TICK_MS * MS);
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

static bool program_polls(void)
{
    return wire.is_busy && wire.polls >= SPINNING_POLLS &&
           is_recent(wire.last_poll_ns, POLLING_NS) && monotonic_ns() >= wire.pause_end_ns;
}

static void *wire_thread(void *unused)
{
    for (;;) {
        WRITE_ONCE(wire.is_busy, is_recent(wire.last_packet_ns, BUSY_NS));
        if (program_polls()) {
            stand_by();
        } else {
            udp_wait(wire.is_busy ? TICK_MS : -1);
            receive_all();
        }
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
    wire_receiver_lock();
    for (unsigned round = 0; wire.is_started && round < DRAIN_ROUNDS && wire_receive(); round++)
        continue;
    wire_send_acks();
    wire_receiver_unlock();
}

/* The ACKs of these packets wait for the next poll, since the program's reply may carry them. */
static bool receive_in_poll(void)
{
    if (!wire_receiver_try_lock())
        return false;
    wire_send_acks();
    unsigned count = wire_receive();
    if (!wire.stands_by)
        wire_send_acks();
    wire_receiver_unlock();

    uint64_t now_ns = monotonic_ns();
    uint32_t polls = READ_ONCE(wire.polls);
    WRITE_ONCE(wire.last_poll_ns, now_ns);
    if (count)
        WRITE_ONCE(wire.last_packet_ns, now_ns);
    if (polls < SPINNING_POLLS)
        cas32(&wire.polls, polls, polls + 1);
    return count;
}

int wire_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
    int taken = cq_poll(cq, count, wc);
    return taken || !READ_ONCE(wire.is_busy) || !receive_in_poll() ? taken : cq_poll(cq, count, wc);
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
