/* The exact frames of version 2 of the wire. Changing any of these bytes needs a new version. */
#include "scripted_peer.h"

#include "protocol/deadlock.h"

#include <inttypes.h>

#define SIXTEEN "30313233343536373839616263646566"
static const char long_text[] = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdefg";

SETUP(open_ours)
{
    open_conn();
}

TEARDOWN(close_ours)
{
    end_close(&ours);
}

TEST(short_messages_and_a_notification)
{
    static struct vbi_op op;
    submit(&op, VBI_OP_SEND, "hi", 2);
    expect_sent("00 efcdab 00000000 6869");
    peer_sends("00 010000 00000000 796f");
    CHECK_MEM(next_event(VB_EV_MESSAGE).data, "yo", 2);
    peer_sends("01 010000 01000000 00000000 0300000000000000 61");
    peer_sends("01 010000 02000000 00000000 0200000000000000 6263");
    CHECK_MEM(next_event(VB_EV_MESSAGE).data, "abc", 3);
    peer_sends("02 010000 03000000 0700000000000000");
    CHECK_EQ(next_event(VB_EV_NOTIFY).value, 7);
}

TEST(a_rendezvous_each_way)
{
    static struct vbi_op op;
    static char in[3];
    submit(&op, VBI_OP_SEND, long_text, 65);
    expect_sent("03 efcdab 00000000 4100000000000000");
    peer_sends("05 010000 00000000 00000000 4100000000000000");
    expect_sent("04 efcdab 01000000 00000000 4100000000000000" SIXTEEN SIXTEEN SIXTEEN "30313233");
    expect_sent("04 efcdab 02000000 00000000 0d00000000000000 343536373839616263646566 67");

    peer_sends("03 010000 01000000 0300000000000000");
    submit(&op, VBI_OP_RECV, in, sizeof in);
    expect_sent("05 efcdab 03000000 01000000 0300000000000000");
    peer_sends("04 010000 02000000 01000000 0300000000000000 616263");
    CHECK(op.state == VBI_OP_DONE && op.status == 0);
    CHECK_MEM(in, "abc", 3);
}

TEST(a_rendezvous_that_is_read_in_place_or_declined)
{
    static struct vbi_op op;
    submit(&op, VBI_OP_SEND, long_text, 65);
    peer_sends("06 010000 00000000 00000000");
    CHECK(op.state == VBI_OP_DONE && op.status == 0);
    submit(&op, VBI_OP_SEND, long_text, 65);
    peer_sends("07 010000 01000000 01000000");
    CHECK_EQ(op.status, VB_ECLOSED);
}

TEST(a_registered_buffer_is_offered_with_its_key)
{
    static struct vbi_op op;
    char hex[96];
    vb_mem *mem;
    CHECK_EQ(vbi_mem_create(ours.worker.domain, NULL, 65, 0, &mem), 0);
    vbi_op_init(&op, VBI_OP_SEND);
    op.span.base = vb_mem_base(op.mem = mem);
    op.len = 65;
    vbi_conn_submit(conn, &op);
    const struct vbi_request *bind = &ours.link->history[0].request;
    CHECK_EQ(bind->opcode, VBI_BIND_FOR_READS);
    snprintf(hex, sizeof hex, "03 efcdab 00000000 41000000000000 01 %016" PRIx64 " efcdab00 %08x",
             htobe64((uintptr_t)op.span.base), htobe32(bind->window->rkey));
    expect_sent(hex);
}

static void submit_tagged(struct vbi_op *op, enum vbi_op_kind kind, const void *bytes, size_t len,
                          uint64_t tag)
{
    vbi_op_init(op, kind);
    op->flags = VB_TAGGED;
    op->tag = tag;
    op->span.base = (uint8_t *)bytes;
    op->len = len;
    vbi_conn_submit(conn, op);
}

TEST(a_tag_begins_the_body)
{
    static struct vbi_op op;
    static char in[3];
    submit_tagged(&op, VBI_OP_SEND, "hi", 2, 0x0102030405060708);
    expect_sent("40 efcdab 00000000 0807060504030201 6869");
    submit_tagged(&op, VBI_OP_SEND, long_text, 57, 1);
    expect_sent("41 efcdab 01000000 0100000000000000 00000000 3900000000000000" SIXTEEN SIXTEEN
                "303132333435363738396162");
    expect_sent("41 efcdab 02000000 0100000000000000 00000000 0d00000000000000"
                "63646566 303132333435363738");
    submit_tagged(&op, VBI_OP_SEND, long_text, 65, 2);
    expect_sent("43 efcdab 03000000 0200000000000000 4100000000000000");
    peer_sends("06 010000 00000000 03000000");

    peer_sends("41 010000 02000000 0900000000000000 00000000 0200000000000000 6263");
    peer_sends("41 010000 01000000 0900000000000000 00000000 0300000000000000 61");
    submit_tagged(&op, VBI_OP_RECV, in, sizeof in, 9);
    CHECK(op.state == VBI_OP_DONE && op.status == 0);
    CHECK_MEM(in, "abc", 3);
}

