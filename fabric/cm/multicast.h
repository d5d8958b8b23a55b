/* Joining multicast groups. */
#ifndef FABRIC_CM_MULTICAST_H
#define FABRIC_CM_MULTICAST_H

#include "cm/cm.h"

int cm_join_group(struct cm_id *id, const struct cm_address *group, bool send_only, uint64_t uid,
                  uint32_t *handle);
int cm_leave_group(uint32_t handle, uint32_t *events_reported);
void cm_leave_groups(struct cm_id *id);

/* An InfiniBand port that goes down loses its groups. */
void cm_review_groups(void);

void cm_groups_after_fork(void);

#endif
