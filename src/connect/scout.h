/*
 * Finding the path of a rail that is dialled without rdma_cm.
 *
 * Asking a subnet manager blocks, and so does the first address handle for a RoCE neighbour, each
 * for up to a second if nobody answers. The private thread owes keep-alives to other peers, so a
 * thread of the moment does the waiting.
 */
#ifndef VBI_SCOUT_H
#define VBI_SCOUT_H

#include "connect/wireup.h"

/* Set @rail's device and path. With VB_EAGAIN, vbi_wireup_open_pipe() is called later. */
int vbi_scout_path(struct vbi_wireup *rail);

/* @rail is about to be freed. */
void vbi_scout_disown(struct vbi_wireup *rail);

/* Wait for those that are out. The loop must have stopped, and its lock be free. */
void vbi_scouts_recall(struct vbi_agent *agent);

#endif
