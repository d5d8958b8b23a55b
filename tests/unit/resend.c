/* What recovery repeats, at moments between a card's steps that no fabric lets a test choose. */
#include "dialogue.h"

#include <limits.h>

static struct vbi_op put, other;

static struct ibv_qp *queue_pair(void)
{
    return conn->links[0]->lanes->sq->qp;
}

static unsigned posted(enum vbi_work_kind kind)
{
    unsigned count = 0;
    for (const struct vbi_work *work = conn->links[0]->lanes->sq->oldest; work; work = work->next)
        count += work->kind == kind;
    return count;
}

/* The link is replaced before any completion is polled, and the peer expects frame @expected. */
static void recover(unsigned expected)
{
    char hex[80];
    add_link(true);
    peer_says("13 020000 00000000 00000000");
    snprintf(hex, sizeof hex, "14 020000 00000000 %02x000000 00000000 00000000 00000000 00000000",
             expected);
    peer_says(hex);
}

TEST(a_put_that_the_card_had_not_acknowledged_is_repeated)
{
    submit(&put, VBI_OP_PUT, "flag", 4);
    recover(0);
    assert_int_equal(posted(VBI_WORK_PUT), 1);
}

TEST(a_put_whose_completion_had_not_been_polled_is_not_repeated)
{
    submit(&put, VBI_OP_PUT, "flag", 4);
    submit(&other, VBI_OP_PUT, "next", 4);
    card_work(queue_pair(), 1);
    recover(0);
    assert_int_equal(posted(VBI_WORK_PUT), 1);
    for (const struct vbi_work *work = conn->links[0]->lanes->sq->oldest; work; work = work->next)
        if (work->kind == VBI_WORK_PUT)
            assert_memory_equal(work->bytes, "next", 4);
}

TEST(a_put_that_a_message_has_revealed_is_not_repeated)
{
    submit(&put, VBI_OP_PUT, "flag", 4);
    submit(&other, VBI_OP_SEND, "hi", 2);
    recover(1);
    assert_int_equal(conn->state, VBI_ESTABLISHED);
    assert_int_equal(posted(VBI_WORK_PUT), 0);
}

TEST(an_atomic_that_could_reveal_a_put_waits_for_its_acknowledgement)
{
    submit(&put, VBI_OP_PUT, "data", 4);
    submit(&other, VBI_OP_FETCH_ADD, NULL, 8);
    assert_int_equal(posted(VBI_WORK_ATOMIC), 0);
    card_work(queue_pair(), UINT_MAX);
    vbi_progress_fully(&engine);
    assert_int_equal(posted(VBI_WORK_ATOMIC), 1);
}

TEST(a_put_whose_completion_was_lost_is_in_doubt)
{
    struct ibv_wc wc;
    submit(&put, VBI_OP_PUT, "flag", 4);
    card_work(queue_pair(), UINT_MAX);
    assert_int_equal(ibv_poll_cq(engine.sending.at[0].cq, 1, &wc), 1);
    vbi_conns_hear_poll_failure(&engine, &engine.sending.at[0]);
    vbi_engine_settle(&engine);
    recover(0);
    assert_int_equal(conn->end.code, VB_EINDOUBT);
    assert_int_equal(conn->undelivered, 1);
}

TEST(a_notification_does_not_outlive_the_put_that_an_abort_dropped)
{
    conn->rank = 1;
    submit(&put, VBI_OP_PUT, "data", 4);
    submit(&other, VBI_OP_SEND, "ok", 2);
    vbi_conn_fail(conn, vbi_fail(VB_ETIMEDOUT, "timeout", "too late"));
    recover(0);
    assert_int_equal(conn->state, VBI_ESTABLISHED);
    assert_int_equal(posted(VBI_WORK_PUT), 0);
    for (struct vbi_work *work = conn->links[0]->lanes->sq->oldest; work; work = work->next)
        assert_int_not_equal(vbi_work_frame(work)[0], VBI_MESSAGE);
    assert_true(conn->undelivered);
}

TEST(a_put_is_not_repeated_to_a_rank_that_has_aborted)
{
    conn->rank = 1;
    submit(&put, VBI_OP_PUT, "data", 4);
    add_link(true);
    peer_says("13 020000 00000000 00000000");
    peer_says("14 020000 00000000 00000000 00000000 00000000 00000000 01000000");
    assert_int_equal(conn->state, VBI_ESTABLISHED);
    assert_int_equal(conn->abort.code, VB_EPEER);
    assert_int_equal(posted(VBI_WORK_PUT), 0);
    assert_true(conn->undelivered);
}

TEST(a_close_that_has_arrived_vouches_for_the_puts_before_it)
{
    submit(&put, VBI_OP_PUT, "data", 4);
    vbi_conn_close(conn);
    vbi_conn_end(conn, vbi_fail(VB_ECLOSED, "closed", "it said farewell"), &(uint32_t){1});
    assert_int_equal(conn->undelivered, 0);
}

TEST(a_shared_buffer_that_a_failed_poll_lost_is_made_good)
{
    struct ibv_wc wc;
    peer_says("00 010000 00000000 6b657074");
    const void *kept = next_event(VB_EV_MESSAGE).data;
    assert_int_equal(vbi_loan_keep(&engine.loans, kept), 0);
    assert_true(card_deliver(queue_pair(), "anything", 8, (struct ibv_wc){0}));
    assert_int_equal(ibv_poll_cq(engine.receiving.at[0].cq, 1, &wc), 1);
    vbi_conns_hear_poll_failure(&engine, &engine.receiving.at[0]);
    vbi_engine_settle(&engine);
    recover(0);

    struct vbi_rq *rq = conn->links[0]->lanes->rq;
    vbi_rq_repost(rq);
    assert_int_equal(card_buffers_posted(rq->srq), rq->spec.num);
    vbi_links_reap(&engine, true);
    vbi_progress_fully(&engine);
    assert_memory_equal(kept, "kept", 4);
    assert_int_equal(vbi_loan_release(&engine.loans, kept), 0);
    vbi_progress_fully(&engine);
    assert_true(vbi_list_empty(&engine.retired));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DIALOGUE(a_put_that_the_card_had_not_acknowledged_is_repeated),
        DIALOGUE(a_put_whose_completion_had_not_been_polled_is_not_repeated),
        DIALOGUE(a_put_that_a_message_has_revealed_is_not_repeated),
        DIALOGUE(an_atomic_that_could_reveal_a_put_waits_for_its_acknowledgement),
        DIALOGUE(a_put_whose_completion_was_lost_is_in_doubt),
        DIALOGUE(a_notification_does_not_outlive_the_put_that_an_abort_dropped),
        DIALOGUE(a_put_is_not_repeated_to_a_rank_that_has_aborted),
        DIALOGUE(a_close_that_has_arrived_vouches_for_the_puts_before_it),
        cmocka_unit_test_prestate_setup_teardown(
            a_shared_buffer_that_a_failed_poll_lost_is_made_good, open_conn, close_conn,
            "S,128,16,8,8"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
