/* Putting frames on the main link. Each call gives VB_EAGAIN, with no text, if it must wait. */
#ifndef VBI_OUTBOX_H
#define VBI_OUTBOX_H

#include "transport/conn.h"
#include "transport/post.h"

/* Have a send completion on @lane give the connection its next turn. Gives VB_EAGAIN. */
int vbi_await_card(struct vbi_conn *conn, struct vbi_lane *lane);

/*
 * Wait until the puts on the main link are in the peer's memory, and not only acknowledged. That
 * matters to whatever reaches the memory through another of the peer's cards.
 */
int vbi_await_placement(struct vbi_conn *conn);

/* Give @work its place in its connection's order, and count it in @open until it is confirmed. */
static inline void vbi_work_count(struct vbi_work *work, uint32_t *open)
{
    work->order = ++work->conn->next_order;
    work->open = open;
    ++*open;
}

/* Account for a work other than a frame, which is about to be posted on @link. */
void vbi_work_enter_link(struct vbi_work *work, struct vbi_link *link);

/* May @lane take a work now? If it is @ordered, it must not overtake an earlier put. */
int vbi_lane_admit(struct vbi_conn *conn, struct vbi_lane *lane, bool ordered);

/* Get a work for a frame with a body of @len, to be written at vbi_frame_body(). */
int vbi_frame_begin(struct vbi_conn *conn, unsigned type, size_t len, struct vbi_work **work);

static inline uint8_t *vbi_frame_body(struct vbi_work *work)
{
    return vbi_work_frame(work) + VBI_FRAME_HEAD;
}

/* Number it and post it. It counts in @open until it is confirmed. */
void vbi_frame_post(struct vbi_conn *conn, struct vbi_work *work, uint32_t *open);

/* Post a frame that a stopped link gave back. */
int vbi_frame_repost(struct vbi_conn *conn, struct vbi_work *work);

/* The frames of the library's own. */
int vbi_send_status(struct vbi_conn *conn, unsigned type); /* those that tell only of counts */
int vbi_send_control(struct vbi_conn *conn, unsigned type, const void *body, size_t len);

/* Take a bounce buffer for @work, on behalf of its connection. */
int vbi_work_bounce(struct vbi_work *work, const struct vbi_device *device, size_t len,
                    bool for_read);

/* Move an inline work into a bounce buffer, for a link with a lower inline limit. */
int vbi_work_rebounce(struct vbi_work *work, struct vbi_link *link);

/* The largest body that the peer can take. */
static inline uint32_t vbi_frame_max(const struct vbi_conn *conn)
{
    return conn->links[0]->lanes[conn->links[0]->lane_count - 1].capacity;
}

static inline bool vbi_window_has_room(const struct vbi_stream *stream, size_t len)
{
    return stream->allowed - stream->charged >= len + VBI_FRAME_CHARGE;
}

#endif
