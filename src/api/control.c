/* The public calls that cancel operations and interrupt blocked calls. */
#include "api/endpoint.h"
#include "protocol/cancel.h"
#include "protocol/close.h"
#include "protocol/progress.h"

#include <sys/eventfd.h>
#include <verbena/control.h>

int vb_cancel(vb_ep *ep, void *user)
{
    VBI_ENTER_EP(ep, "vb_cancel()");
    struct vbi_conn *conn = &ep->conn;
    bool has_stopped = vbi_conn_cancel(conn, user);
    if (ep->sender)
        has_stopped |= vbi_conn_cancel(&ep->sender->conn, user);
    if (has_stopped)
        vbi_error_save(&conn->refusal, vbi_conn_fail_cancelled(conn));
    if (ep->connect_notice && ep->connect_notice->user == user) {
        vbi_conn_end(
            conn, vbi_fail(VB_ECANCELED, "canceled", "connecting to %s was cancelled", conn->peer),
            NULL);
        vbi_worker_settle(conn->worker);
    }
    vbi_worker_run(conn->worker);
    vbi_worker_ring(conn->worker);
    vbi_background_expect(conn->worker);
    return 0;
}

/* This wakes the one call that polls, and waiters.c then wakes the others. */
int vb_interrupt(vb_ctx *ctx)
{
    VBI_TRY(vbi_ctx_check(ctx, "vb_interrupt()"));
    int before = errno;
    vbi_interrupt_raise(&ctx->worker.interrupt);
    eventfd_write(ctx->worker.signal_fd, 1);
    errno = before;
    return 0;
}

int vb_interrupt_clear(vb_ctx *ctx)
{
    VBI_TRY(vbi_ctx_check(ctx, "vb_interrupt_clear()"));
    vbi_interrupt_clear(&ctx->worker.interrupt);
    return 0;
}

int vb_interrupt_when(vb_ctx *ctx, int (*should_stop)(void *arg), void *arg)
{
    VBI_ENTER(ctx, "vb_interrupt_when()");
    ctx->worker.stop_check = (struct vbi_stop_check){should_stop, arg};
    return 0;
}
