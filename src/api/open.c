/* Opening a context, and closing it with all that it holds. */
#include "api/endpoint.h"
#include "api/notices.h"
#include "api/options.h"
#include "api/status.h"
#include "base/settings.h"
#include "connect/thread.h"
#include "discover/host.h"
#include "protocol/background.h"
#include "protocol/close.h"
#include "protocol/events.h"
#include "protocol/wait.h"
#include "transport/shm/shm.h"
#include "transport/tcp/tcp.h"
#include "transport/verbs/iface.h"

enum {
    FRAME_WITHOUT_CARDS = 32 * 1024
};

static int offer_to_omit_rdma(int rc)
{
    return vbi_fail(rc, vb_error_id(), "%s\nTo work without RDMA, set VERBENA_TRANSPORTS=shm,tcp",
                    vb_error());
}

/* Only a host with no card at all goes on without RDMA, and only if no port was asked for. */
static int find_host(struct vbi_options *options, const vb_host **host)
{
    const char *ports = options->in_force.ports;
    uint8_t *transports = &options->agent.transports;
    if (!(*transports & VBI_HAS_RDMA))
        return vbi_discover_network(host);
    VBI_TRY(vbi_discover_usable(ports, host));
    if ((*host)->devices)
        return vbi_selector_check(ports, *host);
    if (*transports == VBI_HAS_RDMA || options->in_force.share)
        return vbi_fail_no_port(ports, *host);
    int rc = vbi_confirm_no_card(*host);
    if (rc < 0)
        return offer_to_omit_rdma(rc);
    rc = vbi_selector_check(ports, *host);
    if (rc == VB_ENODEV)
        return vbi_fail(rc, "no-device",
                        "VERBENA_PORTS asks for '%.80s', but this host has no RDMA card, or its "
                        "driver is not loaded; to work without one, unset that or set "
                        "VERBENA_TRANSPORTS=shm,tcp",
                        ports);
    *transports = (*transports & ~VBI_HAS_RDMA) | VBI_NO_CARD;
    return rc;
}

static int open_cards(struct vbi_domain *domain, const vb_host *host, const char *ports)
{
    int rc = vbi_verbs_open_devices(domain, host, ports);
    return rc == VB_ENODEV && domain->has_host_access ? offer_to_omit_rdma(rc) : rc;
}

/* The keys of shm and tcp guard memory only if they cannot be guessed. */
static int check_entropy(unsigned transports)
{
    uint64_t sample;
    if (!(transports & (VBI_HAS_SHM | VBI_HAS_TCP)) || getentropy(&sample, sizeof sample) == 0)
        return 0;
    return vbi_fail(
        VB_ESYSTEM, "system",
        "shm and tcp need random numbers for their keys, and the kernel gives none: %s; "
        "allow the system call getrandom, or set VERBENA_TRANSPORTS=rdma",
        VBI_STRERROR(errno));
}

static int open_domain(const vb_options *options, unsigned transports, const vb_host *host,
                       struct vbi_domain **domain)
{
    if (options->share) {
        *domain = options->share->worker.domain;
        (*domain)->users++;
        return 0;
    }
    VBI_TRY(vbi_domain_create(domain));
    (*domain)->relaxed_ordering = options->relaxed_ordering == 1;
    (*domain)->strict_ordering = options->relaxed_ordering == VB_GIVEN(0);
    (*domain)->has_host_access = transports & (VBI_HAS_SHM | VBI_HAS_TCP);
    return transports & VBI_HAS_RDMA ? open_cards(*domain, host, options->ports) : 0;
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
    if (ctx->poll_fd >= 0) {
        vbi_fd_close(ctx->poll_fd);
        vbi_fd_close(ctx->worker.waits.watcher_fd);
    }
    free(ctx->options);
    free(ctx);
}

static int open_worker(struct vbi_worker *worker, struct vbi_domain *domain,
                       struct vbi_options *options)
{
    unsigned transports = options->agent.transports;
    struct vbi_queues *queues = &options->queues;
    bool has_rdma = transports & VBI_HAS_RDMA, are_default = !queues->count;
    if (has_rdma && are_default)
        vbi_verbs_default_queues(domain, options->agent.methods.wants_xrc, queues);
    options->tuning.largest_frame =
        has_rdma ? queues->at[queues->count - 1].size : FRAME_WITHOUT_CARDS;
    VBI_TRY(vbi_worker_open(worker, domain, &options->tuning, &vbi_endpoint_hooks));
    struct vbi_iface_terms terms = vbi_iface_terms(worker);
    if (has_rdma)
        VBI_TRY(vbi_verbs_open(domain, queues, are_default, &terms, &worker->ifaces[VBI_VERBS]));
    if (transports & VBI_HAS_SHM)
        VBI_TRY(vbi_shm_open(domain, &terms, &worker->ifaces[VBI_SHM]));
    if (transports & VBI_HAS_TCP)
        VBI_TRY(vbi_tcp_open(domain, &terms, options->tuning.timeout_ms * VBI_MS,
                             &worker->ifaces[VBI_TCP]));
    return 0;
}

