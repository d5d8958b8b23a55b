/* Device memory beside shm and tcp, collective calls and multicast, which all use the processor. */
#include "gpu.h"

#define ALL_TRANSPORTS VB_OPTIONS(.transports = "all")

TEST(an_end_with_device_memory_connects_by_rdma)
{
    for (int owner = 0; owner < 3; owner++) {
        struct pair pair;
        pair_listen(&pair, (struct pair_options){.context = ALL_TRANSPORTS});
        struct memory memory = gpu_alloc(owner ? pair.client.ctx : pair.server.ctx, 8, 0);
        if (owner == 2)
            memory_free(&memory);
        OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
        OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
        const vb_ep_info *info = info_of(pair.client.ep);
        CHECK_STR(info->transport, owner == 2 ? "shm" : "rdma");
        CHECK_EQ(strstr(info->notes, "has device memory") != NULL, owner != 2);
        expect_working(&pair);
        pair_close(&pair);
    }
}

/* The server has a card, and the client has only @transport. */
static struct memory connect_by(struct pair *pair, const char *transport)
{
    pair_listen(pair, (struct pair_options){.context = ALL_TRANSPORTS});
    struct memory memory = gpu_alloc(pair->server.ctx, 300 * KIB, MEM_ALL);
    OK(vb_close(pair->client.ctx));
    OK(vb_open(VB_OPTIONS(.transports = transport), &pair->client.ctx));
    OK(vb_connect(pair->client.ctx, pair->target, NULL, &pair->client.ep));
    OK(vb_accept(pair->server.listener, NULL, &pair->server.ep));
    CHECK_STR(info_of(pair->client.ep)->transport, transport);
    return memory;
}

static const char *const host_transports[] = {"shm", "tcp"};

TEST(over_shm_and_tcp_only_receives_work)
{
    for (size_t i = 0; i < COUNT(host_transports); i++) {
        struct pair pair;
        struct memory memory = connect_by(&pair, host_transports[i]);
        struct region host = region_alloc(pair.client.ctx, memory.len, MEM_ALL);
        vb_ep *ep = pair.client.ep;
        expect_working(&pair);
        REFUSED(vb_put(ep, "12345678", 8, memory.key, 0, NULL), "VERBENA_TRANSPORTS=rdma");
        REFUSED(vb_get(ep, host.bytes, 8, memory.key, 0, ASYNC), "the key is for device memory");
        REFUSED(vb_fetch_add(ep, 1, NULL, memory.key, 0, NULL), "the key is for device memory");
        REFUSED(vb_send(pair.server.ep, memory.at, 1, NULL), "the buffer is in device memory");
        REFUSED(vb_put(pair.server.ep, memory.at, 8, host.key, 0, ASYNC),
                "the buffer is in device memory");
        for (size_t len = 3; len <= memory.len; len *= 10) {
            fill(host.bytes, len, len);
            OK(vb_send(ep, host.bytes, len, VB_OP(.flags = VB_ASYNC | VB_QUIET, .mem = host.mem)));
            OK(vb_recv(pair.server.ep, memory.at, memory.len, NULL, NULL));
            OK(vb_flush(ep, NULL));
            verify(memory.view, len, len);
        }
        expect_working(&pair);
        OK(vb_flush(pair.server.ep, NULL));
        pair_close(&pair);
    }
}

TEST(a_key_that_hides_the_device_does_not_make_its_owner_touch_that)
{
    enum {
        AT_RIGHTS = 1,
        AT_BASE = 12
    };
    for (size_t i = 0; i < 2 * COUNT(host_transports); i++) {
        struct pair pair;
        struct memory memory = connect_by(&pair, host_transports[i / 2]);
        struct region host = region_alloc(pair.server.ctx, 8, MEM_ALL);
        /* The device's key with the host region's flags, or that one's key with the device's base.
         */
        uint8_t key[VB_KEY_MAX], word[8];
        size_t len;
        vb_mem_key(host.mem, &len);
        memcpy(key, i % 2 ? host.key : memory.key, len);
        key[AT_RIGHTS] = ((const uint8_t *)host.key)[AT_RIGHTS];
        memcpy(key + AT_BASE, (const uint8_t *)memory.key + AT_BASE, 8);
        FAILS(vb_get(pair.client.ep, word, 8, key, 0, NULL), VB_EACCESS);
        vb_close(pair.client.ctx);
        OK(vb_close(pair.server.ctx));
    }
}

TEST(multicast_refuses_device_memory)
{
    vb_ctx *ctx;
    vb_ep *ep;
    OK(vb_open(NULL, &ctx));
    OK(vb_multicast_join(ctx, "239.1.1.1", NULL, &ep));
    struct memory memory = gpu_alloc(ctx, 8, 0);
    REFUSED(vb_send(ep, memory.at, 8, NULL), "multicast");
    REFUSED(vb_recv(ep, memory.at, 8, NULL, NULL), "multicast");
    OK(vb_close(ctx));
}

static void expect_collectives_refused(vb_group *group, uint8_t *device)
{
    uint8_t host[16] = {0};
    const struct iovec on_host[] = {{host, 8}, {host + 8, 8}}, mixed[] = {{host, 8}, {device, 8}};
    REFUSED(vb_broadcast(group, device, 8, 0, NULL), "vb_broadcast()");
    REFUSED(vb_scatter(group, device, host, 8, 0, NULL), "did nothing");
    REFUSED(vb_gather(group, host, device, 8, 0, ASYNC), "did nothing");
    REFUSED(vb_all_gather(group, device, host, 8, NULL), "did nothing");
    REFUSED(vb_all_to_all(group, host, device, 8, NULL), "did nothing");
    REFUSED(vb_all_to_all_varying(group, on_host, mixed, NULL), "did nothing");
    REFUSED(vb_all_reduce(group, device, host, 1, VB_INT64, VB_SUM, NULL), "did nothing");
    REFUSED(vb_reduce_scatter(group, host, device, 1, VB_INT64, VB_SUM, NULL), "did nothing");
}

/* Only rank 0 has device memory. */
static void run_rank(int rank)
{
    vb_ctx *ctx;
    vb_group *group;
    struct memory memory;
    int64_t sum = 1;
    setenv("VERBENA_RANK", rank ? "1" : "0", 1);
    setenv("VERBENA_SIZE", "2", 1);
    OK(vb_open(ALL_TRANSPORTS, &ctx));
    memory = rank ? host_alloc(NULL, 32, 0) : gpu_alloc(ctx, 32, 0);
    OK(vb_group_join(ctx, NULL, &group));
    if (!rank)
        expect_collectives_refused(group, memory.at);
    OK(vb_all_reduce(group, &sum, &sum, 1, VB_INT64, VB_SUM, NULL));
    CHECK_EQ(sum, 2);
    fill(memory.view, 16, rank);
    for (int step = 0; step < 2; step++) { /* to itself, and to the other */
        OK(vb_group_send(group, rank ^ step, memory.at, 16, VB_OP(.tag = step)));
        OK(vb_group_recv(group, VB_ANY_RANK, memory.at + 16, 16, NULL, VB_OP(.tag = step)));
        verify(memory.view + 16, 16, rank ^ step);
    }
    OK(vb_close(ctx));
}

ROLE(second_rank)
{
    run_rank(1);
}

TEST(ranks_pass_messages_and_a_refused_collective_never_happened)
{
    make_rendezvous();
    struct peer *peer = peer_start(second_rank);
    run_rank(0);
    peer_join(peer);
}
