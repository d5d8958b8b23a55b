/* From a receive completion to a frame in its turn. Every byte of a frame is untrusted. */
#ifndef VBI_RECEIVE_H
#define VBI_RECEIVE_H

#include "transport/link.h"

void vbi_receives_complete(struct vbi_engine *engine, const struct ibv_wc *wcs, int count);

/* Handle a frame for a link that has been adopted. */
void vbi_link_receive(struct vbi_link *link, struct vbi_msg *frame);

#endif
