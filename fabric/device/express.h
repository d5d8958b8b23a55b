/*
 * A short way for the commonest requests: a SEND or RDMA WRITE on a reliable connection that has
 * just worked, into a slot or into memory that plain stores reach.
 *
 * It only ever succeeds. At the least doubt it declines, having changed nothing, and the request
 * takes the general way (request.h), which knows every error and how to word it.
 */
#ifndef FABRIC_DEVICE_EXPRESS_H
#define FABRIC_DEVICE_EXPRESS_H

#include "device/qp.h"

/* Needs the lock, room in the send queue and no backlog. Sets *@length if it has done the request.
 */
bool express_send(struct qp *qp, const struct ibv_send_wr *wr, uint32_t *length);

#endif
