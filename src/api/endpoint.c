/* An endpoint's life, from connecting to closing. */
#include "api/endpoint.h"

#include "base/settings.h"
#include "connect/await_server.h"
#include "connect/ending.h"
#include "connect/lifecycle.h"
#include "connect/wireup.h"
#include "protocol/close.h"
#include "protocol/flush.h"
#include "protocol/outcome.h"
#include "protocol/wait.h"

int vbi_ep_create(vb_ctx *ctx, size_t size, vb_ep **out)
{
    vb_ep *ep = calloc(1, size);
    if (!ep)
        return vbi_no_memory();
    vbi_conn_init(&ep->conn, &ctx->worker);
    ep->conn.events.is_paused = ctx->options->flags & VB_PAUSED;
    ep->ctx = ctx;
    ep->id = ++ctx->last_ep_id;
    *out = ep;
    return 0;
}

void vbi_ep_show(vb_ep *ep)
{
    ep->conn.events.ep = ep;
    vbi_conn_mark_ready(&ep->conn);
}

void vbi_ep_attach(vb_ep *ep, struct vbi_session *session)
{
    ep->session = session;
    ep->conn.max_message = session->terms.max_message;
    memcpy(ep->conn.peer, session->name, sizeof ep->conn.peer);
    ep->conn.rank = session->rank;
    session->owner = ep;
    session->traffic = ep->conn.heard;
    session->refs++;
}

void vbi_ep_use(vb_ep *ep)
{
    vb_ep *dialler = ep->sender ? ep->sender : ep;
    if (!dialler->group || dialler->has_dialled)
        return;
    dialler->has_dialled = true;
    vbi_ctx_lock(ep->ctx);
    vbi_session_dial(dialler->session, NULL);
    vbi_ctx_unlock(ep->ctx);
}

static bool has_settled(const struct vbi_wait *wait)
{
    const vb_ep *ep = wait->subject;
    return ep->was_connected || ep->conn.state == VBI_ENDED;
}

int vbi_ep_await_connection(vb_ep *ep, const char *call)
{
    vbi_ep_use(ep);
    struct vbi_wait wait = {.name = call, .is_due = has_settled, .subject = ep};
    while (!has_settled(&wait))
        if (vbi_wait(&ep->ctx->worker, &wait) == VB_EINTR &&
            (wait.is_stopped || !has_settled(&wait)))
            return VB_EINTR;
    return ep->was_connected ? 0 : vbi_negative(vbi_conn_raise(&ep->conn, ep->conn.end.cause.code));
}

int vbi_ep_make_notice(vb_ep *ep, unsigned event, uint32_t flags, void *user, struct vbi_op **out)
{
    struct vbi_op *notice = malloc(sizeof *notice);
    if (!notice)
        return vbi_no_memory();
    vbi_op_init(notice, VBI_OP_NOTICE);
    notice->conn = &ep->conn;
    notice->event = event;
    notice->flags = flags;
    notice->user = user;
    ep->conn.refs++;
    *out = notice;
    return 0;
}

static int dial(vb_ep *ep, const char *text, const vb_ep_options *options)
{
    struct vbi_target target;
    struct vbi_terms terms;
    struct vbi_session *session;
    VBI_TRY(vbi_target_parse(text, false, &target));
    VBI_TRY(vbi_ctx_terms(ep->ctx, options, &terms));
    vbi_ctx_lock(ep->ctx);
    int rc = vbi_session_create(&ep->ctx->agent, &terms, &session);
    if (rc == 0) {
        snprintf(session->name, sizeof session->name, "%s", text);
        session->peer_guid = options->peer_guid;
        session->wants_rails = true; /* They also report the failure of the main rail. */
        if (options->timeout_ms)
            session->timeout_ns = options->timeout_ms * VBI_MS;
        vbi_ep_attach(ep, session);
        rc = vbi_session_dial(session, &target);
        if (rc == 0 && options->flags & VB_AWAIT_SERVER)
            vbi_await_server(session);
    }
    vbi_ctx_unlock(ep->ctx);
    return rc;
}

int vb_connect(vb_ctx *ctx, const char *target, const vb_ep_options *given, vb_ep **out)
{
    vb_ep_options options = {0};
    vb_ep *ep = NULL;
    if (out)
        *out = NULL;
    VBI_ENTER(target && out ? ctx : NULL, "vb_connect()");
    VBI_TRY(vbi_ctx_check_open(ctx, "vb_connect()"));
    VBI_TRY(VBI_READ_OPTIONS(&options, given, VB_ASYNC | VB_AWAIT_SERVER, vb_ep_options));
    if (!(options.flags & VB_ASYNC) && vbi_interrupt_is_in_force(&ctx->worker.interrupt))
        return vbi_fail_interrupted("vb_connect()");
    VBI_TRY(vbi_ep_create(ctx, sizeof *ep, &ep));
    ep->conn.events.user = options.user;
    if (options.depth)
        ep->conn.events.depth = options.depth;
    int rc = dial(ep, target, &options);
    if (rc == 0)
        rc = options.flags & VB_ASYNC ? vbi_ep_make_notice(ep, VB_EV_CONNECTED, VB_ASYNC,
                                                           options.user, &ep->connect_notice)
                                      : vbi_ep_await_connection(ep, "vb_connect()");
    if (rc < 0) {
        vbi_ep_abort(ep, VBI_WHY_GONE, "it gave up connecting");
        return rc;
    }
    vbi_ep_show(ep);
    *out = ep;
    return 0;
}

