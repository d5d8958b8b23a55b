#include "group/group.h"

#include "base/settings.h"
#include "connect/listen.h"
#include "protocol/close.h"
#include "protocol/tagged.h"

/* The last slot is the hidden endpoint with which a rank dials itself. */
static int make_ep(vb_group *group, int slot)
{
    vb_ctx *ctx = group->ctx;
    struct vbi_session *session;
    vb_ep *ep = NULL;
    VBI_TRY(group->tags ? 0 : vbi_tag_group_create(group->rank, &group->tags));
    vbi_ctx_lock(ctx);
    int rc = vbi_service_session(group->service, (uint32_t)slot, &session);
    if (rc == 0)
        rc = vbi_ep_create(ctx, sizeof *ep, &ep);
    if (ep)
        vbi_ep_attach(ep, session);
    vbi_ctx_unlock(ctx);
    if (!ep)
        return vbi_negative(rc);
    ep->group = group;
    if (slot < group->size)
        vbi_tag_group_add(group->tags, &ep->conn);
    if (group->depth)
        ep->conn.events.depth = group->depth;
    vbi_ep_show(ep);
    group->eps[slot] = ep;
    if (session->was_unclaimed)
        vbi_conn_end(
            &ep->conn,
            vbi_fail(VB_ELIMIT, "memory", "out of memory when %s connected", ep->conn.peer), NULL);
    return 0;
}

int vbi_group_ep(vb_group *group, int rank, vb_ep **out)
{
    vb_ep **eps = group->eps;
    bool is_new_self = !eps[rank] && rank == group->rank;
    VBI_TRY(is_new_self && !eps[group->size] ? make_ep(group, group->size) : 0);
    VBI_TRY(eps[rank] ? 0 : make_ep(group, rank));
    if (is_new_self) {
        vb_ep *sender = eps[rank]->sender = eps[group->size];
        sender->receiver = sender->held_receiver = sender->conn.events.ep = eps[rank];
        eps[rank]->conn.refs++;
        eps[rank]->conn.sends_elsewhere = true;
        sender->conn.sends_for = &eps[rank]->conn;
        sender->conn.events.has_told_end = true; /* The receiver reports the end. */
    }
    *out = eps[rank];
    return 0;
}

int vbi_group_fail_closed(const char *call)
{
    return vbi_fail(VB_ECANCELED, "closed",
                    "%s ended because its group was freed, or its context closed", call);
}

void vbi_group_drop(vb_group *group)
{
    if (--group->refs)
        return;
    vbi_error_clear(&group->trace.detail);
    vbi_error_clear(&group->trace.worded);
    free(group->trace.partners);
    free(group->queue);
    free(group->placement);
    free(group->job_ranks);
    vbi_tag_group_drop(group->tags);
    free(group->eps);
    free(group);
}

int vb_group_rank(const vb_group *group)
{
    return group ? group->rank : vbi_null_argument("vb_group_rank()");
}

int vb_group_size(const vb_group *group)
{
    return group ? group->size : vbi_null_argument("vb_group_size()");
}

int vb_group_ep(vb_group *group, int rank, vb_ep **ep)
{
    if (!group || !ep)
        return vbi_null_argument("vb_group_ep()");
    *ep = NULL;
    VBI_ENTER(group->ctx, "vb_group_ep()");
    if (group->is_closing)
        return vbi_group_fail_closed("vb_group_ep()");
    if (rank < 0 || rank >= group->size)
        return vbi_fail(VB_EINVAL, "job-rank", "there is no rank %d; the group has ranks 0 to %d",
                        rank, group->size - 1);
    return vbi_group_ep(group, rank, ep);
}
