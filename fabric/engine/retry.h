/* The requester's timers: trying a request again, and waiting for an ACK that may be lost. */
#ifndef FABRIC_ENGINE_RETRY_H
#define FABRIC_ENGINE_RETRY_H

#include "engine/wqe.h"

/* Set the time of the next try after @verdict. Returns false if the request must fail. */
bool retry_arrange(struct request *request, enum verdict verdict);

/* Whether retry_cnt has run out. If so, this sets the request's status. */
bool retry_is_exhausted(struct request *request);
bool retry_runs_out(struct request *request, unsigned unanswered);

/* The time that a QP's timeout attribute stands for. */
uint64_t ack_timeout_ns(unsigned timeout);

/* The responder acknowledges @wqe and all earlier ones. The `ack-loss` fault may lose the ACK. */
void ack_send(struct qp *qp, const struct wqe *wqe);

/* Whether an executed request has been acknowledged, or needs no ACK. */
bool ack_has_arrived(struct qp *qp, const struct wqe *wqe);

/*
 * Wait for the oldest request's ACK, and send a duplicate at each time-out. Returns when to call
 * again, or 0 if the ACK has arrived or the request has failed, as its status then says.
 */
uint64_t ack_await(struct request *request, const struct wqe *wqe, uint64_t now_ns);

#endif
