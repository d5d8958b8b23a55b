/*
 * Resolving an address and a route. The result comes as an event.
 *
 * Under --strict, a query on a dead path stays open until a deadline. The caller must arrange for
 * cm_continue_query() to be called at that time, and after each fault.
 */
#ifndef FABRIC_CM_RESOLVE_H
#define FABRIC_CM_RESOLVE_H

#include "cm/cm.h"

/* @source has family 0 if none was given. */
int cm_resolve_address(struct cm_id *id, const struct cm_address *source,
                       const struct cm_address *target, uint32_t timeout_ms);
int cm_resolve_route(struct cm_id *id, uint32_t timeout_ms);

static inline bool cm_has_open_query(const struct cm_id *id)
{
    return id->state == CM_ADDR_QUERY || id->state == CM_ROUTE_QUERY;
}

void cm_continue_query(struct cm_id *id);

#endif
