/* From a frame that has arrived to its handler, in its turn. Every byte of a frame is untrusted. */
#pragma once

#include "transport/transport.h"

/* The handler for struct vbi_iface_events. */
void vbi_on_received(struct vbi_lane *lane, struct vbi_frame *frame);
