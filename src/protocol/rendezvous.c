#include "protocol/rendezvous.h"

#include "protocol/card_copy.h"
#include "protocol/control.h"
#include "protocol/copy_costs.h"
#include "protocol/eager.h"
#include "protocol/outcome.h"
#include "protocol/rma.h"
#include "protocol/slices.h"

#include <verbena/transfer.h>

static struct vbi_op *find(struct vbi_conn *conn, enum vbi_op_state state, uint32_t id)
{
    VBI_EACH (op, &conn->ops[state], struct vbi_op, node) {
        if (op->id == id)
            return op;
    }
    return NULL;
}

/* @op enters @state once the peer can no longer reach its buffer. */
static int invalidate_then(struct vbi_op *op, enum vbi_op_state state)
{
    op->has_succeeded = state == VBI_OP_DONE && !op->stop_code;
    op->next_state = state;
    vbi_op_enter(op, VBI_OP_INVALIDATING);
    return 0;
}

int vbi_invalidate_step(struct vbi_op *op)
{
    VBI_TRY(vbi_access_invalidate(op));
    if (op->kind == VBI_OP_SEND) {
        vbi_op_stream(op)->rendezvous_open--;
        vbi_conn_schedule(op->conn); /* A flush may have waited for it. */
    }
    return vbi_op_await_works(op, op->next_state);
}

/* The sender */

int vbi_rts_step(struct vbi_op *op)
{
    struct vbi_stream *stream = vbi_op_stream(op);
    if (!vbi_window_has_room(stream, 0))
        return VB_EAGAIN;
    uint8_t body[VBI_LENGTH_BYTES + 1 + VBI_KEYS_MAX_BYTES];
    struct vbi_wire out = vbi_writer(body, sizeof body);
    op->remote.far_cards = 0;
    op->region = vbi_wants_zero_copy(op) || op->is_on_device ? vbi_op_registration(op) : NULL;
    vbi_put_number(&out, op->len, VBI_LENGTH_BYTES);
    bool takes_slices = !vbi_rail_is_on_host(op->conn->rails[0]) && vbi_may_slice(op);
    vbi_flags_write(
        op, (op->region ? VBI_IS_REGISTERED : 0) | (takes_slices ? VBI_TAKES_SLICES : 0), &out);
    bool offers = op->region && !op->span.iov && !op->is_on_device;
    VBI_TRY(offers ? vbi_access_open(op, op->span.base, op->len, true, &out) : 0);
    uint32_t id = op->conn->next_seq;
    const struct iovec rts = {body, out.at - body};
    VBI_TRY(op->flags & VB_TAGGED ? vbi_stream_send_tagged(stream, VBI_RTS, op->tag, rts, NULL, 0)
                                  : vbi_stream_send(stream, VBI_RTS, rts, NULL, 0));
    op->id = id;
    stream->rendezvous_open++;
    vbi_op_enter(op, VBI_OP_AWAITS_CTS);
    op->is_announced = true;
    return vbi_map_put(&op->conn->announced, vbi_rts_key(id), op);
}

void vbi_rts_withdraw(struct vbi_op *op)
{
    vbi_op_stream(op)->rendezvous_open++;
    invalidate_then(op, VBI_OP_DONE);
}

