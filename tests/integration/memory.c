/* Registered memory and keys. */
#include "support/support.h"

#include <sys/mman.h>
#include <unistd.h>

TEST(allocated_memory_is_zeroed_and_page_aligned)
{
    vb_ctx *ctx;
    OK(vb_open(NULL, &ctx));
    const size_t lens[] = {1, 5000, 5000, 2 * MIB};
    for (size_t i = 0; i < COUNT(lens); i++) {
        struct region region = region_alloc(ctx, lens[i], 0);
        CHECK_EQ((uintptr_t)region.bytes % sysconf(_SC_PAGESIZE), 0);
        CHECK(!region.bytes[0] && !memcmp(region.bytes, region.bytes + 1, lens[i] - 1));
        fill(region.bytes, lens[i], i);
        OK(vb_mem_free(region.mem));
    }
    OK(vb_close(ctx));
}

TEST(memory_that_cannot_be_had_or_pinned_is_refused)
{
    vb_ctx *ctx;
    vb_mem *mem;
    OK(vb_open(NULL, &ctx));
    FAILS(vb_mem_alloc(ctx, 0, NULL, &mem), VB_EINVAL);
    CHECK(vb_mem_alloc(ctx, SIZE_MAX, NULL, &mem) < 0);
    CHECK(vb_mem_alloc(ctx, SIZE_MAX / 4, NULL, &mem) < 0);
    /* Nothing is mapped there. PROT_NONE would not do: older kernels pin it for reading. */
    void *forbidden = (void *)4096;
    FAILS(vb_mem_register(ctx, forbidden, 4096, NULL, &mem), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "readable");
    OK(vb_mem_free(region_alloc(ctx, 1, 0).mem));
    OK(vb_close(ctx));
}

TEST(a_key_is_checked_whole_and_tells_the_length_of_its_region)
{
    vb_ctx *ctx;
    OK(vb_open(NULL, &ctx));
    uint8_t key[VB_KEY_MAX + 1] = {0};
    size_t len;
    uint64_t region_len;
    const void *own = vb_mem_key(region_alloc(ctx, 12345, VB_MEM_GET).mem, &len);
    CHECK_RANGE(len, 1, VB_KEY_MAX);
    FAILS(vb_key_check(key, len, NULL), VB_EINVAL);
    memcpy(key, own, len);
    OK(vb_key_check(key, len, &region_len));
    CHECK_EQ(region_len, 12345);
    for (size_t wrong = 0; wrong <= sizeof key; wrong++)
        if (wrong != len)
            FAILS(vb_key_check(key, wrong, NULL), VB_EINVAL);
    OK(vb_close(ctx));
}

TEST(a_region_cannot_be_freed_while_an_operation_uses_it)
{
    struct pair pair;
    pair_connect(&pair);
    struct region region = region_alloc(pair.server.ctx, 64, 0);
    OK(vb_recv(pair.server.ep, region.bytes, 64, NULL,
               VB_OP(.flags = VB_ASYNC, .mem = region.mem)));
    FAILS(vb_mem_free(region.mem), VB_EBUSY);
    send_tagged(pair.client.ep, 64, 1);
    AWAIT(&pair.server, VB_EV_DONE);
    verify(region.bytes, 64, 1);
    OK(vb_mem_free(region.mem));
    pair_close(&pair);
}

TEST(a_buffer_outside_its_region_or_a_region_of_another_context_is_refused)
{
    struct pair pair;
    pair_connect(&pair);
    struct region own = region_alloc(pair.client.ctx, 4096, 0);
    struct region foreign = region_alloc(pair.server.ctx, 4096, 0);
    FAILS(vb_send(pair.client.ep, own.bytes + 1, 4096, VB_OP(.mem = own.mem)), VB_ERANGE);
    FAILS(vb_recv(pair.client.ep, foreign.bytes, 8, NULL, VB_OP(.mem = own.mem)), VB_ERANGE);
    FAILS(vb_send(pair.client.ep, foreign.bytes, 4096, VB_OP(.mem = foreign.mem)), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "share");
    expect_working(&pair);
    OK(vb_flush(pair.client.ep, NULL)); /* Short messages now take the fast path. */
    FAILS(vb_send(pair.client.ep, own.bytes + 4090, 8, VB_OP(.mem = own.mem)), VB_ERANGE);
    FAILS(vb_send(pair.client.ep, foreign.bytes, 8, VB_OP(.mem = foreign.mem)), VB_EINVAL);
    pair_close(&pair);
}

