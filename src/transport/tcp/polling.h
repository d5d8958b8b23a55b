/* The program's thread: it serves the sockets while it polls, and raises all events. */
#pragma once

#include "transport/tcp/link.h"

/* These are the seam's, and take the lock. */
int vbi_tcp_poll(struct vbi_iface *iface, enum vbi_poll how);
int64_t vbi_tcp_receive(struct vbi_lane *lane, const struct vbi_expected_frame *expected);
int64_t vbi_tcp_arm(struct vbi_iface *iface);
void vbi_tcp_clear_wakeup(struct vbi_wakeup *wakeup);
void vbi_tcp_repost(struct vbi_buffers *buffers);

/* With the lock, which it releases meanwhile: raise and count the events of @link's frames. */
int vbi_tcp_deliver_frames(struct vbi_tcp_link *link);

/* With the lock: free a link that has ended. */
void vbi_tcp_free_link(struct vbi_tcp_link *link);
