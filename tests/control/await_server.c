/* VB_AWAIT_SERVER: a client that starts before its server. */
#include "support/support.h"

#define PATIENTLY(more) VB_EP_OPTIONS(.flags = VB_AWAIT_SERVER | (more), .timeout_ms = 50000)

/* Both contexts are open, and nobody listens at the port that this gives. */
static unsigned open_without_listener(struct pair *pair, const vb_options *options)
{
    pair_listen(pair, (struct pair_options){.context = options});
    unsigned port = vb_listener_port(pair->server.listener);
    OK(vb_close(pair->server.ctx));
    OK(vb_open(options, &pair->server.ctx));
    return port;
}

static void *connect_patiently(void *argument)
{
    struct pair *pair = argument;
    OK(vb_connect(pair->client.ctx, pair->target, PATIENTLY(0), &pair->client.ep));
    return NULL;
}

TEST(a_blocking_connect_waits_for_its_server)
{
    struct pair pair;
    unsigned port = open_without_listener(&pair, NULL);
    FAILS(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep), VB_EREFUSED);
    pthread_t client = thread_start(connect_patiently, &pair);
    sleep_ms(40);
    OK(vb_listen(pair.server.ctx, listen_address(port), NULL, &pair.server.listener));
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    thread_join(client);
    CHECK_STR(info_of(pair.client.ep)->transport, test_transport());
    CHECK(!strstr(info_of(pair.client.ep)->notes, "refused"));
    expect_working(&pair);
    pair_close(&pair);
}

