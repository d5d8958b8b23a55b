/* For `verbena run --capture`: the TCP connections that iWARP's messages stand for. */
#ifndef FABRIC_CM_STREAMS_H
#define FABRIC_CM_STREAMS_H

#include "cm/messages.h"
#include "packet/frame.h"

struct frame_route cm_stream_route(const struct cm_end *from, const struct cm_end *to);

/* Record how the message opens, refuses or closes its connection. */
void cm_capture_stream(const struct cm_message *message);

#endif
