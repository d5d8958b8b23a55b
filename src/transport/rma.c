#include "transport/rma.h"

#include "transport/outbox.h"
#include "transport/parts.h"

enum {
    PIECE_MAX = 16 << 20, /* on one rail; far below any card's largest message */
    PIECES_PER_RAIL = 4,  /* in flight, so that a faster rail comes back for more */
    ATOMIC_BYTES = 8,
};

static bool is_one_sided(const struct vbi_work *work)
{
    return work->kind != VBI_WORK_FRAME && work->kind != VBI_WORK_CONFIRM;
}

static void launch(struct vbi_link *link, struct vbi_work *work)
{
    struct vbi_conn *conn = work->conn;
    uint32_t rkey = work->remote.rkeys[link->peer.card];
    if (work->kind == VBI_WORK_ATOMIC) {
        work->wr.wr.atomic.remote_addr = work->remote.address;
        work->wr.wr.atomic.rkey = rkey;
    } else {
        work->wr.opcode = work->kind == VBI_WORK_PUT ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
        work->wr.wr.rdma.remote_addr = work->remote.address;
        work->wr.wr.rdma.rkey = rkey;
    }
    work->wr.send_flags = work->region ? 0 : IBV_SEND_INLINE;
    if (work->region)
        work->sge.lkey = work->region->mrs[link->device->index]->lkey;
    work->link = link;
    link->pieces_open++;
    conn->puts_open += work->kind == VBI_WORK_PUT;
    conn->puts_aside += work->kind == VBI_WORK_PUT && !link->is_main;
    vbi_lane_post(&link->lanes[0], work, work->region || !link->is_main);
}

void vbi_work_leave_link(struct vbi_work *work)
{
    if (!is_one_sided(work))
        return;
    struct vbi_conn *conn = work->conn;
    work->link->pieces_open--;
    conn->puts_open -= work->kind == VBI_WORK_PUT;
    conn->puts_aside -= work->kind == VBI_WORK_PUT && !work->link->is_main;
}

