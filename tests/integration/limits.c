/* Hosts that are short of something. These tests run on hosts.yaml. */
#include "support/support.h"

#define GIB (1024 * MIB)

ROLE(cardless_user)
{
    vb_ctx *ctx;
    FAILS(vb_open(NULL, &ctx), VB_ENODEV);
    CHECK(!strcmp(vb_error_id(), "no-device"));
    CHECK_CONTAINS(vb_error(), "verbena run");
}

TEST(a_host_with_no_card_is_told_of_the_software_fabric)
{
    peer_join(peer_start_on("cardless", cardless_user));
}

static void expect_memlock_explained(int rc, const char *limit)
{
    FAILS(rc, VB_ELIMIT);
    CHECK(!strcmp(vb_error_id(), "memlock"));
    const char *parts[] = {limit, "hard limit", "ulimit -l", "LimitMEMLOCK"};
    for (size_t i = 0; i < COUNT(parts); i++)
        CHECK_CONTAINS(vb_error(), parts[i]);
}

ROLE(cramped_client)
{
    struct end end = {0};
    const char *target = target_of("usual", peer_recv(parent));
    int rc = vb_open(NULL, &end.ctx);
    expect_memlock_explained(rc ? rc : vb_connect(end.ctx, target, NULL, &end.ep), "64 KiB");
    CHECK_CONTAINS(vb_error(), "1048576 bytes");
    OK(vb_close(end.ctx));
}

TEST(a_client_with_64_kib_of_memlock_is_told_the_need_the_limits_and_the_cure)
{
    struct pair pair;
    pair_listen(&pair, (struct pair_options){0});
    struct peer *client = peer_start_on("cramped", cramped_client);
    peer_send(client, vb_listener_port(pair.server.listener));
    peer_join(client);
    pair_close(&pair);
}

ROLE(cramped_server)
{
    struct end end = {0};
    int rc = vb_open(NULL, &end.ctx);
    expect_memlock_explained(rc ? rc : vb_listen(end.ctx, ":0", NULL, &end.listener), "64 KiB");
    OK(vb_close(end.ctx));
}

TEST(a_server_with_64_kib_of_memlock_is_told_before_it_waits_for_clients)
{
    peer_join(peer_start_on("cramped", cramped_server));
}

TEST(a_region_past_the_memlock_limit_is_refused_and_does_no_harm)
{
    struct pair pair;
    vb_mem *mem;
    pair_connect(&pair);
    expect_memlock_explained(vb_mem_alloc(pair.client.ctx, 16 * MIB, NULL, &mem), "8192 KiB");
    CHECK_CONTAINS(vb_error(), "16777216");
    for (int round = 0; round < 20; round++)
        OK(vb_mem_free(region_alloc(pair.client.ctx, MIB / 2, 0).mem));
    expect_working(&pair);
    pair_close(&pair);
}

ROLE(plain_echo_server)
{
    struct end end = serve(NULL);
    send_key(end.ep, region_alloc(end.ctx, 8, MEM_ALL).mem);
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

static void expect_echoes_and_close(struct end *end, struct peer *server)
{
    for (size_t len = 1; len < MIB; len *= 3)
        expect_echo(end->ep, len, len);
    OK(vb_close(end->ctx));
    peer_join(server);
}

TEST(a_card_without_shared_queues_serves_and_its_lack_of_atomics_is_named)
{
    uint8_t key[VB_KEY_MAX];
    struct peer *server = peer_start_on("plain", plain_echo_server);
    struct end end = dial(server, NULL);
    recv_key(end.ep, key);
    FAILS(vb_fetch_add(end.ep, 1, NULL, key, 0, NULL), VB_ENOTSUP);
    CHECK_CONTAINS(vb_error(), "plain");
    expect_echoes_and_close(&end, server);
}

TEST(the_mebibyte_that_the_error_asks_for_is_enough)
{
    uint8_t key[VB_KEY_MAX];
    struct peer *server = peer_start_on("modest", plain_echo_server);
    struct end end = dial(server, NULL);
    recv_key(end.ep, key);
    expect_echoes_and_close(&end, server);
}

static void pin_all_that_is_left(vb_ctx *ctx)
{
    vb_mem *mem;
    for (size_t len = 4 * MIB; len >= 4 * KIB; len /= 2)
        while (vb_mem_alloc(ctx, len, NULL, &mem) == 0)
            continue;
}

TEST(a_rank_that_cannot_connect_for_want_of_memlock_blames_itself)
{
    vb_ctx *contexts[2];
    vb_group *groups[2];
    make_rendezvous();
    for (int rank = 0; rank < 2; rank++) {
        OK(vb_open(NULL, &contexts[rank]));
        OK(vb_group_join(contexts[rank], VB_GROUP_OPTIONS(.rank = rank, .ranks = 2),
                         &groups[rank]));
    }
    pin_all_that_is_left(contexts[0]);
    FAILS(vb_barrier(groups[0], NULL), VB_EPEER);
    CHECK_CONTAINS(vb_error_id(), "rank-failed");
    CHECK_CONTAINS(vb_error(), "rank 0 had to give up");
    CHECK_CONTAINS(vb_error(), "locked memory");
    vb_close(contexts[0]);
    vb_close(contexts[1]);
}

TEST(messages_still_pass_when_the_program_has_pinned_all_that_is_left)
{
    uint8_t key[VB_KEY_MAX];
    struct peer *server = peer_start_on("roomy", plain_echo_server);
    struct end end = dial(server, NULL);
    recv_key(end.ep, key);
    pin_all_that_is_left(end.ctx);
    expect_echoes_and_close(&end, server);
}

#ifndef __SANITIZE_THREAD__ /* It keeps four bytes for each. */
ROLE(receiver_of_a_gibibyte)
{
    struct end end = serve(NULL);
    recv_tagged(end.ep, GIB, 1);
    recv_tagged(end.ep, 0, 2);
    OK(vb_close(end.ctx));
}

TEST(a_gibibyte_arrives_whole_under_the_usual_memlock_limit)
{
    struct peer *receiver = peer_start(receiver_of_a_gibibyte);
    struct end end = dial(receiver, NULL);
    send_tagged(end.ep, GIB, 1);
    send_tagged(end.ep, 0, 2);
    OK(vb_close(end.ctx));
    peer_join(receiver);
}
#endif
