/* rdma_cm under stock librdmacm, on host alpha of lab.yaml, with no faults. */
#include "cm_fixture.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <infiniband/ib.h>
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <string.h>
#include <unistd.h>

static const char payload[UINT8_MAX] = "hello";

static struct rdma_conn_param *with_data(uint8_t size)
{
    static struct rdma_conn_param param;
    param =
        (struct rdma_conn_param){.private_data = payload, .private_data_len = size, .qp_num = 77};
    return &param;
}

static struct sockaddr *gid_address(const char *text, unsigned port)
{
    static struct sockaddr_ib address;
    address = (struct sockaddr_ib){.sib_family = AF_IB,
                                   .sib_pkey = 0xffff,
                                   .sib_sid = htobe64(RDMA_IB_IP_PS_TCP | port),
                                   .sib_sid_mask = UINT64_MAX};
    CHECK_EQ(inet_pton(AF_INET6, text, &address.sib_addr), 1);
    return (struct sockaddr *)&address;
}

static void expect_gid(const union ibv_gid *gid, const char *expected)
{
    char text[INET6_ADDRSTRLEN];
    CHECK_STR(inet_ntop(AF_INET6, gid, text, sizeof text), expected);
}

static const char *device_at(const char *address)
{
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    if (rdma_bind_addr(id, address_of(address, 0)))
        return strerrorname_np(errno);
    CHECK(rdma_get_src_port(id) != 0);
    return id->verbs ? id->verbs->device->name : "none";
}

TEST(binding_finds_the_device_of_an_address)
{
    CHECK_STR(device_at("10.1.0.1"), "hca0");
    CHECK_STR(device_at("fd01::1"), "hca0");
    CHECK_STR(device_at("10.2.0.1"), "roce0");
    CHECK_STR(device_at("10.4.0.1"), "rnic0");
    CHECK_STR(device_at("0.0.0.0"), "none");
    CHECK_STR(device_at("127.0.0.1"), "none");
    CHECK_STR(device_at("10.9.0.1"), "ENODEV");
    CHECK_STR(device_at("10.1.0.2"), "EADDRNOTAVAIL");
    CHECK_STR(device_at("fe80::a"), "EINVAL");
}

TEST(a_port_number_has_one_owner_in_each_port_space)
{
    struct rdma_cm_id *owner = listener_at(address_of("10.1.0.1", PORT), RDMA_PS_TCP);
    struct rdma_cm_id *rival = new_id(RDMA_PS_TCP);
    FAILS_ERRNO(rdma_bind_addr(rival, address_of("10.1.0.1", PORT)), EADDRINUSE);
    FAILS_ERRNO(rdma_bind_addr(rival, address_of("0.0.0.0", PORT)), EADDRNOTAVAIL);
    listener_at(address_of("10.2.0.1", PORT), RDMA_PS_TCP);
    listener_at(address_of("10.1.0.1", PORT), RDMA_PS_UDP);
    listener_at(address_of("10.1.0.1", PORT), RDMA_PS_IPOIB);
    listener_at(address_of("10.1.0.1", PORT), RDMA_PS_IB);
    destroy_id(owner);
    OK(rdma_bind_addr(rival, address_of("10.1.0.1", PORT)));
}

TEST(a_reusable_port_number_is_shared_until_one_listens)
{
    struct rdma_cm_id *ids[] = {new_id(RDMA_PS_TCP), new_id(RDMA_PS_TCP)};
    for (int i = 0; i < 2; i++) {
        OK(rdma_set_option(ids[i], RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &(int){1},
                           sizeof(int)));
        OK(rdma_bind_addr(ids[i], address_of("10.1.0.1", PORT)));
    }
    FAILS_ERRNO(rdma_listen(ids[0], 0), EADDRINUSE);
    destroy_id(ids[1]);
    OK(rdma_listen(ids[0], 0));
}

TEST(iwarp_shares_its_port_numbers_with_tcp)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    OK(bind(fd, address_of("0.0.0.0", PORT), sizeof(struct sockaddr_in)) || listen(fd, 1) ? -1 : 0);
    OK(rdma_bind_addr(id, address_of("10.4.0.1", PORT)));
    FAILS_ERRNO(rdma_listen(id, 0), EADDRINUSE);
    close(fd);
    OK(rdma_listen(id, 0));
}

