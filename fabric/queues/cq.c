/* The life of a completion queue. Reading it is in poll.c. */
#include "queues/cq.h"

#include "base/heap.h"
#include "base/service.h"
#include "model/explain.h"
#include "model/faults.h"
#include "queues/channel.h"
#include "queues/events.h"
#include "queues/poll.h"
#include "queues/qp.h"

#include <errno.h>
#include <stdlib.h>

enum {
    SMALLEST_RING = 16
};

int cq_create(struct cq *cq, uint32_t capacity)
{
    cq->queue = malloc(capacity * sizeof(*cq->queue));
    cq->shared = cq->queue ? heap_alloc(sizeof(*cq->shared)) : NULL;
    if (!cq->shared) {
        free(cq->queue);
        return ENOMEM;
    }
    cq->shared->capacity = cq->ibv.cqe = cq->capacity = capacity;
    cq->ibv.handle = cq->shared->name = shared_serial();
    cq->shared->owner = model_self;
    cq->shared->lock_address = (uintptr_t)&cq->lock.count;
    poll_use_ring(cq, NULL, 0);
    return 0;
}

void cq_destroy(struct cq *cq)
{
    ring_retire(cq->ring);
    heap_retire(cq->shared, sizeof(*cq->shared));
    free(cq->queue);
}

/* No more completions can be on their way than there are receives, however large the queue. */
static int fit_ring(struct cq *cq, uint32_t capacity, uint64_t receives)
{
    uint32_t slots = power_of_two_from(smaller(capacity, receives));
    if (slots < SMALLEST_RING)
        slots = SMALLEST_RING;
    if (cq->ring && cq->ring->slot_count >= slots)
        return 0;
    uint32_t first_lines = receive_observer ? SMALLEST_BOUNCE_LINES : 0;
    return poll_replace_ring(cq, slots, cq->ring ? cq->ring->bounce_lines : first_lines) ? 0
                                                                                         : ENOMEM;
}

int cq_add_receives(struct cq *cq, uint32_t count)
{
    lock_take(&cq->lock);
    int error = fit_ring(cq, cq->capacity, cq->receives + count);
    if (!error)
        cq->receives += count;
    lock_release(&cq->lock);
    return error;
}

void cq_remove_receives(struct cq *cq, uint32_t count)
{
    cq->receives -= count;
}

static struct completion *waiting_at(struct cq *cq, uint32_t index)
{
    return &cq->queue[(cq->first + index) % cq->capacity];
}

static int resize_locked(struct cq *cq, uint32_t capacity)
{
    if (cq->ring && fit_ring(cq, capacity, cq->receives))
        return ENOMEM;
    poll_drain(cq);
    if (cq->waiting > capacity)
        return EINVAL;
    struct completion *queue = malloc(capacity * sizeof(*queue));
    if (!queue)
        return ENOMEM;
    for (uint32_t i = 0; i < cq->waiting; i++)
        queue[i] = *waiting_at(cq, i);
    free(cq->queue);
    cq->queue = queue;
    cq->first = 0;
    cq->shared->capacity = cq->ibv.cqe = cq->capacity = capacity;
    return 0;
}

int cq_resize(struct cq *cq, uint32_t capacity)
{
    lock_take(&cq->lock);
    int error = resize_locked(cq, capacity);
    lock_release(&cq->lock);
    return error;
}

static bool is_of_queue(const struct completion *completion, const struct rq *rq)
{
    return (uintptr_t)completion->release - (uintptr_t)rq->receives <
           rq->depth * sizeof(*rq->receives);
}

void cq_purge(struct cq *cq, uint32_t qpn, const struct rq *rq)
{
    lock_take(&cq->lock);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < cq->waiting; i++) {
        struct completion *completion = waiting_at(cq, i);
        if (rq ? is_of_queue(completion, rq) : completion->wc.qp_num == qpn)
            *completion->release = completion->released;
        else
            *waiting_at(cq, kept++) = *completion;
    }
    cq->waiting = kept;
    lock_release(&cq->lock);
}

int cq_arm(struct ibv_cq *ibv, int solicited_only)
{
    struct cq *cq = (struct cq *)ibv;
    if (UNLIKELY(object_is_inherited(&cq->object)))
        return refuse_inherited("ibv_req_notify_cq");
    int error = model_call_fails(MODEL_CALL_ibv_req_notify_cq);
    if (error || !ibv->channel)
        return error;
    uint32_t wanted = solicited_only ? ARMED_FOR_SOLICITED : ARMED_FOR_ALL;
    uint32_t armed = PEEK(cq->shared->armed);
    while (!atomic_compare_exchange_weak(&cq->shared->armed, &armed,
                                         (armed + ARMED_MASK + 1) | wanted))
        cpu_relax();
    return 0;
}

COLD void cq_send_event(struct shared_cq *cq, uint32_t armed)
{
    if (channel_send(cq, armed))
        return;
    cq->event_owed = true;
    service_call(cq->owner, CALL_CQS);
}

COLD void cq_overrun(struct shared_cq *cq)
{
    if (!atomic_exchange(&cq->overrun, true))
        model_explain("CQ overrun: the queue's %u entries are all unpolled, which is fatal to it "
                      "and its QPs (IBV_EVENT_CQ_ERR); size it for every request of every QP",
                      cq->capacity);
    service_call(cq->owner, CALL_CQS);
}

void cq_settle_surely(struct cq *cq)
{
    for (unsigned turn = 0; !cq_settle(cq); turn++)
        back_off(turn);
}

bool cqs_settle(void)
{
    bool settled = true;
    OBJECTS_EACH (struct cq, cq, KIND_CQ)
        settled &= cq_settle(cq);
    return settled;
}

static void report_overrun(struct cq *cq)
{
    cq->overrun_reported = true;
    event_raise(&cq->object,
                (struct ibv_async_event){.element.cq = &cq->ibv, .event_type = IBV_EVENT_CQ_ERR});
    OBJECTS_EACH (struct qp, qp, KIND_QP)
        if (qp->send_cq == cq || qp->recv_cq == cq)
            qp_break(qp, MARK_FATAL);
}

static void pay_event(struct cq *cq)
{
    uint32_t armed = cq->shared->armed;
    if (!(armed & ARMED_MASK) || channel_send_here((struct channel *)cq->ibv.channel, cq, armed))
        return;
    cq->shared->event_owed = true;
    service_call_later(CALL_CQS);
}

void cqs_review(void)
{
    OBJECTS_EACH (struct cq, cq, KIND_CQ) {
        if (cq->shared->overrun && !cq->overrun_reported)
            report_overrun(cq);
        if (atomic_exchange(&cq->shared->event_owed, false))
            pay_event(cq);
    }
}
