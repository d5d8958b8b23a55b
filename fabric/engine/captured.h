/*
 * For `verbena run --capture`: the packets that an attempt inside the fabric stands for.
 *
 * A request is recorded before it executes, since the peer may then answer at once, or overwrite
 * its buffer. Call these with the queue pair's lock held.
 */
#ifndef FABRIC_ENGINE_CAPTURED_H
#define FABRIC_ENGINE_CAPTURED_H

#include "engine/request.h"

/* Run @send, and record the reliable request and its answer. */
enum verdict captured_attempt(struct request *request, enum verdict (*send)(struct request *));

/* The same for a retransmission of the oldest request, which has executed. */
enum verdict captured_duplicate(struct request *request, enum verdict (*send)(struct request *));

/* The same if that is a read, which the responder executes again. */
enum verdict captured_read_again(struct request *request, enum verdict (*send)(struct request *));

/* Record a UC or UD request, whose first PSN is @psn. */
void captured_unreliable(struct request *request, uint32_t psn);

/* Record the next request as one that @fault keeps from arriving. */
void captured_loss(struct request *request, const char *fault);

/* Whether the packets of a queue pair with a current path are recorded, which the fast path cannot
 * do. */
bool captured_qp(const struct qp *qp);

#endif
