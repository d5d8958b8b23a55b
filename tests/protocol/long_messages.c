/* A long message between two ends of the real protocol, on several rails or in a stream. */
#include "protocol/frame.h"
#include "protocol/wait.h"
#include "scripted_peer.h"

#include <sys/mman.h>
#include <sys/resource.h>

enum {
    RAILS = 3,
    MESSAGE_BYTES = (4 << 20) + 12345,
    FRAME_BYTES = 8192,
    SENDER = 1, /* These say which ends are registered. */
    RECEIVER = 2,
};

static struct side {
    struct end end;
    struct memory_link *links[RAILS];
    struct vbi_op op;
} sender, receiver;

static uint8_t sent[MESSAGE_BYTES + 1], received[MESSAGE_BYTES + 2];
static uint8_t *source = sent;
static struct vbi_op second;
static int rails = RAILS;
static size_t message_bytes = MESSAGE_BYTES;
static uint32_t read_cost;
static rlim_t memlock_bytes = 1 << 30;

/* The tests choose the memlock limit, whatever their user may set. */
int getrlimit(__rlimit_resource_t resource, struct rlimit *limit)
{
    if (resource != RLIMIT_MEMLOCK)
        return prlimit(0, resource, NULL, limit);
    *limit = (struct rlimit){memlock_bytes, memlock_bytes};
    return 0;
}

static void connect_ends(bool resumes)
{
    struct side *sides[] = {&sender, &receiver};
    for (int rail = 0; rail < rails; rail++) {
        for (int i = 0; i < 2; i++)
            sides[i]->links[rail] = memory_create(&sides[i]->end.worker, FRAME_BYTES, 8);
        for (int i = 0; i < 2; i++) {
            struct memory_link *link = sides[i]->links[rail];
            link->peer = sides[!i]->links[rail];
            link->base.peer = link->peer->base.own;
            link->base.is_main = !rail;
            link->base.resumes = resumes;
            vbi_conn_adopt(&sides[i]->end.conn, &link->base);
        }
    }
}

static void start_side(struct side *side, enum vbi_op_kind kind, uint8_t *bytes, bool is_registered)
{
    vbi_op_init(&side->op, kind);
    side->op.len = message_bytes;
    side->op.span = (struct vbi_span){.base = bytes, .len = message_bytes};
    if (is_registered)
        CHECK_EQ(vbi_mem_create(side->end.worker.domain, bytes, message_bytes, 0, &side->op.mem),
                 0);
    vbi_conn_submit(&side->end.conn, &side->op);
}

/* Let at most @steps requests execute, the last rail's first. Returns whether there were so many.
 */
static bool run(unsigned steps)
{
    for (; steps; steps--) {
        vbi_progress_fully(&sender.end.worker);
        vbi_progress_fully(&receiver.end.worker);
        CHECK(vbi_memlock_room() >= memlock_bytes / 4);
        int rail = rails - 1;
        while (rail >= 0 && !memory_step(receiver.links[rail]) && !memory_step(sender.links[rail]))
            rail--;
        if (rail < 0)
            return false;
    }
    return true;
}

static void begin(unsigned registered)
{
    vbi_memlock_trial_failed(); /* So the limit holds for root too. */
    for (size_t i = 0; i < sizeof sent && !sent[i]; i++)
        sent[i] = 1 + i % 251;
    memset(received, 0, message_bytes + 2);
    end_open(&sender.end, FRAME_BYTES);
    end_open(&receiver.end, FRAME_BYTES);
    connect_ends(false);
    start_side(&sender, VBI_OP_SEND, source + 1, registered & SENDER);
    if (rails == 1) { /* A second message, which is never received, makes it a stream. */
        vbi_op_init(&second, VBI_OP_SEND);
        second.span.base = sent;
        second.len = message_bytes;
        vbi_conn_submit(&sender.end.conn, &second);
        run(UINT32_MAX);
        receiver.end.conn.rails[0]->read_costs.read = read_cost;
    }
    start_side(&receiver, VBI_OP_RECV, received + 1, registered & RECEIVER);
}

static void end(void)
{
    end_close(&sender.end);
    end_close(&receiver.end);
    CHECK_EQ(vbi_memlock_room(), memlock_bytes);
    CHECK_EQ(vbi_memlock_spare(), VBI_MIN(memlock_bytes / 2, 256 << 20));
}

static void expect_delivered(void)
{
    run(UINT32_MAX);
    CHECK(sender.op.state == VBI_OP_DONE && sender.op.status == 0);
    CHECK(receiver.op.state == VBI_OP_DONE && receiver.op.status == 0);
    CHECK(!memcmp(sent + 1, received + 1, message_bytes));
    CHECK(!received[0] && !received[message_bytes + 1]);
}

static size_t written_on(int rail)
{
    const struct memory_link *link = sender.links[rail];
    size_t total = 0;
    for (unsigned i = 0; i < link->posted; i++)
        total += link->history[i].request.opcode == VBI_WRITE ? link->history[i].len : 0;
    return total;
}

