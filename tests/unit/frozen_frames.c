/*
 * A dialogue with a peer of 1.0, frame by frame, on the fuzzers' card. Never edit these bytes: a
 * later release must understand the peer's, and answer such a peer with the same.
 */
#include "../fuzz/card.h"
#include "endpoint/endpoint.h"
#include "transport/events.h"
#include "unit.h"

#include <verbena/transfer.h>

static const struct vbi_link_offer offer = {.id = 0xabcdef,
                                            .max_message = VB_MESSAGE_MAX,
                                            .window = 16384,
                                            .card_count = 1,
                                            .reads_in = 1,
                                            .credit_slots = 2,
                                            .lane_count = 1,
                                            .lanes = {{.size = 64, .credits = 64}}};

#define SIXTEEN "30313233343536373839616263646566"
static const char long_text[] = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdefg";

static struct vbi_engine engine;
static vb_ep ep;
static struct vbi_conn *const conn = &ep.conn;
static uint64_t heard; /* the order of the last work that was compared */

static void ignore(struct vbi_conn *any)
{
    (void)any;
}

static void ignore_link(struct vbi_conn *any, const struct vbi_link *link)
{
    (void)any, (void)link;
}

static void add_link(bool resumes)
{
    struct vbi_link_plan plan = {.device = engine.domain->devices,
                                 .is_main = true,
                                 .lanes_max = 1,
                                 .max_message = VB_MESSAGE_MAX};
    struct vbi_link *link;
    assert_int_equal(vbi_link_create(&engine, &plan, &link), 0);
    assert_int_equal(vbi_link_connect(link, &offer), 0);
    link->resumes = resumes;
    vbi_conn_adopt(conn, link);
}

static int open_conn(void **unused __attribute__((unused)))
{
    static const struct vbi_hooks hooks = {
        .link_lost = ignore_link, .wants_rails = ignore, .ended = ignore, .destroy = ignore};
    struct vbi_tuning tuning = {.zero_copy_bytes = UINT32_MAX, .stripe_bytes = 4096};
    assert_int_equal(vbi_queues_parse("P,128,16,8,8", &tuning.queues), 0);
    memset(&engine, 0, sizeof engine);
    assert_int_equal(vbi_engine_open(&engine, card_open(false), &tuning, &hooks), 0);
    vbi_conn_init(conn, &engine);
    conn->ep = &ep;
    heard = 0;
    add_link(false);
    return 0;
}

static int close_conn(void **unused __attribute__((unused)))
{
    vbi_conn_close(conn);
    vbi_conn_end(conn, vbi_fail(VB_ECANCELED, "closed", "the test is over"), NULL);
    vbi_engine_settle(&engine);
    vbi_conn_drop(conn);
    vbi_engine_empty(&engine);
    vbi_engine_close(&engine);
    card_require_closed();
    return 0;
}

static void peer_says(const char *hex)
{
    uint8_t frame[128];
    assert_true(card_deliver(conn->links[0]->lanes->sq->qp, frame, unit_thaw(hex, frame),
                             (struct ibv_wc){0}));
    while (vbi_progress_fully(&engine))
        continue;
}

static void we_say(const char *hex)
{
    uint8_t frame[128];
    struct vbi_work *work = conn->links[0]->lanes->sq->oldest;
    while (work && (work->kind != VBI_WORK_FRAME || work->order <= heard))
        work = work->next;
    if (!work) {
        fail_msg("%s was not sent", hex);
        return;
    }
    heard = work->order;
    assert_int_equal(work->sge.length, unit_thaw(hex, frame));
    assert_memory_equal(vbi_work_frame(work), frame, work->sge.length);
}

static void submit(struct vbi_op *op, enum vbi_op_kind kind, const void *bytes, size_t len)
{
    vbi_op_init(op, kind);
    op->span.base = (uint8_t *)bytes;
    op->len = len;
    vbi_conn_submit(conn, op);
}

static vb_event next_event(uint32_t kind)
{
    vb_event event;
    vbi_loans_return(&engine);
    assert_int_equal(vbi_events_collect(&engine, &event, 1), 1);
    assert_int_equal(event.kind, kind);
    return event;
}

