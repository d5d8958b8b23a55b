/* Nothing listens beyond the addresses that the user gave. */
#include "support/support.h"

#include "api/context.h"
#include "connect/methods/methods.h"
#include "connect/methods/rdmacm.h"
#include "connect/rail_listener.h"

#include <arpa/inet.h>
#include <unistd.h>

/* The addresses of node-a, as bits. */
static const char *const ips[] = {"127.0.0.1", "127.1.0.1", "127.2.0.1", "127.3.0.1"};
enum {
    LOOPBACK = 1,
    RAIL_1 = 2,
    RAIL_2 = 4,
    MANAGEMENT = 8,
    RAILS = RAIL_1 | RAIL_2,
    ALL = 15,
    NO_LISTENER = 8 /* InfiniBand's reject code */
};

static bool tcp_answers(struct sockaddr_in *address)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool answers = connect(fd, (struct sockaddr *)address, sizeof *address) == 0;
    close(fd);
    return answers;
}

static bool cm_answers(struct sockaddr_in *address)
{
    struct rdma_cm_id *id;
    CHECK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
    CHECK(rdma_resolve_addr(id, NULL, (struct sockaddr *)address, 10000) == 0);
    CHECK(rdma_resolve_route(id, 10000) == 0);
    CHECK(rdma_connect(id, &(struct rdma_conn_param){.qp_num = 2}) != 0 && id->event);
    bool answers = id->event->status != NO_LISTENER;
    CHECK(rdma_destroy_id(id) == 0);
    return answers;
}

static unsigned open_at(bool (*answers)(struct sockaddr_in *), unsigned among, unsigned port)
{
    unsigned open = 0;
    for (unsigned i = 0; i < COUNT(ips) && port; i++) {
        struct sockaddr_in address = {AF_INET, htons(port), {inet_addr(ips[i])}, {0}};
        open |= among & 1u << i && answers(&address) ? 1u << i : 0;
    }
    return open;
}

/* Dial the ports that the system picked, at each address. */
static void expect_open(vb_ctx *ctx, unsigned tcp, unsigned cm)
{
    unsigned tcp_ports[4], cm_ports[4], count = 0, tcp_open = 0, cm_open = 0;
    vbi_ctx_lock(ctx);
    VBI_EACH (listener, &ctx->agent.rail_listeners, struct vbi_rail_listener, node) {
        CHECK(count < COUNT(tcp_ports));
        tcp_ports[count] = listener->tcp_port;
        cm_ports[count++] = listener->cm ? vbi_cm_listener_port(listener->cm) : 0;
    }
    vbi_ctx_unlock(ctx);
    for (unsigned i = 0; i < count; i++) {
        tcp_open |= open_at(tcp_answers, ALL, tcp_ports[i]);
        cm_open |= open_at(cm_answers, RAILS, cm_ports[i]);
    }
    CHECK_EQ(tcp_open, tcp);
    CHECK_EQ(cm_open, cm);
}

TEST(a_context_is_open_only_at_the_addresses_and_ports_of_its_listeners)
{
    vb_ctx *ctx;
    vb_listener *local, *wireup, *all;
    OK(vb_open(NULL, &ctx));
    OK(vb_listen(ctx, "127.0.0.1:7471", NULL, &local));
    CHECK_EQ(open_at(tcp_answers, ALL, 7471), LOOPBACK);
    CHECK_EQ(open_at(cm_answers, RAILS, 7471), 0);
    OK(vb_listen(ctx, "127.2.0.1:7472", NULL, &wireup));
    CHECK_EQ(open_at(cm_answers, RAILS, 7472), RAIL_2);
    OK(vb_listen(ctx, ":7473", NULL, &all));
    expect_open(ctx, 0, 0);
    OK(vb_listener_close(all));
    expect_open(ctx, 0, 0);
    /* A shared port cannot lead a peer back to this context, so another is needed. */
    OK(vb_listen(ctx, "127.2.0.1:7474", VB_EP_OPTIONS(.flags = VB_SHARE_PORT), &all));
    expect_open(ctx, RAIL_2, RAIL_2);
    OK(vb_listener_close(all));
    OK(vb_listener_close(wireup));
    OK(vb_listener_close(local));
    expect_open(ctx, 0, 0);
    OK(vb_close(ctx));
}

ROLE(client_of_the_management_address)
{
    struct end end = {0};
    OK(vb_open(NULL, &end.ctx));
    OK(vb_connect(end.ctx, "127.3.0.1:7471", NULL, &end.ep));
    expect_echo(end.ep, 100, 1);
    while (!info_of(end.ep)->rails->next)
        OK(vb_poll(end.ctx, &(vb_event){0}, 1, 1));
    fault("port-down node-b/card0:%u", info_of(end.ep)->rails->port);
    while (!info_of(end.ep)->recoveries)
        expect_echo(end.ep, 100, 2);
    fault("clear");
    OK(vb_close(end.ctx));
}