TEST(the_rails_share_a_message_evenly_whichever_end_is_unregistered)
{
    for (unsigned registered = 0; registered <= RECEIVER; registered++) {
        begin(registered);
        expect_delivered();
        CHECK_EQ(written_on(0) + written_on(1) + written_on(2), message_bytes);
        for (int rail = 0; rail < rails; rail++)
            CHECK_RANGE(written_on(rail), message_bytes / 4, message_bytes / 2);
        end();
    }
}

TEST(a_mapped_file_is_copied_since_pinning_would_duplicate_its_pages)
{
    int fd = memfd_create("message", 0);
    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = 1 + i % 251;
    CHECK_EQ(write(fd, sent, sizeof sent), sizeof sent);
    source = mmap(NULL, sizeof sent, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
    CHECK(source != MAP_FAILED);
    begin(0);
    expect_delivered();
    CHECK_EQ(written_on(0) + written_on(1) + written_on(2), 0);
    end();
}

static void *reclaim(void *is_reclaimed)
{
    CHECK(vbi_memlock_reclaim(VBI_NEVER));
    *(atomic_bool *)is_reclaimed = true;
    return NULL;
}

TEST(slices_give_their_memlock_to_a_registration_that_needs_it)
{
    pthread_t thread;
    atomic_bool is_reclaimed = false;
    memlock_bytes = 8 << 20;
    begin(0);
    size_t room = vbi_memlock_room();
    while (vbi_memlock_room() > room - (1 << 20))
        CHECK(run(1));
    CHECK_EQ(pthread_create(&thread, NULL, reclaim, &is_reclaimed), 0);
    while (vbi_memlock_spare())
        sched_yield();
    CHECK(!is_reclaimed);
    expect_delivered();
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_EQ(vbi_memlock_spare(), 0);
    vbi_memlock_lend_again();
    end();
}

TEST(slices_keep_to_their_share_of_the_memlock_and_the_rest_is_copied)
{
    for (memlock_bytes = 1 << 20; memlock_bytes <= 16 << 20; memlock_bytes *= 4) {
        begin(0);
        expect_delivered();
        end();
    }
}

static void break_at_every(unsigned stride, unsigned registered)
{
    bool was_under_way = true;
    for (unsigned steps = 0; was_under_way; steps += stride) {
        begin(registered);
        was_under_way = run(steps);
        memory_break(sender.links[steps % rails]);
        vbi_worker_run(&sender.end.worker);
        memory_break(sender.links[0]);
        memory_break(receiver.links[0]);
        connect_ends(true);
        expect_delivered();
        end();
    }
}

TEST(the_message_is_whole_wherever_a_rail_breaks)
{
    break_at_every(2, 0);
}

/* A card on standby needs that room before the transfer can go on. */
TEST(slices_give_their_memlock_back_while_the_path_is_down)
{
    memlock_bytes = 64 << 20;
    begin(0);
    while (!sender.links[1]->executed || !sender.links[0]->posted)
        CHECK(run(1));
    size_t room = vbi_memlock_room();
    memory_break(sender.links[0]);
    memory_break(receiver.links[0]);
    vbi_worker_run(&sender.end.worker);
    vbi_worker_run(&receiver.end.worker);
    CHECK(vbi_memlock_room() > room + message_bytes);
    CHECK_EQ(vbi_memlock_spare(), vbi_memlock_room() / 2);
    connect_ends(true);
    expect_delivered();
    end();
}

/* What a blocked call does each time that it looks at the clock. Its time is up at once. */
static void wait_once(struct vbi_op *op)
{
    struct vbi_wait wait = {.started = 1, .timeout_ns = 1, .op = op, .takes_in = true};
    CHECK_EQ(vbi_wait_slowly(&sender.end.worker, &wait), VB_ETIMEDOUT);
}

TEST(a_send_that_waits_only_for_its_own_card_does_not_buffer_the_reply)
{
    message_bytes = 4 * FRAME_BYTES;
    begin(SENDER | RECEIVER);
    sender.end.worker.tuning.intake_bytes = MESSAGE_BYTES;
    while (!sender.op.has_succeeded)
        CHECK(run(1));
    struct vbi_op reply;
    vbi_op_init(&reply, VBI_OP_SEND);
    reply.span.base = received;
    reply.len = message_bytes;
    vbi_conn_submit(&receiver.end.conn, &reply);
    while (memory_step(receiver.links[0]))
        vbi_progress_fully(&sender.end.worker);
    CHECK(sender.op.state != VBI_OP_DONE);
    wait_once(&sender.op);
    CHECK_EQ(sender.end.worker.intake_used, 0);
    wait_once(NULL); /* Any other blocked call does buffer it. */
    CHECK_EQ(sender.end.worker.intake_used, message_bytes);
    expect_delivered();
    CHECK(reply.state == VBI_OP_DONE && reply.status == 0);
    end();
}

static size_t sent_in_place(void)
{
    const struct memory_link *link = sender.links[0];
    size_t total = 0;
    for (unsigned i = 0; i < link->posted; i++)
        total += link->history[i].request.pieces[1].len;
    return total;
}

static void use_one_rail(void)
{
    rails = 1;
    message_bytes = (512 << 10) + 123;
}

TEST(a_streamed_message_goes_in_frames_only_if_reads_cost_the_processor_more)
{
    use_one_rail();
    for (int are_dear = 0; are_dear < 2; are_dear++) {
        read_cost = are_dear ? 1000000 : 1000;
        begin(SENDER | RECEIVER);
        expect_delivered();
        CHECK_EQ(sent_in_place(), are_dear ? message_bytes : 0);
        end();
    }
    break_at_every(11, SENDER | RECEIVER);
}

TEST(a_streamed_message_is_pinned_for_its_transfer_and_outlives_its_link)
{
    use_one_rail();
    begin(0);
    expect_delivered();
    CHECK_EQ(sent_in_place(), message_bytes);
    CHECK_EQ(vbi_memlock_spare(), 256 << 20);
    end();
    break_at_every(11, 0);
    break_at_every(1, RECEIVER);
}

TEST(both_ends_finish_and_unpin_wherever_the_receiver_closes)
{
    bool was_under_way = true;
    for (unsigned steps = 0; was_under_way; steps += 3) {
        begin(0);
        was_under_way = run(steps);
        vbi_conn_close(&receiver.end.conn);
        run(UINT32_MAX);
        CHECK_EQ(sender.end.conn.end.cause.code, VB_ECLOSED);
        vbi_conn_end(&receiver.end.conn, vbi_fail(VB_ECLOSED, "closed", "BYE"),
                     &sender.end.conn.in.next);
        CHECK(sender.op.state == VBI_OP_DONE && receiver.op.state == VBI_OP_DONE);
        CHECK(receiver.op.status < 0 || !memcmp(sent + 1, received + 1, message_bytes));
        end();
    }
}

/* Its CTS frames are numbered from 0, and name the RTS 0. */
static void ask_for_slice(unsigned seq, uint64_t len)
{
    uint8_t frame[VBI_FRAME_HEAD + 12 + 16] = {VBI_CTS};
    vbi_store32(frame + 4, seq);
    vbi_store64(frame + 12, len | (uint64_t)VBI_IS_SLICE << 8 * VBI_LENGTH_BYTES);
    vbi_store32(frame + 28, ours.link->base.own.id);
    memory_deliver(ours.link, frame, sizeof frame);
}

/* The peer has only the buffer that the RTS takes, so no slice can end. */
static void offer_message(struct vbi_op *op)
{
    end_open(&ours, FRAME_BYTES);
    ours.link = memory_create(&ours.worker, 128, 128);
    ours.link->base.peer = offer;
    ours.link->base.peer.lanes[0].buffers = 1;
    vbi_conn_adopt(conn, &ours.link->base);
    submit(op, VBI_OP_SEND, sent, MESSAGE_BYTES);
}

TEST(a_peer_that_asks_for_tiny_slices_pins_no_more_than_their_share)
{
    const size_t room = 128 << 10;
    struct vbi_op op;
    vbi_memlock_trial_failed();
    offer_message(&op);
    memlock_bytes -= vbi_memlock_room() - room;
    memset(sent, 1, sizeof sent); /* Only pages that are in memory are pinned. */
    for (unsigned seq = 0; seq < 64; seq++)
        ask_for_slice(seq, 1);
    do
        vbi_progress_fully(&ours.worker);
    while (memory_step(ours.link));
    CHECK_EQ(op.state, VBI_OP_SENDING_SLICES);
    CHECK_EQ(vbi_memlock_room(), room / 2);
    vbi_fail_to_pin(ENOMEM, room, room, ours.link->base.device);
    CHECK_CONTAINS(vb_error(), "64 KiB of it only until long messages have arrived");
    end_close(&ours);
}

TEST(a_peer_that_asks_for_too_long_a_slice_or_too_many_loses_its_connection)
{
    for (int asks_for_many = 0; asks_for_many < 2; asks_for_many++) {
        struct vbi_op op;
        offer_message(&op);
        for (unsigned seq = 0; seq < (asks_for_many ? 65 : 1); seq++)
            ask_for_slice(seq, asks_for_many ? 1 : MESSAGE_BYTES);
        vbi_progress_fully(&ours.worker);
        CHECK(op.state == VBI_OP_DONE && op.status == VB_EPEER);
        CHECK_CONTAINS(vb_error(), "a slice that cannot be sent");
        end_close(&ours);
    }
}

TEST(a_fragment_whose_padding_overruns_its_frame_ends_the_connection)
{
    open_conn();
    peer_sends("01000000 00000000 00000000 01000000000000 02 ff");
    CHECK_EQ(conn->end.cause.code, VB_EPEER);
    CHECK_CONTAINS(vb_error(), "overruns");
    end_close(&ours);
}
