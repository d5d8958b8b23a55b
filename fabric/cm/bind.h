/* Giving an id its local end: an address, a port number, an RDMA port and a GID. */
#ifndef FABRIC_CM_BIND_H
#define FABRIC_CM_BIND_H

#include "cm/cm.h"

int cm_bind(struct cm_id *id, const struct cm_address *address, bool may_listen);

/* Give the id its device. */
void cm_attach(struct cm_id *id, const struct model_port *port);

/* Give it the port and GID of one of this host's addresses. */
int cm_use_address(struct cm_id *id, const struct model_address *address);

/* Give it @port, which may be NULL, and the GID there that best suits @ip. */
int cm_use_port(struct cm_id *id, const struct model_port *port, struct model_ip ip);

/* The first port that is up, or else the first. @ib_target asks for InfiniBand, in that subnet. */
const struct model_port *cm_first_port(const struct cm_address *ib_target);

/*
 * The port's GID for @ip: that of interface @ifindex first, and RoCE v2 first. If @any_will_do and
 * it has none, its best for that family.
 */
const struct model_gid *cm_gid_for(const struct model_port *port, struct model_ip ip,
                                   uint32_t ifindex, bool any_will_do);

/* Where the id's GID is now. A table can have it twice, under different interfaces. */
int cm_gid_index(const struct cm_id *id);

/* Now, and in this network namespace: the topology has only what the fabric's creator saw. */
bool cm_machine_has_address(struct model_ip ip);

#endif