TEST(a_route_has_the_path_record_of_its_network)
{
    const struct ibv_sa_path_rec *path =
        route_to(new_id(RDMA_PS_TCP), address_of("fd01::2", PORT))->route.path_rec;
    expect_gid(&path->sgid, "fe80::2:c903:0:a1");
    expect_gid(&path->dgid, "fe80::2:c903:0:b1");
    CHECK_EQ(path->sl, 5);
    CHECK_EQ(path->mtu, IBV_MTU_2048);

    path = route_to(new_id(RDMA_PS_TCP), address_of("10.3.0.2", PORT))->route.path_rec;
    expect_gid(&path->sgid, "::ffff:10.2.0.1");
    expect_gid(&path->dgid, "::ffff:10.3.0.2");
    CHECK_EQ(path->mtu, IBV_MTU_4096); /* RoCE does not ask the peer */

    path = route_to(new_id(RDMA_PS_TCP), address_of("10.5.0.1", PORT))->route.path_rec;
    CHECK_EQ(be16toh(path->pkey), 0x8005);
}

TEST(what_cannot_be_resolved_is_an_event)
{
    static const struct {
        const char *address;
        int error;
    } cases[] = {{"10.9.0.2", ENODEV}, {"10.1.0.99", EHOSTUNREACH}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
        OK(rdma_resolve_addr(id, NULL, address_of(cases[i].address, PORT), 1000));
        expect(id, RDMA_CM_EVENT_ADDR_ERROR, -cases[i].error);
    }
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    OK(rdma_resolve_addr(id, NULL, gid_address("fe80::99", PORT), 1000));
    expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    FAILS_ERRNO(rdma_connect(id, with_data(0)), EINVAL);
    OK(rdma_resolve_route(id, 1000));
    expect(id, RDMA_CM_EVENT_ROUTE_ERROR, -EINVAL);
}

TEST(what_needs_no_network_to_refuse_is_refused_at_once)
{
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    FAILS_ERRNO(rdma_resolve_addr(id, NULL, address_of("10.77.0.1", PORT), 1000), ENETUNREACH);
    CHECK(!has_event(id));

    fault("port-down hca0:1"); /* so that loopback takes the RoCE port */
    OK(rdma_resolve_addr(id, NULL, address_of("127.0.0.1", PORT), 1000));
    expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    FAILS_ERRNO(rdma_resolve_route(id, 1000), ENODEV);
}

TEST(private_data_is_limited_and_padded)
{
    struct rdma_cm_id *listener = listener_at(address_of("::", PORT), RDMA_PS_TCP);
    struct rdma_cm_id *client = route_to(new_id(RDMA_PS_TCP), address_of("10.1.0.1", PORT));
    FAILS_ERRNO(rdma_connect(client, with_data(57)), EINVAL);
    struct rdma_conn_param *param = with_data(3);
    param->initiator_depth = 4;
    OK(rdma_connect(client, param));
    struct event event = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    CHECK_EQ(event.cm.param.conn.private_data_len, 56);
    CHECK_STR((char *)event.data, "hel");
    CHECK_EQ(event.cm.param.conn.responder_resources, 4);
    CHECK_EQ(event.cm.param.conn.qp_num, 77);
    CHECK_STR(text_of(rdma_get_local_addr(event.cm.id)), "10.1.0.1");

    struct rdma_cm_id *server = event.cm.id;
    OK(rdma_accept(server, with_data(5)));
    CHECK_EQ(expect(client, RDMA_CM_EVENT_CONNECT_RESPONSE, 0).cm.param.conn.private_data_len, 196);
    CHECK(!has_event(server));
    OK(rdma_notify(server, IBV_EVENT_COMM_EST));
    expect(server, RDMA_CM_EVENT_ESTABLISHED, 0);
    FAILS_ERRNO(rdma_notify(server, IBV_EVENT_COMM_EST), EISCONN);
}

TEST(a_gid_is_an_address)
{
    struct rdma_cm_id *listener = listener_at(gid_address("::", PORT), RDMA_PS_TCP);
    struct rdma_cm_id *client =
        route_to(new_id(RDMA_PS_TCP), gid_address("fe80::2:c903:0:a1", PORT));
    FAILS_ERRNO(rdma_connect(client, with_data(93)), EINVAL);
    OK(rdma_connect(client, with_data(92)));
    struct event event = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    CHECK_EQ(event.cm.param.conn.private_data_len, 92);
    CHECK_MEM(event.data, "\0ello", 5);
}

