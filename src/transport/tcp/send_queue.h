/*
 * Posting requests, and gathering a stream of them into few system calls.
 *
 * A burst is a run of posts with no poll and no pause between them. A link's first few of a burst
 * leave at once. Later ones are held until enough have gathered, or the program polls. If it goes
 * on to compute instead, the service thread sends that tail, and the link gathers less eagerly.
 *
 * An acknowledgement normally waits for a record that goes the other way. So a request asks for one
 * at once only where its caller is known to wait: its bytes are lent, or `confirm` is called.
 */
#pragma once

#include "transport/tcp/link.h"

/* These are the seam's, and take the lock. */
void vbi_tcp_post(struct vbi_lane *lane, const struct vbi_request *request);
int vbi_tcp_send_inline(struct vbi_lane *lane, const void *frame, uint32_t len);
int vbi_tcp_stage_inline(struct vbi_lane *lane, const void *frame, uint32_t len);
void vbi_tcp_confirm(struct vbi_lane *lane);
void vbi_tcp_ring(struct vbi_iface *iface);

/* Write all that is held back: for the program, which ends its burst; or for the service thread. */
void vbi_tcp_end_burst(struct vbi_tcp_iface *iface);
void vbi_tcp_send_tails(struct vbi_tcp_iface *iface, int64_t now);
