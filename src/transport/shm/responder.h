/* Doing the requests in a link's cells, and ending a peer's access. */
#pragma once

#include "transport/shm/link.h"

/* Under the lock: answer the links that have rung, or one. Both return how many cells that were. */
int vbi_shm_respond(struct vbi_shm_iface *iface);
int vbi_shm_respond_to(struct vbi_shm_link *link);

/* Under the lock. After the second, the peer can change nothing of ours, and the first is void. */
void vbi_shm_begin_access(struct vbi_shm_link *link);
void vbi_shm_end_access(struct vbi_shm_link *link);

/* For the iface's `watch`. */
void vbi_shm_withdraw(struct vbi_key_watch *watch, bool waits);
