/* The settings, and a host with no card. It runs on plain-a. */
#include "choice.h"

#include <unistd.h>

static void expect_in_force(const vb_options *given, const char *transports)
{
    vb_ctx *ctx;
    const vb_options *options;
    OK(vb_open(given, &ctx));
    OK(vb_ctx_query(ctx, &options));
    CHECK_STR(options->transports, transports);
    OK(vb_close(ctx));
}

TEST(a_context_opens_with_no_card_and_no_setting)
{
    OK(unsetenv("VERBENA_TRANSPORTS"));
    expect_in_force(NULL, "shm,tcp");
}

TEST(the_list_is_read_as_people_type_it)
{
    static const char *const cases[][2] = {
        {"tcp", "tcp"},         {" SHM ", "shm"},        {"tcp, Shm,", "shm,tcp"},
        {"shm tcp", "shm,tcp"}, {"rdma,tcp,tcp", "tcp"}, {"^shm", "tcp"},
        {" ^ TCP", "shm"},      {"^tcp,^rdma", "shm"},   {"^rdma, shm", "tcp"},
        {"All", "shm,tcp"},     {"auto\n", "shm,tcp"},   {"  ", "shm,tcp"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        OK(setenv("VERBENA_TRANSPORTS", cases[i][0], 1));
        expect_in_force(NULL, cases[i][1]);
    }
}

TEST(the_option_overrides_the_variable)
{
    OK(setenv("VERBENA_TRANSPORTS", "rdma", 1));
    expect_in_force(VB_OPTIONS(.transports = "^shm"), "tcp");
}

TEST(a_wrong_list_is_refused_with_the_choices)
{
    static const char *const cases[][2] = {
        {"shm,ib", "'ib' is not a transport"}, {"shm,^tcp", "'^tcp' is not a transport"},
        {"shm;tcp", "'shm;tcp' is not"},       {"^", "names no transport"},
        {",", "names no transport"},           {"^shm,rdma,tcp", "leaves no transport"},
        {"^all", "leaves no transport"}};
    vb_ctx *ctx;
    for (size_t i = 0; i < COUNT(cases); i++) {
        FAILS(vb_open(VB_OPTIONS(.transports = cases[i][0]), &ctx), VB_EINVAL);
        expect_error("transports", cases[i][1]);
        CHECK_CONTAINS(vb_error(), "shm, rdma and tcp");
    }
}

TEST(asking_for_rdma_alone_or_for_a_port_fails_with_no_card)
{
    vb_ctx *ctx;
    FAILS(vb_open(VB_OPTIONS(.transports = "rdma"), &ctx), VB_ENODEV);
    expect_error("no-device", "no RDMA card");
    FAILS(vb_open(VB_OPTIONS(.ports = "mlx5_0"), &ctx), VB_ENODEV);
    expect_error("no-device", "VERBENA_PORTS asks for 'mlx5_0'");
    CHECK_CONTAINS(vb_error(), "VERBENA_TRANSPORTS=shm,tcp");
    expect_in_force(VB_OPTIONS(.ports = "mlx5_0", .transports = "shm,tcp"), "shm,tcp");
    expect_in_force(VB_OPTIONS(.ports = "^mlx5_0"), "shm,tcp");
}

TEST(the_settings_of_a_cluster_do_no_harm_with_no_card)
{
    struct pair pair;
    const vb_options *options = VB_OPTIONS(.methods = "xoob", .queues = "X,256,64:X,4096,64",
                                           .traffic_class = 106, .pkey = 5, .rails = 2);
    pair_connect_with(&pair, (struct pair_options){.context = options});
    expect_working(&pair);
    pair_close(&pair);
}

TEST(two_ends_get_the_first_transport_that_both_have)
{
    static const char *const cases[][4] = {
        {"all", "all", "shm", "shm: chosen"},
        {"shm", "^rdma", "shm", "shm: chosen"},
        {"all", "^shm", "tcp", "shm: declined: the peer leaves it out"},
        {"^shm", "all", "tcp", "tcp: chosen, since this host has no RDMA card"},
        {"tcp", "all", "tcp", "tcp: chosen, since this end leaves rdma out"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct pair pair;
        pair_listen_by(&pair, cases[i][0], cases[i][1]);
        pair_join(&pair);
        expect_transport(pair.client.ep, cases[i][2], cases[i][3]);
        expect_transport(pair.server.ep, cases[i][2], "chosen, since");
        CHECK_STR(info_of(pair.client.ep)->method, cases[i][2]);
        CHECK(!info_of(pair.client.ep)->rails);
        pair_close(&pair);
    }
}

TEST(with_no_transport_in_common_the_error_says_who_left_out_each)
{
    struct pair pair;
    pair_listen_by(&pair, "shm", "tcp");
    FAILS(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep), VB_EUNREACH);
    expect_error("transports", "shm: the peer leaves it out");
    CHECK_CONTAINS(vb_error(), "tcp: this end leaves it out");
    pair_close(&pair);
}

TEST(a_context_that_shares_memory_has_no_transport_that_the_first_lacks)
{
    vb_ctx *first, *second;
    OK(vb_open(VB_OPTIONS(.transports = "tcp"), &first));
    expect_in_force(VB_OPTIONS(.share = first), "tcp");
    FAILS(vb_open(VB_OPTIONS(.share = first, .transports = "shm"), &second), VB_EINVAL);
    expect_error("transports", "has only tcp");
    OK(vb_close(first));
}

TEST(what_only_rdma_can_do_says_so)
{
    struct pair pair;
    vb_ep *ep;
    pair_listen_by(&pair, "all", "tcp");
    FAILS(vb_multicast_join(pair.client.ctx, "239.1.1.1", NULL, &ep), VB_ENOTSUP);
    expect_error("no-multicast", "multicast needs RDMA, and this host has no RDMA card");
    FAILS(vb_multicast_probe(pair.server.ctx, "239.1.1.1", NULL), VB_ENOTSUP);
    expect_error("no-multicast", "leaves it out (VERBENA_TRANSPORTS)");
    FAILS(vb_connect(pair.client.ctx, "guid:0002:c903:0001:2345", NULL, &ep), VB_EUNREACH);
    expect_error("unreachable", "only RDMA reaches a GUID");
    FAILS(vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.peer_guid = 1), &ep),
          VB_EUNREACH);
    expect_error("transports", "peer_guid");
    FAILS(vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.ports = "mlx5_0"), &ep),
          VB_ENODEV);
    pair_close(&pair);
}

TEST(the_range_of_ports_is_read_as_people_type_it)
{
    static const char *const good[] = {"7500", " 7500 - 7599 ", "7500:7599", "1-65535", "Auto "};
    static const char *const bad[] = {"0", "7599-7500", "7500-", "-7500", "1-65536", "1,2", "any"};
    vb_ctx *ctx;
    for (size_t i = 0; i < COUNT(good); i++)
        expect_in_force(VB_OPTIONS(.tcp_ports = good[i]), "shm,tcp");
    for (size_t i = 0; i < COUNT(bad); i++) {
        FAILS(vb_open(VB_OPTIONS(.tcp_ports = bad[i]), &ctx), VB_EINVAL);
        expect_error("setting", "VERBENA_TCP_PORTS must be");
    }
}
