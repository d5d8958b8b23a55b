/* Puts, gets, and the reads and writes of a rendezvous, as pieces on the rails. */
#pragma once

#include "protocol/rail_choice.h"
#include "protocol/work.h"

/* Called by progress.c for an operation that is due. */
int vbi_put_step(struct vbi_op *op);
int vbi_get_step(struct vbi_op *op);

/* Post @op's bytes from `issued` to `end`. */
int vbi_rma_issue(struct vbi_op *op, enum vbi_work_kind kind);

/* Post up to @len bytes from `issued`, for @address at the peer. @flags is 0 or VBI_BATCHED. */
int vbi_rma_post(struct vbi_op *op, enum vbi_work_kind kind, struct vbi_rail *rail,
                 uint64_t address, size_t len, uint8_t flags);

static inline int vbi_rma_issue_piece(struct vbi_op *op, enum vbi_work_kind kind,
                                      struct vbi_rail *rail, size_t len)
{
    return vbi_rma_post(op, kind, rail, op->remote.address + op->issued, len, 0);
}

/* See that @rail may take a request of @op now, and fill in all of it but the local bytes. */
int vbi_rma_aim(struct vbi_op *op, struct vbi_rail *rail, uint64_t address,
                struct vbi_request *request);

/* Send the notification of a put that has been posted, if it has one. */
int vbi_put_notify(struct vbi_op *op);

/* How many of the @len bytes at @address lie in one part of the peer's region. */
static inline size_t vbi_remote_run(const struct vbi_remote *remote, uint64_t address, size_t len)
{
    if (VBI_LIKELY(!remote->indirect_cards) || !remote->table.part_shift)
        return len;
    uint64_t part_bytes = (uint64_t)1 << remote->table.part_shift;
    return VBI_MIN(len, part_bytes - address % part_bytes);
}

/* Whether they all lie in the same part as the byte at @other. */
static inline bool vbi_remote_is_one_part(const struct vbi_remote *remote, uint64_t other,
                                          uint64_t address, size_t len)
{
    unsigned shift = remote->indirect_cards ? remote->table.part_shift : 0;
    return !shift || !(((other ^ address) | (other ^ (address + len - 1))) >> shift);
}

/*
 * A relaxed write may still be on its way to memory when it is acknowledged, and a later one may
 * pass it. So from now on, a flush waits for placement. On iWARP, every completion does.
 */
static inline void vbi_allow_for_relaxed_ordering(struct vbi_link *link,
                                                  const struct vbi_remote *remote)
{
    if (VBI_UNLIKELY(remote->is_relaxed) && !link->device->iwarp &&
        !vbi_device_is_host(link->device))
        link->places_late = true;
}

/* Post a put that a stopped link gave back. */
int vbi_put_resend(struct vbi_work *work);
