/*
 * A connection of the real data path, whose peer sends anything. The input is a set-up and then
 * steps, of the peer, the program and the card in any order. Group alerts go to a real inquest.
 *
 * Whatever happens, each operation has one outcome, no more is delivered than arrived, unread
 * bytes stay within their limits, and a second connection on the same queues goes on working.
 */
#include "card.h"
#include "fuzz.h"

#include "group/group.h"
#include "transport/direct.h"
#include "transport/events.h"
#include "transport/xrc.h"

#include <verbena/transfer.h>

enum {
    BUFFER_BYTES = 1 << 16,
    INTAKE_BYTES = 1 << 15,
    OPS_MAX = 256,
    KEPT_MAX = 8,
    RANKS = 4,
};

static const struct vbi_link_offer honest_offer = {
    .max_message = VB_MESSAGE_MAX,
    .window = 16384,
    .card_count = 1,
    .reads_in = 1,
    .has_atomics = 1,
    .credit_slots = 2,
    .lane_count = 2,
    .lanes = {{.size = 128, .credits = 8}, {.size = 4096, .credits = 4}}};

static struct scene {
    struct vbi_reader in;
    struct vbi_engine engine;
    vb_group group;
    vb_ep *ranks[RANKS], ep, bystander;
    vb_mem *mem;
    uint32_t next_seq; /* the peer's */
    uint64_t arrived, delivered;
    int64_t now;
    unsigned ops, destroyed, ends, kept_count;
    uint8_t outcomes[OPS_MAX];
    void *buffers[OPS_MAX], *kept[KEPT_MAX];
} scene;

static struct vbi_conn *const conn = &scene.ep.conn;

static uint32_t next(size_t width)
{
    return vbi_get_number(&scene.in, width);
}

static void ignore(struct vbi_conn *any)
{
    (void)any;
}

static void on_link_lost(struct vbi_conn *loser, const struct vbi_link *link)
{
    REQUIRE(loser == conn && link->is_stopped);
}

static void on_destroy(struct vbi_conn *destroyed)
{
    REQUIRE(destroyed->state == VBI_ENDED);
    scene.destroyed++;
}

static void on_alert(struct vbi_conn *sender, const uint8_t *alert)
{
    REQUIRE(sender == conn);
    vbi_inquest_hear(&scene.group, 1, alert);
}

static void add_link(struct vbi_conn *owner, struct vbi_link_offer offer, bool is_main)
{
    struct vbi_link_plan plan = {.device = scene.engine.domain->devices,
                                 .is_main = is_main,
                                 .xrc_destination =
                                     vbi_xrc_domain_id(&scene.engine) ? 1 + (owner == conn) : 0,
                                 .lanes_max = VBI_QUEUES_MAX,
                                 .max_message = owner->max_message};
    struct vbi_link *link = NULL;
    REQUIRE(vbi_link_create(&scene.engine, &plan, &link) == 0);
    offer.lane_count = VBI_MIN(offer.lane_count, link->lane_count);
    int rc = vbi_link_connect(link, &offer);
    if (rc < 0) {
        REQUIRE(failed_as(rc, "protocol"));
        vbi_link_stop(link);
        return;
    }
    REQUIRE(vbi_xrc_advance(link, &(struct vbi_xrc_offer){.held_qpn = 1}) == 0);
    for (unsigned i = 0; i < link->lane_count && !link->xrc_receiver; i++)
        card_limit_sends(link->lanes[i].sq->qp, VBI_FRAME_HEAD + (size_t)offer.lanes[i].size);
    vbi_conn_adopt(owner, link);
}

static void peer_connects(unsigned choice)
{
    struct vbi_link_offer offer = honest_offer;
    if (choice & 1) {
        vbi_link_offer_read(&scene.in, &offer);
        if (scene.in.bad)
            return;
    }
    if (scene.engine.link_count < 2 * VBI_RAILS_MAX)
        add_link(conn, offer, !(choice & 2));
}

static struct vbi_lane *lane_of(unsigned choice)
{
    if (!conn->link_count)
        return NULL;
    struct vbi_link *link = conn->links[choice / 2 % conn->link_count];
    return &link->lanes[choice % link->lane_count];
}