ROLE(echo_server)
{
    struct end end = serve(NULL);
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

TEST(memory_mapped_in_the_place_of_other_memory_sends_no_stale_data)
{
    struct peer *server = peer_start(echo_server);
    struct end end = dial(server, NULL);
    void *place = NULL;
    for (int round = 0; round < 6; round++) {
        vb_mem *mem = NULL;
        place = mmap(place, LARGE_BYTES, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
        CHECK(place != MAP_FAILED);
        if (round >= 3)
            OK(vb_mem_register(end.ctx, place, LARGE_BYTES, NULL, &mem));
        CHECK(!mem || vb_mem_base(mem) == place);
        fill(place, LARGE_BYTES, round);
        OK(vb_send(end.ep, place, LARGE_BYTES, VB_OP(.mem = mem)));
        memset(place, 0, LARGE_BYTES);
        OK(vb_recv(end.ep, place, LARGE_BYTES, NULL, VB_OP(.mem = mem)));
        verify(place, LARGE_BYTES, round);
        OK(vb_mem_free(mem));
    }
    OK(vb_close(end.ctx));
    peer_join(server);
}

TEST(the_key_of_a_freed_region_fails_the_endpoint_that_uses_it)
{
    struct pair pair;
    uint8_t key[VB_KEY_MAX], byte;
    pair_connect(&pair);
    struct region region = region_alloc(pair.server.ctx, 4096, VB_MEM_GET);
    send_key(pair.server.ep, region.mem);
    recv_key(pair.client.ep, key);
    OK(vb_get(pair.client.ep, &byte, 1, key, 0, NULL));
    OK(vb_mem_free(region.mem));
    OK(vb_get(pair.client.ep, &byte, 1, key, 0, ASYNC));
    vb_event event;
    while (!OK(vb_poll(pair.client.ctx, &event, 1, 1)))
        OK(vb_poll(pair.server.ctx, NULL, 0, 0));
    /* iWARP only breaks the connection, without saying why. */
    CHECK(event.kind == VB_EV_DONE && (event.status == VB_EACCESS || event.status == VB_EPEER));
    CHECK_CONTAINS(vb_ep_error(pair.client.ep), "key");
    vb_close(pair.client.ctx);
    vb_close(pair.server.ctx);
}

TEST(contexts_that_share_use_one_region_which_outlives_the_first)
{
    struct pair pair;
    vb_ctx *first;
    OK(vb_open(NULL, &first));
    struct region region = region_alloc(first, 2 * LARGE_BYTES, VB_MEM_PUT);
    pair_connect_with(&pair, (struct pair_options){.context = VB_OPTIONS(.share = first)});
    OK(vb_close(first));
    fill(region.bytes, LARGE_BYTES, 1);
    OK(vb_put(pair.client.ep, region.bytes, LARGE_BYTES, region.key, LARGE_BYTES,
              VB_OP(.mem = region.mem)));
    OK(vb_flush(pair.client.ep, NULL));
    verify(region.bytes + LARGE_BYTES, LARGE_BYTES, 1);
    pair_close(&pair);
}

/* The operation on @mem stays open, since the peer neither sends nor receives. */
static void expect_busy_until_aborted(struct pair *pair, vb_mem *mem)
{
    FAILS(vb_mem_free(mem), VB_EBUSY);
    CHECK_CONTAINS(vb_error_id(), "memory-in-use");
    OK(vb_ep_close(pair->client.ep, VB_OP(.flags = VB_ABORT)));
    OK(vb_mem_free(mem));
    pair_close(pair);
}

TEST(a_region_is_busy_however_a_buffer_in_it_was_passed)
{
    for (int variant = 0; variant < 4 * FORMS; variant++) {
        struct pair pair;
        struct buffer buffer;
        vb_ctx *sharer;
        pair_connect(&pair);
        OK(vb_open(VB_OPTIONS(.share = pair.client.ctx), &sharer));
        struct region region = region_alloc(variant & 1 ? sharer : pair.client.ctx, MIB, 0);
        struct region idle = region_alloc(pair.client.ctx, KIB, 0);
        present(&buffer, variant / 4, region.bytes + 8, LARGE_BYTES, region.mem);
        buffer.op.flags |= VB_ASYNC;
        OK(variant & 2 ? vb_send(pair.client.ep, buffer.buf, buffer.len, &buffer.op)
                       : vb_recv(pair.client.ep, buffer.buf, buffer.len, NULL, &buffer.op));
        OK(vb_mem_free(idle.mem));
        OK(vb_close(sharer));
        expect_busy_until_aborted(&pair, region.mem);
    }
}

TEST(a_region_is_busy_while_it_holds_an_atomics_result_or_underlies_another)
{
    struct pair pair;
    vb_mem *alias;
    pair_connect(&pair);
    struct region region = region_alloc(pair.client.ctx, MIB, 0);
    OK(vb_mem_register(pair.client.ctx, region.bytes, KIB, NULL, &alias));
    OK(vb_recv(pair.client.ep, region.bytes, 8, NULL, VB_OP(.flags = VB_ASYNC, .mem = alias)));
    expect_busy_until_aborted(&pair, region.mem);

    pair_connect(&pair);
    region = region_alloc(pair.client.ctx, MIB, 0);
    const void *key = region_alloc(pair.server.ctx, 8, MEM_ALL).key;
    void *large = allocate(LARGE_BYTES);
    OK(vb_send(pair.client.ep, large, LARGE_BYTES, ASYNC));
    OK(vb_flush(pair.client.ep, ASYNC)); /* which holds the atomic back */
    OK(vb_fetch_add(pair.client.ep, 1, (uint64_t *)(void *)region.bytes, key, 0, ASYNC));
    expect_busy_until_aborted(&pair, region.mem);
    free(large);
}
