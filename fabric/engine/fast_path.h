/*
 * A short way for the commonest requests: a SEND or RDMA WRITE on a reliable connection that has
 * just worked, into a slot or into memory that plain stores reach.
 *
 * It remembers the answers to the general way's questions (request.h), and checks only that they
 * still hold. It never fails: at the least doubt it declines, having changed nothing, and the
 * request takes the general way, which knows every error and how to word it.
 */
#ifndef FABRIC_ENGINE_FAST_PATH_H
#define FABRIC_ENGINE_FAST_PATH_H

#include "queues/qp.h"

/* Call when a request has been done the general way, and so the link is good. */
void fast_path_open(struct qp *qp);

/*
 * Needs the lock, room in the send queue and no backlog. Returns whether it has done the request,
 * and then sets *@length.
 */
bool fast_path_send(struct qp *qp, const struct ibv_send_wr *wr, uint32_t *length);

#endif
