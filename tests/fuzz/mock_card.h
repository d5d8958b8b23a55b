/*
 * A mock card that does nothing until told, so that an input always has the same effect. It
 * replaces the verbs that the data path calls, and ends the run if one
 * is misused: memory that is not registered, a buffer posted twice, a queue that overflows.
 */
#ifndef FUZZ_MOCK_CARD_H
#define FUZZ_MOCK_CARD_H

#include "protocol/worker.h"
#include "transport/verbs/link.h"
#include "transport/verbs/recv_queue.h"

#define CARD_NAME "card"
#define CARD_CAN (VB_CAN_UD | VB_CAN_SRQ | VB_CAN_XRC | VB_CAN_ATOMICS)

/* Open @worker with the verbs transport on it. */
void card_open(struct vbi_worker *worker, bool is_iwarp, const char *queues,
               struct vbi_tuning tuning, const struct vbi_hooks *hooks);

/* A link to a peer that offers @offer, or NULL if that is refused. */
struct vbi_link *card_connect(struct vbi_worker *worker, struct vbi_link_plan plan,
                              struct vbi_link_offer offer);

/* What a peer would offer. Under XRC it has chosen our receive queue pair @chosen_qpn, unless 0. */
struct vbi_link_address card_address(uint32_t chosen_qpn);

/* The queue pair that was made last. */
struct ibv_qp *card_last_qp(void);

/* Check that every object created on it has been destroyed. */
void card_require_closed(void);

/*
 * A packet arrives. @wc has any further fields, and under XRC the caller has set qp->srq. False if
 * no buffer waits, or @qp has failed.
 */
bool card_deliver(struct ibv_qp *qp, const void *bytes, size_t len, struct ibv_wc wc);

/* Carry out up to @count requests of a send queue. Returns the bytes that reads have fetched. */
uint64_t card_work(struct ibv_qp *qp, unsigned count);

/* Break @qp, with @status for its oldest request. */
void card_break(struct ibv_qp *qp, enum ibv_wc_status status);

/* Require that no SEND on @qp is longer than @len from now on. */
void card_limit_sends(struct ibv_qp *qp, size_t len);

unsigned card_buffers_posted(struct ibv_srq *srq);

#endif
