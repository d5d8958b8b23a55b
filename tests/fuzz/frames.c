/*
 * A connection of the real data path, whose peer sends anything. The input is a set-up and then
 * steps, of the peer, the program and the card in any order. Group alerts go to a real trace.
 *
 * Whatever happens, each operation has one outcome, no more is delivered than arrived, unread
 * bytes stay within their limits, and a second connection on the same queues goes on working.
 */
#include "fuzz.h"
#include "mock_card.h"

#include "group/failure_trace.h"
#include "protocol/cancel.h"
#include "protocol/close.h"
#include "protocol/deadlock.h"
#include "protocol/events.h"
#include "protocol/fast_events.h"
#include "protocol/fast_path.h"
#include "protocol/intake.h"
#include "protocol/loans.h"
#include "protocol/match.h"
#include "protocol/recovery.h"
#include "transport/verbs/iface.h"

#include <verbena/tags.h>
#include <verbena/transfer.h>

enum {
    BUFFER_BYTES = 1 << 16,
    INTAKE_BYTES = 1 << 15,
    OPS_MAX = 256,
    KEPT_MAX = 8,
    RANKS = 4,
};

static const struct vbi_link_offer valid_offer = {
    .max_message = VB_MESSAGE_MAX,
    .window = 16384,
    .card_count = 1,
    .has_atomics = 1,
    .reserve = 2,
    .lane_count = 2,
    .lanes = {{.size = 128, .buffers = 8}, {.size = 4096, .buffers = 4}}};

static struct fuzz {
    struct vbi_wire in;
    struct vbi_worker worker;
    vb_group group;
    vb_ep *ranks[RANKS], ep, bystander;
    vb_mem *mem;
    uint32_t next_seq; /* the peer's */
    uint64_t arrived, delivered;
    int64_t now;
    int32_t room; /* of the iface, when nothing is posted */
    unsigned ops, destroyed, ends, kept_count;
    uint8_t outcomes[OPS_MAX];
    void *buffers[OPS_MAX], *kept[KEPT_MAX];
} fuzz;

static struct vbi_conn *const conn = &fuzz.ep.conn;

static uint32_t next(size_t width)
{
    return vbi_get_number(&fuzz.in, width);
}

static void ignore(struct vbi_conn *any)
{
    (void)any;
}

static void on_link_lost(struct vbi_conn *loser, const struct vbi_link *link)
{
    CHECK(loser == conn && link->owner == conn);
}

static void on_destroy(struct vbi_conn *destroyed)
{
    CHECK(destroyed->state == VBI_ENDED);
    fuzz.destroyed++;
}

static int on_alert(struct vbi_conn *sender, const uint8_t *alert)
{
    CHECK(sender == conn);
    return vbi_trace_on_alert(&fuzz.group, 1, alert);
}

static void add_link(struct vbi_conn *owner, struct vbi_link_offer offer, bool is_main)
{
    bool xrc = vbi_verbs_xrc_domain(fuzz.worker.ifaces[VBI_VERBS]);
    struct vbi_link_plan plan = {.is_main = is_main,
                                 .xrc_domain = xrc ? 1 + (owner == conn) : 0,
                                 .lanes_max = VBI_QUEUES_MAX};
    struct vbi_link *link = card_connect(&fuzz.worker, plan, offer);
    if (!link)
        return;
    for (unsigned i = 0; i < link->lane_count && !xrc; i++)
        card_limit_sends(vbi_sq_of(&link->lanes[i])->qp,
                         VBI_FRAME_HEAD + (size_t)offer.lanes[i].size);
    vbi_conn_adopt(owner, link);
}

static void peer_connects(unsigned choice)
{
    struct vbi_link_offer offer = valid_offer;
    if (choice & 1) {
        vbi_link_offer_wire(&fuzz.in, &offer);
        if (fuzz.in.bad)
            return;
    }
    if (vbi_verbs_iface(fuzz.worker.ifaces[VBI_VERBS])->link_count < 2 * VBI_RAILS_MAX)
        add_link(conn, offer, !(choice & 2));
}

