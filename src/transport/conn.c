/* The beginning and the end of a connection. */
#include "transport/conn.h"

#include "transport/flush.h"
#include "transport/inbox.h"
#include "transport/resend.h"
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
                              .rank = -1,
                              .depth = DEFAULT_DEPTH,
                              .max_message = VB_MESSAGE_MAX};
    struct vbi_list *lists[] = {&conn->waiting,     &conn->announced,    &conn->pushing,
                                &conn->fetching,    &conn->answering,    &conn->withdrawing,
                                &conn->reordered,   &conn->notes,        &conn->past,
                                &conn->events.done, &conn->flushes.line, &conn->flushes.arrived};
    for (size_t i = 0; i < VBI_COUNT(lists); i++)
        vbi_list_init(lists[i]);
    for (struct vbi_stream *stream = conn->streams; stream < conn->streams + VBI_STREAMS;
         stream++) {
        stream->conn = conn;
        stream->window = engine->window_bytes;
        vbi_list_init(&stream->pending);
        vbi_list_init(&stream->inbox);
        vbi_list_init(&stream->receives);
        vbi_list_init(&stream->filling);
    }
    engine->unended_conns++;
    vbi_append(&engine->conns, &conn->node);
}

void vbi_conn_destroy(struct vbi_conn *conn)
{
    vbi_unlist(&conn->node);
    vbi_unlist(&conn->ready_node);
    vbi_unlist(&conn->intake.node);
    vbi_unlist(&conn->probes.node);
    vbi_unlist(&conn->blocked_node);
    vbi_map_free(&conn->atomics.cards);
    vbi_error_clear(&conn->flushes.failure);
    vbi_error_clear(&conn->abort);
    vbi_error_clear(&conn->end);
    vbi_error_clear(&conn->refusal);
    conn->engine->hooks->destroy(conn);
}

/* Finish those of @stream. Returns how many of them were sends or puts that have failed. */
static uint64_t finish_all(struct vbi_list *ops, struct vbi_stream *stream, int code)
{
    /* Set apart first, since finishing one operation can finish another. */
    struct vbi_list doomed;
    vbi_list_init(&doomed);
    VBI_EACH_SAFE (op, ops, struct vbi_op, node) {
        if (&op->conn->streams[op->stream] == stream) {
            vbi_unlist(&op->node);
            vbi_append(&doomed, &op->node);
        }
    }
    uint64_t sends = 0;
    for (struct vbi_op *op; (op = VBI_TAKE(&doomed, struct vbi_op, node));) {
        /* A large transfer that had only to say so, or to close its windows, has succeeded. */
        bool has_failed = op->answer != VBI_TAKEN;
        sends += has_failed && (op->kind == VBI_OP_SEND || op->kind == VBI_OP_PUT);
        stream->has_gap |= has_failed && op->is_matched;
        vbi_op_finish(op, has_failed ? code : 0);
    }
    return sends;
}

