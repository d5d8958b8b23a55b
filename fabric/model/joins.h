/*
 * The subnet manager's record of multicast groups. InfiniBand switches forward a group only to
 * ports that have joined it through rdma_cm; attaching a queue pair is not enough.
 */
#ifndef FABRIC_MODEL_JOINS_H
#define FABRIC_MODEL_JOINS_H

#include "model/topology.h"

/* The group's LID, from 0xc000 to 0xfffe. */
uint16_t model_group_lid(const union ibv_gid *group);

/* Join until model_group_leave() or this process's death. Returns an index, or -1 if full. */
int model_group_join(const struct model_port *port, const union ibv_gid *group);
void model_group_leave(int join_index);

bool model_group_is_joined(const struct model_port *port, const union ibv_gid *group);

#endif
