#include "protocol/receive.h"

#include "protocol/close.h"
#include "protocol/control.h"
#include "protocol/counters.h"
#include "protocol/eager.h"
#include "protocol/fast_arrival.h"
#include "protocol/match.h"
#include "protocol/recall.h"
#include "protocol/recovery.h"
#include "protocol/rendezvous.h"
#include "protocol/short_frames.h"
#include "protocol/tagged.h"

static int on_message_part(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    (void)conn;
    struct vbi_msg *whole;
    VBI_TRY(frame->type == VBI_RTS ? vbi_rts_read(frame, &whole)
                                   : vbi_eager_reassemble(frame, &whole));
    return whole ? vbi_match_arrival(whole) : 0;
}

static int on_window(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    conn->probes.is_unanswered &= frame->type != VBI_DEADLOCK_ACK;
    return vbi_read_windows(conn, frame->body);
}

static int on_abort(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    (void)frame;
    return vbi_conn_on_abort(conn);
}

static int on_alert(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    return conn->worker->hooks->alerted(conn, frame->body);
}

/* The probe is kept until a call is blocked here. */
static int on_probe(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    memcpy(conn->probes.heard, frame->body, sizeof conn->probes.heard);
    vbi_append_once(&conn->worker->probed, &conn->probes.node);
    return 0;
}

static int on_close(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    uint32_t expected = vbi_load32(frame->body);
    /* What the peer carried out before it closed may have completed since this poll looked. */
    if (vbi_stream_is_unconfirmed(&conn->streams[VBI_USER_STREAM]))
        vbi_worker_poll(conn->worker, VBI_DRAIN_SENDS);
    vbi_conn_end(conn, vbi_fail(VB_ECLOSED, "closed", "%s closed the connection", conn->peer),
                 &expected);
    return 0;
}

static int on_credit(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    return vbi_read_credits(conn->rails[0], frame->body, frame->len);
}

/* Frames without a handler are queued for the program. A failed handler ends the connection. */
static const struct frame_kind {
    int (*handle)(struct vbi_conn *conn, const struct vbi_msg *frame);
    uint8_t len;
    bool may_be_longer;
} kinds[VBI_FRAME_TYPES] = {
    [VBI_EAGER] = {NULL, 0, true},
    [VBI_FRAGMENT] = {on_message_part, VBI_FRAGMENT_HEADER, true},
    [VBI_NOTIFY] = {NULL, 8, false},
    [VBI_RTS] = {on_message_part, 8, true},
    [VBI_DATA] = {vbi_on_data, VBI_FRAGMENT_HEADER, true},
    [VBI_CTS] = {vbi_on_answer, 12, true},
    [VBI_FIN] = {vbi_on_answer, 4, false},
    [VBI_DECLINE] = {vbi_on_answer, 4, false},
    [VBI_RECALL] = {vbi_on_recall, 4, false},
    [VBI_WINDOW] = {on_window, 4 * VBI_STREAMS, false},
    [VBI_ABORT] = {on_abort, 0, false},
    [VBI_ALERT] = {on_alert, VBI_ALERT_BYTES, false},
    [VBI_DEADLOCK_PROBE] = {on_probe, VBI_DEADLOCK_PROBE_BYTES, false},
    [VBI_DEADLOCK_ACK] = {on_window, 4 * VBI_STREAMS, false},
    [VBI_CLOSE] = {on_close, 4, false},
    [VBI_CREDIT] = {on_credit, 4 * VBI_STREAMS, true},
    [VBI_HALTED] = {vbi_on_halted, 4, false},
    [VBI_RESUME] = {vbi_on_resume, 12 + 4 * VBI_STREAMS, false},
};

