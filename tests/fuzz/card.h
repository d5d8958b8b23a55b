/*
 * A card that exists only in this process and does nothing until told, so that an input always
 * takes the same course. It replaces the verbs that the data path calls, and ends the run if one
 * is misused: memory that is not registered, a buffer posted twice, a queue that overflows.
 */
#ifndef FUZZ_CARD_H
#define FUZZ_CARD_H

#include "transport/domain.h"

#define CARD_NAME "card"
#define CARD_CAN (VB_CAN_UD | VB_CAN_SRQ | VB_CAN_XRC | VB_CAN_ATOMICS)

struct vbi_domain *card_open(bool is_iwarp);

/* Require that all which was made on it has been destroyed. */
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
