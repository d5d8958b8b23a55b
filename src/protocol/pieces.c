#include "protocol/pieces.h"

#include "protocol/completion.h"
#include "protocol/outcome.h"
#include "protocol/remote_access.h"
#include "protocol/rma.h"

#define BATCH_BYTES (4 * VBI_MIB)
#define HOST_BATCH_BYTES VBI_MIB /* which the processor may copy as it is posted */
enum {
    BATCH_REQUESTS = 32,  /* of a batch that is posted a request at a time */
    BATCHES_IN_QUEUE = 4, /* so that the card has work while room comes free */
    COPIED_SHARE = 16,
    IN_PLACE_MIN = 4096, /* of unregistered pieces, on average; shorter ones are copied faster */
};

static enum vbi_work_kind work_kind(const struct vbi_op *op)
{
    return op->kind == VBI_OP_PUT ? VBI_WORK_PUT : VBI_WORK_READ;
}

/* Find the byte at @offset of the list, here and at the peer. Gives how many of @len follow it. */
static size_t locate(struct vbi_op *op, uint64_t offset, size_t len, uint8_t **local,
                     uint64_t *remote)
{
    len = vbi_span_run(&op->span, offset, len, local);
    *remote = op->remote.address + op->offsets[op->span.at] + (offset - op->span.at_offset);
    return len;
}

/* Whether a further request may follow the next one, for which the transport may post two. */
static inline bool has_room_for_more(const struct vbi_lane *lane)
{
    const struct vbi_send_queue *queue = lane->queue;
    return queue->posted - queue->completed + 2 < queue->limit && lane->link->iface->room > 2;
}

/* A region in parts has other keys in each, so there a batch stays within one part. */
static void post_each(struct vbi_work *work, struct vbi_rail *rail, struct vbi_request *request,
                      uint64_t len)
{
    struct vbi_op *op = work->op;
    struct vbi_span *span = &op->span;
    struct vbi_lane *lane = rail->link->lanes;
    struct vbi_piece *piece = request->pieces;
    void (*post)(struct vbi_lane *, const struct vbi_request *) = rail->link->transport->post;
    bool has_parts = op->region->parts || op->remote.indirect_cards;
    const struct iovec *part = &span->iov[span->at];
    const uint64_t *offset = &op->offsets[span->at], base = op->remote.address;
    uint64_t first_id = lane->queue->posted, left = len - piece->len;
    bool is_whole = piece->bytes + piece->len == (uint8_t *)part->iov_base + part->iov_len;
    request->flags = VBI_BATCHED | VBI_MORE | vbi_placement_flag(rail->link, request->opcode);
    for (unsigned count = is_whole ? 1 : BATCH_REQUESTS;
         count < BATCH_REQUESTS && left && part[1].iov_len <= left && has_room_for_more(lane);
         count++) {
        if (VBI_UNLIKELY(has_parts) &&
            (!vbi_region_holds(work->region, part[1].iov_base, part[1].iov_len) ||
             !vbi_remote_is_one_part(&op->remote, request->address, base + offset[1],
                                     part[1].iov_len)))
            break;
        post(lane, request);
        span->at_offset += part++->iov_len;
        piece->bytes = part->iov_base;
        piece->len = part->iov_len;
        request->address = base + *++offset;
        left -= piece->len;
    }
    span->at = part - span->iov;
    work->user_len = len - left;
    work->earlier = lane->queue->posted - first_id;
    request->flags = VBI_SIGNAL | vbi_placement_flag(rail->link, request->opcode);
    vbi_work_count_on_rail(work, rail);
    vbi_work_enqueue(work, lane);
    vbi_post(op->conn->worker, lane, request);
}

