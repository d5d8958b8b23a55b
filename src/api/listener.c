#include "api/listener.h"

#include "base/settings.h"
#include "connect/lifecycle.h"
#include "connect/listen.h"
#include "connect/tcp_listen.h"
#include "protocol/outcome.h"
#include "protocol/wait.h"

enum {
    BACKLOG = 4096
};

struct vb_listener {
    struct vbi_member member;
    vb_ctx *ctx;
    struct vbi_service *service;
    struct vbi_list requests; /* vb_ep */
    void *user;
    uint32_t depth;
    int port;
    unsigned refs; /* the program's, and one for each endpoint and vb_accept() */
    bool asks, is_closed;
};

/* The session's place in the backlog passes to the endpoint, which may outlast it. */
static vb_ep *claim(struct vbi_member *member, struct vbi_session *session)
{
    vb_listener *listener = VBI_OWNER(member, vb_listener, member);
    vb_ctx *ctx = listener->ctx;
    vb_ep *ep;
    if (vbi_ep_create(ctx, sizeof *ep, &ep) < 0)
        return NULL;
    vbi_ctx_lock(ctx);
    vbi_ep_attach(ep, session);
    session->service = NULL;
    vbi_ctx_unlock(ctx);
    ep->listener = ep->held_listener = listener;
    listener->refs++;
    ep->request = ++ctx->last_request;
    ep->conn.events.user = listener->user;
    if (listener->depth)
        ep->conn.events.depth = listener->depth;
    vbi_append(&listener->requests, &ep->node);
    vbi_append(&ctx->unreported, &ep->unreported_node);
    return ep;
}

static void leave_backlog(vb_ep *ep)
{
    vbi_ctx_lock(ep->ctx);
    ep->listener->service->waiting--;
    vbi_ctx_unlock(ep->ctx);
    vbi_unlist(&ep->node);
    vbi_unlist(&ep->unreported_node);
    ep->listener = NULL;
}

void vbi_listener_drop(vb_ep *ep)
{
    leave_backlog(ep);
    vbi_ep_release(ep);
}

static void reject_caller(vb_ep *ep, const char *reason)
{
    leave_backlog(ep);
    vbi_ep_abort(ep, VBI_WHY_REFUSED, reason);
}

void vbi_listener_let_go(vb_listener *listener)
{
    if (--listener->refs == 0)
        free(listener);
}

static void close_listener(struct vbi_member *member)
{
    vb_listener *listener = VBI_OWNER(member, vb_listener, member);
    for (vb_ep *ep; (ep = VBI_TAKE(&listener->requests, vb_ep, node));)
        reject_caller(ep, "the listener has closed");
    vbi_ctx_lock(listener->ctx);
    if (listener->service)
        vbi_service_close(listener->service);
    vbi_ctx_unlock(listener->ctx);
    vbi_unlist(&member->node);
    listener->is_closed = true;
    vbi_listener_let_go(listener);
}

/* Returns how many addresses it stored; 0 stands for all of the host's. */
static int find_addresses(const char *text, struct vbi_target *target,
                          union vbi_sockaddr addresses[VBI_ADDRESSES_MAX])
{
    int rc = vbi_target_parse(text, true, target);
    if (rc == 0 && target->guid)
        return vbi_fail(
            VB_EINVAL, "target",
            "to listen on one port, give \":%u\" and name its GUID in the options' ports",
            target->port);
    return rc < 0 || !target->host[0] ? rc : vbi_target_lookup(target, addresses);
}

