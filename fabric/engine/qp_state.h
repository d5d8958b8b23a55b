/* What follows when a queue pair changes state, whether its owner or a peer changed it. */
#ifndef FABRIC_ENGINE_QP_STATE_H
#define FABRIC_ENGINE_QP_STATE_H

#include "queues/qp.h"

/* Act on the status in the record: raise events, and flush or drop work. Needs the lock. */
void qp_catch_up(struct qp *qp);

/* Take the lock, and act on any change of state that a peer has made. */
static inline void qp_lock(struct qp *qp)
{
    lock_take(&qp->lock);
    if (UNLIKELY(ACQUIRE(qp->record->status) != qp->status))
        qp_catch_up(qp);
}

static inline void qp_unlock(struct qp *qp)
{
    lock_release(&qp->lock);
}

/* Raise the events for marks that peers have added. Needs the lock. */
void qp_report_marks(struct qp *qp);

/* Move to ERR, and set @marks, which are of enum mark. */
void qp_break(struct qp *qp, unsigned marks);

/* As ibv_post_recv(). */
int qp_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/*
 * Have @failed called, with the device's locks held, when a connected iWARP queue pair of this
 * process fails, is reset or is destroyed.
 */
void iwarp_on_failure(void (*failed)(const struct model_port *local, uint32_t qpn));

#endif
