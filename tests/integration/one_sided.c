/* Put, get, atomics, notifications and flush. The owner of the memory need make no call. */
#include "support/support.h"

static const size_t lens[] = {0, 1, 8, 88, 89, 216, 217, 2048, 2057, 32768, 32777, LARGE_BYTES};

ROLE(idle_owner)
{
    struct end end = serve(NULL);
    vb_mem *mem;
    void *bytes = allocate(LARGE_BYTES + 2);
    OK(vb_mem_register(end.ctx, bytes, LARGE_BYTES + 2, VB_MEM_OPTIONS(.flags = MEM_ALL), &mem));
    send_key(end.ep, mem);
    send_key(end.ep, region_alloc(end.ctx, LARGE_BYTES + 2, MEM_ALL).mem);
    peer_barrier(parent);
    OK(vb_close(end.ctx));
    free(bytes);
}

static void put_then_get(struct end *end, const void *key, struct region *local, size_t tag)
{
    size_t len = lens[tag / FORMS / FORMS];
    struct buffer buffer;
    present(&buffer, tag % FORMS, local->bytes, len, local->mem);
    fill(local->bytes, len, tag);
    OK(vb_put(end->ep, buffer.buf, buffer.len, key, 1, &buffer.op));
    memset(local->bytes, 0, len);
    present(&buffer, tag / FORMS % FORMS, local->bytes, len, local->mem);
    OK(vb_get(end->ep, buffer.buf, buffer.len, key, 1, &buffer.op));
    verify(local->bytes, len, tag);
}

TEST(a_get_reads_what_an_earlier_put_wrote_while_the_owner_makes_no_call)
{
    struct peer *owner = peer_start(idle_owner);
    struct end end = dial(owner, NULL);
    struct region local = region_alloc(end.ctx, LARGE_BYTES, 0);
    for (int region = 0; region < 2; region++) {
        uint8_t key[VB_KEY_MAX], edges[2] = {1, 1};
        recv_key(end.ep, key);
        for (size_t tag = 0; tag < COUNT(lens) * FORMS * FORMS; tag += scaled(4, 1, 1))
            put_then_get(&end, key, &local, tag);
        OK(vb_get(end.ep, &edges[0], 1, key, 0, NULL));
        OK(vb_get(end.ep, &edges[1], 1, key, LARGE_BYTES + 1, NULL));
        CHECK(!edges[0] && !edges[1]);
    }
    OK(vb_close(end.ctx));
    peer_barrier(owner);
    peer_join(owner);
}

enum evidence {
    BY_FLUSH,
    BY_ASYNC_FLUSH,
    BY_MESSAGE,
    BY_NOTIFICATION
};

static void expect_puts_arrived(enum evidence evidence)
{
    struct pair pair;
    pair_connect(&pair);
    struct region local = region_alloc(pair.client.ctx, LARGE_BYTES, 0);
    struct region remote = region_alloc(pair.server.ctx, LARGE_BYTES, VB_MEM_PUT);
    for (size_t tag = 0; tag < COUNT(lens) * FORMS; tag++) {
        size_t len = lens[tag / FORMS];
        struct buffer buffer;
        fill(local.bytes, len, tag);
        present(&buffer, tag % FORMS, local.bytes, len, local.mem);
        buffer.op.flags |=
            VB_ASYNC | VB_QUIET | (evidence == BY_NOTIFICATION ? VB_NOTIFY : VB_MORE);
        buffer.op.value = evidence == BY_NOTIFICATION ? ~tag : 0;
        OK(vb_put(pair.client.ep, buffer.buf, buffer.len, remote.key, 0, &buffer.op));
        if (evidence == BY_FLUSH) {
            OK(vb_flush(pair.client.ep, NULL));
        } else if (evidence == BY_ASYNC_FLUSH) {
            OK(vb_flush(pair.client.ep, ASYNC));
            AWAIT(&pair.client, VB_EV_DONE);
        } else if (evidence == BY_MESSAGE) {
            send_tagged(pair.client.ep, tag % 2 ? 1 : 3000, tag);
            recv_tagged(pair.server.ep, tag % 2 ? 1 : 3000, tag);
        } else {
            CHECK(AWAIT(&pair.server, VB_EV_NOTIFY).value == ~tag);
        }
        verify(remote.bytes, len, tag);
        OK(vb_flush(pair.client.ep, NULL));
    }
    pair_close(&pair);
}

TEST(a_flush_tells_that_earlier_puts_have_arrived)
{
    expect_puts_arrived(BY_FLUSH);
    expect_puts_arrived(BY_ASYNC_FLUSH);
}

TEST(a_send_after_a_put_arrives_after_its_data)
{
    expect_puts_arrived(BY_MESSAGE);
}

TEST(a_notification_brings_its_value_once_the_data_is_there)
{
    expect_puts_arrived(BY_NOTIFICATION);
}

TEST(a_flush_covers_earlier_gets_and_large_sends)
{
    struct pair pair;
    void *bytes = allocate(LARGE_BYTES), *received = allocate(LARGE_BYTES);
    const vb_op *quiet = VB_OP(.flags = VB_ASYNC | VB_QUIET);
    pair_connect(&pair);
    struct region remote = region_alloc(pair.server.ctx, LARGE_BYTES, VB_MEM_GET);
    fill(remote.bytes, LARGE_BYTES, 1);
    OK(vb_get(pair.client.ep, bytes, LARGE_BYTES, remote.key, 0, quiet));
    OK(vb_flush(pair.client.ep, NULL));
    verify(bytes, LARGE_BYTES, 1);

    OK(vb_send(pair.client.ep, bytes, LARGE_BYTES, quiet));
    OK(vb_flush(pair.client.ep, ASYNC));
    expect_no_event(&pair.client);
    OK(vb_recv(pair.server.ep, received, LARGE_BYTES, NULL, ASYNC));
    AWAIT(&pair.client, VB_EV_DONE);
    free(bytes);
    AWAIT(&pair.server, VB_EV_DONE);
    verify(received, LARGE_BYTES, 1);
    pair_close(&pair);
    free(received);
}

