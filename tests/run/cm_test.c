/* rdma_cm under stock librdmacm, on host alpha of lab.yaml, while nothing goes wrong around it. */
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
    assert_int_equal(inet_pton(AF_INET6, text, &address.sib_addr), 1);
    return (struct sockaddr *)&address;
}

static void assert_gid(const union ibv_gid *gid, const char *expected)
{
    char text[INET6_ADDRSTRLEN];
    assert_string_equal(inet_ntop(AF_INET6, gid, text, sizeof text), expected);
}

static const char *device_at(const char *address)
{
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    if (rdma_bind_addr(id, address_of(address, 0)))
        return strerrorname_np(errno);
    assert_int_not_equal(rdma_get_src_port(id), 0);
    return id->verbs ? id->verbs->device->name : "none";
}

static void binding_finds_the_device_of_an_address(void **state)
{
    (void)state;
    assert_string_equal(device_at("10.1.0.1"), "hca0");
    assert_string_equal(device_at("fd01::1"), "hca0");
    assert_string_equal(device_at("10.2.0.1"), "roce0");
    assert_string_equal(device_at("10.4.0.1"), "rnic0");
    assert_string_equal(device_at("0.0.0.0"), "none");
    assert_string_equal(device_at("127.0.0.1"), "none");
    assert_string_equal(device_at("10.9.0.1"), "ENODEV");
    assert_string_equal(device_at("10.1.0.2"), "EADDRNOTAVAIL");
    assert_string_equal(device_at("fe80::a"), "EINVAL");
}

static void a_port_number_has_one_owner_in_each_port_space(void **state)
{
    (void)state;
    struct rdma_cm_id *owner = listener_at(address_of("10.1.0.1", PORT), RDMA_PS_TCP);
    struct rdma_cm_id *rival = new_id(RDMA_PS_TCP);
    assert_fails(rdma_bind_addr(rival, address_of("10.1.0.1", PORT)), EADDRINUSE);
    assert_fails(rdma_bind_addr(rival, address_of("0.0.0.0", PORT)), EADDRNOTAVAIL);
    listener_at(address_of("10.2.0.1", PORT), RDMA_PS_TCP);
    listener_at(address_of("10.1.0.1", PORT), RDMA_PS_UDP);
    listener_at(address_of("10.1.0.1", PORT), RDMA_PS_IPOIB);
    listener_at(address_of("10.1.0.1", PORT), RDMA_PS_IB);
    destroy_id(owner);
    assert_works(rdma_bind_addr(rival, address_of("10.1.0.1", PORT)));
}

static void a_reusable_port_number_is_shared_until_one_listens(void **state)
{
    (void)state;
    struct rdma_cm_id *ids[] = {new_id(RDMA_PS_TCP), new_id(RDMA_PS_TCP)};
    for (int i = 0; i < 2; i++) {
        assert_works(rdma_set_option(ids[i], RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &(int){1},
                                     sizeof(int)));
        assert_works(rdma_bind_addr(ids[i], address_of("10.1.0.1", PORT)));
    }
    assert_fails(rdma_listen(ids[0], 0), EADDRINUSE);
    destroy_id(ids[1]);
    assert_works(rdma_listen(ids[0], 0));
}

static void iwarp_shares_its_port_numbers_with_tcp(void **state)
{
    (void)state;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    assert_works(bind(fd, address_of("0.0.0.0", PORT), sizeof(struct sockaddr_in)) || listen(fd, 1)
                     ? -1
                     : 0);
    assert_works(rdma_bind_addr(id, address_of("10.4.0.1", PORT)));
    assert_fails(rdma_listen(id, 0), EADDRINUSE);
    close(fd);
    assert_works(rdma_listen(id, 0));
}

