/* Stopping an operation at moments that only a scripted peer and card can choose. */
#include "protocol/cancel.h"

#include "scripted_peer.h"

#include <stdio.h>

static const char text[65];
static struct vbi_op op;

SETUP(open_ours)
{
    open_conn();
}

TEARDOWN(close_ours)
{
    end_close(&ours);
}

static void cancel(void)
{
    vbi_op_stop(&op, VB_ECANCELED);
    vbi_worker_run(&ours.worker);
}

static void let_the_card_work(void)
{
    while (memory_step(ours.link))
        vbi_progress_fully(&ours.worker);
}

TEST(a_recalled_send_ends_only_with_the_peers_answer)
{
    submit(&op, VBI_OP_SEND, text, sizeof text);
    expect_sent("03 efcdab 00000000 4100000000000000");
    cancel();
    cancel();
    expect_sent("08 efcdab 01000000 00000000");
    CHECK_EQ(conn->next_seq, 2);
    CHECK(op.state != VBI_OP_DONE);
    peer_sends("07 010000 00000000 00000000");
    CHECK(op.state == VBI_OP_DONE && op.status == VB_ECANCELED);
    CHECK(!conn->streams[VBI_USER_STREAM].rendezvous_open && !conn->end.undelivered);
}

TEST(a_recall_that_crosses_the_peers_request_changes_nothing)
{
    submit(&op, VBI_OP_SEND, text, sizeof text);
    cancel();
    peer_sends("05 010000 00000000 00000000 4100000000000000");
    let_the_card_work();
    CHECK(op.state == VBI_OP_DONE && op.status == 0);
}

TEST(a_recalled_message_is_declined_and_a_recall_of_none_is_ignored)
{
    peer_sends("03 010000 00000000 4100000000000000");
    peer_sends("00 010000 01000000 796f");
    peer_sends("08 010000 02000000 01000000");
    peer_sends("08 010000 03000000 63000000");
    peer_sends("08 010000 04000000 00000000");
    expect_sent("07 efcdab 00000000 00000000");
    CHECK_MEM(next_event(VB_EV_MESSAGE).data, "yo", 2);
    CHECK_EQ(conn->state, VBI_ESTABLISHED);
}

static void peer_sends_numbered(const char *type, uint32_t seq, uint32_t word, const char *rest)
{
    char hex[64];
    snprintf(hex, sizeof hex, "%s 010000 %08x %08x%s", type, __builtin_bswap32(seq),
             __builtin_bswap32(word), rest);
    peer_sends(hex);
}

TEST(a_peer_that_takes_no_answer_to_its_recalls_gets_no_more_window)
{
    struct vbi_credits *credits = conn->rails[0]->credits;
    const struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    credits->allowed = credits->sent;
    for (uint32_t seq = 0; seq < 200; seq += 2) {
        peer_sends_numbered("03", seq, sizeof text, "00000000");
        peer_sends_numbered("08", seq + 1, seq, "");
        let_the_card_work();
    }
    CHECK_EQ(conn->state, VBI_ESTABLISHED);
    CHECK_EQ(vbi_list_count(&conn->ops[VBI_OP_OWES_DECLINE]), 100);
    CHECK_RANGE(stream->reported, 0, VBI_FRAME_CHARGE);
}

TEST(a_window_whose_bind_is_in_flight_is_invalidated_before_its_send_ends)
{
    vb_mem *mem;
    struct vbi_credits *credits = conn->rails[0]->credits;
    credits->allowed = credits->sent;
    CHECK_EQ(vbi_mem_create(ours.worker.domain, NULL, sizeof text, 0, &mem), 0);
    vbi_op_init(&op, VBI_OP_SEND);
    op.span.base = vb_mem_base(op.mem = mem);
    op.len = sizeof text;
    vbi_conn_submit(conn, &op);
    CHECK_EQ(ours.link->posted, 1);
    cancel();
    CHECK(op.state != VBI_OP_DONE);
    CHECK_EQ(ours.link->history[1].request.opcode, VBI_INVALIDATE);
    let_the_card_work();
    CHECK(op.state == VBI_OP_DONE && op.status == VB_ECANCELED);
    CHECK(!memory_open_windows() && !conn->streams[VBI_USER_STREAM].rendezvous_open);
}

TEST(a_posted_get_stops_once_its_link_has_given_it_back)
{
    static char into[8];
    submit(&op, VBI_OP_GET, into, sizeof into);
    cancel();
    CHECK_EQ(op.state, VBI_OP_AWAITS_CARD);
    memory_break(ours.link);
    vbi_progress_fully(&ours.worker);
    cancel();
    CHECK(op.state == VBI_OP_DONE && op.status == VB_ECANCELED && !conn->recovery.resend);
}
