/*
 * Remote access: how a thread uses a peer's queues and memory without a lock that it could die
 * holding. Each such thread has a struct accessor in the shared file.
 *
 * A sender calls access_begin(), and only then checks that the queue pair and key are valid. An
 * owner invalidates them, and only then looks for accessors. So at least one sees the other. The
 * owner waits for an accessor that is running, ignores a dead one, and revokes the access of a
 * suspended one. Memory that an access might still touch is freed after it ends (heap.h).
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

/* Never wait for a queue's lock during an access: the lock's holder may be waiting for it. */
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

/* Whether the access is over or revoked. If its thread is suspended, this revokes it. */
bool access_is_harmless(struct accessor *accessor, uint32_t sequence);

bool accessors_are_in(model_id process);

/* Whether a sender died or gave up in @process, and so may have left an orphan (rq.h). */
bool accessors_left_orphans(model_id process);

/* Free the records of threads that died while accessing this process, and set has_orphans. */
void accessors_reap_dead(void);

/* The value of shared->epoch when the oldest access to or by this process began. */
uint32_t accessors_oldest_epoch(void);

void accessors_after_fork(void);

#endif