TEST(a_tagged_frame_that_is_shorter_than_its_tag_is_refused)
{
    peer_sends("40 010000 00000000 01000000000000");
    CHECK_STR(conn->end.cause.id, "protocol");
}

TEST(a_tag_in_the_private_stream_is_refused)
{
    peer_sends("60 010000 00000000 0100000000000000");
    CHECK_STR(conn->end.cause.id, "protocol");
}

TEST(a_frame_with_the_unused_bit_is_refused)
{
    peer_sends("80 010000 00000000 0100000000000000");
    CHECK_STR(conn->end.cause.id, "protocol");
}

TEST(credits_and_windows)
{
    static struct vbi_op op;
    char hex[32];
    submit(&op, VBI_OP_SEND, "hi", 2);
    expect_sent("00 efcdab 00000000 6869");
    peer_sends("0f 010000 00000000 82000000 00000000 01000000");
    CHECK_EQ(conn->streams[VBI_USER_STREAM].allowed, offer.window + 0x82);
    CHECK_EQ(conn->rails[0]->credits->allowed, offer.lanes->buffers + 1);
    peer_sends("09 010000 00000000 82000000 00000000");
    for (unsigned seq = 1; seq < 8; seq++) {
        snprintf(hex, sizeof hex, "00 010000 %02x000000", seq);
        peer_sends(hex);
        next_event(VB_EV_MESSAGE);
    }
    vbi_loans_return(&ours.worker.loans);
    expect_sent("0f efcdab 00000000 80030000 00000000 08000000");
}

TEST(resuming_on_a_new_link)
{
    peer_sends("00 010000 00000000");
    add_link(true);
    expect_sent("10 efcdab 00000000 00000000");
    peer_sends("10 020000 00000000 00000000");
    expect_sent("11 efcdab 00000000 01000000 00000000 00000000 80000000 00000000");
    peer_sends("11 020000 00000000 00000000 00000000 00000000 00000000 00000000");
    CHECK_EQ(conn->state, VBI_ESTABLISHED);
}

TEST(closing_at_either_end)
{
    vbi_conn_close(conn);
    expect_sent("0e efcdab 00000000 00000000");
    peer_sends("0e 010000 00000000 01000000");
    CHECK_EQ(conn->end.cause.code, VB_ECLOSED);
}

TEST(a_rank_aborts_the_users_stream_alone)
{
    static struct vbi_op op;
    conn->rank = 1;
    peer_sends("00 010000 00000000 796f");
    vbi_conn_fail(conn, vbi_fail(VB_ETIMEDOUT, "timeout", "too late"));
    add_link(true);
    expect_sent("10 efcdab 00000000 00000000");
    peer_sends("10 020000 00000000 00000000");
    expect_sent("11 efcdab 00000000 01000000 00000000 00000000 82000000 01000000");
    peer_sends("11 020000 00000000 00000000 00000000 00000000 00000000 00000000");
    vbi_op_init(&op, VBI_OP_SEND);
    op.stream = VBI_PRIVATE_STREAM;
    vbi_conn_submit(conn, &op);
    expect_sent("20 efcdab 00000000");
    CHECK_MEM(next_event(VB_EV_MESSAGE).data, "yo", 2);
    CHECK_EQ(next_event(VB_EV_ENDED).status, VB_ETIMEDOUT);
}

#define NO_STEPS "00000000 00000000 00000000 00000000"

TEST(an_alert_goes_before_the_decline_that_it_explains)
{
    peer_sends("23 010000 00000000 4100000000000000");
    vbi_stream_abandon(&conn->streams[VBI_PRIVATE_STREAM]);
    vbi_conn_owe(conn, VBI_ALERT);
    vbi_worker_run(&ours.worker);
    expect_sent("0b efcdab 00000000" NO_STEPS NO_STEPS NO_STEPS);
    expect_sent("07 efcdab 01000000 00000000");
}

TEST(a_deadlock_probe_is_acknowledged_and_passed_on)
{
    const struct vbi_blocked_call call = {conn, VBI_IN_RECV, false};
    conn->rank = 4;
    vbi_deadlock_begin(&call, 0);
    ours.worker.deadlock.probe_at = VBI_NEVER;
    ours.worker.deadlock.origin = 9;
    peer_sends("0c 010000 00000000 0700000000000000 0000000000000000 01000000 08"
               "00000000 00000000 01030000 00000000" NO_STEPS);
    CHECK_EQ(vbi_deadlock_watch(&call, 0), 0);
    expect_sent("0d efcdab 00000000 00000000 00000000");
    expect_sent("0c efcdab 01000000 0700000000000000 0900000000000000 02000000 0c"
                "00000000 00000000 01030000 02050000" NO_STEPS);
}
