#include "group/lifecycle.h"

#include "connect/ending.h"
#include "connect/listen.h"
#include "group/failure_trace.h"
#include "group/queue.h"
#include "protocol/close.h"
#include "protocol/wait.h"

static vb_group *group_of(struct vbi_member *member)
{
    return VBI_OWNER(member, vb_group, member);
}

static vb_ep *claim(struct vbi_member *member, struct vbi_session *session)
{
    vb_ep *ep;
    return vbi_group_ep(group_of(member), session->rank, &ep) < 0 ? NULL : ep;
}

static int on_alert(struct vbi_member *member, vb_ep *ep, const uint8_t *alert)
{
    vb_group *group = group_of(member);
    if (group->queue)
        vbi_queue_wake(group->queue);
    return vbi_trace_on_alert(group, ep->conn.rank, alert);
}

/* Open calls fail as after any verdict, which also tells the ranks that wait for this one. */
static void begin_closing(struct vbi_member *member)
{
    vb_group *group = group_of(member);
    group->is_closing = true;
    if (!group->queue || vbi_queue_is_idle(group->queue))
        return;
    vbi_trace_blame(group, VBI_FAULT_LEFT, group->rank);
    if (!group->trace.has_spread) {
        vbi_trace_spread(group);
        group->queue->linger_until = vbi_now() + VBI_LINGER_NS;
    }
    vbi_queue_wake(group->queue);
}

/* Its endpoints and its service are closed by now. */
static void end_closing(struct vbi_member *member)
{
    vb_group *group = group_of(member);
    if (group->queue)
        vbi_queue_close(group->queue);
    vbi_group_drop(group);
}

int vbi_group_create(vb_ctx *ctx, uint32_t depth, vb_group **out)
{
    vb_group *group = *out = malloc(sizeof *group);
    if (!group)
        return vbi_no_memory();
    *group = (vb_group){.member = {.claim = claim,
                                   .alerted = on_alert,
                                   .begin_closing = begin_closing,
                                   .close = end_closing},
                        .ctx = ctx,
                        .refs = 1,
                        .depth = depth};
    vbi_append(&ctx->members, &group->member.node);
    return 0;
}

int vbi_group_set_ranks(vb_group *group, int rank, int size)
{
    if (!(group->eps = calloc((size_t)size + 1, sizeof *group->eps)))
        return vbi_no_memory();
    group->rank = rank;
    group->size = size;
    return 0;
}

#define EACH_EP(ep, group)                                                                  \
    for (vb_ep **slot_ = (group)->eps, *ep; slot_ && slot_ <= (group)->eps + (group)->size; \
         slot_++)                                                                           \
        if ((ep = *slot_))

/* An endpoint outlasts its group while a blocked call, an event or a lent message refers to it. */
static void release_eps(vb_group *group)
{
    EACH_EP(ep, group)
    {
        ep->conn.refs++;
        if (ep->conn.state != VBI_ENDED)
            vbi_ep_abort(ep, VBI_WHY_GONE, "it gave the group up");
    }
    vbi_worker_settle(&group->ctx->worker);
    EACH_EP(ep, group)
    vbi_ep_release(ep);
    EACH_EP(ep, group)
    {
        ep->group = NULL;
        ep->sender = ep->receiver = NULL;
        ep->conn.sends_for = NULL;
        vbi_conn_drop(&ep->conn);
    }
}

/* The service goes first, so that no rank can connect anew. */
void vbi_group_discard(vb_group *group)
{
    struct vbi_last_error outcome;
    vbi_error_set_aside(&outcome);
    vbi_ctx_lock(group->ctx);
    if (group->service)
        vbi_service_close(group->service);
    vbi_ctx_unlock(group->ctx);
    release_eps(group);
    vbi_unlist(&group->member.node);
    end_closing(&group->member);
    vbi_error_put_back(&outcome);
}

void vbi_group_discard_new_part(vb_group *group)
{
    vb_group *part = group->new_part;
    group->new_part = NULL;
    if (part)
        vbi_group_discard(part);
}

static bool is_idle(const struct vbi_wait *wait)
{
    return vbi_queue_is_idle(wait->subject);
}

static void end_calls(vb_group *group)
{
    begin_closing(&group->member);
    struct vbi_wait wait = {.name = "vb_group_free()",
                            .is_due = is_idle,
                            .subject = group->queue,
                            .ignores_interrupts = true};
    while (group->queue && !is_idle(&wait))
        vbi_wait(&group->ctx->worker, &wait);
}

static bool has_ended(const struct vbi_wait *wait)
{
    return ((const vb_ep *)wait->subject)->conn.state == VBI_ENDED;
}

static void end_eps(vb_group *group, int code)
{
    EACH_EP(ep, group)
    vbi_conn_end(&ep->conn, code, NULL);
}

/* False if there was none to wait for. Otherwise further ranks may have connected meanwhile. */
static bool close_eps(vb_group *group, int64_t deadline)
{
    bool has_waited = false;
    EACH_EP(ep, group)
    {
        ep->is_closed = true;
        ep->conn.events.ep = NULL;
        vbi_ep_begin_closing(ep, deadline);
    }
    EACH_EP(ep, group)
    {
        struct vbi_wait wait = {.name = "vb_group_free()",
                                .is_due = has_ended,
                                .subject = ep,
                                .takes_in = true,
                                .ignores_past_interrupts = true};
        for (; ep->is_closed && !has_ended(&wait); has_waited = true)
            if (vbi_wait(&group->ctx->worker, &wait) == VB_EINTR)
                end_eps(group, VB_EINTR);
    }
    return has_waited;
}

static bool has_blocked_call(const vb_group *group, const struct vbi_list *waits)
{
    VBI_EACH (wait, waits, struct vbi_wait, node) {
        if (wait->op && vbi_ep_of(wait->op->conn)->group == group)
            return true;
    }
    return false;
}

/* Their operations have ended, but name endpoints to which the calls have no reference. */
static void await_blocked_calls(vb_group *group)
{
    const struct vbi_waits *waits = &group->ctx->worker.waits;
    while (has_blocked_call(group, &waits->asleep) || has_blocked_call(group, &waits->asking)) {
        vbi_ctx_step_out(group->ctx);
        nanosleep(&(struct timespec){.tv_nsec = 100 * VBI_US}, NULL);
        vbi_ctx_step_in(group->ctx);
    }
}

static int deliver(vb_group *group)
{
    vb_ctx *ctx = group->ctx;
    /* Ranks that have closed already need no answer. */
    vbi_worker_poll(&ctx->worker, VBI_DRAIN_ALL);
    vbi_progress_fully(&ctx->worker);
    int64_t deadline = vbi_now() + ctx->agent.timeout_ns;
    while (close_eps(group, deadline))
        ;
    vbi_worker_settle(&ctx->worker);
    vbi_ctx_step_out(ctx);
    vbi_ctx_lock(ctx);
    vbi_sessions_await_byes(&ctx->agent, group->service);
    vbi_ctx_unlock(ctx);
    vbi_ctx_step_in(ctx);
    await_blocked_calls(group);
    EACH_EP(ep, group)
    VBI_TRY(vbi_ep_close_result(ep));
    return 0;
}

int vb_group_free(vb_group *group)
{
    if (!group)
        return 0;
    VBI_ENTER(group->ctx, "vb_group_free()");
    if (group->is_closing)
        return vbi_group_fail_closed("vb_group_free()");
    end_calls(group);
    vbi_group_discard_new_part(group);
    int rc = deliver(group);
    vbi_group_discard(group);
    return rc;
}