static struct vbi_lane *lane_of(unsigned choice)
{
    if (!conn->rail_count)
        return NULL;
    struct vbi_link *link = conn->rails[choice / 2 % conn->rail_count]->link;
    return &link->lanes[choice % link->lane_count];
}

static bool arrive(const struct vbi_lane *lane, const void *bytes, size_t len)
{
    struct ibv_qp *xrc = vbi_verbs_link(lane->link)->xrc_receiver;
    if (!lane->buffers)
        return false;
    if (xrc)
        xrc->srq = vbi_rq_of(lane->buffers)->srq;
    return card_deliver(xrc ? xrc : vbi_sq_of(lane)->qp, bytes, len, (struct ibv_wc){0});
}

static bool deliver(const struct vbi_lane *lane, uint32_t id, unsigned type, uint32_t seq,
                    const void *body, size_t given, size_t len)
{
    static uint8_t frame[VBI_FRAME_HEAD + BUFFER_BYTES];
    vbi_store32(frame, id << 8 | type);
    vbi_store32(frame + 4, seq);
    memset(frame + VBI_FRAME_HEAD, 0, len);
    memcpy(frame + VBI_FRAME_HEAD, body, given);
    return arrive(lane, frame, VBI_FRAME_HEAD + len);
}

/* The low bits pick the lane; the others have the frame out of turn, or padded with zeros. */
static void peer_sends(unsigned choice)
{
    unsigned type = next(1);
    int8_t ahead = (int8_t)(choice & 4 ? next(1) : 0);
    size_t padding = choice & 8 ? next(2) % 8192 : 0, given = next(1);
    uint8_t body[UINT8_MAX];
    vbi_get_bytes(&fuzz.in, body, given);
    const struct vbi_lane *lane = lane_of(choice & 3);
    if (!lane || !deliver(lane, lane->link->own.id, type, fuzz.next_seq + ahead, body, given,
                          given + padding))
        return;
    fuzz.next_seq += !ahead && (type & VBI_TYPE_MASK) <= VBI_CLOSE;
    fuzz.arrived += given + padding;
}

/* Random bytes with no valid header: it may be truncated, or name another link. */
static void peer_sends_garbage(unsigned choice)
{
    uint8_t bytes[UINT8_MAX];
    size_t len = next(1);
    vbi_get_bytes(&fuzz.in, bytes, len);
    const struct vbi_lane *lane = lane_of(choice);
    if (lane && arrive(lane, bytes, len))
        fuzz.arrived += len;
}

/* A valid reply, which random bytes seldom give: credits, or an answer to the oldest RTS. */
static void peer_replies(unsigned choice)
{
    const struct vbi_link *link = conn->rail_count ? conn->rails[0]->link : NULL;
    const struct vbi_op *sent = VBI_FIRST(&conn->ops[VBI_OP_AWAITS_CTS], struct vbi_op, node);
    if (!sent && choice & 16)
        sent = VBI_FIRST(&conn->ops[VBI_OP_SENDING_SLICES], struct vbi_op, node);
    uint8_t body[64];
    struct vbi_wire out = vbi_writer(body, sizeof body);
    unsigned type = choice % 4 && sent ? VBI_CTS + choice % 4 - 1 : VBI_CREDIT;
    if (!link)
        return;
    if (conn->state == VBI_RESUMING)
        type = choice & 1 ? VBI_RESUME : VBI_HALTED;
    if (type < VBI_CLOSE)
        VBI_PUT(&out, sent->id);
    if (type == VBI_CTS)
        vbi_put_number(&out, (sent->len - sent->issued + (choice >> 2 & 1)) >> (choice >> 2 & 1),
                       VBI_LENGTH_BYTES);
    if (type == VBI_CTS)
        vbi_put_number(&out, choice & 16 ? VBI_IS_SLICE : 0, 1);
    if (type == VBI_CTS && choice & 8) { /* with a key */
        vbi_put_number(&out, 0, 8);
        vbi_put_number(&out, link->own.id, 8);
    }
    if (type == VBI_HALTED)
        vbi_put_number(&out, choice / 2, 4);
    if (type == VBI_RESUME)
        vbi_put_number(&out, conn->next_seq - choice / 2, 4);
    for (unsigned i = 0; i < VBI_STREAMS && (type == VBI_CREDIT || type == VBI_RESUME); i++)
        VBI_PUT(&out, conn->streams[i].charged);
    for (unsigned i = 0; i < link->lane_count && type == VBI_CREDIT; i++)
        VBI_PUT(&out, conn->rails[0]->credits[i].sent);
    if (type == VBI_RESUME) {
        VBI_PUT(&out, conn->streams[VBI_USER_STREAM].charged);
        vbi_put_number(&out, choice == UINT8_MAX, 4);
    }
    size_t len = (size_t)(out.at - body);
    fuzz.next_seq +=
        deliver(link->lanes, link->own.id, type, fuzz.next_seq, body, len, len) && type < VBI_CLOSE;
}

