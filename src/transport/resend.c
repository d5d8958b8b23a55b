#include "transport/resend.h"

#include "transport/outbox.h"
#include "transport/rma.h"

int vbi_fail_for_good(const struct vbi_conn *conn)
{
    return vbi_fail(VB_EPEER, "path-failed",
                    "the connection to %s broke %d times in a row without delivering; a key may be "
                    "stale, or the path may not carry the traffic (try `verbena doctor`)",
                    conn->peer, VBI_ATTEMPTS_MAX);
}

static bool speaks_of_its_link(struct vbi_work *work)
{
    return work->kind == VBI_WORK_CONFIRM ||
           (work->kind == VBI_WORK_FRAME && vbi_work_frame(work)[0] >= VBI_CREDIT);
}

void vbi_conn_take_back(struct vbi_conn *conn, struct vbi_work *work)
{
    conn->fast_bytes = 0;
    if (speaks_of_its_link(work)) {
        vbi_work_finish(conn->engine, work, VB_ECANCELED);
        return;
    }
    conn->has_unjudged_works = true;
    struct vbi_work **place = &conn->resend;
    while (*place && (*place)->order < work->order)
        place = &(*place)->next;
    work->next = *place;
    *place = work;
}

static void acknowledge(struct vbi_conn *conn, const struct vbi_sq *sq, uint32_t position)
{
    uint32_t last = (position - sq->retired) & VBI_POSITION_MASK;
    for (struct vbi_work *work = conn->resend; work; work = work->next)
        if (work->kind != VBI_WORK_FRAME && work->queue_serial == sq->serial &&
            ((work->wr.wr_id - sq->retired) & VBI_POSITION_MASK) <= last)
            work->is_acknowledged = true;
}

void vbi_conns_hear_late_completion(const struct vbi_sq *sq, uint32_t position)
{
    if (sq->link) {
        if (sq->link->conn)
            acknowledge(sq->link->conn, sq, position);
        return;
    }
    VBI_EACH (conn, &sq->engine->conns, struct vbi_conn, node)
        acknowledge(conn, sq, position);
}

static uint32_t seq_of(struct vbi_work *work)
{
    return vbi_load32(vbi_work_frame(work) + 4);
}

static bool has_arrived(struct vbi_work *work, uint32_t expected)
{
    return work->kind == VBI_WORK_FRAME && (int32_t)(seq_of(work) - expected) < 0;
}

/* A message never overtakes a put, so those before one that has arrived have landed. */
static void acknowledge_by_messages(const struct vbi_conn *conn, uint32_t expected)
{
    uint64_t order = 0;
    for (struct vbi_work *work = conn->resend; work; work = work->next)
        if (has_arrived(work, expected) && vbi_work_frame(work)[0] <= VBI_NOTIFY)
            order = work->order;
    for (struct vbi_work *work = conn->resend; work && work->order < order; work = work->next)
        work->is_acknowledged |= work->kind == VBI_WORK_PUT;
}

static bool is_repeated(struct vbi_work *work, uint32_t expected)
{
    return work->kind == VBI_WORK_FRAME ? !has_arrived(work, expected)
                                        : work->kind == VBI_WORK_PUT && !work->is_acknowledged;
}

static int check_resumable(const struct vbi_conn *conn, uint32_t expected)
{
    bool has_expected = expected == conn->next_out;
    for (struct vbi_work *work = conn->resend; work; work = work->next) {
        has_expected |= work->kind == VBI_WORK_FRAME && seq_of(work) == expected;
        if (work->attempts >= VBI_ATTEMPTS_MAX)
            return vbi_fail_for_good(conn);
    }
    if (has_expected)
        return 0;
    return vbi_fail(VB_EPEER, "path-failed",
                    "the path to %s failed, and with it data that the card had confirmed",
                    conn->peer);
}

/* Later messages count on such a put, so they can be neither sent after it nor sent without it. */
static void fail_if_puts_are_in_doubt(struct vbi_conn *conn)
{
    bool is_in_doubt = false;
    for (struct vbi_work *work = conn->resend; work && conn->has_lost_completions;
         work = work->next)
        is_in_doubt |= work->kind == VBI_WORK_PUT && !work->is_acknowledged;
    conn->has_lost_completions = false;
    if (is_in_doubt)
        vbi_conn_fail(conn, vbi_fail(VB_EINDOUBT, "in-doubt",
                                     "the card lost the completion of a put to %s, which may or "
                                     "may not have landed; see the kernel's log",
                                     conn->peer));
}

/* A sink that was chosen for the old links may lack rights or registrations on the new. */
static void forget_sinks(const struct vbi_list *ops)
{
    VBI_EACH (op, ops, struct vbi_op, node)
        op->is_prepared &= op->kind != VBI_OP_GET && op->kind != VBI_OP_RECV;
}

