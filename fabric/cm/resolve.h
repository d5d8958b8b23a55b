/* From addresses to ports and GIDs: binding, and resolving an address and a route. */
#ifndef FABRIC_CM_RESOLVE_H
#define FABRIC_CM_RESOLVE_H

#include "cm/cm.h"

int cm_bind(struct cm_id *id, const struct cm_address *address);

/* @source has family 0 if none was given. What the kernel finds out later comes as an event. */
int cm_resolve_address(struct cm_id *id, const struct cm_address *source,
                       const struct cm_address *target);
int cm_resolve_route(struct cm_id *id);

/* Give the id its device. */
void cm_attach(struct cm_id *id, const struct model_port *port);

#endif