/* The same, but a CTS asks for a slice. */
static void peer_asks_for_slice(unsigned choice)
{
    peer_replies(conn->state == VBI_RESUMING ? choice : choice | 16);
}

static void submit(enum vbi_op_kind kind, unsigned choice)
{
    bool is_message = kind == VBI_OP_SEND || kind == VBI_OP_RECV;
    size_t len = kind == VBI_OP_FETCH_ADD ? 8 : kind == VBI_OP_FLUSH ? 0 : next(2);
    if (conn->close_state != VBI_OPEN || fuzz.ops == OPS_MAX)
        return;
    struct vbi_op *op = calloc(1, sizeof *op);
    CHECK(op);
    vbi_op_init(op, kind);
    op->flags = VB_ASYNC | (kind == VBI_OP_PUT && choice & 1 ? VB_NOTIFY : 0);
    if (is_message && choice & 8) {
        op->flags |= VB_TAGGED;
        op->ignore = choice & 1 ? VB_ANY_TAG : 0;
    }
    op->stream = is_message && (choice & 9) == 1;
    op->len = len;
    op->mem = choice & 2 && kind != VBI_OP_FETCH_ADD ? fuzz.mem : NULL;
    op->span.base = op->mem ? vb_mem_base(op->mem) : (fuzz.buffers[fuzz.ops] = malloc(len + !len));
    op->remote.key_count = 1;
    op->user = &fuzz.outcomes[fuzz.ops++];
    vbi_conn_submit(conn, op);
}

static void program_sends(unsigned choice)
{
    static const uint8_t bytes[BUFFER_BYTES];
    if (!(choice & 4)) {
        submit(VBI_OP_SEND, choice);
        return;
    }
    size_t len = next(choice & 2 ? 2 : 1);
    if (vbi_may_send_inline(conn, choice & 1, len))
        vbi_send_inline(conn, choice & 1, bytes, len, choice & 2);
    else
        vbi_send_copy(conn, choice & 1, (struct iovec){0}, bytes, len);
}

static void program_receives(unsigned choice)
{
    if (!(choice & 4)) {
        submit(VBI_OP_RECV, choice);
        return;
    }
    size_t capacity = next(1);
    int64_t len;
    void *buffer = malloc(capacity + !capacity);
    vbi_review_fast_receive(conn);
    if (vbi_may_receive_fast(conn) &&
        (len = vbi_receive_fast(
             conn, &(struct vbi_expected_frame){.body = buffer, .capacity = capacity})) >= 0)
        CHECK((size_t)len <= capacity && (fuzz.delivered += len) <= fuzz.arrived);
    free(buffer);
}

static void program_accesses_remotely(unsigned choice)
{
    static const enum vbi_op_kind kinds[] = {VBI_OP_PUT, VBI_OP_GET, VBI_OP_FETCH_ADD,
                                             VBI_OP_FLUSH};
    submit(kinds[choice / 4], choice);
}

