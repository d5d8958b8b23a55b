/* The ibv_wr_*() interface: it builds a list of ordinary work requests, and posts all or none. */
#ifndef FABRIC_VERBS_BATCH_H
#define FABRIC_VERBS_BATCH_H

#include "queues/qp.h"

/* Give a queue pair the ibv_wr_*() interface for @operations. Returns 0 or an errno, explained. */
int batch_create(struct qp *qp, uint64_t operations);
void batch_destroy(struct qp *qp);

#endif
