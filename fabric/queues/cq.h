/*
 * A completion queue, as its owner sees it. Peers write their CQEs to the shared ring. CQEs made in
 * this process go to a private queue, behind everything that was in the ring at the time.
 */
#ifndef FABRIC_QUEUES_CQ_H
#define FABRIC_QUEUES_CQ_H

#include "queues/channel.h"
#include "queues/rq.h"

struct cqe {
    struct ibv_wc wc;
    _Atomic uint32_t *release; /* polling stores @released here, which frees WQEs */
    uint32_t released;
};

struct cq {
    union {
        struct ibv_cq ibv;
        struct ibv_cq_ex ex;
    };

    /* What an empty poll reads, without the lock. */
    _Alignas(CACHE_LINE) struct lock lock;
    _Atomic uint32_t position; /* the ring's head */
    _Atomic uint32_t waiting;  /* in the private queue */
    _Atomic(struct slot *) next_slot;
    _Atomic(_Atomic uint32_t *) gap;

    struct ring *ring; /* NULL until something receives on this queue */
    uint32_t bounce_head;
    struct cqe *queue;
    uint32_t first, capacity;
    bool wants_bounce, has_dropped_payloads;
    struct shared_cq *shared;

    struct object object;
    uint64_t receives; /* how many can be posted for this CQ; it limits the ring's size */
    bool overrun_reported, is_draining;
    struct channel_entry in_channel;
    struct lock batch_lock; /* from ibv_start_poll to ibv_end_poll */
    struct ibv_wc current;
};

/* Grows whenever this thread takes a slot from a ring. */
extern _Thread_local uint32_t slots_taken __attribute__((tls_model("initial-exec")));

int cq_poll(struct ibv_cq *cq, int count, struct ibv_wc *wc);
bool cq_is_empty(struct cq *cq);
int cq_arm(struct ibv_cq *cq, int solicited_only);

/* Add a CQE that was made in this process, and send an event if the CQ is armed. */
void cq_complete(struct cq *cq, const struct cqe *cqe);

/* The same with the lock held, and without the event. */
void cq_add(struct cq *cq, const struct cqe *cqe);

void cq_send_event(struct shared_cq *cq, uint32_t armed);

/* Send an event if the CQ is armed. Call it after each new CQE, in the process that made it. */
static inline void cq_notify(struct shared_cq *cq, bool urgent)
{
    uint32_t armed = cq->armed;
    if (UNLIKELY(armed & ARMED_MASK) && (urgent || (armed & ARMED_MASK) == ARMED_FOR_ALL))
        cq_send_event(cq, armed);
}

/* Put a full CQ in error. Its owner raises IBV_EVENT_CQ_ERR and fails its queue pairs. */
void cq_overrun(struct shared_cq *cq);

/*
 * Move all that is in the ring to the private queue, and revoke the slots that are claimed but not
 * published. Returns false if out of memory.
 */
bool cq_drain_ring(struct cq *cq);

/* The same, but wait for memory. Use it before freeing what the ring's slots refer to. */
void cq_drain_ring_or_wait(struct cq *cq);

/* Delete the completions of a queue pair, or if @rq is not NULL those of a receive queue. */
void cq_purge(struct cq *cq, uint32_t qpn, const struct rq *rq);

/* The rest needs the control lock. These return 0 or an errno value. */
int cq_create(struct cq *cq, uint32_t capacity);
int cq_resize(struct cq *cq, uint32_t capacity);
int cq_add_receives(struct cq *cq, uint32_t count);

void cq_remove_receives(struct cq *cq, uint32_t count);
void cq_destroy(struct cq *cq);

/* cq_drain_ring() for every queue of this process. */
bool cqs_drain_rings(void);

/* Send the completion event that a peer failed to send. */
void cq_retry_event(struct cq *cq);

#endif
