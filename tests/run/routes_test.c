/* Sockets, netlink and rdma_cm follow the same routes. It runs on host near of routes.yaml. */
#include "cm_fixture.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The socket's address as text, with its scope. */
static const char *name_of(int fd, __typeof__(getsockname) *ask)
{
    static char text[NI_MAXHOST];
    char interface[IF_NAMESIZE];
    struct sockaddr_in6 name = {0};
    OK(ask(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}));
    bool is_scoped = if_indextoname(name.sin6_scope_id, interface);
    snprintf(text, sizeof text, "%s%s%s", text_of(&name), is_scoped ? "%" : "",
             is_scoped ? interface : "");
    return text;
}

/* The source address that a connection gets, or its error. */
static const char *source_for(int type, const char *bound, const char *target)
{
    struct sockaddr *to = address_of(target, PORT);
    int fd = socket(to->sa_family, type, 0);
    bool fails =
        (bound && bind(fd, address_of(bound, 0), length_of(to))) || connect(fd, to, length_of(to));
    const char *result = fails ? strerrorname_np(errno) : name_of(fd, getsockname);
    close(fd);
    return result;
}

static int listener_for(const char *text)
{
    struct sockaddr *address = address_of(text, PORT);
    int fd = socket(address->sa_family, SOCK_STREAM, 0);
    OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    OK(bind(fd, address, length_of(address)));
    OK(listen(fd, 16));
    return fd;
}

ROLE(serve_tcp)
{
    int listener = listener_for(role_argument);
    peer_is_ready();
    for (;;)
        puts(name_of(accept(listener, NULL, NULL), getpeername));
}

TEST(a_udp_socket_tells_the_source_address)
{
    CHECK_STR(source_for(SOCK_DGRAM, NULL, "10.2.0.99"), "10.1.0.1");
    CHECK_STR(source_for(SOCK_DGRAM, NULL, "fd02::2"), "fd01::1");
    CHECK_STR(source_for(SOCK_DGRAM, NULL, "10.3.0.99"), "10.3.0.1");
    CHECK_STR(source_for(SOCK_DGRAM, NULL, "fe80::4%eth4"), "fe80::1%eth4");
    CHECK_STR(source_for(SOCK_DGRAM, NULL, "10.4.0.2"), "ENETUNREACH");
    CHECK_STR(source_for(SOCK_DGRAM, NULL, "fe80::4"), "EINVAL");
}

TEST(a_scope_chooses_the_link_for_tcp)
{
    struct peer server = peer_start("far", "serve_tcp", "::");
    CHECK_STR(source_for(SOCK_STREAM, NULL, "fe80::4%eth4"), "fe80::1%eth4");
    peer_expect(server, "fe80::1%eth4");
    CHECK_STR(source_for(SOCK_STREAM, "fe80::1%eth3", "fe80::3"), "fe80::1%eth3");
    peer_expect(server, "fe80::1%eth3");
    CHECK_STR(source_for(SOCK_STREAM, NULL, "fe80::4%eth3"), "EHOSTUNREACH");
    CHECK_STR(source_for(SOCK_STREAM, NULL, "fe80::4%eth2"), "ENETUNREACH");
    CHECK_STR(source_for(SOCK_STREAM, NULL, "fe80::4"), "EINVAL");
    CHECK_STR(source_for(SOCK_STREAM, "fe80::1%eth3", "fe80::4%eth4"), "EINVAL");
    CHECK_STR(source_for(SOCK_STREAM, "fe80::1", "fe80::4%eth4"), "EINVAL");
    CHECK_STR(source_for(SOCK_STREAM, "fe80::1%eth2", "fe80::4"), "EADDRNOTAVAIL");
    CHECK_STR(source_for(SOCK_STREAM, "fe80::1%99", "fe80::4"), "ENODEV");
    peer_stop(server);
}

