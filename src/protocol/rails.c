#include "protocol/rails.h"

#include "protocol/completion.h"
#include "protocol/counters.h"
#include "protocol/message.h"
#include "protocol/remote_access.h"
#include "protocol/short_frames.h"

struct vbi_rail *vbi_rail_create(struct vbi_conn *conn, struct vbi_link *link)
{
    struct vbi_rail *rail = malloc(sizeof *rail);
    if (!rail)
        return NULL;
    *rail = (struct vbi_rail){.link = link, .conn = conn, .tag = link->peer.id << 8};
    for (unsigned i = 0; i < VBI_QUEUES_MAX; i++) {
        struct vbi_credits *credits = link->lanes[i].owner = &rail->credits[i];
        credits->rail = rail;
        if (i >= link->lane_count || !link->peer.reserve)
            continue;
        /* Credits return in batches so large that the peer's reserve holds every such frame. */
        uint32_t own = credits->buffers = link->own.lanes[i].buffers;
        uint32_t fewest = (own + link->peer.reserve - 1) / link->peer.reserve;
        credits->batch = VBI_CLAMP(link->queues.at[i].win, fewest, VBI_MAX(own / 2, fewest));
        credits->held_max = own - credits->batch;
        credits->allowed = link->peer.lanes[i].buffers;
        credits->max_body = link->peer.lanes[i].size;
        if (!link->transport->reserve)
            credits->max_body = VBI_MIN(credits->max_body, vbi_bounce_max(&conn->worker->bounces));
    }
    return rail;
}

void vbi_rail_start(struct vbi_rail *rail, uint32_t peer_origin)
{
    rail->link->owner = rail->conn;
    rail->conn->refs++;
    vbi_worker_use(rail->conn->worker, rail->link->iface);
    rail->link->transport->start(rail->link, peer_origin);
}

void vbi_on_link_closed(struct vbi_link *link)
{
    struct vbi_credits *credits = link->lanes[0].owner;
    credits->rail->link = NULL;
    vbi_credits_return(credits); /* That frees the rail, unless a message still refers to it. */
    vbi_conn_drop(link->owner);
}

bool vbi_rail_has_failed(const struct vbi_rail *rail)
{
    for (unsigned i = 0; i < rail->link->lane_count; i++)
        if (rail->link->lanes[i].queue->failure)
            return true;
    return rail->is_untrusted || rail->link->has_failed;
}

/* Hand the works of a stopped queue back to their connections; of a working one, only @conn's. */
static void take_back(struct vbi_send_queue *queue, const struct vbi_conn *conn)
{
    struct vbi_work *last = NULL;
    for (queue->end = &queue->oldest; *queue->end;) {
        struct vbi_work *work = *queue->end;
        if (!queue->is_stopped && work->conn != conn) {
            queue->end = &work->next;
            continue;
        }
        *queue->end = work->next;
        vbi_work_leave_rail(work);
        work->conn->fast = (struct vbi_fast_path){0};
        work->kind = VBI_MAX(work->kind, VBI_WORK_FRAME);
        if (work->kind == VBI_WORK_FENCE ||
            (work->kind == VBI_WORK_FRAME && vbi_work_type(work) >= VBI_CREDIT)) {
            vbi_work_finish(work, false); /* It applied only to the stopped link. */
            continue;
        }
        vbi_work_return(work, last);
        last = work;
    }
}

/*
 * An inline frame touches no memory of ours, and the peer drops a repeated one. So it can stay in a
 * shared queue while its connection sends it again. Stopping the queue for such frames would let
 * the connections that share it break each other's recovery without end.
 */
static bool must_stop_shared(const struct vbi_send_queue *queue, const struct vbi_conn *conn)
{
    const struct vbi_work *work = queue->oldest;
    while (work && (work->conn != conn || (vbi_work_is_frame(work) && !work->bounce)))
        work = work->next;
    return work || queue->failure;
}

