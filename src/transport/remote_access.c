#include "transport/remote_access.h"

#include "base/log.h"
#include "transport/outbox.h"

#include <stdlib.h>

/* Registering and deregistering take about as long as copying so much twice. */
#define OWN_REGION_MIN (256 * VBI_KIB)
#define WINDOW_MAX ((uint64_t)1 << 31) /* mlx5 binds no more */

struct vbi_mw {
    struct vbi_node node; /* in its link's list, or among its station's spare ones */
    struct ibv_mw *mw;
    /* While it is bound. */
    struct vbi_op *op;
    struct vbi_mw *next; /* of that operation */
    struct vbi_link *link;
    uint32_t rkey;
    bool is_closing;
};

static void detach(struct vbi_mw *window)
{
    struct vbi_mw **place = &window->op->windows;
    while (*place != window)
        place = &(*place)->next;
    *place = window->next;
    window->op = NULL;
    vbi_unlist(&window->node);
}

static void destroy(struct vbi_mw *window)
{
    if (window->op)
        detach(window);
    ibv_dealloc_mw(window->mw);
    free(window);
}

void vbi_windows_free(struct vbi_list *windows)
{
    for (struct vbi_mw *window; (window = VBI_TAKE(windows, struct vbi_mw, node));)
        destroy(window);
}

static struct vbi_mw *take_window(struct vbi_station *station)
{
    struct vbi_mw *window = VBI_TAKE(&station->spare_windows, struct vbi_mw, node);
    if (window || !(window = calloc(1, sizeof *window)))
        return window;
    window->mw = ibv_alloc_mw(station->device->pd, IBV_MW_TYPE_2);
    if (window->mw)
        return window;
    free(window);
    return NULL;
}

static struct vbi_work *take_work(struct vbi_engine *engine, enum ibv_wr_opcode opcode)
{
    struct vbi_work *work = vbi_work_take(engine);
    if (!work)
        return NULL;
    work->kind = VBI_WORK_WINDOW;
    work->sge.length = 0;
    work->wr.num_sge = 0;
    work->wr.opcode = opcode;
    work->wr.send_flags = 0;
    return work;
}

static void post_awaited(struct vbi_link *link, struct vbi_op *op, struct vbi_work *work)
{
    work->conn = op->conn;
    work->op = op;
    work->attempts = 0;
    op->works++;
    vbi_work_count(work, &op->conn->streams[op->stream].works_open);
    vbi_work_enter_link(work, link);
    vbi_lane_post(link->lanes, work, true);
}

static bool bind_window(struct vbi_link *link, struct vbi_op *op)
{
    struct vbi_station *station = link->station;
    struct vbi_sq *sq = link->lanes[0].sq;
    /* Under XRC, reads arrive at another queue pair than the one that would bind. */
    if (!link->device->has_windows || station->refuses_binds || link->device->has_failed ||
        !sq->link || op->len > WINDOW_MAX || !vbi_sq_has_room(sq))
        return false;
    struct vbi_mw *window = take_window(station);
    struct vbi_work *work = window ? take_work(station->engine, IBV_WR_BIND_MW) : NULL;
    if (!work) {
        if (window)
            destroy(window);
        return false;
    }
    *window = (struct vbi_mw){.mw = window->mw,
                              .op = op,
                              .next = op->windows,
                              .link = link,
                              .rkey = ibv_inc_rkey(window->mw->rkey)};
    op->windows = window;
    vbi_append(&link->windows, &window->node);
    work->wr.bind_mw.mw = window->mw;
    work->wr.bind_mw.rkey = window->rkey;
    work->wr.bind_mw.bind_info =
        (struct ibv_mw_bind_info){op->mem->region.mrs[link->device->index],
                                  (uintptr_t)op->span.base, op->len, IBV_ACCESS_REMOTE_READ};
    if (!link->is_main) {
        post_awaited(link, op, work);
        return true;
    }
    /* The announcement follows on the same queue, and cannot overtake a bind. */
    work->conn = NULL;
    work->open = &sq->ownerless;
    sq->ownerless++;
    vbi_lane_post(link->lanes, work, false);
    return true;
}

