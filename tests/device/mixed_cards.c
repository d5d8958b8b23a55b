/* One card of the host takes device memory, and the other does not. */
#include "gpu.h"

static struct pair pair;

static void connect_ends(void)
{
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
}

static bool uses_management_card(vb_ep *ep)
{
    const vb_rail *rail = info_of(ep)->rails;
    while (rail && strcmp(rail->device, "mgmt_0") != 0)
        rail = rail->next;
    return rail;
}

TEST(connections_leave_out_the_card_that_refuses_until_the_memory_is_freed)
{
    size_t len = 2 * MIB;
    for (int is_dialler = 0; is_dialler < 2; is_dialler++) {
        struct end *owner = is_dialler ? &pair.client : &pair.server;
        struct end *peer = is_dialler ? &pair.server : &pair.client;
        pair_listen(&pair, (struct pair_options){0});
        struct region earlier = region_alloc(owner->ctx, 8, VB_MEM_PUT);
        struct memory device = gpu_alloc(owner->ctx, len, MEM_ALL | is_dialler * VB_MEM_DEVICE);
        struct memory host = host_alloc(peer->ctx, len, 0);
        connect_ends();
        fill(host.view, len, 1);
        OK(vb_put(peer->ep, host.at, len, device.key, 0, VB_OP(.mem = host.mem)));
        OK(vb_send(peer->ep, host.at, 8, NULL));
        OK(vb_recv(owner->ep, device.at, 8, NULL, NULL));
        verify(device.view, len, 1);
        CHECK(!uses_management_card(owner->ep));

        memory_free(&device);
        connect_ends();
        CHECK(uses_management_card(owner->ep));
        OK(vb_put(peer->ep, host.at, 8, earlier.key, 0, NULL));
        OK(vb_flush(peer->ep, NULL));
        verify(earlier.bytes, 8, 1);
        memory_free(&host);
        pair_close(&pair);
    }
}

TEST(a_card_that_a_connection_has_used_must_take_the_memory)
{
    vb_mem *mem;
    pair_connect(&pair);
    CHECK(uses_management_card(pair.server.ep));
    REFUSED(vb_mem_register_dmabuf(pair.server.ctx, dmabuf_create(8), 0, 8, NULL, NULL, &mem),
            "VERBENA_PORTS=mlx5_0");
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_peer_that_has_only_that_card_is_told_why)
{
    pair_listen(&pair, (struct pair_options){0});
    struct memory device = gpu_alloc(pair.server.ctx, 8, 0);
    OK(vb_close(pair.client.ctx));
    OK(vb_open(VB_OPTIONS(.ports = "mgmt_0"), &pair.client.ctx));
    CHECK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep) < 0);
    CHECK_CONTAINS(vb_error(), "mgmt_0 cannot register a dma-buf");
    memory_free(&device);
    connect_ends();
    expect_working(&pair);
    pair_close(&pair);
}
