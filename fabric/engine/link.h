/* The way from a queue pair to the one that answers it, looked up once and then only checked. */
#ifndef FABRIC_ENGINE_LINK_H
#define FABRIC_ENGINE_LINK_H

#include "engine/fast_path.h"
#include "memory/keys.h"
#include "model/faults.h"
#include "model/route.h"
#include "queues/record.h"
#include "queues/ring.h"

/* Where messages go and whose keys count: the responder itself, or under XRC a receive queue. */
struct sink {
    struct qp_record *record;
    uint64_t status;
    struct scope scope;
    struct shared_rq *rq;
    struct shared_cq *cq;
    struct scope receive_scope; /* an SRQ has its own protection domain */
};

struct link {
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

static inline bool link_is_current(const struct link *link, uint64_t destination)
{
    if (!link->responder || link->destination != destination || link->changes != model_changes() ||
        link->responder->status != link->status || !model_alive(link->sink.scope.owner))
        return false;
    return LIKELY(link->sink.record == link->responder) ||
           (link->sink.record->status == link->sink.status && model_alive(link->responder->owner));
}

#endif
