#include "protocol/rma.h"

#include "protocol/eager.h"
#include "protocol/outcome.h"
#include "protocol/remote_access.h"
#include "protocol/rkey_cache.h"

enum {
    SHARE_UNIT = 64 << 10,   /* beside which a request costs little */
    PIECE_MAX = 16 << 20,    /* on one rail; far below any card's largest message */
    HOST_PIECE_MAX = 4 << 20 /* which the processor may copy as it is posted */
};

/* Point @work at the caller's memory if that is registered, and else at a copy. */
static int choose_bytes(struct vbi_work *work, struct vbi_op *op, const struct vbi_link *link,
                        size_t len)
{
    if (op->region) {
        len = vbi_span_run(&op->span, op->issued, len, &work->user_bytes);
        work->user_len = vbi_region_run(op->region, work->user_bytes, len);
        work->region = vbi_region_part(op->region, work->user_bytes);
        return 0;
    }
    bool is_outward = work->kind == VBI_WORK_PUT || work->kind == VBI_WORK_WRITE;
    work->len = is_outward ? vbi_work_fit(op->conn, len) : len;
    VBI_TRY(is_outward && work->len <= link->lanes[0].max_inline
                ? 0
                : vbi_work_bounce(work, link->device, !is_outward));
    if (is_outward)
        vbi_span_read(&op->span, op->issued, vbi_work_bytes(work), work->len);
    else if (op->offsets) /* Its completion need not search the list. */
        vbi_span_run(&op->span, op->issued, len, &work->user_bytes);
    return 0;
}

static bool is_indirect(const struct vbi_remote *remote, const struct vbi_rail *rail)
{
    return remote->indirect_cards >> rail->link->peer.card & 1 && !vbi_rail_is_on_host(rail);
}

/* Keep what the put needs to be posted again, on any rail. */
static void keep_keys(struct vbi_work *work, const struct vbi_remote *remote)
{
    for (unsigned i = 0; i < remote->key_count; i++)
        work->remote.by_card[i] = remote->by_card[i];
    work->remote.secret = remote->secret;
    work->remote.is_relaxed = remote->is_relaxed;
    work->remote.indirect_cards = remote->indirect_cards;
    if (VBI_UNLIKELY(remote->indirect_cards))
        work->remote.table = remote->table;
}

static VBI_ALWAYS_INLINE int aim(struct vbi_op *op, struct vbi_rail *rail, uint64_t address,
                                 struct vbi_request *request)
{
    static const uint8_t opcodes[] = {[VBI_OP_SEND] = VBI_WRITE,
                                      [VBI_OP_PUT] = VBI_WRITE,
                                      [VBI_OP_GET] = VBI_READ,
                                      [VBI_OP_RECV] = VBI_READ,
                                      [VBI_OP_FETCH_ADD] = VBI_FETCH_ADD,
                                      [VBI_OP_COMPARE_SWAP] = VBI_COMPARE_SWAP};
    bool is_ordered = op->kind >= VBI_OP_GET && op->kind <= VBI_OP_COMPARE_SWAP;
    VBI_TRY(vbi_lane_admit(op->conn, rail->link->lanes, is_ordered));
    *request = (struct vbi_request){.opcode = opcodes[op->kind],
                                    .secret = op->remote.secret,
                                    .address = address,
                                    .operand = op->operand,
                                    .desired = op->desired};
    vbi_op_rkey(op, rail, &request->rkey);
    if (VBI_UNLIKELY(is_indirect(&op->remote, rail)))
        VBI_TRY(vbi_rkey_look_up(rail, &op->remote, address, &request->rkey));
    if (op->kind == VBI_OP_PUT)
        vbi_allow_for_relaxed_ordering(rail->link, &op->remote);
    return 0;
}

int vbi_rma_aim(struct vbi_op *op, struct vbi_rail *rail, uint64_t address,
                struct vbi_request *request)
{
    return aim(op, rail, address, request);
}

int vbi_rma_post(struct vbi_op *op, enum vbi_work_kind kind, struct vbi_rail *rail,
                 uint64_t address, size_t len, uint8_t flags)
{
    struct vbi_conn *conn = op->conn;
    struct vbi_request request;
    struct vbi_work *work;
    VBI_TRY(aim(op, rail, address, &request));
    VBI_TRY(vbi_work_take(conn, kind, &work));
    int rc = choose_bytes(work, op, rail->link, vbi_remote_run(&op->remote, address, len));
    if (rc < 0) {
        vbi_work_recycle(work);
        return rc;
    }
    work->attempts = op->attempts;
    work->offset = op->issued;
    work->remote.address = address;
    if (kind == VBI_WORK_PUT)
        keep_keys(work, &op->remote);
    op->issued += work->len + work->user_len;
    /* A put that was copied is done as far as its caller can tell. */
    vbi_work_begin(work, kind == VBI_WORK_PUT && !op->region ? NULL : op,
                   op->kind == VBI_OP_RECV ? &conn->in_flight.control
                                           : &vbi_op_stream(op)->works_open);
    request.flags = flags;
    vbi_work_post(work, rail, &request);
    return 0;
}