static void handle_event(const vb_event *event, bool keeps)
{
    if (event->kind == VB_EV_DONE) {
        CHECK(++*(uint8_t *)event->user == 1);
        fuzz.delivered += event->status ? 0 : event->len;
    } else if (event->kind == VB_EV_MESSAGE) {
        CHECK(event->len <= conn->max_message && !fuzz.ends);
        free(exact_copy(event->data, event->len));
        fuzz.delivered += event->len;
        if (keeps && fuzz.kept_count < KEPT_MAX)
            CHECK(vbi_loan_keep(&fuzz.worker.loans, fuzz.kept[fuzz.kept_count++] = event->data) ==
                  0);
    } else if (event->kind == VB_EV_ENDED) {
        CHECK(event->status < 0 && ++fuzz.ends == 1 && is_plain(vbi_conn_failure(conn)->text));
    }
    CHECK(event->ep_user == conn && fuzz.delivered <= fuzz.arrived);
}

static int poll_events(int most, bool keeps)
{
    vb_event events[16];
    vbi_loans_return(&fuzz.worker.loans);
    while (vbi_progress_fully(&fuzz.worker))
        continue;
    int count = vbi_events_collect(&fuzz.worker, events, most);
    for (int i = 0; i < count; i++)
        handle_event(&events[i], keeps);
    return count;
}

static void program_polls(unsigned choice)
{
    poll_events((int)choice / 2 * 2, choice & 1);
}

/* As vb_poll() does, so that what arrives may become an event without being queued. */
static void program_polls_into_sink(unsigned choice)
{
    struct vbi_worker *worker = &fuzz.worker;
    vb_event events[16];
    vbi_loans_return(&worker->loans);
    worker->sink = (struct vbi_sink){events, events + 1 + choice % 16};
    while (vbi_report_done(worker))
        continue;
    struct vbi_sink sink = worker->sink;
    worker->sink.end = sink.next;
    sink.next += vbi_events_collect(worker, sink.next, (int)(sink.end - sink.next));
    worker->sink = sink;
    vbi_progress(worker);
    const vb_event *end = worker->sink.next;
    worker->sink = (struct vbi_sink){0};
    for (const vb_event *event = events; event != end; event++)
        handle_event(event, choice & 16);
}

static void program_posts_pooled_receive(size_t capacity)
{
    if (!conn->fast.link || fuzz.ops == OPS_MAX || !vbi_prepare_record(conn, VBI_OPEN_RECEIVES))
        return;
    void *buffer = fuzz.buffers[fuzz.ops] = malloc(capacity + !capacity);
    vbi_record_receive(conn, buffer, capacity, NULL, &fuzz.outcomes[fuzz.ops++]);
    vbi_match(&conn->streams[VBI_USER_STREAM]);
}

/* The high bits ask for an event, and defer the doorbell. */
static void program_sends_short(unsigned choice)
{
    static const uint8_t bytes[VBI_SHORT_MAX];
    size_t len = choice % 32;
    if (!vbi_may_send_short(conn, len))
        return;
    vbi_send_short(conn, bytes, len, choice & 32);
    if (choice & 64 && fuzz.ops < OPS_MAX && vbi_prepare_record(conn, VBI_OPEN_OTHERS))
        vbi_record_done(conn, &fuzz.outcomes[fuzz.ops++]);
}

static void release_kept(void)
{
    while (fuzz.kept_count)
        CHECK(vbi_loan_release(&fuzz.worker.loans, fuzz.kept[--fuzz.kept_count]) == 0);
}

/* The deadlock probe's origin is set to 1, so that an input can match it. */
static void program_is_blocked(void)
{
    const struct vbi_blocked_call call = {conn, VBI_IN_RECV, false};
    if (!fuzz.now)
        vbi_deadlock_begin(&call, 0);
    fuzz.worker.deadlock.origin = 1;
    if (vbi_deadlock_watch(&call, fuzz.now += VBI_MS) < 0)
        CHECK(is_plain(vb_error()));
}

