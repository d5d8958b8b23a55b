/* Tagged messages between two ends. */
#include "tagged.h"

static struct pair pair;
static vb_ep *client, *server;

static void open_pair(void)
{
    pair_connect(&pair);
    client = pair.client.ep;
    server = pair.server.ep;
}

TEST(pairs_a_receive_takes_the_earliest_message_that_matches)
{
    open_pair();
    const uint64_t high = (uint64_t)1 << 63, tags[] = {0x10, 0x21, high, 0x10, 0x22, 0, UINT64_MAX};
    for (size_t i = 0; i < COUNT(tags); i++)
        send_number(client, tags[i], i);
    settle(&pair);
    CHECK_EQ(recv_number(server, UINT64_MAX, 0), 6);
    CHECK_EQ(recv_number(server, 0, 0), 5);
    CHECK_EQ(recv_number(server, 0x2f, 0xf), 1);
    CHECK_EQ(recv_number(server, 0x10, 0), 0);
    vb_envelope envelope;
    uint64_t number;
    for (uint64_t i = 2; i <= 4; i++) {
        OK(vb_recv_tagged(server, &number, sizeof number, &envelope, VB_OP(.ignore = VB_ANY_TAG)));
        CHECK(number == i && envelope.tag == tags[i] && envelope.len == 8 && envelope.rank == -1);
    }
    pair_close(&pair);
}

TEST(pairs_a_message_goes_to_the_earliest_receive_that_matches)
{
    open_pair();
    uint64_t got[4] = {0};
    OK(vb_recv(server, &got[0], 8, NULL, ASYNC_TAG(9, .user = &got[0])));
    OK(vb_recv(server, &got[1], 8, NULL, ASYNC_TAG(4, .ignore = 3, .user = &got[1])));
    OK(vb_recv(server, &got[2], 8, NULL, ASYNC_TAG(5, .user = &got[2])));
    OK(vb_recv(server, &got[3], 8, NULL, ASYNC_TAG(0, .ignore = VB_ANY_TAG, .user = &got[3])));
    const int tags[] = {5, 5, 5, 9}, takers[] = {1, 2, 3, 0};
    for (int i = 0; i < 4; i++) {
        send_number(client, tags[i], 100 + i);
        vb_event event = AWAIT(&pair.server, VB_EV_DONE);
        CHECK(event.user == &got[takers[i]] && event.len == 8 && event.rank == -1);
        CHECK_EQ(event.tag, tags[i]);
        CHECK_EQ(got[takers[i]], 100 + i);
    }
    pair_close(&pair);
}

