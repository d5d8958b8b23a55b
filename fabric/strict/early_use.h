/*
 * Detecting buffers that are touched between posting and completion. Watchpoints are few and cost
 * system calls, so only a sample of the buffers is watched. All of this needs strict.lock.
 */
#ifndef FABRIC_STRICT_EARLY_USE_H
#define FABRIC_STRICT_EARLY_USE_H

#include "strict/plan.h"

/* Watch a buffer from its posting. @owner is its plan, or its receive queue with its @index. */
void early_use_watch(const void *owner, uint32_t index, struct label label, struct range buffer,
                     bool is_receive);

/* The card now writes @filled for this request. Report a mistake if those bytes were touched. */
void early_use_check(const void *owner, uint32_t index, struct range filled, uint32_t qpn);

/* The process sends on a QP with this receive queue. Do not count its touches so far. */
void early_use_reset(struct shared_rq *rq);

/* Stop watching the requests of @owner, or all if it is NULL. They will not complete. */
void early_use_abandon(const void *owner);

/* Stop watching receives whose buffer another request also uses. Returns whether it is shared. */
bool early_use_skip_shared(struct range range);

void early_use_after_fork(void);

#endif
