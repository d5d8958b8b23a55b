/* The private thread's share of a membership: it joins again when the network has forgotten it. */
#include "multicast/membership.h"

#include "base/log.h"

#include <string.h>

#define RETRY_GAP_MIN_NS (20 * VBI_MS)
#define RETRY_GAP_MAX_NS (1000 * VBI_MS)

static struct vbi_loop *loop_of(struct vbi_membership *membership)
{
    return &membership->ep.ctx->agent.loop;
}

static void tell(struct vbi_membership *membership)
{
    membership->has_tidings = true;
    vbi_engine_signal(membership->ep.conn.engine);
}

static void tell_failure(struct vbi_membership *membership, int code)
{
    vbi_error_save(&membership->tidings.failure, code);
    tell(membership);
}

/* All members of a subnet lapse at once, and must not all ask at once. */
static void retry_later(struct vbi_membership *membership)
{
    struct vbi_loop *loop = loop_of(membership);
    vbi_log("%s; trying again", vb_error());
    membership->retry_gap_ns =
        VBI_CLAMP(2 * membership->retry_gap_ns, RETRY_GAP_MIN_NS, RETRY_GAP_MAX_NS);
    vbi_timer_set(loop, &membership->retry, vbi_now() + vbi_jitter(loop, membership->retry_gap_ns));
}

static void on_retry(struct vbi_timer *timer)
{
    struct vbi_membership *membership = VBI_OWNER(timer, struct vbi_membership, retry);
    if (vbi_ticket_ask(&membership->ticket, &membership->place) < 0)
        retry_later(membership);
}

/* A grant names its source by GID index, and rdma_cm does not tell when a RoCE address moves. */
static void on_port_change(struct vbi_port_watch *watch)
{
    struct vbi_membership *membership = VBI_OWNER(watch, struct vbi_membership, port_watch);
    const struct vbi_place *place = &membership->place;
    union ibv_gid gid;
    if (place->is_infiniband || place->device->has_failed)
        return;
    if (ibv_query_gid(place->device->context, place->port, membership->gid_index, &gid) ||
        memcmp(gid.raw, membership->info.gid, sizeof gid.raw) != 0)
        vbi_timer_set(loop_of(membership), &membership->retry, vbi_now());
}

static void on_ticket_news(struct vbi_watch *watch)
{
    struct vbi_membership *membership = VBI_OWNER(watch, struct vbi_membership, watch);
    switch (vbi_ticket_read(&membership->ticket, &membership->place, &membership->tidings.grant)) {
    case VBI_TICKET_GRANTED:
        membership->retry_gap_ns = 0;
        membership->gid_index = membership->tidings.grant.ah.grh.sgid_index;
        membership->tidings.has_grant = true;
        tell(membership);
        break;
    case VBI_TICKET_LAPSED:
        retry_later(membership);
        break;
    case VBI_TICKET_VOID:
        tell_failure(membership, VB_ENODEV);
        break;
    case VBI_TICKET_SILENT:
        break;
    }
}

static void on_close_deadline(struct vbi_timer *timer)
{
    struct vbi_membership *membership = VBI_OWNER(timer, struct vbi_membership, close_deadline);
    tell_failure(membership,
                 vbi_fail(VB_ETIMEDOUT, "timeout", "%s did not send the last packets for %s",
                          membership->place.device->name, membership->place.name));
}

/* On the data path. */
static void attend(struct vbi_member *member)
{
    struct vbi_membership *membership = VBI_OWNER(member, struct vbi_membership, member);
    if (!atomic_exchange(&membership->has_tidings, false))
        return;
    vbi_ctx_lock(membership->ep.ctx);
    struct vbi_tidings tidings = membership->tidings;
    membership->tidings = (struct vbi_tidings){0};
    vbi_ctx_unlock(membership->ep.ctx);

    int rc = tidings.failure.code ? vbi_error_raise(&tidings.failure) : 0;
    if (rc == 0 && tidings.has_grant) {
        membership->info.rejoins++;
        rc = vbi_tap_aim(&membership->tap, &tidings.grant);
    }
    if (rc < 0)
        vbi_conn_end(&membership->ep.conn, rc, NULL);
    vbi_error_clear(&tidings.failure);
}

int vbi_upkeep_start(struct vbi_membership *membership)
{
    vb_ctx *ctx = membership->ep.ctx;
    membership->member.attend = attend;
    membership->watch = (struct vbi_watch){membership->ticket.channel->fd, on_ticket_news};
    membership->port_watch.changed = on_port_change;
    membership->gid_index = membership->tap.grant.ah.grh.sgid_index;
    membership->retry.fire = on_retry;
    membership->close_deadline.fire = on_close_deadline;
    vbi_append(&ctx->members, &membership->member.node);
    vbi_ctx_lock(ctx);
    vbi_append(&ctx->agent.port_watches, &membership->port_watch.node);
    int rc = vbi_watch(loop_of(membership), &membership->watch, EPOLLIN);
    vbi_ctx_unlock(ctx);
    return rc;
}

void vbi_upkeep_close_soon(struct vbi_membership *membership)
{
    vb_ctx *ctx = membership->ep.ctx;
    vbi_ctx_lock(ctx);
    vbi_timer_set(loop_of(membership), &membership->close_deadline,
                  vbi_now() + ctx->agent.timeout_ns);
    vbi_ctx_unlock(ctx);
}

void vbi_upkeep_stop(struct vbi_membership *membership)
{
    struct vbi_loop *loop = loop_of(membership);
    vbi_unlist(&membership->member.node);
    vbi_loop_enter(loop);
    vbi_unwatch(loop, &membership->watch);
    vbi_unlist(&membership->port_watch.node);
    vbi_timer_cancel(loop, &membership->retry);
    vbi_timer_cancel(loop, &membership->close_deadline);
    vbi_loop_leave(loop);
    vbi_error_clear(&membership->tidings.failure);
}
