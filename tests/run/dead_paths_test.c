/* Dead paths under `verbena run --strict`, from host alpha of lab.yaml. */
#include "cm_fixture.h"

#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum {
    QUIET_MS = 50,
    PATIENCE_MS = 60000
};

static bool becomes(int fd, short events, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, timeout_ms) == 1;
}

static int option_of(int fd, int level, int name)
{
    int value;
    assert_works(getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}));
    return value;
}

/* A socket learns of a fault a moment after `verbena fault` returns, as these options show. */
static void await_silence(int fd, bool wanted)
{
    for (;; usleep(1000)) {
        socklen_t filter_length = 0;
        assert_works(getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, NULL, &filter_length));
        if ((filter_length || option_of(fd, IPPROTO_IP, IP_MINTTL)) == wanted)
            return;
    }
}

static int dial(const char *text, int type, int error)
{
    int fd = socket(AF_INET, type, 0);
    assert_fails(connect(fd, address_of(text, PORT), sizeof(struct sockaddr_in)), error);
    return fd;
}

static _Noreturn void echo(int type)
{
    int fd = socket(AF_INET, type, 0);
    assert_works(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    assert_works(bind(fd, address_of("0.0.0.0", PORT), sizeof(struct sockaddr_in)));
    if (type == SOCK_STREAM)
        assert_works(listen(fd, 1));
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
    assert_true(becomes(fd, POLLIN, PATIENCE_MS));
    assert_int_equal(read(fd, &byte, 1), 1);
    assert_int_equal(byte, expected);
}

static void an_address_times_out_and_the_id_can_try_again(void **state)
{
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
    assert_works(rdma_resolve_addr(id, NULL, address_of("10.1.0.99", PORT), 20));
    expect(id, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
    fault("power-off beta");
    assert_works(rdma_resolve_addr(id, NULL, address_of("10.1.0.2", PORT), 20));
    expect(id, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
    clear_faults(state);
    route_to(id, address_of("10.1.0.2", PORT));
}

static void queries_succeed_if_the_path_comes_back(void **state)
{
    struct rdma_cm_id *id = new_id(RDMA_PS_TCP), *abandoned = new_id(RDMA_PS_TCP);
    fault("partition alpha beta");
    assert_works(rdma_resolve_addr(id, NULL, address_of("10.1.0.2", PORT), PATIENCE_MS));
    assert_works(rdma_resolve_addr(abandoned, NULL, address_of("10.3.0.2", PORT), PATIENCE_MS));
    assert_false(becomes(id->channel->fd, POLLIN, QUIET_MS));
    assert_fails(rdma_resolve_addr(id, NULL, address_of("10.1.0.2", PORT), 1000), EINVAL);
    destroy_id(abandoned);
    clear_faults(state);
    expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);

    fault("port-down beta/hca0:1");
    assert_works(rdma_resolve_route(id, 20));
    expect(id, RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT);
    assert_works(rdma_resolve_route(id, PATIENCE_MS));
    assert_false(becomes(id->channel->fd, POLLIN, QUIET_MS));
    clear_faults(state);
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

static void roce_waits_for_its_next_hop_and_lets_other_calls_by(void **state)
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
    assert_non_null(handle = create_handle(&lookup));
    assert_int_equal(ibv_destroy_ah(handle), 0);
    clear_faults(state);

    fault("port-down roce0:1");
    assert_int_equal(pthread_create(&thread, NULL, create_handle, &lookup), 0);
    assert_int_equal(ibv_dealloc_pd(ibv_alloc_pd(id->verbs)), 0);
    assert_fails(!create_handle(&lookup), ETIMEDOUT);
    assert_int_equal(pthread_join(thread, &handle), 0);
    assert_null(handle);
    assert_int_equal(ibv_dealloc_pd(lookup.pd), 0);
}

static void a_connection_attempt_fails_when_the_neighbour_does(void **state)
{
    (void)state;
    int fd = dial("10.9.0.99", SOCK_STREAM | SOCK_NONBLOCK, EINPROGRESS);
    assert_false(becomes(fd, POLLOUT, QUIET_MS));
    fault("power-off beta");
    close(dial("10.9.0.2", SOCK_STREAM, EHOSTUNREACH));
    assert_true(becomes(fd, POLLOUT, PATIENCE_MS));
    assert_int_equal(option_of(fd, SOL_SOCKET, SO_ERROR), EHOSTUNREACH);
    close(fd);
}

static void tcp_is_silent_while_the_path_is_dead_and_loses_nothing(void **state)
{
    struct peer server = peer_start("beta", "echo", "tcp");
    fault("partition alpha beta");
    int fd = dial("10.3.0.2", SOCK_STREAM | SOCK_NONBLOCK, EINPROGRESS);
    assert_false(becomes(fd, POLLOUT, QUIET_MS));
    clear_faults(state);
    assert_true(becomes(fd, POLLOUT, PATIENCE_MS));
    assert_int_equal(write(fd, "a", 1), 1);
    expect_byte(fd, 'a');

    fault("port-down beta/hca0:2");
    await_silence(fd, true);
    assert_int_equal(write(fd, "b", 1), 1);
    assert_false(becomes(fd, POLLIN, QUIET_MS));
    clear_faults(state);
    expect_byte(fd, 'b');

    fault("power-off beta");
    await_silence(fd, true);
    peer_stop(server);
    assert_false(becomes(fd, POLLIN, QUIET_MS));
    close(fd);
}

static void udp_loses_datagrams_without_an_error(void **state)
{
    struct peer server = peer_start("beta", "echo", "udp");
    struct sockaddr_in name;
    fault("partition alpha beta");
    int fd = dial("10.9.0.2", SOCK_DGRAM, 0);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(write(fd, "x", 1), 1);
        assert_false(becomes(fd, POLLIN, QUIET_MS));
        assert_works(getpeername(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}));
        assert_memory_equal(&name, address_of("10.9.0.2", PORT), sizeof name);
        clear_faults(state);
        await_silence(fd, false);
        assert_int_equal(write(fd, "y", 1), 1);
        expect_byte(fd, 'y');
        fault("power-off beta");
        await_silence(fd, true);
    }
    close(fd);
    peer_stop(server);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cm_test(an_address_times_out_and_the_id_can_try_again),
        cm_test(queries_succeed_if_the_path_comes_back),
        cm_test(roce_waits_for_its_next_hop_and_lets_other_calls_by),
        cm_test(a_connection_attempt_fails_when_the_neighbour_does),
        cm_test(tcp_is_silent_while_the_path_is_dead_and_loses_nothing),
        cm_test(udp_loses_datagrams_without_an_error),
    };
    if (argc == 3)
        echo(strcmp(argv[2], "tcp") == 0 ? SOCK_STREAM : SOCK_DGRAM);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
