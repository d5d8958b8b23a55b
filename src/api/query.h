/* Describing an endpoint. */
#pragma once

#include "api/endpoint.h"

/* A public record, and what it points into. */
struct vbi_ep_description {
    vb_ep_info info;
    vb_rail rails[VBI_RAILS_MAX];
    char queues[VBI_QUEUES_TEXT_MAX];
    char peer[VBI_PEER_NAME_MAX];
    char failure[512];
};

/* All but the notes, the private data and the peer's GUIDs. Hold only the data path's lock. */
void vbi_ep_describe(vb_ep *ep, struct vbi_ep_description *description);
