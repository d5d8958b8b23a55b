/* ibv_modify_qp(): the state machine, its exact masks, and the values that a card accepts. */
#ifndef FABRIC_CONTROL_MODIFY_H
#define FABRIC_CONTROL_MODIFY_H

#include "queues/qp.h"

/* Needs the control lock. Returns 0 or an errno value, explained. */
int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, unsigned mask);

#endif
