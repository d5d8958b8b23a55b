#include "transport/intake.h"

#include "transport/inbox.h"
#include "transport/large.h"

/* What the records of a pulled message cost, however short it is. */
enum {
    LARGE_INTAKE_MIN = 1024
};

/* Until it is filled, its stand-in has the type VBI_DATA. */
static struct vbi_msg *pull_in(struct vbi_conn *conn, struct vbi_msg *announced)
{
    struct vbi_msg *msg = vbi_msg_create(announced);
    if (!msg || vbi_large_answer(conn, announced, msg) < 0) {
        free(msg);
        return NULL;
    }
    msg->type = VBI_DATA;
    msg->stream = announced->stream;
    msg->charge = announced->charge;
    msg->is_reported = announced->is_reported;
    vbi_insert_before(&announced->node, &msg->node);
    vbi_unlist(&announced->node);
    free(announced);
    return msg;
}

static bool fits(const struct vbi_conn *conn, uint64_t cost, bool has_own_share)
{
    uint64_t budget = conn->engine->tuning.intake_bytes;
    uint64_t used = has_own_share ? conn->intake.used : conn->engine->intake_used;
    return used <= budget && cost <= budget - used;
}

/* Those that were taken in before are at the front. Returns false if one did not fit. */
static bool take_in_list(struct vbi_conn *conn, struct vbi_list *list, bool has_own_share,
                         bool *moved)
{
    struct vbi_node *node = &list->ends;
    while (node->prev != &list->ends && VBI_OWNER(node->prev, struct vbi_msg, node)->charge)
        node = node->prev;
    while (node != &list->ends) {
        struct vbi_msg *msg = VBI_OWNER(node, struct vbi_msg, node);
        bool is_large = msg->type == VBI_ANNOUNCE;
        uint64_t cost = is_large ? VBI_MAX(msg->len, LARGE_INTAKE_MIN) : msg->charge;
        if (!fits(conn, cost, has_own_share) || (is_large && !(msg = pull_in(conn, msg))))
            return false;
        conn->engine->intake_used += msg->intake = cost;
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
    conn->engine->intake_used += charge;
    conn->intake.used += charge;
    conn->intake.used_by_loans += charge;
    stream->consumed += charge;
    return *moved = true;
}

void vbi_intake_end_loan(struct vbi_msg *msg)
{
    struct vbi_conn *conn = msg->stream->conn;
    uint32_t taken = VBI_MIN(msg->charge, conn->intake.used_by_loans);
    if (msg->charge)
        msg->intake = 0;
    msg->charge -= taken;
    conn->intake.used_by_loans -= taken;
    vbi_intake_release(conn, taken);
}

bool vbi_take_in_notes(struct vbi_conn *conn)
{
    bool moved = false;
    take_in_list(conn, &conn->notes, true, &moved);
    if (moved)
        vbi_conn_pump(conn);
    return moved;
}

static bool takes_in(const struct vbi_conn *conn)
{
    return !conn->is_paused && !vbi_conn_failure(conn)->code && !conn->is_closing;
}

bool vbi_take_in_from(struct vbi_conn *conn)
{
    bool moved = false, has_own_share = conn->intake.has_own_share;
    struct vbi_list *inbox = &conn->streams[VBI_USER_STREAM].inbox;
    bool has_all = !takes_in(conn) || (take_in_list(conn, &conn->notes, has_own_share, &moved) &&
                                       take_in_list(conn, inbox, has_own_share, &moved) &&
                                       take_in_loans(conn, has_own_share, &moved));
    vbi_unlist(&conn->intake.node);
    if (!has_all || conn->is_paused)
        vbi_append(&conn->engine->unfit, &conn->intake.node);
    if (moved)
        vbi_conn_pump(conn);
    return moved;
}

bool vbi_take_in(struct vbi_engine *engine)
{
    bool moved = false;
    for (struct vbi_conn *conn; (conn = VBI_FIRST(&engine->unread, struct vbi_conn, intake.node));)
        moved |= vbi_take_in_from(conn);
    return moved;
}

void vbi_intake_retry(struct vbi_engine *engine)
{
    for (struct vbi_conn *conn; (conn = VBI_TAKE(&engine->unfit, struct vbi_conn, intake.node));)
        vbi_append(&engine->unread, &conn->intake.node);
}

bool vbi_intake_lacks_share(const struct vbi_conn *conn)
{
    const struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    return !conn->intake.has_own_share && takes_in(conn) && stream->arrived != stream->consumed;
}
