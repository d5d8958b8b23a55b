/*
 * A LogGP model of the network, with every time multiplied by N.
 *
 * A port sends one burst at a time and receives one at a time, each for as long as its speed and
 * message rate need. All processes book those times in the port's record. A burst reaches its
 * receiver one latency after it starts. A queue pair books its next burst only when the last has
 * been received, so that senders share a port evenly. It books the receiver's port only once the
 * burst starts, since a booking made ahead would leave that port idle until then.
 *
 *     posted -> the request flows -> executed -> the response flows, or an ACK -> completed
 *
 * Bookings follow the model's times and not the clock, so a thread that runs late catches up.
 */
#include "engine/slow_motion.h"

#include "engine/transmit.h"

#include <sched.h>
#include <stdlib.h>

enum {
    BURST_BYTES = 32 << 10
};

enum leg {
    REQUEST,
    RESPONSE
};

/* A request or response in flight. */
struct flow {
    const struct model_port *from, *to; /* either may be NULL */
    uint64_t ready_ns;                  /* 0 while it waits for an earlier request */
    uint64_t arrival_ns;                /* 0 until its last burst is booked */
    uint64_t burst_ns;                  /* the start of one that only the sender has booked, or 0 */
    uint32_t bytes_left;
    bool has_started;
};

struct plan {
    struct flow legs[2];
    uint64_t latency_ns;
};

static uint64_t occupancy_ns(const struct model_port *port, uint32_t bytes, bool is_first)
{
    uint64_t factor = model_slow_motion();
    uint64_t wire_ns = factor * bytes * 8000 / port->speed_mbps;
    return is_first ? max_u64(wire_ns, factor * MODEL_BILLION / port->messages_per_s) : wire_ns;
}

/* Take the port's next free @duration_ns from @earliest_ns on. Returns their end. */
static uint64_t book(_Atomic uint64_t *free_ns, uint64_t earliest_ns, uint64_t duration_ns)
{
    uint64_t found = *free_ns;
    while (
        !atomic_compare_exchange_weak(free_ns, &found, max_u64(found, earliest_ns) + duration_ns))
        continue;
    return max_u64(found, earliest_ns) + duration_ns;
}

static uint64_t sending_ns(const struct flow *flow)
{
    uint32_t bytes = min_u64(flow->bytes_left, BURST_BYTES);
    return flow->from ? occupancy_ns(flow->from, bytes, !flow->has_started) : 0;
}

/* Returns when the next burst starts. */
static uint64_t book_sender(const struct flow *flow, uint64_t earliest_ns)
{
    if (!flow->from)
        return earliest_ns;
    uint64_t duration_ns = sending_ns(flow);
    return book(&shared->ports[flow->from->index].sending_until_ns, earliest_ns, duration_ns) -
           duration_ns;
}

/* Returns when the sender may start its next burst. */
static uint64_t book_receiver(struct flow *flow, uint64_t latency_ns)
{
    uint32_t bytes = min_u64(flow->bytes_left, BURST_BYTES);
    uint64_t start_ns = flow->burst_ns, end_ns = start_ns + sending_ns(flow);
    if (flow->to) {
        uint64_t taken_ns =
            book(&shared->ports[flow->to->index].receiving_until_ns, start_ns + latency_ns,
                 occupancy_ns(flow->to, bytes, !flow->has_started));
        end_ns = max_u64(end_ns, taken_ns - latency_ns);
    }
    flow->burst_ns = 0;
    flow->has_started = true;
    flow->bytes_left -= bytes;
    if (!flow->bytes_left)
        flow->arrival_ns = end_ns + latency_ns;
    return end_ns;
}

/* Book the bursts whose time has come. Returns the time of the next, or 0 if there is none. */
static uint64_t advance(struct qp *qp, struct plan *plan, enum leg leg, uint64_t now_ns)
{
    struct flow *flow = &plan->legs[leg];
    uint64_t *clock_ns = &qp->sq.clocks_ns[leg];
    while (!flow->arrival_ns) {
        uint64_t start_ns = max_u64(flow->ready_ns, *clock_ns);
        if (start_ns > now_ns)
            return start_ns;
        if (!flow->burst_ns)
            flow->burst_ns = book_sender(flow, start_ns);
        if (flow->burst_ns > now_ns)
            return flow->burst_ns;
        *clock_ns = book_receiver(flow, plan->latency_ns);
    }
    return 0;
}

