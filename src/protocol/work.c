#include "protocol/work.h"

#include "base/copy.h"
#include "transport/device_copy.h"

int vbi_work_take(struct vbi_conn *conn, enum vbi_work_kind kind, struct vbi_work **out)
{
    struct vbi_work *work = conn->worker->spare_works;
    if (VBI_LIKELY(work))
        conn->worker->spare_works = work->next;
    else if (!(work = calloc(1, sizeof *work)))
        return vbi_no_memory();
    work->conn = conn;
    work->kind = kind;
    work->len = 0;
    *out = work;
    return 0;
}

void vbi_work_recycle(struct vbi_work *work)
{
    struct vbi_worker *worker = work->conn->worker;
    if (work->bounce) {
        vbi_bounce_return(work->bounce);
        work->conn->in_flight.bounces--;
    }
    if (work->log.allocation)
        free(work->log.allocation);
    work->kind = VBI_WORK_INLINE;
    memset(&work->attempts, 0,
           offsetof(struct vbi_work, remote) - offsetof(struct vbi_work, attempts));
    work->next = worker->spare_works;
    worker->spare_works = work;
}

static bool is_older(struct vbi_work *a, struct vbi_work *b)
{
    int32_t ahead = (int32_t)(vbi_work_seq(a) - vbi_work_seq(b));
    return ahead ? ahead < 0
                 : !vbi_work_is_frame(a) && (vbi_work_is_frame(b) || a->order < b->order);
}

void vbi_work_return(struct vbi_work *work, struct vbi_work *last)
{
    struct vbi_recovery *recovery = &work->conn->recovery;
    bool follows_last = last && last->conn == work->conn && is_older(last, work);
    struct vbi_work **place = follows_last ? &last->next : &recovery->resend;
    while (*place && is_older(*place, work))
        place = &(*place)->next;
    work->next = *place;
    *place = work;
    recovery->has_unjudged_works = true;
}

static inline int take_bounce(struct vbi_work *work, struct vbi_device *device, bool for_read,
                              unsigned held)
{
    struct vbi_conn *conn = work->conn;
    int rc =
        vbi_bounce_take(&conn->worker->bounces, device, work->len, for_read, held, &work->bounce);
    conn->in_flight.bounces += rc == 0;
    if (rc == VB_EAGAIN && vbi_device_is_host(device)) /* A peer may delay its acknowledgement. */
        return vbi_await_card(conn, vbi_first_lane(conn));
    return rc == VB_EAGAIN ? vbi_conn_block(conn) : rc;
}

int vbi_work_bounce(struct vbi_work *work, struct vbi_device *device, bool for_read)
{
    return take_bounce(work, device, for_read, work->conn->in_flight.bounces);
}

int vbi_work_adapt(struct vbi_work *work, const struct vbi_lane *lane)
{
    struct vbi_device *device = lane->link->device;
    if (work->bounce) {
        int rc = vbi_bounce_move(&work->bounce, work->len, device);
        return rc == VB_EAGAIN ? vbi_await_card(work->conn, lane->link->lanes) : rc;
    }
    if (work->len <= lane->max_inline)
        return 0;
    /* The works behind it may hold the connection's whole quota until it has gone. */
    int rc = take_bounce(work, device, false, 0);
    if (rc == 0)
        memcpy(work->bounce->bytes, work->bytes, work->len);
    return rc == VB_EAGAIN ? vbi_await_card(work->conn, lane->link->lanes) : rc;
}

void vbi_post(struct vbi_worker *worker, struct vbi_lane *lane, struct vbi_request *request)
{
    assert(lane->queue->posted - lane->queue->completed < lane->queue->limit ||
           lane->queue->failure);
    if (VBI_UNLIKELY(worker->has_more)) {
        request->flags |= VBI_MORE;
        vbi_worker_defer_doorbell(worker);
    }
    lane->link->transport->post(lane, request);
}

static VBI_ALWAYS_INLINE void launch(struct vbi_work *work, struct vbi_rail *rail,
                                     struct vbi_lane *lane, struct vbi_request *request)
{
    unsigned device = lane->link->device->index;
    struct vbi_piece *piece = request->pieces;
    if (work->len)
        *piece++ = (struct vbi_piece){vbi_work_bytes(work), work->len,
                                      work->bounce ? &work->bounce->region->on[device] : NULL};
    if (work->region)
        *piece = (struct vbi_piece){work->user_bytes, work->user_len, &work->region->on[device]};
    rail->bytes += work->len + work->user_len;
    vbi_work_enqueue(work, lane);
    vbi_post(work->conn->worker, lane, request);
}

void vbi_work_begin(struct vbi_work *work, struct vbi_op *op, uint32_t *open)
{
    work->seq = work->conn->next_seq;
    work->order = ++work->conn->in_flight.last_order;
    work->open = open;
    ++*open;
    if ((work->op = op))
        op->works++;
}

