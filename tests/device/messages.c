/* What is particular to messages that leave or reach device memory. */
#include "gpu.h"

#define LONG_BYTES (300 * KIB)

static struct pair pair;
static struct memory source, sink;

static void begin(size_t len)
{
    pair_connect(&pair);
    source = gpu_alloc(pair.client.ctx, len, 0);
    sink = gpu_alloc(pair.server.ctx, len, 0);
    fill(source.view, len, 1);
}

static void end(void)
{
    expect_working(&pair);
    memory_free(&source);
    memory_free(&sink);
    pair_close(&pair);
}

TEST(calls_without_options_notice_memory_that_was_registered_after_fast_traffic)
{
    pair_connect(&pair);
    struct region target = region_alloc(pair.server.ctx, 8, VB_MEM_PUT);
    for (int i = 0; i < 300; i++) {
        send_tagged(pair.client.ep, 8, i);
        recv_tagged(pair.server.ep, 8, i);
        OK(vb_put(pair.client.ep, "12345678", 8, target.key, 0, NULL));
    }
    /* The memory is registered through another context, which shares this one's. */
    vb_ctx *sharer;
    OK(vb_open(VB_OPTIONS(.share = pair.client.ctx), &sharer));
    source = gpu_alloc(sharer, 8, 0);
    sink = gpu_alloc(pair.server.ctx, 8, 0);
    fill(source.view, 8, 1);
    OK(vb_put(pair.client.ep, source.at, 8, target.key, 0, NULL));
    OK(vb_send(pair.client.ep, source.at, 8, NULL));
    OK(vb_recv(pair.server.ep, sink.at, 8, NULL, NULL));
    verify(sink.view, 8, 1);
    verify(target.bytes, 8, 1);
    OK(vb_close(sharer));
    end();
}

/* Host traffic comes before each call on the device, so the fast path is open for that. */
TEST(short_calls_on_host_and_device_memory_alternate)
{
    const vb_op *const sends[] = {NULL, VB_OP(.timeout_ms = 60000), QUIETLY,
                                  VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_MORE)};
    const vb_op *const receives[] = {NULL, VB_OP(.timeout_ms = 60000), ASYNC};
    static const size_t lengths[] = {8, 16, 40, 1000};
    begin(1000);
    struct memory host = host_alloc(NULL, 1000, 0);
    struct region target = region_alloc(pair.server.ctx, 1000, VB_MEM_PUT);
    vb_ep *ep = pair.client.ep;
    for (size_t round = 0; round < 2 * 2 * 4 * 4 * 3; round++) {
        struct memory *from = round % 2 ? &source : &host, *to = round % 2 ? &sink : &host;
        bool is_posted_first = round / 2 % 2;
        size_t len = lengths[round / 4 % 4];
        const vb_op *send = sends[round / 16 % 4], *receive = receives[round / 64];
        fill(from->view, len, round);
        if (is_posted_first && receive && receive->flags)
            OK(vb_recv(pair.server.ep, to->at, len, NULL, receive));
        OK(vb_put(ep, from->at, len, target.key, 0, send));
        OK(vb_send(ep, from->at, len, send));
        OK(vb_flush(ep, NULL));
        if (!is_posted_first || !receive || !receive->flags)
            OK(vb_recv(pair.server.ep, to->at, len, NULL, receive));
        if (receive && receive->flags)
            CHECK_EQ(AWAIT(&pair.server, VB_EV_DONE).len, len);
        verify(to->view, len, round);
        verify(target.bytes, len, round);
    }
    memory_free(&host);
    end();
}

static uint64_t bytes_posted_by(vb_ep *ep)
{
    return info_of(ep)->rails->bytes;
}

/* To read it, the receiver would need an rkey that opens the whole region. */
TEST(a_long_message_from_an_open_region_is_written_and_not_read)
{
    begin(8);
    struct memory open = gpu_alloc(pair.client.ctx, LONG_BYTES, MEM_ALL);
    struct memory host = host_alloc(pair.server.ctx, LONG_BYTES, 0);
    fill(open.view, LONG_BYTES, 1);
    OK(vb_send(pair.client.ep, open.at, LONG_BYTES, QUIETLY));
    OK(vb_recv(pair.server.ep, host.at, LONG_BYTES, NULL, VB_OP(.mem = host.mem)));
    OK(vb_flush(pair.client.ep, NULL));
    verify(host.view, LONG_BYTES, 1);
    CHECK(bytes_posted_by(pair.client.ep) >= LONG_BYTES);
    CHECK(bytes_posted_by(pair.server.ep) < KIB);
    memory_free(&open);
    memory_free(&host);
    end();
}

TEST(a_short_message_is_an_event_as_from_host_memory)
{
    begin(100);
    OK(vb_send(pair.client.ep, source.at, 100, NULL));
    vb_event event = AWAIT(&pair.server, VB_EV_MESSAGE);
    CHECK_EQ(event.len, 100);
    verify(event.data, 100, 1);
    end();
}

