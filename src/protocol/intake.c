#include "protocol/intake.h"

#include "protocol/rendezvous.h"

enum {
    RTS_INTAKE_MIN = 1024, /* what the records of a rendezvous cost, however short it is */
    TAGGED_RECORDS = 256   /* those of a tagged message, beyond VBI_FRAME_CHARGE */
};

/* Receive a rendezvous message into the heap. It has the type VBI_DATA until it is whole. */
static struct vbi_msg *receive_early(struct vbi_msg *rts)
{
    struct vbi_msg *msg = vbi_msg_create(rts);
    if (!msg || vbi_rendezvous_answer(rts, msg) < 0) {
        free(msg);
        return NULL;
    }
    msg->type = VBI_DATA;
    msg->charge = rts->charge;
    msg->intake = rts->intake;
    msg->is_reported = rts->is_reported;
    msg->place = rts->place;
    vbi_insert_before(&rts->node, &msg->node);
    vbi_unlist(&rts->node);
    free(rts);
    return msg;
}

static bool fits(const struct vbi_conn *conn, uint64_t cost, bool has_own_share)
{
    uint64_t budget = conn->worker->tuning.intake_bytes;
    uint64_t used = has_own_share ? conn->intake.used : conn->worker->intake_used;
    return used <= budget && cost <= budget - used;
}

/* @msg leaves the window, if it is there, and holds @cost more of the budget. */
static void take_in(struct vbi_conn *conn, struct vbi_msg *msg, uint64_t cost)
{
    msg->intake = (msg->charge ? 0 : msg->intake) + cost;
    conn->worker->intake_used += cost;
    conn->intake.used += cost;
    msg->stream->consumed += msg->charge;
    msg->charge = 0;
}

/* Messages that were taken in earlier are at the front. False if one did not fit. */
static bool take_in_list(struct vbi_conn *conn, struct vbi_list *list, bool has_own_share,
                         bool *moved)
{
    struct vbi_node *node = &list->ends;
    while (node->prev != &list->ends && VBI_OWNER(node->prev, struct vbi_msg, node)->charge)
        node = node->prev;
    while (node != &list->ends) {
        struct vbi_msg *msg = VBI_OWNER(node, struct vbi_msg, node);
        bool is_rts = msg->type == VBI_RTS;
        uint64_t cost = is_rts ? VBI_MAX(msg->len, RTS_INTAKE_MIN) : msg->charge;
        if (!fits(conn, cost, has_own_share) || (is_rts && !(msg = receive_early(msg))))
            return false;
        take_in(conn, msg, cost);
        *moved = true;
        node = msg->node.next;
    }
    return true;
}

/* An RTS stays one, so that its receive can still save the copy. */
static bool take_in_tagged(struct vbi_conn *conn, bool has_own_share, bool *moved)
{
    struct vbi_conn_tags *tags = &conn->tags;
    for (struct vbi_msg *msg; (msg = VBI_FIRST(&tags->in_window, struct vbi_msg, node));) {
        uint64_t cost =
            msg->charge + TAGGED_RECORDS + (msg->type == VBI_RTS ? sizeof(struct vbi_rts) : 0);
        if (!fits(conn, cost, has_own_share || tags->has_own_share))
            return false;
        take_in(conn, msg, cost);
        vbi_move(&tags->taken_in, &msg->node);
        *moved = true;
    }
    return true;
}

static bool receive_one_tagged_early(struct vbi_conn *conn, struct vbi_tag_message *message,
                                     bool has_own_share)
{
    struct vbi_msg *msg = message->msg;
    if (msg->charge || !fits(conn, msg->len, has_own_share) || !(msg = receive_early(msg)))
        return false;
    take_in(conn, message->msg = msg, msg->len);
    vbi_unlist(&message->rts_node);
    return true;
}

static bool receive_tagged_early(struct vbi_conn *conn, bool has_own_share, bool *moved)
{
    VBI_EACH_SAFE (message, &conn->tags.large, struct vbi_tag_message, rts_node) {
        if (!receive_one_tagged_early(conn, message, has_own_share))
            return false;
        *moved = true;
    }
    return true;
}

/* With the queued ones taken in, all that is left in the window is lent or kept. */
static bool take_in_loans(struct vbi_conn *conn, bool has_own_share, bool *moved)
{
    struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    uint32_t charge = stream->arrived - stream->consumed;
    if (!charge || !fits(conn, charge, has_own_share))
        return !charge;
    conn->worker->intake_used += charge;
    conn->intake.used += charge;
    conn->intake.used_by_loans += charge;
    stream->consumed += charge;
    return *moved = true;
}