TEST(a_scope_chooses_the_card_for_rdma_cm)
{
    struct peer server = peer_start("far", "accept_all", "fe80::4%eth4");
    CHECK_STR(connected_to("fe80::4%eth4")->verbs->device->name, "card4");
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    OK(rdma_resolve_addr(id, NULL, address_of("fe80::4%eth3", PORT), 1000));
    expect(id, RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
    FAILS_ERRNO(rdma_resolve_addr(id, NULL, address_of("fe80::4", PORT), 1000), EINVAL);

    listener_at(address_of("fe80::1%eth3", PORT), RDMA_PS_TCP);
    id = listener_at(address_of("fe80::1%eth4", PORT), RDMA_PS_TCP);
    CHECK_STR(id->verbs->device->name, "card4");
    peer_stop(server);
}

static struct ibv_global_route route_of(struct rdma_cm_id *id)
{
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTR};
    int mask;
    OK(rdma_init_qp_attr(id, &attributes, &mask));
    return attributes.ah_attr.grh;
}

TEST(rdma_cm_takes_the_gid_and_class_of_the_way_out)
{
    struct peer server = peer_start("far", "accept_all", "0.0.0.0");
    struct ibv_global_route route = route_of(connected_to("10.2.0.2"));
    CHECK_EQ(route.sgid_index, 5);
    CHECK_EQ(route.hop_limit, 64);
    CHECK_EQ(route.traffic_class, 106);

    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    OK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){0}, 1));
    CHECK_EQ(route_to(id, address_of("10.2.0.2", PORT))->route.path_rec->traffic_class, 0);
    peer_stop(server);
}

TEST(rdma_cm_finds_no_way_between_unrouted_subnets)
{
    struct sockaddr *target = address_of("10.4.0.2", PORT);
    FAILS_ERRNO(rdma_resolve_addr(new_id(RDMA_PS_TCP), NULL, target, 1000), ENETUNREACH);
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    OK(rdma_resolve_addr(id, address_of("10.3.0.1", 0), target, 1000));
    expect(id, RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
}

TEST(an_address_on_two_interfaces_has_one_set_of_ports)
{
    int listener = listener_for("10.1.0.1");
    CHECK_EQ(system("verbena run --host far -- bash -c ': </dev/tcp/10.1.0.1/7000'"), 0);
    CHECK_STR(source_for(SOCK_STREAM, NULL, "10.1.0.1"), "10.1.0.1");
    close(listener);
}

static int error_in_answer(int fd)
{
    struct {
        struct nlmsghdr header;
        struct nlmsgerr outcome;
    } answer;
    struct sockaddr_nl sender = {.nl_pid = 1};
    CHECK_EQ(recvfrom(fd, &answer, sizeof answer, MSG_DONTWAIT, (struct sockaddr *)&sender,
                      &(socklen_t){sizeof sender}),
             sizeof answer);
    CHECK_EQ(sender.nl_pid, 0);
    CHECK_EQ(answer.header.nlmsg_seq, 7);
    return answer.header.nlmsg_type == NLMSG_ERROR ? -answer.outcome.error : 0;
}

/* ip.sh checks the content of the answers. */
TEST(netlink_takes_requests_by_every_call_and_survives_bad_ones)
{
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
        struct rtattr name;
    } request = {
        {sizeof request, RTM_GETLINK, NLM_F_REQUEST, 7, 0}, {.ifi_index = 1}, {999, IFLA_IFNAME}};
    struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    struct sockaddr_nl own = {.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK};
    int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    OK(bind(fd, (struct sockaddr *)&own, sizeof own));
    OK(connect(fd, (struct sockaddr *)&kernel, sizeof kernel));
    CHECK_EQ(write(fd, &request, sizeof request), sizeof request);
    CHECK_EQ(error_in_answer(fd), 0);
    request.link.ifi_index = 99;
    CHECK_EQ(send(fd, &request, sizeof request, 0), sizeof request);
    CHECK_EQ(error_in_answer(fd), ENODEV);
    request.link.ifi_index = 0; /* and the name's length is wrong */
    CHECK_EQ(sendto(fd, &request, sizeof request, 0, (void *)&kernel, sizeof kernel),
             sizeof request);
    CHECK_EQ(error_in_answer(fd), EINVAL);
    request.header.nlmsg_len = 999;
    CHECK_EQ(write(fd, &request, sizeof request), sizeof request);
    FAILS_ERRNO(recv(fd, &request, sizeof request, MSG_DONTWAIT), EAGAIN);
    close(fd);
}
