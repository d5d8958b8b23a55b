/* An rdma_cm client is killed at each system call from its first to its last. */
#include "stepper.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    SERVER_PORT = 7000,
    CLIENT_PORT = 7001
};

static atomic_int open_requests, connections;

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
}

static struct rdma_cm_id *bound_id(uint16_t port)
{
    struct rdma_cm_id *id;
    struct sockaddr_in address = loopback(port);
    struct rdma_event_channel *channel = rdma_create_event_channel();
    CHECK(channel && rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
    CHECK(rdma_bind_addr(id, (struct sockaddr *)&address) == 0);
    return id;
}

static struct rdma_cm_event next_event(struct rdma_event_channel *channel)
{
    struct rdma_cm_event *event;
    CHECK(rdma_get_cm_event(channel, &event) == 0);
    struct rdma_cm_event copy = *event;
    rdma_ack_cm_event(event);
    return copy;
}

static void end_request(struct rdma_cm_id *id)
{
    CHECK(rdma_destroy_id(id) == 0);
    open_requests--;
}

static void *serve(void *channel)
{
    for (;;) {
        struct rdma_cm_event event = next_event(channel);
        if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
            open_requests++;
            /* As in the kernel, an id gets no events until it has been accepted. */
            if (rdma_accept(event.id, &(struct rdma_conn_param){0}) != 0)
                end_request(event.id);
        } else if (event.event == RDMA_CM_EVENT_ESTABLISHED) {
            connections++;
        } else {
            CHECK(event.event == RDMA_CM_EVENT_REJECTED ||
                  event.event == RDMA_CM_EVENT_DISCONNECTED);
            end_request(event.id);
        }
    }
    return NULL;
}

static void connect_and_leave(int socket)
{
    (void)socket;
    struct sockaddr_in server = loopback(SERVER_PORT);
    struct rdma_cm_id *id = bound_id(CLIENT_PORT);
    CHECK(rdma_resolve_addr(id, NULL, (struct sockaddr *)&server, 1000) == 0);
    CHECK(next_event(id->channel).event == RDMA_CM_EVENT_ADDR_RESOLVED);
    CHECK(rdma_resolve_route(id, 1000) == 0);
    CHECK(next_event(id->channel).event == RDMA_CM_EVENT_ROUTE_RESOLVED);
    CHECK(rdma_connect(id, &(struct rdma_conn_param){0}) == 0);
    CHECK(next_event(id->channel).event == RDMA_CM_EVENT_CONNECT_RESPONSE);
    CHECK(rdma_establish(id) == 0 && rdma_disconnect(id) == 0);
    CHECK(next_event(id->channel).event == RDMA_CM_EVENT_DISCONNECTED);
    CHECK(rdma_destroy_id(id) == 0);
}

static void run_victim(int socket)
{
    stepper_begin();
    connect_and_leave(socket);
    stepper_end();
}

/* Once a later client has been served, the request of the killed one has been reported too. */
static void serve_and_await_every_outcome(int socket)
{
    pthread_t thread;
    struct rdma_cm_id *listener = bound_id(SERVER_PORT);
    CHECK(rdma_listen(listener, 0) == 0);
    CHECK(pthread_create(&thread, NULL, serve, listener->channel) == 0);
    socket_barrier(socket);
    int newcomers;
    socket_recv(socket, &newcomers, sizeof(newcomers));
    AWAIT(!open_requests);
    CHECK_RANGE(connections, newcomers + 1, 2 * newcomers - 1);
}

TEST(the_port_comes_free_and_the_server_sees_each_request_end)
{
    struct child server = child_start(serve_and_await_every_outcome);
    int points = 0;
    socket_barrier(server.socket);
    for (bool is_inside = true; is_inside;) {
        struct child victim = child_start(run_victim);
        is_inside = step_through_calls(victim, 2 * ++points);
        child_kill(victim);
        child_join(child_start(connect_and_leave));
    }
    printf("%d points\n", points);
    socket_send(server.socket, &points, sizeof(points));
    child_join(server);
}
