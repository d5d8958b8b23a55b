#include "protocol/intake.h"

#include "protocol/rendezvous.h"

/* What the records of a rendezvous cost, however short it is. */
enum {
    RTS_INTAKE_MIN = 1024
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
    msg->is_reported = rts->is_reported;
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
        conn->worker->intake_used += msg->intake = cost;
        conn->intake.used += cost;
        msg->stream->consumed += msg->charge;
        msg->charge = 0;
        *moved = true;
        node = msg->node.next;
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

bool vbi_take_in_notifications(struct vbi_conn *conn)
{
    bool moved = false;
    take_in_list(conn, &conn->notifications, true, &moved);
    if (moved)
        vbi_conn_schedule(conn);
    return moved;
}

static bool takes_in(const struct vbi_conn *conn)
{
    return !conn->events.is_paused && !vbi_conn_failure(conn)->code &&
           conn->close_state == VBI_OPEN;
}

bool vbi_take_in_from(struct vbi_conn *conn)
{
    bool moved = false, has_own_share = conn->intake.has_own_share;
    struct vbi_list *unexpected = &conn->streams[VBI_USER_STREAM].unexpected;
    bool has_all =
        !takes_in(conn) || (take_in_list(conn, &conn->notifications, has_own_share, &moved) &&
                            take_in_list(conn, unexpected, has_own_share, &moved) &&
                            take_in_loans(conn, has_own_share, &moved));
    vbi_unlist(&conn->intake.node);
    if (!has_all || conn->events.is_paused)
        vbi_append(&conn->worker->unfit, &conn->intake.node);
    if (moved)
        vbi_conn_schedule(conn);
    return moved;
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
    return !conn->intake.has_own_share && takes_in(conn) && stream->arrived != stream->consumed;
}
