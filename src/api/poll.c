/* The event queue. */
#include "api/endpoint.h"
#include "protocol/events.h"
#include "protocol/loans.h"
#include "protocol/wait.h"

#include <sys/eventfd.h>

static int report_requests(vb_ctx *ctx, vb_event *out, int max)
{
    int count = 0;
    for (vb_ep *ep; count < max && (ep = VBI_TAKE(&ctx->unreported, vb_ep, unreported_node));) {
        ep->conn.events.batch = ctx->worker.batch;
        out[count++] = (vb_event){.kind = VB_EV_REQUEST,
                                  .ep_user = ep->conn.events.user,
                                  .data = ep->session->peer_data,
                                  .len = ep->session->peer_data_len,
                                  .value = ep->request,
                                  .listener = ep->listener};
    }
    return count;
}

static inline int collect(vb_ctx *ctx, vb_event *out, int max)
{
    struct vbi_worker *worker = &ctx->worker;
    if (VBI_LIKELY(vbi_list_empty(&ctx->unreported)))
        return vbi_list_empty(&worker->ready) ? 0 : vbi_events_collect(worker, out, max);
    /* Requests and connections take turns to go first, so that neither starves the other. */
    int count = ctx->did_requests_lead ? vbi_events_collect(worker, out, max) : 0;
    count += report_requests(ctx, out + count, max - count);
    ctx->did_requests_lead = !ctx->did_requests_lead && count == max;
    return count + vbi_events_collect(worker, out + count, max - count);
}

static void signal_descriptor(vb_ctx *ctx)
{
    int before = errno;
    eventfd_write(ctx->worker.signal_fd, 1);
    errno = before;
}

static int arm(vb_ctx *ctx, vb_event *out, int max)
{
    struct vbi_worker *worker = &ctx->worker;
    int count;
    bool was_active;
    do {
        /* A queue whose event is left unread stays unarmed, and gives EPOLLET no further edge. */
        while (vbi_worker_sleep(worker, 0))
            continue;
        vbi_worker_arm(worker);
        was_active = vbi_progress_fully(worker);
        count = collect(ctx, out, max);
    } while (was_active && !count);
    /* Arming cleared the signal of vb_wake(), and the caller is about to sleep. */
    if (!count && atomic_exchange(&ctx->is_woken, false))
        signal_descriptor(ctx);
    return count;
}

static int await_events(vb_ctx *ctx, vb_event *out, int max, int timeout_ms)
{
    struct vbi_wait wait = {.timeout_ns = timeout_ms > 0 ? timeout_ms * VBI_MS : 0};
    for (int rc = 0; rc == 0;) {
        if (atomic_load_explicit(&ctx->is_woken, memory_order_relaxed) &&
            atomic_exchange(&ctx->is_woken, false))
            break;
        rc = vbi_wait(&ctx->worker, &wait);
        int count = collect(ctx, out, max);
        if (count)
            return count;
    }
    return 0;
}

int vb_poll(vb_ctx *ctx, vb_event *out, int max, int timeout_ms)
{
    VBI_TRY(vbi_ctx_check(ctx, "vb_poll()"));
    if (VBI_UNLIKELY(max < 0 || (max ? !out : timeout_ms != 0) || timeout_ms < VB_ARM))
        return vbi_fail(VB_EINVAL, "argument",
                        "vb_poll() needs room for events, unless both that and the timeout are 0; "
                        "and a timeout of 0 or more, VB_FOREVER or VB_ARM");
    struct vbi_worker *worker = &ctx->worker;
    if (!vbi_list_empty(&worker->loans.lent))
        vbi_loans_return(&worker->loans);
    if (VBI_UNLIKELY(!vbi_list_empty(&ctx->closed)))
        vbi_ctx_forget_closed(ctx);
    worker->batch++;

    vbi_progress(worker);
    int count = max ? collect(ctx, out, max) : 0;
    if (count || !timeout_ms)
        return count;
    return timeout_ms == VB_ARM ? arm(ctx, out, max) : await_events(ctx, out, max, timeout_ms);
}

int vb_fd(vb_ctx *ctx)
{
    VBI_TRY(vbi_ctx_check(ctx, "vb_fd()"));
    return ctx->worker.epoll_fd;
}

int vb_wake(vb_ctx *ctx)
{
    VBI_TRY(vbi_ctx_check(ctx, "vb_wake()"));
    ctx->is_woken = true;
    signal_descriptor(ctx);
    return 0;
}

int vb_keep(vb_ctx *ctx, const void *data)
{
    VBI_TRY(vbi_ctx_check(data ? ctx : NULL, "vb_keep()"));
    return vbi_loan_keep(&ctx->worker.loans, data);
}

int vb_release(vb_ctx *ctx, const void *data)
{
    VBI_TRY(vbi_ctx_check(data ? ctx : NULL, "vb_release()"));
    int rc = vbi_loan_release(&ctx->worker.loans, data);
    vbi_worker_run(&ctx->worker);
    return rc;
}