TEST(an_async_connect_keeps_what_was_sent_until_the_server_is_up)
{
    struct pair pair;
    unsigned port = open_without_listener(&pair, NULL);
    OK(vb_connect(pair.client.ctx, pair.target, PATIENTLY(VB_ASYNC), &pair.client.ep));
    OK(vb_send(pair.client.ep, "early", 5, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    expect_no_event(&pair.client);
    OK(vb_listen(pair.server.ctx, listen_address(port), NULL, &pair.server.listener));
    AWAIT(&pair.client, VB_EV_CONNECTED);
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    CHECK_MEM(AWAIT(&pair.server, VB_EV_MESSAGE).data, "early", 5);
    pair_close(&pair);
}

TEST(the_wait_ends_at_its_timeout_and_gives_the_last_failure)
{
    struct pair pair;
    vb_ep *ep;
    open_without_listener(&pair, NULL);
    /* On a loaded machine, the first deadlines may pass before any answer. */
    uint32_t ms = 25;
    do {
        ms *= 2;
        int64_t start = now_ms();
        FAILS(vb_connect(pair.client.ctx, pair.target,
                         VB_EP_OPTIONS(.flags = VB_AWAIT_SERVER, .timeout_ms = ms), &ep),
              VB_ETIMEDOUT);
        CHECK_RANGE(now_ms() - start, ms, ms + LATENESS_MS);
        CHECK_CONTAINS(vb_error(), "no server came up");
    } while (!strstr(vb_error(), "nobody listens"));
    pair_close(&pair);
}

TEST(a_rejection_or_a_wrong_target_ends_the_wait)
{
    struct pair pair;
    pair_listen(&pair, (struct pair_options){.listen = VB_EP_OPTIONS(.flags = VB_ASK)});
    FAILS(vb_connect(pair.client.ctx, "a:b:c", PATIENTLY(0), &pair.client.ep), VB_EINVAL);
    OK(vb_connect(pair.client.ctx, pair.target, PATIENTLY(VB_ASYNC), &pair.client.ep));
    AWAIT(&pair.server, VB_EV_REQUEST);
    OK(vb_reject(pair.server.listener, "not you", NULL));
    AWAIT_STATUS(&pair.client, VB_EV_CONNECTED, VB_EREFUSED);
    CHECK_CONTAINS(vb_ep_error(pair.client.ep), "not you");
    pair_close(&pair);
}

TEST(closing_ends_the_wait)
{
    struct pair pair;
    open_without_listener(&pair, NULL);
    OK(vb_connect(pair.client.ctx, pair.target, PATIENTLY(VB_ASYNC), &pair.client.ep));
    expect_no_event(&pair.client);
    pair_close(&pair);
}

TEST(beside_a_card_shm_is_chosen_whenever_the_server_comes_up)
{
    enum {
        CLIENTS = 12
    };
    struct pair pair;
    unsigned port = open_without_listener(&pair, VB_OPTIONS(.transports = "shm,rdma,tcp"));
    for (int i = 0; i < CLIENTS; i++) {
        OK(vb_connect(pair.client.ctx, pair.target, PATIENTLY(VB_ASYNC), &pair.client.ep));
        sleep_ms(i % 2);
    }
    OK(vb_listen(pair.server.ctx, listen_address(port), NULL, &pair.server.listener));
    for (int i = 0; i < CLIENTS; i++)
        CHECK_STR(info_of(AWAIT(&pair.client, VB_EV_CONNECTED).ep)->transport, "shm");
    pair_close(&pair);
}

TEST(a_server_is_awaited_by_the_guid_of_its_card)
{
    struct pair pair;
    const vb_host *host;
    pair_connect(&pair);
    uint64_t guid = info_of(pair.server.ep)->rails->guid;
    unsigned port = vb_listener_port(pair.server.listener);
    OK(vb_discover(&host));
    bool is_infiniband = host->devices->ports->lid;
    vb_host_free(host);
    pair_close(&pair);
    OK(vb_open(NULL, &pair.client.ctx));
    OK(vb_open(NULL, &pair.server.ctx));
    snprintf(pair.target, sizeof pair.target, "guid:%016llx@%u", (unsigned long long)guid, port);
    OK(vb_connect(pair.client.ctx, pair.target,
                  VB_EP_OPTIONS(.flags = VB_AWAIT_SERVER | VB_ASYNC, .timeout_ms = 50000),
                  &pair.client.ep));
    sleep_ms(40);
    OK(vb_listen(pair.server.ctx, target_of("", port), NULL, &pair.server.listener));
    /* Only rdma_cm on InfiniBand reaches a GUID, and no wait mends the lack of either. */
    const char *methods = getenv("VERBENA_METHODS");
    bool has_way = is_infiniband && (!methods || strstr(methods, "rdmacm"));
    AWAIT_STATUS(&pair.client, VB_EV_CONNECTED, has_way ? 0 : VB_EUNREACH);
    pair_close(&pair);
}

ROLE(server_that_never_answers)
{
    vb_ctx *ctx;
    vb_listener *listener;
    vb_event event = {0};
    OK(vb_open(NULL, &ctx));
    OK(vb_listen(ctx, listen_address(0), VB_EP_OPTIONS(.flags = VB_ASK), &listener));
    peer_send(parent, vb_listener_port(listener));
    while (event.kind != VB_EV_REQUEST)
        OK(vb_poll(ctx, &event, 1, VB_FOREVER));
    peer_send(parent, 0);
    peer_recv(parent);
}

TEST(a_server_that_is_killed_part_way_is_awaited_again)
{
    struct pair pair = {.client.other = &pair.server, .server.other = &pair.client};
    struct peer *first = peer_start(server_that_never_answers);
    unsigned port = peer_recv(first);
    OK(vb_open(NULL, &pair.client.ctx));
    OK(vb_open(NULL, &pair.server.ctx));
    OK(vb_connect(pair.client.ctx, target_of(own_host(), port), PATIENTLY(VB_ASYNC),
                  &pair.client.ep));
    peer_recv(first);
    peer_kill(first);
    OK(vb_listen(pair.server.ctx, listen_address(port), NULL, &pair.server.listener));
    AWAIT(&pair.client, VB_EV_CONNECTED);
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_server_that_is_up_and_out_of_reach_ends_the_wait)
{
    struct pair pair;
    vb_ctx *ctx;
    vb_ep *ep;
    pair_listen(&pair, (struct pair_options){.context = VB_OPTIONS(.transports = "tcp")});
    OK(vb_open(VB_OPTIONS(.transports = "shm"), &ctx));
    FAILS(vb_connect(ctx, pair.target, PATIENTLY(0), &ep), VB_EUNREACH);
    CHECK_STR(vb_error_id(), "transports");
    OK(vb_close(ctx));
    pair_close(&pair);
}
