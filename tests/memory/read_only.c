/* Registering memory that cannot be written. These tests need only a card. */
#include "support/support.h"

#include <sys/mman.h>
#include <unistd.h>

#define BYTES (300 * KIB)

/* A file of checked bytes, mapped as a model's weights would be. */
static struct region map_read_only(vb_ctx *ctx, uint32_t rights)
{
    int fd = memfd_create("weights", MFD_CLOEXEC);
    void *bytes = filled(BYTES, 1);
    CHECK_EQ(write(fd, bytes, BYTES), BYTES);
    free(bytes);
    struct region region = {.bytes = mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE, fd, 0)};
    CHECK(region.bytes != MAP_FAILED);
    close(fd);
    OK(vb_mem_register(ctx, region.bytes, BYTES, VB_MEM_OPTIONS(.flags = rights), &region.mem));
    region.key = vb_mem_key(region.mem, NULL);
    return region;
}

TEST(read_only_memory_is_sent_in_every_form_and_size)
{
    struct pair pair;
    pair_connect(&pair);
    struct region from = map_read_only(pair.client.ctx, 0);
    struct region to = region_alloc(pair.server.ctx, BYTES, 0);
    const size_t lens[] = {8, 3 * KIB, 100 * KIB, BYTES};
    for (unsigned variant = 0; variant < FORMS * 2 * COUNT(lens); variant++) {
        struct buffer out;
        size_t len = lens[variant / FORMS / 2];
        present(&out, variant % FORMS, from.bytes, len, from.mem);
        memset(to.bytes, 0, len);
        out.op.flags |= VB_ASYNC | VB_QUIET;
        OK(vb_send(pair.client.ep, out.buf, out.len, &out.op));
        OK(vb_recv(pair.server.ep, to.bytes, len, NULL,
                   VB_OP(.flags = VB_ASYNC, .mem = variant / FORMS % 2 ? to.mem : NULL)));
        AWAIT(&pair.server, VB_EV_DONE);
        CHECK_MEM(to.bytes, from.bytes, len);
    }
    OK(vb_flush(pair.client.ep, ASYNC));
    AWAIT(&pair.client, VB_EV_DONE);
    pair_close(&pair);
}

TEST(read_only_memory_is_put_from_and_got_by_peers)
{
    struct pair pair;
    pair_connect(&pair);
    struct region from = map_read_only(pair.client.ctx, VB_MEM_GET);
    struct region to = region_alloc(pair.server.ctx, BYTES, VB_MEM_PUT);
    OK(vb_put(pair.client.ep, from.bytes, BYTES, to.key, 0, VB_OP(.mem = from.mem)));
    OK(vb_flush(pair.client.ep, NULL));
    verify(to.bytes, BYTES, 1);
    memset(to.bytes, 0, BYTES);
    OK(vb_get(pair.server.ep, to.bytes, BYTES, from.key, 0, VB_OP(.mem = to.mem)));
    verify(to.bytes, BYTES, 1);
    FAILS(vb_put(pair.server.ep, "x", 1, from.key, 0, NULL), VB_EACCESS);
    pair_close(&pair);
}

static void expect_refused(int rc)
{
    CHECK_EQ(rc, VB_EACCESS);
    CHECK_CONTAINS(vb_error(), "read-only");
}

TEST(a_call_that_would_write_to_a_read_only_region_is_refused_and_loses_nothing)
{
    struct pair pair;
    pair_connect(&pair);
    vb_ep *ep = pair.client.ep;
    struct region region = map_read_only(pair.client.ctx, 0);
    const void *key = region_alloc(pair.server.ctx, BYTES, MEM_ALL).key;
    const vb_op *op = VB_OP(.mem = region.mem);
    struct iovec list[] = {{region.bytes, 8}, {region.bytes + 8, 8}};
    send_tagged(pair.server.ep, 8, 2);
    expect_refused(vb_recv(ep, region.bytes, 8, NULL, op));
    expect_refused(vb_recv(ep, list, 2, NULL, VB_OP(.flags = VB_IOV | VB_ASYNC, .mem = op->mem)));
    expect_refused(vb_get(ep, region.bytes, BYTES, key, 0, op));
    expect_refused(vb_fetch_add(ep, 1, (uint64_t *)(void *)region.bytes, key, 0, op));
    recv_tagged(ep, 8, 2);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_collective_call_reads_a_read_only_region_and_refuses_to_write_it)
{
    vb_ctx *ctx;
    vb_group *group;
    make_rendezvous();
    setenv("VERBENA_RANK", "0", 1);
    setenv("VERBENA_SIZE", "1", 1);
    setenv("VERBENA_JOB_KEY", "read-only", 1);
    OK(vb_open(NULL, &ctx));
    OK(vb_group_join(ctx, NULL, &group));
    struct region region = map_read_only(ctx, 0);
    const vb_op *op = VB_OP(.mem = region.mem);
    void *other = allocate(BYTES);
    expect_refused(vb_all_gather(group, other, region.bytes, BYTES, op));
    expect_refused(vb_scatter(group, other, region.bytes, BYTES, 0, op));
    expect_refused(vb_gather(group, other, region.bytes, BYTES, 0, op));
    expect_refused(vb_all_to_all(group, other, region.bytes, BYTES, op));
    OK(vb_broadcast(group, region.bytes, BYTES, 0, op));
    OK(vb_scatter(group, region.bytes, region.bytes, BYTES, 0, op));
    OK(vb_all_gather(group, region.bytes, other, BYTES, op));
    verify(other, BYTES, 1);
    free(other);
    OK(vb_close(ctx));
}

TEST(peers_cannot_be_allowed_to_write_to_read_only_memory)
{
    vb_ctx *ctx;
    vb_mem *mem;
    OK(vb_open(NULL, &ctx));
    uint8_t *bytes = map_read_only(ctx, 0).bytes;
    for (uint32_t right = VB_MEM_PUT; right <= VB_MEM_ATOMIC; right *= 2) {
        FAILS(vb_mem_register(ctx, bytes, BYTES, VB_MEM_OPTIONS(.flags = right), &mem), VB_EINVAL);
        CHECK_CONTAINS(vb_error(), "without VB_MEM_PUT and VB_MEM_ATOMIC");
    }
    OK(vb_close(ctx));
}
