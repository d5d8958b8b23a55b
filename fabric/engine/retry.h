/* The requester's timers: trying a request again, and waiting for an ACK that may be lost. */
#ifndef FABRIC_ENGINE_RETRY_H
#define FABRIC_ENGINE_RETRY_H

#include "engine/wqe.h"

/* After an attempt that was not done, set when the next is due. Returns false if there is none. */
bool retry_arrange(struct request *request, enum verdict verdict);

/* Whether the last try has gone unanswered. If so, the request has its status. */
bool retry_is_exhausted(struct request *request);

/* The responder acknowledges @wqe, and with it all before. The ACK may be lost. */
void ack_send(struct qp *qp, const struct wqe *wqe);

/* Whether an executed request needs no more answer. */
bool ack_has_arrived(struct qp *qp, const struct wqe *wqe);

/*
 * Wait for the oldest request's ACK, sending duplicates as it times out. Returns when to call
 * again, or 0 once it is back or the request has failed, which its status then says.
 */
uint64_t ack_await(struct request *request, const struct wqe *wqe, uint64_t now_ns);

#endif