TEST(through_a_management_address_rails_and_recovery_outlast_the_listener)
{
    struct end end = {0};
    OK(vb_open(NULL, &end.ctx));
    OK(vb_listen(end.ctx, "127.3.0.1:7471", NULL, &end.listener));
    struct peer *client = peer_start_on("node-b", client_of_the_management_address);
    OK(vb_accept(end.listener, NULL, &end.ep));
    OK(vb_listener_close(end.listener));
    expect_open(end.ctx, MANAGEMENT, 0);
    FAILS(echo(end.ep), VB_ECLOSED);
    peer_join(client);
    OK(vb_close(end.ctx));
}

TEST(where_only_rdmacm_can_connect_it_listens_at_another_address_only_if_ports_are_named)
{
    vb_ctx *ctx;
    vb_listener *listener;
    vb_ep *ep;
    OK(vb_open(VB_OPTIONS(.methods = "rdmacm"), &ctx));
    FAILS(vb_listen(ctx, "127.3.0.1:7471", NULL, &listener), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "VERBENA_PORTS");
    OK(vb_listen(ctx, "127.3.0.1:7471", VB_EP_OPTIONS(.ports = "ib1"), &listener));
    expect_open(ctx, 0, RAIL_2);
    CHECK_EQ(open_at(cm_answers, RAILS, 7471), 0);
    OK(vb_connect(ctx, "127.3.0.1:7471", NULL, &ep));
    OK(vb_close(ctx));
}

static vb_ctx *join(const char *rendezvous, uint32_t rank, uint32_t ranks)
{
    vb_ctx *ctx;
    vb_group *group;
    OK(vb_open(NULL, &ctx));
    OK(vb_group_join(
        ctx,
        VB_GROUP_OPTIONS(.rendezvous = rendezvous, .key = "secret", .rank = rank, .ranks = ranks),
        &group));
    OK(vb_barrier(group, NULL));
    return ctx;
}

TEST(a_rendezvous_listens_at_the_addresses_of_its_name)
{
    vb_ctx *ctx = join("node-a:7500", 0, 1);
    CHECK_EQ(open_at(tcp_answers, ALL, 7500), RAIL_1 | MANAGEMENT);
    expect_open(ctx, LOOPBACK | RAILS, RAILS);
    OK(vb_close(ctx));
    CHECK_EQ(open_at(tcp_answers, ALL, 7500), 0);
}

ROLE(rank_1_at_ipv6_loopback)
{
    OK(vb_close(join("[::1]:7500", 1, 2)));
}

TEST(a_job_that_meets_on_loopback_is_closed_to_the_network)
{
    CHECK(setenv("VERBENA_METHODS", "oob,rdmacm", 1) == 0);
    struct peer *peer = peer_start_on("node-a", rank_1_at_ipv6_loopback);
    vb_ctx *ctx = join("localhost:7500", 0, 2);
    CHECK_EQ(open_at(tcp_answers, ALL, 7500), LOOPBACK);
    expect_open(ctx, LOOPBACK, 0);
    peer_join(peer);
    OK(vb_close(ctx));
}

ROLE(rank_1_in_the_directory)
{
    OK(vb_close(join(NULL, 1, 2)));
}

TEST(a_group_is_open_at_the_ports_that_were_chosen)
{
    static const char *const methods[] = {"oob,rdmacm", "rdmacm,oob"};
    make_rendezvous();
    CHECK(setenv("VERBENA_PORTS", "card0:2", 1) == 0);
    for (size_t i = 0; i < COUNT(methods); i++) {
        CHECK(setenv("VERBENA_METHODS", methods[i], 1) == 0);
        struct peer *peer = peer_start_on("node-b", rank_1_in_the_directory);
        vb_ctx *ctx = join(NULL, 0, 2);
        expect_open(ctx, LOOPBACK | RAIL_2, RAIL_2);
        peer_join(peer);
        OK(vb_close(ctx));
    }
}

ROLE(rank_that_is_told_of_loopback)
{
    vb_ctx *ctx;
    vb_group *group;
    OK(vb_open(NULL, &ctx));
    FAILS(vb_group_join(ctx,
                        VB_GROUP_OPTIONS(.rendezvous = "node-c:7500", .key = "secret",
                                         .rank = peer_recv(parent), .ranks = 3, .timeout_ms = 1000),
                        &group),
          VB_ETIMEDOUT);
    CHECK_CONTAINS(vb_error(), "only loopback");
    CHECK_CONTAINS(vb_error(), "VERBENA_RENDEZVOUS");
    OK(vb_close(ctx));
}

TEST(a_name_that_gives_only_loopback_is_blamed_by_every_rank)
{
    struct peer *peers[3];
    for (unsigned rank = 0; rank < COUNT(peers); rank++) {
        peers[rank] = peer_start_on(rank < 2 ? "node-c" : "node-b", rank_that_is_told_of_loopback);
        peer_send(peers[rank], rank);
    }
    for (unsigned rank = 0; rank < COUNT(peers); rank++)
        peer_join(peers[rank]);
}
