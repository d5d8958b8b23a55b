/*
 * The completer: it retires WQEs in order as their ACKs arrive, and writes their CQEs. All of this
 * needs the queue pair's lock.
 *
 * A request that fails moves the queue pair to ERR or SQE and flushes the rest of the send queue.
 * The caller is told, and must then call qp_catch_up().
 */
#ifndef FABRIC_ENGINE_COMPLETER_H
#define FABRIC_ENGINE_COMPLETER_H

#include "engine/request.h"

static inline bool is_signalled(const struct qp *qp, const struct ibv_send_wr *wr)
{
    return qp->signals_all || (wr->send_flags & IBV_SEND_SIGNALED);
}

/* Write a CQE. Polling it frees the send queue up to @sequence. */
void completer_signal(struct qp *qp, uint32_t sequence, struct ibv_wc wc);

/* Complete @request with its status. It gets a CQE if it is signalled or has failed. */
void completer_complete(const struct request *request, uint32_t sequence);
void completer_explain_failure(const struct request *request);

/*
 * Complete the oldest WQE if it is due. Returns 0 if it has, or else when to call again, which may
 * be NO_DEADLINE. Sets *@failed if the request failed.
 */
uint64_t completer_step(struct qp *qp, uint64_t now_ns, bool *failed);

/* Complete the WQEs that have an ACK or NAK, ignoring the schedule. Returns whether one failed. */
bool completer_finish_executed(struct qp *qp);

/* Complete every WQE as flushed. */
void completer_flush(struct qp *qp);

/* Drop every WQE, and free the whole send queue. */
void completer_discard(struct qp *qp);

#endif
