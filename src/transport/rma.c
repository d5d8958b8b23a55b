#include "transport/rma.h"

#include "transport/outbox.h"
#include "transport/parts.h"
#include "transport/remote_access.h"

enum {
    PIECE_MAX = 16 << 20, /* on one rail; far below any card's largest message */
    PIECES_PER_RAIL = 4,  /* in flight, so that a faster rail comes back for more */
};

/*
 * Each is signalled, for recovery must know which puts were acknowledged. Flushed completions would
 * not tell: some providers make those in software, for all that no completion has passed.
 */
static void launch(struct vbi_link *link, struct vbi_work *work, uint64_t address, uint32_t rkey)
{
    if (work->kind == VBI_WORK_ATOMIC) {
        work->wr.wr.atomic.remote_addr = address;
        work->wr.wr.atomic.rkey = rkey;
    } else {
        work->wr.opcode = work->kind == VBI_WORK_PUT ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
        work->wr.wr.rdma.remote_addr = address;
        work->wr.wr.rdma.rkey = rkey;
    }
    work->wr.send_flags = work->region ? 0 : IBV_SEND_INLINE;
    if (work->region)
        work->sge.lkey = work->region->mrs[link->device->index]->lkey;
    vbi_work_enter_link(work, link);
    vbi_lane_post(&link->lanes[0], work, true);
}

void vbi_work_leave_link(struct vbi_work *work)
{
    struct vbi_conn *conn = work->conn;
    if (!conn || work->kind == VBI_WORK_FRAME || work->kind == VBI_WORK_CONFIRM)
        return;
    work->link->pieces_open--;
    conn->puts_open -= work->kind == VBI_WORK_PUT;
    conn->puts_aside -= work->kind == VBI_WORK_PUT && !work->link->is_main;
}

static void complete(struct vbi_conn *conn, struct vbi_op *op)
{
    /* Pumped later: the rest of this batch of works is not accounted for yet. */
    vbi_append_once(&conn->engine->blocked, &conn->blocked_node);
    if (op->kind != VBI_OP_RECV) {
        vbi_access_recycle(op);
        vbi_op_finish(op, 0);
        return;
    }
    op->answer = VBI_TAKEN;
    vbi_unlist(&op->node);
    vbi_append(&conn->answering, &op->node);
}

void vbi_work_finish(struct vbi_engine *engine, struct vbi_work *work, int status)
{
    struct vbi_conn *conn = work->conn;
    struct vbi_op *op = vbi_work_op(work);
    /* Its operation went when the connection ended, in the midst of this batch of works. */
    if (status == 0 && conn && conn->state == VBI_ENDED)
        op = NULL;
    if (work->bounce) {
        if (op && status == 0)
            vbi_span_write(&op->span, work->offset, work->bounce->bytes, work->sge.length);
        vbi_bounce_return(work->bounce);
        work->bounce = NULL;
        conn->bounces_held--; // NOLINT(clang-analyzer-core.NullDereference): only theirs have one
    }
    if (work->kind == VBI_WORK_WINDOW) { /* Other works rely on these being as they were made. */
        work->wr.num_sge = 1;
        work->wr.invalidate_rkey = 0;
    }
    --*work->open;
    vbi_work_recycle(engine, work);
    if (op && --op->works == 0 && op->is_issued && status == 0)
        complete(op->conn, op);
}

bool vbi_op_rkey(const struct vbi_op *op, const struct vbi_link *link, uint32_t *rkey)
{
    const struct vbi_remote *remote = &op->remote;
    if (op->kind != VBI_OP_RECV) {
        *rkey = remote->by_card[link->peer.card];
        return true;
    }
    for (unsigned i = 0; i < remote->key_count; i++) {
        if (remote->by_link[i].link == link->id) {
            *rkey = remote->by_link[i].rkey;
            return true;
        }
    }
    return false;
}

static bool can_carry(const struct vbi_link *link, const struct vbi_op *op)
{
    uint32_t rkey;
    return op->kind == VBI_OP_PUT ||
           (vbi_access_has_sink(op, link) && vbi_op_rkey(op, link, &rkey));
}

/* The least busy rail that can take a piece. */
static struct vbi_link *choose_rail(struct vbi_conn *conn, const struct vbi_op *op)
{
    struct vbi_link *best = NULL;
    conn->next_rail++;
    for (unsigned i = 0; i < conn->link_count; i++) {
        struct vbi_link *link = conn->links[(conn->next_rail + i) % conn->link_count];
        if (link->pieces_open < (best ? best->pieces_open : PIECES_PER_RAIL) &&
            vbi_sq_has_room(link->lanes[0].sq) && can_carry(link, op))
            best = link;
    }
    return best;
}

static bool is_striped(struct vbi_conn *conn, const struct vbi_op *op)
{
    if (!op->region || op->len <= conn->engine->tuning.stripe_bytes)
        return false;
    if (!conn->has_asked_for_rails) {
        conn->has_asked_for_rails = true;
        conn->engine->hooks->wants_rails(conn);
    }
    return conn->link_count > 1;
}

static struct vbi_work *new_work(struct vbi_conn *conn, struct vbi_op *op, enum vbi_work_kind kind,
                                 size_t len)
{
    struct vbi_work *work = vbi_work_take(conn->engine);
    if (!work)
        return NULL;
    work->conn = conn;
    work->kind = kind;
    work->attempts = op->attempts;
    work->op = op;
    work->offset = op->issued;
    work->sge.length = len;
    work->remote.address = op->remote.address + op->issued;
    for (unsigned i = 0; kind == VBI_WORK_PUT && i < op->remote.key_count; i++)
        work->remote.by_card[i] = op->remote.by_card[i];
    return work;
}

