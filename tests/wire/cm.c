/* rdma_cm between wire fabrics. This one has $TEST_OWN, and its peers $TEST_PEER (cm.sh). */
#include "run/cm_fixture.h"

#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CLIENTS = 300,
    UC_BYTES = 2501 /* three packets */
};

static struct sockaddr *peer_at(unsigned port)
{
    return address_of(getenv("TEST_PEER"), port);
}

static struct sockaddr *wildcard(unsigned port)
{
    return address_of(peer_at(port)->sa_family == AF_INET ? "0.0.0.0" : "::", port);
}

static struct peer start(const char *role, const char *argument)
{
    return peer_start_on_wire(getenv("TEST_PEER"), role, argument);
}

static struct rdma_cm_id *connecting(enum rdma_port_space space, unsigned port, const char *text)
{
    struct rdma_cm_id *id = route_to(new_id(space), peer_at(port));
    OK(rdma_connect(id, &(struct rdma_conn_param){.private_data = text,
                                                  .private_data_len = strlen(text) + 1,
                                                  .qp_num = ntohs(rdma_get_src_port(id))}));
    return id;
}

/* Listens on the port in its argument. It answers with that text, and rejects those that ask it to.
 */
ROLE(server)
{
    unsigned port = strtoul(role_argument, NULL, 10);
    struct rdma_cm_id *listener = listener_at(wildcard(port), RDMA_PS_TCP);
    struct rdma_cm_id *datagram = new_id_on(listener->channel, RDMA_PS_UDP);
    struct rdma_conn_param param = {.private_data = role_argument,
                                    .private_data_len = strlen(role_argument),
                                    .qp_num = port << 10};
    OK(rdma_bind_addr(datagram, wildcard(port)));
    OK(rdma_listen(datagram, 0));
    peer_is_ready();
    for (;; param.qp_num++) {
        struct event event = next_event(listener->channel);
        if (event.cm.event == RDMA_CM_EVENT_DISCONNECTED)
            OK(rdma_disconnect(event.cm.id));
        else if (event.cm.event != RDMA_CM_EVENT_CONNECT_REQUEST)
            continue;
        else if (strcmp((char *)event.data, "reject") == 0)
            OK(rdma_reject(event.cm.id, param.private_data, param.private_data_len));
        else
            OK(rdma_accept(event.cm.id, &param));
    }
}

/* Connects, and sends one message. With the argument "leave" it then disconnects at once. */
ROLE(client)
{
    struct rdma_cm_id *id = route_to(new_id(RDMA_PS_TCP), address_of(getenv("TEST_OWN"), PORT));
    add_queue_pair(id);
    OK(rdma_connect(id, NULL));
    peer_is_ready();
    expect(id, RDMA_CM_EVENT_ESTABLISHED, 0);
    OK(rdma_post_sendv(id, NULL, NULL, 0, 0));
    if (*role_argument)
        OK(rdma_disconnect(id));
    for (;;)
        next_event(id->channel);
}

static struct rdma_cm_id *accept_client(struct rdma_cm_id *listener)
{
    struct rdma_cm_id *id = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id;
    add_queue_pair(id);
    OK(rdma_post_recvv(id, NULL, NULL, 0));
    OK(rdma_accept(id, NULL));
    expect(id, RDMA_CM_EVENT_ESTABLISHED, 0);
    return id;
}

TEST(each_request_finds_its_listener_among_several_processes)
{
    static const char *const ports[] = {"7000", "7001", "7002"};
    struct peer servers[COUNT(ports)];
    for (unsigned i = 0; i < COUNT(ports); i++)
        servers[i] = start("server", ports[i]);
    for (unsigned round = 0; round < 9; round++) {
        if (round == 6) /* it then blocks no other */
            OK(kill(servers[0].pid, SIGSTOP));
        unsigned i = round < 6 ? round % 3 : 1 + round % 2;
        struct rdma_cm_id *id = connecting(RDMA_PS_TCP, PORT + i, "");
        CHECK_STR((char *)expect(id, RDMA_CM_EVENT_CONNECT_RESPONSE, 0).data, ports[i]);
        OK(rdma_establish(id));
        OK(rdma_disconnect(id));
        expect(id, RDMA_CM_EVENT_DISCONNECTED, 0);
    }
    OK(kill(servers[0].pid, SIGCONT));
    for (unsigned i = 0; i < COUNT(ports); i++)
        peer_stop(servers[i]);
}

