/*
 * A card whose queues fail when a test says so. It wraps the verbs of the whole program.
 */
#ifndef RECOVERY_FAILING_CARD_H
#define RECOVERY_FAILING_CARD_H

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>

/* The queue pairs of a type that have not been destroyed, oldest first. NULL past the last. */
unsigned card_qp_count(enum ibv_qp_type type);
struct ibv_qp *card_qp(enum ibv_qp_type type, unsigned index);

/* The first XRC SRQ that was made, and its CQ. */
struct ibv_srq *card_first_xrc_srq(void);
struct ibv_cq *card_first_xrc_cq(void);

/* Each stops the object for good, and raises only the event that says so. */
void card_fail_qp(struct ibv_qp *qp, enum ibv_event_type event);
void card_fail_cq(struct ibv_cq *cq);
void card_fail_srq(struct ibv_srq *srq);

/* Stop it for good, with no event yet. */
void card_silence_cq(struct ibv_cq *cq);

/* Whether the object that was made, or failed, last at this address has been destroyed. */
bool card_has_destroyed(const void *object);

/* While this is set, IBV_EVENT_QP_LAST_WQE_REACHED comes only by card_raise(). */
extern atomic_bool card_omits_last_wqe;
void card_raise(struct ibv_context *context, struct ibv_async_event event);

/* Keep the events that tests raise from the thread that made @qp. */
void card_shun_maker_of(const struct ibv_qp *qp);

#endif
