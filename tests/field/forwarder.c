/* A server that is known only by a forwarder's port. It runs on near of port-forwarder.yaml. */
#include "support/support.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    FORWARDED_PORT = 9000,
    ECHOES = 30
};

static int tcp_socket(const char *host, unsigned port, __typeof__(bind) *attach)
{
    char service[8];
    struct addrinfo *found;
    snprintf(service, sizeof service, "%u", port);
    CHECK_EQ(getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found), 0);
    int fd = OK(socket(found->ai_family, SOCK_STREAM, 0));
    OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    OK(attach(fd, found->ai_addr, found->ai_addrlen));
    freeaddrinfo(found);
    return fd;
}

static bool pass_on(int from, int to)
{
    char bytes[4096];
    ssize_t len = read(from, bytes, sizeof bytes);
    return len > 0 && send(to, bytes, len, MSG_NOSIGNAL) == len;
}

/* @argument is two sockets. */
static void *relay(void *argument)
{
    struct pollfd *ends = argument;
    while (poll(ends, 2, -1) > 0 && (!ends[0].revents || pass_on(ends[0].fd, ends[1].fd)) &&
           (!ends[1].revents || pass_on(ends[1].fd, ends[0].fd)))
        continue;
    close(ends[0].fd);
    close(ends[1].fd);
    free(ends);
    return NULL;
}

ROLE(forwarder)
{
    unsigned server_port = peer_recv(parent);
    int listener = tcp_socket("gateway", FORWARDED_PORT, bind);
    OK(listen(listener, SOMAXCONN));
    peer_send(parent, FORWARDED_PORT);
    for (;;) {
        struct pollfd *ends = allocate(2 * sizeof *ends);
        ends[0] = (struct pollfd){OK(accept(listener, NULL, NULL)), POLLIN, 0};
        ends[1] = (struct pollfd){tcp_socket("far", server_port, connect), POLLIN, 0};
        pthread_detach(thread_start(relay, ends));
    }
}

/* It gives the key of a region, and then echoes. */
ROLE(hidden_server)
{
    struct end end = serve(NULL);
    send_key(end.ep, region_alloc(end.ctx, 2 * MIB, VB_MEM_GET).mem);
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

static struct peer *server, *gateway;
static struct end client;
static uint8_t key[VB_KEY_MAX];

static void connect_through_the_gateway(void)
{
    server = peer_start_on("far", hidden_server);
    gateway = peer_start_on("gateway", forwarder);
    peer_send(gateway, peer_recv(server));
    client = dial(gateway, NULL);
    recv_key(client.ep, key);
}

static void finish(void)
{
    OK(vb_close(client.ctx));
    peer_join(server);
    peer_kill(gateway);
    fault("clear");
}

TEST(every_reply_arrives_though_the_first_rail_is_lost_half_way)
{
    connect_through_the_gateway();
    for (int i = 0; i < ECHOES; i++) {
        if (i == ECHOES / 2)
            fault("port-down near/%s:1", info_of(client.ep)->rails->device);
        expect_echo(client.ep, 64, i);
    }
    finish();
}

TEST(the_second_rail_comes_up)
{
    connect_through_the_gateway();
    struct region local = region_alloc(client.ctx, 2 * MIB, 0);
    allow_seconds(20);
    while (!info_of(client.ep)->rails->next)
        OK(vb_get(client.ep, local.bytes, 2 * MIB, key, 0, VB_OP(.mem = local.mem)));
    finish();
}
