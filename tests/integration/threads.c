/* A context for each thread: sharing a port, registrations and a counter. */
#include "support/support.h"

#include <stdatomic.h>

enum {
    SERVERS = 3,
    CLIENTS = 4
};

static struct {
    struct region region; /* a counter, then a buffer for each server */
    unsigned port;
    atomic_bool is_over;
    atomic_uint_fast64_t sum_of_olds;
} shared;

struct server {
    struct end end;
    uint8_t *buffer;
    unsigned served;
};

static void serve_one(struct server *server)
{
    const vb_op *op = VB_OP(.mem = shared.region.mem);
    vb_ep *ep;
    OK(vb_accept(server->end.listener, NULL, &ep));
    send_key(ep, shared.region.mem);
    OK(vb_recv(ep, server->buffer, LARGE_BYTES, NULL, op));
    OK(vb_send(ep, server->buffer, LARGE_BYTES, op));
    FAILS(vb_recv(ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    OK(vb_ep_close(ep, NULL));
    server->served++;
}

static void *run_server(void *argument)
{
    struct server *server = argument;
    while (!shared.is_over) {
        vb_event event;
        if (OK(vb_poll(server->end.ctx, &event, 1, VB_FOREVER)) && event.kind == VB_EV_REQUEST)
            serve_one(server);
    }
    return NULL;
}

static size_t connection_count(void)
{
    return scaled(5, 10, 200);
}

static size_t additions(void)
{
    return has_atomics() ? scaled(5, 100, 100) : 0;
}

static void *run_client(void *unused)
{
    struct end end;
    uint8_t key[VB_KEY_MAX];
    size_t count = additions();
    OK(vb_open(NULL, &end.ctx));
    for (size_t connection = 0; connection < connection_count(); connection++) {
        OK(vb_connect(end.ctx, target_of(own_host(), shared.port), NULL, &end.ep));
        recv_key(end.ep, key);
        for (uint64_t i = 0, old; i < count; i++) {
            OK(vb_fetch_add(end.ep, 1, &old, key, 0, NULL));
            shared.sum_of_olds += old;
        }
        expect_echo(end.ep, LARGE_BYTES, (uintptr_t)&end + connection);
        OK(vb_ep_close(end.ep, NULL));
    }
    OK(vb_close(end.ctx));
    return unused;
}

TEST(threads_share_a_port_its_clients_a_region_and_an_atomic_counter)
{
    struct server servers[SERVERS] = {0};
    pthread_t server_threads[SERVERS], client_threads[CLIENTS];
    for (int i = 0; i < SERVERS; i++) {
        struct end *end = &servers[i].end;
        OK(vb_open(VB_OPTIONS(.share = servers[0].end.ctx), &end->ctx));
        if (i == 0)
            shared.region = region_alloc(end->ctx, 8 + SERVERS * LARGE_BYTES, VB_MEM_ATOMIC);
        OK(vb_listen(end->ctx, listen_address(shared.port), VB_EP_OPTIONS(.flags = VB_SHARE_PORT),
                     &end->listener));
        shared.port = vb_listener_port(end->listener);
        servers[i].buffer = shared.region.bytes + 8 + i * LARGE_BYTES;
    }
    for (int i = 0; i < SERVERS; i++)
        server_threads[i] = thread_start(run_server, &servers[i]);
    for (int i = 0; i < CLIENTS; i++)
        client_threads[i] = thread_start(run_client, NULL);
    for (int i = 0; i < CLIENTS; i++)
        thread_join(client_threads[i]);

    shared.is_over = true;
    unsigned served = 0, busy = 0;
    for (int i = 0; i < SERVERS; i++) {
        OK(vb_wake(servers[i].end.ctx));
        thread_join(server_threads[i]);
        served += servers[i].served;
        busy += servers[i].served > 0;
    }
    CHECK_EQ(served, CLIENTS * connection_count());
    CHECK(busy > 1);
    uint64_t total = served * additions();
    CHECK(!memcmp(shared.region.bytes, &total, sizeof total));
    CHECK_EQ(shared.sum_of_olds, total * (total - 1) / 2);
    for (int i = 0; i < SERVERS; i++)
        OK(vb_close(servers[i].end.ctx));
}

TEST(a_shared_port_serves_on_when_its_first_listener_closes)
{
    struct pair pair;
    struct end second;
    const vb_ep_options *sharing = VB_EP_OPTIONS(.flags = VB_SHARE_PORT);
    pair_listen(&pair, (struct pair_options){.listen = sharing});
    unsigned port = vb_listener_port(pair.server.listener);
    OK(vb_open(NULL, &second.ctx));
    FAILS(vb_listen(second.ctx, listen_address(port), NULL, &second.listener), VB_EBUSY);
    OK(vb_listen(second.ctx, listen_address(port), sharing, &second.listener));
    OK(vb_close(pair.server.ctx));
    pair.server.ctx = second.ctx;
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
    OK(vb_accept(second.listener, NULL, &pair.server.ep));
    expect_working(&pair);
    pair_close(&pair);
}
