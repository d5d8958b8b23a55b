/* The way from a queue pair to the one that answers it, looked up once and then only checked. */
#ifndef FABRIC_QUEUES_PATH_H
#define FABRIC_QUEUES_PATH_H

#include "model/faults.h"
#include "model/route.h"
#include "queues/cq.h"
#include "queues/record.h"

/* A key that has been checked. The answer holds while its record's generation stays the same. */
struct cached_key {
    uint32_t key, generation;
    _Atomic uint32_t *current; /* NULL if none is known */
    uint64_t iova, length;
    char *view; /* where plain stores reach its first byte, or NULL */
};

struct fast_path {
    unsigned opcodes; /* a bit for each that may go this way; 0 until a request has been done */
    uint32_t max_bytes[2];        /* without and with IBV_SEND_INLINE */
    uint32_t rq, qpn;             /* for the slots */
    uint32_t slots_taken, streak; /* tell a stream from a dialogue */
    struct cached_key local, receive, remote;
};

/* Where messages go and whose keys count: the responder itself, or under XRC a receive queue. */
struct sink {
    struct qp_record *record;
    uint64_t status;
    struct scope scope;
    struct shared_rq *rq;
    struct shared_cq *cq;
    struct scope receive_scope; /* an SRQ has its own protection domain */
};

struct path {
    struct qp_record *responder; /* NULL if nothing has been looked up */
    uint64_t status;
    uint64_t destination; /* see struct request */
    uint32_t changes;     /* model_changes() */
    struct sink sink;
    uint32_t safe_bytes; /* longer messages meet a mismatch of MTUs */
    unsigned first_mark; /* to put on the responder with the first packet */
    struct fast_path fast;
    struct claim claim;
    const struct model_port *to;
    struct model_arrival arrival; /* at that port */
    struct settings settings;     /* the responder's */
};

static inline bool path_is_current(const struct path *path, uint64_t destination)
{
    if (!path->responder || path->destination != destination || path->changes != model_changes() ||
        path->responder->status != path->status || !model_alive(path->sink.scope.owner))
        return false;
    return LIKELY(path->sink.record == path->responder) ||
           (path->sink.record->status == path->sink.status && model_alive(path->responder->owner));
}

#endif