int vbi_on_answer(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    struct vbi_wire in = vbi_reader(frame->body, frame->len);
    uint32_t id = vbi_get_number(&in, 4);
    struct vbi_op *op = vbi_map_get(&conn->announced, vbi_rts_key(id));
    uint64_t len = frame->type == VBI_CTS ? vbi_get_number(&in, VBI_LENGTH_BYTES) : 0;
    uint8_t flags = frame->type == VBI_CTS ? vbi_get_number(&in, 1) : 0;
    bool is_slice = flags & VBI_IS_SLICE;
    if (op && op->state != VBI_OP_AWAITS_CTS && op->state != VBI_OP_OWES_RECALL &&
        !(is_slice && op->state == VBI_OP_SENDING_SLICES))
        op = NULL;
    if (!op && (conn->end.abort.code || conn->streams[VBI_PRIVATE_STREAM].has_recalled))
        return 0; /* The answer crossed VBI_ABORT, or came after a recall. */
    if (!op)
        return vbi_violation(conn, "it answered an RTS that was not sent");
    if (frame->type != VBI_DECLINE)
        op->stop_code = 0; /* Any recall has come too late. */
    if (frame->type == VBI_FIN || op->stop_code)
        return invalidate_then(op, VBI_OP_DONE);
    if (frame->type == VBI_DECLINE)
        return vbi_op_await_works(op, VBI_OP_DECLINED);
    vbi_keys_read(&in, flags, &op->remote);
    if (in.bad || !len || len > op->len - op->issued)
        return vbi_violation(conn, "it asked for bytes that the message does not have");
    if (is_slice) {
        if (op->state != VBI_OP_SENDING_SLICES)
            vbi_op_enter(op, VBI_OP_SENDING_SLICES);
        return vbi_slices_on_cts(op, len);
    }
    op->remote.address -= op->issued;
    op->end = op->issued + len;
    vbi_op_enter(op, VBI_OP_SENDING_DATA);
    return 0;
}

static int await_next_range(struct vbi_op *op)
{
    if (op->end == op->len)
        return invalidate_then(op, VBI_OP_DONE);
    vbi_op_enter(op, VBI_OP_AWAITS_CTS);
    return 0;
}

int vbi_data_step(struct vbi_op *op)
{
    uint32_t rkey;
    vbi_pin_if_cheaper(op);
    if (op->issued < op->end && vbi_op_rkey(op, op->conn->rails[0], &rkey)) {
        /* The DATA that ends the range waits, for a write that fails cannot be posted again. */
        VBI_TRY(vbi_rma_issue(op, VBI_WORK_WRITE));
        return vbi_op_await_works(op, VBI_OP_SENDING_DATA);
    }
    VBI_TRY(vbi_fragments_send(op, VBI_DATA));
    return await_next_range(op);
}

int vbi_slices_step(struct vbi_op *op)
{
    VBI_TRY(vbi_slices_send(op));
    return await_next_range(op);
}

int vbi_declined_step(struct vbi_op *op)
{
    /* A collective call reports the loss of its own messages. */
    op->conn->end.undelivered += op->stream == VBI_USER_STREAM;
    vbi_op_stream(op)->rendezvous_open--;
    vbi_conn_schedule(op->conn);
    return vbi_op_refuse(op, vbi_fail(VB_ECLOSED, "closed",
                                      "%s closed before it received the message", op->conn->peer));
}

/* The receiver */

int vbi_rts_read(const struct vbi_msg *frame, struct vbi_msg **out)
{
    struct vbi_wire in = vbi_reader(frame->body, frame->len);
    struct vbi_rts parsed = {.msg = {.type = VBI_RTS, .seq = frame->seq, .stream = frame->stream}};
    parsed.msg.len = vbi_get_number(&in, VBI_LENGTH_BYTES);
    parsed.flags = vbi_get_number(&in, 1);
    vbi_keys_read(&in, parsed.flags, &parsed.remote);
    if (in.bad || !parsed.msg.len || parsed.msg.len > VB_MESSAGE_MAX)
        return vbi_violation(frame->stream->conn, "its RTS has an impossible length");
    struct vbi_rts *rts = malloc(sizeof *rts);
    if (!rts)
        return vbi_no_memory();
    *rts = parsed;
    *out = &rts->msg;
    return 0;
}