static void a_route_has_the_path_record_of_its_network(void **state)
{
    (void)state;
    const struct ibv_sa_path_rec *path =
        route_to(new_id(RDMA_PS_TCP), address_of("fd01::2", PORT))->route.path_rec;
    assert_gid(&path->sgid, "fe80::2:c903:0:a1");
    assert_gid(&path->dgid, "fe80::2:c903:0:b1");
    assert_int_equal(path->sl, 5);
    assert_int_equal(path->mtu, IBV_MTU_2048);

    path = route_to(new_id(RDMA_PS_TCP), address_of("10.3.0.2", PORT))->route.path_rec;
    assert_gid(&path->sgid, "::ffff:10.2.0.1");
    assert_gid(&path->dgid, "::ffff:10.3.0.2");
    assert_int_equal(path->mtu, IBV_MTU_4096); /* RoCE does not ask the peer */

    path = route_to(new_id(RDMA_PS_TCP), address_of("10.5.0.1", PORT))->route.path_rec;
    assert_int_equal(be16toh(path->pkey), 0x8005);
}

static void what_cannot_be_resolved_is_an_event(void **state)
{
    (void)state;
    static const struct {
        const char *address;
        int error;
    } cases[] = {{"10.9.0.2", ENODEV}, {"10.1.0.99", EHOSTUNREACH}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
        assert_works(rdma_resolve_addr(id, NULL, address_of(cases[i].address, PORT), 1000));
        expect(id, RDMA_CM_EVENT_ADDR_ERROR, -cases[i].error);
    }
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    assert_works(rdma_resolve_addr(id, NULL, gid_address("fe80::99", PORT), 1000));
    expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_fails(rdma_connect(id, with_data(0)), EINVAL);
    assert_works(rdma_resolve_route(id, 1000));
    expect(id, RDMA_CM_EVENT_ROUTE_ERROR, -EINVAL);
}

static void what_needs_no_network_to_refuse_is_refused_at_once(void **state)
{
    (void)state;
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    assert_fails(rdma_resolve_addr(id, NULL, address_of("10.77.0.1", PORT), 1000), ENETUNREACH);
    assert_false(has_event(id));

    fault("port-down hca0:1"); /* so that loopback takes the RoCE port */
    assert_works(rdma_resolve_addr(id, NULL, address_of("127.0.0.1", PORT), 1000));
    expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_fails(rdma_resolve_route(id, 1000), ENODEV);
}

static void private_data_is_limited_and_padded(void **state)
{
    (void)state;
    struct rdma_cm_id *listener = listener_at(address_of("::", PORT), RDMA_PS_TCP);
    struct rdma_cm_id *client = route_to(new_id(RDMA_PS_TCP), address_of("10.1.0.1", PORT));
    assert_fails(rdma_connect(client, with_data(57)), EINVAL);
    struct rdma_conn_param *param = with_data(3);
    param->initiator_depth = 4;
    assert_works(rdma_connect(client, param));
    struct event event = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    assert_int_equal(event.cm.param.conn.private_data_len, 56);
    assert_string_equal((char *)event.data, "hel");
    assert_int_equal(event.cm.param.conn.responder_resources, 4);
    assert_int_equal(event.cm.param.conn.qp_num, 77);
    assert_string_equal(text_of(rdma_get_local_addr(event.cm.id)), "10.1.0.1");

    struct rdma_cm_id *server = event.cm.id;
    assert_works(rdma_accept(server, with_data(5)));
    assert_int_equal(
        expect(client, RDMA_CM_EVENT_CONNECT_RESPONSE, 0).cm.param.conn.private_data_len, 196);
    assert_false(has_event(server));
    assert_works(rdma_notify(server, IBV_EVENT_COMM_EST));
    expect(server, RDMA_CM_EVENT_ESTABLISHED, 0);
    assert_fails(rdma_notify(server, IBV_EVENT_COMM_EST), EISCONN);
}

