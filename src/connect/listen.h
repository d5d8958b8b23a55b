/* Opening and closing services. */
#pragma once

#include "connect/session.h"

/* Opens the receive queues, so that what is wrong shows now and not to a peer. */
int vbi_service_open(struct vbi_agent *agent, const struct vbi_terms *terms, void *owner,
                     struct vbi_service **service);

/* Listen at @address, or at all addresses if that is NULL. Returns the port number. */
int vbi_service_listen(struct vbi_service *service, const union vbi_sockaddr *address,
                       uint16_t port, bool shares_port);

/* Make @service a group's. @is_local says that all its ranks are on this host. */
int vbi_service_make_group(struct vbi_service *service, uint32_t rank, uint32_t size,
                           bool is_local);

/*
 * Open the service of a part of @parent's group, at the same ports. @salt is common to its ranks,
 * and tells it from other parts. @job_ranks is borrowed.
 */
int vbi_service_open_part(const struct vbi_service *parent, uint64_t salt, uint32_t rank,
                          uint32_t size, const uint32_t *job_ranks, void *owner,
                          struct vbi_service **service);

/* The session in a group's @slot, made on first use. */
int vbi_service_session(struct vbi_service *service, uint32_t slot, struct vbi_session **session);

/* Also ends the sessions that have not been accepted, and those of a group. */
void vbi_service_close(struct vbi_service *service);
