/* The path from a queue pair to its responder. It is looked up once, and then only validated. */
#ifndef FABRIC_QUEUES_PATH_H
#define FABRIC_QUEUES_PATH_H

#include "model/faults.h"
#include "model/route.h"
#include "queues/cq.h"
#include "queues/record.h"

/* A key that has been checked. It is valid while its record's generation stays the same. */
struct cached_key {
    uint32_t key, generation;
    _Atomic uint32_t *current; /* the record's generation; NULL if no key is cached */
    uint64_t iova, length;
    char *view; /* a pointer to the region's first byte, or NULL if it cannot be mapped */
};

struct fast_path {
    unsigned opcodes;      /* a bit for each that may take the fast path; 0 while it is closed */
    uint32_t max_bytes[2]; /* without and with IBV_SEND_INLINE */
    uint32_t rq, qpn;      /* copied into each slot */
    uint32_t slots_taken, streak; /* see is_streaming() */
    struct cached_key local, payload, receive, remote, read_source, read_target;
};

/* The queues and keys that requests reach: the responder's own, or under XRC those of an SRQ. */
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
    uint32_t safe_bytes; /* a longer message fails, because the MTUs differ */
    unsigned first_mark; /* the mark that the first packet sets on the responder */
    struct fast_path fast;
    struct claim claim;
    const struct model_port *to;
    struct model_arrival arrival; /* at the port @to */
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