void vbi_rendezvous_receive(struct vbi_op *op, const struct vbi_msg *msg)
{
    const struct vbi_rts *rts = (const struct vbi_rts *)msg;
    op->id = msg->seq;
    op->len = msg->len;
    op->may_stripe = rts->flags & VBI_IS_REGISTERED;
    op->remote = rts->remote;
    bool reads = vbi_op_home(op) && op->remote.key_count;
    if (rts->flags & VBI_TAKES_SLICES && !reads && !(op->mem && op->may_stripe) &&
        !op->is_on_device && op->conn->rail_count && vbi_may_slice(op) && vbi_has_rails(op->conn))
        vbi_access_use_slices(op);
    vbi_op_enter(op, reads ? VBI_OP_READING : VBI_OP_OWES_CTS);
    vbi_conn_schedule(op->conn);
}

int vbi_rendezvous_answer(const struct vbi_msg *rts, struct vbi_msg *into)
{
    struct vbi_op *op = malloc(sizeof *op);
    if (!op)
        return vbi_no_memory();
    vbi_op_init(op, VBI_OP_RECV);
    op->conn = rts->stream->conn;
    op->stream = rts->stream - op->conn->streams;
    op->is_internal = true;
    op->loan = into;
    op->span.base = into ? into->body : NULL;
    vbi_rendezvous_receive(op, rts);
    if (!into)
        vbi_op_enter(op, VBI_OP_OWES_DECLINE);
    return 0;
}

/* A sender offers a short message on the main rail alone. */
static bool lacks_nearest_rail(const struct vbi_op *op)
{
    uint32_t rkey;
    for (unsigned i = 0; i < op->conn->rail_count; i++)
        if (vbi_op_rkey(op, op->conn->rails[i], &rkey) &&
            vbi_rail_is_nearest(op, op->conn->rails[i]))
            return false;
    return !op->issued;
}

int vbi_read_step(struct vbi_op *op)
{
    VBI_TRY(vbi_op_minds_distance(op) ? vbi_await_near_rails(op) : 0);
    if (op->is_on_device ? lacks_nearest_rail(op) : vbi_prefers_frames(op)) {
        vbi_access_close(op);
        op->end = op->is_on_device ? 0 : op->len; /* A device's buffer may still be opened. */
        return vbi_op_await_works(op, VBI_OP_OWES_CTS);
    }
    uint32_t rkey;
    bool has_key = vbi_op_rkey(op, op->conn->rails[0], &rkey);
    if (has_key)
        vbi_access_choose_sink(op);
    if (!has_key || !op->region) {
        op->issued = op->end = 0;
        return vbi_op_await_works(op, VBI_OP_OWES_CTS);
    }
    op->end = op->len;
    VBI_TRY(vbi_read_timed(op));
    return vbi_op_await_works(op, VBI_OP_OWES_FIN);
}

/* The next piece of the buffer if it is worth opening, or else all up to the next one that is. */
static void choose_range(struct vbi_op *op)
{
    uint8_t *bytes;
    vbi_access_close(op);
    bool may_open = op->mem && vbi_op_home(op) && !op->conn->rails[0]->link->only_reads_windows;
    while (may_open && op->end < op->len) {
        uint64_t run = vbi_span_run(&op->span, op->end, op->len - op->end, &bytes);
        run = vbi_region_run(&op->mem->region, bytes, run);
        if (run >= op->conn->worker->tuning.zero_copy_bytes) {
            op->region = op->end == op->issued ? &op->mem->region : NULL;
            op->end += op->region ? run : 0;
            return;
        }
        op->end += run;
    }
    op->end = op->len;
}

static void expect_data(struct vbi_conn *conn)
{
    conn->has_asked_for_data = true;
    conn->rails[0]->link->unread_max = 0;
}

/* A receive that is closing takes the slices that it has asked for, and declines the rest. */
static int ask_for_slices(struct vbi_op *op)
{
    expect_data(op->conn);
    VBI_TRY(op->conn->close_state == VBI_OPEN ? vbi_slices_ask(op) : 0);
    vbi_op_enter(op,
                 vbi_list_empty(vbi_access_slices(op)) ? VBI_OP_OWES_DECLINE : VBI_OP_AWAITS_DATA);
    vbi_conn_schedule(op->conn);
    return 0;
}