static void program_cancels(unsigned state)
{
    struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    struct vbi_list *ops = state < VBI_OP_PENDING ? &conn->ops[state]
                           : state % 2            ? &stream->pending
                                                  : &stream->expected;
    struct vbi_op *op = VBI_FIRST(ops, struct vbi_op, node);
    if (op && op->flags & VB_ASYNC)
        vbi_op_stop(op, VB_ECANCELED);
}

static void program_does_else(unsigned choice)
{
    struct vbi_trace *trace = &fuzz.group.trace;
    if (choice == 0)
        vbi_conn_close(conn);
    else if (choice == 1)
        release_kept();
    else if (choice == 2)
        vbi_take_in(&fuzz.worker);
    else if (choice == 3)
        vbi_worker_poll(&fuzz.worker, VBI_POLL_LAST);
    else if (choice == 4 && !trace->verdict.fault)
        vbi_trace_review(&fuzz.group, 1, true, next(1) * 100 * VBI_MS + 1);
    else if (choice == 5)
        trace->is_in_call = (trace->call.number += !trace->is_in_call) && next(1);
    else if (choice == 6)
        vbi_conn_fail(conn, vbi_fail(VB_ETIMEDOUT, "timeout", "a call took too long"));
    else if (choice == 7)
        program_is_blocked();
    else if (choice == 8)
        program_cancels(next(1));
    else if (choice >= 9 && choice <= 11)
        program_polls_into_sink(next(1));
    else if (choice == 12 || choice == 13)
        program_posts_pooled_receive(next(1));
    else if (choice >= 14)
        program_sends_short(next(1));
}

static void card_works(unsigned choice)
{
    const struct vbi_lane *lane = lane_of(choice & 3);
    if (lane)
        fuzz.arrived += card_work(vbi_sq_of(lane)->qp, 1u << choice / 4 * 2);
}

static void card_fails(unsigned choice)
{
    const struct vbi_lane *lane = lane_of(choice & 3);
    if (lane)
        card_break(vbi_sq_of(lane)->qp, choice & 4 ? IBV_WC_REM_ACCESS_ERR : IBV_WC_RETRY_EXC_ERR);
}

static void check_limits(void)
{
    for (struct vbi_stream *stream = conn->streams; stream < conn->streams + VBI_STREAMS; stream++)
        CHECK(stream->arrived - stream->consumed <= fuzz.worker.window_bytes);
    CHECK(fuzz.worker.intake_used <= INTAKE_BYTES);
    CHECK(fuzz.bystander.conn.state == VBI_ESTABLISHED);
    const struct vbi_trace *trace = &fuzz.group.trace;
    CHECK(trace->verdict.culprit < RANKS && trace->verdict.reporter < RANKS);
}

static void open_conn(vb_ep *ep)
{
    vbi_conn_init(&ep->conn, &fuzz.worker);
    ep->conn.events.ep = ep;
    ep->conn.events.user = &ep->conn;
    ep->conn.max_message = BUFFER_BYTES / 2;
}

static void set_up(unsigned choice)
{
    static const char *const queues[] = {"P,128,8:P,4096,4", "S,128,16,8,8:S,4096,8,4,4",
                                         "P,64,4:S,4096,8", "S,4096,8,4,8"};
    static const struct vbi_hooks hooks = {.link_lost = on_link_lost,
                                           .revoke = ignore,
                                           .wants_rails = ignore,
                                           .ended = ignore,
                                           .destroy = on_destroy,
                                           .alerted = on_alert};
    bool is_xrc = choice >= 0xc0 && !(choice & 4);
    struct vbi_tuning tuning = {
        .zero_copy_bytes = 256, .stripe_bytes = 4096, .intake_bytes = INTAKE_BYTES};
    card_open(&fuzz.worker, choice & 4, is_xrc ? "X,128,16,8,8:X,4096,8,4,4" : queues[choice % 4],
              tuning, &hooks);
    fuzz.room = fuzz.worker.ifaces[VBI_VERBS]->room;
    fuzz.worker.window_bytes = 16384; /* within the reach of a short input */
    CHECK(vbi_mem_create(fuzz.worker.domain, NULL, BUFFER_BYTES, 0, &fuzz.mem) == 0);
    fuzz.ranks[1] = &fuzz.ep;
    fuzz.group = (vb_group){.size = RANKS, .eps = fuzz.ranks};
    fuzz.group.trace.call.kind = VBI_CALL_GATHER;
    open_conn(&fuzz.bystander);
    add_link(&fuzz.bystander.conn, valid_offer, true);
    open_conn(&fuzz.ep);
    conn->rank = 1;
    peer_connects(choice >> 3 & 1);
    vbi_worker_run(&fuzz.worker);
}