static bool arrive(const struct vbi_lane *lane, const void *bytes, size_t len)
{
    struct ibv_qp *xrc = lane->link->xrc_receiver;
    if (!lane->rq)
        return false;
    if (xrc)
        xrc->srq = lane->rq->srq;
    return card_deliver(xrc ? xrc : lane->sq->qp, bytes, len, (struct ibv_wc){0});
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
    vbi_get_bytes(&scene.in, body, given);
    const struct vbi_lane *lane = lane_of(choice & 3);
    if (!lane ||
        !deliver(lane, lane->link->id, type, scene.next_seq + ahead, body, given, given + padding))
        return;
    scene.next_seq += !ahead && type <= VBI_FIN;
    scene.arrived += given + padding;
}

/* Not even the head is right: it may be cut short, or name another's link. */
static void peer_babbles(unsigned choice)
{
    uint8_t bytes[UINT8_MAX];
    size_t len = next(1);
    vbi_get_bytes(&scene.in, bytes, len);
    const struct vbi_lane *lane = lane_of(choice);
    if (lane && arrive(lane, bytes, len))
        scene.arrived += len;
}

/* What chance would seldom get right: the credits, or an answer to the oldest announcement. */
static void peer_obliges(unsigned choice)
{
    const struct vbi_link *link = conn->links[0];
    const struct vbi_op *announced = VBI_FIRST(&conn->announced, struct vbi_op, node);
    uint8_t body[4 * (VBI_STREAMS + VBI_QUEUES_MAX)];
    struct vbi_writer out = vbi_writer(body, sizeof body);
    unsigned type = choice % 4 && announced ? VBI_PULL + choice % 4 - 1 : VBI_CREDIT;
    if (!link)
        return;
    if (conn->state == VBI_RESUMING)
        type = choice & 1 ? VBI_RESUME : VBI_HALTED;
    if (type < VBI_FIN)
        VBI_PUT(&out, announced->id);
    if (type == VBI_HALTED)
        vbi_put_number(&out, choice / 2, 4);
    if (type == VBI_RESUME)
        vbi_put_number(&out, conn->next_out - choice / 2, 4);
    for (unsigned i = 0; i < VBI_STREAMS && (type == VBI_CREDIT || type == VBI_RESUME); i++)
        VBI_PUT(&out, conn->streams[i].charged);
    for (unsigned i = 0; i < link->lane_count && type == VBI_CREDIT; i++)
        VBI_PUT(&out, link->lanes[i].sent);
    if (type == VBI_RESUME) {
        VBI_PUT(&out, conn->streams[VBI_USER_STREAM].charged);
        vbi_put_number(&out, choice == UINT8_MAX, 4);
    }
    size_t len = (size_t)(out.at - body);
    scene.next_seq +=
        deliver(link->lanes, link->id, type, scene.next_seq, body, len, len) && type < VBI_FIN;
}

static void submit(enum vbi_op_kind kind, unsigned choice)
{
    bool is_message = kind == VBI_OP_SEND || kind == VBI_OP_RECV;
    size_t len = kind == VBI_OP_FETCH_ADD ? 8 : kind == VBI_OP_FLUSH ? 0 : next(2);
    if (conn->is_closing || scene.ops == OPS_MAX)
        return;
    struct vbi_op *op = calloc(1, sizeof *op);
    REQUIRE(op);
    op->kind = kind;
    op->flags = VB_ASYNC | (kind == VBI_OP_PUT && choice & 1 ? VB_NOTIFY : 0);
    op->stream = is_message && choice & 1;
    op->len = len;
    op->mem = choice & 2 && kind != VBI_OP_FETCH_ADD ? scene.mem : NULL;
    op->span.base =
        op->mem ? vb_mem_base(op->mem) : (scene.buffers[scene.ops] = malloc(len + !len));
    op->remote.key_count = 1;
    op->user = &scene.outcomes[scene.ops++];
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
    if (len < conn->fast_bytes)
        vbi_send_short(conn, choice & 1, bytes, len);
    else
        vbi_send_copy(conn, choice & 1, (struct iovec){0}, bytes, len);
}

static void program_receives(unsigned choice)
{
    if (!(choice & 4)) {
        submit(VBI_OP_RECV, choice);
        return;
    }
    size_t capacity = next(1), len;
    void *buffer = malloc(capacity + !capacity);
    if (vbi_list_empty(&conn->streams[VBI_USER_STREAM].receives) && vbi_may_receive_direct(conn) &&
        vbi_receive_direct(conn, buffer, capacity, &len) == VBI_DIRECT_RECEIVED)
        REQUIRE(len <= capacity && (scene.delivered += len) <= scene.arrived);
    free(buffer);
}

