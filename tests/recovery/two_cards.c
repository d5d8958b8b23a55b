/*
 * Order and atomicity across cards. The fabric places every byte at once and is atomic everywhere,
 * so these tests look at what is posted. They run on node-a of two-cards.yaml.
 */
#include "posts.h"
#include "support/support.h"

static struct post {
    struct ibv_qp *qp;
    enum ibv_wr_opcode opcode;
} posts[4096];
static size_t post_count;
static _Thread_local bool is_noting;

static int note(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    for (const struct ibv_send_wr *each = wr; each && is_noting; each = each->next) {
        CHECK(post_count < COUNT(posts));
        posts[post_count++] = (struct post){qp, each->opcode};
    }
    return real_post_send(qp, wr, bad);
}

static void start_noting(void)
{
    post_count = 0;
    is_noting = true;
}

/* How many queue pairs have a write that no read follows, leaving out @except. */
static unsigned unplaced(size_t end, const struct ibv_qp *except)
{
    unsigned count = 0;
    for (size_t i = 0; i < end; i++) {
        size_t next = i + 1;
        while (next < end && (posts[next].qp != posts[i].qp || posts[next].opcode == IBV_WR_SEND))
            next++;
        count += posts[i].opcode == IBV_WR_RDMA_WRITE && posts[i].qp != except && next == end;
    }
    return count;
}

ROLE(owner_with_two_cards)
{
    struct end end = serve(NULL);
    send_key(end.ep, region_alloc(end.ctx, MIB, MEM_ALL).mem);
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

TEST(a_notification_or_flush_follows_a_read_through_each_card_that_a_put_took)
{
    uint8_t key[VB_KEY_MAX];
    post_hook = note;
    struct peer *owner = peer_start_on("node-b", owner_with_two_cards);
    struct end end = dial(owner, NULL);
    struct region local = region_alloc(end.ctx, MIB, 0);
    recv_key(end.ep, key);
    while (!info_of(end.ep)->rails->next)
        expect_no_event(&end);

    start_noting();
    OK(vb_put(end.ep, local.bytes, MIB, key, 0, VB_OP(.flags = VB_NOTIFY, .mem = local.mem)));
    size_t notification = 0;
    bool has_used_rail = false;
    while (notification < post_count && posts[notification].opcode != IBV_WR_SEND)
        has_used_rail |= posts[notification++].qp != posts[0].qp;
    CHECK(has_used_rail && notification < post_count);
    CHECK_EQ(unplaced(notification, posts[notification].qp), 0);

    start_noting();
    OK(vb_put(end.ep, "x", 1, key, 0, NULL));
    CHECK_EQ(unplaced(post_count, NULL), 1);
    OK(vb_flush(end.ep, NULL));
    CHECK_EQ(unplaced(post_count, NULL), 0);
    is_noting = false;
    OK(vb_close(end.ctx));
    peer_join(owner);
}

static const char *const addresses[] = {"127.1.0.2", "127.2.0.2"};

ROLE(owner_of_counters)
{
    struct end end = {0};
    vb_mem *alias;
    OK(vb_open(NULL, &end.ctx));
    OK(vb_listen(end.ctx, listen_address(0), NULL, &end.listener));
    struct region first = region_alloc(end.ctx, KIB, MEM_ALL);
    struct region second = region_alloc(end.ctx, KIB, MEM_ALL);
    OK(vb_mem_register(end.ctx, first.bytes, 8, VB_MEM_OPTIONS(.flags = MEM_ALL), &alias));
    peer_send(parent, vb_listener_port(end.listener));
    for (int client = 0; client < 2; client++) {
        OK(vb_accept(end.listener, NULL, &end.ep));
        send_key(end.ep, first.mem);
        send_key(end.ep, second.mem);
        send_key(end.ep, alias);
        OK(vb_flush(end.ep, NULL));
    }
    peer_recv(parent); /* It makes no call while the atomics come. */
    OK(vb_close(end.ctx));
}

struct client {
    vb_ctx *ctx;
    vb_ep *ep;
    uint8_t keys[3][VB_KEY_MAX];
};

/* Client i dials the owner's card i. With @is_confined it has no other card. */
static struct peer *connect_clients(struct client clients[2], bool is_confined)
{
    post_hook = note;
    struct peer *owner = peer_start_on("node-b", owner_of_counters);
    unsigned port = peer_recv(owner);
    for (int i = 0; i < 2; i++) {
        const char *card = i ? "mlx5_1" : "mlx5_0";
        OK(vb_open(VB_OPTIONS(.ports = is_confined ? card : NULL,
                              .timeout_ms = is_confined ? 3000 : 60000),
                   &clients[i].ctx));
        OK(vb_connect(clients[i].ctx, target_of(addresses[i], port), NULL, &clients[i].ep));
        CHECK_CONTAINS(info_of(clients[i].ep)->rails->device, card);
        for (int key = 0; key < 3; key++)
            recv_key(clients[i].ep, clients[i].keys[key]);
    }
    return owner;
}

static void expect_added_through(const struct client *client, int key, const char *card,
                                 uint64_t expected)
{
    uint64_t old;
    start_noting();
    OK(vb_fetch_add(client->ep, 1, &old, client->keys[key], 0, NULL));
    is_noting = false;
    CHECK_EQ(old, expected);
    size_t atomic = 0;
    while (atomic < post_count && posts[atomic].opcode != IBV_WR_ATOMIC_FETCH_AND_ADD)
        atomic++;
    CHECK(atomic < post_count);
    CHECK_CONTAINS(posts[atomic].qp->context->device->name, card);
}

static void finish(struct client clients[2], struct peer *owner)
{
    for (int i = 0; i < 2; i++)
        OK(vb_close(clients[i].ctx));
    peer_send(owner, 0);
    peer_join(owner);
}

TEST(all_atomics_on_a_word_take_the_card_of_the_first)
{
    struct client clients[2];
    struct peer *owner = connect_clients(clients, false);
    expect_added_through(&clients[1], 0, "mlx5_1", 0);
    expect_added_through(&clients[0], 0, "mlx5_1", 1);
    expect_added_through(&clients[0], 2, "mlx5_1", 2);
    expect_added_through(&clients[0], 1, "mlx5_0", 0);
    expect_added_through(&clients[1], 1, "mlx5_0", 1);
    finish(clients, owner);
}

TEST(a_peer_that_cannot_reach_that_card_is_refused_and_may_use_other_regions)
{
    struct client clients[2];
    struct peer *owner = connect_clients(clients, true);
    expect_added_through(&clients[0], 0, "mlx5_0", 0);
    FAILS(vb_fetch_add(clients[1].ep, 1, NULL, clients[1].keys[0], 0, NULL), VB_EUNREACH);
    CHECK_CONTAINS(vb_error_id(), "atomic-card");
    expect_added_through(&clients[1], 1, "mlx5_1", 0);
    expect_added_through(&clients[0], 0, "mlx5_0", 1);
    finish(clients, owner);
}