static void expect_bystander_served(void)
{
    const struct vbi_link *link = fuzz.bystander.conn.rails[0]->link;
    for (unsigned i = 0; i < link->lane_count; i++) {
        vb_event event;
        CHECK(deliver(&link->lanes[i], link->own.id, VBI_EAGER, i, "well", 4, 4));
        vbi_progress_fully(&fuzz.worker);
        CHECK(vbi_events_collect(&fuzz.worker, &event, 1) == 1 && event.ep == &fuzz.bystander);
        CHECK(event.kind == VB_EV_MESSAGE && event.len == 4 && !memcmp(event.data, "well", 4));
        vbi_loans_return(&fuzz.worker.loans);
        struct vbi_rq *rq = vbi_rq_of(link->lanes[i].buffers);
        rq->base.repost(&rq->base);
        CHECK(!rq->base.held && (!rq->srq || card_buffers_posted(rq->srq) == rq->buffer_count));
    }
}

static void end(struct vbi_conn *ended)
{
    vbi_conn_close(ended);
    vbi_conn_end(ended, vbi_fail(VB_ECANCELED, "closed", "the input is over"), NULL);
    vbi_worker_run(&fuzz.worker);
}

static void tear_down(void)
{
    poll_events(16, false);
    if (fuzz.group.trace.verdict.fault)
        CHECK(vbi_trace_raise(&fuzz.group) < 0 && is_plain(vb_error()));
    end(conn);
    release_kept();
    while (poll_events(16, false))
        continue;
    vbi_worker_poll(&fuzz.worker, VBI_POLL_LAST);
    for (unsigned i = 0; i < fuzz.ops; i++) {
        CHECK(fuzz.outcomes[i] == 1);
        free(fuzz.buffers[i]);
    }
    CHECK(fuzz.ends == 1 && !fuzz.worker.intake_used && vb_mem_free(fuzz.mem) == 0);
    CHECK(!conn->in_flight.bounces && fuzz.worker.ifaces[VBI_VERBS]->room == fuzz.room);
    expect_bystander_served();

    end(&fuzz.bystander.conn);
    vbi_conn_drop(conn);
    vbi_conn_drop(&fuzz.bystander.conn);
    vbi_worker_empty(&fuzz.worker);
    CHECK(fuzz.destroyed == 2);
    vbi_worker_close(&fuzz.worker);
    vbi_error_clear(&fuzz.group.trace.detail);
    free(fuzz.group.trace.partners);
    card_require_closed();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    /* The high half of a byte picks the step, and the low half is its choice. */
    static void (*const steps[16])(unsigned choice) = {
        peer_sends,    peer_sends,    peer_sends,        peer_sends_garbage,
        peer_replies,  peer_connects, program_sends,     program_receives,
        program_polls, program_polls, program_does_else, program_accesses_remotely,
        card_works,    card_works,    card_fails,        peer_asks_for_slice};
    memset(&fuzz, 0, sizeof fuzz);
    fuzz.in = vbi_reader(bytes, len);
    set_up(next(1));
    for (unsigned step = next(1); !fuzz.in.bad; step = next(1)) {
        steps[step >> 4](step & 15);
        vbi_worker_run(&fuzz.worker);
        check_limits();
    }
    tear_down();
    return 0;
}