/* Point @work at the caller's memory if that is registered, and else at a copy. */
static int choose_bytes(struct vbi_work *work, const struct vbi_link *link)
{
    struct vbi_op *op = work->op;
    bool is_put = work->kind == VBI_WORK_PUT;
    uint8_t *bytes = work->bytes;
    work->region = NULL;
    if (op->region) {
        work->region = op->region;
        work->sge.addr = (uintptr_t)op->span.base + work->offset;
        return vbi_region_pin(op->region, link->device);
    }
    if (!is_put || work->sge.length > link->lanes[0].sq->inline_bytes) {
        int rc = vbi_work_bounce(work, link->device, work->sge.length, !is_put);
        if (rc < 0)
            return rc;
        work->region = work->bounce->region;
        bytes = work->bounce->bytes;
    }
    work->sge.addr = (uintptr_t)bytes;
    if (is_put) {
        vbi_span_read(&op->span, work->offset, bytes, work->sge.length);
        work->op = NULL;
    }
    return 0;
}

int vbi_rma_issue(struct vbi_link *link, struct vbi_op *op, enum vbi_work_kind kind, size_t len)
{
    struct vbi_conn *conn = op->conn;
    bool is_fetch = op->kind == VBI_OP_RECV;
    int rc = vbi_lane_admit(conn, &link->lanes[0], kind != VBI_WORK_PUT && !is_fetch);
    if (rc < 0)
        return rc;
    struct vbi_work *work = new_work(conn, op, kind, len);
    if (!work)
        return vbi_no_memory();
    rc = choose_bytes(work, link);
    if (rc < 0) {
        vbi_work_recycle(conn->engine, work);
        return rc;
    }
    if (kind == VBI_WORK_ATOMIC) {
        bool adds = op->kind == VBI_OP_FETCH_ADD;
        work->wr.opcode = adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
        work->wr.wr.atomic.compare_add = op->operand;
        work->wr.wr.atomic.swap = op->desired;
    }
    op->issued += len;
    op->works += work->op != NULL;
    vbi_work_count(work, is_fetch ? &conn->control_open : &conn->streams[op->stream].works_open);
    uint32_t rkey = 0;
    vbi_op_rkey(op, link, &rkey);
    launch(link, work, work->remote.address, rkey);
    return 0;
}

static int issue_pieces(struct vbi_conn *conn, struct vbi_op *op, enum vbi_work_kind kind)
{
    bool stripes = is_striped(conn, op);
    size_t piece = stripes      ? conn->engine->tuning.stripe_bytes
                   : op->region ? PIECE_MAX
                                : vbi_bounce_max(&conn->engine->bounces);
    int rc = 0;
    while (rc == 0 && op->issued < op->len) {
        struct vbi_link *link = stripes ? choose_rail(conn, op) : conn->links[0];
        if (!link)
            return vbi_await_card(conn, conn->links[0]->lanes);
        size_t len = VBI_MIN(piece, op->len - op->issued);
        rc = vbi_rma_issue(link, op, kind,
                           kind == VBI_WORK_PUT && !op->region ? vbi_piece_len(conn, len) : len);
    }
    return rc;
}

int vbi_op_await_works(struct vbi_op *op)
{
    op->is_issued = true;
    vbi_unlist(&op->node);
    if (op->works) {
        vbi_append(&op->conn->waiting, &op->node);
    } else {
        vbi_access_recycle(op);
        vbi_op_finish(op, 0);
    }
    return 0;
}

static int notify(struct vbi_conn *conn, struct vbi_op *op)
{
    struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    struct vbi_work *work;
    int rc =
        vbi_window_has_room(stream, 0) ? vbi_frame_begin(conn, VBI_NOTIFY, 8, &work) : VB_EAGAIN;
    if (rc < 0)
        return rc;
    vbi_store64(vbi_frame_body(work), op->operand);
    stream->charged += VBI_FRAME_CHARGE;
    vbi_frame_post(conn, work, &stream->works_open);
    return 0;
}

int vbi_put_step(struct vbi_conn *conn, struct vbi_op *op)
{
    if (op->mem && !op->issued && op->len > conn->links[0]->lanes[0].sq->inline_bytes)
        op->region = &op->mem->region;
    int rc = issue_pieces(conn, op, VBI_WORK_PUT);
    if (rc == 0 && op->flags & VB_NOTIFY)
        rc = notify(conn, op);
    return rc < 0 ? rc : vbi_op_await_works(op);
}

int vbi_get_step(struct vbi_conn *conn, struct vbi_op *op)
{
    if (!op->is_prepared)
        vbi_access_choose_sink(conn, op);
    return vbi_read_step(conn, op);
}

int vbi_read_step(struct vbi_conn *conn, struct vbi_op *op)
{
    int rc = issue_pieces(conn, op, VBI_WORK_GET);
    return rc < 0 ? rc : vbi_op_await_works(op);
}

int vbi_put_repost(struct vbi_conn *conn, struct vbi_work *work)
{
    struct vbi_link *link = conn->links[0];
    int rc = vbi_lane_admit(conn, &link->lanes[0], false);
    if (rc == 0 && !work->region && work->sge.length > link->lanes[0].sq->inline_bytes) {
        rc = vbi_work_rebounce(work, link);
        if (rc == 0)
            work->region = work->bounce->region;
    }
    if (rc == 0 && work->region)
        rc = vbi_region_pin(work->region, link->device);
    if (rc == 0)
        launch(link, work, work->remote.address, work->remote.by_card[link->peer.card]);
    return rc;
}
