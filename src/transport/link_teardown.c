/*
 * Taking a link down, in the data path:
 *
 *   stopped     in the error state; frames that had arrived are still delivered
 *   released    its connection no longer waits for any
 *   destroyed   no queue pairs and no completions; messages may still lie in its buffers
 *   freed
 */
#include "transport/link.h"

#include "transport/conn.h"
#include "transport/remote_access.h"
#include "transport/xrc.h"

#include <stdlib.h>

/* A card flushes a half-received frame shortly after the stop. Destroying its queue pair sooner
 * would lose that buffer of the shared queue. */
#define FLUSH_TIME_NS (20 * VBI_MS)

void vbi_link_report_failure(struct vbi_link *link, enum ibv_wc_status status)
{
    if (link->conn && !link->is_stopped)
        vbi_sq_fail(link->lanes[0].sq, status, VBI_SQ_ALIGN);
}

void vbi_link_halt(struct vbi_link *link)
{
    link->is_stopped = true;
    for (unsigned i = 0; i < link->lanes_made; i++) {
        struct vbi_lane *lane = &link->lanes[i];
        lane->win = 0; /* so that each freed message looks in on the link */
        if (lane->sq && lane->sq->link)
            vbi_sq_stop(lane->sq);
    }
    vbi_xrc_leave(link);
    vbi_windows_free(&link->windows);
}

void vbi_link_release(struct vbi_link *link)
{
    link->is_released = true;
    for (struct vbi_msg *msg; (msg = VBI_TAKE(&link->early, struct vbi_msg, node));)
        vbi_rq_return(msg->rq, msg);
    for (unsigned i = 0; i < link->lanes_made; i++)
        if (link->lanes[i].promised)
            link->lanes[i].rq->returning += link->lanes[i].promised;
    link->destroy_at = vbi_now() + FLUSH_TIME_NS;
    vbi_append(&link->station->engine->stopped, &link->node);
}

void vbi_link_stop(struct vbi_link *link)
{
    if (link->is_stopped)
        return;
    vbi_link_halt(link);
    vbi_link_release(link);
}

/* Leaves in each lane only the send queues that are now this link's to free. */
static void destroy_queue_pairs(struct vbi_link *link)
{
    vbi_xrc_detach(link);
    for (unsigned i = 0; i < link->lanes_made; i++)
        if (link->lanes[i].sq)
            vbi_sq_destroy_qp(link->lanes[i].sq);
}

static void give_back(struct vbi_link *link)
{
    struct vbi_engine *engine = link->station->engine;
    pthread_mutex_lock(&engine->setup_lock);
    for (unsigned i = 0; i < link->lanes_made; i++) {
        struct vbi_lane *lane = &link->lanes[i];
        if (lane->sq)
            vbi_sq_free(lane->sq);
        lane->sq = NULL;
        if (lane->rq && !lane->rq->link)
            lane->rq->attached--;
        if (lane->rq && lane->promised) {
            vbi_rq_repost(lane->rq);
            lane->rq->promised -= lane->promised;
            lane->rq->returning -= lane->promised;
        }
    }
    if (link->cq)
        link->cq->free_entries += link->cq_entries;
    engine->links[link->id % VBI_LINKS_MAX] = NULL;
    engine->link_count--;
    pthread_mutex_unlock(&engine->setup_lock);
}

void vbi_link_free_if_unused(struct vbi_link *link)
{
    if (!link->is_destroyed)
        return;
    for (unsigned i = 0; i < link->lanes_made; i++)
        if (link->lanes[i].held)
            return;
    for (unsigned i = 0; i < link->lanes_made; i++) {
        struct vbi_rq *rq = link->lanes[i].rq;
        if (rq && rq->link)
            vbi_rq_destroy(rq);
        else if (rq)
            rq->users--;
    }
    vbi_unlist(&link->node);
    free(link);
}

bool vbi_links_reap(struct vbi_engine *engine, bool all)
{
    struct vbi_list due;
    vbi_list_init(&due);
    int64_t now = all ? VBI_NEVER : vbi_now();
    for (struct vbi_link *link;
         (link = VBI_FIRST(&engine->stopped, struct vbi_link, node)) && link->destroy_at <= now;) {
        vbi_unlist(&link->node);
        vbi_append(&due, &link->node);
    }
    if (vbi_list_empty(&due))
        return false;

    /* Before, since some cards drop a destroyed queue pair's completions; after, as others don't.
     */
    vbi_engine_drain(engine);
    VBI_EACH (link, &due, struct vbi_link, node)
        destroy_queue_pairs(link);
    vbi_engine_drain(engine);

    for (struct vbi_link *link; (link = VBI_TAKE(&due, struct vbi_link, node));) {
        struct vbi_conn *conn = link->conn;
        give_back(link);
        link->conn = NULL;
        link->is_destroyed = true;
        vbi_append(&engine->spent, &link->node);
        vbi_link_free_if_unused(link);
        if (conn)
            vbi_conn_drop(conn);
    }
    return true;
}