TEST(a_message_that_is_too_long_stays_queued)
{
    size_t len;
    begin(100);
    send_tagged(pair.client.ep, 100, 2);
    FAILS(vb_recv(pair.server.ep, sink.at, 99, &len, NULL), VB_ERANGE);
    OK(vb_recv(pair.server.ep, sink.at, len, NULL, NULL));
    verify(sink.view, 100, 2);
    end();
}

static void *send_and_then_answer(void *unused)
{
    OK(vb_send(pair.client.ep, source.at, LONG_BYTES, NULL));
    OK(vb_send(pair.client.ep, source.at, LONG_BYTES, VB_OP(.flags = VB_TAGGED, .tag = 1)));
    OK(vb_send(pair.client.ep, NULL, 0, VB_OP(.flags = VB_TAGGED, .tag = 2)));
    return unused;
}

/* The sender gets to its last message only once the first two are in the receiver's heap. */
TEST(messages_that_were_taken_in_reach_the_device)
{
    begin(LONG_BYTES);
    pthread_t sender = thread_start(send_and_then_answer, NULL);
    OK(vb_recv(pair.server.ep, NULL, 0, NULL, VB_OP(.flags = VB_TAGGED, .tag = 2)));
    thread_join(sender);
    for (uint64_t tag = 0; tag < 2; tag++) {
        memset(sink.view, 0, LONG_BYTES);
        OK(vb_recv(pair.server.ep, sink.at, LONG_BYTES, NULL,
                   VB_OP(.flags = tag ? VB_TAGGED : 0, .tag = tag)));
        verify(sink.view, LONG_BYTES, 1);
    }
    end();
}

TEST(cancels_and_timeouts_free_the_region_and_lose_nothing)
{
    begin(LONG_BYTES);
    OK(vb_recv(pair.server.ep, sink.at, LONG_BYTES, NULL, VB_OP(.flags = VB_ASYNC, .user = &sink)));
    FAILS(vb_mem_free(sink.mem), VB_EBUSY);
    OK(vb_cancel(pair.server.ep, &sink));
    AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ECANCELED);
    FAILS(vb_recv(pair.server.ep, sink.at, 1, NULL, VB_OP(.timeout_ms = 1)), VB_ETIMEDOUT);
    FAILS(vb_send(pair.client.ep, source.at, LONG_BYTES, VB_OP(.timeout_ms = 1)), VB_ETIMEDOUT);
    CHECK_CONTAINS(vb_error(), "never arrive");
    OK(vb_send(pair.client.ep, source.at, 5, NULL));
    size_t len;
    OK(vb_recv(pair.server.ep, sink.at, LONG_BYTES, &len, NULL));
    CHECK_EQ(len, 5);
    verify(sink.view, 5, 1);
    end();
}

TEST(a_message_is_received_after_its_sender_has_closed)
{
    begin(100);
    OK(vb_send(pair.client.ep, source.at, 100, QUIETLY));
    OK(vb_close(pair.client.ctx));
    OK(vb_recv(pair.server.ep, sink.at, 100, NULL, NULL));
    verify(sink.view, 100, 1);
    FAILS(vb_recv(pair.server.ep, sink.at, 100, NULL, NULL), VB_ECLOSED);
    OK(vb_close(pair.server.ctx));
}

TEST(atomics_work_on_a_device_and_give_their_result_to_the_host)
{
    uint64_t old;
    begin(8);
    struct memory word = gpu_alloc(pair.server.ctx, 8, VB_MEM_ATOMIC);
    REFUSED(vb_fetch_add(pair.client.ep, 5, (uint64_t *)(void *)source.at, word.key, 0, NULL),
            "vb_fetch_add()");
    for (uint64_t sum = 0; sum <= 7 && has_atomics(); sum += 7) {
        OK(vb_fetch_add(pair.client.ep, 7, &old, word.key, 0, NULL));
        CHECK_EQ(old, sum);
    }
    memory_free(&word);
    end();
}

TEST(the_buffers_of_a_call_lie_in_one_region)
{
    char host[8] = "";
    begin(100);
    vb_ep *ep = pair.client.ep;
    struct memory other = gpu_alloc(pair.client.ctx, 8, 0);
    struct region target = region_alloc(pair.server.ctx, 16, VB_MEM_PUT);
    const struct iovec mixed[] = {{host, 8}, {source.at, 8}};
    const vb_piece pieces[] = {{source.at, 0, 8}, {other.at, 8, 8}};
    REFUSED(vb_send(ep, mixed, 2, VB_OP(.flags = VB_IOV)), "one call for each region");
    REFUSED(vb_put_list(ep, pieces, 2, target.key, NULL), "one call for each region");
    FAILS(vb_send(ep, source.at + 99, 2, NULL), VB_ERANGE);
    FAILS(vb_recv(ep, source.at, SIZE_MAX, NULL, NULL), VB_ERANGE);
    memory_free(&other);
    end();
}
