/*
 * Taking a link down, in the data path:
 *
 *   stopped     in the error state; frames that had arrived are still delivered
 *   released    the protocol waits for no more of them
 *   destroyed   a little later, once the card has let go of it, or two seconds have passed
 */
#pragma once

#include "transport/verbs/link.h"

/* Calls of struct vbi_transport. */
void vbi_verbs_stop(struct vbi_link *link, bool even_shared);
void vbi_verbs_release(struct vbi_link *link);
void vbi_verbs_revoke(struct vbi_iface *iface, const void *session);

/* Destroy the released links that are due by @now. Returns whether there were any. */
bool vbi_links_reap(struct vbi_verbs_iface *iface, int64_t now);