/* Shorter than a whole stripe where that would leave rails idle. */
static size_t stripe_of(const struct vbi_op *op)
{
    uint64_t share = ((op->len - 1) / op->conn->rail_count / SHARE_UNIT + 1) * SHARE_UNIT;
    return VBI_MIN(share, op->conn->worker->tuning.stripe_bytes);
}

static int issue_stripes(struct vbi_op *op, enum vbi_work_kind kind)
{
    struct vbi_conn *conn = op->conn;
    while (op->issued < op->end) {
        size_t len = VBI_MIN(stripe_of(op), op->end - op->issued);
        struct vbi_rail *rail = vbi_rail_for_stripe(op, len);
        VBI_TRY(rail ? vbi_rma_issue_piece(op, kind, rail, len)
                     : vbi_await_card(conn, vbi_first_lane(conn)));
    }
    return 0;
}

/* Other threads get their turn between the pieces. */
static int issue_copies(struct vbi_op *op, enum vbi_work_kind kind)
{
    struct vbi_conn *conn = op->conn;
    while (op->issued < op->end) {
        size_t len = VBI_MIN(HOST_PIECE_MAX, op->end - op->issued);
        VBI_TRY(vbi_rma_issue_piece(op, kind, conn->rails[0], len));
        if (op->issued < op->end && vbi_lock_is_wanted(&conn->worker->lock))
            return vbi_await_card(conn, vbi_first_lane(conn));
    }
    return 0;
}

static VBI_ALWAYS_INLINE int issue_on(struct vbi_op *op, enum vbi_work_kind kind,
                                      struct vbi_rail *rail)
{
    size_t piece = op->region ? PIECE_MAX : vbi_bounce_max(&op->conn->worker->bounces);
    while (op->issued < op->end) {
        int rc = vbi_rma_issue_piece(op, kind, rail, VBI_MIN(piece, op->end - op->issued));
        if (VBI_UNLIKELY(rc < 0) && !vbi_rail_give_up_copies(op, &rail, rc))
            return rc;
    }
    return 0;
}

static uint64_t cost_left(const struct vbi_op *op)
{
    return op->end - op->issued + VBI_REQUEST_COST;
}

/* All but a small put or get in host memory. */
static VBI_NEVER_INLINE int issue_any(struct vbi_op *op, enum vbi_work_kind kind, bool is_large)
{
    struct vbi_conn *conn = op->conn;
    bool minds_distance = vbi_op_minds_distance(op);
    VBI_TRY(minds_distance ? vbi_await_near_rails(op) : 0);
    if (is_large && op->region && vbi_has_rails(conn))
        return issue_stripes(op, kind);
    if (is_large && op->region && vbi_rail_is_on_host(conn->rails[0]))
        return issue_copies(op, kind);
    return issue_on(op, kind, minds_distance ? vbi_rail_nearby(op, cost_left(op)) : conn->rails[0]);
}

int vbi_rma_issue(struct vbi_op *op, enum vbi_work_kind kind)
{
    bool is_large = op->len > op->conn->worker->tuning.stripe_bytes;
    if (is_large || (op->kind != VBI_OP_PUT && op->kind != VBI_OP_GET) || vbi_op_minds_distance(op))
        return issue_any(op, kind, is_large);
    return issue_on(op, kind, vbi_rail_for_small(op, cost_left(op)));
}

int vbi_put_notify(struct vbi_op *op)
{
    uint64_t value = htole64(op->operand);
    if (!(op->flags & VB_NOTIFY))
        return 0;
    return vbi_stream_send(vbi_op_stream(op), VBI_NOTIFY, (struct iovec){&value, sizeof value},
                           NULL, 0);
}

int vbi_put_step(struct vbi_op *op)
{
    if (!op->issued && (op->len > vbi_first_lane(op->conn)->max_inline || op->is_on_device))
        op->region = vbi_op_registration(op);
    op->end = op->len;
    VBI_TRY(vbi_rma_issue(op, VBI_WORK_PUT));
    VBI_TRY(vbi_put_notify(op));
    return vbi_op_await_works(op, VBI_OP_DONE);
}

int vbi_get_step(struct vbi_op *op)
{
    if (vbi_rkey_cancel_read(op))
        return 0;
    vbi_access_choose_sink(op);
    op->end = op->len;
    VBI_TRY(vbi_rma_issue(op, VBI_WORK_READ));
    return vbi_op_await_works(op, VBI_OP_DONE);
}

int vbi_put_resend(struct vbi_work *work)
{
    struct vbi_rail *rail = work->conn->rails[0];
    VBI_TRY(vbi_lane_admit(work->conn, rail->link->lanes, false));
    struct vbi_request request = {.opcode = VBI_WRITE,
                                  .secret = work->remote.secret,
                                  .address = work->remote.address,
                                  .rkey = work->remote.by_card[rail->link->peer.card]};
    if (is_indirect(&work->remote, rail))
        VBI_TRY(vbi_rkey_look_up(rail, &work->remote, request.address, &request.rkey));
    VBI_TRY(vbi_work_adapt(work, rail->link->lanes));
    vbi_allow_for_relaxed_ordering(rail->link, &work->remote);
    vbi_work_post(work, rail, &request);
    return 0;
}
