/*
 * Finding the path of a wireup that is dialled without rdma_cm.
 *
 * Asking a subnet manager blocks, and so does the first address handle for a RoCE neighbour, each
 * for up to a second if nobody answers. The private thread owes keep-alives to other peers, so a
 * temporary thread does the waiting.
 */
#pragma once

#include "connect/wireup.h"

/* Set @wireup's device and path, and go on with @next. Returns as a method's `dial` does. */
int vbi_path_look_up(struct vbi_wireup *wireup, int (*next)(struct vbi_wireup *wireup));

/*
 * For an acceptor whose path crosses an InfiniBand router: take the router's LID from the path
 * record. If that is not cached, ask for it and fail, so that the dialler asks again.
 */
int vbi_path_find_router(struct vbi_wireup *wireup, const vb_port *port);

/* Wait for the lookups that are under way. The loop must have stopped, and its lock be free. */
void vbi_path_lookups_finish(struct vbi_agent *agent);