/* Its keys may not suit the new links, so the operation issues its reads anew. */
static void restart_read(struct vbi_conn *conn, const struct vbi_work *work)
{
    struct vbi_op *op = work->op;
    op->issued = VBI_MIN(op->issued, work->offset);
    op->attempts = work->attempts;
    if (!op->is_issued)
        return;
    op->is_issued = false;
    vbi_unlist(&op->node);
    vbi_prepend(op->kind == VBI_OP_RECV ? &conn->fetching : &conn->streams[op->stream].pending,
                &op->node);
}

static void settle(struct vbi_conn *conn, struct vbi_work *work)
{
    bool is_open =
        conn->state != VBI_ENDED && work->kind != VBI_WORK_FRAME && !work->is_acknowledged;
    bool restarts = is_open && work->kind == VBI_WORK_GET;
    struct vbi_op *atomic = is_open && work->kind == VBI_WORK_ATOMIC ? work->op : NULL;
    if (restarts)
        restart_read(conn, work);
    vbi_work_finish(conn->engine, work, restarts || atomic ? VB_ECANCELED : 0);
    if (atomic)
        vbi_op_refuse(atomic, vbi_fail(VB_EINDOUBT, "in-doubt",
                                       "the path to %s failed during an atomic, which may or may "
                                       "not have happened; read the word to find out",
                                       conn->peer));
}

void vbi_conn_resume(struct vbi_conn *conn, uint32_t expected)
{
    vbi_engine_drain_sends(conn->engine); /* for the last completions of the stopped queues */
    acknowledge_by_messages(conn, expected);
    fail_if_puts_are_in_doubt(conn);
    if (conn->state != VBI_RESUMING)
        return;
    int rc = check_resumable(conn, expected);
    if (rc < 0) {
        vbi_conn_end(conn, rc, NULL);
        return;
    }
    conn->unproven_links = 0;
    conn->has_unjudged_works = false;
    struct vbi_work *settled = NULL, **settled_end = &settled;
    for (struct vbi_work **place = &conn->resend, *work; (work = *place);) {
        work->attempts++;
        if (is_repeated(work, expected)) {
            place = &work->next;
            continue;
        }
        *place = work->next;
        work->next = NULL;
        *settled_end = work;
        settled_end = &work->next;
    }
    for (struct vbi_work *work; (work = settled);) {
        settled = work->next;
        settle(conn, work);
    }
    forget_sinks(&conn->streams[VBI_USER_STREAM].pending);
    forget_sinks(&conn->fetching);
    if (conn->state == VBI_RESUMING)
        conn->state = VBI_ESTABLISHED;
}

static int resend_some(struct vbi_conn *conn, bool only_puts)
{
    for (struct vbi_work **place = &conn->resend, *work; (work = *place);) {
        if (only_puts && work->kind != VBI_WORK_PUT) {
            place = &work->next;
            continue;
        }
        struct vbi_work *next = work->next;
        int rc = only_puts ? vbi_put_repost(conn, work) : vbi_frame_repost(conn, work);
        if (rc < 0)
            return rc;
        *place = next;
    }
    return 0;
}

/* Puts go first: the peer may hold their notification already, behind a frame that was lost. */
int vbi_resend_step(struct vbi_conn *conn)
{
    /* A shared XRC queue has stopped under it, and its links are about to follow. */
    int rc = conn->has_unjudged_works ? VB_EAGAIN : resend_some(conn, true);
    return rc < 0 ? rc : resend_some(conn, false);
}

void vbi_resend_drop_op(const struct vbi_op *op)
{
    for (struct vbi_work **place = &op->conn->resend, *work; (work = *place);) {
        if (vbi_work_op(work) == op) {
            *place = work->next;
            vbi_work_finish(op->conn->engine, work, VB_ECANCELED);
        } else {
            place = &work->next;
        }
    }
}

void vbi_resend_drop_user_stream(struct vbi_conn *conn)
{
    uint32_t *user_works = &conn->streams[VBI_USER_STREAM].works_open;
    bool has_dropped_put = false;
    for (struct vbi_work **place = &conn->resend, *work; (work = *place);) {
        const struct vbi_op *op = vbi_work_op(work);
        bool is_users = op ? op->stream == VBI_USER_STREAM : work->open == user_works;
        if (is_users && work->kind != VBI_WORK_FRAME) {
            bool is_lost_put = work->kind == VBI_WORK_PUT && !work->is_acknowledged;
            has_dropped_put |= is_lost_put;
            conn->undelivered += is_lost_put;
            *place = work->next;
            vbi_work_finish(conn->engine, work, VB_ECANCELED);
            continue;
        }
        /* It keeps its number, but must not tell the peer that the put has landed. */
        if (is_users && has_dropped_put) {
            vbi_work_frame(work)[0] = VBI_ABORT;
            work->sge.length = VBI_FRAME_HEAD;
        }
        place = &work->next;
    }
}
