/* Building and connecting a link. This runs in the private thread. */
#pragma once

#include "transport/verbs/link.h"

/* Create the card's shared receive queues, unless they exist. It needs the set-up lock. */
int vbi_card_prepare(struct vbi_card *card, bool xrc);

/* Calls of struct vbi_transport. On iWARP it is rdma_cm that connects the queue pairs. */
int vbi_verbs_create(struct vbi_iface *iface, const struct vbi_link_plan *plan,
                     struct vbi_link **link);
int vbi_verbs_connect(struct vbi_link *link, bool is_last);