TEST(rejections_have_their_links_codes)
{
    static const struct {
        const char *address;
        int unheard, refused, size;
    } links[] = {{"10.1.0.1", 8, 28, 148},
                 {"10.2.0.1", 8, 28, 148},
                 {"10.4.0.1", -ECONNREFUSED, -ECONNREFUSED, 5}};
    for (size_t i = 0; i < sizeof links / sizeof *links; i++) {
        struct rdma_cm_id *clients[3];
        for (int j = 0; j < 3; j++)
            clients[j] = route_to(new_id(RDMA_PS_TCP), address_of(links[i].address, PORT));
        OK(rdma_connect(clients[0], with_data(0)));
        expect(clients[0], RDMA_CM_EVENT_REJECTED, links[i].unheard);

        struct rdma_cm_id *listener = listener_at(address_of(links[i].address, PORT), RDMA_PS_TCP);
        OK(rdma_connect(clients[1], with_data(0)));
        OK(rdma_reject(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id, payload, 5));
        struct event event = expect(clients[1], RDMA_CM_EVENT_REJECTED, links[i].refused);
        CHECK_EQ(event.cm.param.conn.private_data_len, links[i].size);
        CHECK_STR((char *)event.data, "hello");

        OK(rdma_connect(clients[2], with_data(0)));
        destroy_id(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id);
        expect(clients[2], RDMA_CM_EVENT_REJECTED, links[i].refused);
    }
}

TEST(accepting_a_request_that_was_given_up_ends_in_rejection)
{
    struct rdma_cm_id *listener = listener_at(address_of("10.1.0.1", PORT), RDMA_PS_TCP);
    struct rdma_cm_id *client = route_to(new_id(RDMA_PS_TCP), address_of("10.1.0.1", PORT));
    OK(rdma_connect(client, with_data(0)));
    destroy_id(client);
    OK(rdma_accept(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id, with_data(0)));
    expect(listener, RDMA_CM_EVENT_REJECTED, 4);
}

