#include "transport/send_queue.h"

#include "transport/resend.h"
#include "transport/rma.h"

#include <stdlib.h>

enum {
    SIGNAL_EVERY_MAX = 32,
    PUMPS_PER_BATCH = 32
};
_Static_assert(sizeof(struct vbi_sq) <= VBI_SQ_ALIGN, "one aligned block holds a queue");

int vbi_sq_create(struct vbi_station *station, struct ibv_qp_init_attr_ex *attr, uint32_t depth,
                  uint32_t inline_bytes, struct vbi_sq **out)
{
    struct vbi_cq *cq;
    int rc = vbi_station_find_send_cq(station, &cq);
    if (rc < 0)
        return rc;
    struct vbi_sq *sq = aligned_alloc(VBI_SQ_ALIGN, VBI_SQ_ALIGN);
    if (!sq)
        return vbi_no_memory();
    *sq = (struct vbi_sq){.engine = station->engine, .end = &sq->oldest, .cq = cq};
    sq->serial = ++station->engine->last_queue_serial;
    attr->comp_mask = IBV_QP_INIT_ATTR_PD;
    attr->pd = station->device->pd;
    attr->send_cq = cq->cq;
    attr->cap.max_send_wr = depth;
    attr->cap.max_send_sge = 1;
    attr->cap.max_inline_data = inline_bytes;
    rc = vbi_qp_create(station->device, attr, &sq->qp);
    if (rc < 0) {
        free(sq);
        return rc;
    }
    cq->free_entries -= VBI_SQ_OWN;
    sq->limit = sq->depth = depth - VBI_SQ_SPARE;
    sq->signal_every = VBI_MIN(depth / 2, SIGNAL_EVERY_MAX);
    sq->inline_bytes = inline_bytes ? VBI_MIN(attr->cap.max_inline_data, VBI_INLINE_MAX) : 0;
    *out = sq;
    return 0;
}

void vbi_sq_destroy_qp(struct vbi_sq *sq)
{
    if (sq->qp)
        ibv_destroy_qp(sq->qp);
    sq->qp = NULL;
    sq->is_stopped = true;
}

void vbi_sq_free(struct vbi_sq *sq)
{
    sq->cq->free_entries += VBI_SQ_OWN;
    vbi_unlist(&sq->failed_node);
    free(sq);
}

struct vbi_work *vbi_work_allocate(void)
{
    struct vbi_work *work = calloc(1, sizeof *work);
    if (work) {
        work->wr.sg_list = &work->sge;
        work->wr.num_sge = 1;
    }
    return work;
}

void vbi_sq_fail(struct vbi_sq *sq, enum ibv_wc_status status, uint32_t position)
{
    /* A flushed receive may be polled before the send completion that says why. */
    bool is_first = !sq->failure;
    if (is_first || (sq->failure == IBV_WC_WR_FLUSH_ERR && status != IBV_WC_WR_FLUSH_ERR)) {
        sq->failure = status;
        sq->failed_position = position;
    }
    if (!is_first)
        return;
    sq->limit = 0;
    vbi_append(&sq->engine->failed, &sq->failed_node);
    sq->engine->is_unsettled = true;
}

const struct vbi_work *vbi_sq_culprit(const struct vbi_sq *sq)
{
    const struct vbi_work *work = sq->oldest;
    while (work && (work->wr.wr_id & VBI_POSITION_MASK) != sq->failed_position)
        work = work->next;
    return work;
}

/* Recycle the inline frames among the first @count works, up to any other. Returns how many. */
static inline uint32_t retire_inline_frames(struct vbi_sq *sq, uint32_t count)
{
    struct vbi_work *work = sq->oldest, *last = NULL;
    uint32_t left = count;
    for (; left && work->kind == VBI_WORK_FRAME && !work->bounce; left--) {
        --*work->open;
        last = work;
        work = work->next;
    }
    if (last) {
        last->next = sq->engine->spare_works;
        sq->engine->spare_works = sq->oldest;
        sq->oldest = work;
    }
    return count - left;
}

static void retire_through(struct vbi_sq *sq, uint32_t position)
{
    struct vbi_engine *engine = sq->engine;
    uint32_t count = ((position - sq->retired) & VBI_POSITION_MASK) + 1;
    sq->retired += count;
    engine->works_posted -= count;
    engine->works_signalled--;
    count -= retire_inline_frames(sq, count);

    /* Detached first: finishing an operation may post on this queue, or stop it. */
    struct vbi_work *work = sq->oldest;
    for (uint32_t i = 0; i < count; i++)
        sq->oldest = sq->oldest->next;
    if (!sq->oldest)
        sq->end = &sq->oldest;
    for (struct vbi_work *next; count--; work = next) {
        next = work->next;
        vbi_work_leave_link(work);
        vbi_work_finish(engine, work, 0);
    }
}

static inline struct vbi_sq *queue_of(const struct ibv_wc *wc)
{
    return (struct vbi_sq *)(uintptr_t)(wc->wr_id & ~(uint64_t)VBI_POSITION_MASK);
}

void vbi_sends_complete(struct vbi_engine *engine, const struct ibv_wc *wcs, int count)
{
    for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
        struct vbi_sq *sq = queue_of(wc);
        uint32_t position = wc->wr_id & VBI_POSITION_MASK;
        if (wc->status == IBV_WC_SUCCESS && VBI_LIKELY(!sq->is_stopped))
            retire_through(sq, position);
        else if (wc->status == IBV_WC_SUCCESS)
            vbi_conns_hear_late_completion(sq, position);
        else if (!sq->is_stopped)
            vbi_sq_fail(sq, wc->status, position);
    }
    if (vbi_pump_some_blocked(engine, PUMPS_PER_BATCH))
        return;
    /* Hundreds may be stalled. Those that have moved go on now, and the rest a little later. */
    engine->owes_pump = true;
    for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
        const struct vbi_sq *sq = queue_of(wc);
        if (!sq->is_stopped && sq->link && sq->link->conn)
            vbi_conn_pump(sq->link->conn);
    }
}

void vbi_sq_stop(struct vbi_sq *sq)
{
    if (sq->is_stopped)
        return;
    struct vbi_engine *engine = sq->engine;
    vbi_qp_stop(sq->qp);
    sq->is_stopped = true;
    sq->limit = 0;
    sq->unrung = NULL;
    vbi_unlist(&sq->unrung_node);
    for (struct vbi_work *work; (work = sq->oldest);) {
        sq->oldest = work->next;
        engine->works_posted--;
        engine->works_signalled -= !!(work->wr.send_flags & IBV_SEND_SIGNALED);
        vbi_work_leave_link(work);
        if (work->conn)
            vbi_conn_take_back(work->conn, work);
        else
            vbi_work_finish(engine, work, VB_ECANCELED);
    }
    sq->end = &sq->oldest;
}
