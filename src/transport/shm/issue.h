/*
 * Carrying out a link's requests, in order. One that cannot be done here goes to the peer in cells.
 *
 * A frame that follows unanswered cells is written at once, and names them. Its receiver holds it
 * until it has done those, and it completes with them.
 *
 * While requests are pending, all of this needs the lock, and either thread may do it.
 */
#pragma once

#include "transport/shm/link.h"

static inline struct vbi_request *vbi_shm_pending(const struct vbi_shm_requester *requester,
                                                  uint64_t id)
{
    return &requester->pending[(id - requester->first) % VBI_SHM_REQUESTS_MAX];
}

/* With every earlier one done: do @request without the peer, if that is the way for it. */
bool vbi_shm_do_here(struct vbi_shm_link *link, const struct vbi_request *request);

/* Take the answers that have come. */
void vbi_shm_collect(struct vbi_shm_link *link);

/*
 * That, and issue what has had to wait. @was_tried says that vbi_shm_do_here() has just declined
 * the next request. True if anything moved.
 */
bool vbi_shm_step(struct vbi_shm_link *link, bool was_tried);
