/* What a link's peer may reach: regions by their secrets, and the link's own windows. */
#pragma once

#include "transport/tcp/link.h"

/* These two are the seam's, and take the lock. */
struct vbi_memory_window *vbi_tcp_open_window(struct vbi_link *link);
void vbi_tcp_close_window(struct vbi_memory_window *window, bool is_invalidated);

/* Open @bytes for @access, or with 0 close them. */
void vbi_tcp_bind_window(struct vbi_memory_window *window, const struct vbi_piece *bytes,
                         unsigned access);

bool vbi_tcp_window_allows(const struct vbi_tcp_link *link, uint64_t key, uint64_t address,
                           uint64_t len, unsigned access);

/* Whether the WRITE or READ @head is allowed. If so, its bytes may be touched until the leave. */
bool vbi_tcp_enter(struct vbi_tcp_link *link, const struct vbi_tcp_head *head);
void vbi_tcp_leave(struct vbi_tcp_link *link, const struct vbi_tcp_head *head);
