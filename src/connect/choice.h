/*
 * Choosing a session's transport. The dialler chooses, from the peer's profile:
 *
 *   shm    if both ends have it and one host name, until trying it has failed; but not if an
 *          end has device memory, and rdma will do
 *   rdma   if both have it, whatever then becomes of it
 *   tcp    otherwise, unless shm failed only for want of descriptors or memory
 *
 * A session keeps the transport of its first link.
 */
#pragma once

#include "connect/wireup.h"

/* Set the session's transport, or fail if none is left. */
int vbi_choice_make(struct vbi_session *session);

/* Whether the session may yet take another transport. */
bool vbi_choice_is_open(const struct vbi_session *session);

/* Whether RDMA can stand in for shm, with a peer that has these transports. */
bool vbi_choice_has_rdma(const struct vbi_agent *agent, unsigned peer_transports);

/* Whether it is to be preferred, since only a card can reach this end's device memory. */
bool vbi_choice_needs_card(const struct vbi_agent *agent, unsigned peer_transports);

/* After a failed attempt by shm: rule that out, if trying again is no use. Returns whether so. */
bool vbi_choice_gives_up_shm(struct vbi_session *session, const struct vbi_wireup *wireup);

/* Note why @wireup, the first of its session to connect, has its transport. */
void vbi_choice_explain(const struct vbi_wireup *wireup);
