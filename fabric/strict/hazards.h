/* Detecting requests that conflict with their own buffers or with each other. */
#ifndef FABRIC_STRICT_HAZARDS_H
#define FABRIC_STRICT_HAZARDS_H

#include "strict/plan.h"

/* These need the queue pair's lock, and must not have strict.lock. */
void hazards_measure(struct request *request, struct plan *plan);
void hazards_check_source(struct request *request, const struct plan *plan);
void hazards_check_depth(const struct request *request, const struct plan *plan);
void hazards_check_card(const struct request *request, const struct plan *plan);

/* Compare a new request, posted as @wr, with one that has not completed. Needs strict.lock. */
void hazards_compare(struct plan *earlier, struct plan *plan, const struct ibv_send_wr *wr);

#endif
