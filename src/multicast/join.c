#include "multicast/join.h"

#include "base/settings.h"
#include "multicast/renewal.h"
#include "multicast/traffic.h"
#include "protocol/progress.h"

enum {

    KNOWN_FLAGS = VB_MULTICAST_SEND_ONLY | VB_MULTICAST_NO_LOOP | VB_MULTICAST_IPOIB,
};

static void begin_leaving(vb_ep *ep)
{
    struct vbi_membership *membership = vbi_membership_of(ep);
    if (ep->is_aborted || vbi_ud_is_idle(membership->ud))
        return;
    vbi_op_init(&membership->last_flush, VBI_OP_FLUSH);
    vbi_conn_submit(&ep->conn, &membership->last_flush);
    vbi_renewal_close_soon(membership);
}

static void leave(vb_ep *ep)
{
    struct vbi_membership *membership = vbi_membership_of(ep);
    vbi_renewal_stop(membership);
    vbi_ud_close(membership->ud);
    vbi_ud_address_drop(membership->group);
    vbi_join_close(&membership->join);
    free(membership->port.host_gids);
}

static const struct vbi_ep_kind membership_kind = {vbi_traffic_submit, begin_leaving, leave};

int vbi_membership_read_options(const char *call, vb_ctx *ctx, const char *group,
                                const vb_multicast_options *given, vb_multicast_options *options)
{
    VBI_TRY(vbi_ctx_check(group ? ctx : NULL, call));
    VBI_TRY(VBI_READ_OPTIONS(options, given, KNOWN_FLAGS, vb_multicast_options));
    if (options->hear > VB_HEAR_OTHER_HOSTS)
        return vbi_fail(VB_EINVAL, "options", "hear is %u, which is none of VB_HEAR_...",
                        options->hear);
    if (!ctx->agent.iface)
        return vbi_fail(VB_ENOTSUP, "no-multicast",
                        "multicast needs RDMA, and %s; use vb_broadcast() in a group",
                        ctx->agent.transports & VBI_NO_CARD
                            ? "this host has no RDMA card"
                            : "this context leaves it out (VERBENA_TRANSPORTS)");
    return 0;
}

static int join(struct vbi_membership *membership, const char *group, bool blocks_loopback)
{
    vb_ctx *ctx = membership->ep.ctx;
    const vb_multicast_options *options = &membership->options;
    int64_t timeout_ns = options->timeout_ms ? options->timeout_ms * VBI_MS : ctx->agent.timeout_ns;
    const char *selectors[] = {ctx->agent.ports,
                               options->ports && *options->ports ? options->ports : NULL};
    struct vbi_join *join = &membership->join;
    *join = (struct vbi_join){.name = membership->ep.conn.peer,
                              .is_send_only = options->flags & VB_MULTICAST_SEND_ONLY,
                              .is_ipoib = options->flags & VB_MULTICAST_IPOIB};
    VBI_SHOW_CALL(ctx, "vb_multicast_join()");
    vbi_interruptible_begin(&ctx->worker.interrupt, ctx->worker.stop_check);
    vbi_ctx_step_out(ctx); /* The subnet manager may be slow. */
    int rc = vbi_multicast_locate(ctx->worker.domain, group, selectors, join, &membership->port);
    if (rc == 0)
        rc = vbi_is_interrupted() ? VB_EINTR : vbi_join_open(join, vbi_now() + timeout_ns);
    rc = vbi_interruptible_end(rc, "vb_multicast_join()");
    vbi_ctx_step_in(ctx);
    membership->ep.kind = &membership_kind; /* Only now may vb_close() touch the join. */
    if (membership->ep.has_ended)
        leave(&membership->ep);
    VBI_TRY(rc < 0 ? rc : vbi_ctx_check_open(ctx, "vb_multicast_join()"));
    /* If the subnet manager chose the group, asking the same again would make another. */
    if (membership->port.is_infiniband)
        vbi_join_set_mgid(join, join->grant.path.peer_gid);
    VBI_TRY(vbi_traffic_open(membership, blocks_loopback));
    VBI_TRY(vbi_join_source_gid(join, membership->info.gid));
    return vbi_renewal_start(membership);
}

int vbi_membership_join(vb_ctx *ctx, const char *group, const vb_multicast_options *options,
                        bool blocks_loopback, vb_ep **out)
{
    vb_ep *ep;
    VBI_TRY(vbi_ep_create(ctx, sizeof(struct vbi_membership), &ep));
    struct vbi_membership *membership = vbi_membership_of(ep);
    membership->options = *options;
    ep->conn.events.user = options->user;
    ep->conn.is_multicast = true;
    if (options->depth)
        ep->conn.events.depth = options->depth;
    snprintf(ep->conn.peer, sizeof ep->conn.peer, "group %s", group);
    int rc = join(membership, group, blocks_loopback);
    if (rc < 0) {
        vbi_ep_abort(ep, VBI_WHY_GONE, "");
        return rc;
    }
    vbi_ep_show(ep);
    *out = ep;
    return 0;
}

int vb_multicast_join(vb_ctx *ctx, const char *group, const vb_multicast_options *given, vb_ep **ep)
{
    if (!ep)
        return vbi_null_argument("vb_multicast_join()");
    *ep = NULL;
    vb_multicast_options options;
    VBI_TRY(vbi_membership_read_options("vb_multicast_join()", ctx, group, given, &options));
    VBI_ENTER(ctx, "vb_multicast_join()");
    return vbi_membership_join(ctx, group, &options, false, ep);
}

int vb_multicast_query(vb_ep *ep, const vb_multicast_info **info)
{
    if (!ep || !info)
        return vbi_null_argument("vb_multicast_query()");
    VBI_ENTER_EP(ep, "vb_multicast_query()");
    if (ep->kind != &membership_kind)
        return vbi_fail(VB_EINVAL, "argument", "the endpoint of %s is no multicast membership",
                        ep->conn.peer);
    struct vbi_ep_answers *answers = vbi_ep_answers(ep);
    if (!answers || (!answers->membership && !(answers->membership = malloc(sizeof **info))))
        return vbi_no_memory();
    *answers->membership = vbi_membership_of(ep)->info;
    *info = answers->membership;
    return 0;
}