static void a_gid_is_an_address(void **state)
{
    (void)state;
    struct rdma_cm_id *listener = listener_at(gid_address("::", PORT), RDMA_PS_TCP);
    struct rdma_cm_id *client =
        route_to(new_id(RDMA_PS_TCP), gid_address("fe80::2:c903:0:a1", PORT));
    assert_fails(rdma_connect(client, with_data(93)), EINVAL);
    assert_works(rdma_connect(client, with_data(92)));
    struct event event = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    assert_int_equal(event.cm.param.conn.private_data_len, 92);
    assert_memory_equal(event.data, "\0ello", 5);
}

static void rejections_have_their_links_codes(void **state)
{
    (void)state;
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
        assert_works(rdma_connect(clients[0], with_data(0)));
        expect(clients[0], RDMA_CM_EVENT_REJECTED, links[i].unheard);

        struct rdma_cm_id *listener = listener_at(address_of(links[i].address, PORT), RDMA_PS_TCP);
        assert_works(rdma_connect(clients[1], with_data(0)));
        assert_works(
            rdma_reject(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id, payload, 5));
        struct event event = expect(clients[1], RDMA_CM_EVENT_REJECTED, links[i].refused);
        assert_int_equal(event.cm.param.conn.private_data_len, links[i].size);
        assert_string_equal((char *)event.data, "hello");

        assert_works(rdma_connect(clients[2], with_data(0)));
        destroy_id(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id);
        expect(clients[2], RDMA_CM_EVENT_REJECTED, links[i].refused);
    }
}

static void accepting_a_request_that_was_given_up_ends_in_rejection(void **state)
{
    (void)state;
    struct rdma_cm_id *listener = listener_at(address_of("10.1.0.1", PORT), RDMA_PS_TCP);
    struct rdma_cm_id *client = route_to(new_id(RDMA_PS_TCP), address_of("10.1.0.1", PORT));
    assert_works(rdma_connect(client, with_data(0)));
    destroy_id(client);
    assert_works(
        rdma_accept(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id, with_data(0)));
    expect(listener, RDMA_CM_EVENT_REJECTED, 4);
}

