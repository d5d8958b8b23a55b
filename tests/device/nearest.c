/* The choice of cards. These run on node-a of the topology `gpus`, where each GPU has its own card.
 */
#include "gpu.h"

#define GPU_OF_CARD_2 "fab0:94:00.0"
#define BYTES (5 * MIB)
enum {
    CARDS = 4
};

TEST(the_nearest_cards_are_found_however_the_address_is_written)
{
    static const char *const cases[][2] = {
        {"fab0:14:00.0", "mlx5_0"}, {"0000FAB0:A4:00.0", "mlx5_3"}, {" fab0:24:0.0\n", "mlx5_1"}};
    vb_ctx *ctx;
    OK(vb_open(NULL, &ctx));
    for (size_t i = 0; i < COUNT(cases); i++)
        CHECK_STR(vb_mem_cards(gpu_alloc_at(ctx, 8, 0, cases[i][0]).mem), cases[i][1]);
    OK(vb_close(ctx));
    OK(vb_open(VB_OPTIONS(.ports = "mlx5_0,mlx5_1,mlx5_3"), &ctx));
    CHECK_STR(vb_mem_cards(gpu_alloc_at(ctx, 8, 0, GPU_OF_CARD_2).mem), "mlx5_3");
    OK(vb_close(ctx));
    OK(vb_open(VB_OPTIONS(.ports = "mlx5_0,mlx5_1"), &ctx));
    CHECK_STR(vb_mem_cards(gpu_alloc_at(ctx, 8, VB_MEM_DEVICE, GPU_OF_CARD_2).mem),
              "mlx5_0,mlx5_1");
    OK(vb_close(ctx));
}

static struct pair pair;

static unsigned rail_count(vb_ep *ep)
{
    unsigned count = 0;
    for (const vb_rail *rail = info_of(ep)->rails; rail; rail = rail->next)
        count++;
    return count;
}

static uint64_t near_guid;

/* Before connecting, so that the first transfer follows the connection at once. */
static void find_near_card(void)
{
    const vb_host *host;
    OK(vb_discover(&host));
    const vb_device *card = host->devices;
    while (card && strcmp(card->name, "mlx5_2") != 0)
        card = card->next;
    CHECK(card);
    near_guid = card->ports->guid;
    vb_host_free(host);
}

/*
 * What both ends have moved through the near card of the server, which has the device. The client
 * may have used a rail that the server does not list yet, so the GUID cannot come from that list.
 */
static uint64_t bytes_on_near_card(void)
{
    uint64_t bytes = 0;
    for (const vb_rail *rail = info_of(pair.server.ep)->rails; rail; rail = rail->next)
        bytes += rail->guid == near_guid ? rail->bytes : 0;
    for (const vb_rail *rail = info_of(pair.client.ep)->rails; rail; rail = rail->next)
        bytes += rail->peer_guid == near_guid ? rail->bytes : 0;
    return bytes;
}

enum way {
    OWNER_PUTS,
    PEER_GETS,
    PEER_GETS_LIST,
    OWNER_GETS,
    PEER_PUTS,
    PEER_SENDS,
    OWNER_SENDS,
    WAYS
};

static void transfer(enum way way, struct memory *device, struct memory *host, size_t len)
{
    vb_ep *owner = pair.server.ep, *peer = pair.client.ep;
    bool is_outward = way <= PEER_GETS_LIST || way == OWNER_SENDS;
    const vb_op *op = VB_OP(.flags = VB_ASYNC | VB_QUIET, .mem = host->mem);
    static uint64_t tag;
    fill((is_outward ? device : host)->view, len, ++tag);
    if (way == OWNER_PUTS)
        OK(vb_put(owner, device->at, len, host->key, 0, NULL));
    else if (way == OWNER_GETS)
        OK(vb_get(owner, device->at, len, host->key, 0, NULL));
    else if (way == PEER_PUTS)
        OK(vb_put(peer, host->at, len, device->key, 0, NULL));
    else if (way == PEER_GETS)
        OK(vb_get(peer, host->at, len, device->key, 0, op));
    else if (way == PEER_GETS_LIST)
        OK(vb_get_list(peer, &(vb_piece){host->at, 0, len}, 1, device->key, op));
    else if (way == PEER_SENDS)
        OK(vb_send(peer, host->at, len, op) ?: vb_recv(owner, device->at, len, NULL, NULL));
    else
        OK(vb_recv(peer, host->at, len, NULL, op) ?: vb_send(owner, device->at, len, NULL));
    OK(vb_flush(owner, NULL));
    OK(vb_flush(peer, NULL));
    verify((is_outward ? host : device)->view, len, tag);
}