static int handle_tagged(struct vbi_conn *conn, struct vbi_msg *frame)
{
    uint64_t tag = vbi_load64(frame->body);
    frame->type &= VBI_TYPE_MASK;
    frame->body += VBI_TAG_BYTES;
    frame->len -= VBI_TAG_BYTES;
    if (frame->type == VBI_EAGER)
        return vbi_tagged_arrival(frame, tag);
    vbi_conn_schedule(conn);
    struct vbi_msg *whole;
    int rc =
        frame->type == VBI_RTS ? vbi_rts_read(frame, &whole) : vbi_eager_reassemble(frame, &whole);
    vbi_msg_free(frame);
    return rc == 0 && whole ? vbi_tagged_arrival(whole, tag) : rc;
}

/* A run also opens the ring of short frames, once the connection has sent enough. */
static inline bool may_want_credits(const struct vbi_conn *conn)
{
    return !conn->fast.short_lengths || conn->owed || vbi_window_is_due(&conn->streams[0]) ||
           vbi_window_is_due(&conn->streams[1]) || vbi_conn_has_begun_ops(conn, VBI_OP_AWAITS_CARD);
}

static int handle(struct vbi_conn *conn, struct vbi_msg *frame)
{
    if (VBI_UNLIKELY(frame->type & VBI_HAS_TAG))
        return handle_tagged(conn, frame);
    if (VBI_LIKELY(!kinds[frame->type].handle))
        return vbi_match_arrival(frame);
    conn->probes.idle_in += vbi_frame_is_idle(frame->type);
    if (frame->type != VBI_DATA && (frame->type != VBI_CREDIT || may_want_credits(conn)))
        vbi_conn_schedule(conn);
    int rc = kinds[frame->type].handle(conn, frame);
    vbi_msg_free(frame);
    return rc;
}

/* An early frame keeps its credit, which bounds how far one lane can run ahead of another. */
static int hold_for_later(struct vbi_conn *conn, struct vbi_msg *frame)
{
    struct vbi_node *place = &conn->in.early.ends;
    int32_t ahead = (int32_t)(frame->seq - conn->in.next), before = -1;
    for (; place->prev != &conn->in.early.ends; place = place->prev) {
        before = (int32_t)(VBI_OWNER(place->prev, struct vbi_msg, node)->seq - conn->in.next);
        if (before <= ahead)
            break;
    }
    if (ahead < 0 || ahead == before) {
        vbi_msg_free(frame); /* sent again after a failure */
        return 0;
    }
    conn->fast.is_clear = conn->events.is_plain = false;
    VBI_TRY(vbi_msg_copy_out(&frame, true));
    vbi_insert_before(place, &frame->node);
    return 0;
}

static int put_in_order(struct vbi_conn *conn, struct vbi_msg *frame)
{
    if (VBI_UNLIKELY(frame->seq != conn->in.next))
        return hold_for_later(conn, frame);
    for (;;) {
        vbi_count_frame(conn);
        int rc = handle(conn, frame);
        frame = VBI_FIRST(&conn->in.early, struct vbi_msg, node);
        if (VBI_LIKELY(rc < 0 || !frame || frame->seq != conn->in.next))
            return rc;
        vbi_unlist(&frame->node);
    }
}

static inline bool is_well_formed(unsigned first_byte, uint64_t len)
{
    unsigned type = first_byte & VBI_TYPE_MASK, stream = first_byte >> VBI_STREAM_SHIFT;
    return type < VBI_FRAME_TYPES && stream < (type == VBI_NOTIFY ? 1 : VBI_STREAMS) &&
           (len == kinds[type].len || (len > kinds[type].len && kinds[type].may_be_longer));
}

/* Frames that cost no credit arrive in reserved buffers. */
static VBI_NEVER_INLINE int receive_reserved(struct vbi_rail *rail, struct vbi_msg *msg)
{
    struct vbi_conn *conn = rail->conn;
    struct vbi_buffers *buffers = msg->frame->buffers;
    int rc = 0;
    if (msg->type == VBI_CLOSE && !conn->in.has_seen_close) {
        conn->in.has_seen_close = true;
        rc = put_in_order(conn, msg);
    } else if (msg->type != VBI_CLOSE && rail == conn->rails[0]) {
        rc = handle(conn, msg);
    } else { /* The frame is a repeat, or refers to a link that has stopped. */
        vbi_frame_return(msg->frame);
    }
    buffers->repost(buffers); /* before our answer lets the peer send another */
    return rc;
}