/* Later requests are sent while the first is in flight, if fences and max_rd_atomic allow. */
static uint64_t send_requests(struct qp *qp, uint64_t now_ns)
{
    uint32_t rd_atomics = qp->sq.rd_atomics;
    for (struct wqe *wqe = qp->sq.next; wqe; wqe = wqe->next) {
        struct plan *plan = wqe->plan;
        struct flow *flow = &plan->legs[REQUEST];
        if (wqe_awaits_rd_atomics(qp, wqe, rd_atomics)) {
            flow->ready_ns = 0;
            break;
        }
        flow->ready_ns = flow->ready_ns ? flow->ready_ns : now_ns;
        uint64_t next_ns = advance(qp, plan, REQUEST, now_ns);
        if (next_ns)
            return next_ns;
        rd_atomics += wqe_operation(wqe)->is_rd_atomic;
    }
    return NO_DEADLINE;
}

static uint64_t send_responses(struct qp *qp, uint64_t now_ns)
{
    for (struct wqe *wqe = qp->sq.oldest; qp->sq.rd_atomics && wqe != qp->sq.next;
         wqe = wqe->next) {
        uint64_t next_ns = advance(qp, wqe->plan, RESPONSE, now_ns);
        if (next_ns)
            return next_ns;
    }
    return NO_DEADLINE;
}

static void *make_plan(struct request *request, struct wqe *wqe)
{
    struct qp *qp = request->qp;
    struct plan *plan = malloc(sizeof(*plan));
    if (!plan)
        return NULL;
    const struct operation *operation = request->operation;
    const struct model_port *here = operation->is_local ? NULL : qp->port;
    const struct model_port *there = here ? transmit_destination(request) : NULL;
    uint64_t latency_ns = here ? model_topology()->networks[here->network].latency_ns : 0;
    bool is_held_back = wqe_awaits_rd_atomics(qp, wqe, qp->sq.rd_atomics);
    *plan = (struct plan){
        .legs[REQUEST] = {here, there, is_held_back ? 0 : monotonic_ns(),
                          .bytes_left = operation->is_rd_atomic ? 0 : request->length},
        .legs[RESPONSE] = {there, here, .bytes_left = request->length},
        .latency_ns = latency_ns * model_slow_motion(),
    };
    return plan;
}

static uint64_t arrival_or(const struct flow *flow, uint64_t booking_ns)
{
    return flow->arrival_ns ? min_u64(flow->arrival_ns, booking_ns) : booking_ns;
}

static uint64_t execution_due(struct request *request, struct wqe *wqe, uint64_t now_ns)
{
    const struct plan *plan = wqe->plan;
    return arrival_or(&plan->legs[REQUEST], send_requests(request->qp, now_ns));
}

static void executed(struct request *request, struct wqe *wqe)
{
    struct plan *plan = wqe->plan;
    struct flow *response = &plan->legs[RESPONSE];
    response->ready_ns = plan->legs[REQUEST].arrival_ns;
    if (!request->operation->is_rd_atomic)
        response->arrival_ns = response->ready_ns + (wqe->responder_port ? plan->latency_ns : 0);
}

static uint64_t completion_due(struct request *request, struct wqe *wqe, uint64_t now_ns)
{
    const struct plan *plan = wqe->plan;
    return arrival_or(&plan->legs[RESPONSE], send_responses(request->qp, now_ns));
}

static bool completes(struct request *request, struct wqe *wqe)
{
    (void)request;
    (void)wqe;
    return true;
}

static void release(struct wqe *wqe)
{
    free(wqe->plan);
}

/* Yield after an empty poll: there may be many more ranks than cores, and each must run on time. */
static void polled(int count)
{
    if (!count)
        sched_yield();
}

const struct schedule slow_motion_schedule = {
    make_plan, execution_due, completion_due, executed, completes, release, polled, NULL,
};
