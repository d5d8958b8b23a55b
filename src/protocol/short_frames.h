/*
 * What the fast path keeps of the shortest messages, in place of works.
 *
 * The main rail has a ring with a slot for each request that its send queue can have in flight, so
 * a completion has nothing to free. Only if the rail stops do the unconfirmed slots become works.
 */
#pragma once

#include "protocol/conn.h"

enum {
    VBI_SHORT_MIN = 8, /* bytes of a body, as vbi_is_short() has it */
    VBI_SHORT_MAX = 16,
};

struct vbi_short_frame {
    uint64_t id; /* in the send queue */
    uint64_t body_len;
    uint8_t bytes[VBI_FRAME_HEAD + VBI_SHORT_MAX];
};

/*
 * Whether @rail has a ring. It gets one once it has sent enough to be worth the memory, unless its
 * context has too many. Without one, its short messages have works.
 */
bool vbi_short_frames_prepare(struct vbi_rail *rail);

/* After @rail has stopped: add what is unconfirmed to the works that are to be sent again. */
void vbi_short_frames_take_back(struct vbi_rail *rail);

/* Whether the peer may yet lack something that @stream has posted. */
static inline bool vbi_stream_is_unconfirmed(const struct vbi_stream *stream)
{
    const struct vbi_conn *conn = stream->conn;
    const struct vbi_rail *rail = conn->rails[0];
    return stream->works_open ||
           (stream == &conn->streams[VBI_USER_STREAM] && rail &&
            rail->shorts.last_id >= rail->link->lanes[0].queue->completed && rail->shorts.last_id);
}
