/* The beginning and the end of a connection. */
#include "transport/conn.h"

#include "transport/inbox.h"
#include "transport/large.h"
#include "transport/rma.h"
#include "transport/xrc.h"

#include <verbena/transfer.h>

enum {
    DEFAULT_DEPTH = 1024
};

void vbi_conn_init(struct vbi_conn *conn, struct vbi_engine *engine)
{
    *conn = (struct vbi_conn){.engine = engine,
                              .refs = 1,
                              .depth = DEFAULT_DEPTH,
                              .atomic_card = -1,
                              .max_message = VB_MESSAGE_MAX};
    struct vbi_list *lists[] = {&conn->waiting,   &conn->announced, &conn->pushing,
                                &conn->fetching,  &conn->answering, &conn->filling,
                                &conn->reordered, &conn->notes,     &conn->past};
    for (size_t i = 0; i < VBI_COUNT(lists); i++)
        vbi_list_init(lists[i]);
    for (struct vbi_stream *stream = conn->streams; stream < conn->streams + VBI_STREAMS;
         stream++) {
        stream->conn = conn;
        stream->window = engine->window_bytes;
        vbi_list_init(&stream->pending);
        vbi_list_init(&stream->inbox);
        vbi_list_init(&stream->receives);
    }
    vbi_append(&engine->conns, &conn->node);
}

void vbi_conn_destroy(struct vbi_conn *conn)
{
    vbi_unlist(&conn->node);
    vbi_unlist(&conn->ready_node);
    vbi_unlist(&conn->unread_node);
    vbi_unlist(&conn->blocked_node);
    vbi_error_clear(&conn->end);
    vbi_error_clear(&conn->refusal);
    conn->engine->hooks->destroy(conn);
}

/* Returns how many of them were sends or puts. */
static uint64_t finish_all(struct vbi_list *ops, int code)
{
    uint64_t sends = 0;
    for (struct vbi_op *op; (op = VBI_TAKE(ops, struct vbi_op, node));) {
        sends += op->kind == VBI_OP_SEND || op->kind == VBI_OP_PUT;
        op->conn->streams[op->stream].has_gap |= op->is_matched && op->answer != VBI_TAKEN;
        /* A receive that only had yet to say so has all its data. */
        vbi_op_finish(op, op->answer == VBI_TAKEN ? 0 : code);
    }
    return sends;
}

void vbi_conn_close(struct vbi_conn *conn)
{
    if (conn->is_closing)
        return;
    conn->is_closing = true;
    conn->fast_bytes = 0;
    finish_all(&conn->filling, VB_ECANCELED);
    VBI_EACH_SAFE (op, &conn->answering, struct vbi_op, node) {
        if (op->answer == VBI_PULL && op->is_helper)
            op->loan = NULL; /* Its message is about to go. */
        if (op->answer == VBI_PULL)
            op->answer = VBI_DECLINED;
    }
    for (int i = 0; i < VBI_STREAMS; i++)
        finish_all(&conn->streams[i].receives, VB_ECANCELED);
    vbi_inbox_discard(conn);
    if (conn->state == VBI_CONNECTING && vbi_list_empty(&conn->streams[0].pending) &&
        vbi_list_empty(&conn->streams[1].pending))
        vbi_conn_end(conn, vbi_fail(VB_ECANCELED, "closed", "the endpoint was closed"), NULL);
    vbi_conn_pump(conn);
}

/* Count along @work's list, which is in order. A message that arrived vouches for earlier puts. */
static uint64_t count_along(const struct vbi_conn *conn, struct vbi_work *work,
                            const uint32_t *expected)
{
    uint64_t messages = 0, puts = 0;
    for (; work; work = work->next) {
        puts += work->conn == conn && work->kind == VBI_WORK_PUT;
        if (work->conn != conn || work->kind != VBI_WORK_FRAME)
            continue;
        const uint8_t *frame = vbi_work_frame(work);
        bool is_announcement = frame[0] >= VBI_ANNOUNCE && frame[0] < VBI_PART;
        if (expected && (int32_t)(vbi_load32(frame + 4) - *expected) < 0)
            puts = frame[0] <= VBI_NOTIFY ? 0 : puts;
        else
            messages += frame[0] <= VBI_DATA && !is_announcement;
    }
    return messages + puts;
}

/* Works are counted where they are, before a shared queue disowns them. */
static uint64_t count_undelivered(const struct vbi_conn *conn, const uint32_t *expected)
{
    uint64_t count = count_along(conn, conn->resend, expected);
    for (unsigned i = 0; i < conn->link_count; i++) {
        const struct vbi_lane *lanes = conn->links[i]->lanes;
        for (unsigned j = 0; j < conn->links[i]->lane_count; j++)
            if (!j || lanes[j].sq != lanes[0].sq)
                count += count_along(conn, lanes[j].sq->oldest, expected);
    }
    return count;
}

static void finish_operations(struct vbi_conn *conn, int code)
{
    for (struct vbi_work *work; (work = conn->resend);) {
        conn->resend = work->next;
        vbi_work_finish(conn->engine, work, code);
    }
    finish_all(&conn->waiting, code);
    finish_all(&conn->fetching, code);
    finish_all(&conn->answering, code);
    finish_all(&conn->filling, code);
    conn->undelivered += finish_all(&conn->announced, code) + finish_all(&conn->pushing, code);
    vbi_inbox_cut(conn);
    for (int i = 0; i < VBI_STREAMS; i++) {
        conn->undelivered += finish_all(&conn->streams[i].pending, code);
        finish_all(&conn->streams[i].receives, code);
    }
}

static bool offers_memory(const struct vbi_conn *conn)
{
    VBI_EACH (op, &conn->announced, struct vbi_op, node) {
        if (vbi_wants_zero_copy(conn, op))
            return true;
    }
    return false;
}

/* XRC goes on serving a stopped link, so the peer could read a buffer that has been reused. */
static void withdraw_offers(const struct vbi_conn *conn)
{
    if (!offers_memory(conn))
        return;
    for (unsigned i = 0; i < conn->link_count; i++)
        vbi_xrc_shut_out(conn->links[i]);
    VBI_EACH (link, &conn->past, struct vbi_link, node)
        vbi_xrc_shut_out(link);
}

void vbi_conn_end(struct vbi_conn *conn, int code, const uint32_t *expected)
{
    if (conn->state == VBI_ENDED)
        return;
    vbi_error_save(&conn->end, code);
    conn->state = VBI_ENDED;
    conn->fast_bytes = 0;
    conn->undelivered += count_undelivered(conn, expected);
    if (!expected) /* or else the peer has said that it reads no more */
        withdraw_offers(conn);
    while (conn->link_count) {
        vbi_link_stop(conn->links[--conn->link_count]);
        conn->links[conn->link_count] = NULL;
    }
    vbi_conn_release_past(conn);
    finish_operations(conn, code);
    vbi_conn_mark_ready(conn);
    conn->refs++;
    vbi_append(&conn->engine->ended, &conn->ended_node);
    conn->engine->is_unsettled = true;
}

void vbi_conn_violation(struct vbi_conn *conn, const char *what)
{
    vbi_conn_end(
        conn, vbi_fail(VB_EPEER, "protocol", "%s broke the protocol: %s", conn->peer, what), NULL);
}
