/*
 * Atomics that a card does on this process's own memory, for the peers of shm and tcp.
 *
 * Each card gets one RC queue pair that is connected to itself, when it is first needed.
 */
#pragma once

#include "transport/verbs/device.h"

/* The `local_atomic` of struct vbi_transport. It never takes the domain's lock. */
bool vbi_loopback_atomic(struct vbi_device *device, const struct vbi_request *request,
                         uint64_t *old);

void vbi_loopback_close(struct vbi_verbs_device *device);