static VBI_ALWAYS_INLINE void count_on_rail(struct vbi_work *work, struct vbi_rail *rail)
{
    struct vbi_in_flight *in_flight = &work->conn->in_flight;
    struct vbi_link *link = rail->link;
    if (work->kind == VBI_WORK_PUT) {
        in_flight->puts++;
        in_flight->puts_aside += !link->is_main;
        in_flight->has_unplaced_puts |= link->places_late && link->is_main;
    }
    work->rail = rail;
    rail->works_open++;
    rail->bytes_open += work->len + work->user_len;
}

/*
 * Each is signalled, for recovery must know which puts were acknowledged. Flushed completions would
 * not tell: some providers make those in software, for all that no completion has passed. A batch
 * counts as one put in this, and its last request is signalled.
 */
void vbi_work_post(struct vbi_work *work, struct vbi_rail *rail, struct vbi_request *request)
{
    request->flags = (request->flags & VBI_BATCHED ? VBI_BATCHED | VBI_MORE : VBI_SIGNAL) |
                     vbi_placement_flag(rail->link, request->opcode);
    count_on_rail(work, rail);
    launch(work, rail, rail->link->lanes, request);
}

void vbi_work_count_on_rail(struct vbi_work *work, struct vbi_rail *rail)
{
    count_on_rail(work, rail);
    rail->bytes += work->user_len;
}

int vbi_await_card(struct vbi_conn *conn, struct vbi_lane *lane)
{
    lane->link->transport->confirm(lane);
    return vbi_conn_block(conn);
}

int vbi_await_placement(struct vbi_conn *conn)
{
    struct vbi_in_flight *in_flight = &conn->in_flight;
    struct vbi_lane *first = vbi_first_lane(conn);
    if (in_flight->has_unplaced_puts && vbi_lane_has_room(first)) {
        struct vbi_work *work;
        VBI_TRY(vbi_work_take(conn, VBI_WORK_FENCE, &work));
        in_flight->has_unplaced_puts = false;
        vbi_work_begin(work, NULL, &in_flight->fences);
        vbi_work_post(work, conn->rails[0], &(struct vbi_request){.opcode = VBI_FENCE});
    }
    return in_flight->has_unplaced_puts || in_flight->fences ? vbi_await_card(conn, first) : 0;
}

int vbi_lane_admit(struct vbi_conn *conn, struct vbi_lane *lane, bool is_ordered)
{
    /* One send queue keeps its own order; across two, only a completion does. */
    struct vbi_lane *first = vbi_first_lane(conn);
    VBI_TRY(is_ordered && lane->link->peer.card != first->link->peer.card
                ? vbi_await_placement(conn)
                : 0);
    if (is_ordered &&
        (lane->queue == first->queue ? conn->in_flight.puts_aside : conn->in_flight.puts))
        return vbi_await_card(conn, first);
    return vbi_lane_has_room(lane) ? 0 : vbi_await_card(conn, lane);
}

size_t vbi_work_fit(const struct vbi_conn *conn, size_t len)
{
    const struct vbi_bounce_pool *pools = conn->worker->bounces.pools[0];
    size_t small = pools[0].buffer_bytes - VBI_FRAME_HEAD;
    if (VBI_UNLIKELY(vbi_first_lane(conn)->is_busy)) /* Its frames are posted from such buffers. */
        len = VBI_MIN(len, vbi_bounce_max(&conn->worker->bounces));
    if (VBI_LIKELY(!pools[len > small].is_stalled))
        return len;
    if (!pools[0].is_stalled)
        return small;
    uint32_t max_inline = vbi_first_lane(conn)->max_inline;
    if (max_inline <= VBI_FRAME_HEAD + VBI_FRAGMENT_HEADER)
        return len;
    return VBI_MIN(len, VBI_MIN(max_inline - VBI_FRAME_HEAD, conn->rails[0]->credits[0].max_body));
}

/* Choose the lane for a body of @len, and see that it can take the frame now. */
static VBI_ALWAYS_INLINE int admit_frame(struct vbi_conn *conn, enum vbi_frame_type type,
                                         size_t len, bool is_ordered, struct vbi_lane **lane)
{
    const struct vbi_credits *credits = conn->rails[0]->credits;
    for (*lane = vbi_first_lane(conn); credits->max_body < len; ++*lane)
        credits++;
    if (type < VBI_CLOSE && credits->sent == credits->allowed)
        return VB_EAGAIN; /* until VBI_CREDIT */
    return !conn->in_flight.puts && vbi_lane_has_room(*lane)
               ? 0
               : vbi_lane_admit(conn, *lane, is_ordered);
}

static VBI_ALWAYS_INLINE void launch_frame(struct vbi_work *work, struct vbi_lane *lane,
                                           uint8_t type)
{
    struct vbi_credits *credits = lane->owner;
    vbi_store32(vbi_work_bytes(work), credits->rail->tag | type);
    credits->sent += (type & VBI_TYPE_MASK) < VBI_CLOSE;
    /* Only the first lane is ever asked to confirm, and a bounce buffer is wanted back soon. */
    bool is_signalled = work->bounce || lane != lane->link->lanes || type == VBI_CLOSE;
    launch(work, credits->rail, lane,
           &(struct vbi_request){.opcode = VBI_SEND, .flags = is_signalled ? VBI_SIGNAL : 0});
}

