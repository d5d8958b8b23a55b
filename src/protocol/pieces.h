/*
 * The puts and gets of a list, as batches on the rails.
 *
 * A list is a put or a get whose span has a buffer for each piece, and whose `offsets` say where
 * each lies in the peer's region. A batch is a run of requests on one rail that share a doorbell,
 * and of which only the last is signalled. If the card uses the caller's memory in place, one work
 * stands for the whole batch: it has the last request's id, and names the bytes by their range in
 * the operation. It crosses the seam in one call where the transport has `post_batch`. Pieces that
 * are copied have a work each, which holds the copy.
 */
#pragma once

#include "protocol/work.h"

/* Called by progress.c for a list that is due. */
int vbi_pieces_step(struct vbi_op *op);

/* Whether @op is a put list that has posted only part of a piece. A stop lets it post the rest. */
bool vbi_put_list_is_within_piece(struct vbi_op *op);

static inline bool vbi_work_is_batch(const struct vbi_work *work)
{
    return work->op && work->op->offsets && work->region;
}

/* Post a batch of puts that a stopped link gave back. After 0, @work is no longer the caller's. */
int vbi_batch_resend(struct vbi_work *work);
