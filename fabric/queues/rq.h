/*
 * A receive queue, of a queue pair or an SRQ. The owner appends the index of each posted receive to
 * order[], and a sender claims the next. The receive is free again once its CQE is polled.
 *
 * Reposting the same buffer at the same index does not rewrite its SGEs. Their cache lines then
 * stay valid on both cores, and senders need to fetch only order[].
 */
#ifndef FABRIC_QUEUES_RQ_H
#define FABRIC_QUEUES_RQ_H

#include "base/list.h"
#include "memory/keys.h"

#include <sys/uio.h>

struct shared_rq {
    _Alignas(CACHE_LINE) struct receive *receives; /* valid only in the owner */
    uint32_t depth, order_mask, max_sge, buffers_offset;
    _Atomic uint32_t limit; /* see ibv_modify_srq */
    _Atomic bool limit_reached;
    bool is_srq;
    _Atomic bool serves_ud;
    bool is_observed;     /* under --strict: copy payloads to their buffers as late as possible */
    uint64_t *post_times; /* the observer's, one for each receive; only for the owner */
    _Atomic uint64_t lowest, highest; /* the range of all addresses ever posted */
    _Alignas(CACHE_LINE) _Atomic uint32_t posted;
    _Alignas(CACHE_LINE) _Atomic uint32_t taken;
    _Atomic uint32_t known_posted;                 /* the senders' copy */
    _Alignas(CACHE_LINE) _Atomic uint32_t order[]; /* SGE count << 16 | a receive's index */
};

enum receive_state {
    RECEIVE_FREE,
    RECEIVE_POSTED,
    RECEIVE_FILLING, /* by packets from the wire; so it is no orphan */
    RECEIVE_COMPLETED
};

struct receive {
    uint64_t wr_id;
    char *address; /* and length, of its first buffer */
    uint32_t length;
    _Atomic uint32_t state;
    uint32_t position; /* in order[] */
    uint32_t sge_count;
};

struct rq {
    struct lock lock;
    struct node node;
    struct shared_rq *shared;
    struct receive *receives;
    uint32_t depth;
    uint32_t next;   /* where the search for a free receive starts */
    uint32_t posted; /* as in the shared half */
    uint32_t orphans_before;
    struct scope scope;
};

/* Callbacks for each receive, for --strict. They run with the queue's or its CQ's lock held. */
struct receive_observer {
    void (*posted)(struct shared_rq *rq, uint32_t index, uint32_t qpn);
    /* Called just before @payload is copied to the buffers. Its base is NULL if already copied. */
    void (*completes)(struct shared_rq *rq, uint32_t index, const struct ibv_wc *wc,
                      struct iovec payload);
    /* The queue's receives have been flushed or dropped. */
    void (*emptied)(struct shared_rq *rq);
};

/* NULL by default. It is set before the first device is opened, and never changes. */
extern const struct receive_observer *receive_observer;

/* A receive that a sender has found or claimed. */
struct taken_receive {
    uint32_t position, left; /* how many more are known to be posted */
    uint16_t index, sge_count;
    const struct ibv_sge *buffers;
};

static inline struct ibv_sge *rq_buffers(struct shared_rq *rq, uint32_t receive)
{
    return (struct ibv_sge *)((char *)rq + rq->buffers_offset) + receive * rq->max_sge;
}

static inline struct ibv_sge *rq_buffers_at(struct shared_rq *rq, uint32_t position)
{
    return rq_buffers(rq, (uint16_t)READ_ONCE(rq->order[position & rq->order_mask]));
}

/* Whether @range may overlap the buffer of a receive that was ever posted. */
static inline bool rq_may_cover(struct shared_rq *rq, const struct ibv_sge *range)
{
    return range->addr < READ_ONCE(rq->highest) &&
           READ_ONCE(rq->lowest) < range->addr + range->length;
}

/*
 * For senders. rq_peek() finds the next receive, or returns false if none is posted. Its result is
 * valid only if rq_claim() then succeeds. rq_take() does both.
 */
bool rq_peek(struct shared_rq *rq, struct taken_receive *next);
struct ibv_sge rq_peek_buffer(const struct ibv_sge *buffers);
bool rq_claim(struct shared_rq *rq, model_id owner, const struct taken_receive *next);
bool rq_take(struct shared_rq *rq, model_id owner, struct taken_receive *taken);
void rq_give_back(struct shared_rq *rq, model_id owner, uint32_t position);

/* Prefetch the descriptions of the receives after this one. */
void rq_prefetch(struct shared_rq *rq, const struct taken_receive *taken);

/* As ibv_post_recv(); @name starts its explanations. */
int rq_post(struct rq *rq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad, const char *name);

/* The rest needs the control lock. The first returns 0 or ENOMEM. */
int rq_create(struct rq *rq, uint32_t depth, uint32_t max_sge, uint64_t pd);

void rq_destroy(struct rq *rq);

/*
 * An orphan is a receive that a sender claimed and never completed, because it died or gave up. The
 * first call notes which receives are claimed now. The second reposts those still incomplete.
 */
void rqs_note_claims(void);
void rqs_repost_orphans(void);

void rqs_after_fork(void);

#endif
