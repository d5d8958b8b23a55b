/*
 * Visits: how a thread works in a peer's queues and memory with no lock that it could die holding.
 *
 * A sender announces a visit, and only then checks that the queue pair and key are valid. An owner
 * makes them invalid, and only then looks for visitors. So one always sees the other. The owner
 * waits for a visitor that runs, ignores one that has died, and revokes the visit of one that is
 * suspended. Memory that a visitor might still touch is retired, and freed after it has left.
 */
#ifndef FABRIC_SHARED_VISIT_H
#define FABRIC_SHARED_VISIT_H

#include "shared/shared.h"

extern _Thread_local struct visitor *this_visitor __attribute__((tls_model("initial-exec")));

struct visitor *visitor_create(void);

/* This thread's record, or NULL if there is no room for one. */
static inline struct visitor *visitor_get(void)
{
    return LIKELY(this_visitor) ? this_visitor : visitor_create();
}

/* A visit must not wait for a lock of a queue: the holder may be waiting for the visit. */
static inline void visit_begin(struct visitor *visitor, model_id target, uint32_t number,
                               uint32_t key)
{
    RELEASE(visitor->target, target);
    RELEASE(visitor->number, number);
    RELEASE(visitor->key, key);
    RELEASE(visitor->epoch, ACQUIRE(shared->epoch));
    atomic_exchange(&visitor->sequence, PEEK(visitor->sequence) + 1);
}

static inline void visit_end(struct visitor *visitor)
{
    RELEASE(visitor->sequence, PEEK(visitor->sequence) + 1);
}

static inline bool visit_is_revoked(struct visitor *visitor)
{
    return visitor->revoked == PEEK(visitor->sequence);
}

/* Make the access with this @sequence give up before its next store. */
void visit_revoke(struct visitor *visitor, uint32_t sequence);

/* Whether it has ended, or its thread has died. */
bool visit_is_over(struct visitor *visitor, uint32_t sequence);

/* Whether that visit is over or revoked, or its thread dead. Revokes it if it is suspended. */
bool visit_is_harmless(struct visitor *visitor, uint32_t sequence);

bool visitors_are_in(model_id process);

/* Whether a sender has left @process, by dying or giving up, and may have had a receive claimed. */
bool visitors_left_orphans(model_id process);

/* Free the records of threads that died in this process, and note that there may be orphans. */
void visitors_bury_the_dead(void);

/* When the oldest visit in or by this process began, as a value of shared->epoch. */
uint32_t visitors_oldest_epoch(void);

/* In the child of a fork. */
void visits_forget(void);

#endif
