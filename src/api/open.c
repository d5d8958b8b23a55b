/* Opening a context, and closing it with all that it holds. */
#include "api/endpoint.h"
#include "api/notices.h"
#include "base/settings.h"
#include "connect/thread.h"
#include "protocol/events.h"
#include "protocol/wait.h"
#include "transport/verbs/iface.h"

#define INTAKE_BYTES (64 * VBI_MIB)
enum {
    TIMEOUT_MS = 10000,
    TIMEOUT_MIN_MS = 10,
    TIMEOUT_MAX_MS = 24 * 3600 * 1000,
    SPIN_US = 250,
    /* Below this, two copies cost a card less than the round trip that avoids them. */
    ZERO_COPY_BYTES = 32 * 1024 + 1,
    STRIPE_BYTES = 256 * 1024,
    STRIPE_MIN_BYTES = 4096,
    STRIPE_MAX_BYTES = 16 << 20,
};

static int read_numbers(const vb_options *options, struct vbi_tuning *tuning)
{
    *tuning = (struct vbi_tuning){.timeout_ms = options->timeout_ms,
                                  .spin_us = options->spin_us,
                                  .zero_copy_bytes = options->zero_copy_bytes,
                                  .stripe_bytes = options->stripe_bytes,
                                  .intake_bytes =
                                      options->intake_bytes ? options->intake_bytes : INTAKE_BYTES};
    VBI_TRY(vbi_setting_quantity(&tuning->timeout_ms, "VERBENA_TIMEOUT_MS", VBI_UNIT_MS,
                                 TIMEOUT_MIN_MS, TIMEOUT_MAX_MS, TIMEOUT_MS));
    VBI_TRY(vbi_setting_quantity(&tuning->spin_us, "VERBENA_SPIN_US", VBI_UNIT_US, 0, UINT32_MAX,
                                 SPIN_US));
    VBI_TRY(vbi_setting_quantity(&tuning->zero_copy_bytes, "VERBENA_ZERO_COPY_BYTES",
                                 VBI_UNIT_BYTES, 256, UINT32_MAX, ZERO_COPY_BYTES));
    return vbi_setting_quantity(&tuning->stripe_bytes, "VERBENA_STRIPE_BYTES", VBI_UNIT_BYTES,
                                STRIPE_MIN_BYTES, STRIPE_MAX_BYTES, STRIPE_BYTES);
}

static int read_settings(const vb_options *options, struct vbi_tuning *tuning,
                         struct vbi_queues *parsed, struct vbi_methods *methods)
{
    const char *queues = vbi_setting(options->queues, "VERBENA_QUEUES");
    if (options->reserved)
        return vbi_fail(VB_EINVAL, "options", "vb_options.reserved must be 0");
    VBI_TRY(read_numbers(options, tuning));
    VBI_TRY(vbi_path_settings_read(options, tuning->timeout_ms, &tuning->path));
    if (queues)
        VBI_TRY(vbi_queues_parse(queues, parsed));
    bool has_xrc_queues = queues && parsed->at[0].kind == 'X';
    VBI_TRY(vbi_methods_narrow(methods, vbi_setting(options->methods, "VERBENA_METHODS"),
                               has_xrc_queues));
    if (methods->wants_xrc && queues && !has_xrc_queues)
        return vbi_fail(
            VB_EINVAL, "methods",
            "xoob is oob with X queues, but the queues are '%.80s'; use oob, or X queues", queues);
    return 0;
}

static int open_domain(const vb_options *options, const vb_host *host, const char *ports,
                       struct vbi_domain **domain)
{
    VBI_TRY(ports && host->devices ? vbi_selector_check(ports, host) : 0);
    if (options->share) {
        VBI_TRY(vbi_ctx_check(options->share, "vb_open()"));
        *domain = options->share->worker.domain;
        (*domain)->users++;
        return 0;
    }
    VBI_TRY(vbi_domain_create(domain));
    return vbi_verbs_open_devices(*domain, host, ports);
}

/* Takes over @host and @domain. */
static int start(vb_ctx *ctx, const vb_host *host, struct vbi_domain *domain, const char *ports,
                 struct vbi_tuning *tuning, struct vbi_queues *queues,
                 const struct vbi_methods *methods)
{
    bool are_default = !queues->count;
    if (are_default)
        vbi_verbs_default_queues(domain, methods->wants_xrc, queues);
    tuning->largest_frame = queues->at[queues->count - 1].size;
    ctx->forks = vbi_forks;
    VBI_LISTS_INIT(&ctx->members, &ctx->unreported, &ctx->closed);
    int rc = vbi_worker_open(&ctx->worker, domain, tuning, &vbi_endpoint_hooks);
    struct vbi_iface_terms terms = vbi_iface_terms(&ctx->worker);
    if (rc == 0)
        rc = vbi_verbs_open(domain, queues, are_default, &terms, &ctx->worker.ifaces[VBI_VERBS]);
    if (rc < 0)
        vb_host_free(host);
    else if ((rc = vbi_agent_open(&ctx->agent, &ctx->worker, host, ports, methods)) < 0)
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
    vb_options options;
    struct vbi_tuning tuning;
    struct vbi_queues queues = {0};
    struct vbi_methods methods = {0};
    const vb_host *host = NULL;
    struct vbi_domain *domain = NULL;
    VBI_TRY(VBI_READ_OPTIONS(&options, given, 0, vb_options));
    VBI_TRY(read_settings(&options, &tuning, &queues, &methods));
    VBI_TRY(vb_discover(&host));
    const char *ports = vbi_setting(options.ports, "VERBENA_PORTS");
    int rc = open_domain(&options, host, ports, &domain);
    vb_ctx *ctx = rc == 0 ? calloc(1, sizeof *ctx) : NULL;
    if (!ctx) {
        vbi_domain_drop(domain);
        vb_host_free(host);
        return rc < 0 ? rc : vbi_no_memory();
    }
    rc = start(ctx, host, domain, ports, &tuning, &queues, &methods);
    if (rc < 0)
        free(ctx);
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
    free(ctx);
    return vbi_error_take(&loss);
}