void vbi_conn_close(struct vbi_conn *conn)
{
    if (conn->is_closing)
        return;
    conn->is_closing = true;
    conn->fast_bytes = 0;
    vbi_flush_cancel_behind_receives(conn);
    for (struct vbi_stream *stream = conn->streams; stream < conn->streams + VBI_STREAMS; stream++)
        finish_all(&stream->filling, stream, VB_ECANCELED);
    VBI_EACH_SAFE (op, &conn->answering, struct vbi_op, node) {
        if (op->answer == VBI_PULL && op->is_helper)
            op->loan = NULL; /* Its message is about to go. */
        if (op->answer == VBI_PULL)
            op->answer = VBI_DECLINED;
    }
    for (struct vbi_stream *stream = conn->streams; stream < conn->streams + VBI_STREAMS; stream++)
        finish_all(&stream->receives, stream, VB_ECANCELED);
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
        puts += work->conn == conn && work->kind == VBI_WORK_PUT && !work->is_acknowledged;
        if (work->conn != conn || work->kind != VBI_WORK_FRAME)
            continue;
        const uint8_t *frame = vbi_work_frame(work);
        bool is_announcement = frame[0] >= VBI_ANNOUNCE && frame[0] < VBI_PART;
        if (expected && (int32_t)(vbi_load32(frame + 4) - *expected) < 0)
            puts = frame[0] <= VBI_NOTIFY || frame[0] == VBI_FIN ? 0 : puts;
        else
            messages += frame[0] < VBI_PULL && !is_announcement;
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

/* The card must have let go of the stream's buffers. */
static void finish_stream(struct vbi_stream *stream, int code)
{
    struct vbi_conn *conn = stream->conn;
    struct vbi_list *begun[] = {&conn->waiting,   &conn->withdrawing, &conn->fetching,
                                &conn->answering, &stream->filling,   &conn->announced,
                                &conn->pushing};
    /* A put that waits for the card is counted by its works. */
    for (size_t i = 0; i < VBI_COUNT(begun); i++) {
        uint64_t sends = finish_all(begun[i], stream, code);
        conn->undelivered += begun[i] == &conn->waiting ? 0 : sends;
    }
    stream->large_open = 0;
    vbi_inbox_cut(stream);
    conn->undelivered += finish_all(&stream->pending, stream, code);
    finish_all(&stream->receives, stream, code);
    finish_all(&conn->flushes.arrived, stream, code);
}

/* XRC goes on serving a stopped link, so the peer could still reach regions that have rights. */
static void shut_out(struct vbi_conn *conn)
{
    struct vbi_engine *engine = conn->engine;
    conn->shuts_out = engine->xrc_file && vbi_domain_grants_rights(engine->domain);
    VBI_EACH (link, &engine->stopped, struct vbi_link, node) {
        if (!conn->shuts_out)
            break;
        if (link->conn == conn)
            vbi_xrc_shut_out(link);
    }
}

void vbi_conn_end(struct vbi_conn *conn, int code, const uint32_t *expected)
{
    if (conn->state == VBI_ENDED)
        return;
    struct vbi_engine *engine = conn->engine;
    vbi_error_save(&conn->end, code);
    conn->state = VBI_ENDED;
    conn->fast_bytes = 0;
    engine->unended_conns--;
    conn->undelivered += count_undelivered(conn, expected);
    /* Either the peer has said that it has stopped, or it is about to read our VBI_FIN. */
    bool is_orderly = expected || (conn->has_sent_fin && !conn->control_open);
    while (conn->link_count) {
        vbi_link_stop(conn->links[--conn->link_count]);
        conn->links[conn->link_count] = NULL;
    }
    vbi_conn_release_past(conn);
    if (!is_orderly)
        shut_out(conn);
    for (struct vbi_work *work; (work = conn->resend);) {
        conn->resend = work->next;
        vbi_work_finish(engine, work, code);
    }
    for (struct vbi_msg *frame; (frame = VBI_TAKE(&conn->reordered, struct vbi_msg, node));)
        vbi_msg_free(frame);
    for (int i = 0; i < VBI_STREAMS; i++)
        finish_stream(&conn->streams[i], code);
    vbi_unlist(&conn->probes.node);
    vbi_conn_mark_ready(conn);
    conn->refs++;
    vbi_append(&engine->ended, &conn->ended_node);
    engine->is_unsettled = true;
}

/*
 * Posted work cannot be recalled, and working links would go on confirming what the peer sends. So
 * they are rebuilt, and VBI_RESUME tells the peer before it repeats or settles anything.
 */
static void abort_user_stream(struct vbi_conn *conn, int code, bool is_own)
{
    if (vbi_conn_failure(conn)->code)
        return;
    vbi_error_save(&conn->abort, code);
    bool was_pumping = conn->is_pumping;
    conn->is_pumping = true;
    if (is_own && conn->engine->xrc_file)
        conn->engine->hooks->shut_out(conn);
    if (conn->link_count && (is_own || conn->state != VBI_RESUMING))
        vbi_conn_lose_link(conn, conn->links[0]);
    vbi_resend_drop_user_stream(conn);
    finish_stream(&conn->streams[VBI_USER_STREAM], code);
    conn->is_pumping = was_pumping;
    vbi_conn_mark_ready(conn);
    vbi_conn_pump(conn);
}

void vbi_conn_fail(struct vbi_conn *conn, int code)
{
    if (conn->rank >= 0)
        abort_user_stream(conn, code, true);
    else
        vbi_conn_end(conn, code, NULL);
}

void vbi_conn_hear_abort(struct vbi_conn *conn)
{
    if (conn->rank < 0) {
        vbi_conn_violation(conn, "it aborted a stream, though it is in no group");
        return;
    }
    abort_user_stream(conn,
                      vbi_fail(VB_EPEER, "peer-aborted",
                               "%s gave up its endpoint to this rank, as after a timeout; its "
                               "vb_ep_error() says why. The group's collectives go on",
                               conn->peer),
                      false);
}

void vbi_conn_violation(struct vbi_conn *conn, const char *what)
{
    vbi_conn_end(
        conn, vbi_fail(VB_EPEER, "protocol", "%s broke the protocol: %s", conn->peer, what), NULL);
}