static int start(vb_listener *listener, const char *address, const vb_ep_options *options)
{
    vb_ctx *ctx = listener->ctx;
    struct vbi_target target;
    struct vbi_terms terms;
    union vbi_sockaddr addresses[VBI_ADDRESSES_MAX];
    VBI_SHOW_CALL(ctx, "vb_listen()");
    vbi_ctx_step_out(ctx); /* A name may take long to look up. */
    int count = find_addresses(address, &target, addresses);
    vbi_ctx_step_in(ctx);
    VBI_TRY(vbi_ctx_check_open(ctx, "vb_listen()"));
    VBI_TRY(count < 0 ? count : vbi_ctx_terms(ctx, options, &terms));
    vbi_ctx_lock(ctx);
    int rc = vbi_service_open(&ctx->agent, &terms, &listener->member, &listener->service);
    if (rc == 0) {
        listener->service->asks = listener->asks;
        listener->service->backlog = options->backlog ? options->backlog : BACKLOG;
        /* A name's first address may be of a family that the host has switched off. */
        int i = 0;
        do
            rc = vbi_service_listen(listener->service, count ? &addresses[i] : NULL, target.port,
                                    options->flags & VB_SHARE_PORT);
        while (rc < 0 && rc != VB_EBUSY && ++i < count);
    }
    vbi_ctx_unlock(ctx);
    return rc;
}

int vb_listen(vb_ctx *ctx, const char *address, const vb_ep_options *given, vb_listener **out)
{
    vb_ep_options options = {0};
    if (out)
        *out = NULL;
    VBI_ENTER(address && out ? ctx : NULL, "vb_listen()");
    VBI_TRY(VBI_READ_OPTIONS(&options, given, VB_ASK | VB_SHARE_PORT, vb_ep_options));
    vb_listener *listener = malloc(sizeof *listener);
    if (!listener)
        return vbi_no_memory();
    *listener = (vb_listener){.member = {.claim = claim, .begin_closing = close_listener},
                              .ctx = ctx,
                              .user = options.user,
                              .depth = options.depth,
                              .refs = 1,
                              .asks = options.flags & VB_ASK};
    vbi_list_init(&listener->requests);
    int rc = listener->port = start(listener, address, &options);
    if (rc < 0) {
        close_listener(&listener->member);
        return rc;
    }
    vbi_append(&ctx->members, &listener->member.node);
    *out = listener;
    return 0;
}

int vb_listener_port(const vb_listener *listener)
{
    return listener ? listener->port : vbi_null_argument("vb_listener_port()");
}

int vb_listener_close(vb_listener *listener)
{
    if (!listener)
        return 0;
    VBI_ENTER(listener->ctx, "vb_listener_close()");
    if (!listener->is_closed)
        close_listener(&listener->member);
    return 0;
}

static int find_request(vb_listener *listener, uint64_t number, vb_ep **out)
{
    VBI_EACH (ep, &listener->requests, vb_ep, node) {
        if (!number || ep->request == number) {
            *out = ep;
            return 0;
        }
    }
    if (!number)
        return vbi_negative(vbi_again());
    return vbi_fail(VB_EPEER, "request-gone",
                    "request %" PRIu64 " has been answered already, or its peer has given up",
                    number);
}

static int explain_silence(const vb_listener *listener, uint32_t timeout_ms)
{
    vbi_ctx_lock(listener->ctx);
    int shortage = listener->service->tcp->shortage;
    vbi_ctx_unlock(listener->ctx);
    if (shortage)
        return vbi_fail_errno(shortage, "a caller waits at port %d, and cannot be let in",
                              listener->port);
    return vbi_fail(VB_ETIMEDOUT, "timeout", "nobody connected to port %d within %u ms",
                    listener->port, timeout_ms);
}

static bool has_request(const struct vbi_wait *wait)
{
    const vb_listener *listener = wait->subject;
    return !vbi_list_empty(&listener->requests) || listener->is_closed;
}

static int await_request(vb_listener *listener, const vb_op *options, struct vbi_wait *wait,
                         vb_ep **ep)
{
    struct vbi_worker *worker = &listener->ctx->worker;
    vbi_progress(worker);
    while (!(options->flags & VB_ASYNC) && !options->value && !has_request(wait)) {
        int rc = vbi_wait(worker, wait);
        if (rc < 0 && (wait->is_stopped || !has_request(wait)))
            return rc == VB_EINTR ? rc : explain_silence(listener, options->timeout_ms);
    }
    if (listener->is_closed)
        return vbi_fail(VB_ECANCELED, "closed",
                        "vb_accept() ended because another thread closed the listener");
    return find_request(listener, options->value, ep);
}

