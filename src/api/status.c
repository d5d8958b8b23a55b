#include "api/status.h"

#include "api/query.h"
#include "base/settings.h"
#include "protocol/background.h"
#include "protocol/progress.h"
#include "protocol/wait_reason.h"
#include "status/find.h"

/* A rank's hidden endpoint to itself is shown as part of the one that the program has. */
static bool is_shown(const vb_ep *ep)
{
    return !ep->receiver && !((ep->is_closed || ep->is_released) && ep->conn.state == VBI_ENDED);
}

static vb_ep *awaited_by(vb_ctx *ctx, const struct vbi_wait *wait)
{
    if (wait->call.awaited)
        return vbi_ep_of(wait->call.awaited);
    VBI_EACH (conn, &ctx->worker.conns, struct vbi_conn, node) {
        if (wait->subject == vbi_ep_of(conn))
            return vbi_ep_of(conn);
    }
    return NULL;
}

static void add_call(vb_ctx *ctx, const struct vbi_wait *wait, pid_t thread_id,
                     struct vbi_report *report)
{
    const vb_ep *ep = awaited_by(ctx, wait);
    struct vbi_wait_reason reason = vbi_wait_reason(wait, ep ? &ep->conn : NULL);
    vbi_report_add_call(
        report,
        &(vb_blocked_call){.name = wait->name,
                           .reason = reason.word,
                           .text = reason.text,
                           .waited_ns = wait->started ? vbi_now() - wait->started : 0,
                           .thread_id = thread_id},
        !ep ? 0 : (ep->receiver ? ep->receiver : ep)->id);
}

static void describe(vb_ctx *ctx, const struct vbi_wait *own, struct vbi_report *report)
{
    vbi_report_begin(report, ctx->number, ctx->status.settings, false);
    VBI_EACH (conn, &ctx->worker.conns, struct vbi_conn, node) {
        struct vbi_ep_description description;
        if (!is_shown(vbi_ep_of(conn)))
            continue;
        vbi_ep_describe(vbi_ep_of(conn), &description);
        vbi_report_add_endpoint(report, &description.info);
    }
    if (own)
        add_call(ctx, own, gettid(), report);
    VBI_EACH (wait, &ctx->worker.waits.asleep, struct vbi_wait, node)
        add_call(ctx, wait, wait->thread->id, report);
    VBI_EACH (wait, &ctx->worker.waits.asking, struct vbi_wait, node)
        add_call(ctx, wait, wait->thread->id, report);
    VBI_EACH (wait, &ctx->shown_calls, struct vbi_wait, node)
        add_call(ctx, wait, wait->thread->id, report);
    vbi_report_end(report);
}

static const char *state_of(const struct vbi_session *session)
{
    if (session->state == VBI_SESSION_CONNECTED)
        return session->main ? "connected" : "recovering";
    return session->rank >= 0 && !session->is_wanted && !session->pending ? "unused" : "connecting";
}

/* What the private thread knows by itself. The endpoints' own ids belong to the data path. */
static void describe_sessions(struct vbi_status_server *server, struct vbi_report *report)
{
    vb_ctx *ctx = VBI_OWNER(server, vb_ctx, status);
    uint64_t count = 0;
    vbi_report_begin(report, ctx->number, server->settings, true);
    VBI_EACH (session, &ctx->agent.sessions, struct vbi_session, node) {
        bool is_connected = session->state == VBI_SESSION_CONNECTED;
        vbi_report_add_endpoint(
            report,
            &(vb_ep_info){.id = ++count,
                          .peer = session->name,
                          .rank = session->rank,
                          .transport = is_connected ? vbi_transport_names[session->transport] : "",
                          .method = session->method,
                          .state = state_of(session),
                          .connect_retries = session->retries});
    }
    vbi_report_end(report);
}

static void inspect(struct vbi_status_server *server)
{
    struct vbi_worker *worker = &VBI_OWNER(server, vb_ctx, status)->worker;
    vbi_background_inspect(worker);
    if (worker->background.must_stop) /* vb_close() answers in that thread's place. */
        vbi_worker_signal(worker);
}

void vbi_ctx_status_answer(vb_ctx *ctx, const struct vbi_wait *own)
{
    struct vbi_report report = {0};
    int64_t began = vbi_now();
    describe(ctx, own, &report);
    int64_t cost_ns = vbi_now() - began;
    vbi_ctx_lock(ctx);
    vbi_status_answer(&ctx->status, &report, cost_ns);
    vbi_ctx_unlock(ctx);
    free(report.bytes);
}

int vbi_ctx_status_open(vb_ctx *ctx)
{
    static const struct vbi_status_events events = {inspect, describe_sessions};
    static atomic_uint opened;
    vbi_ctx_lock(ctx);
    ctx->number = ++opened;
    int rc = vbi_status_server_open(&ctx->status, &ctx->agent.loop, &events, ctx->number);
    vbi_ctx_unlock(ctx);
    return rc;
}

void vbi_ctx_status_close(vb_ctx *ctx)
{
    vbi_ctx_lock(ctx);
    vbi_status_server_close(&ctx->status);
    vbi_ctx_unlock(ctx);
}

static int write_report(vb_ctx *ctx, struct vbi_report *report)
{
    VBI_ENTER(ctx, "vb_ctx_status()");
    if (ctx->worker.is_signalled)
        vbi_progress(&ctx->worker);
    describe(ctx, NULL, report);
    return report->has_failed ? vbi_no_memory() : 0;
}

static int read_report(const struct vbi_report *report, const vb_status **out)
{
    struct vbi_process self = {0};
    vbi_process_read(getpid(), &self);
    struct vbi_status *status = vbi_status_create(getpid(), geteuid(), self.name);
    if (!status)
        return vbi_no_memory();
    int rc = vbi_report_read(report->bytes, report->len, status);
    if (rc < 0)
        vb_status_free(&status->public);
    else
        *out = &status->public;
    return rc;
}

int vb_ctx_status(vb_ctx *ctx, const vb_status **status)
{
    struct vbi_report report = {0};
    if (!ctx || !status)
        return vbi_null_argument("vb_ctx_status()");
    *status = NULL;
    int rc = write_report(ctx, &report);
    if (rc == 0)
        rc = read_report(&report, status);
    free(report.bytes);
    return rc;
}
