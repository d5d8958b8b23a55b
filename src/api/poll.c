/* The event queue. */
#include "api/endpoint.h"
#include "protocol/events.h"
#include "protocol/fast_events.h"
#include "protocol/intake.h"
#include "protocol/loans.h"
#include "protocol/wait.h"

#include <sys/eventfd.h>

/* A thread that exits tells nobody, and what it has borrowed may be past the intake. */
#define LOOK_FOR_EXITS_NS (250 * VBI_MS)

static int report_requests(vb_ctx *ctx, vb_event *out, int max)
{
    int count = 0;
    struct vbi_loans *loans = &ctx->worker.loans;
    for (vb_ep *ep; count < max && vbi_loans_make_room(loans) &&
                    (ep = VBI_TAKE(&ctx->unreported, vb_ep, unreported_node));) {
        vbi_loans_lend_conn(loans, &ep->conn);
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

static inline bool has_more(const vb_ctx *ctx)
{
    return !vbi_list_empty(&ctx->worker.ready) || !vbi_list_empty(&ctx->unreported);
}

/* The sink is closed meanwhile, since this may poll. */
static VBI_NEVER_INLINE void collect_into_sink(vb_ctx *ctx)
{
    struct vbi_sink sink = ctx->worker.sink;
    ctx->worker.sink.end = sink.next;
    if (sink.next != sink.end)
        sink.next += collect(ctx, sink.next, (int)(sink.end - sink.next));
    ctx->worker.sink = sink;
}

/*
 * Give the events that are due, and poll. If they leave room, what arrives goes straight behind
 * them. *@found says whether the poll found anything.
 */
static VBI_ALWAYS_INLINE int collect_and_poll(vb_ctx *ctx, vb_event *out, int max, bool *found)
{
    struct vbi_worker *worker = &ctx->worker;
    worker->sink = (struct vbi_sink){out, out + max};
    if (VBI_LIKELY(vbi_list_empty(&ctx->unreported))) /* Else the two kinds take turns. */
        while (vbi_report_done(worker))
            continue;
    if (VBI_UNLIKELY(has_more(ctx)))
        collect_into_sink(ctx);
    *found = vbi_progress(worker);
    if (VBI_UNLIKELY(has_more(ctx)))
        collect_into_sink(ctx);
    worker->sink.end = worker->sink.next;
    if (VBI_UNLIKELY(worker->loans.is_shared)) {
        vbi_take_in_lent(&worker->loans.current->lent);
        vbi_worker_run(worker);
    }
    return (int)(worker->sink.next - out);
}

/* Other threads clear the worker's descriptor and may leave events, so this has two sources. */
static int open_descriptor(vb_ctx *ctx)
{
    if (ctx->poll_fd >= 0)
        return 0;
    int poll_fd = VBI_FD_OPEN(epoll_create1(EPOLL_CLOEXEC));
    int event_fd = poll_fd < 0 ? -1 : VBI_FD_OPEN(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    struct epoll_event event = {.events = EPOLLIN};
    if (event_fd < 0 || epoll_ctl(poll_fd, EPOLL_CTL_ADD, event_fd, &event) ||
        epoll_ctl(poll_fd, EPOLL_CTL_ADD, ctx->worker.epoll_fd, &event)) {
        vbi_fd_close(event_fd);
        vbi_fd_close(poll_fd);
        return vbi_fail_errno(errno, "cannot create the descriptor of vb_fd()");
    }
    ctx->poll_fd = poll_fd;
    ctx->worker.waits.watcher_fd = event_fd;
    return 0;
}

static inline int check_interrupt(const vb_ctx *ctx)
{
    return vbi_interrupt_is_in_force(&ctx->worker.interrupt) ? vbi_fail_interrupted("vb_poll()")
                                                             : 0;
}

static VBI_NEVER_INLINE int arm(vb_ctx *ctx, vb_event *out, int max)
{
    struct vbi_waits *waits = &ctx->worker.waits;
    VBI_TRY(open_descriptor(ctx));
    eventfd_t times;
    if (!waits->watcher)
        eventfd_read(waits->watcher_fd, &times);
    for (bool was_active = true; was_active;) {
        was_active = vbi_worker_prepare_sleep(&ctx->worker);
        int count = collect(ctx, out, max);
        if (count)
            return count;
    }
    VBI_TRY(check_interrupt(ctx)); /* Arming cleared its signal. */
    waits->watcher = waits->watcher && waits->watcher != vbi_self ? (void *)waits : vbi_self;
    /* Arming cleared the signal of vb_wake(), and the caller is about to sleep. */
    if (atomic_exchange(&ctx->is_woken, false)) {
        waits->watcher = NULL;
        eventfd_write(waits->watcher_fd, 1);
    }
    return 0;
}

static bool has_events(const struct vbi_wait *wait)
{
    return vbi_ctx_has_events(wait->subject);
}

static VBI_NEVER_INLINE int await_events(vb_ctx *ctx, vb_event *out, int max, int timeout_ms)
{
    struct vbi_loans *loans = &ctx->worker.loans;
    struct vbi_wait wait = {.name = "vb_poll()",
                            .timeout_ns = timeout_ms > 0 ? timeout_ms * VBI_MS : 0,
                            .is_due = has_events,
                            .subject = ctx,
                            .is_exclusive = true};
    bool found = false;
    for (int rc = 0; rc == 0;) {
        if (atomic_load_explicit(&ctx->is_woken, memory_order_relaxed) &&
            atomic_exchange(&ctx->is_woken, false))
            break;
        bool shares = loans->is_shared && vbi_loans_are_held_elsewhere(loans);
        wait.wake_at = shares ? vbi_now() + LOOK_FOR_EXITS_NS : 0;
        rc = vbi_wait_after_poll(&ctx->worker, &wait, found);
        if (VBI_UNLIKELY(rc == VB_EINTR || ctx->is_closing))
            return rc == VB_EINTR ? rc : vbi_ctx_check_open(ctx, "vb_poll()");
        VBI_TRY(vbi_loans_choose_borrower(loans));
        int count = collect_and_poll(ctx, out, max, &found);
        if (count)
            return count;
    }
    return 0;
}

int vb_poll(vb_ctx *ctx, vb_event *out, int max, int timeout_ms)
{
    VBI_ENTER(ctx, "vb_poll()");
    if (VBI_UNLIKELY(max < 0 || (max ? !out : timeout_ms != 0) || timeout_ms < VB_ARM))
        return vbi_fail(VB_EINVAL, "argument",
                        "vb_poll() needs room for events, unless both that and the timeout are 0; "
                        "and a timeout of 0 or more, VB_FOREVER or VB_ARM");
    struct vbi_worker *worker = &ctx->worker;
    VBI_TRY(vbi_loans_choose_borrower(&worker->loans));
    vbi_loans_return(&worker->loans);

    /* Events may never run out, so an interrupt goes before them. */
    if (VBI_UNLIKELY(!max || (timeout_ms && vbi_interrupt_is_in_force(&worker->interrupt)))) {
        vbi_progress(worker);
        return max ? vbi_fail_interrupted("vb_poll()") : 0;
    }
    bool found;
    int count = collect_and_poll(ctx, out, max, &found);
    if (count || !timeout_ms)
        return count;
    return timeout_ms == VB_ARM ? arm(ctx, out, max) : await_events(ctx, out, max, timeout_ms);
}

int vb_fd(vb_ctx *ctx)
{
    VBI_ENTER(ctx, "vb_fd()");
    VBI_TRY(open_descriptor(ctx));
    return ctx->poll_fd;
}

int vb_wake(vb_ctx *ctx)
{
    VBI_TRY(vbi_ctx_check(ctx, "vb_wake()"));
    int before = errno;
    ctx->is_woken = true;
    eventfd_write(ctx->worker.signal_fd, 1);
    errno = before;
    return 0;
}

int vb_keep(vb_ctx *ctx, const void *data)
{
    VBI_ENTER(data ? ctx : NULL, "vb_keep()");
    return vbi_loan_keep(&ctx->worker.loans, data);
}

int vb_release(vb_ctx *ctx, const void *data)
{
    VBI_ENTER(data ? ctx : NULL, "vb_release()");
    int rc = vbi_loan_release(&ctx->worker.loans, data);
    vbi_worker_run(&ctx->worker);
    return rc;
}
