/*
 * Writing a link's records, in the order in which they were queued, many to a system call.
 *
 * A payload stays where it is until the kernel takes it, so a link has no buffer of its own.
 */
#pragma once

#include "transport/tcp/link.h"

/* Append @record with this @head, which also acknowledges all that has been carried out. */
void vbi_tcp_queue(struct vbi_tcp_link *link, struct vbi_tcp_record *record,
                   struct vbi_tcp_head *head);

/* Queue an ACK, if there are @flags or it has anything new to say. */
void vbi_tcp_queue_ack(struct vbi_tcp_link *link, uint8_t flags);

/* Refuse the peer's next request, and carry out no more. */
void vbi_tcp_refuse(struct vbi_tcp_link *link);

/* End the links whose peers have had the timeout to close after that. */
void vbi_tcp_expire_refusals(struct vbi_tcp_iface *iface, int64_t now);

/*
 * Write the SEND of an inline @frame before it is queued, so that the bookkeeping adds no latency.
 * Nothing else may be queued. Once it is, pass the result to vbi_tcp_count_written().
 */
size_t vbi_tcp_write_ahead(struct vbi_tcp_link *link, const void *frame, uint32_t len);
void vbi_tcp_count_written(struct vbi_tcp_link *link, uint64_t sent);

/* Write what is queued, or as much as the socket takes. True if anything was written. */
bool vbi_tcp_write(struct vbi_tcp_link *link);

/* The same, unless the socket is known to be full. */
static inline bool vbi_tcp_flush(struct vbi_tcp_link *link)
{
    vbi_unlist(&link->gathering.node);
    return link->out.first && !link->out.is_blocked && vbi_tcp_write(link);
}