/* How many requests the next batch on @lane may have. The transport may post one more. */
static uint32_t batch_room(const struct vbi_lane *lane)
{
    const struct vbi_send_queue *queue = lane->queue;
    int64_t room = (int64_t)queue->limit - (int64_t)(queue->posted - queue->completed);
    room = VBI_MIN(room, lane->link->iface->room) - 1;
    return VBI_CLAMP(room, 1, VBI_CLAMP(queue->limit / BATCHES_IN_QUEUE, 8, VBI_BATCH_MAX));
}

static void post_together(struct vbi_work *work, struct vbi_rail *rail, struct vbi_request *request,
                          uint64_t len)
{
    struct vbi_op *op = work->op;
    struct vbi_span *span = &op->span;
    struct vbi_lane *lane = rail->link->lanes;
    struct vbi_batch batch = {&span->iov[span->at], &op->offsets[span->at],
                              VBI_MIN(batch_room(lane), span->iov_count - span->at), len};
    request->address = op->remote.address;
    request->flags = vbi_placement_flag(rail->link, request->opcode);
    vbi_work_enqueue(work, lane);
    work->id = lane->link->transport->post_batch(lane, request, &batch);
    work->earlier = batch.count - 1;
    work->user_len = batch.len;
    vbi_work_count_on_rail(work, rail);
    span->at += work->earlier;
    span->at_offset += batch.len - span->iov[span->at].iov_len;
}

/*
 * Post the bytes from work->offset, as far as one batch goes and at most @len. @request describes
 * the first. Short lists go a request at a time, so that with VB_MORE several share a doorbell.
 */
static void post_batch(struct vbi_work *work, struct vbi_rail *rail, struct vbi_request *request,
                       uint64_t len)
{
    const struct vbi_op *op = work->op;
    if (rail->link->transport->post_batch && op->span.iov_count >= BATCH_REQUESTS &&
        !op->region->parts && !op->remote.indirect_cards &&
        request->pieces[0].len == op->span.iov[op->span.at].iov_len)
        post_together(work, rail, request, VBI_MIN(len, UINT32_MAX));
    else
        post_each(work, rail, request, len);
}

/* Give a new work, for the batch that starts at @offset, and describe its first request. */
static int begin_batch(struct vbi_op *op, struct vbi_rail *rail, uint64_t offset, uint64_t len,
                       struct vbi_request *request, struct vbi_work **out)
{
    uint8_t *local;
    uint64_t remote;
    len = locate(op, offset, len, &local, &remote);
    VBI_TRY(vbi_rma_aim(op, rail, remote, request));
    VBI_TRY(vbi_work_take(op->conn, work_kind(op), out));
    struct vbi_work *work = *out;
    work->region = vbi_region_part(op->region, local);
    work->offset = offset;
    work->attempts = op->attempts;
    request->pieces[0] = (struct vbi_piece){
        local, vbi_region_run(op->region, local, vbi_remote_run(&op->remote, remote, len)),
        &work->region->on[rail->link->device->index]};
    vbi_work_begin(work, op, &vbi_op_stream(op)->works_open);
    return 0;
}

static int issue_in_place(struct vbi_op *op, struct vbi_rail *rail, uint64_t len)
{
    struct vbi_request request;
    struct vbi_work *work;
    VBI_TRY(begin_batch(op, rail, op->issued, len, &request, &work));
    post_batch(work, rail, &request, len);
    op->issued += work->user_len;
    return 0;
}

static int issue_copies(struct vbi_op *op, struct vbi_rail *rail, uint64_t len)
{
    struct vbi_worker *worker = op->conn->worker;
    struct vbi_lane *lane = rail->link->lanes;
    uint64_t end = op->issued + len, remote;
    int rc = 0;
    unsigned count = 0;
    for (bool is_last = false; rc == 0 && !is_last; count += rc == 0) {
        uint8_t *local;
        size_t most = VBI_MIN(op->end - op->issued, vbi_bounce_max(&worker->bounces));
        size_t run = locate(op, op->issued, most, &local, &remote);
        is_last =
            count + 1 == BATCH_REQUESTS || op->issued + run >= end || !has_room_for_more(lane);
        rc = vbi_rma_post(op, work_kind(op), rail, remote, run, is_last ? 0 : VBI_BATCHED);
    }
    if (rc < 0 && count) { /* It has had to stop before the request that was to be signalled. */
        lane->link->transport->confirm(lane);
        lane->link->transport->ring(lane->link->iface);
    }
    return rc;
}

