/*
 * The fast path: a SEND, RDMA WRITE or RDMA READ on a reliable connection that has already worked,
 * with a ring slot or with memory that this process has mapped.
 *
 * It caches the results of the slow path's checks (request.h), and only tests that they are still
 * valid. It never fails: in any unusual case it returns false having changed nothing, and the
 * request takes the slow path, which handles and explains every error.
 */
#ifndef FABRIC_ENGINE_FAST_PATH_H
#define FABRIC_ENGINE_FAST_PATH_H

#include "queues/qp.h"

/* Enable the fast path. Call it after the slow path has executed a request on this path. */
void fast_path_open(struct qp *qp);

/*
 * Returns whether it has executed the request, and then sets *@length. Needs the queue pair's lock,
 * room in the send queue, and no earlier WQE outstanding.
 */
bool fast_path_send(struct qp *qp, const struct ibv_send_wr *wr, uint32_t *length);

#endif