/* Build a frame in the peer's own buffer. It needs no work, since it has arrived at once. */
static int write_frame(struct vbi_conn *conn, struct vbi_lane *lane,
                       const struct vbi_frame_parts *parts)
{
    const struct vbi_transport *transport = lane->link->transport;
    struct vbi_credits *credits = lane->owner;
    enum vbi_frame_type type = parts->type & VBI_TYPE_MASK;
    size_t header_len = parts->header.iov_len, len = VBI_FRAME_HEAD + header_len + parts->len;
    uint64_t seq = type <= VBI_CLOSE ? conn->next_seq : 0;
    uint8_t *body = transport->reserve(lane, seq << 32 | credits->rail->tag | parts->type, len);
    if (!body)
        return vbi_conn_block(conn);
    conn->next_seq += type <= VBI_CLOSE;
    vbi_copy(body, parts->header.iov_base, header_len);
    for (size_t done = 0, run; done < parts->len; done += run) {
        uint8_t *bytes;
        run = vbi_span_run(parts->span, parts->offset + done, parts->len - done, &bytes);
        transport->fill(lane, body + header_len + done, bytes, run);
    }
    transport->commit(lane, len);
    credits->sent += type < VBI_CLOSE;
    credits->rail->bytes += len;
    conn->probes.idle_out += vbi_frame_is_idle(type);
    return 0;
}

static void lend_bytes(struct vbi_work *work, const struct vbi_frame_parts *parts)
{
    struct vbi_op *op = parts->lender;
    size_t start = VBI_FRAME_HEAD + parts->header.iov_len;
    uint8_t *bytes;
    vbi_span_run(parts->span, parts->offset, parts->len, &bytes);
    if (parts->fetches &&
        vbi_copy_from_device(op->region, vbi_work_bytes(work) + start, bytes, parts->len) == 0)
        return;
    work->len = start;
    work->op = op;
    op->works++;
    work->user_bytes = bytes;
    work->user_len = parts->len;
    work->region = vbi_region_part(op->region, bytes);
}

int vbi_frame_send(struct vbi_conn *conn, const struct vbi_frame_parts *parts)
{
    enum vbi_frame_type type = parts->type & VBI_TYPE_MASK;
    size_t header_len = parts->header.iov_len;
    struct vbi_lane *lane;
    struct vbi_work *work = NULL;
    assert(header_len + parts->len <= vbi_frame_max(conn));
    VBI_TRY(admit_frame(conn, type, header_len + parts->len, vbi_frame_reveals_puts(type), &lane));
    if (lane->link->transport->reserve &&
        (!lane->is_busy || parts->len + header_len > vbi_bounce_max(&conn->worker->bounces)))
        return write_frame(conn, lane, parts);
    VBI_TRY(vbi_work_take(conn, VBI_WORK_INLINE, &work));
    work->len = VBI_FRAME_HEAD + header_len + (parts->lender && !parts->fetches ? 0 : parts->len);
    if (work->len > lane->max_inline || parts->lender) {
        work->kind = VBI_WORK_FRAME;
        /* Frames that wait to be sent again may hold the whole quota, and wait for this one. */
        int rc = type >= VBI_CREDIT ? vbi_work_adapt(work, lane)
                                    : vbi_work_bounce(work, lane->link->device, false);
        if (rc < 0)
            vbi_work_recycle(work);
        VBI_TRY(rc);
    }
    uint8_t *frame = vbi_work_bytes(work);
    vbi_store32(frame + 4, type <= VBI_CLOSE ? conn->next_seq++ : 0);
    vbi_copy(frame + VBI_FRAME_HEAD, parts->header.iov_base, header_len);
    if (parts->lender) {
        lend_bytes(work, parts);
    } else if (parts->len) {
        vbi_span_read(parts->span, parts->offset, frame + VBI_FRAME_HEAD + header_len, parts->len);
    }
    conn->probes.idle_out += vbi_frame_is_idle(type);
    work->open = parts->open ? parts->open : &conn->in_flight.control;
    ++*work->open;
    launch_frame(work, lane, parts->type);
    return 0;
}

int vbi_frame_resend(struct vbi_work *work)
{
    struct vbi_conn *conn = work->conn;
    size_t len = work->len + work->user_len - VBI_FRAME_HEAD;
    if (len > vbi_frame_max(conn))
        return vbi_fail(VB_EPEER, "path-failed",
                        "the path to %s failed, and the one that is left has smaller buffers; set "
                        "VERBENA_QUEUES so that all cards have the same",
                        conn->peer);
    /* Whatever its type, its arrival may release a later notification at the peer. */
    struct vbi_lane *lane;
    VBI_TRY(admit_frame(conn, vbi_work_type(work), len, true, &lane));
    VBI_TRY(vbi_work_adapt(work, lane));
    launch_frame(work, lane, vbi_work_bytes(work)[0]);
    return 0;
}
