#include "transport/shm/requester.h"

#include "transport/shm/doorbell.h"
#include "transport/shm/issue.h"
#include "transport/shm/window.h"

#include <sys/eventfd.h>

#define PATIENCE_NS (10 * VBI_US) /* far more than a peer that polls needs to answer */

static void review_backlog(struct vbi_shm_link *link)
{
    struct vbi_shm_iface *iface = link->iface;
    const struct vbi_shm_requester *requester = &link->requester;
    bool has_backlog =
        requester->next != requester->posted && !requester->failure && !link->has_ended;
    if (has_backlog == vbi_listed(&link->backlog_node))
        return;
    if (has_backlog)
        vbi_append(&iface->backlog, &link->backlog_node);
    else
        vbi_unlist(&link->backlog_node);
    iface->has_backlog = !vbi_list_empty(&iface->backlog);
    iface->program_turns += has_backlog;
    if (has_backlog && iface->doorbells->responder % VBI_SHM_RESPONDER_STATES == VBI_SHM_ASLEEP)
        vbi_shm_kick(iface->doorbells);
}

/* Tell the data path how the pending requests stand, and give up the lock. */
static void conclude(struct vbi_shm_link *link)
{
    const struct vbi_shm_requester *requester = &link->requester;
    review_backlog(link);
    link->done = requester->done;
    link->answered = requester->answered;
    link->has_pending = requester->done != requester->posted;
    link->base.lanes[0].is_busy = requester->done < link->ordered_end;
    enum vbi_failure failure = requester->failure;
    vbi_shm_unlock(link->iface);
    if (failure)
        vbi_shm_fail(link, failure, requester->failure_text);
}

/* With nothing pending. False if @request has to become so. */
static bool settle_at_once(struct vbi_shm_link *link, const struct vbi_request *request)
{
    struct vbi_shm_requester *requester = &link->requester;
    bool is_for_peer = request->opcode <= VBI_COMPARE_SWAP;
    if (is_for_peer && VBI_UNLIKELY(vbi_shm_peer_has_left(link)))
        vbi_shm_fail_for_leaving(link);
    else if (vbi_shm_do_here(link, request))
        link->done = requester->posted = requester->done;
    else if (!requester->pending &&
             !(requester->pending = malloc(VBI_SHM_REQUESTS_MAX * sizeof *request)))
        vbi_shm_fail(link, VBI_PATH_FAILED, "out of memory");
    else
        return false;
    return true;
}

void vbi_shm_post(struct vbi_lane *lane, const struct vbi_request *request)
{
    struct vbi_shm_link *link = vbi_shm_link(lane->link);
    struct vbi_shm_requester *requester = &link->requester;
    uint64_t id = link->queue.posted++;
    vbi_shm_attend(link);
    /* These two take effect at once, so a frame that follows cannot pass them. */
    if (request->opcode == VBI_BIND_FOR_READS)
        vbi_shm_bind(request);
    else if (request->opcode == VBI_INVALIDATE)
        vbi_shm_invalidate(request->window);
    if (!link->queue.limit || (!link->has_pending && settle_at_once(link, request)))
        return;
    if (request->opcode != VBI_READ && request->opcode <= VBI_COMPARE_SWAP)
        link->ordered_end = id + 1;
    vbi_shm_lock(link->iface);
    if (!link->has_pending)
        requester->first = id;
    *vbi_shm_pending(requester, requester->posted++) = *request;
    vbi_shm_step(link, !link->has_pending);
    conclude(link);
}

bool vbi_shm_advance(struct vbi_shm_link *link)
{
    if (!link->has_pending || !link->queue.limit)
        return false;
    vbi_shm_lock(link->iface);
    if (vbi_listed(&link->backlog_node))
        link->iface->program_turns++;
    bool has_moved = vbi_shm_step(link, false);
    if (has_moved)
        link->waits_since = 0;
    else if (!link->waits_since)
        link->waits_since = vbi_now();
    else if (vbi_now() - link->waits_since > PATIENCE_NS)
        vbi_shm_end_nap(link);
    conclude(link);
    return has_moved;
}

void vbi_shm_hasten(struct vbi_shm_link *link)
{
    if (!link->has_pending || !link->queue.limit)
        return;
    vbi_shm_lock(link->iface);
    vbi_shm_end_nap(link);
    vbi_shm_unlock(link->iface);
}

void vbi_shm_drop_requests(struct vbi_shm_link *link)
{
    if (!link->has_pending)
        return;
    vbi_shm_lock(link->iface);
    vbi_shm_collect(link);
    conclude(link);
    link->has_pending = false;
}

bool vbi_shm_work_off_backlog(struct vbi_shm_iface *iface)
{
    bool has_moved = false, has_outcome = false;
    VBI_EACH_SAFE (link, &iface->backlog, struct vbi_shm_link, backlog_node) {
        uint64_t done = link->requester.done;
        if (vbi_shm_step(link, false))
            has_moved = true;
        else
            vbi_shm_end_nap(link);
        has_outcome |= link->requester.done != done || link->requester.failure;
        review_backlog(link);
    }
    if (has_outcome)
        eventfd_write(iface->wake_fd, 1);
    return has_moved;
}