TEST(rejections_and_datagram_services_bring_their_private_data)
{
    struct peer server = start("server", "7000");
    struct event event =
        expect(connecting(RDMA_PS_TCP, PORT, "reject"), RDMA_CM_EVENT_REJECTED, 28);
    CHECK_STR((char *)event.data, "7000");
    event = expect(connecting(RDMA_PS_UDP, PORT, "reject"), RDMA_CM_EVENT_UNREACHABLE, 2);
    CHECK_STR((char *)event.data, "7000");
    event = expect(connecting(RDMA_PS_UDP, PORT, ""), RDMA_CM_EVENT_ESTABLISHED, 0);
    CHECK_STR((char *)event.data, "7000");
    CHECK_EQ(event.cm.param.ud.qp_num >> 10, PORT);
    expect(connecting(RDMA_PS_TCP, PORT + 1, ""), RDMA_CM_EVENT_REJECTED, 8);
    expect(connecting(RDMA_PS_UDP, PORT + 1, ""), RDMA_CM_EVENT_UNREACHABLE, 1);
    peer_stop(server);
}

TEST(a_killed_server_disconnects_every_client)
{
    struct peer server = start("server", "7000");
    struct rdma_event_channel *channel = new_channel();
    struct rdma_cm_id *ids[CLIENTS];
    for (unsigned i = 0; i < CLIENTS; i++)
        ids[i] = route_to(new_id_on(channel, RDMA_PS_TCP), peer_at(PORT));
    for (unsigned i = 0; i < CLIENTS; i++)
        OK(rdma_connect(ids[i], &(struct rdma_conn_param){.qp_num = 2 + i}));
    for (unsigned i = 0; i < CLIENTS; i++)
        OK(rdma_establish(expect(ids[0], RDMA_CM_EVENT_CONNECT_RESPONSE, 0).cm.id));
    OK(kill(server.pid, SIGKILL));
    for (unsigned i = 0; i < CLIENTS; i++)
        expect(ids[0], RDMA_CM_EVENT_DISCONNECTED, 0);
    peer_stop(server);
}

TEST(a_killed_client_disconnects)
{
    struct rdma_cm_id *listener = listener_at(wildcard(PORT), RDMA_PS_TCP);
    struct peer client = start("client", "");
    struct rdma_cm_id *id = accept_client(listener);
    struct ibv_wc wc;
    CHECK_EQ(rdma_get_recv_comp(id, &wc), 1);
    OK(kill(client.pid, SIGKILL));
    expect(id, RDMA_CM_EVENT_DISCONNECTED, 0);
    peer_stop(client);
}

TEST(a_child_has_connections_of_its_own_and_leaves_its_parents)
{
    struct peer server = start("server", "7000");
    struct rdma_cm_id *id = connected_to(getenv("TEST_PEER"));
    int status;
    pid_t child = OK(fork());
    if (!child) {
        connected_to(getenv("TEST_PEER"));
        raise(SIGKILL);
    }
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    connected_to(getenv("TEST_PEER"));
    CHECK(!has_event(id));
    OK(rdma_disconnect(id));
    expect(id, RDMA_CM_EVENT_DISCONNECTED, 0);
    peer_stop(server);
}

/* Only rdma_create_ep() gives an id the type UC. */
static struct rdma_cm_id *new_uc_endpoint(const char *address, int flags)
{
    struct rdma_addrinfo *info, hints = {.ai_flags = flags | RAI_NOROUTE,
                                         .ai_qp_type = IBV_QPT_UC,
                                         .ai_port_space = RDMA_PS_IB};
    struct ibv_qp_init_attr attributes = {.cap = {1, 1, 1, 1, 0}, .sq_sig_all = true};
    struct rdma_cm_id *id;
    OK(rdma_getaddrinfo(address, "7000", &hints, &info));
    OK(rdma_create_ep(&id, info, NULL, &attributes));
    rdma_freeaddrinfo(info);
    return id;
}

static void expect_completion(int (*get)(struct rdma_cm_id *, struct ibv_wc *),
                              struct rdma_cm_id *id)
{
    struct ibv_wc wc;
    CHECK_EQ(get(id, &wc), 1);
    CHECK_EQ(wc.status, IBV_WC_SUCCESS);
}

ROLE(uc_echo)
{
    static char text[UC_BYTES];
    struct rdma_cm_id *id, *listener = new_uc_endpoint(getenv("TEST_PEER"), RAI_PASSIVE);
    OK(rdma_listen(listener, 0));
    peer_is_ready();
    OK(rdma_get_request(listener, &id));
    struct ibv_mr *mr = rdma_reg_msgs(id, text, sizeof text);
    OK(rdma_post_recv(id, NULL, text, sizeof text, mr));
    OK(rdma_accept(id, NULL));
    expect_completion(rdma_get_recv_comp, id);
    OK(rdma_post_send(id, NULL, text, sizeof text, mr, 0));
    for (;;)
        pause();
}

