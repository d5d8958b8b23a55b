/*
 * The sequence numbers of iWARP's TCP connections in a capture. Both ends derive segments of both
 * directions, so only the writer, which has them in order, can number them.
 */
#ifndef CLI_RUN_TCP_STREAMS_H
#define CLI_RUN_TCP_STREAMS_H

#include "base/base.h"

struct tcp_streams {
    void *tree; /* NULL at first */
    uint32_t opened;
};

/*
 * Number the segment in a frame from frame_finish_tcp(). Returns false if TCP would not send it:
 * it follows its sender's FIN, or is an ACK of nothing new.
 */
bool tcp_streams_number(struct tcp_streams *streams, uint8_t *frame, size_t size);

#endif
