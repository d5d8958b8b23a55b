#include "protocol/control.h"

#include "protocol/counters.h"
#include "protocol/work.h"

int vbi_send_control(struct vbi_conn *conn, enum vbi_frame_type type, const void *body, size_t len)
{
    return vbi_frame_send(conn,
                          &(struct vbi_frame_parts){.type = type, .header = {(void *)body, len}});
}

/* Most control frames are credits, and most find the fast path open. */
static bool send_credit_at_once(struct vbi_conn *conn, const void *body, size_t len)
{
    struct vbi_link *link = conn->fast.link;
    struct vbi_work *work = conn->worker->spare_works;
    if (len >= conn->fast.inline_bytes || !work || !vbi_link_has_room(link))
        return false;
    conn->worker->spare_works = work->next;
    vbi_work_enqueue(work, link->lanes);
    work->conn = conn;
    work->open = &conn->in_flight.control;
    conn->in_flight.control++;
    conn->rails[0]->bytes += work->len = VBI_FRAME_HEAD + len;
    vbi_store64(work->bytes, conn->rails[0]->tag | VBI_CREDIT);
    vbi_copy(work->bytes + VBI_FRAME_HEAD, body, len);
    return link->transport->send_inline(link->lanes, work->bytes, work->len) == 0;
}

int vbi_send_counts(struct vbi_conn *conn, enum vbi_frame_type type)
{
    struct vbi_rail *rail = conn->rails[0];
    unsigned windows = type == VBI_CLOSE || type == VBI_HALTED ? 0 : VBI_STREAMS;
    unsigned lanes = type == VBI_CREDIT ? rail->link->lane_count : 0;
    uint32_t body[VBI_STREAMS + VBI_QUEUES_MAX], *at = body;
    if (type == VBI_CLOSE || type == VBI_RESUME)
        vbi_store32(at++, conn->in.next);
    /* Or a peer that returns no credits could send and recall for ever, and pile up answers. */
    bool withholds = type == VBI_CREDIT && !vbi_list_empty(&conn->ops[VBI_OP_OWES_DECLINE]);
    for (unsigned i = 0; i < windows; i++)
        vbi_store32(at++, withholds ? conn->streams[i].reported : conn->streams[i].consumed);
    for (unsigned i = 0; i < lanes; i++) {
        struct vbi_buffers *buffers = rail->link->lanes[i].buffers;
        buffers->repost(buffers); /* A credit must stand for a buffer that is posted. */
        vbi_store32(at++, rail->credits[i].freed);
    }
    if (type == VBI_HALTED)
        vbi_store32(at++, conn->recovery.first_origin);
    if (type == VBI_RESUME) {
        vbi_store32(at++, conn->streams[VBI_USER_STREAM].arrived);
        vbi_store32(at++, conn->end.abort.code != 0);
    }
    size_t len = (size_t)(at - body) * sizeof *body;
    if (type != VBI_CREDIT || !send_credit_at_once(conn, body, len))
        VBI_TRY(vbi_send_control(conn, type, body, len));
    for (unsigned i = 0; i < windows && !withholds; i++)
        conn->streams[i].reported = conn->streams[i].consumed;
    for (unsigned i = 0; i < lanes; i++)
        rail->credits[i].granted = rail->credits[i].freed;
    vbi_count_fast_receives(conn);
    conn->owed &= ~(1u << type);
    return 0;
}

int vbi_read_windows(struct vbi_conn *conn, const uint8_t *body)
{
    for (size_t i = 0; i < VBI_STREAMS; i++) {
        struct vbi_stream *stream = &conn->streams[i];
        uint32_t consumed = vbi_load32(body + 4 * i), allowed = consumed + conn->terms.window;
        if ((int32_t)(consumed - stream->charged) > 0)
            return vbi_violation(conn, "it consumed more than was sent");
        if ((int32_t)(allowed - stream->allowed) > 0) /* An older report may arrive later. */
            stream->allowed = allowed;
    }
    return 0;
}

int vbi_read_credits(struct vbi_rail *rail, const uint8_t *body, size_t len)
{
    const struct vbi_link *link = rail->link;
    if (len != 4 * (size_t)(VBI_STREAMS + link->lane_count))
        return vbi_violation(rail->conn, "its credits do not match the queues");
    for (size_t i = 0; i < link->lane_count; i++) {
        uint32_t freed = vbi_load32(body + 4 * (VBI_STREAMS + i));
        if (rail->credits[i].sent - freed > link->peer.lanes[i].buffers)
            return vbi_violation(rail->conn, "it returned credits that were not spent");
        rail->credits[i].allowed = freed + link->peer.lanes[i].buffers;
    }
    return vbi_read_windows(rail->conn, body);
}
