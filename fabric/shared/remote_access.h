/*
 * Visits: how a thread works in a peer's queues and memory with no lock that it could die holding.
 *
 * A sender announces a visit, and only then checks that the queue pair and key are valid. An owner
 * makes them invalid, and only then looks for visitors. So one always sees the other. The owner
 * waits for a visitor that runs, ignores one that has died, and revokes the visit of one that is
 * suspended. Memory that a visitor might still touch is retired, and freed after it has left.
 */
#ifndef FABRIC_SHARED_REMOTE_ACCESS_H
#define FABRIC_SHARED_REMOTE_ACCESS_H

#include "shared/shared.h"

extern _Thread_local struct accessor *this_accessor __attribute__((tls_model("initial-exec")));

struct accessor *accessor_create(void);

/* This thread's record, or NULL if there is no room for one. */
static inline struct accessor *accessor_get(void)
{
    return LIKELY(this_accessor) ? this_accessor : accessor_create();
}

/* A visit must not wait for a lock of a queue: the holder may be waiting for the visit. */
static inline void access_begin(struct accessor *accessor, model_id target, uint32_t number,
                                uint32_t key)
{
    RELEASE(accessor->target, target);
    RELEASE(accessor->number, number);
    RELEASE(accessor->key, key);
    RELEASE(accessor->epoch, ACQUIRE(shared->epoch));
    atomic_exchange(&accessor->sequence, READ_ONCE(accessor->sequence) + 1);
}

static inline void access_end(struct accessor *accessor)
{
    RELEASE(accessor->sequence, READ_ONCE(accessor->sequence) + 1);
}

static inline bool access_is_revoked(struct accessor *accessor)
{
    return accessor->revoked == READ_ONCE(accessor->sequence);
}

/* Make the access with this @sequence give up before its next store. */
void access_revoke(struct accessor *accessor, uint32_t sequence);

/* Whether it has ended, or its thread has died. */
bool access_is_over(struct accessor *accessor, uint32_t sequence);

/* Whether that visit is over or revoked, or its thread dead. Revokes it if it is suspended. */
bool access_is_harmless(struct accessor *accessor, uint32_t sequence);

bool accessors_are_in(model_id process);

/* Whether a sender has left @process, by dying or giving up, and may have had a receive claimed. */
bool accessors_left_orphans(model_id process);

/* Free the records of threads that died in this process, and note that there may be orphans. */
void accessors_reap_dead(void);

/* When the oldest visit in or by this process began, as a value of shared->epoch. */
uint32_t accessors_oldest_epoch(void);

void accessors_after_fork(void);

#endif
