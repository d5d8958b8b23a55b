#include "transport/receive.h"

#include "transport/inbox.h"
#include "transport/large.h"
#include "transport/parts.h"
#include "transport/resend.h"

static void read_windows(struct vbi_conn *conn, const uint8_t *at)
{
    for (struct vbi_stream *stream = conn->streams; stream < conn->streams + VBI_STREAMS;
         stream++, at += 4) {
        uint32_t consumed = vbi_load32(at), allowed = consumed + conn->peer_window;
        if ((int32_t)(consumed - stream->charged) > 0)
            vbi_conn_violation(conn, "it consumed more than was sent");
        else if ((int32_t)(allowed - stream->allowed) > 0) /* Reports overtake each other. */
            stream->allowed = allowed;
    }
}

static void on_credit(struct vbi_link *link, const struct vbi_msg *frame)
{
    struct vbi_conn *conn = link->conn;
    if (frame->len != 4 * (uint64_t)(VBI_STREAMS + link->lane_count)) {
        vbi_conn_violation(conn, "its credits do not match the queues");
        return;
    }
    read_windows(conn, frame->body);
    for (unsigned i = 0; i < link->lane_count; i++) {
        struct vbi_lane *lane = &link->lanes[i];
        uint32_t freed = vbi_load32(frame->body + 4 * (VBI_STREAMS + i));
        if (lane->sent - freed > link->peer.lanes[i].credits)
            vbi_conn_violation(conn, "it returned credits that were not spent");
        else
            lane->allowed = freed + link->peer.lanes[i].credits;
    }
}

/* The rest needs a drain, which cannot be done in the middle of a batch. */
static void on_halted(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    if (frame->len != 4 || !conn->owes_resume || conn->has_heard_past) {
        vbi_conn_violation(conn, "it resumed a connection that was not broken");
        return;
    }
    vbi_conn_hear_first_target(conn, vbi_load32(frame->body));
    vbi_append_once(&conn->engine->resuming, &conn->resuming_node);
    conn->engine->is_unsettled = true;
}

static void on_resume(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    if (frame->len != 12 + 4 * VBI_STREAMS || conn->state != VBI_RESUMING) {
        vbi_conn_violation(conn, "it resumed a connection that was not broken");
        return;
    }
    read_windows(conn, frame->body + 4);
    const uint8_t *tail = frame->body + 4 + 4 * VBI_STREAMS;
    if (vbi_load32(tail + 4))
        vbi_conn_hear_abort(conn);
    /* What comes later is dropped there, whatever the card confirms. */
    if (conn->abort.code && vbi_load32(tail) != conn->streams[VBI_USER_STREAM].charged)
        conn->undelivered = VBI_MAX(conn->undelivered, 1);
    if (conn->state == VBI_RESUMING)
        vbi_conn_resume(conn, vbi_load32(frame->body));
}

static void on_unnumbered(struct vbi_lane *lane, struct vbi_msg *frame)
{
    struct vbi_link *link = lane->link;
    struct vbi_conn *conn = link->conn;
    /* Its buffer is a reserved one, and must be back before our answer lets the peer send more. */
    bool was_pumping = conn->is_pumping;
    conn->is_pumping = true;
    if (link->is_stopped)
        ; /* It speaks of a link that is over. */
    else if (frame->type == VBI_OPEN && link->waits_open && !lane->sq->failure)
        lane->sq->limit = lane->sq->depth;
    else if (frame->type == VBI_CREDIT && link->is_main)
        on_credit(link, frame);
    else if (frame->type == VBI_HALTED && link->is_main)
        on_halted(conn, frame);
    else if (frame->type == VBI_RESUME && link->is_main)
        on_resume(conn, frame);
    else if (frame->type != VBI_OPEN)
        vbi_conn_violation(conn, "it sent a frame of an unknown kind");
    conn->is_pumping = was_pumping;
    vbi_rq_return(lane->rq, frame);
    vbi_rq_repost(lane->rq);
    vbi_conn_pump(conn);
}

static void on_fin(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    uint32_t expected = frame->len == 4 ? vbi_load32(frame->body) : 0;
    vbi_conn_end(conn, vbi_fail(VB_ECLOSED, "closed", "%s closed the connection", conn->peer),
                 frame->len == 4 ? &expected : NULL);
}

static void on_deadlock_ack(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    conn->probes.is_unanswered = false;
    read_windows(conn, frame->body);
}

static void on_control(struct vbi_conn *conn, struct vbi_msg *frame)
{
    unsigned type = frame->type;
    bool is_data = type >= VBI_DATA && type < VBI_PULL;
    struct vbi_msg *announced = NULL;
    conn->probes.idle_in += vbi_frame_is_idle(type);
    if (type == VBI_NOTIFY && frame->len == 8) {
        vbi_inbox_add_note(conn, frame);
        return;
    }
    if (type < VBI_PART)
        announced = vbi_announcement_read(conn, frame);
    else if (type < VBI_NOTIFY)
        vbi_parts_receive(&conn->streams[type - VBI_PART], frame);
    else if (is_data)
        vbi_large_on_data(&conn->streams[type - VBI_DATA], frame);
    else if (type == VBI_PULL || type == VBI_TAKEN || type == VBI_DECLINED)
        vbi_large_on_answer(conn, frame);
    else if (type == VBI_WINDOW && frame->len == 4 * VBI_STREAMS)
        read_windows(conn, frame->body);
    else if (type == VBI_ALERT && frame->len == VBI_ALERT_BYTES)
        conn->engine->hooks->alerted(conn, frame->body);
    else if (type == VBI_ABORT && frame->len == 0)
        vbi_conn_hear_abort(conn);
    else if (type == VBI_DEADLOCK_PROBE && frame->len == VBI_DEADLOCK_PROBE_BYTES)
        vbi_deadlock_hear(conn, frame->body);
    else if (type == VBI_DEADLOCK_ACK && frame->len == 4 * VBI_STREAMS)
        on_deadlock_ack(conn, frame);
    else if (type == VBI_FIN)
        on_fin(conn, frame);
    else
        vbi_conn_violation(conn, "it sent a frame of the wrong length");
    vbi_msg_free(frame);
    if (announced)
        vbi_inbox_add_slowly(&conn->streams[type - VBI_ANNOUNCE], announced, VBI_FRAME_CHARGE);
    else if (!is_data)
        vbi_conn_pump(conn);
}