static void complete(struct vbi_conn *conn, struct vbi_op *op)
{
    /* Pumped later: the rest of this batch of works is not accounted for yet. */
    vbi_append_once(&conn->engine->blocked, &conn->blocked_node);
    if (op->kind != VBI_OP_RECV) {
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
    struct vbi_op *op = is_one_sided(work) ? work->op : NULL;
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
    --*work->open;
    vbi_work_recycle(engine, work);
    if (op && --op->works == 0 && op->is_issued && status == 0)
        complete(op->conn, op);
}

/* The least busy rail that can take a piece. */
static struct vbi_link *choose_rail(struct vbi_conn *conn)
{
    struct vbi_link *best = NULL;
    conn->next_rail++;
    for (unsigned i = 0; i < conn->link_count; i++) {
        struct vbi_link *link = conn->links[(conn->next_rail + i) % conn->link_count];
        if (link->pieces_open < (best ? best->pieces_open : PIECES_PER_RAIL) &&
            vbi_sq_has_room(link->lanes[0].sq))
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
    work->attempts = 0;
    work->op = op;
    work->offset = op->issued;
    work->sge.length = len;
    work->remote.address = op->remote.address + op->issued;
    for (unsigned i = 0; i < op->remote.card_count; i++)
        work->remote.rkeys[i] = op->remote.rkeys[i];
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

static int issue(struct vbi_link *link, struct vbi_op *op, enum vbi_work_kind kind, size_t len)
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
    work->order = ++conn->next_order;
    work->open = is_fetch ? &conn->control_open : &conn->streams[op->stream].works_open;
    ++*work->open;
    launch(link, work);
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
        struct vbi_link *link = stripes ? choose_rail(conn) : conn->links[0];
        if (!link)
            return vbi_await_card(conn, conn->links[0]->lanes);
        size_t len = VBI_MIN(piece, op->len - op->issued);
        rc = issue(link, op, kind,
                   kind == VBI_WORK_PUT && !op->region ? vbi_piece_len(conn, len) : len);
    }
    return rc;
}

static int set_aside(struct vbi_conn *conn, struct vbi_op *op)
{
    op->is_issued = true;
    vbi_unlist(&op->node);
    if (op->works)
        vbi_append(&conn->waiting, &op->node);
    else
        vbi_op_finish(op, 0);
    return 0;
}

/* A wrong key would make the peer's card kill the link, so it is refused here. */
static bool refuse_foreign_key(struct vbi_conn *conn, struct vbi_op *op)
{
    const struct vbi_link_offer *peer = &conn->links[0]->peer;
    if (op->domain_id == peer->domain_id && op->remote.card_count == peer->card_count)
        return false;
    vbi_op_refuse(op, vbi_fail(VB_EACCESS, "foreign-key",
                               "the key was not made by %s; use it on the endpoint that leads to "
                               "its owner",
                               conn->peer));
    return true;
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
    if (refuse_foreign_key(conn, op))
        return 0;
    if (op->mem && !op->issued && op->len > conn->links[0]->lanes[0].sq->inline_bytes)
        op->region = &op->mem->plain;
    int rc = issue_pieces(conn, op, VBI_WORK_PUT);
    if (rc == 0 && op->flags & VB_NOTIFY)
        rc = notify(conn, op);
    return rc < 0 ? rc : set_aside(conn, op);
}

struct vbi_region *vbi_landing_region(struct vbi_conn *conn, struct vbi_op *op)
{
    const struct vbi_domain *domain = conn->engine->domain;
    int access = 0;
    /* iWARP answers a read with a write. */
    for (unsigned i = 0; i < domain->device_count; i++)
        access |= domain->devices[i].iwarp ? IBV_ACCESS_REMOTE_WRITE : 0;
    return op->mem ? vbi_mem_allowing(op->mem, access) : NULL;
}

int vbi_get_step(struct vbi_conn *conn, struct vbi_op *op)
{
    if (refuse_foreign_key(conn, op))
        return 0;
    if (!op->issued)
        op->region = vbi_landing_region(conn, op);
    return vbi_fetch_step(conn, op);
}

int vbi_fetch_step(struct vbi_conn *conn, struct vbi_op *op)
{
    int rc = issue_pieces(conn, op, VBI_WORK_GET);
    return rc < 0 ? rc : set_aside(conn, op);
}

/* Atomics are atomic only on one card, so all go to the card that served the first. */
static struct vbi_link *atomic_link(struct vbi_conn *conn)
{
    for (unsigned i = 0; i < conn->link_count; i++)
        if (conn->atomic_card < 0 || conn->links[i]->peer.card == conn->atomic_card)
            return conn->links[i];
    return NULL;
}

int vbi_atomic_step(struct vbi_conn *conn, struct vbi_op *op)
{
    if (refuse_foreign_key(conn, op))
        return 0;
    struct vbi_link *link = atomic_link(conn);
    if (!link) {
        conn->engine->hooks->wants_rails(conn);
        vbi_op_refuse(op, vbi_fail(VB_EUNREACH, "atomic-card",
                                   "the card of %s that serves its atomics cannot be reached now; "
                                   "retry when its port is back",
                                   conn->peer));
        return 0;
    }
    if (!link->own.has_atomics || !link->peer.has_atomics) {
        vbi_op_refuse(op, vbi_fail(VB_ENOTSUP, "no-atomics",
                                   "%s%s has no atomic operations; send a message that asks the "
                                   "peer to do it",
                                   link->own.has_atomics ? "the card of " : "",
                                   link->own.has_atomics ? conn->peer : link->device->name));
        return 0;
    }
    conn->atomic_card = link->peer.card;
    int rc = issue(link, op, VBI_WORK_ATOMIC, ATOMIC_BYTES);
    return rc < 0 ? rc : set_aside(conn, op);
}

int vbi_rma_repost(struct vbi_conn *conn, struct vbi_work *work)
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
        launch(link, work);
    return rc;
}
