/* Opening a context, and closing it with all that it holds. */
#include "api/endpoint.h"
#include "api/notices.h"
#include "api/options.h"
#include "base/settings.h"
#include "connect/thread.h"
#include "discover/host.h"
#include "protocol/events.h"
#include "protocol/wait.h"
#include "transport/verbs/iface.h"

static int open_domain(const vb_options *options, const vb_host *host, struct vbi_domain **domain)
{
    VBI_TRY(options->ports && host->devices ? vbi_selector_check(options->ports, host) : 0);
    if (options->share) {
        *domain = options->share->worker.domain;
        (*domain)->users++;
        return 0;
    }
    VBI_TRY(vbi_domain_create(domain));
    (*domain)->relaxed_ordering = options->relaxed_ordering == 1;
    (*domain)->strict_ordering = options->relaxed_ordering == VB_GIVEN(0);
    return vbi_verbs_open_devices(*domain, host, options->ports);
}

static vb_ctx *allocate_context(const vb_options *options)
{
    vb_ctx *ctx = calloc(1, sizeof *ctx);
    if (ctx && (ctx->options = vbi_options_copy(options)))
        return ctx;
    free(ctx);
    return NULL;
}

static void free_context(vb_ctx *ctx)
{
    free(ctx->options);
    free(ctx);
}

/* Takes over @host and @domain. */
static int start(vb_ctx *ctx, const vb_host *host, struct vbi_domain *domain,
                 struct vbi_options *options)
{
    struct vbi_queues *queues = &options->queues;
    bool are_default = !queues->count;
    if (are_default)
        vbi_verbs_default_queues(domain, options->methods.wants_xrc, queues);
    options->tuning.largest_frame = queues->at[queues->count - 1].size;
    ctx->forks = vbi_forks;
    VBI_LISTS_INIT(&ctx->members, &ctx->unreported, &ctx->closed);
    int rc = vbi_worker_open(&ctx->worker, domain, &options->tuning, &vbi_endpoint_hooks);
    struct vbi_iface_terms terms = vbi_iface_terms(&ctx->worker);
    if (rc == 0)
        rc = vbi_verbs_open(domain, queues, are_default, &terms, &ctx->worker.ifaces[VBI_VERBS]);
    if (rc < 0)
        vb_host_free(host);
    else if ((rc = vbi_agent_open(&ctx->agent, &ctx->worker, host, ctx->options->ports,
                                  &options->methods)) < 0)
        vbi_agent_close(&ctx->agent);
    if (rc < 0)
        vbi_worker_close(&ctx->worker);
    return rc;
}

int vb_open(const vb_options *given, vb_ctx **out)
{
    if (!out)
        return vbi_null_argument("vb_open()");
    *out = NULL;
    struct vbi_options options;
    const vb_host *host = NULL;
    struct vbi_domain *domain = NULL;
    VBI_TRY(vbi_options_read(given, &options));
    VBI_TRY(vbi_discover_usable(options.in_force.ports, &host));
    int rc = open_domain(&options.in_force, host, &domain);
    vb_ctx *ctx = rc == 0 ? allocate_context(&options.in_force) : NULL;
    if (!ctx) {
        vbi_domain_drop(domain);
        vb_host_free(host);
        return rc < 0 ? rc : vbi_no_memory();
    }
    rc = start(ctx, host, domain, &options);
    if (rc < 0)
        free_context(ctx);
    else
        *out = ctx;
    return rc;
}

static void deliver(vb_ctx *ctx)
{
    /* Peers that have closed already need no answer. */
    vbi_worker_poll(&ctx->worker, VBI_DRAIN_ALL);
    vbi_progress_fully(&ctx->worker);
    ctx->is_closing = true;
    ctx->close_by = vbi_now() + ctx->agent.timeout_ns;
    VBI_EACH (conn, &ctx->worker.conns, struct vbi_conn, node)
        vbi_ep_begin_closing(vbi_ep_of(conn), ctx->close_by);
    struct vbi_wait wait = {0};
    while (ctx->worker.unended_conns)
        vbi_wait(&ctx->worker, &wait);
    vbi_worker_run(&ctx->worker);
}

static bool has_unread_close(const struct vbi_conn *conn)
{
    VBI_EACH (op, &conn->events.done, struct vbi_op, node) {
        if (op->kind == VBI_OP_NOTICE && op->event == VB_EV_DONE)
            return true;
    }
    return false;
}

/* vb_close() reports an endpoint's undelivered data, unless vb_ep_close() already has. */
static void find_loss(vb_ctx *ctx, struct vbi_error *loss)
{
    VBI_EACH (conn, &ctx->worker.conns, struct vbi_conn, node) {
        vb_ep *ep = vbi_ep_of(conn);
        int rc = !ep->is_released || has_unread_close(conn) ? vbi_ep_close_result(ep) : 0;
        if (rc < 0) {
            vbi_error_save(loss, rc);
            return;
        }
    }
}

int vb_close(vb_ctx *ctx)
{
    if (!ctx)
        return 0;
    VBI_TRY(vbi_ctx_check(ctx, "vb_close()"));
    VBI_EACH_SAFE (member, &ctx->members, struct vbi_member, node) {
        if (member->begin_closing)
            member->begin_closing(member);
    }
    deliver(ctx);
    vbi_agent_stop(&ctx->agent);
    vbi_progress_fully(&ctx->worker);

    struct vbi_error loss = {0};
    find_loss(ctx, &loss);
    vbi_events_discard(&ctx->worker);
    VBI_EACH_SAFE (conn, &ctx->worker.conns, struct vbi_conn, node)
        vbi_ep_release(vbi_ep_of(conn));
    vbi_ctx_forget_closed(ctx);
    vbi_worker_empty(&ctx->worker);
    for (struct vbi_member *member; (member = VBI_TAKE(&ctx->members, struct vbi_member, node));)
        if (member->close)
            member->close(member);
    vbi_agent_close(&ctx->agent);
    vbi_worker_close(&ctx->worker);
    free_context(ctx);
    return vbi_error_take(&loss);
}