static void both_sides_disconnect_and_then_leave_timewait(void **state)
{
    (void)state;
    struct rdma_cm_id *listener = listener_at(address_of("0.0.0.0", PORT), RDMA_PS_TCP);
    struct pair pair = connect_pair(listener, address_of("10.2.0.1", PORT));
    assert_works(rdma_disconnect(pair.client));
    expect(pair.server, RDMA_CM_EVENT_DISCONNECTED, 0);
    assert_false(has_event(pair.client));
    assert_works(rdma_disconnect(pair.server));
    expect(pair.client, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(pair.client, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
    expect(pair.server, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
}

static void a_message_that_is_never_polled_only_delays_the_disconnection(void **state)
{
    (void)state;
    struct rdma_cm_id *listener = listener_at(address_of("10.1.0.1", PORT), RDMA_PS_TCP);
    struct pair pair = connect_pair(listener, address_of("10.1.0.1", PORT));
    struct ibv_wc wc;
    assert_works(rdma_post_recvv(pair.server, NULL, NULL, 0));
    assert_works(rdma_post_sendv(pair.client, NULL, NULL, 0, IBV_SEND_SIGNALED));
    assert_int_equal(rdma_get_send_comp(pair.client, &wc), 1);
    assert_works(rdma_disconnect(pair.client));
    expect(pair.server, RDMA_CM_EVENT_DISCONNECTED, 0);
    assert_int_equal(ibv_poll_cq(pair.server->recv_cq, 1, &wc), 1);
    assert_int_equal(wc.status, IBV_WC_SUCCESS);
}

static void on_iwarp_a_failed_queue_pair_ends_the_connection(void **state)
{
    (void)state;
    struct rdma_cm_id *listener = listener_at(address_of("10.4.0.1", PORT), RDMA_PS_TCP);
    struct pair pair = connect_pair(listener, address_of("10.4.0.1", PORT));
    assert_int_equal(ibv_modify_qp(pair.server->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR},
                                   IBV_QP_STATE),
                     0);
    expect(pair.client, RDMA_CM_EVENT_DISCONNECTED, 0);
    expect(pair.server, RDMA_CM_EVENT_DISCONNECTED, 0);
}

static void a_datagram_service_is_looked_up(void **state)
{
    (void)state;
    struct rdma_cm_id *client = route_to(new_id(RDMA_PS_UDP), address_of("10.1.0.1", PORT));
    assert_works(rdma_connect(client, with_data(180)));
    expect(client, RDMA_CM_EVENT_UNREACHABLE, 1);

    struct rdma_cm_id *listener = listener_at(address_of("10.1.0.1", PORT), RDMA_PS_UDP);
    client = route_to(new_id(RDMA_PS_UDP), address_of("10.1.0.1", PORT));
    assert_fails(rdma_connect(client, with_data(181)), EINVAL);
    assert_works(rdma_connect(client, with_data(5)));
    assert_works(
        rdma_accept(expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id, with_data(5)));
    struct rdma_ud_param found = expect(client, RDMA_CM_EVENT_ESTABLISHED, 0).cm.param.ud;
    assert_int_equal(found.private_data_len, 136);
    assert_int_equal(found.qp_num, 77);
    assert_int_equal(found.qkey, RDMA_UDP_QKEY);
    assert_int_equal(found.ah_attr.sl, 5);
}

static void groups_map_to_mgids(void **state)
{
    (void)state;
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
        assert_works(rdma_bind_addr(id, address_of(cases[i].local, 0)));
        add_queue_pair(id);
        assert_works(rdma_join_multicast(id, address_of(cases[i].group, 0), NULL));
        struct rdma_ud_param group = expect(id, RDMA_CM_EVENT_MULTICAST_JOIN, 0).cm.param.ud;
        assert_gid(&group.ah_attr.grh.dgid, cases[i].mgid);
        assert_int_equal(group.qp_num, 0xffffff);
        assert_works(rdma_leave_multicast(id, address_of(cases[i].group, 0)));
    }
    assert_fails(rdma_join_multicast(id, address_of("ff05::7", 0), NULL), EOPNOTSUPP);
}

static void events_follow_an_id_to_another_channel(void **state)
{
    (void)state;
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    struct rdma_event_channel *old = id->channel;
    struct rdma_cm_event *event;
    assert_works(rdma_resolve_addr(id, NULL, address_of("10.1.0.2", PORT), 1000));
    assert_works(rdma_migrate_id(id, new_channel()));
    assert_works(fcntl(old->fd, F_SETFL, O_NONBLOCK));
    assert_fails(rdma_get_cm_event(old, &event), EAGAIN);
    expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_false(has_event(id));
}

static void options_reach_the_queue_pair(void **state)
{
    (void)state;
    struct rdma_cm_id *listener = listener_at(address_of("10.2.0.1", PORT), RDMA_PS_TCP);
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    struct ibv_qp_attr attr;
    assert_works(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){0x68}, 1));
    assert_works(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){9}, 1));
    assert_fails(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(int){0}, sizeof(int)),
                 EINVAL);
    assert_fails(rdma_set_option(id, RDMA_OPTION_ID, 99, &(int){0}, sizeof(int)), ENOSYS);
    assert_fails(rdma_set_option(new_id(RDMA_PS_UDP), RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
                                 &(uint8_t){9}, 1),
                 EINVAL);
    add_queue_pair(route_to(id, address_of("10.2.0.1", PORT)));
    assert_works(rdma_connect(id, NULL));
    struct rdma_cm_id *server = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id;
    add_queue_pair(server);
    assert_works(rdma_accept(server, NULL));
    expect(id, RDMA_CM_EVENT_ESTABLISHED, 0);
    assert_works(
        ibv_query_qp(id->qp, &attr, IBV_QP_TIMEOUT | IBV_QP_AV, &(struct ibv_qp_init_attr){0}));
    assert_int_equal(attr.timeout, 9);
    assert_int_equal(attr.ah_attr.grh.traffic_class, 0x68);
}

