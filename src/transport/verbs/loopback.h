/*
 * What a card does on this process's own memory: atomics for the peers of shm and tcp, and copies
 * to and from device memory.
 *
 * Each card gets one RC queue pair that is connected to itself, when it is first needed. On iWARP
 * it gets two that are connected to each other.
 */
#pragma once

#include "transport/verbs/device.h"

/* The `local_atomic` of struct vbi_transport. It never takes the domain's lock. */
bool vbi_loopback_atomic(struct vbi_device *device, const struct vbi_request *request,
                         uint64_t *old);

/* Its `local_copy`. */
int vbi_loopback_copy(struct vbi_device *device, const struct vbi_piece *on_device,
                      uint8_t *on_host, bool is_to_device);

void vbi_loopback_close(struct vbi_verbs_device *device);