static bool takes_in(const struct vbi_conn *conn)
{
    return !conn->events.holds_peer_back && !vbi_conn_failure(conn)->code &&
           conn->close_state == VBI_OPEN;
}

/* All that is in the window. Returns false if some did not fit. */
static bool empty_window(struct vbi_conn *conn, bool has_own_share, bool *moved)
{
    bool has_tagged = take_in_tagged(conn, has_own_share, moved);
    return take_in_list(conn, &conn->notifications, has_own_share, moved) &&
           take_in_list(conn, &conn->streams[VBI_USER_STREAM].unexpected, has_own_share, moved) &&
           has_tagged && take_in_loans(conn, has_own_share, moved);
}

bool vbi_take_in_tagged(struct vbi_conn *conn)
{
    bool moved = false, has_all = take_in_tagged(conn, conn->intake.has_own_share, &moved);
    if (moved && vbi_window_is_due(&conn->streams[VBI_USER_STREAM]))
        vbi_conn_schedule(conn);
    if (!has_all)
        vbi_append_once(&conn->worker->unread, &conn->intake.node);
    return has_all;
}

void vbi_take_in_for_tags(struct vbi_conn *conn)
{
    bool moved = false;
    empty_window(conn, true, &moved);
    if (moved)
        vbi_conn_schedule(conn);
}

bool vbi_take_in_for_receive(struct vbi_conn *conn)
{
    if (!vbi_list_empty(&conn->tags.queue.receives) && takes_in(conn))
        return vbi_take_in_from(conn);
    bool moved = false;
    const struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    bool has_all = take_in_list(conn, &conn->notifications, true, &moved);
    has_all &= take_in_tagged(conn, true, &moved);
    if (has_all && vbi_list_empty(&stream->unexpected) &&
        stream->arrived - stream->consumed > stream->window / 4)
        take_in_loans(conn, true, &moved);
    if (moved)
        vbi_conn_schedule(conn);
    return moved;
}

void vbi_take_in_lent(struct vbi_list *lent)
{
    VBI_EACH (msg, lent, struct vbi_msg, node) {
        struct vbi_conn *conn = msg->stream->conn;
        /* With `used_by_loans` it may have left the window already. */
        if (!msg->charge || conn->intake.used_by_loans || !fits(conn, msg->charge, false))
            continue;
        take_in(conn, msg, msg->charge);
        if (vbi_window_is_due(msg->stream))
            vbi_conn_schedule(conn);
    }
}

bool vbi_take_in_from(struct vbi_conn *conn)
{
    bool moved = false, has_all = true;
    bool has_own_share = conn->intake.has_own_share || vbi_tags_are_awaited(&conn->tags);
    if (takes_in(conn)) {
        has_all = empty_window(conn, has_own_share, &moved);
        has_all &= receive_tagged_early(conn, has_own_share, &moved);
    }
    vbi_unlist(&conn->intake.node);
    if (!has_all || conn->events.holds_peer_back)
        vbi_append(&conn->worker->unfit, &conn->intake.node);
    if (moved)
        vbi_conn_schedule(conn);
    return moved;
}

void vbi_take_in_recalled(struct vbi_msg *rts, struct vbi_tag_message *tagged)
{
    struct vbi_conn *conn = rts->stream->conn;
    bool has_own_share = conn->intake.has_own_share || vbi_tags_are_awaited(&conn->tags);
    uint64_t cost = VBI_MAX(rts->len, RTS_INTAKE_MIN);
    if (tagged)
        receive_one_tagged_early(conn, tagged, has_own_share || conn->tags.has_own_share);
    else if (rts->stream == &conn->streams[VBI_USER_STREAM] && fits(conn, cost, has_own_share) &&
             (rts = receive_early(rts)))
        take_in(conn, rts, cost);
}

bool vbi_take_in(struct vbi_worker *worker)
{
    bool moved = false;
    for (struct vbi_conn *conn; (conn = VBI_FIRST(&worker->unread, struct vbi_conn, intake.node));)
        moved |= vbi_take_in_from(conn);
    return moved;
}

void vbi_intake_retry(struct vbi_worker *worker)
{
    for (struct vbi_conn *conn; (conn = VBI_TAKE(&worker->unfit, struct vbi_conn, intake.node));)
        vbi_append(&worker->unread, &conn->intake.node);
}

bool vbi_intake_lacks_share(const struct vbi_conn *conn)
{
    const struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    return !conn->intake.has_own_share && takes_in(conn) &&
           (stream->arrived != stream->consumed || !vbi_list_empty(&conn->tags.large));
}