static void program_reaches_out(unsigned choice)
{
    static const enum vbi_op_kind kinds[] = {VBI_OP_PUT, VBI_OP_GET, VBI_OP_FETCH_ADD,
                                             VBI_OP_FLUSH};
    submit(kinds[choice / 4], choice);
}

static void hear(const vb_event *event, bool keeps)
{
    if (event->kind == VB_EV_DONE) {
        REQUIRE(++*(uint8_t *)event->user == 1);
        scene.delivered += event->status ? 0 : event->len;
    } else if (event->kind == VB_EV_MESSAGE) {
        REQUIRE(event->len <= conn->max_message && !scene.ends);
        free(exact_copy(event->data, event->len));
        scene.delivered += event->len;
        if (keeps && scene.kept_count < KEPT_MAX)
            REQUIRE(vbi_loan_keep(&scene.engine.loans,
                                  scene.kept[scene.kept_count++] = event->data) == 0);
    } else if (event->kind == VB_EV_ENDED) {
        REQUIRE(event->status < 0 && ++scene.ends == 1 && is_plain(vbi_conn_failure(conn)->text));
    }
    REQUIRE(event->ep_user == conn && scene.delivered <= scene.arrived);
}

static int poll_events(int most, bool keeps)
{
    vb_event events[16];
    vbi_loans_return(&scene.engine.loans);
    while (vbi_progress_fully(&scene.engine))
        continue;
    int count = vbi_events_collect(&scene.engine, events, most);
    for (int i = 0; i < count; i++)
        hear(&events[i], keeps);
    return count;
}

static void program_polls(unsigned choice)
{
    poll_events((int)choice / 2 * 2, choice & 1);
}

static void release_kept(void)
{
    while (scene.kept_count)
        REQUIRE(vbi_loan_release(&scene.engine.loans, scene.kept[--scene.kept_count]) == 0);
}

/* The origin is one that an input can name. */
static void program_is_blocked(void)
{
    const struct vbi_blocked_call call = {conn, VBI_IN_RECV, false};
    if (!scene.now)
        vbi_deadlock_begin(&call, 0);
    scene.engine.deadlock.origin = 1;
    if (vbi_deadlock_watch(&call, scene.now += VBI_MS) < 0)
        REQUIRE(is_plain(vb_error()));
}

static void program_does_else(unsigned choice)
{
    struct vbi_inquest *inquest = &scene.group.inquest;
    if (choice == 0)
        vbi_conn_close(conn);
    else if (choice == 1)
        release_kept();
    else if (choice == 2)
        vbi_take_in(&scene.engine);
    else if (choice == 3)
        vbi_links_reap(&scene.engine, true);
    else if (choice == 4 && !inquest->verdict.fault)
        vbi_inquest_review(&scene.group, 1, true, next(1) * 100 * VBI_MS + 1);
    else if (choice == 5)
        inquest->is_in_call = (inquest->call.number += !inquest->is_in_call) && next(1);
    else if (choice == 6)
        vbi_conn_fail(conn, vbi_fail(VB_ETIMEDOUT, "timeout", "a call took too long"));
    else if (choice == 7)
        program_is_blocked();
}

static void card_works(unsigned choice)
{
    const struct vbi_lane *lane = lane_of(choice & 3);
    if (lane)
        scene.arrived += card_work(lane->sq->qp, 1u << choice / 4 * 2);
}

static void card_fails(unsigned choice)
{
    const struct vbi_lane *lane = lane_of(choice & 3);
    if (lane)
        card_break(lane->sq->qp, choice & 4 ? IBV_WC_REM_ACCESS_ERR : IBV_WC_RETRY_EXC_ERR);
}

static void check_limits(void)
{
    for (struct vbi_stream *stream = conn->streams; stream < conn->streams + VBI_STREAMS; stream++)
        REQUIRE(stream->arrived - stream->consumed <= scene.engine.window_bytes);
    REQUIRE(scene.engine.intake_used <= INTAKE_BYTES);
    REQUIRE(scene.bystander.conn.state == VBI_ESTABLISHED);
    const struct vbi_inquest *inquest = &scene.group.inquest;
    REQUIRE(inquest->verdict.culprit < RANKS && inquest->verdict.witness < RANKS);
}

static void open_conn(vb_ep *ep)
{
    vbi_conn_init(&ep->conn, &scene.engine);
    ep->conn.ep = ep;
    ep->conn.user = &ep->conn;
    ep->conn.max_message = BUFFER_BYTES / 2;
}

