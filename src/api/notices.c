#include "api/notices.h"

#include "api/listener.h"
#include "api/status.h"

#include "connect/ending.h"
#include "connect/keepalive.h"
#include "connect/lifecycle.h"
#include "connect/notice.h"
#include "protocol/atomic.h"
#include "protocol/close.h"
#include "protocol/outcome.h"
#include "protocol/rails.h"
#include "protocol/recovery.h"

static vb_ctx *ctx_of(struct vbi_worker *worker)
{
    return VBI_OWNER(worker, vb_ctx, worker);
}

/* NULL if nobody wants the session any more. */
static vb_ep *owner_of(vb_ctx *ctx, struct vbi_session *session)
{
    if (session->owner)
        return session->owner;
    vbi_ctx_lock(ctx);
    struct vbi_member *member = session->service ? session->service->owner : NULL;
    bool has_had_owner = session->end.bye && session->end.bye->flags & VBI_TELLS_EXPECTED;
    vbi_ctx_unlock(ctx);
    if (has_had_owner)
        return NULL; /* The session remains only to repeat its BYE. */
    vb_ep *ep = member ? member->claim(member, session) : NULL;
    if (!ep) {
        session->was_unclaimed = true;
        vbi_ctx_lock(ctx);
        vbi_session_leave_backlog(session);
        vbi_session_finish(session, VBI_WHY_GONE, member ? vb_error() : "it has closed", NULL);
        vbi_ctx_unlock(ctx);
    }
    return ep;
}

static void adopt(vb_ep *ep, const struct vbi_notice *notice)
{
    struct vbi_link *link = notice->link;
    if (!ep->was_connected && ep->conn.state != VBI_ENDED) {
        ep->was_connected = true;
        vbi_ctx_lock(ep->ctx);
        memcpy(ep->conn.peer, ep->session->name, sizeof ep->conn.peer);
        vbi_ctx_unlock(ep->ctx);
        if (ep->connect_notice)
            vbi_op_finish(ep->connect_notice, 0);
        ep->connect_notice = NULL;
    }
    if (link->is_main) {
        ep->transport = link->transport->id;
        ep->last_device = ep->transport == VBI_VERBS ? link->device : notice->described_card;
        ep->last_path = link->path;
        ep->last_queues = link->queues;
    }
    vbi_conn_adopt(&ep->conn, link);
}

static void lose(struct vbi_conn *conn, uint64_t name)
{
    vbi_conn_blame_requests(conn); /* The peer's card may have failed the link for one of them. */
    for (unsigned i = 0; i < conn->rail_count; i++)
        if (conn->rails[i]->link->name == name)
            vbi_rail_lose(conn->rails[i]);
}

static void handle_notice(vb_ep *ep, const struct vbi_notice *notice)
{
    const struct vbi_session *session = notice->session;
    /* First receive what the peer sent before it went, which may be an orderly close. */
    if (notice->kind == VBI_NOTICE_LOST || notice->kind == VBI_NOTICE_END)
        vbi_worker_poll(&ep->ctx->worker, VBI_DRAIN_ALL);
    if (notice->kind == VBI_NOTICE_END && ep->conn.state != VBI_ENDED)
        ep->has_received_bye = session->end.knows_expected;
    if (notice->kind == VBI_NOTICE_LINK)
        adopt(ep, notice);
    else if (notice->kind == VBI_NOTICE_DISCARD)
        vbi_conn_keep_unproven(&ep->conn, notice->link);
    else if (notice->kind == VBI_NOTICE_LOST)
        lose(&ep->conn, notice->wireup);
    else if (notice->kind == VBI_NOTICE_ATOMIC_CARD)
        vbi_atomic_on_card(&ep->conn, notice->card);
    else if (notice->kind == VBI_NOTICE_END)
        vbi_conn_end(&ep->conn, vbi_error_raise(&session->end.cause),
                     session->end.knows_expected ? &session->end.expected : NULL);
    if (ep->ctx->is_closing)
        vbi_ep_begin_closing(ep, ep->ctx->close_by);
}

static void on_signalled(struct vbi_worker *worker)
{
    vb_ctx *ctx = ctx_of(worker);
    for (struct vbi_notice *notice; (notice = vbi_notice_take(&ctx->agent));) {
        vb_ep *ep = notice->session ? owner_of(ctx, notice->session) : NULL;
        if (ep) {
            ep->conn.refs++;
            handle_notice(ep, notice);
            vbi_conn_drop(&ep->conn);
        } else if (notice->link) {
            vbi_link_discard(notice->link);
        }
        vbi_notice_free(&ctx->agent, notice);
    }
    VBI_EACH (member, &ctx->members, struct vbi_member, node) {
        if (member->on_signal)
            member->on_signal(member);
    }
}