static int start_threads(vb_ctx *ctx, const vb_host *host, const struct vbi_options *options)
{
    int rc = vbi_agent_open(&ctx->agent, &ctx->worker, host, &options->agent);
    if (rc == 0 &&
        ((rc = vbi_ctx_status_open(ctx)) < 0 || (rc = vbi_background_start(&ctx->worker)) < 0)) {
        vbi_ctx_status_close(ctx);
        vbi_agent_stop(&ctx->agent);
    }
    if (rc < 0)
        vbi_agent_close(&ctx->agent);
    return rc;
}

/* Takes over @host and @domain. */
static int start(vb_ctx *ctx, const vb_host *host, struct vbi_domain *domain,
                 struct vbi_options *options)
{
    ctx->forks = vbi_forks;
    VBI_LISTS_INIT(&ctx->members, &ctx->unreported, &ctx->shown_calls);
    ctx->poll_fd = -1;
    options->agent.ports = options->agent.transports & VBI_HAS_RDMA ? ctx->options->ports : NULL;
    int rc = open_worker(&ctx->worker, domain, options);
    if (rc < 0)
        vb_host_free(host);
    else
        rc = start_threads(ctx, host, options);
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
    VBI_TRY(check_entropy(options.agent.transports));
    VBI_TRY(vbi_thread_know());
    int rc = find_host(&options, &host);
    options.in_force.transports = vbi_transports_text(options.agent.transports);
    if (rc == 0)
        rc = open_domain(&options.in_force, options.agent.transports, host, &domain);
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

static void end_conns(vb_ctx *ctx, int code)
{
    VBI_EACH (conn, &ctx->worker.conns, struct vbi_conn, node)
        vbi_conn_end(conn, code, NULL);
}

static void deliver(vb_ctx *ctx)
{
    /* Peers that have closed already need no answer. */
    vbi_worker_poll(&ctx->worker, VBI_DRAIN_ALL);
    vbi_progress_fully(&ctx->worker);
    ctx->is_closing = true;
    ctx->worker.interrupt |= VBI_INTERRUPT_CLOSING;
    ctx->close_by = vbi_now() + ctx->agent.timeout_ns;
    VBI_EACH (conn, &ctx->worker.conns, struct vbi_conn, node)
        vbi_ep_begin_closing(vbi_ep_of(conn), ctx->close_by);
    struct vbi_wait wait = {
        .name = "vb_close()", .ignores_interrupts = true, .may_be_stopped = true};
    do {
        while (ctx->worker.unended_conns) {
            if (atomic_exchange(&ctx->worker.background.must_inspect, false))
                vbi_ctx_status_answer(ctx, &wait);
            if (vbi_wait(&ctx->worker, &wait) == VB_EINTR)
                end_conns(ctx, VB_EINTR);
        }
        vbi_waiters_dismiss(&ctx->worker);
        VBI_EACH (conn, &ctx->worker.conns, struct vbi_conn, node)
            vbi_ep_begin_closing(vbi_ep_of(conn), ctx->close_by);
    } while (ctx->worker.unended_conns);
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
    VBI_TRY(vbi_ctx_enter(ctx, "vb_close()"));
    vbi_waiters_forget_own(&ctx->worker);
    vbi_ctx_step_out(ctx);
    vbi_background_stop(&ctx->worker);
    vbi_ctx_step_in(ctx);
    VBI_EACH_SAFE (member, &ctx->members, struct vbi_member, node) {
        if (member->begin_closing)
            member->begin_closing(member);
    }
    deliver(ctx);
    vbi_ctx_status_close(ctx);
    vbi_agent_stop(&ctx->agent);
    vbi_progress_fully(&ctx->worker);

    struct vbi_error loss = {0};
    find_loss(ctx, &loss);
    vbi_events_discard(&ctx->worker);
    VBI_EACH_SAFE (conn, &ctx->worker.conns, struct vbi_conn, node)
        vbi_ep_release(vbi_ep_of(conn));
    vbi_worker_empty(&ctx->worker);
    for (struct vbi_member *member; (member = VBI_TAKE(&ctx->members, struct vbi_member, node));)
        if (member->close)
            member->close(member);
    vbi_agent_close(&ctx->agent);
    vbi_worker_leave(&ctx->worker);
    vbi_worker_close(&ctx->worker);
    free_context(ctx);
    return vbi_error_take(&loss);
}