TEST(an_access_past_the_end_is_refused_and_the_endpoint_survives)
{
    struct pair pair;
    char bytes[2];
    pair_connect(&pair);
    vb_ep *ep = pair.client.ep;
    const void *key = region_alloc(pair.server.ctx, 4096, MEM_ALL).key;
    FAILS(vb_put(ep, "xy", 2, key, 4095, NULL), VB_ERANGE);
    CHECK_CONTAINS(vb_error(), "region is 4096 bytes");
    FAILS(vb_put(ep, "xy", 2, key, UINT64_MAX, ASYNC), VB_ERANGE);
    FAILS(vb_get(ep, bytes, 2, key, 4095, NULL), VB_ERANGE);
    FAILS(vb_fetch_add(ep, 1, NULL, key, 4096, NULL), VB_ERANGE);
    FAILS(vb_fetch_add(ep, 1, NULL, key, 4, NULL), VB_EINVAL);
    OK(vb_put(ep, "xy", 2, key, 4094, NULL));
    OK(vb_flush(ep, NULL));
    expect_no_event(&pair.client);
    pair_close(&pair);
}

TEST(a_key_allows_only_what_its_owner_asked_for)
{
    struct pair pair;
    char byte = 0;
    pair_connect(&pair);
    vb_ep *ep = pair.client.ep;
    int atomic = has_atomics() ? 0 : VB_ENOTSUP;
    for (uint32_t rights = 0; rights <= MEM_ALL; rights += VB_MEM_GET) {
        const void *key = region_alloc(pair.server.ctx, 8, rights).key;
        FAILS(vb_get(ep, &byte, 1, key, 0, NULL), rights & VB_MEM_GET ? 0 : VB_EACCESS);
        FAILS(vb_put(ep, &byte, 1, key, 0, NULL), rights & VB_MEM_PUT ? 0 : VB_EACCESS);
        FAILS(vb_fetch_add(ep, 1, NULL, key, 0, NULL),
              rights & VB_MEM_ATOMIC ? atomic : VB_EACCESS);
    }
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_key_of_another_context_or_no_key_is_refused_and_the_endpoint_survives)
{
    struct pair pair;
    uint8_t garbage[VB_KEY_MAX] = {0};
    pair_connect(&pair);
    const void *own = region_alloc(pair.client.ctx, 8, VB_MEM_PUT).key;
    FAILS(vb_put(pair.client.ep, "x", 1, own, 0, NULL), VB_EACCESS);
    CHECK_CONTAINS(vb_error(), pair.target);
    FAILS(vb_put(pair.client.ep, "x", 1, garbage, 0, NULL), VB_EINVAL);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(atomics_give_the_old_value_or_the_reason_why_the_card_cannot)
{
    struct pair pair;
    uint64_t old = 1, word = 0x0102030405060708;
    pair_connect(&pair);
    vb_ep *ep = pair.client.ep;
    struct region remote = region_alloc(pair.server.ctx, 16, MEM_ALL);
    OK(vb_put(ep, &word, sizeof word, remote.key, 8, NULL));
    if (!has_atomics()) {
        FAILS(vb_compare_swap(ep, 0, 1, &old, remote.key, 8, NULL), VB_ENOTSUP);
        CHECK_CONTAINS(vb_error(), "atomic");
    } else {
        OK(vb_fetch_add(ep, -8, &old, remote.key, 8, NULL));
        CHECK_EQ(old, word);
        OK(vb_compare_swap(ep, word, 5, &old, remote.key, 8, NULL));
        CHECK_EQ(old, word - 8);
        OK(vb_compare_swap(ep, word - 8, 5, NULL, remote.key, 8, NULL));
        OK(vb_fetch_add(ep, 1, &old, remote.key, 8, VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_MORE)));
        OK(vb_flush(ep, NULL));
        CHECK_EQ(old, 5);
        CHECK(!memcmp(remote.bytes, (uint64_t[]){0, 6}, 16));
    }
    expect_working(&pair);
    pair_close(&pair);
}

ROLE(receiver_that_never_polls)
{
    struct end end = serve(NULL);
    vb_mem *mem;
    size_t key_len;
    OK(vb_mem_alloc(end.ctx, 8, VB_MEM_OPTIONS(.flags = VB_MEM_PUT), &mem));
    const void *key = vb_mem_key(mem, &key_len);
    OK(vb_send(end.ep, key, key_len, NULL));
    OK(vb_recv(end.ep, vb_mem_base(mem), 0, NULL, NULL));
    OK(vb_close(end.ctx));
}

TEST(a_receive_gets_past_more_notifications_than_the_window_holds)
{
    char key[VB_KEY_MAX];
    struct peer *receiver = peer_start(receiver_that_never_polls);
    struct end end = dial(receiver, NULL);
    OK(vb_recv(end.ep, key, sizeof key, NULL, NULL));
    for (int i = 0; i < 5000; i++)
        OK(vb_put(end.ep, "", 0, key, 0, VB_OP(.flags = VB_NOTIFY)));
    OK(vb_send(end.ep, "", 0, NULL));
    OK(vb_close(end.ctx));
    peer_join(receiver);
}