void vbi_ep_begin_closing(vb_ep *ep, int64_t deadline)
{
    if (ep->conn.close_state != VBI_OPEN)
        return;
    if (ep->kind && ep->conn.state != VBI_ENDED)
        ep->kind->close(ep);
    vbi_conn_close(&ep->conn);
    if (ep->conn.state == VBI_ENDED || !ep->session)
        return;
    vbi_ctx_lock(ep->ctx);
    vbi_session_close_by(ep->session, deadline);
    vbi_ctx_unlock(ep->ctx);
}

static bool has_failed(const vb_ep *ep)
{
    int code = vbi_conn_failure(&ep->conn)->code;
    return code && code != VB_ECLOSED;
}

static const char *error_text(const vb_ep *ep)
{
    if (!has_failed(ep) && ep->sender && has_failed(ep->sender))
        ep = ep->sender;
    const struct vbi_error *error =
        has_failed(ep) ? vbi_conn_failure(&ep->conn) : &ep->conn.refusal;
    return error->text || !error->code ? error->text : vb_strerror(error->code);
}

int vbi_ep_close_result(vb_ep *ep)
{
    struct vbi_conn *conn = &ep->conn;
    if (ep->is_aborted)
        return 0;
    if (!conn->end.undelivered)
        return vbi_flush_check(conn);
    int code = vbi_conn_failure(conn)->code;
    const char *plural = conn->end.undelivered == 1 ? "" : "s";
    const char *cause = code == VB_ECANCELED ? "it closed first" : error_text(ep);
    return vbi_fail(code == VB_ETIMEDOUT ? VB_ETIMEDOUT : VB_EPEER, "undelivered",
                    "the last %" PRIu64 " message%s or put%s to %s may not have been delivered: %s",
                    conn->end.undelivered, plural, plural, conn->peer,
                    cause ? cause : "it closed first");
}

void vbi_ep_release(vb_ep *ep)
{
    if (ep->is_released)
        return;
    ep->is_released = ep->is_closed = true;
    ep->conn.events.ep = NULL;
    vbi_conn_close(&ep->conn);
    vbi_conn_drop(&ep->conn);
}

void vbi_ep_revoke(vb_ep *ep)
{
    vbi_ctx_lock(ep->ctx);
    VBI_EACH (wireup, &ep->session->wireups, struct vbi_wireup, session_node) {
        if (wireup->link)
            wireup->link->session = ep->session;
    }
    for (int i = 0; i < VBI_TRANSPORTS; i++)
        if (ep->ctx->worker.ifaces[i])
            ep->ctx->worker.ifaces[i]->transport->revoke(ep->ctx->worker.ifaces[i], ep->session);
    vbi_ctx_unlock(ep->ctx);
}

void vbi_ep_finish_session(vb_ep *ep, enum vbi_reason reason, const char *text)
{
    if (ep->conn.end.must_revoke)
        vbi_ep_revoke(ep);
    vbi_ctx_lock(ep->ctx);
    if (ep->conn.end.cause.code == VB_ECLOSED)
        vbi_session_repeat_bye(ep->session, ep->conn.in.next);
    else
        vbi_session_finish(ep->session, reason, text, &ep->conn.in.next);
    vbi_ctx_unlock(ep->ctx);
}

void vbi_ep_abort(vb_ep *ep, enum vbi_reason reason, const char *text)
{
    /* Keep this thread's last failure, which the caller may be about to return. */
    struct vbi_error before = {0};
    vbi_error_save(&before, VB_ESYSTEM);
    vb_ctx *ctx = ep->ctx;
    ep->is_aborted = true;
    if (ep->kind && ep->conn.state != VBI_ENDED)
        ep->kind->close(ep);
    vbi_conn_end(&ep->conn, vbi_fail(VB_ECANCELED, "closed", "the endpoint was aborted"), NULL);
    if (ep->session)
        vbi_ep_finish_session(ep, reason, text);
    vbi_ep_release(ep);
    vbi_worker_settle(&ctx->worker);
    vbi_error_take(&before);
}

static bool has_ended(const struct vbi_wait *wait)
{
    const vb_ep *ep = wait->subject;
    return ep->conn.state == VBI_ENDED;
}

/* Any failure then has an event, or else vb_close() reports it. False if there is no memory. */
static bool close_in_background(vb_ep *ep, const vb_op *options)
{
    vbi_background_expect(ep->conn.worker);
    return vbi_ep_make_notice(ep, VB_EV_DONE, VB_ASYNC | VB_QUIET, options->user,
                              &ep->close_notice) == 0;
}

