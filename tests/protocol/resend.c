/* What recovery repeats, at moments between a card's steps that no fabric lets a test choose. */
#include "scripted_peer.h"

static struct vbi_op put, other;

/* How many requests with @opcode have been posted on the latest link. */
static unsigned posted(enum vbi_opcode opcode)
{
    unsigned count = 0;
    for (unsigned i = 0; i < ours.link->posted; i++)
        count += ours.link->history[i].request.opcode == opcode;
    return count;
}

/* The link is replaced before any completion is polled, and the peer expects frame @expected. */
static void recover(unsigned expected)
{
    char hex[80];
    add_link(true);
    peer_sends("10 020000 00000000 00000000");
    snprintf(hex, sizeof hex, "11 020000 00000000 %02x000000 00000000 00000000 00000000 00000000",
             expected);
    peer_sends(hex);
}

SETUP(open_ours)
{
    open_conn();
}

TEARDOWN(close_ours)
{
    end_close(&ours);
}

TEST(a_put_that_the_card_had_not_acknowledged_is_repeated)
{
    submit(&put, VBI_OP_PUT, "flag", 4);
    recover(0);
    CHECK_EQ(posted(VBI_WRITE), 1);
}

TEST(a_put_whose_completion_had_not_been_polled_is_not_repeated)
{
    submit(&put, VBI_OP_PUT, "flag", 4);
    submit(&other, VBI_OP_PUT, "next", 4);
    memory_step(ours.link);
    recover(0);
    CHECK_EQ(posted(VBI_WRITE), 1);
    CHECK_MEM(ours.link->history[ours.link->posted - 1].frame, "next", 4);
}

TEST(a_put_that_a_message_has_revealed_is_not_repeated)
{
    submit(&put, VBI_OP_PUT, "flag", 4);
    submit(&other, VBI_OP_SEND, "hi", 2);
    recover(1);
    CHECK_EQ(conn->state, VBI_ESTABLISHED);
    CHECK_EQ(posted(VBI_WRITE), 0);
}

TEST(an_atomic_that_could_reveal_a_put_waits_for_its_acknowledgement)
{
    submit(&put, VBI_OP_PUT, "data", 4);
    submit(&other, VBI_OP_FETCH_ADD, NULL, 8);
    CHECK_EQ(posted(VBI_FETCH_ADD), 0);
    memory_step(ours.link);
    vbi_progress_fully(&ours.worker);
    CHECK_EQ(posted(VBI_FETCH_ADD), 1);
}

TEST(a_put_whose_completion_was_lost_is_in_doubt)
{
    submit(&put, VBI_OP_PUT, "flag", 4);
    vbi_on_poll_failed(&ours.link->base, true);
    vbi_worker_run(&ours.worker);
    recover(0);
    CHECK_EQ(conn->end.cause.code, VB_EINDOUBT);
    CHECK_EQ(conn->end.undelivered, 1);
}

TEST(a_notification_does_not_outlive_the_put_that_an_abort_dropped)
{
    conn->rank = 1;
    submit(&put, VBI_OP_PUT, "data", 4);
    submit(&other, VBI_OP_SEND, "ok", 2);
    vbi_conn_fail(conn, vbi_fail(VB_ETIMEDOUT, "timeout", "too late"));
    recover(0);
    CHECK_EQ(conn->state, VBI_ESTABLISHED);
    CHECK_EQ(posted(VBI_WRITE), 0);
    CHECK_EQ(ours.link->history[ours.link->posted - 1].frame[0], VBI_ABORT);
    CHECK(conn->end.undelivered);
}

TEST(a_put_is_not_repeated_to_a_rank_that_has_aborted)
{
    conn->rank = 1;
    submit(&put, VBI_OP_PUT, "data", 4);
    add_link(true);
    peer_sends("10 020000 00000000 00000000");
    peer_sends("11 020000 00000000 00000000 00000000 00000000 00000000 01000000");
    CHECK_EQ(conn->state, VBI_ESTABLISHED);
    CHECK_EQ(conn->end.abort.code, VB_EPEER);
    CHECK_EQ(posted(VBI_WRITE), 0);
    CHECK(conn->end.undelivered);
}

TEST(a_close_that_has_arrived_confirms_the_puts_before_it)
{
    submit(&put, VBI_OP_PUT, "data", 4);
    vbi_conn_close(conn);
    vbi_worker_run(&ours.worker);
    vbi_conn_end(conn, vbi_fail(VB_ECLOSED, "closed", "it sent BYE"), &(uint32_t){1});
    CHECK_EQ(conn->end.undelivered, 0);
}