/* @has_tag is 0 or VBI_HAS_TAG, which @head lacks. It stays in the type until the frame's turn. */
static VBI_ALWAYS_INLINE int accept_frame(struct vbi_credits *credits, struct vbi_frame *frame,
                                          uint64_t head, unsigned has_tag)
{
    struct vbi_conn *conn = credits->rail->conn;
    struct vbi_msg *msg = (struct vbi_msg *)(frame + 1);
    vbi_conn_hear(conn, 0);
    msg->body = frame->bytes + VBI_FRAME_HEAD;
    msg->frame = frame;
    msg->type = head & VBI_TYPE_MASK;
    msg->stream = &conn->streams[(uint8_t)head >> VBI_STREAM_SHIFT];
    msg->seq = head >> 32;
    msg->credits = msg->type < VBI_CLOSE ? credits : NULL;
    if (VBI_UNLIKELY(!msg->credits))
        return receive_reserved(credits->rail, msg);
    if (VBI_UNLIKELY(credits->held + credits->freed - credits->granted >= credits->buffers)) {
        vbi_frame_return(frame);
        return vbi_violation(conn, "it sent more than its credits allow");
    }
    credits->held++;
    msg->type |= has_tag;
    if (msg->type != VBI_EAGER || msg->seq != conn->in.next || !vbi_list_empty(&conn->in.early))
        return put_in_order(conn, msg);
    vbi_count_frame(conn);
    return vbi_match_arrival(msg);
}

static VBI_NEVER_INLINE int receive_tagged(struct vbi_credits *credits, struct vbi_frame *frame)
{
    struct vbi_conn *conn = credits->rail->conn;
    uint64_t head = vbi_load64(frame->bytes) ^ VBI_HAS_TAG, len = frame->len - VBI_FRAME_HEAD;
    uint8_t type = head;
    if (conn->state != VBI_ENDED &&
        (type == VBI_EAGER || type == VBI_FRAGMENT || type == VBI_RTS) && len >= VBI_TAG_BYTES &&
        is_well_formed(type, len - VBI_TAG_BYTES))
        return accept_frame(credits, frame, head, VBI_HAS_TAG);
    vbi_frame_return(frame);
    return conn->state == VBI_ENDED
               ? 0
               : vbi_violation(conn, "it sent a frame of an unknown kind or the wrong length");
}

/* What is not a plain frame must be a tagged one, which so costs the others nothing. */
static int receive(struct vbi_lane *lane, struct vbi_frame *frame)
{
    struct vbi_credits *credits = lane->owner;
    struct vbi_msg *msg = (struct vbi_msg *)(frame + 1);
    uint64_t head = vbi_load64(frame->bytes);
    msg->len = frame->len - VBI_FRAME_HEAD;
    if (VBI_UNLIKELY(credits->rail->conn->state == VBI_ENDED ||
                     !is_well_formed((uint8_t)head, msg->len)))
        return receive_tagged(credits, frame);
    return accept_frame(credits, frame, head, 0);
}

static VBI_NEVER_INLINE void receive_or_end(struct vbi_lane *lane, struct vbi_frame *frame)
{
    int rc = receive(lane, frame);
    if (VBI_UNLIKELY(rc < 0))
        vbi_conn_end(lane->link->owner, rc, NULL);
}

void vbi_on_received(struct vbi_lane *lane, struct vbi_frame *frame)
{
    if (!vbi_report_arrival(lane, frame))
        receive_or_end(lane, frame);
}