static void choose_region(struct vbi_op *op)
{
    const struct vbi_conn *conn = op->conn;
    bool needs_copy = op->kind == VBI_OP_GET
                          ? conn->rails[0]->link->device->opens_read_sinks
                          : op->len <= vbi_first_lane(conn)->max_inline && !op->is_on_device;
    bool is_worth_it = op->mem || op->len >= op->span.iov_count * IN_PLACE_MIN;
    op->region = !needs_copy && is_worth_it ? vbi_op_home(op) : NULL;
}

static int issue(struct vbi_op *op)
{
    struct vbi_conn *conn = op->conn;
    bool minds_distance = vbi_op_minds_distance(op);
    VBI_TRY(minds_distance ? vbi_await_near_rails(op) : 0);
    uint64_t stripe = conn->worker->tuning.stripe_bytes;
    uint64_t cost = op->len + op->span.iov_count * VBI_REQUEST_COST;
    uint64_t most = vbi_rail_is_on_host(conn->rails[0])    ? HOST_BATCH_BYTES
                    : cost > stripe && vbi_has_rails(conn) ? stripe
                                                           : BATCH_BYTES;
    if (!op->region) /* One batch must leave bounce buffers for the other rails. */
        most = VBI_MIN(most, conn->worker->bounces.budget / COPIED_SHARE);
    struct vbi_rail *rail = cost > stripe    ? NULL
                            : minds_distance ? vbi_rail_nearby(op, cost)
                                             : vbi_rail_for_small(op, cost);
    while (op->issued < op->end) {
        uint64_t len = VBI_MIN(most, op->end - op->issued);
        if (cost > stripe && !(rail = vbi_rail_for_batch(op, len)))
            return vbi_await_card(conn, vbi_first_lane(conn));
        int rc = op->region ? issue_in_place(op, rail, len) : issue_copies(op, rail, len);
        if (rc < 0 && !vbi_rail_give_up_copies(op, &rail, rc))
            return rc;
    }
    return 0;
}

/* Where a put list that is stopped now ends: with the piece that it has begun. */
static uint64_t stopping_place(struct vbi_op *op)
{
    uint8_t *local;
    if (!op->issued)
        return 0;
    return op->issued - 1 + vbi_span_run(&op->span, op->issued - 1, SIZE_MAX, &local);
}

bool vbi_put_list_is_within_piece(struct vbi_op *op)
{
    return op->offsets && op->kind == VBI_OP_PUT && op->issued < stopping_place(op);
}

int vbi_pieces_step(struct vbi_op *op)
{
    if (op->kind == VBI_OP_GET || !op->issued)
        choose_region(op);
    op->end = op->stop_code ? stopping_place(op) : op->len;
    VBI_TRY(issue(op));
    VBI_TRY(op->stop_code ? 0 : vbi_put_notify(op));
    return vbi_op_await_works(op, VBI_OP_DONE);
}

/* The new link may have less room, or other parts, so the batch may become several. */
int vbi_batch_resend(struct vbi_work *work)
{
    struct vbi_rail *rail = work->conn->rails[0];
    while (work->user_len) {
        struct vbi_request request;
        struct vbi_work *again;
        VBI_TRY(begin_batch(work->op, rail, work->offset, work->user_len, &request, &again));
        again->seq = work->seq;
        again->order = work->order;
        again->attempts = work->attempts;
        post_batch(again, rail, &request, work->user_len);
        work->offset += again->user_len;
        work->user_len -= again->user_len;
    }
    vbi_work_finish(work, false);
    return 0;
}
