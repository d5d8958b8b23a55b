/*
 * The thread that answers peers' requests, and issues our own backlog, while the program makes no
 * call. While the program polls, it does both itself, which is faster, and the thread only naps.
 */
#pragma once

#include "transport/shm/link.h"

int vbi_shm_thread_start(struct vbi_shm_iface *iface);
void vbi_shm_thread_stop(struct vbi_shm_iface *iface);

/* From a poll that has found the bell rung. Returns how many requests it answered. */
int vbi_shm_respond_in_poll(struct vbi_shm_iface *iface);