static void transfer(const struct region *from, const struct region *to, size_t len, enum form form,
                     bool receives_first)
{
    static uint64_t tag;
    struct buffer out, in;
    fill(from->bytes, len, ++tag);
    present(&out, form, from->bytes, len, from->mem);
    present(&in, form, to->bytes, len, to->mem);
    out.op.flags |= VB_TAGGED | VB_ASYNC | VB_QUIET;
    in.op.flags |= VB_TAGGED | VB_ASYNC;
    out.op.tag = in.op.tag = tag << 40;
    if (receives_first)
        OK(vb_recv(server, in.buf, in.len, NULL, &in.op));
    OK(vb_send(client, out.buf, out.len, &out.op));
    if (!receives_first) {
        OK(vb_send(client, "", 0, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
        AWAIT(&pair.server, VB_EV_MESSAGE);
        OK(vb_recv(server, in.buf, in.len, NULL, &in.op));
    }
    CHECK_EQ(AWAIT(&pair.server, VB_EV_DONE).len, len);
    verify(to->bytes, len, tag);
    OK(vb_flush(client, ASYNC));
    AWAIT(&pair.client, VB_EV_DONE);
}

TEST(pairs_every_size_arrives_in_every_form)
{
    open_pair();
    struct region from = region_alloc(pair.client.ctx, LARGE_BYTES, 0);
    struct region to = region_alloc(pair.server.ctx, LARGE_BYTES, 0);
    const size_t sizes[] = {0, 1, 49, 248, 1016, 4096, 32760, 32761, 32768, 32769, LARGE_BYTES};
    for (size_t i = 0; i < COUNT(sizes); i++)
        for (enum form form = 0; form < FORMS; form++)
            for (int first = 0; first < 2; first++)
                transfer(&from, &to, sizes[i], form, first);
    pair_close(&pair);
}

TEST(pairs_tagged_and_untagged_messages_never_meet)
{
    open_pair();
    uint64_t number = 0;
    OK(vb_recv(server, &number, 8, NULL, ASYNC_TAG(0, .ignore = VB_ANY_TAG)));
    send_tagged(client, 8, 1);
    verify(AWAIT(&pair.server, VB_EV_MESSAGE).data, 8, 1);
    send_number(client, 0, 11);
    AWAIT(&pair.server, VB_EV_DONE);
    CHECK_EQ(number, 11);

    send_number(client, 0, 12);
    send_tagged(client, 8, 2);
    verify(AWAIT(&pair.server, VB_EV_MESSAGE).data, 8, 2);
    CHECK_EQ(info_of(server)->waiting_messages, 1);
    CHECK_EQ(recv_number(server, 0, 0), 12);
    CHECK_EQ(info_of(server)->bytes_received, 32);
    CHECK_EQ(info_of(client)->bytes_sent, 32);
    pair_close(&pair);
}

TEST(pairs_a_buffer_that_is_too_small_loses_nothing)
{
    open_pair();
    const size_t sizes[] = {100, LARGE_BYTES};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        uint8_t *out = filled(sizes[i], i), *in = malloc(sizes[i]);
        vb_envelope envelope;
        OK(vb_recv(server, in, 99, NULL, ASYNC_TAG(0, .ignore = 0xff)));
        OK(vb_send(client, out, sizes[i], ASYNC_TAG(77, )));
        vb_event event = AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ERANGE);
        CHECK(event.len == sizes[i] && event.tag == 77);
        FAILS(vb_recv_tagged(server, NULL, 0, &envelope, TAG(0, .ignore = 0xff)), VB_ERANGE);
        CHECK(envelope.len == sizes[i] && envelope.tag == 77);
        OK(vb_recv(server, in, sizes[i], NULL, ASYNC_TAG(77, )));
        AWAIT(&pair.server, VB_EV_DONE);
        AWAIT(&pair.client, VB_EV_DONE);
        verify(in, sizes[i], i);
        free(out);
        free(in);
    }
    pair_close(&pair);
}

static void *exchange_sending_first(void *ep)
{
    uint8_t *bytes = malloc(MIB);
    for (int round = 0; round < 4; round++) {
        for (int tag = 1; tag <= 2; tag++) {
            fill(bytes, MIB, tag + round);
            OK(vb_send(ep, bytes, MIB, TAG(tag, )));
        }
        for (int tag = 2; tag >= 1; tag--) {
            OK(vb_recv(ep, bytes, MIB, NULL, TAG(tag, )));
            verify(bytes, MIB, tag + round);
        }
    }
    free(bytes);
    return NULL;
}

TEST(pairs_both_ends_may_send_first_and_receive_in_another_order)
{
    open_pair();
    pthread_t thread = thread_start(exchange_sending_first, client);
    exchange_sending_first(server);
    thread_join(thread);
    pair_close(&pair);
}

TEST(pairs_a_flush_waits_for_a_quiet_receive)
{
    open_pair();
    uint64_t number = 0;
    OK(vb_recv(server, &number, 8, NULL,
               VB_OP(.flags = VB_TAGGED | VB_ASYNC | VB_QUIET, .tag = 3)));
    FAILS(vb_flush(server, VB_OP(.timeout_ms = 1)), VB_ETIMEDOUT);
    send_number(client, 3, 42);
    OK(vb_flush(server, NULL));
    CHECK_EQ(number, 42);
    pair_close(&pair);
}