TEST(both_sides_disconnect_and_then_leave_timewait)
{
    struct rdma_cm_id *listener = listener_at(address_of("0.0.0.0", PORT), RDMA_PS_TCP);
    struct pair pair = connect_pair(listener, address_of("10.2.0.1", PORT));
    OK(rdma_disconnect(pair.client));
    expect(pair.server, RDMA_CM_EVENT_DISCONNECTED, 0);
    CHECK(!has_event(pair.client));
    OK(rdma_disconnect(pair.server));
    expect(pair.client, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(pair.client, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
    expect(pair.server, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
}

TEST(a_message_that_is_never_polled_only_delays_the_disconnection)
{
    struct rdma_cm_id *listener = listener_at(address_of("10.1.0.1", PORT), RDMA_PS_TCP);
    struct pair pair = connect_pair(listener, address_of("10.1.0.1", PORT));
    struct ibv_wc wc;
    OK(rdma_post_recvv(pair.server, NULL, NULL, 0));
    OK(rdma_post_sendv(pair.client, NULL, NULL, 0, IBV_SEND_SIGNALED));
    CHECK_EQ(rdma_get_send_comp(pair.client, &wc), 1);
    OK(rdma_disconnect(pair.client));
    expect(pair.server, RDMA_CM_EVENT_DISCONNECTED, 0);
    CHECK_EQ(ibv_poll_cq(pair.server->recv_cq, 1, &wc), 1);
    CHECK_EQ(wc.status, IBV_WC_SUCCESS);
}

TEST(on_iwarp_a_failed_queue_pair_ends_the_connection)
{
    struct rdma_cm_id *listener = listener_at(address_of("10.4.0.1", PORT), RDMA_PS_TCP);
    struct pair pair = connect_pair(listener, address_of("10.4.0.1", PORT));
    CHECK_EQ(ibv_modify_qp(pair.server->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR},
                           IBV_QP_STATE),
             0);
    expect(pair.client, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(pair.server, RDMA_CM_EVENT_DISCONNECTED, 0);
}

TEST(a_datagram_service_is_looked_up)
{
    struct rdma_cm_id *client = route_to(new_id(RDMA_PS_UDP), address_of("10.1.0.1", PORT));
    OK(rdma_connect(client, with_data(180)));
    expect(client, RDMA_CM_EVENT_UNREACHABLE, 1);

    struct rdma_cm_id *listener = listener_at(address_of("10.1.0.1", PORT), RDMA_PS_UDP);
    client = route_to(new_id(RDMA_PS_UDP), address_of("10.1.0.1", PORT));
    FAILS_ERRNO(rdma_connect(client, with_data(181)), EINVAL);
    OK(rdma_connect(client, with_data(5)));
    OK(rdma_accept(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id, with_data(5)));
    struct rdma_ud_param found = expect(client, RDMA_CM_EVENT_ESTABLISHED, 0).cm.param.ud;
    CHECK_EQ(found.private_data_len, 136);
    CHECK_EQ(found.qp_num, 77);
    CHECK_EQ(found.qkey, RDMA_UDP_QKEY);
    CHECK_EQ(found.ah_attr.sl, 5);
}

TEST(groups_map_to_mgids)
{
    static const struct {
        enum rdma_port_space space;
        const char *local, *group, *mgid;
    } cases[] = {
        {RDMA_PS_UDP, "10.1.0.1", "239.1.2.3", "ff12:4001:ffff::f01:203"},
        {RDMA_PS_IPOIB, "10.5.0.1", "239.1.2.3", "ff12:401b:8005::f01:203"},
        {RDMA_PS_UDP, "fd01::1", "ff05::7", "ff12:6001:ffff::7"},
        {RDMA_PS_UDP, "10.2.0.1", "239.1.2.3", "::ffff:239.1.2.3"},
    };
    struct rdma_cm_id *id = NULL;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        id = new_id(cases[i].space);
        OK(rdma_bind_addr(id, address_of(cases[i].local, 0)));
        add_queue_pair(id);
        OK(rdma_join_multicast(id, address_of(cases[i].group, 0), NULL));
        struct rdma_ud_param group = expect(id, RDMA_CM_EVENT_MULTICAST_JOIN, 0).cm.param.ud;
        expect_gid(&group.ah_attr.grh.dgid, cases[i].mgid);
        CHECK_EQ(group.qp_num, 0xffffff);
        OK(rdma_leave_multicast(id, address_of(cases[i].group, 0)));
    }
    FAILS_ERRNO(rdma_join_multicast(id, address_of("ff05::7", 0), NULL), EOPNOTSUPP);
}

TEST(events_follow_an_id_to_another_channel)
{
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    struct rdma_event_channel *old = id->channel;
    struct rdma_cm_event *event;
    OK(rdma_resolve_addr(id, NULL, address_of("10.1.0.2", PORT), 1000));
    OK(rdma_migrate_id(id, new_channel()));
    OK(fcntl(old->fd, F_SETFL, O_NONBLOCK));
    FAILS_ERRNO(rdma_get_cm_event(old, &event), EAGAIN);
    expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    CHECK(!has_event(id));
}

TEST(options_reach_the_queue_pair)
{
    struct rdma_cm_id *listener = listener_at(address_of("10.2.0.1", PORT), RDMA_PS_TCP);
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    struct ibv_qp_attr attr;
    OK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){0x68}, 1));
    OK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){9}, 1));
    FAILS_ERRNO(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(int){0}, sizeof(int)),
                EINVAL);
    FAILS_ERRNO(rdma_set_option(id, RDMA_OPTION_ID, 99, &(int){0}, sizeof(int)), ENOSYS);
    FAILS_ERRNO(rdma_set_option(new_id(RDMA_PS_UDP), RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
                                &(uint8_t){9}, 1),
                EINVAL);
    add_queue_pair(route_to(id, address_of("10.2.0.1", PORT)));
    OK(rdma_connect(id, NULL));
    struct rdma_cm_id *server = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id;
    add_queue_pair(server);
    OK(rdma_accept(server, NULL));
    expect(id, RDMA_CM_EVENT_ESTABLISHED, 0);
    OK(ibv_query_qp(id->qp, &attr, IBV_QP_TIMEOUT | IBV_QP_AV, &(struct ibv_qp_init_attr){0}));
    CHECK_EQ(attr.timeout, 9);
    CHECK_EQ(attr.ah_attr.grh.traffic_class, 0x68);
}

