#include "endpoint/context.h"

#include "base/settings.h"
#include "endpoint/endpoint.h"
#include "transport/events.h"
#include "transport/wait.h"

#include <stdlib.h>
#include <verbena/transfer.h>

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
    CARDS_IN_USE = 4, /* as many as the default queues leave room for */
};

int vbi_ctx_check(const vb_ctx *ctx, const char *call)
{
    if (!ctx)
        return vbi_fail(VB_EINVAL, "argument", "%s was given a NULL argument", call);
    if (ctx->forks != vbi_forks)
        return vbi_fail(VB_EINVAL, "fork",
                        "%s was called in a child on a context from before fork(); that stays the "
                        "parent's, so open another",
                        call);
    return 0;
}

static int read_numbers(const vb_options *options, struct vbi_tuning *tuning)
{
    *tuning = (struct vbi_tuning){.timeout_ms = options->timeout_ms,
                                  .spin_us = options->spin_us,
                                  .zero_copy_bytes = options->zero_copy_bytes,
                                  .stripe_bytes = options->stripe_bytes,
                                  .intake_bytes =
                                      options->intake_bytes ? options->intake_bytes : INTAKE_BYTES};
    const struct {
        uint32_t *value;
        const char *variable;
        uint32_t min, max, fallback;
    } numbers[] = {
        {&tuning->timeout_ms, "VERBENA_TIMEOUT_MS", TIMEOUT_MIN_MS, TIMEOUT_MAX_MS, TIMEOUT_MS},
        {&tuning->spin_us, "VERBENA_SPIN_US", 0, UINT32_MAX, SPIN_US},
        {&tuning->zero_copy_bytes, "VERBENA_ZERO_COPY_BYTES", 256, UINT32_MAX, ZERO_COPY_BYTES},
        {&tuning->stripe_bytes, "VERBENA_STRIPE_BYTES", STRIPE_MIN_BYTES, STRIPE_MAX_BYTES,
         STRIPE_BYTES},
    };
    int rc = 0;
    for (size_t i = 0; i < VBI_COUNT(numbers) && rc == 0; i++)
        rc = vbi_setting_number(numbers[i].value, numbers[i].variable, numbers[i].min,
                                numbers[i].max, numbers[i].fallback);
    return rc;
}

static int read_settings(const vb_options *options, struct vbi_tuning *tuning,
                         struct vbi_methods *methods)
{
    const char *queues = vbi_setting(options->queues, "VERBENA_QUEUES");
    int rc = read_numbers(options, tuning);
    if (rc == 0 && queues)
        rc = vbi_queues_parse(queues, &tuning->queues);
    if (rc < 0)
        return rc;
    tuning->queues_are_default = !queues;
    bool has_xrc_queues = queues && tuning->queues.at[0].kind == 'X';
    rc = vbi_methods_narrow(methods, vbi_setting(options->methods, "VERBENA_METHODS"),
                            has_xrc_queues);
    if (rc == 0 && methods->wants_xrc && queues && !has_xrc_queues)
        return vbi_fail(
            VB_EINVAL, "methods",
            "xoob is oob with X queues, but the queues are '%.80s'; use oob, or X queues", queues);
    return rc;
}

static int open_domain(const vb_options *options, const vb_host *host, const char *ports,
                       struct vbi_domain **domain)
{
    int rc = ports && host->devices ? vbi_selector_check(ports, host) : 0;
    if (rc == 0 && options->share)
        rc = vbi_ctx_check(options->share, "vb_open()");
    if (rc < 0 || !options->share)
        return rc < 0 ? rc : vbi_domain_open(host, ports, domain);
    *domain = vbi_domain_hold(options->share->engine.domain);
    return 0;
}

/* Takes over @host and @domain. */
static int start(vb_ctx *ctx, const vb_host *host, struct vbi_domain *domain, const char *ports,
                 struct vbi_tuning *tuning, const struct vbi_methods *methods)
{
    /* Half of the memlock that is left, so that the program and further contexts have room too. */
    size_t budget = vbi_memlock_room() / 2 / VBI_CLAMP(domain->device_count, 1, CARDS_IN_USE);
    if (tuning->queues_are_default)
        vbi_queues_default_shared(&tuning->queues, methods->wants_xrc ? 'X' : 'S', budget);
    ctx->forks = vbi_forks;
    vbi_list_init(&ctx->members);
    vbi_list_init(&ctx->unreported);
    vbi_list_init(&ctx->closed);
    int rc = vbi_engine_open(&ctx->engine, domain, tuning, &vbi_endpoint_hooks);
    if (rc < 0)
        vb_host_free(host);
    else if ((rc = vbi_agent_open(&ctx->agent, &ctx->engine, host, ports, methods)) < 0)
        vbi_agent_close(&ctx->agent);
    if (rc < 0)
        vbi_engine_close(&ctx->engine);
    return rc;
}