static bool register_own(struct vbi_op *op, const struct vbi_device *device, int access)
{
    if (op->len < OWN_REGION_MIN)
        return false;
    if (!op->own_region) {
        op->own_region = malloc(sizeof *op->own_region);
        if (!op->own_region)
            return false;
        *op->own_region = (struct vbi_region){.domain = op->mem->region.domain,
                                              .base = op->span.base,
                                              .len = op->len,
                                              .access = IBV_ACCESS_LOCAL_WRITE | access};
    }
    if (vbi_region_pin(op->own_region, device) == 0)
        return true;
    vbi_log("a transfer is copied, or uses fewer rails: %s", vb_error());
    return false;
}

static unsigned links_to_use(const struct vbi_conn *conn, const struct vbi_op *op)
{
    return op->len > conn->engine->tuning.stripe_bytes ? conn->link_count : 1;
}

int vbi_access_open(struct vbi_conn *conn, struct vbi_op *op, unsigned links_max)
{
    struct vbi_lane *first = conn->links[0]->lanes;
    if (!op->is_prepared) {
        int rc = vbi_lane_admit(conn, first, false);
        if (rc < 0)
            return rc;
        op->is_prepared = true;
        for (unsigned i = 0; i < VBI_MIN(links_to_use(conn, op), links_max); i++) {
            struct vbi_link *link = conn->links[i];
            bool is_open =
                bind_window(link, op) || register_own(op, link->device, IBV_ACCESS_REMOTE_READ);
            if (!is_open && link->is_main)
                break;
        }
    }
    if (!op->works)
        return 0;
    conn->engine->awaits_binds = true;
    vbi_append_once(&conn->engine->blocked, &conn->blocked_node);
    return VB_EAGAIN;
}

bool vbi_access_key(const struct vbi_op *op, const struct vbi_link *link, uint32_t *rkey)
{
    for (const struct vbi_mw *window = op->windows; window; window = window->next) {
        if (window->link == link) {
            *rkey = window->rkey;
            return true;
        }
    }
    const struct ibv_mr *mr = op->own_region ? op->own_region->mrs[link->device->index] : NULL;
    if (mr)
        *rkey = mr->rkey;
    return mr;
}

int vbi_access_invalidate(struct vbi_conn *conn, struct vbi_op *op)
{
    for (struct vbi_mw *window = op->windows; window; window = window->next) {
        if (window->is_closing)
            continue;
        int rc = vbi_lane_admit(conn, window->link->lanes, false);
        if (rc < 0)
            return rc;
        struct vbi_work *work = take_work(conn->engine, IBV_WR_LOCAL_INV);
        if (!work)
            return vbi_no_memory();
        work->wr.invalidate_rkey = window->rkey;
        window->is_closing = true;
        post_awaited(window->link, op, work);
    }
    return 0;
}

void vbi_access_recycle(struct vbi_op *op)
{
    for (struct vbi_mw *window; (window = op->windows);) {
        detach(window);
        window->mw->rkey = window->rkey; /* Providers name the window by it in the next bind. */
        vbi_append(&window->link->station->spare_windows, &window->node);
    }
}

void vbi_access_revoke(struct vbi_op *op)
{
    for (struct vbi_mw *window = op->windows, *next; window; window = next) {
        next = window->next;
        destroy(window);
    }
    if (op->own_region)
        vbi_region_free(op->own_region);
    free(op->own_region);
    op->own_region = op->region = NULL;
}

void vbi_access_choose_sink(struct vbi_conn *conn, struct vbi_op *op)
{
    vbi_access_revoke(op); /* A recovery may have led to other cards. */
    op->is_prepared = true;
    if (!op->mem)
        return;
    if (!conn->links[0]->device->iwarp) {
        op->region = &op->mem->region;
        return;
    }
    if (!register_own(op, conn->links[0]->device, VBI_ACCESS_READ_SINK))
        return;
    op->region = op->own_region;
    for (unsigned i = 1; i < links_to_use(conn, op); i++)
        register_own(op, conn->links[i]->device, VBI_ACCESS_READ_SINK);
}