TEST(short_messages_and_a_notification)
{
    static struct vbi_op op;
    submit(&op, VBI_OP_SEND, "hi", 2);
    we_say("00 efcdab 00000000 6869");
    peer_says("00 010000 00000000 796f");
    assert_memory_equal(next_event(VB_EV_MESSAGE).data, "yo", 2);
    peer_says("04 010000 01000000 03000000 61");
    peer_says("04 010000 02000000 02000000 6263");
    assert_memory_equal(next_event(VB_EV_MESSAGE).data, "abc", 3);
    peer_says("06 010000 03000000 0700000000000000");
    assert_int_equal(next_event(VB_EV_NOTIFY).value, 7);
}

TEST(a_long_message_each_way)
{
    static struct vbi_op op;
    static char in[3];
    submit(&op, VBI_OP_SEND, long_text, 65);
    we_say("02 efcdab 00000000 4100000000000000");
    peer_says("08 010000 00000000 00000000");
    we_say("07 efcdab 01000000" SIXTEEN SIXTEEN SIXTEEN SIXTEEN);
    we_say("07 efcdab 02000000 67");

    peer_says("02 010000 01000000 0300000000000000");
    submit(&op, VBI_OP_RECV, in, sizeof in);
    we_say("08 efcdab 03000000 01000000");
    peer_says("07 010000 02000000 616263");
    assert_true(op.is_finished && op.status == 0);
    assert_memory_equal(in, "abc", 3);
}

TEST(a_long_message_that_is_read_in_place_or_declined)
{
    static struct vbi_op op;
    submit(&op, VBI_OP_SEND, long_text, 65);
    peer_says("09 010000 00000000 00000000");
    assert_true(op.is_finished && op.status == 0);
    submit(&op, VBI_OP_SEND, long_text, 65);
    peer_says("0a 010000 01000000 01000000");
    assert_int_equal(op.status, VB_ECLOSED);
}

TEST(credits_and_windows)
{
    static struct vbi_op op;
    char hex[32];
    submit(&op, VBI_OP_SEND, "hi", 2);
    we_say("00 efcdab 00000000 6869");
    peer_says("0e 010000 00000000 82000000 00000000 01000000");
    assert_int_equal(conn->streams[VBI_USER_STREAM].allowed, offer.window + 0x82);
    assert_int_equal(conn->links[0]->lanes->allowed, offer.lanes->credits + 1);
    peer_says("0b 010000 00000000 82000000 00000000");
    for (unsigned seq = 1; seq < 8; seq++) {
        snprintf(hex, sizeof hex, "00 010000 %02x000000", seq);
        peer_says(hex);
        next_event(VB_EV_MESSAGE);
    }
    vbi_loans_return(&engine);
    we_say("0e efcdab 00000000 80030000 00000000 08000000");
}

TEST(resuming_on_a_new_link)
{
    peer_says("00 010000 00000000");
    add_link(true);
    we_say("0f efcdab 00000000");
    peer_says("0f 020000 00000000");
    we_say("10 efcdab 00000000 01000000 00000000 00000000");
    peer_says("10 020000 00000000 00000000 00000000 00000000");
    assert_int_equal(conn->state, VBI_ESTABLISHED);
}

TEST(closing_at_either_end)
{
    vbi_conn_close(conn);
    we_say("0d efcdab 00000000 00000000");
    peer_says("0d 010000 00000000 01000000");
    assert_int_equal(conn->end.code, VB_ECLOSED);
}

int main(void)
{
#define DIALOGUE(name) cmocka_unit_test_setup_teardown(name, open_conn, close_conn)
    const struct CMUnitTest tests[] = {
        DIALOGUE(short_messages_and_a_notification),
        DIALOGUE(a_long_message_each_way),
        DIALOGUE(a_long_message_that_is_read_in_place_or_declined),
        DIALOGUE(credits_and_windows),
        DIALOGUE(resuming_on_a_new_link),
        DIALOGUE(closing_at_either_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