int vb_open(const vb_options *given, vb_ctx **out)
{
    if (!out)
        return vbi_null_argument("vb_open()");
    *out = NULL;
    vb_options options;
    struct vbi_tuning tuning;
    struct vbi_methods methods = {0};
    const vb_host *host = NULL;
    struct vbi_domain *domain = NULL;
    int rc = VBI_READ_OPTIONS(&options, given, 0, vb_options);
    const char *ports = vbi_setting(options.ports, "VERBENA_PORTS");
    if (rc == 0)
        rc = read_settings(&options, &tuning, &methods);
    if (rc == 0)
        rc = vb_discover(&host);
    if (rc == 0)
        rc = open_domain(&options, host, ports, &domain);
    vb_ctx *ctx = rc == 0 ? calloc(1, sizeof *ctx) : NULL;
    if (!ctx) {
        vbi_domain_drop(domain);
        vb_host_free(host);
        return rc < 0 ? rc : vbi_no_memory();
    }
    rc = start(ctx, host, domain, ports, &tuning, &methods);
    if (rc < 0)
        free(ctx);
    else
        *out = ctx;
    return rc;
}

int vbi_ctx_terms(vb_ctx *ctx, const vb_ep_options *options, struct vbi_terms *terms)
{
    if (options->data_len > VB_DATA_MAX || (options->data_len && !options->data))
        return vbi_fail(
            VB_EINVAL, "argument",
            "private data can be at most %d bytes, at a pointer that is not NULL; %u were given",
            VB_DATA_MAX, options->data_len);
    *terms = (struct vbi_terms){
        .methods = ctx->agent.methods,
        .ports = options->ports && *options->ports ? (char *)options->ports : NULL,
        .max_message = options->max_message ? options->max_message : VB_MESSAGE_MAX,
        .data_len = options->data_len};
    if (options->data_len)
        memcpy(terms->data, options->data, options->data_len);
    bool has_xrc = vbi_xrc_domain_id(&ctx->engine);
    int rc = vbi_methods_narrow(
        &terms->methods, options->methods && *options->methods ? options->methods : NULL, has_xrc);
    if (rc == 0 && terms->methods.wants_xrc && !has_xrc)
        return vbi_fail(VB_EINVAL, "methods",
                        "xoob needs X queues, which are the context's; name it in vb_options");
    if (rc < 0 || !terms->ports)
        return rc;
    vbi_ctx_lock(ctx);
    rc = vbi_selector_check(terms->ports, ctx->agent.host);
    vbi_ctx_unlock(ctx);
    return rc;
}

void vbi_ctx_forget_closed(vb_ctx *ctx)
{
    for (vb_ep *ep; (ep = VBI_TAKE(&ctx->closed, vb_ep, node));)
        vbi_conn_drop(&ep->conn);
}

static void deliver(vb_ctx *ctx)
{
    /* Peers that have closed already need no answer. */
    vbi_engine_drain(&ctx->engine);
    vbi_progress_fully(&ctx->engine);
    ctx->is_closing = true;
    ctx->close_by = vbi_now() + ctx->agent.timeout_ns;
    VBI_EACH (conn, &ctx->engine.conns, struct vbi_conn, node)
        vbi_ep_begin_closing(vbi_ep_of(conn), ctx->close_by);
    struct vbi_wait wait = {0};
    while (ctx->engine.unended_conns)
        vbi_wait(&ctx->engine, &wait);
    vbi_engine_settle(&ctx->engine);
}

static bool has_unread_close(const struct vbi_conn *conn)
{
    VBI_EACH (op, &conn->events.done, struct vbi_op, node) {
        if (op->kind == VBI_OP_NOTICE && op->event == VB_EV_DONE)
            return true;
    }
    return false;
}

/* Only the outcome of vb_ep_close() settles an endpoint's account. No other call or event does. */
static void find_loss(vb_ctx *ctx, struct vbi_error *loss)
{
    VBI_EACH (conn, &ctx->engine.conns, struct vbi_conn, node) {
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
    int rc = vbi_ctx_check(ctx, "vb_close()");
    if (rc < 0)
        return rc;
    VBI_EACH_SAFE (member, &ctx->members, struct vbi_member, node) {
        if (member->begin_closing)
            member->begin_closing(member);
    }
    deliver(ctx);
    vbi_agent_stop(&ctx->agent);
    vbi_progress_fully(&ctx->engine);

    struct vbi_error loss = {0};
    find_loss(ctx, &loss);
    vbi_events_discard(&ctx->engine);
    VBI_EACH_SAFE (conn, &ctx->engine.conns, struct vbi_conn, node)
        vbi_ep_release(vbi_ep_of(conn));
    vbi_ctx_forget_closed(ctx);
    vbi_engine_empty(&ctx->engine);
    for (struct vbi_member *member; (member = VBI_TAKE(&ctx->members, struct vbi_member, node));)
        if (member->close)
            member->close(member);
    vbi_agent_close(&ctx->agent);
    vbi_engine_close(&ctx->engine);
    free(ctx);
    rc = loss.code ? vbi_error_raise(&loss) : 0;
    vbi_error_clear(&loss);
    return rc;
}
