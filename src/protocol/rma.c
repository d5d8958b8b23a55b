#include "protocol/rma.h"

#include "protocol/eager.h"
#include "protocol/outcome.h"
#include "protocol/remote_access.h"
#include "protocol/rkey_cache.h"

enum {
    PIECE_MAX = 16 << 20, /* on one rail; far below any card's largest message */
    PIECES_PER_RAIL = 4,  /* of a blocking call, so that a faster rail comes back for more */
    UNKNOWN_MBPS = 100000,
};

bool vbi_op_rkey(const struct vbi_op *op, const struct vbi_rail *rail, uint32_t *rkey)
{
    const struct vbi_remote *remote = &op->remote;
    if (op->kind != VBI_OP_SEND && op->kind != VBI_OP_RECV) {
        *rkey = remote->by_card[rail->link->peer.card];
        return true;
    }
    for (unsigned i = 0; i < remote->key_count; i++) {
        *rkey = remote->by_link[i].rkey;
        if (remote->by_link[i].link == rail->link->own.id)
            return true;
    }
    return false;
}

/* The rail that would finish a piece of @len first, among those that can take it. */
static struct vbi_rail *choose_rail(struct vbi_op *op, enum vbi_work_kind kind, size_t len)
{
    struct vbi_conn *conn = op->conn;
    struct vbi_rail *best = NULL;
    uint64_t best_ns = UINT64_MAX;
    conn->next_rail++;
    for (unsigned i = 0; i < conn->rail_count; i++) {
        struct vbi_rail *rail = conn->rails[(conn->next_rail + i) % conn->rail_count];
        const struct vbi_link *link = rail->link;
        uint32_t rkey, mbps = link->speed_mbps ? link->speed_mbps : UNKNOWN_MBPS;
        uint64_t ns = link->latency_ns + (rail->bytes_open + len) * 8000 / mbps;
        /* An async call may be the program's last for a while, so it posts all that it can. */
        if (ns < best_ns && (op->flags & VB_ASYNC || rail->works_open < PIECES_PER_RAIL) &&
            vbi_lane_has_room(link->lanes) && vbi_op_rkey(op, rail, &rkey) &&
            (kind != VBI_WORK_READ || vbi_access_has_sink(op, rail))) {
            best = rail;
            best_ns = ns;
        }
    }
    return best;
}

static bool is_striped(const struct vbi_op *op)
{
    struct vbi_conn *conn = op->conn;
    if (!op->region || op->len <= conn->worker->tuning.stripe_bytes ||
        vbi_rail_is_on_host(conn->rails[0]))
        return false;
    if (!conn->has_asked_for_rails) {
        conn->has_asked_for_rails = true;
        conn->worker->hooks->wants_rails(conn);
    }
    return conn->rail_count > 1;
}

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
    return 0;
}

static bool is_indirect(const struct vbi_remote *remote, const struct vbi_rail *rail)
{
    return remote->indirect_cards >> rail->link->peer.card & 1 && !vbi_rail_is_on_host(rail);
}

/* How many of the @len bytes at @address lie in one part of the peer's region. */
static size_t remote_run(const struct vbi_remote *remote, uint64_t address, size_t len)
{
    if (VBI_LIKELY(!remote->indirect_cards) || !remote->table.part_shift)
        return len;
    uint64_t part_bytes = (uint64_t)1 << remote->table.part_shift;
    return VBI_MIN(len, part_bytes - address % part_bytes);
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

/*
 * A relaxed write may still be on its way to memory when it is acknowledged, and a later one may
 * pass it. So from now on, a flush waits for placement. On iWARP, every completion does.
 */
static void allow_for_relaxed_ordering(struct vbi_link *link, const struct vbi_remote *remote)
{
    if (VBI_UNLIKELY(remote->is_relaxed) && !link->device->iwarp &&
        !vbi_device_is_host(link->device))
        link->places_late = true;
}

int vbi_rma_issue_piece(struct vbi_op *op, enum vbi_work_kind kind, struct vbi_rail *rail,
                        size_t len)
{
    static const uint8_t opcodes[] = {[VBI_OP_SEND] = VBI_WRITE,
                                      [VBI_OP_PUT] = VBI_WRITE,
                                      [VBI_OP_GET] = VBI_READ,
                                      [VBI_OP_RECV] = VBI_READ,
                                      [VBI_OP_FETCH_ADD] = VBI_FETCH_ADD,
                                      [VBI_OP_COMPARE_SWAP] = VBI_COMPARE_SWAP};
    struct vbi_conn *conn = op->conn;
    struct vbi_work *work;
    VBI_TRY(
        vbi_lane_admit(conn, rail->link->lanes, op->kind == VBI_OP_GET || kind == VBI_WORK_ATOMIC));
    struct vbi_request request = {.opcode = opcodes[op->kind],
                                  .secret = op->remote.secret,
                                  .address = op->remote.address + op->issued,
                                  .operand = op->operand,
                                  .desired = op->desired};
    vbi_op_rkey(op, rail, &request.rkey);
    if (VBI_UNLIKELY(is_indirect(&op->remote, rail)))
        VBI_TRY(vbi_rkey_look_up(rail, &op->remote, request.address, &request.rkey));
    VBI_TRY(vbi_work_take(conn, kind, &work));
    int rc = choose_bytes(work, op, rail->link, remote_run(&op->remote, request.address, len));
    if (rc < 0) {
        vbi_work_recycle(work);
        return rc;
    }
    work->attempts = op->attempts;
    work->offset = op->issued;
    work->remote.address = request.address;
    if (kind == VBI_WORK_PUT) {
        keep_keys(work, &op->remote);
        allow_for_relaxed_ordering(rail->link, &op->remote);
    }
    op->issued += work->len + work->user_len;
    /* A put that was copied is done as far as its caller can tell. */
    vbi_work_begin(work, kind == VBI_WORK_PUT && !op->region ? NULL : op,
                   op->kind == VBI_OP_RECV ? &conn->in_flight.control
                                           : &vbi_op_stream(op)->works_open);
    vbi_work_post(work, rail, &request);
    return 0;
}

int vbi_rma_issue(struct vbi_op *op, enum vbi_work_kind kind)
{
    struct vbi_conn *conn = op->conn;
    bool stripes = is_striped(op);
    size_t piece = stripes      ? conn->worker->tuning.stripe_bytes
                   : op->region ? PIECE_MAX
                                : vbi_bounce_max(&conn->worker->bounces);
    int rc = 0;
    while (rc == 0 && op->issued < op->end) {
        size_t len = VBI_MIN(piece, op->end - op->issued);
        struct vbi_rail *rail = stripes ? choose_rail(op, kind, len) : conn->rails[0];
        rc = stripes && !rail ? vbi_await_card(conn, vbi_first_lane(conn))
                              : vbi_rma_issue_piece(op, kind, rail, len);
    }
    return rc;
}

int vbi_put_step(struct vbi_op *op)
{
    if (!op->issued && op->len > vbi_first_lane(op->conn)->max_inline)
        op->region = vbi_op_registration(op);
    op->end = op->len;
    VBI_TRY(vbi_rma_issue(op, VBI_WORK_PUT));
    uint64_t value = htole64(op->operand);
    if (op->flags & VB_NOTIFY)
        VBI_TRY(vbi_stream_send(vbi_op_stream(op), VBI_NOTIFY, (struct iovec){&value, sizeof value},
                                NULL, 0));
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
    allow_for_relaxed_ordering(rail->link, &work->remote);
    vbi_work_post(work, rail, &request);
    return 0;
}
