/* Dead paths under `verbena run --strict`, from host alpha of lab.yaml. */
#include "cm_fixture.h"

#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum {
    QUIET_MS = 50,
    WAIT_LIMIT_MS = 60000
};

static bool becomes(int fd, short events, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, timeout_ms) == 1;
}

static int option_of(int fd, int level, int name)
{
    int value;
    OK(getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}));
    return value;
}

/* A socket learns of a fault a moment after `verbena fault` returns, as these options show. */
static void await_silence(int fd, bool wanted)
{
    for (;; usleep(1000)) {
        socklen_t filter_length = 0;
        OK(getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, NULL, &filter_length));
        if ((filter_length || option_of(fd, IPPROTO_IP, IP_MINTTL)) == wanted)
            return;
    }
}

static int dial(const char *text, int type, int error)
{
    int fd = socket(AF_INET, type, 0);
    CHECK_EQ(connect(fd, address_of(text, PORT), sizeof(struct sockaddr_in)) ? errno : 0, error);
    return fd;
}

ROLE(echo)
{
    int type = strcmp(role_argument, "tcp") == 0 ? SOCK_STREAM : SOCK_DGRAM;
    int fd = socket(AF_INET, type, 0);
    OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    OK(bind(fd, address_of("0.0.0.0", PORT), sizeof(struct sockaddr_in)));
    if (type == SOCK_STREAM)
        OK(listen(fd, 1));
    peer_is_ready();
    if (type == SOCK_STREAM)
        fd = accept(fd, NULL, NULL);
    for (;;) {
        struct sockaddr_in from;
        socklen_t length = sizeof from;
        char byte;
        if (recvfrom(fd, &byte, 1, 0, (struct sockaddr *)&from, &length) != 1)
            pause();
        sendto(fd, &byte, 1, 0, length ? (struct sockaddr *)&from : NULL, length);
    }
}

static void expect_byte(int fd, char expected)
{
    char byte;
    CHECK(becomes(fd, POLLIN, WAIT_LIMIT_MS));
    CHECK_EQ(read(fd, &byte, 1), 1);
    CHECK_EQ(byte, expected);
}