static void a_call_out_of_turn_is_refused_and_does_no_harm(void **state)
{
    (void)state;
    struct sockaddr *address = address_of("10.1.0.1", PORT);
    struct rdma_cm_id *listener = listener_at(address, RDMA_PS_TCP), *id = new_id(RDMA_PS_TCP);
    assert_fails(rdma_resolve_route(listener, 1000), EINVAL);
    assert_fails(rdma_reject(id, NULL, 0), EINVAL);
    assert_fails(rdma_establish(id), EINVAL);
    assert_fails(rdma_notify(id, IBV_EVENT_COMM_EST), EINVAL);
    assert_fails(rdma_resolve_addr(listener, NULL, address, 1000), EINVAL);
    route_to(id, address);
    assert_fails(rdma_bind_addr(id, address_of("10.1.0.1", 0)), EINVAL);
    assert_fails(rdma_listen(id, 1), EINVAL);
    assert_fails(rdma_disconnect(id), EINVAL);
    assert_works(rdma_connect(id, &(struct rdma_conn_param){0}));
    expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
}

static void destroying_a_listener_rejects_the_requests_that_it_has_not_seen(void **state)
{
    (void)state;
    struct sockaddr *address = address_of("10.1.0.1", PORT);
    struct rdma_cm_id *listener = listener_at(address, RDMA_PS_TCP);
    struct rdma_cm_id *id = route_to(new_id(RDMA_PS_TCP), address);
    assert_works(rdma_connect(id, &(struct rdma_conn_param){0}));
    assert_int_equal(poll(&(struct pollfd){listener->channel->fd, POLLIN, 0}, 1, 60000), 1);
    destroy_id(listener);
    expect(id, RDMA_CM_EVENT_REJECTED, 28);
}

static void a_channel_that_dup2_replaces_gives_up_its_number_and_its_ports(void **state)
{
    (void)state;
    struct sockaddr *address = address_of("10.1.0.1", PORT);
    int ends[2];
    char byte;
    static struct rdma_cm_id *abandoned; /* librdmacm cannot free it without the channel */
    struct rdma_event_channel *channel = new_channel();
    assert_works(rdma_create_id(channel, &abandoned, NULL, RDMA_PS_TCP));
    assert_works(rdma_bind_addr(abandoned, address));
    assert_works(pipe(ends));
    assert_works(dup2(ends[1], channel->fd));
    assert_int_equal(write(channel->fd, "x", 1), 1);
    assert_int_equal(read(ends[0], &byte, 1), 1);
    assert_works(rdma_bind_addr(new_id(RDMA_PS_TCP), address));
    close(ends[0]);
    close(ends[1]);
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        cm_test(binding_finds_the_device_of_an_address),
        cm_test(a_port_number_has_one_owner_in_each_port_space),
        cm_test(a_reusable_port_number_is_shared_until_one_listens),
        cm_test(iwarp_shares_its_port_numbers_with_tcp),
        cm_test(a_route_has_the_path_record_of_its_network),
        cm_test(what_cannot_be_resolved_is_an_event),
        cm_test(what_needs_no_network_to_refuse_is_refused_at_once),
        cm_test(private_data_is_limited_and_padded),
        cm_test(a_gid_is_an_address),
        cm_test(rejections_have_their_links_codes),
        cm_test(accepting_a_request_that_was_given_up_ends_in_rejection),
        cm_test(both_sides_disconnect_and_then_leave_timewait),
        cm_test(a_message_that_is_never_polled_only_delays_the_disconnection),
        cm_test(on_iwarp_a_failed_queue_pair_ends_the_connection),
        cm_test(a_datagram_service_is_looked_up),
        cm_test(groups_map_to_mgids),
        cm_test(events_follow_an_id_to_another_channel),
        cm_test(options_reach_the_queue_pair),
        cm_test(a_call_out_of_turn_is_refused_and_does_no_harm),
        cm_test(destroying_a_listener_rejects_the_requests_that_it_has_not_seen),
        cm_test(a_channel_that_dup2_replaces_gives_up_its_number_and_its_ports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
