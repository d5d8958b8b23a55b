/* What strict mode knows of each request in flight. */
#ifndef FABRIC_STRICT_PLAN_H
#define FABRIC_STRICT_PLAN_H

#include "engine/wqe.h"

/* Bytes by their addresses in their owner. Messages show @iova, which the program gave. */
struct range {
    uint64_t start, end, iova;
};

static inline bool ranges_overlap(struct range a, struct range b)
{
    return a.start < a.end && b.start < b.end && a.start < b.end && b.start < a.end;
}

/* Two regions may give one iova to different bytes, so translate it if the key covers it. */
static inline struct range range_of(const struct ibv_sge *buffer)
{
    uint64_t start = buffer->addr;
    struct key_record *record = key_record(buffer->lkey);
    if (key_is_valid(buffer->lkey) && start - record->iova < record->length)
        start += record->address - record->iova;
    return (struct range){start, start + buffer->length, buffer->addr};
}

/* How messages identify a work request. */
struct label {
    const char *operation;
    uint32_t qpn;
    uint64_t wr_id;
};

#define LABEL "%s (wr_id %#llx) on QP %#x"
#define LABEL_ARGS(label) (label).operation, (unsigned long long)(label).wr_id, (label).qpn

/* A step is due at the program's @poll-th poll or at @latest_ns, but never before @earliest_ns. */
struct moment {
    uint64_t poll, latest_ns, earliest_ns;
};

struct plan {
    struct node node; /* in strict.plans */
    const struct qp *qp;
    const struct wqe *wqe;
    struct label label;
    uint64_t serial; /* counts the process's requests */

    struct moment execution, completion;
    uint8_t yields, overtakings; /* how often it has waited for, and been overtaken by, other QPs */
    bool has_started, has_ends_placed, has_executed;
    bool is_overtaken, reads_again; /* for a read or atomic: overtaken on its own QP */
    bool follows_completion;        /* the request before it is signalled */
    uint64_t wait_until_ns;         /* the limit of the wait for that CQE to be polled; or 0 */
    uint32_t changes;               /* model_changes() when it was posted */
    char *response;                 /* of a read or atomic, until it completes */

    bool is_fenced;                /* a later request on its QP has a fence */
    bool has_checksum, may_change; /* may_change: its buffer is not inline */
    uint64_t checksum;
    model_id target; /* the process whose memory it reaches, or 0 */
    struct range remote;
};

/* The lock guards all of strict mode's state. Take it after any lock of a queue. */
extern struct strict {
    struct lock lock;
    struct node *plans; /* the newest first */
    uint64_t requests;
} strict;

/* A checksum that changes whenever any one word of the input does. */
uint64_t checksum_add(uint64_t sum, const char *bytes, size_t length);

#endif
