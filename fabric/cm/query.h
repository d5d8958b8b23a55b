/* What librdmacm asks about an id: its addresses, its path, and how to set up its queue pair. */
#ifndef FABRIC_CM_QUERY_H
#define FABRIC_CM_QUERY_H

#include "cm/cm.h"

/* @option is an RDMA_USER_CM_QUERY_ constant. */
int cm_query(const struct cm_id *id, uint32_t option, void *out, size_t size);

/* The older form, with the addresses and the path in one answer. */
int cm_query_route(const struct cm_id *id, void *out, size_t size);

int cm_queue_pair_attributes(const struct cm_id *id, enum ibv_qp_state state,
                             struct ib_uverbs_qp_attr *out);

/* How to address datagrams from the id's port to @gid and @lid, and with which Q_Key. */
void cm_address_vector(const struct cm_id *id, const union ibv_gid *gid, uint16_t lid,
                       struct ib_uverbs_ah_attr *out);
uint32_t cm_qkey(uint16_t port_space);
uint8_t cm_hop_limit(const struct cm_id *id);

/* Of the path between two ports, which may be NULL. The rate is an enum ibv_rate. */
uint8_t cm_path_hop_limit(const struct cm_path *path, const struct model_port *from,
                          const struct model_port *to);
uint8_t cm_path_rate(const struct model_port *from, const struct model_port *to);

/* The peer's LID, or that of the router on the way to it. */
uint16_t cm_destination_lid(const struct cm_id *id);

#endif