void vbi_rail_stop(struct vbi_rail *rail)
{
    struct vbi_link *link = rail->link;
    struct vbi_send_queue *first = link->lanes[0].queue;
    rail->is_stopped = true;
    rail->conn->counters.carried_on_past_rails += vbi_rail_carried(rail);
    for (unsigned i = 0; i < VBI_QUEUES_MAX; i++)
        rail->credits[i].batch = 0;
    if (first->is_shared) /* Frames that stay there must have left their works. */
        vbi_worker_ring(rail->conn->worker);
    link->transport->stop(link, first->is_shared &&
                                    (rail->is_untrusted || must_stop_shared(first, rail->conn)));
    for (unsigned i = 0; i < link->lane_count; i++)
        take_back(link->lanes[i].queue, rail->conn);
    vbi_short_frames_take_back(rail);
    vbi_access_forget_rail(rail);
    vbi_worker_unblock(rail->conn->worker, UINT32_MAX); /* Its send slots are free again. */
}

void vbi_rails_stop(struct vbi_conn *conn)
{
    conn->fast = (struct vbi_fast_path){0};
    conn->owed &= ~(1u << VBI_CREDIT);
    vbi_unlist(&conn->recovery.halted_node);
    if (conn->state != VBI_ENDED)
        conn->state = VBI_BROKEN;
    /* A port that went down does not count, since the peer may only be too busy to resume. */
    conn->recovery.failures += conn->rail_count && vbi_rail_has_failed(conn->rails[0]);
    while (conn->rail_count) {
        struct vbi_rail *rail = conn->rails[--conn->rail_count];
        conn->rails[conn->rail_count] = NULL;
        vbi_rail_stop(rail);
        if (rail->link->is_main && rail->link->receives_after_stop)
            vbi_append(&conn->recovery.past, &rail->node);
        else
            rail->link->transport->release(rail->link);
    }
}

/* Through a peer that is still there, since a request to one that has died breaks the queue. */
static bool confirm_shared(const struct vbi_worker *worker, const struct vbi_send_queue *queue)
{
    VBI_EACH (conn, &worker->conns, struct vbi_conn, node) {
        for (unsigned i = 0; i < conn->rail_count; i++) {
            struct vbi_link *link = conn->rails[i]->link;
            if (link->lanes[0].queue == queue) {
                link->transport->confirm(link->lanes);
                return true;
            }
        }
    }
    return false;
}

void vbi_rails_suspect_past(struct vbi_conn *conn)
{
    VBI_EACH (rail, &conn->recovery.past, struct vbi_rail, node) {
        const struct vbi_send_queue *queue = rail->link->lanes[0].queue;
        rail->link->may_block_others = queue->is_shared && queue->limit &&
                                       queue->completed != queue->posted &&
                                       confirm_shared(conn->worker, queue);
    }
}

void vbi_rails_release_past(struct vbi_conn *conn)
{
    vbi_unlist(&conn->recovery.halted_node);
    for (struct vbi_rail *rail; (rail = VBI_TAKE(&conn->recovery.past, struct vbi_rail, node));) {
        rail->link->transport->release(rail->link);
        if (!rail->link->owner) /* It was never started, so no event will close it. */
            free(rail);
    }
}

void vbi_rail_lose(struct vbi_rail *rail)
{
    struct vbi_conn *conn = rail->conn;
    if (rail->is_stopped)
        return;
    if (rail->link->is_main || rail->works_open || conn->recovery.has_unjudged_works) {
        const struct vbi_link *main = conn->rails[0]->link;
        vbi_rails_stop(conn);
        conn->worker->hooks->link_lost(conn, main);
        return;
    }
    unsigned i = 1;
    while (conn->rails[i] != rail)
        i++;
    conn->rails[i] = conn->rails[--conn->rail_count];
    conn->rails[conn->rail_count] = NULL;
    vbi_rail_stop(rail);
    rail->link->transport->release(rail->link);
    conn->worker->hooks->link_lost(conn, rail->link);
    /* A shared queue may have handed back works of the main rail too. */
    if (conn->recovery.has_unjudged_works || vbi_first_lane(conn)->queue->is_stopped)
        vbi_rail_lose(conn->rails[0]);
}
