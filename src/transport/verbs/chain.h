/* Posting a batch of a list, from work requests that stay linked between batches. */
#pragma once

#include "transport/transport.h"

/* A call of struct vbi_transport. */
uint64_t vbi_verbs_post_batch(struct vbi_lane *lane, const struct vbi_request *request,
                              struct vbi_batch *batch);