int vbi_cts_step(struct vbi_op *op)
{
    if (vbi_access_slices(op))
        return ask_for_slices(op);
    VBI_TRY(op->mem && vbi_op_minds_distance(op) ? vbi_await_near_rails(op) : 0);
    if (op->issued == op->end)
        choose_range(op);
    if (op->conn->close_state != VBI_OPEN && !op->access)
        return vbi_op_await_works(op, VBI_OP_OWES_DECLINE);
    uint8_t body[4 + 8 + VBI_KEYS_MAX_BYTES], *bytes;
    struct vbi_wire out = vbi_writer(body, sizeof body);
    VBI_PUT(&out, op->id);
    vbi_put_number(&out, op->end - op->issued, VBI_LENGTH_BYTES);
    vbi_flags_write(op, 0, &out);
    if (op->region) {
        size_t len = vbi_span_run(&op->span, op->issued, op->end - op->issued, &bytes);
        VBI_TRY(vbi_access_open(op, bytes, len, op->may_stripe, &out));
    }
    expect_data(op->conn);
    VBI_TRY(vbi_send_control(op->conn, VBI_CTS, body, out.at - body));
    vbi_op_enter(op, VBI_OP_AWAITS_DATA);
    return 0;
}

int vbi_answer_step(struct vbi_op *op)
{
    bool has_read = op->state == VBI_OP_OWES_FIN;
    uint32_t id = htole32(op->id);
    VBI_TRY(op->conn->close_state == VBI_SENT_CLOSE
                ? 0
                : vbi_send_control(op->conn, has_read ? VBI_FIN : VBI_DECLINE, &id, sizeof id));
    vbi_op_finish(op, has_read ? 0 : VB_ECANCELED);
    return 0;
}

static struct vbi_slice *oldest_slice(const struct vbi_op *op)
{
    const struct vbi_list *slices = op ? vbi_access_slices(op) : NULL;
    return slices ? VBI_FIRST(slices, struct vbi_slice, node) : NULL;
}

static struct vbi_op *find_receive(struct vbi_conn *conn, uint32_t id)
{
    struct vbi_op *op = find(conn, VBI_OP_AWAITS_DATA, id);
    if (op)
        return op;
    op = find(conn, VBI_OP_OWES_CTS, id);
    return oldest_slice(op) ? op : NULL;
}

int vbi_on_data(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    struct vbi_fragment fragment;
    VBI_TRY(vbi_fragment_read(frame, &fragment));
    struct vbi_op *op = find_receive(conn, fragment.id);
    struct vbi_slice *slice = oldest_slice(op);
    if (!op && (conn->close_state != VBI_OPEN || frame->stream->has_recalled ||
                vbi_stream_is_aborted(frame->stream)))
        return 0;
    /* The frame may skip only bytes that the sender could write by RDMA. */
    if (!op || fragment.left > op->end - op->issued ||
        (!(slice ? slice->has_key : op->access != NULL) && fragment.left < op->end - op->issued))
        return vbi_violation(conn, "it sent data that was not asked for");
    op->issued = op->end - fragment.left;
    if (op->is_on_device)
        vbi_card_copy(op, op->issued, fragment.bytes, fragment.len);
    else
        vbi_copy_timed(op, fragment.bytes, fragment.len);
    op->issued += fragment.len;
    if (op->issued < op->end)
        return 0;
    enum vbi_op_state next = op->end == op->len ? VBI_OP_DONE : VBI_OP_OWES_CTS;
    vbi_conn_schedule(conn);
    if (slice) {
        vbi_slice_free(slice);
        slice = oldest_slice(op);
        op->end += slice ? slice->len : 0;
        return vbi_op_await_works(op, next);
    }
    return op->access ? invalidate_then(op, next) : vbi_op_await_works(op, next);
}
