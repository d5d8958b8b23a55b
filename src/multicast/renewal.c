#include "multicast/renewal.h"

#include "base/log.h"
#include "multicast/traffic.h"
#include "protocol/close.h"

#define RETRY_GAP_MIN_NS (20 * VBI_MS)
#define RETRY_GAP_MAX_NS (1000 * VBI_MS)

static struct vbi_loop *loop_of(struct vbi_membership *membership)
{
    return &membership->ep.ctx->agent.loop;
}

static void tell(struct vbi_membership *membership)
{
    membership->has_news = true;
    vbi_worker_signal(membership->ep.conn.worker);
}

static void tell_failure(struct vbi_membership *membership, int code)
{
    vbi_error_save(&membership->failure, code);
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
    if (vbi_join_ask(&membership->join) < 0)
        retry_later(membership);
}

/* A grant names its source by GID index, and rdma_cm does not tell when a RoCE address moves. */
static void on_port_change(struct vbi_port_watch *watch)
{
    struct vbi_membership *membership = VBI_OWNER(watch, struct vbi_membership, port_watch);
    uint8_t gid[16];
    if (!membership->port.is_infiniband && !membership->join.device->has_failed &&
        (vbi_join_source_gid(&membership->join, gid) < 0 ||
         memcmp(gid, membership->info.gid, sizeof gid) != 0))
        vbi_timer_set(loop_of(membership), &membership->retry, vbi_now());
}

static void on_join_news(struct vbi_watch *watch)
{
    struct vbi_membership *membership = VBI_OWNER(watch, struct vbi_membership, watch);
    switch (vbi_join_read(&membership->join)) {
    case VBI_GRANT_GIVEN:
        membership->retry_gap_ns = 0;
        membership->has_new_grant = true;
        tell(membership);
        break;
    case VBI_GRANT_LAPSED:
        retry_later(membership);
        break;
    case VBI_GRANT_VOID:
        tell_failure(membership, VB_ENODEV);
        break;
    case VBI_GRANT_AWAITED:
        break;
    }
}

static void on_close_deadline(struct vbi_timer *timer)
{
    struct vbi_membership *membership = VBI_OWNER(timer, struct vbi_membership, close_deadline);
    tell_failure(membership,
                 vbi_fail(VB_ETIMEDOUT, "timeout", "%s did not send the last packets for %s",
                          membership->join.device->name, membership->join.name));
}

/* This runs in the data path. */
static void on_signal(struct vbi_member *member)
{
    struct vbi_membership *membership = VBI_OWNER(member, struct vbi_membership, member);
    if (!atomic_exchange(&membership->has_news, false))
        return;
    vbi_ctx_lock(membership->ep.ctx);
    struct vbi_grant grant = membership->join.grant;
    bool has_new_grant = membership->has_new_grant;
    int rc = membership->failure.code ? vbi_error_raise(&membership->failure) : 0;
    membership->has_new_grant = false;
    vbi_ctx_unlock(membership->ep.ctx);

    if (rc == 0 && has_new_grant) {
        membership->info.rejoins++;
        rc = vbi_traffic_follow(membership, &grant);
    }
    if (rc < 0)
        vbi_conn_end(&membership->ep.conn, rc, NULL);
}

int vbi_renewal_start(struct vbi_membership *membership)
{
    vb_ctx *ctx = membership->ep.ctx;
    membership->member.on_signal = on_signal;
    membership->watch = (struct vbi_watch){membership->join.fd, on_join_news};
    membership->port_watch.changed = on_port_change;
    membership->retry.fire = on_retry;
    membership->close_deadline.fire = on_close_deadline;
    vbi_append(&ctx->members, &membership->member.node);
    vbi_ctx_lock(ctx);
    vbi_append(&ctx->agent.port_watches, &membership->port_watch.node);
    int rc = vbi_watch(loop_of(membership), &membership->watch, EPOLLIN);
    vbi_ctx_unlock(ctx);
    return rc;
}

void vbi_renewal_close_soon(struct vbi_membership *membership)
{
    vb_ctx *ctx = membership->ep.ctx;
    vbi_ctx_lock(ctx);
    vbi_timer_set(loop_of(membership), &membership->close_deadline,
                  vbi_now() + ctx->agent.timeout_ns);
    vbi_ctx_unlock(ctx);
}

void vbi_renewal_stop(struct vbi_membership *membership)
{
    struct vbi_loop *loop = loop_of(membership);
    vbi_unlist(&membership->member.node);
    vbi_loop_enter(loop);
    vbi_unwatch(loop, &membership->watch);
    vbi_unlist(&membership->port_watch.node);
    vbi_timer_cancel(loop, &membership->retry);
    vbi_timer_cancel(loop, &membership->close_deadline);
    vbi_loop_leave(loop);
    vbi_error_clear(&membership->failure);
}
