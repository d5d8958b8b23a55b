/*
 * A mock rdma_cm that raises events only when told. It replaces the
 * calls of librdmacm, and ends the run if one is given what the kernel would refuse.
 */
#ifndef FUZZ_MOCK_CM_H
#define FUZZ_MOCK_CM_H

#include "connect/agent.h"

#include <rdma/rdma_cma.h>

enum cm_state {
    CM_IDLE,
    CM_LISTENING,
    CM_RESOLVING_ADDRESS,
    CM_RESOLVING_ROUTE,
    CM_CONNECTING,
    CM_REQUESTED,
    CM_CONNECTED,
    CM_OVER
};

void cm_begin(struct vbi_agent *agent);

/* One of the ids in @state, chosen by @index; NULL if there is none. */
struct rdma_cm_id *cm_find(enum cm_state state, unsigned index);

/* A new id, as for a request that has come to @listener from the host numbered @source. */
struct rdma_cm_id *cm_spawn(struct rdma_cm_id *listener, uint8_t source);

/* Put the event's id in @state, and have the library handle the event. */
void cm_raise(struct rdma_cm_event event, enum cm_state state);

/* Require that every id has been destroyed. */
void cm_require_closed(void);

#endif
