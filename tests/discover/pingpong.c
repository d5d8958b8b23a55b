/*
 * A raw-verbs ping-pong that uses the library only to find the peer and connect to it.
 *
 * usage: pingpong SCENARIO [TARGET]
 *
 * Without TARGET it prints the port number that it listens on, and serves one client.
 */
#include "queue.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

enum {
    ROUNDS = 50
};

static vb_ctx *ctx;
static struct queue queue;
static const vb_rail *rail;
static int is_client;

static void ping_pong(void)
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        if (is_client)
            queue_send(&queue, QUEUE_MESSAGE_BYTES, round);
        queue_expect(&queue, QUEUE_MESSAGE_BYTES, round + is_client);
        queue_post_receive(&queue);
        if (!is_client)
            queue_send(&queue, QUEUE_MESSAGE_BYTES, round + 1);
    }
}

/* Neither end may destroy its queue pair while the other still needs it. */
static void barrier(vb_ep *ep)
{
    char word[4];
    size_t len;
    CHECK(vb_send(ep, "end", 4, NULL) == 0);
    CHECK(vb_recv(ep, word, sizeof word, &len, NULL) == 0 && strcmp(word, "end") == 0);
}

static void from_reset(vb_ep *ep)
{
    queue_open(&queue, rail->device, IBV_QPT_RC);
    CHECK(vb_connect_qp(ep, queue.qp, NULL) == 0);
    queue_post_receive(&queue);
    ping_pong();
    barrier(ep);
    queue_close(&queue);
}

/* UC has no retries, so its receive is posted first. The access rights stay the caller's. */
static void from_init(vb_ep *ep)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = rail->port};
    queue_open(&queue, rail->device, IBV_QPT_UC);
    CHECK(ibv_modify_qp(queue.qp, &attr,
                        IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS) == 0);
    queue_post_receive(&queue);
    CHECK(vb_connect_qp(ep, queue.qp, NULL) == 0);
    CHECK(ibv_query_qp(queue.qp, &attr, IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MTU, &init) == 0);
    CHECK(attr.qp_access_flags == 0 && 128u << attr.path_mtu == rail->mtu);
    ping_pong();
    barrier(ep);
    queue_close(&queue);
}

static void refuse(vb_ep *ep, enum ibv_qp_type type, int code, const char *cause)
{
    queue_open(&queue, rail->device, type);
    CHECK(vb_connect_qp(ep, queue.qp, NULL) == code && strstr(vb_error(), cause));
    queue_close(&queue);
}

static void after_mistakes(vb_ep *ep)
{
    refuse(ep, is_client ? IBV_QPT_RC : IBV_QPT_UC, VB_EINVAL, "another type");
    if (is_client)
        refuse(ep, IBV_QPT_UD, VB_EINVAL, "takes an RC, UC or XRC");
    else
        refuse(ep, IBV_QPT_RC, VB_EREFUSED, "could not connect its queue pair");
    from_reset(ep);
}

static void on_iwarp(vb_ep *ep)
{
    refuse(ep, IBV_QPT_RC, VB_ENOTSUP, "only rdma_cm");
    barrier(ep);
}

static void alone(vb_ep *ep)
{
    char byte;
    size_t len;
    queue_open(&queue, rail->device, IBV_QPT_RC);
    if (is_client)
        CHECK(vb_connect_qp(ep, queue.qp, VB_OP(.timeout_ms = 50)) == VB_ETIMEDOUT);
    CHECK(vb_recv(ep, &byte, 1, &len, NULL) < 0);
    queue_close(&queue);
}

/* The server calls only after the barrier, so the client's first call cannot finish. */
static void after_an_interrupt(vb_ep *ep)
{
    queue_open(&queue, rail->device, IBV_QPT_RC);
    if (is_client) {
        CHECK(vb_interrupt(ctx) == 0 && vb_connect_qp(ep, queue.qp, NULL) == VB_EINTR);
        CHECK(vb_interrupt_clear(ctx) == 0);
    }
    barrier(ep);
    CHECK(vb_connect_qp(ep, queue.qp, NULL) == 0);
    queue_post_receive(&queue);
    ping_pong();
    barrier(ep);
    queue_close(&queue);
}

static const struct scenario {
    const char *name;
    void (*run)(vb_ep *ep);
} scenarios[] = {{"reset", from_reset}, {"init", from_init}, {"mistakes", after_mistakes},
                 {"iwarp", on_iwarp},   {"alone", alone},    {"interrupted", after_an_interrupt},
                 {NULL, NULL}};

static vb_ep *find_peer(const char *target)
{
    vb_ep *ep;
    vb_listener *listener;
    if (target) {
        CHECK(vb_connect(ctx, target, NULL, &ep) == 0);
        return ep;
    }
    CHECK(vb_listen(ctx, ":0", NULL, &listener) == 0);
    printf("listening on port %d\n", vb_listener_port(listener));
    fflush(stdout);
    CHECK(vb_accept(listener, NULL, &ep) == 0);
    return ep;
}

/* The tests read the chosen path from these lines. */
static void print_path(const vb_ep_info *info)
{
    char gid[INET6_ADDRSTRLEN], peer_gid[INET6_ADDRSTRLEN];
    printf("%s:%u index %u, %s to %s, MTU %u, by %s\n%s\n", rail->device, rail->port,
           rail->gid_index, inet_ntop(AF_INET6, rail->gid, gid, sizeof gid),
           inet_ntop(AF_INET6, rail->peer_gid, peer_gid, sizeof peer_gid), rail->mtu, info->method,
           info->notes);
}

int main(int argc, char **argv)
{
    const vb_ep_info *info;
    CHECK(argc == 2 || argc == 3);
    const struct scenario *scenario = scenarios;
    while (scenario->name && strcmp(scenario->name, argv[1]) != 0)
        scenario++;
    CHECK(scenario->name && vb_open(NULL, &ctx) == 0);
    is_client = argc == 3;
    vb_ep *ep = find_peer(argv[2]);
    CHECK(vb_ep_query(ep, &info) == 0 && info->rails);
    rail = info->rails;
    print_path(info);
    scenario->run(ep);
    vb_close(ctx);
    return 0;
}
