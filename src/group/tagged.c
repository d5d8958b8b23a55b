/*
 * Tagged messages by rank, and what becomes of receives from any rank as ranks come and go.
 *
 * Only a connection shows that a rank has gone. A rank that sends connects by itself, so the others
 * are dialled only while receives wait in vain, and then a few at a time. Rank 0, which so often
 * hands out the work, goes on until it has dialled all. Any other stops at a few while those stay,
 * or the idle ranks of a large job would connect each to each.
 */
#include "api/tagged.h"
#include "group/group.h"
#include "protocol/tagged.h"

#define OWN_MESSAGE_NS VBI_MS /* between looks for one that is under way */
enum {
    DIAL_SHARE = 40, /* of the timeout: how long receives wait in vain before each round */
    DIALS_AT_ONCE = 16,
    RANKS_WATCHED = 16
};

/* Two for each that has gone, since a call to such a rank may take seconds to fail. */
static bool has_more_to_dial(const vb_group *group)
{
    const struct vbi_tag_group *tags = group->tags;
    return tags->dialled < group->size - 1 &&
           (group->rank == 0 || tags->dialled < RANKS_WATCHED + 2 * (int)tags->gone);
}

static void dial_some(vb_group *group)
{
    struct vbi_tag_group *tags = group->tags;
    for (int dials = 0; dials < DIALS_AT_ONCE && has_more_to_dial(group); tags->dialled++) {
        vb_ep *ep;
        if (vbi_group_ep(group, (group->rank + 1 + tags->dialled) % group->size, &ep) < 0)
            return; /* The next round tries again. */
        if (ep->conn.state == VBI_CONNECTING) {
            vbi_ep_use(ep);
            dials++;
        }
    }
}

static void dial_when_due(vb_group *group, struct vbi_conn *home)
{
    struct vbi_tag_group *tags = group->tags;
    int64_t now = vbi_now();
    bool is_due = tags->dial_at && !tags->has_matched && now >= tags->dial_at;
    if (is_due)
        dial_some(group);
    if (is_due || !tags->dial_at || tags->has_matched)
        tags->dial_at = now + home->worker->tuning.timeout_ms * VBI_MS / DIAL_SHARE;
    tags->has_matched = false;
    vbi_conn_wake_at(home, tags->dial_at);
}

static bool is_own_message_under_way(const vb_ep *own)
{
    const struct vbi_conn *sender = &own->sender->conn;
    return !vbi_conn_failure(sender)->code && !vbi_conn_failure(&own->conn)->code &&
           (vbi_conn_has_pending(sender) ||
            sender->streams[VBI_USER_STREAM].charged != own->conn.streams[VBI_USER_STREAM].arrived);
}

static int fail_all_gone(const vb_group *group)
{
    for (int rank = 0; rank < group->size; rank++) {
        const struct vbi_conn *conn = &group->eps[rank]->conn;
        if (rank != group->rank && vbi_tags_is_lost(conn))
            return vbi_fail(VB_EPEER, "rank-lost",
                            "no message matches, and no other rank is left to send one; %s was "
                            "lost",
                            conn->peer);
    }
    return vbi_fail(VB_ECLOSED, "closed",
                    "no message matches, and every other rank has closed or cannot be reached");
}

static void review(struct vbi_tag_group *tags)
{
    struct vbi_conn *home = tags->home;
    vb_group *group = vbi_ep_of(home)->group;
    struct vbi_conn *lost = VBI_FIRST(&tags->lost, struct vbi_conn, tags.group_node);
    if (group->is_closing)
        return; /* That cancels the receives. */
    if (lost) {
        vbi_move(&tags->others, &lost->tags.group_node);
        vbi_tag_group_refuse(tags, lost, vbi_error_raise(vbi_conn_failure(lost)));
    } else if (group->size > 1 && (int)tags->gone == group->size - 1) {
        if (is_own_message_under_way(vbi_ep_of(home)))
            vbi_conn_wake_at(home, vbi_now() + OWN_MESSAGE_NS);
        else
            vbi_tag_group_refuse(tags, home, fail_all_gone(group));
    } else if (has_more_to_dial(group)) {
        dial_when_due(group, home);
    }
}

static int find_ep(vb_group *group, int rank, const char *name, vb_ep **ep)
{
    if (group->is_closing)
        return vbi_negative(vbi_group_fail_closed(name));
    if (rank < 0 || rank >= group->size)
        return vbi_fail(VB_EINVAL, "job-rank",
                        "%s was given rank %d, and the group has ranks 0 to %d", name, rank,
                        group->size - 1);
    return vbi_group_ep(group, rank, ep);
}

int vb_group_send(vb_group *group, int rank, const void *buf, size_t len, const vb_op *op)
{
    static const char name[] = "vb_group_send()";
    vb_ep *ep;
    VBI_ENTER(group ? group->ctx : NULL, name);
    VBI_TRY(find_ep(group, rank, name, &ep));
    ep->conn.refs++;
    int rc = vbi_send_tagged(ep, name, buf, len, op);
    vbi_conn_drop(&ep->conn);
    return rc;
}

int vb_group_recv(vb_group *group, int rank, void *buf, size_t capacity, vb_envelope *envelope,
                  const vb_op *op)
{
    static const char name[] = "vb_group_recv()";
    bool is_from_any = rank == VB_ANY_RANK;
    vb_ep *ep;
    if (envelope)
        *envelope = (vb_envelope){.rank = -1};
    vbi_clear_allocated(buf, capacity, op);
    VBI_ENTER(group ? group->ctx : NULL, name);
    VBI_TRY(find_ep(group, is_from_any ? group->rank : rank, name, &ep));
    if (is_from_any && !group->tags->home)
        vbi_tag_group_begin(group->tags, &ep->conn, review);
    ep->conn.refs++;
    int rc = vbi_receive_tagged(ep, name, is_from_any, buf, capacity, envelope, op);
    vbi_conn_drop(&ep->conn);
    return rc;
}
