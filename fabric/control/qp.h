/* Creating, finding and destroying queue pairs. */
#ifndef FABRIC_CONTROL_QP_H
#define FABRIC_CONTROL_QP_H

#include "queues/qp.h"

/* Whether this process owns the queue pair, and its receive CQ holds any unpolled completion. */
bool qp_has_unpolled(uint32_t qpn);

/*
 * Move one of this process's iWARP queue pairs to RTS, connected to a peer's. Unless this end is
 * the @initiator, its requests wait for the peer's first. @ord and @ird are how many reads it may
 * issue and answer. Returns 0, or EINVAL if there is no such queue pair or it is in use.
 */
int iwarp_connect(const struct model_port *local, uint32_t qpn, const struct model_port *peer,
                  uint32_t peer_qpn, struct frame_route route, bool initiator, uint8_t ord,
                  uint8_t ird);

/* Move it to ERR, if it still exists. Its work is flushed soon after. Takes no lock. */
void iwarp_close(const struct model_port *local, uint32_t qpn);

/*
 * The rest needs the control lock. qp_create() finishes a queue pair whose type, capacities, queues
 * and domains are filled in. qp_open() opens an XRC receive QP. Both return 0 or an errno value.
 */
int qp_create(struct qp *qp);
int qp_open(struct qp *qp, uint32_t number);

/* Nothing is delivered or reported afterwards, so the object may be freed. */
void qp_destroy(struct qp *qp);

struct qp *qp_find(uint32_t number);

/* Act on what peers have done to the queue pairs in one bucket of numbers. */
void qps_review(unsigned bucket);

void qps_after_fork(void);

#endif