static void expect_near(enum way way, struct memory *device, struct memory *host, size_t len)
{
    uint64_t before = bytes_on_near_card();
    transfer(way, device, host, len);
    unsigned long long moved = bytes_on_near_card() - before;
    if (moved != len)
        FAIL("way %d took %llu of %zu bytes through the near card", way, moved, len);
}

/* This includes what the card copies for its own host. */
static uint64_t bytes_sent_by_near_card(void)
{
    char text[32] = "";
    FILE *file = fopen("/sys/class/infiniband/mlx5_2/ports/1/counters/port_xmit_data", "re");
    CHECK(file && fgets(text, sizeof text, file));
    fclose(file);
    return 4 * strtoull(text, NULL, 10);
}

static void expect_copied_by_near_card(enum way way, struct memory *device, struct memory *host,
                                       size_t len)
{
    uint64_t before = bytes_sent_by_near_card();
    transfer(way, device, host, len);
    CHECK_RANGE(bytes_sent_by_near_card() - before, len, 2 * len);
}

static void await_all_rails(void)
{
    while (rail_count(pair.client.ep) < CARDS || rail_count(pair.server.ep) < CARDS)
        sleep_ms(1);
}

TEST(the_first_transfer_waits_for_the_rail_of_the_nearest_card)
{
    size_t len = 300 * KIB;
    find_near_card();
    for (enum way way = 0; way < WAYS; way++) {
        /* The wait is a share of the timeout. */
        pair_listen(&pair, (struct pair_options){.context = VB_OPTIONS(.timeout_ms = 1000000)});
        struct memory device = gpu_alloc_at(pair.server.ctx, len, MEM_ALL, GPU_OF_CARD_2);
        struct memory host = host_alloc(pair.client.ctx, len, MEM_ALL);
        OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
        OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
        expect_near(way, &device, &host, way == OWNER_GETS ? 8 : len);
        memory_free(&device);
        memory_free(&host);
        pair_close(&pair);
    }
}

TEST(a_transfer_goes_on_without_a_rail_that_never_comes)
{
    shorten_timeout();
    find_near_card();
    pair_listen(&pair, (struct pair_options){0});
    struct memory device = gpu_alloc_at(pair.server.ctx, 8, MEM_ALL, GPU_OF_CARD_2);
    struct memory host = host_alloc(pair.client.ctx, 8, MEM_ALL);
    fault("port-down node-a/mlx5_2:1");
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    for (enum way way = 0; way < PEER_SENDS; way++)
        transfer(way, &device, &host, 8);
    CHECK(!bytes_on_near_card());
    fault("clear");
    pair_close(&pair);
}

TEST(transfers_from_either_end_take_the_nearest_card_while_it_is_up)
{
    size_t len = 300 * KIB;
    find_near_card();
    pair_connect(&pair);
    struct memory open = gpu_alloc_at(pair.server.ctx, len, MEM_ALL, GPU_OF_CARD_2);
    struct memory closed = gpu_alloc_at(pair.server.ctx, BYTES, 0, GPU_OF_CARD_2);
    struct memory host = host_alloc(pair.client.ctx, len, MEM_ALL),
                  plain = host_alloc(NULL, BYTES, 0);
    transfer(PEER_PUTS, &open, &host, 8); /* Even this asks for the rails. */
    await_all_rails();
    CHECK(strcmp(info_of(pair.server.ep)->rails->device, "mlx5_2") != 0);
    for (enum way way = 0; way < WAYS; way++) {
        expect_near(way, &open, &host, len);
        if (way < PEER_SENDS)
            expect_near(way, &open, &host, 8);
    }
    expect_near(OWNER_SENDS, &closed, &host, 40 * KIB);
    expect_near(PEER_SENDS, &closed, &plain, len);
    expect_near(OWNER_SENDS, &closed, &plain, BYTES);
    expect_copied_by_near_card(OWNER_SENDS, &closed, &host, 1000);
    expect_copied_by_near_card(OWNER_SENDS, &closed, &plain, len);
    expect_copied_by_near_card(PEER_SENDS, &closed, &host, 1000);
    expect_copied_by_near_card(PEER_SENDS, &closed, &host, 100 * KIB);

    fault("port-down node-a/mlx5_2:1");
    for (enum way way = 0; way < WAYS; way++) {
        transfer(way, &open, &host, len);
        transfer(way, &open, &host, 1000);
    }
    fault("clear");
    while (!bytes_on_near_card())
        transfer(OWNER_PUTS, &open, &host, 8);
    pair_close(&pair);
}