static void set_up(unsigned choice)
{
    static const char *const queues[] = {"P,128,8:P,4096,4", "S,128,16,8,8:S,4096,8,4,4",
                                         "P,64,4:S,4096,8", "S,4096,8,4,8"};
    static const struct vbi_hooks hooks = {.link_lost = on_link_lost,
                                           .shut_out = ignore,
                                           .wants_rails = ignore,
                                           .ended = ignore,
                                           .destroy = on_destroy,
                                           .alerted = on_alert};
    bool is_xrc = choice >= 0xc0 && !(choice & 4);
    struct vbi_tuning tuning = {
        .zero_copy_bytes = 256, .stripe_bytes = 4096, .intake_bytes = INTAKE_BYTES};
    REQUIRE(vbi_queues_parse(is_xrc ? "X,128,16,8,8:X,4096,8,4,4" : queues[choice % 4],
                             &tuning.queues) == 0);
    REQUIRE(vbi_engine_open(&scene.engine, card_open(choice & 4), &tuning, &hooks) == 0);
    scene.engine.window_bytes = 16384; /* within the reach of a short input */
    REQUIRE(vbi_mem_create(scene.engine.domain, NULL, BUFFER_BYTES, 0, &scene.mem) == 0);
    scene.ranks[1] = &scene.ep;
    scene.group = (vb_group){.size = RANKS, .eps = scene.ranks};
    scene.group.inquest.call.kind = VBI_CALL_GATHER;
    open_conn(&scene.bystander);
    add_link(&scene.bystander.conn, honest_offer, true);
    open_conn(&scene.ep);
    conn->rank = 1;
    peer_connects(choice >> 3 & 1);
}

static void expect_bystander_served(void)
{
    const struct vbi_link *link = scene.bystander.conn.links[0];
    for (unsigned i = 0; i < link->lane_count; i++) {
        vb_event event;
        REQUIRE(deliver(&link->lanes[i], link->id, VBI_MESSAGE, i, "well", 4, 4));
        vbi_progress_fully(&scene.engine);
        REQUIRE(vbi_events_collect(&scene.engine, &event, 1) == 1 && event.ep == &scene.bystander);
        REQUIRE(event.kind == VB_EV_MESSAGE && event.len == 4 && !memcmp(event.data, "well", 4));
        vbi_loans_return(&scene.engine.loans);
        struct vbi_rq *rq = link->lanes[i].rq;
        vbi_rq_repost(rq);
        REQUIRE(!rq->held && (!rq->srq || card_buffers_posted(rq->srq) == rq->buffer_count));
    }
}

static void end(struct vbi_conn *ended)
{
    vbi_conn_close(ended);
    vbi_conn_end(ended, vbi_fail(VB_ECANCELED, "closed", "the input is over"), NULL);
    vbi_engine_settle(&scene.engine);
}

static void wind_up(void)
{
    poll_events(16, false);
    if (scene.group.inquest.verdict.fault)
        REQUIRE(vbi_inquest_raise(&scene.group.inquest) < 0 && is_plain(vb_error()));
    end(conn);
    release_kept();
    while (poll_events(16, false))
        continue;
    vbi_links_reap(&scene.engine, true);
    for (unsigned i = 0; i < scene.ops; i++) {
        REQUIRE(scene.outcomes[i] == 1);
        free(scene.buffers[i]);
    }
    REQUIRE(scene.ends == 1 && !scene.engine.intake_used && vb_mem_free(scene.mem) == 0);
    REQUIRE(!conn->bounces_held && !scene.engine.works_posted);
    expect_bystander_served();

    end(&scene.bystander.conn);
    vbi_conn_drop(conn);
    vbi_conn_drop(&scene.bystander.conn);
    vbi_engine_empty(&scene.engine);
    REQUIRE(scene.destroyed == 2 && vbi_list_empty(&scene.engine.spent));
    vbi_engine_close(&scene.engine);
    vbi_inquest_free(&scene.group.inquest);
    card_require_closed();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    /* The high half of a byte picks the step, and the low half is its choice. */
    static void (*const steps[16])(unsigned choice) = {
        peer_sends,    peer_sends,    peer_sends,        peer_babbles,
        peer_obliges,  peer_connects, program_sends,     program_receives,
        program_polls, program_polls, program_does_else, program_reaches_out,
        card_works,    card_works,    card_fails,        peer_obliges};
    memset(&scene, 0, sizeof scene);
    scene.in = vbi_reader(bytes, len);
    set_up(next(1));
    for (unsigned step = next(1); !scene.in.bad; step = next(1)) {
        steps[step >> 4](step & 15);
        check_limits();
    }
    wind_up();
    return 0;
}
