/* The older commands of rdma_cm's device file, which librdmacm sends while it is starting up. */
#include "peers.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <string.h>
#include <unistd.h>

enum {
    ADDR_RESOLVED = 0, /* rdma_cma.h cannot be included beside the kernel's header */
    ROUTE_RESOLVED = 2,
    MULTICAST_JOIN = 12
};

static int fd;

SETUP(open_device_file)
{
    fd = OK(open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK | O_CLOEXEC));
}

static int execute(unsigned command, const void *body, size_t size, size_t answer_size)
{
    struct {
        struct rdma_ucm_cmd_hdr header;
        char body[512];
    } message = {.header = {command, size, answer_size}};
    memcpy(message.body, body, size);
    return write(fd, &message, sizeof message.header + size) < 0 ? errno : 0;
}

#define EXECUTE(command, body, answer_size) \
    execute(RDMA_USER_CM_CMD_##command, &(body), sizeof(body), answer_size)

static uint32_t create_id(uint16_t port_space)
{
    struct rdma_ucm_create_id_resp made;
    struct rdma_ucm_create_id create = {.uid = 1, .response = (uintptr_t)&made, .ps = port_space};
    CHECK_EQ(EXECUTE(CREATE_ID, create, sizeof made), 0);
    return made.id;
}

static struct sockaddr_in6 short_address(const char *text, unsigned port)
{
    struct sockaddr_in6 address;
    memcpy(&address, address_of(text, port), sizeof address);
    return address;
}

static void expect_event(unsigned type)
{
    struct rdma_ucm_event_resp event;
    struct rdma_ucm_get_event get = {.response = (uintptr_t)&event};
    CHECK_EQ(EXECUTE(GET_EVENT, get, sizeof event), 0);
    CHECK_EQ(event.event, type);
}

TEST(a_route_is_resolved_and_queried)
{
    char gid[INET6_ADDRSTRLEN];
    uint32_t id = create_id(RDMA_PS_TCP);
    struct rdma_ucm_query_route_resp route;
    struct rdma_ucm_query query = {.id = id, .response = (uintptr_t)&route};
    struct rdma_ucm_resolve_route resolve_route = {.id = id, .timeout_ms = 1000};
    struct rdma_ucm_resolve_ip resolve = {
        .id = id, .dst_addr = short_address("fd01::2", 7000), .timeout_ms = 1000};
    CHECK_EQ(EXECUTE(RESOLVE_IP, resolve, 0), 0);
    expect_event(ADDR_RESOLVED);
    CHECK_EQ(EXECUTE(QUERY_ROUTE, query, sizeof route), 0);
    CHECK_EQ(route.num_paths, 0);
    CHECK_EQ(route.port_num, 1);
    CHECK_STR(text_of(&route.src_addr), "fd01::1");
    CHECK_STR(inet_ntop(AF_INET6, route.ib_route[0].dgid, gid, sizeof gid), "fe80::2:c903:0:b1");

    CHECK_EQ(EXECUTE(RESOLVE_ROUTE, resolve_route, 0), 0);
    expect_event(ROUTE_RESOLVED);
    CHECK_EQ(EXECUTE(QUERY_ROUTE, query, sizeof route), 0);
    CHECK_EQ(route.num_paths, 1);
    CHECK_EQ(route.ib_route[0].sl, 5);
    CHECK_EQ(ntohs(route.dst_addr.sin6_port), 7000);
    CHECK_EQ(EXECUTE(QUERY_ROUTE, query, 8), ENOSPC);
}

TEST(a_bound_id_joins_a_group)
{
    struct rdma_ucm_create_id_resp joined;
    struct rdma_ucm_bind_ip bind = {.id = create_id(RDMA_PS_UDP), .addr.sin6_family = AF_IB};
    struct rdma_ucm_join_ip_mcast join = {.id = bind.id,
                                          .uid = 2,
                                          .response = (uintptr_t)&joined,
                                          .addr = short_address("239.1.1.1", 0)};
    CHECK_EQ(EXECUTE(BIND_IP, bind, 0), EINVAL);
    bind.addr = short_address("10.2.0.1", 0);
    CHECK_EQ(EXECUTE(BIND_IP, bind, 0), 0);
    CHECK_EQ(EXECUTE(JOIN_IP_MCAST, join, sizeof joined), 0);
    expect_event(MULTICAST_JOIN);
    CHECK_EQ(EXECUTE(GET_OPTION, bind, 0), ENOSYS);
    CHECK_EQ(execute(1000, &bind, sizeof bind, 0), EINVAL);
}