/* The accepting end's attributes, if the options are set before or after the route is resolved. */
static struct ibv_qp_attr accepted_with_options(const char *address, uint16_t port, bool in_time)
{
    struct rdma_cm_id *listener = listener_at(address_of(address, port), RDMA_PS_TCP);
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    struct ibv_qp_attr attr;
    if (!in_time)
        route_to(id, address_of(address, port));
    OK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){0x68}, 1));
    OK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){9}, 1));
    if (in_time)
        route_to(id, address_of(address, port));
    add_queue_pair(id);
    OK(rdma_connect(id, NULL));
    struct rdma_cm_id *server = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id;
    add_queue_pair(server);
    OK(rdma_accept(server, NULL));
    OK(ibv_query_qp(server->qp, &attr, IBV_QP_TIMEOUT | IBV_QP_AV, &(struct ibv_qp_init_attr){0}));
    return attr;
}

TEST(options_reach_the_peer_only_on_roce_and_through_the_route)
{
    struct ibv_qp_attr attr = accepted_with_options("10.2.0.1", PORT, true);
    CHECK_EQ(attr.timeout, 9);
    CHECK_EQ(attr.ah_attr.grh.traffic_class, 0x68);
    attr = accepted_with_options("10.2.0.1", PORT + 1, false);
    CHECK_EQ(attr.timeout, 17);
    CHECK_EQ(attr.ah_attr.grh.traffic_class, 0);
    CHECK_EQ(accepted_with_options("10.1.0.1", PORT, true).timeout, 17);
}

TEST(a_call_out_of_turn_is_refused_and_does_no_harm)
{
    struct sockaddr *address = address_of("10.1.0.1", PORT);
    struct rdma_cm_id *listener = listener_at(address, RDMA_PS_TCP), *id = new_id(RDMA_PS_TCP);
    FAILS_ERRNO(rdma_resolve_route(listener, 1000), EINVAL);
    FAILS_ERRNO(rdma_reject(id, NULL, 0), EINVAL);
    FAILS_ERRNO(rdma_establish(id), EINVAL);
    FAILS_ERRNO(rdma_notify(id, IBV_EVENT_COMM_EST), EINVAL);
    FAILS_ERRNO(rdma_resolve_addr(listener, NULL, address, 1000), EINVAL);
    route_to(id, address);
    FAILS_ERRNO(rdma_bind_addr(id, address_of("10.1.0.1", 0)), EINVAL);
    FAILS_ERRNO(rdma_listen(id, 1), EINVAL);
    FAILS_ERRNO(rdma_disconnect(id), EINVAL);
    OK(rdma_connect(id, &(struct rdma_conn_param){0}));
    expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
}

TEST(destroying_a_listener_rejects_the_requests_that_it_has_not_seen)
{
    struct sockaddr *address = address_of("10.1.0.1", PORT);
    struct rdma_cm_id *listener = listener_at(address, RDMA_PS_TCP);
    struct rdma_cm_id *id = route_to(new_id(RDMA_PS_TCP), address);
    OK(rdma_connect(id, &(struct rdma_conn_param){0}));
    CHECK_EQ(poll(&(struct pollfd){listener->channel->fd, POLLIN, 0}, 1, 60000), 1);
    destroy_id(listener);
    expect(id, RDMA_CM_EVENT_REJECTED, 28);
}

TEST(a_channel_that_dup2_replaces_gives_up_its_number_and_its_ports)
{
    struct sockaddr *address = address_of("10.1.0.1", PORT);
    int ends[2];
    char byte;
    static struct rdma_cm_id *abandoned; /* librdmacm cannot free it without the channel */
    struct rdma_event_channel *channel = new_channel();
    OK(rdma_create_id(channel, &abandoned, NULL, RDMA_PS_TCP));
    OK(rdma_bind_addr(abandoned, address));
    OK(pipe(ends));
    OK(dup2(ends[1], channel->fd));
    CHECK_EQ(write(channel->fd, "x", 1), 1);
    CHECK_EQ(read(ends[0], &byte, 1), 1);
    OK(rdma_bind_addr(new_id(RDMA_PS_TCP), address));
    close(ends[0]);
    close(ends[1]);
}
