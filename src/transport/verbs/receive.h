/* From a receive completion to the lane that it is for. Any peer could name any link. */
#pragma once

#include "transport/verbs/link.h"
#include "transport/verbs/recv_queue.h"

/* On iWARP the dialling end must send first on each queue pair. That frame is only a link's id. */
enum {
    VBI_FIRST_FRAME_BYTES = 4
};

vbi_cq_handler vbi_receives_complete;

/* vbi_cq_poll() for an open queue with that handler. */
int vbi_receives_poll(struct vbi_verbs_iface *iface, struct vbi_cq *cq);

/* Calls of struct vbi_transport. */
void vbi_verbs_start(struct vbi_link *link, uint32_t peer_origin);
int64_t vbi_verbs_receive(struct vbi_lane *lane, const struct vbi_expected_frame *expected);
