/* Joining and leaving. */
#include "multicast/membership.h"

#include "base/settings.h"

#include <errno.h>
#include <stdio.h>

enum {
    DEFAULT_BUFFERS = 128,
    KNOWN_FLAGS = VB_MULTICAST_SEND_ONLY | VB_MULTICAST_NO_LOOP | VB_MULTICAST_IPOIB,
};

static void begin_leaving(vb_ep *ep)
{
    struct vbi_membership *membership = vbi_membership_of(ep);
    if (ep->is_aborted || vbi_tap_is_idle(&membership->tap))
        return;
    vbi_op_init(&membership->last_flush, VBI_OP_FLUSH);
    vbi_conn_submit(&ep->conn, &membership->last_flush);
    vbi_upkeep_close_soon(membership);
}

static void leave(vb_ep *ep)
{
    struct vbi_membership *membership = vbi_membership_of(ep);
    vbi_upkeep_stop(membership);
    vbi_tap_close(&membership->tap);
    vbi_ticket_close(&membership->ticket);
    vbi_place_free(&membership->place);
}

static const struct vbi_ep_kind membership_kind = {vbi_traffic_submit, begin_leaving, leave};

int vbi_membership_read_options(const char *call, vb_ctx *ctx, const char *group,
                                const vb_multicast_options *given, vb_multicast_options *options)
{
    int rc = vbi_ctx_check(group ? ctx : NULL, call);
    if (rc != 0)
        return vbi_negative(rc);
    rc = VBI_READ_OPTIONS(options, given, KNOWN_FLAGS, vb_multicast_options);
    if (rc == 0 && options->hear > VB_HEAR_OTHER_HOSTS)
        return vbi_fail(VB_EINVAL, "options", "hear is %u, which is none of VB_HEAR_...",
                        options->hear);
    return rc;
}

static int describe(struct vbi_membership *membership)
{
    const struct vbi_place *place = &membership->place;
    const struct vbi_tap *tap = &membership->tap;
    vb_multicast_info *info = &membership->info;
    union ibv_gid gid = {0};
    if (ibv_query_gid(place->device->context, place->port, tap->grant.ah.grh.sgid_index, &gid))
        return vbi_fail_errno(errno, "cannot read the GID of %s:%u", place->device->name,
                              place->port);
    *info = (vb_multicast_info){.device = place->device->name,
                                .port = place->port,
                                .mtu = place->mtu,
                                .qpn = tap->qp->qp_num,
                                .buffers = tap->plan.buffers};
    memcpy(info->gid, gid.raw, sizeof info->gid);
    memcpy(info->mgid, tap->grant.ah.grh.dgid.raw, sizeof info->mgid);
    return 0;
}

static int join(struct vbi_membership *membership, const char *group, bool blocks_loopback)
{
    vb_ctx *ctx = membership->ep.ctx;
    const vb_multicast_options *options = &membership->options;
    bool is_send_only = options->flags & VB_MULTICAST_SEND_ONLY;
    int64_t timeout_ns = options->timeout_ms ? options->timeout_ms * VBI_MS : ctx->agent.timeout_ns;
    const char *selectors[] = {ctx->agent.ports,
                               options->ports && *options->ports ? options->ports : NULL};
    struct vbi_tap_plan plan = {&membership->place, &vbi_traffic_events, 0, blocks_loopback};
    if (!is_send_only)
        plan.buffers = options->buffers ? options->buffers : DEFAULT_BUFFERS;
    struct vbi_grant grant;
    int rc = vbi_place_find(ctx->engine.domain, group, selectors,
                            options->flags & VB_MULTICAST_IPOIB, &membership->place);
    if (rc == 0)
        rc = vbi_ticket_open(&membership->ticket, &membership->place, is_send_only,
                             vbi_now() + timeout_ns, &grant);
    if (rc == 0)
        rc = vbi_tap_open(&membership->tap, &ctx->engine, &plan, &grant);
    if (rc == 0)
        rc = describe(membership);
    membership->ep.conn.sole_cq = membership->tap.cq;
    return rc < 0 ? rc : vbi_upkeep_start(membership);
}

int vbi_membership_join(vb_ctx *ctx, const char *group, const vb_multicast_options *options,
                        bool blocks_loopback, vb_ep **out)
{
    vb_ep *ep;
    int rc = vbi_ep_create(ctx, sizeof(struct vbi_membership), &ep);
    if (rc < 0)
        return rc;
    struct vbi_membership *membership = vbi_membership_of(ep);
    membership->options = *options;
    ep->kind = &membership_kind;
    ep->conn.user = options->user;
    ep->conn.has_sources = true;
    if (options->depth)
        ep->conn.depth = options->depth;
    rc = join(membership, group, blocks_loopback);
    if (rc < 0) {
        vbi_membership_discard(ep);
        return rc;
    }
    snprintf(ep->conn.peer, sizeof ep->conn.peer, "%s", membership->place.name);
    vbi_ep_show(ep);
    *out = ep;
    return 0;
}

void vbi_membership_discard(vb_ep *ep)
{
    vbi_ep_abort(ep, VBI_WHY_GONE, "");
}

int vb_multicast_join(vb_ctx *ctx, const char *group, const vb_multicast_options *given, vb_ep **ep)
{
    if (!ep)
        return vbi_null_argument("vb_multicast_join()");
    *ep = NULL;
    vb_multicast_options options;
    int rc = vbi_membership_read_options("vb_multicast_join()", ctx, group, given, &options);
    return rc < 0 ? rc : vbi_membership_join(ctx, group, &options, false, ep);
}

int vb_multicast_query(vb_ep *ep, const vb_multicast_info **info)
{
    if (!ep || !info)
        return vbi_null_argument("vb_multicast_query()");
    int rc = vbi_ep_check(ep, "vb_multicast_query()");
    if (rc < 0)
        return rc;
    if (ep->kind != &membership_kind)
        return vbi_fail(VB_EINVAL, "argument", "the endpoint of %s is no multicast membership",
                        ep->conn.peer);
    struct vbi_membership *membership = vbi_membership_of(ep);
    const struct ibv_ah_attr *route = &membership->tap.grant.ah;
    membership->info.mlid = membership->place.is_infiniband ? route->dlid : 0;
    membership->info.service_level = route->sl;
    *info = &membership->info;
    return 0;
}
