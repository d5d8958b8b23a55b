#include "protocol/completion.h"

#include "protocol/card_copy.h"
#include "protocol/outcome.h"
#include "protocol/put_log.h"

enum {
    UNBLOCKED_AT_ONCE = 32
};

static void end_put_run(struct vbi_work *run, const struct vbi_send_queue *queue)
{
    if (run->conn->put_run.work == run)
        run->conn->put_run = (struct vbi_put_run){0};
    if (run->id >= queue->completed)
        vbi_put_log_acknowledge(run, queue);
}

void vbi_work_leave_rail(struct vbi_work *work)
{
    struct vbi_rail *rail = work->rail;
    if (!rail)
        return;
    if (work->log.first)
        end_put_run(work, rail->link->lanes[0].queue);
    rail->works_open--;
    rail->bytes_open -= work->len + work->user_len;
    work->conn->in_flight.puts -= work->kind == VBI_WORK_PUT;
    work->conn->in_flight.puts_aside -= work->kind == VBI_WORK_PUT && !rail->link->is_main;
    work->rail = NULL;
}

static VBI_NEVER_INLINE void copy_from_bounce(const struct vbi_work *work)
{
    struct vbi_op *op = work->op;
    if (VBI_UNLIKELY(op->is_on_device))
        vbi_card_copy(op, work->offset, work->bounce->bytes, work->len);
    else if (work->user_bytes)
        vbi_copy(work->user_bytes, work->bounce->bytes, work->len);
    else
        vbi_span_write(&op->span, work->offset, work->bounce->bytes, work->len);
}

void vbi_work_finish(struct vbi_work *work, bool has_succeeded)
{
    struct vbi_op *op = work->op;
    if (work->bounce && has_succeeded &&
        (work->kind == VBI_WORK_READ || work->kind == VBI_WORK_ATOMIC))
        copy_from_bounce(work);
    --*work->open;
    vbi_work_recycle(work);
    if (!op || --op->works || !has_succeeded || op->state != VBI_OP_AWAITS_CARD)
        return;
    op->has_succeeded |= op->next_state == VBI_OP_OWES_FIN;
    if (!op->conn->fast.link || (op->kind != VBI_OP_PUT && op->kind != VBI_OP_GET))
        vbi_conn_block(op->conn); /* A close or a flush may have waited for it. */
    vbi_op_await_works(op, op->next_state);
}

/* The queue has stopped, so its works are with their connections again. */
static void acknowledge(struct vbi_conn *conn, const struct vbi_send_queue *queue)
{
    for (struct vbi_work *work = conn->recovery.resend; work; work = work->next) {
        work->is_acknowledged |= !vbi_work_is_frame(work) && work->id < queue->completed &&
                                 !((work->id ^ queue->completed) >> VBI_QUEUE_ID_SHIFT);
        if (work->log.first)
            vbi_put_log_acknowledge(work, queue);
    }
}

static void on_late_completion(struct vbi_worker *worker, const struct vbi_link *link,
                               const struct vbi_send_queue *queue)
{
    if (link && link->owner)
        acknowledge(link->owner, queue);
    for (struct vbi_conn *conn = link ? NULL : VBI_FIRST(&worker->conns, struct vbi_conn, node);
         conn; conn = VBI_NEXT(&worker->conns, conn, struct vbi_conn, node))
        acknowledge(conn, queue);
}

void vbi_on_completed(void *owner, struct vbi_link *link, struct vbi_send_queue *queue)
{
    struct vbi_worker *worker = owner;
    if (VBI_UNLIKELY(queue->is_stopped)) {
        on_late_completion(worker, link, queue);
        return;
    }
    uint64_t completed = queue->completed;
    struct vbi_work *work = queue->oldest, *spare = worker->spare_works;
    for (struct vbi_work *next; work && work->id < completed; work = next) {
        next = work->next;
        if (VBI_LIKELY(work->kind == VBI_WORK_INLINE)) {
            --*work->open;
            work->next = spare;
            spare = work;
            continue;
        }
        worker->spare_works = spare;
        if (work->rail)
            vbi_conn_hear(work->conn, work->rail->link->slot);
        vbi_work_leave_rail(work);
        vbi_work_finish(work, true);
        spare = worker->spare_works;
    }
    worker->spare_works = spare;
    if (!(queue->oldest = work))
        queue->end = &queue->oldest;
    if (vbi_list_empty(&worker->blocked))
        return;
    /* Hundreds may be stalled. The one that has moved goes on now, and the rest take turns. */
    struct vbi_conn *conn = link ? link->owner : NULL;
    if (conn && vbi_listed(&conn->blocked_node)) {
        vbi_unlist(&conn->blocked_node);
        vbi_conn_schedule(conn);
    }
    vbi_worker_unblock(worker, UNBLOCKED_AT_ONCE);
}