TEST(an_address_times_out_and_the_id_can_try_again)
{
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    OK(rdma_resolve_addr(id, NULL, address_of("10.1.0.99", PORT), 20));
    expect(id, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
    fault("power-off beta");
    OK(rdma_resolve_addr(id, NULL, address_of("10.1.0.2", PORT), 20));
    expect(id, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
    fault("clear");
    route_to(id, address_of("10.1.0.2", PORT));
}

TEST(queries_succeed_if_the_path_comes_back)
{
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP), *abandoned = new_id(RDMA_PS_TCP);
    fault("partition alpha beta");
    OK(rdma_resolve_addr(id, NULL, address_of("10.1.0.2", PORT), WAIT_LIMIT_MS));
    OK(rdma_resolve_addr(abandoned, NULL, address_of("10.3.0.2", PORT), WAIT_LIMIT_MS));
    CHECK(!becomes(id->channel->fd, POLLIN, QUIET_MS));
    FAILS_ERRNO(rdma_resolve_addr(id, NULL, address_of("10.1.0.2", PORT), 1000), EINVAL);
    destroy_id(abandoned);
    fault("clear");
    expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);

    fault("port-down beta/hca0:1");
    OK(rdma_resolve_route(id, 20));
    expect(id, RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT);
    OK(rdma_resolve_route(id, WAIT_LIMIT_MS));
    CHECK(!becomes(id->channel->fd, POLLIN, QUIET_MS));
    fault("clear");
    expect(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

struct lookup {
    struct ibv_pd *pd;
    struct ibv_ah_attr address;
};

static void *create_handle(void *given)
{
    struct lookup *lookup = given;
    return ibv_create_ah(lookup->pd, &lookup->address);
}

TEST(roce_waits_for_its_next_hop_and_lets_other_calls_by)
{
    struct rdma_cm_id *id = route_to(new_id(RDMA_PS_TCP), address_of("10.3.0.2", PORT));
    struct lookup lookup = {ibv_alloc_pd(id->verbs), {.is_global = 1, .port_num = 1}};
    struct ibv_global_route *route = &lookup.address.grh;
    union ibv_gid gid;
    pthread_t thread;
    void *handle;
    *route = (struct ibv_global_route){.dgid = id->route.path_rec->dgid, .hop_limit = 64};
    for (int i = 0; ibv_query_gid(id->verbs, 1, i, &gid) == 0; i++)
        if (memcmp(&gid, &id->route.path_rec->sgid, sizeof gid) == 0)
            route->sgid_index = i; /* the last is RoCE v2 */

    fault("power-off beta"); /* the router still answers */
    CHECK((handle = create_handle(&lookup)));
    CHECK_EQ(ibv_destroy_ah(handle), 0);
    fault("clear");

    fault("port-down roce0:1");
    CHECK_EQ(pthread_create(&thread, NULL, create_handle, &lookup), 0);
    CHECK_EQ(ibv_dealloc_pd(ibv_alloc_pd(id->verbs)), 0);
    CHECK(!create_handle(&lookup) && errno == ETIMEDOUT);
    CHECK_EQ(pthread_join(thread, &handle), 0);
    CHECK(!handle);
    CHECK_EQ(ibv_dealloc_pd(lookup.pd), 0);
}

TEST(a_connection_attempt_fails_when_the_neighbour_does)
{
    int fd = dial("10.9.0.99", SOCK_STREAM | SOCK_NONBLOCK, EINPROGRESS);
    CHECK(!becomes(fd, POLLOUT, QUIET_MS));
    fault("power-off beta");
    close(dial("10.9.0.2", SOCK_STREAM, EHOSTUNREACH));
    CHECK(becomes(fd, POLLOUT, WAIT_LIMIT_MS));
    CHECK_EQ(option_of(fd, SOL_SOCKET, SO_ERROR), EHOSTUNREACH);
    close(fd);
}

TEST(tcp_is_silent_while_the_path_is_dead_and_loses_nothing)
{
    struct peer server = peer_start("beta", "echo", "tcp");
    fault("partition alpha beta");
    int fd = dial("10.3.0.2", SOCK_STREAM | SOCK_NONBLOCK, EINPROGRESS);
    CHECK(!becomes(fd, POLLOUT, QUIET_MS));
    fault("clear");
    CHECK(becomes(fd, POLLOUT, WAIT_LIMIT_MS));
    CHECK_EQ(write(fd, "a", 1), 1);
    expect_byte(fd, 'a');

    fault("port-down beta/hca0:2");
    await_silence(fd, true);
    CHECK_EQ(write(fd, "b", 1), 1);
    CHECK(!becomes(fd, POLLIN, QUIET_MS));
    fault("clear");
    expect_byte(fd, 'b');

    fault("power-off beta");
    await_silence(fd, true);
    peer_stop(server);
    CHECK(!becomes(fd, POLLIN, QUIET_MS));
    close(fd);
}

TEST(udp_loses_datagrams_without_an_error)
{
    struct peer server = peer_start("beta", "echo", "udp");
    struct sockaddr_in name;
    fault("partition alpha beta");
    int fd = dial("10.9.0.2", SOCK_DGRAM, 0);
    for (int round = 0; round < 2; round++) {
        CHECK_EQ(write(fd, "x", 1), 1);
        CHECK(!becomes(fd, POLLIN, QUIET_MS));
        OK(getpeername(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}));
        CHECK_MEM(&name, address_of("10.9.0.2", PORT), sizeof name);
        fault("clear");
        await_silence(fd, false);
        CHECK_EQ(write(fd, "y", 1), 1);
        expect_byte(fd, 'y');
        fault("power-off beta");
        await_silence(fd, true);
    }
    close(fd);
    peer_stop(server);
}
