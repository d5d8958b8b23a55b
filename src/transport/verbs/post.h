/*
 * Turning requests into work requests.
 *
 * Most frames are unsignalled, and a later completion confirms them. On iWARP a completion proves
 * nothing about the peer, so there a small read behind them does.
 */
#pragma once

#include "transport/verbs/send_queue.h"

/* Whether the completion of @request itself would prove too little. */
static inline bool vbi_must_read_back(const struct vbi_lane *lane,
                                      const struct vbi_request *request)
{
    return request->flags & VBI_PLACE || (lane->link->device->iwarp && request->opcode != VBI_READ);
}

/* Stage that read. It is answered only once the writes before it are in memory. */
void vbi_read_back(const struct vbi_lane *lane);

/*
 * Unsignalled requests of idle queues use the iface's room, and once that is short, busy queues
 * must signal every request. So confirm one idle queue for every few such `early_signals`.
 */
void vbi_confirm_idle_queues(struct vbi_verbs_iface *iface);

/* Post a frame that is not counted, on a queue that has had no other. Gives an errno value. */
int vbi_sq_send_first(struct vbi_sq *sq, const void *frame, uint32_t len);

/* These are calls of struct vbi_transport. */
void vbi_verbs_post(struct vbi_lane *lane, const struct vbi_request *request);
int vbi_verbs_send_inline(struct vbi_lane *lane, const void *frame, uint32_t len);
int vbi_verbs_stage_inline(struct vbi_lane *lane, const void *frame, uint32_t len);
void vbi_verbs_write_inline(struct vbi_lane *lane, const void *bytes, size_t len, uint32_t rkey,
                            uint64_t address);
void vbi_verbs_confirm(struct vbi_lane *lane);
void vbi_verbs_ring(struct vbi_iface *iface);
