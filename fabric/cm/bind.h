/* Binding an id: giving it an address, a port number, an RDMA port and a GID. */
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
 * The port's GID for @ip, preferring interface @ifindex and then RoCE v2. If it has none and
 * @any_will_do is set, the best GID of that address family.
 */
const struct model_gid *cm_gid_for(const struct model_port *port, struct model_ip ip,
                                   uint32_t ifindex, bool any_will_do);

/* The current index of the id's GID. A table can have a GID twice, for different interfaces. */
int cm_gid_index(const struct cm_id *id);

/* Asks the kernel, because the topology has only the addresses that the fabric's creator saw. */
bool cm_machine_has_address(struct model_ip ip);

#endif