static int close_gracefully(vb_ep *ep, const vb_op *options)
{
    vb_ctx *ctx = ep->ctx;
    int64_t timeout_ns = options->timeout_ms ? options->timeout_ms * VBI_MS : ctx->agent.timeout_ns;
    vbi_progress_fully(&ctx->worker);
    vbi_ep_begin_closing(ep, vbi_now() + timeout_ns);
    struct vbi_wait wait = {.name = "vb_ep_close()",
                            .is_due = has_ended,
                            .subject = ep,
                            .takes_in = true,
                            .ignores_past_interrupts = true};
    while (!(options->flags & VB_ASYNC) && !has_ended(&wait))
        if (vbi_wait(&ctx->worker, &wait) == VB_EINTR && !has_ended(&wait) &&
            close_in_background(ep, options))
            return VB_EINTR;
    vbi_worker_settle(&ctx->worker);
    return options->flags & VB_ASYNC ? 0 : vbi_ep_close_result(ep);
}

int vb_ep_close(vb_ep *ep, const vb_op *given)
{
    vb_op options = {0};
    if (!ep)
        return 0;
    VBI_ENTER_EP(ep, "vb_ep_close()");
    if (ep->group)
        return vbi_fail(VB_EINVAL, "argument",
                        "the endpoint of %s belongs to its group, and closes with that",
                        ep->conn.peer);
    VBI_TRY(VBI_READ_OPTIONS(&options, given, VB_ASYNC | VB_QUIET | VB_ABORT, vb_op));

    struct vbi_op *notice = NULL;
    int rc = options.flags & VB_ASYNC
                 ? vbi_ep_make_notice(ep, VB_EV_DONE, options.flags, options.user, &notice)
                 : 0;
    if (rc < 0 || options.flags & VB_ABORT) {
        vbi_ep_abort(ep, VBI_WHY_GONE, "it aborted");
        if (notice)
            vbi_op_finish(notice, 0);
        return rc;
    }
    ep->conn.events.ep = NULL;
    ep->is_closed = true;
    if (notice)
        vbi_background_expect(ep->conn.worker);
    rc = close_gracefully(ep, &options);
    if (notice && ep->has_ended)
        vbi_op_conclude(notice, vbi_ep_close_result(ep));
    else if (notice)
        ep->close_notice = notice;
    vbi_ep_release(ep);
    return rc;
}

int vb_ep_pause(vb_ep *ep, int paused)
{
    VBI_ENTER_EP(ep, "vb_ep_pause()");
    ep->conn.events.is_paused = ep->conn.events.holds_peer_back = paused;
    vbi_conn_mark_ready(&ep->conn);
    return 0;
}

void vb_ep_set_user(vb_ep *ep, void *user)
{
    if (!ep || vbi_ctx_enter(ep->ctx, "vb_ep_set_user()") < 0)
        return;
    ep->conn.events.user = user;
    if (ep->sender)
        ep->sender->conn.events.user = user;
    vbi_worker_leave(ep->conn.worker);
}

const char *vb_ep_error(const vb_ep *given)
{
    vb_ep *ep = (vb_ep *)given;
    if (!ep)
        return NULL;
    if (vbi_ctx_enter(ep->ctx, "vb_ep_error()") < 0)
        return vb_error();
    const char *text = error_text(ep);
    /* The next refusal replaces the endpoint's text, and may come at any moment. */
    struct vbi_ep_answers *answers = text ? vbi_ep_answers(ep) : NULL;
    if (answers && (!answers->error || strcmp(answers->error, text) != 0)) {
        free(answers->error);
        answers->error = strdup(text);
    }
    vbi_worker_leave(ep->conn.worker);
    return !text ? NULL : answers && answers->error ? answers->error : "out of memory";
}

static void free_answers(struct vbi_ep_answers *answers)
{
    vbi_thread_drop(answers->thread);
    free(answers->report);
    free(answers->membership);
    free(answers->error);
    free(answers);
}

struct vbi_ep_answers *vbi_ep_answers(vb_ep *ep)
{
    struct vbi_ep_answers *own = NULL;
    for (struct vbi_ep_answers **place = &ep->answers, *answers; (answers = *place);) {
        if (answers->thread->has_exited) {
            *place = answers->next;
            free_answers(answers);
            continue;
        }
        own = answers->thread == vbi_self ? answers : own;
        place = &answers->next;
    }
    if (own || !(own = malloc(sizeof *own)))
        return own;
    *own = (struct vbi_ep_answers){.next = ep->answers, .thread = vbi_thread_hold(vbi_self)};
    return ep->answers = own;
}

void vbi_ep_free(vb_ep *ep)
{
    for (struct vbi_ep_answers *answers; (answers = ep->answers); free_answers(answers))
        ep->answers = answers->next;
    free(ep->qp_exchange);
    free(ep);
}
