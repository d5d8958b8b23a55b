/*
 * A poll looks only at the links in one list: those that have rung or have requests under way, and
 * a few busy ones. The peers of those are told that they need not ring, so a message costs its
 * sender no atomic operation, and its receiver one cache line.
 */
#pragma once

#include "transport/shm/link.h"

/* The transport's calls of these names, and that of the iface's wakeup. */
int vbi_shm_poll(struct vbi_iface *iface, enum vbi_poll how);
int64_t vbi_shm_arm(struct vbi_iface *iface);
void vbi_shm_clear_wakeup(struct vbi_wakeup *wakeup);