TEST(a_uc_connection_carries_messages_both_ways)
{
    static char texts[2][UC_BYTES];
    struct peer server = start("uc_echo", "");
    struct rdma_cm_id *id = new_uc_endpoint(getenv("TEST_PEER"), 0);
    struct ibv_mr *mr = rdma_reg_msgs(id, texts, sizeof texts);
    CHECK_EQ(id->qp->qp_type, IBV_QPT_UC);
    for (unsigned i = 0; i < UC_BYTES; i++)
        texts[0][i] = (char)(i % 101);
    OK(rdma_post_recv(id, NULL, texts[1], UC_BYTES, mr));
    OK(rdma_connect(id, NULL));
    OK(rdma_post_send(id, NULL, texts[0], UC_BYTES, mr, 0));
    expect_completion(rdma_get_send_comp, id);
    expect_completion(rdma_get_recv_comp, id);
    CHECK_MEM(texts[1], texts[0], UC_BYTES);
    OK(rdma_dereg_mr(mr));
    rdma_destroy_ep(id);
    peer_stop(server);
}

/* The DREQ may reach the other process on our address. */
TEST(a_disconnection_does_not_overtake_data)
{
    struct rdma_cm_id *listener = listener_at(wildcard(PORT), RDMA_PS_TCP);
    struct peer other = peer_start_on_wire(getenv("TEST_OWN"), "server", "7001");
    struct peer client = start("client", "leave");
    struct rdma_cm_id *id = accept_client(listener);
    struct ibv_wc wc;
    expect(id, RDMA_CM_EVENT_DISCONNECTED, 0);
    CHECK_EQ(ibv_poll_cq(id->recv_cq, 1, &wc), 1);
    CHECK_EQ(wc.status, IBV_WC_SUCCESS);
    peer_stop(client);
    peer_stop(other);
}

TEST(the_fabrics_own_address_connects_as_before)
{
    connect_pair(listener_at(wildcard(PORT), RDMA_PS_TCP), address_of(getenv("TEST_OWN"), PORT));
}

/* libfabric offers its peers the first address whose binding gives a device. */
TEST(only_the_wires_address_has_the_device_and_loopback_still_connects)
{
    bool v4 = peer_at(PORT)->sa_family == AF_INET;
    const char *loopback = v4 ? "127.0.0.1" : "::1";
    FAILS_ERRNO(rdma_bind_addr(new_id(RDMA_PS_TCP), address_of(v4 ? "fd88::1" : "10.88.0.1", 0)),
                ENODEV);
    struct rdma_cm_id *listener = listener_at(address_of(loopback, PORT), RDMA_PS_TCP);
    CHECK(!listener->verbs);
    connect_pair(listener, address_of(loopback, PORT));
}

TEST(routes_and_sources_are_the_kernels)
{
    bool v4 = peer_at(PORT)->sa_family == AF_INET;
    struct rdma_cm_id *id = route_to(new_id(RDMA_PS_TCP), peer_at(PORT));
    CHECK_STR(text_of(rdma_get_local_addr(id)), getenv("TEST_OWN"));
    id = new_id(RDMA_PS_TCP);
    FAILS_ERRNO(rdma_bind_addr(id, peer_at(0)), ENODEV);
    FAILS_ERRNO(rdma_resolve_addr(id, NULL, address_of(v4 ? "10.89.0.1" : "fd89::1", PORT), 1000),
                ENETUNREACH);
    FAILS_ERRNO(rdma_resolve_addr(id, NULL, address_of(v4 ? "10.88.1.1" : "fd88:1::1", PORT), 1000),
                EHOSTUNREACH);
    FAILS_ERRNO(rdma_resolve_addr(new_id(RDMA_PS_TCP), NULL,
                                  address_of(v4 ? "fd88::2" : "10.88.0.2", PORT), 1000),
                ENETUNREACH);
    id = route_to(id, address_of(v4 ? "10.88.2.1" : "fd88:2::1", PORT));
    CHECK_EQ(id->route.path_rec->mtu, v4 ? IBV_MTU_512 : IBV_MTU_1024);
    FAILS_ERRNO(rdma_resolve_addr(new_id(RDMA_PS_TCP), address_of(v4 ? "127.0.0.1" : "::1", 0),
                                  peer_at(PORT), 1000),
                ENETUNREACH);
}

TEST(an_address_with_no_program_is_rejected_at_once)
{
    expect(connecting(RDMA_PS_TCP, PORT, ""), RDMA_CM_EVENT_REJECTED, 8);
    expect(connecting(RDMA_PS_UDP, PORT, ""), RDMA_CM_EVENT_UNREACHABLE, 1);
}

TEST(an_address_with_no_machine_is_unreachable)
{
    struct rdma_cm_id *id = route_to(new_id(RDMA_PS_TCP), address_of(getenv("TEST_NOBODY"), PORT));
    OK(rdma_connect(id, &(struct rdma_conn_param){0}));
    expect(id, RDMA_CM_EVENT_UNREACHABLE, -EHOSTUNREACH);
}