static void on_link_lost(struct vbi_conn *conn, const struct vbi_link *link)
{
    vb_ep *ep = vbi_ep_of(conn);
    vbi_ctx_lock(ep->ctx);
    vbi_session_lose_rail(ep->session, link->name);
    vbi_ctx_unlock(ep->ctx);
}

static void on_wants_rails(struct vbi_conn *conn)
{
    vb_ep *ep = vbi_ep_of(conn);
    vbi_ctx_lock(ep->ctx);
    vbi_session_want_rails(ep->session);
    vbi_ctx_unlock(ep->ctx);
}

static int on_claim_atomics(struct vbi_conn *conn, uint64_t region, uint8_t card)
{
    vb_ep *ep = vbi_ep_of(conn);
    vbi_ctx_lock(ep->ctx);
    int rc = vbi_session_claim_atomics(ep->session, region, card);
    vbi_ctx_unlock(ep->ctx);
    return rc;
}

static void on_revoke(struct vbi_conn *conn)
{
    vbi_ep_revoke(vbi_ep_of(conn));
}

static void send_bye(vb_ep *ep)
{
    const struct vbi_conn *conn = &ep->conn;
    bool has_delivered = !conn->end.undelivered || conn->end.abort.code; /* The peer knows. */
    bool is_orderly = conn->end.cause.code == VB_ECLOSED ||
                      (conn->end.cause.code == VB_ECANCELED && has_delivered);
    vbi_ep_finish_session(ep, is_orderly ? VBI_WHY_CLOSED : VBI_WHY_GONE,
                          conn->end.cause.text ? conn->end.cause.text : "");
}

static void on_ended(struct vbi_conn *conn)
{
    vb_ep *ep = vbi_ep_of(conn);
    ep->has_ended = true;
    if (ep->kind)
        ep->kind->ended(ep);
    if (ep->session)
        send_bye(ep);
    if (ep->connect_notice)
        vbi_op_finish(ep->connect_notice, conn->end.cause.code);
    if (ep->close_notice)
        vbi_op_conclude(ep->close_notice, vbi_ep_close_result(ep));
    ep->connect_notice = ep->close_notice = NULL;
    if (ep->sender && ep->sender->conn.state == VBI_CONNECTING)
        vbi_conn_end(&ep->sender->conn, vbi_error_raise(&conn->end.cause), NULL);
    if (ep->receiver && ep->receiver->conn.state == VBI_CONNECTING && !ep->was_connected)
        vbi_conn_end(&ep->receiver->conn, vbi_error_raise(&conn->end.cause), NULL);
    if (ep->listener && !ep->was_connected)
        vbi_listener_drop(ep);
}

static void on_destroy(struct vbi_conn *conn)
{
    vb_ep *ep = vbi_ep_of(conn);
    if (ep->session) {
        ep->session->owner = NULL;
        vbi_ctx_lock(ep->ctx);
        ep->session->traffic = NULL;
        vbi_session_drop(ep->session);
        vbi_ctx_unlock(ep->ctx);
    }
    if (ep->held_listener)
        vbi_listener_let_go(ep->held_listener);
    if (ep->held_receiver)
        vbi_conn_drop(&ep->held_receiver->conn);
    vbi_ep_free(ep);
}

static int on_alerted(struct vbi_conn *conn, const uint8_t *alert)
{
    vb_ep *ep = vbi_ep_of(conn);
    struct vbi_member *group = (struct vbi_member *)ep->group; /* a group begins with a member */
    return group ? group->alerted(group, ep, alert)
                 : vbi_violation(conn, "it sent an alert, though it is in no group");
}

static bool has_events(struct vbi_worker *worker)
{
    return vbi_ctx_has_events(ctx_of(worker));
}

static void on_inspected(struct vbi_worker *worker)
{
    vbi_ctx_status_answer(ctx_of(worker), NULL);
}

const struct vbi_hooks vbi_endpoint_hooks = {.signalled = on_signalled,
                                             .link_lost = on_link_lost,
                                             .revoke = on_revoke,
                                             .wants_rails = on_wants_rails,
                                             .claim_atomics = on_claim_atomics,
                                             .ended = on_ended,
                                             .destroy = on_destroy,
                                             .alerted = on_alerted,
                                             .has_events = has_events,
                                             .inspected = on_inspected};