TEST(pairs_messages_stay_readable_after_the_peer_closes)
{
    open_pair();
    uint64_t number;
    OK(vb_recv(server, &number, 8, NULL, ASYNC_TAG(99, )));
    for (int tag = 0; tag < 3; tag++)
        send_number(client, tag, tag);
    OK(vb_ep_close(client, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ECLOSED);
    AWAIT_STATUS(&pair.server, VB_EV_ENDED, VB_ECLOSED);
    CHECK_EQ(recv_number(server, 2, 0), 2);
    OK(vb_recv(server, &number, 8, NULL, ASYNC_TAG(1, )));
    AWAIT(&pair.server, VB_EV_DONE);
    CHECK_EQ(number, 1);
    FAILS(vb_recv(server, &number, 8, NULL, TAG(1, )), VB_ECLOSED);
    FAILS(vb_recv(server, &number, 8, NULL, ASYNC_TAG(1, )), VB_ECLOSED);
    pair_close(&pair);
}

TEST(pairs_closing_ends_receives_and_declines_large_messages)
{
    open_pair();
    static uint8_t large[LARGE_BYTES], small[8];
    OK(vb_recv(server, small, 8, NULL, ASYNC_TAG(2, )));
    OK(vb_send(client, large, sizeof large, ASYNC_TAG(1, )));
    OK(vb_send(client, "", 0, NULL));
    AWAIT(&pair.server, VB_EV_MESSAGE);
    OK(vb_ep_close(server, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ECANCELED);
    AWAIT_STATUS(&pair.client, VB_EV_DONE, VB_ECLOSED);
    FAILS(vb_ep_close(client, NULL), VB_EPEER);
    pair_close(&pair);
}

TEST(pairs_no_message_takes_the_place_of_one_that_was_lost)
{
    open_pair();
    static uint8_t large[LARGE_BYTES];
    send_number(client, 1, 10);
    OK(vb_send(client, large, sizeof large, ASYNC_TAG(1, )));
    send_number(client, 1, 12);
    OK(vb_send(client, "", 0, NULL));
    AWAIT(&pair.server, VB_EV_MESSAGE);
    OK(vb_ep_close(client, VB_OP(.flags = VB_ABORT)));
    pair.server.other = NULL;
    AWAIT_STATUS(&pair.server, VB_EV_ENDED, VB_EPEER);
    CHECK_EQ(recv_number(server, 1, 0), 10);
    FAILS(vb_recv(server, large, sizeof large, NULL, TAG(1, )), VB_EPEER);
    pair_close(&pair);
}

TEST(pairs_receives_and_sends_can_be_cancelled_timed_out_and_interrupted)
{
    open_pair();
    static uint8_t large[LARGE_BYTES];
    uint64_t number;
    OK(vb_recv(server, &number, 8, NULL, ASYNC_TAG(5, .user = &number)));
    OK(vb_cancel(server, &number));
    AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ECANCELED);
    FAILS(vb_recv(server, &number, 8, NULL, TAG(5, .timeout_ms = 1)), VB_ETIMEDOUT);
    CHECK_CONTAINS(vb_error(), "tag 0x5");
    OK(vb_interrupt(pair.server.ctx));
    FAILS(vb_recv(server, &number, 8, NULL, TAG(5, )), VB_EINTR);
    OK(vb_interrupt_clear(pair.server.ctx));

    OK(vb_send(client, large, sizeof large, ASYNC_TAG(5, .user = large)));
    OK(vb_cancel(client, large));
    AWAIT_STATUS(&pair.client, VB_EV_DONE, VB_ECANCELED);
    send_number(client, 5, 55);
    CHECK_EQ(recv_number(server, 5, 0), 55);
    pair_close(&pair);
}

TEST(pairs_a_tag_that_would_be_lost_is_refused)
{
    open_pair();
    char byte = 0;
    FAILS(vb_send(client, &byte, 1, VB_OP(.tag = 1)), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "VB_TAGGED");
    FAILS(vb_send(client, &byte, 1, VB_OP(.flags = VB_ASYNC | VB_QUIET, .tag = 1)), VB_EINVAL);
    FAILS(vb_recv(server, &byte, 1, NULL, VB_OP(.ignore = 1)), VB_EINVAL);
    FAILS(vb_send(client, &byte, 1, TAG(1, .ignore = 1)), VB_EINVAL);
    FAILS(vb_flush(client, TAG(1, )), VB_EINVAL);
    FAILS(vb_recv_tagged(NULL, &byte, 1, NULL, NULL), VB_EINVAL);

    /* What lies behind the shorter options of 1.0 is no tag. */
    vb_op old = {.size = offsetof(vb_op, tag), .tag = 1, .ignore = 1};
    OK(vb_send(client, &byte, 1, &old));
    OK(vb_recv(server, &byte, 1, NULL, &old));
    pair_close(&pair);
}

TEST(pairs_multicast_has_no_tags)
{
    vb_ctx *ctx;
    vb_ep *ep;
    char byte = 0;
    if (!is_over_rdma())
        return;
    OK(vb_open(NULL, &ctx));
    OK(vb_multicast_join(ctx, "239.1.2.3", NULL, &ep));
    FAILS(vb_send(ep, &byte, 1, TAG(1, )), VB_ENOTSUP);
    FAILS(vb_recv(ep, &byte, 1, NULL, TAG(1, )), VB_ENOTSUP);
    OK(vb_close(ctx));
}