static inline void take_turn(struct vbi_conn *conn, struct vbi_msg *frame)
{
    conn->next_in++;
    if (VBI_LIKELY(frame->type < VBI_ANNOUNCE))
        vbi_inbox_add(&conn->streams[frame->type], frame);
    else
        on_control(conn, frame);
}

/* It keeps its credit, which bounds how far one lane can run ahead of another. */
static void hold_for_later(struct vbi_conn *conn, struct vbi_msg *frame)
{
    struct vbi_node *place = &conn->reordered.ends;
    int32_t ahead = (int32_t)(frame->seq - conn->next_in), before = -1;
    for (; place->prev != &conn->reordered.ends; place = place->prev) {
        before = (int32_t)(VBI_OWNER(place->prev, struct vbi_msg, node)->seq - conn->next_in);
        if (before <= ahead)
            break;
    }
    if (ahead < 0 || ahead == before) {
        vbi_msg_free(frame); /* sent again after a failure */
        return;
    }
    struct vbi_msg *copy = vbi_msg_copy_out(conn, frame, true);
    if (copy)
        vbi_insert_before(place, &copy->node);
}

static void catch_up(struct vbi_conn *conn)
{
    for (struct vbi_msg *frame; (frame = VBI_FIRST(&conn->reordered, struct vbi_msg, node)) &&
                                frame->seq == conn->next_in;) {
        vbi_unlist(&frame->node);
        take_turn(conn, frame);
    }
}

static inline void receive(struct vbi_link *link, struct vbi_msg *frame)
{
    struct vbi_conn *conn = link->conn;
    struct vbi_rq *rq = frame->rq;
    struct vbi_lane *lane = link->lane_of[rq->index];
    /* On a shared queue, any peer could name any link. */
    if (VBI_UNLIKELY(!lane || lane->rq != rq || lane->qpn != frame->wire_qpn ||
                     conn->state == VBI_ENDED)) {
        vbi_rq_return(rq, frame);
        return;
    }
    frame->lane = lane;
    if (VBI_LIKELY(frame->type < VBI_FIN)) {
        lane->held++;
        lane->received++;
    } else if (frame->type == VBI_FIN && !conn->has_seen_fin) {
        frame->lane = NULL;
        conn->has_seen_fin = true;
    } else if (frame->type == VBI_FIN) {
        vbi_rq_return(rq, frame); /* sent again after a failure */
        return;
    } else {
        on_unnumbered(lane, frame);
        return;
    }
    rq->held++;
    if (VBI_UNLIKELY(lane->received - lane->granted > lane->credits)) {
        vbi_conn_violation(conn, "it sent more than its credits allow");
        vbi_msg_free(frame);
    } else if (VBI_UNLIKELY(frame->seq != conn->next_in)) {
        hold_for_later(conn, frame);
    } else {
        take_turn(conn, frame);
        if (VBI_UNLIKELY(!vbi_list_empty(&conn->reordered)))
            catch_up(conn);
    }
}

void vbi_link_receive(struct vbi_link *link, struct vbi_msg *frame)
{
    receive(link, frame);
}

static void on_failed_receive(struct vbi_msg *frame, enum ibv_wc_status status)
{
    if (!frame->rq->link)
        vbi_rq_return(frame->rq, frame);
    else
        vbi_link_report_failure(frame->rq->link, status);
}

void vbi_receives_complete(struct vbi_engine *engine, const struct ibv_wc *wcs, int count)
{
    for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
        struct vbi_msg *frame = (struct vbi_msg *)(uintptr_t)wc->wr_id;
        if (VBI_UNLIKELY(wc->status != IBV_WC_SUCCESS)) {
            on_failed_receive(frame, wc->status);
            continue;
        }
        uint64_t head = vbi_load64(frame->body - VBI_FRAME_HEAD);
        uint32_t id = (uint32_t)head >> 8;
        struct vbi_link *link =
            atomic_load_explicit(&engine->links[id % VBI_LINKS_MAX], memory_order_acquire);
        frame->type = (uint8_t)head;
        frame->seq = head >> 32;
        frame->len = wc->byte_len - (uint64_t)VBI_FRAME_HEAD;
        frame->wire_qpn = wc->qp_num;
        bool is_known = link && link->id == id && wc->byte_len >= VBI_FRAME_HEAD;
        if (VBI_LIKELY(is_known && link->conn))
            receive(link, frame);
        else if (is_known && !link->is_released && (!frame->rq->link || frame->rq->link == link))
            vbi_append(&link->early, &frame->node);
        else
            vbi_rq_return(frame->rq, frame);
    }
}
