#include "protocol/resend.h"

#include "protocol/close.h"
#include "protocol/completion.h"
#include "protocol/outcome.h"
#include "protocol/pieces.h"
#include "protocol/put_run.h"
#include "protocol/remote_access.h"
#include "protocol/rma.h"

int vbi_fail_path(const struct vbi_conn *conn)
{
    return vbi_fail(VB_EPEER, "path-failed",
                    "the connection to %s broke %d times in a row without delivering; a key may be "
                    "stale, or the path may not carry the traffic (try `verbena doctor`)",
                    conn->peer, VBI_ATTEMPTS_MAX);
}

static bool has_arrived(struct vbi_work *work, uint32_t expected)
{
    return vbi_work_is_frame(work) && (int32_t)(vbi_work_seq(work) - expected) < 0;
}

static bool is_unconfirmed_put(const struct vbi_work *work)
{
    return work->kind == VBI_WORK_PUT && !work->is_acknowledged;
}

/* A message never overtakes a put, so those before one that has arrived have landed. */
static void acknowledge_by_messages(struct vbi_work *first, uint32_t expected)
{
    for (struct vbi_work *work = first; work; work = work->next)
        if (has_arrived(work, expected) && vbi_frame_reveals_puts(vbi_work_type(work)))
            for (; first != work; first = first->next)
                first->is_acknowledged |= first->kind == VBI_WORK_PUT;
}

static int check_resumable(const struct vbi_conn *conn, uint32_t expected)
{
    if (conn->recovery.lacks_works)
        return vbi_no_memory();
    bool has_expected = expected == conn->next_seq;
    for (struct vbi_work *work = conn->recovery.resend; work; work = work->next) {
        has_expected |= vbi_work_is_frame(work) && vbi_work_seq(work) == expected;
        if (work->attempts >= VBI_ATTEMPTS_MAX)
            return vbi_fail_path(conn);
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
    struct vbi_work *work = conn->recovery.has_lost_completions ? conn->recovery.resend : NULL;
    conn->recovery.has_lost_completions = false;
    while (work && !is_unconfirmed_put(work))
        work = work->next;
    if (work)
        vbi_conn_fail(conn, vbi_fail(VB_EINDOUBT, "in-doubt",
                                     "the card lost the completion of a put to %s, which may or "
                                     "may not have landed; see the kernel's log",
                                     conn->peer));
}

/* The work's keys may not suit the new links, so its operation issues it again. */
static void restart(const struct vbi_work *work)
{
    struct vbi_op *op = work->op;
    op->issued = VBI_MIN(op->issued, work->offset);
    op->attempts = work->attempts;
    op->conn->counters.retries++;
    if (op->state != VBI_OP_AWAITS_CARD)
        return;
    if (op->kind != VBI_OP_GET) {
        vbi_op_enter(op, op->kind == VBI_OP_RECV ? VBI_OP_READING : VBI_OP_SENDING_DATA);
        return;
    }
    op->state = VBI_OP_PENDING;
    vbi_unlist(&op->node);
    vbi_prepend(&vbi_op_stream(op)->pending, &op->node);
}

static void settle(struct vbi_work *work)
{
    struct vbi_op *op = work->op;
    bool restarts =
        !work->is_acknowledged && (work->kind == VBI_WORK_READ || work->kind == VBI_WORK_WRITE);
    bool is_in_doubt = !work->is_acknowledged && work->kind == VBI_WORK_ATOMIC;
    if (restarts)
        restart(work);
    vbi_work_finish(work, !restarts && !is_in_doubt);
    if (is_in_doubt)
        vbi_op_refuse(op, vbi_fail(VB_EINDOUBT, "in-doubt",
                                   "the path to %s failed during an atomic, which may or may "
                                   "not have happened; read the word to find out",
                                   op->conn->peer));
}

/* A sink that was chosen for the old links may lack rights or registrations on the new. */
static void forget_sinks(const struct vbi_list *ops)
{
    VBI_EACH (op, ops, struct vbi_op, node) {
        if (op->kind == VBI_OP_GET || op->kind == VBI_OP_RECV)
            vbi_access_close(op);
    }
}

int vbi_conn_resume(struct vbi_conn *conn, uint32_t expected)
{
    struct vbi_recovery *recovery = &conn->recovery;
    vbi_worker_poll(conn->worker, VBI_DRAIN_SENDS); /* for the stopped queues' last completions */
    acknowledge_by_messages(recovery->resend, expected);
    fail_if_puts_are_in_doubt(conn);
    VBI_TRY(conn->state == VBI_RESUMING ? check_resumable(conn, expected) : 0);
    if (conn->state != VBI_RESUMING)
        return 0;
    for (struct vbi_work **place = &recovery->resend, *work; (work = *place);) {
        work->attempts++;
        if (vbi_work_is_frame(work) ? !has_arrived(work, expected) : is_unconfirmed_put(work)) {
            place = &work->next;
        } else {
            *place = work->next;
            settle(work);
        }
    }
    forget_sinks(&conn->streams[VBI_USER_STREAM].pending);
    forget_sinks(&conn->ops[VBI_OP_READING]);
    recovery->failures = 0;
    recovery->has_unjudged_works = false;
    conn->state = VBI_ESTABLISHED;
    return 0;
}

static int resend_some(struct vbi_conn *conn, bool only_puts)
{
    for (struct vbi_work **place = &conn->recovery.resend, *work; (work = *place);) {
        if (only_puts && work->kind != VBI_WORK_PUT) {
            place = &work->next;
            continue;
        }
        struct vbi_work *next = work->next;
        bool is_run = work->log.first;
        VBI_TRY(!only_puts                ? vbi_frame_resend(work)
                : is_run                  ? vbi_put_run_resend(work)
                : vbi_work_is_batch(work) ? vbi_batch_resend(work)
                                          : vbi_put_resend(work));
        conn->counters.retries += !is_run; /* A run counts each of its puts. */
        *place = next;
    }
    return 0;
}

/* Puts go first: the peer may hold their notification already, behind a frame that was lost. */
int vbi_resend_step(struct vbi_conn *conn)
{
    /* A shared send queue has stopped, and this connection's rails are about to stop too. */
    VBI_TRY(conn->recovery.has_unjudged_works ? VB_EAGAIN : resend_some(conn, true));
    return resend_some(conn, false);
}
