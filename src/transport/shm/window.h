/* Windows: how the receiver of a large message gets it from the sender's buffer. */
#pragma once

#include "transport/shm/link.h"

/* The transport's calls of these names. */
struct vbi_memory_window *vbi_shm_open_window(struct vbi_link *link);
void vbi_shm_close_window(struct vbi_memory_window *window, bool is_invalidated);

void vbi_shm_bind(const struct vbi_request *request);
void vbi_shm_invalidate(const struct vbi_memory_window *window);

/* Under the lock: whether the peer may read these bytes of ours. */
bool vbi_shm_window_holds(const struct vbi_shm_link *link, uint32_t rkey, uint64_t address,
                          uint64_t len);

/* Tell the peers that this program polls now, and so would answer at once. */
void vbi_shm_show_polling(struct vbi_shm_iface *iface);

/* Whether the peer does, on another processor. */
bool vbi_shm_peer_is_polling(const struct vbi_shm_link *link, int64_t now);

bool vbi_shm_window_is_mapped(struct vbi_shm_link *link, const struct vbi_request *request);

/* False if the peer has closed the window, or the kernel refuses. */
bool vbi_shm_read_window(struct vbi_shm_link *link, const struct vbi_request *request);