static int accept_request(vb_ep *ep, const vb_op *options)
{
    bool asks = ep->listener->asks;
    struct vbi_op *notice = NULL;
    if (options->flags & VB_ASYNC &&
        vbi_ep_make_notice(ep, VB_EV_CONNECTED, options->flags, options->user, &notice) < 0)
        return VB_ELIMIT;
    leave_backlog(ep);
    if (options->user)
        ep->conn.events.user = options->user;
    if (asks) {
        vbi_ctx_lock(ep->ctx);
        if (options->data_len)
            memcpy(ep->session->terms.data, options->data,
                   ep->session->terms.data_len = options->data_len);
        vbi_session_accept(ep->session);
        vbi_ctx_unlock(ep->ctx);
    }
    if (notice && ep->was_connected)
        vbi_op_finish(notice, 0);
    else
        ep->connect_notice = notice;
    int rc = notice ? 0 : vbi_ep_await_connection(ep, "vb_accept()");
    if (rc == VB_EINTR) /* The caller has its answer, and operations can wait in the endpoint. */
        rc = 0;
    if (rc < 0)
        vbi_ep_abort(ep, VBI_WHY_GONE, "it gave up connecting");
    else
        vbi_ep_show(ep);
    return rc;
}

static int accept_any(vb_listener *listener, const vb_op *options, vb_ep **out)
{
    struct vbi_wait wait = {.name = "vb_accept()",
                            .timeout_ns = options->timeout_ms * VBI_MS,
                            .is_due = has_request,
                            .subject = listener};
    vb_ep *ep = NULL;
    int rc;
    /* A caller that leaves while it is being answered is no reason to stop serving. */
    do {
        VBI_TRY(await_request(listener, options, &wait, &ep));
        rc = accept_request(ep, options);
    } while (rc < 0 && rc != VB_ELIMIT && !options->value);
    if (rc == 0)
        *out = ep;
    return rc;
}

int vb_accept(vb_listener *listener, const vb_op *given, vb_ep **out)
{
    vb_op options = {0};
    if (!listener || !out)
        return vbi_null_argument("vb_accept()");
    *out = NULL;
    VBI_ENTER(listener->ctx, "vb_accept()");
    VBI_TRY(VBI_READ_OPTIONS(&options, given, VB_ASYNC | VB_QUIET, vb_op));
    if (options.data_len && (!listener->asks || !options.data || options.data_len > VB_DATA_MAX))
        return vbi_fail(
            VB_EINVAL, "argument",
            "vb_accept() takes up to %d bytes of private data, and only from a listener "
            "with VB_ASK; another sends the data in its own options",
            VB_DATA_MAX);
    listener->refs++;
    int rc = accept_any(listener, &options, out);
    vbi_listener_let_go(listener);
    return rc;
}

int vb_reject(vb_listener *listener, const char *reason, const vb_op *given)
{
    vb_op options = {0};
    vb_ep *ep = NULL;
    if (!listener)
        return vbi_null_argument("vb_reject()");
    VBI_ENTER(listener->ctx, "vb_reject()");
    VBI_TRY(VBI_READ_OPTIONS(&options, given, 0, vb_op));
    if (reason && strlen(reason) > VB_DATA_MAX)
        return vbi_fail(VB_EINVAL, "argument", "a reason can be at most %d bytes", VB_DATA_MAX);
    vbi_progress(&listener->ctx->worker);
    VBI_TRY(find_request(listener, options.value, &ep));
    reject_caller(ep, reason && *reason ? reason : "no reason given");
    return 0;
}
