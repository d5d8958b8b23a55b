/*
 * A link's send queue. The program's calls carry its requests out. Those that they had to leave are
 * the backlog, which the thread takes on when the program makes no more calls, as a card would.
 */
#pragma once

#include "transport/shm/link.h"

void vbi_shm_post(struct vbi_lane *lane, const struct vbi_request *request);

/* Bring link->done up to date. True if anything moved. */
bool vbi_shm_advance(struct vbi_shm_link *link);

/* Before the data path sleeps. */
void vbi_shm_hasten(struct vbi_shm_link *link);

/* Once the link has ended: count what the peer has done, and touch no buffer after that. */
void vbi_shm_drop_requests(struct vbi_shm_link *link);

/* From the thread, under the lock. True if anything moved. */
bool vbi_shm_work_off_backlog(struct vbi_shm_iface *iface);
