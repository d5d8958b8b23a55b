#include "support/support.h"

#include <stdio.h>

enum {
    QUIET_MS = 30
};

const char *target_of(const char *host, unsigned port)
{
    static _Thread_local char text[128];
    snprintf(text, sizeof text, "%s:%u", host, port);
    return text;
}

/* On this machine's own network, listen on the loopback alone. */
const char *listen_address(unsigned port)
{
    return target_of(strcmp(own_host(), "127.0.0.1") ? "" : own_host(), port);
}

/* A suite that ran over another transport than it was meant to would pass, and prove nothing. */
static void expect_transport(vb_ep *ep)
{
    if (getenv("TEST_TRANSPORT"))
        CHECK_STR(info_of(ep)->transport, test_transport());
}

void pair_listen(struct pair *pair, struct pair_options options)
{
    *pair = (struct pair){.client.other = &pair->server, .server.other = &pair->client};
    OK(vb_open(options.context, &pair->client.ctx));
    OK(vb_open(options.context, &pair->server.ctx));
    OK(vb_listen(pair->server.ctx, listen_address(0), options.listen, &pair->server.listener));
    snprintf(pair->target, sizeof pair->target, "%s",
             target_of(own_host(), vb_listener_port(pair->server.listener)));
}

void pair_connect_with(struct pair *pair, struct pair_options options)
{
    pair_listen(pair, options);
    OK(vb_connect(pair->client.ctx, pair->target, options.connect, &pair->client.ep));
    OK(vb_accept(pair->server.listener, NULL, &pair->server.ep));
    expect_transport(pair->client.ep);
}

void pair_connect(struct pair *pair)
{
    pair_connect_with(pair, (struct pair_options){0});
}

void pair_close(struct pair *pair)
{
    OK(vb_close(pair->client.ctx));
    OK(vb_close(pair->server.ctx));
}

struct end serve(const vb_options *options)
{
    struct end end = {0};
    OK(vb_open(options, &end.ctx));
    OK(vb_listen(end.ctx, listen_address(0), NULL, &end.listener));
    peer_send(parent, vb_listener_port(end.listener));
    OK(vb_accept(end.listener, NULL, &end.ep));
    return end;
}

struct end dial(struct peer *peer, const vb_options *options)
{
    struct end end = {0};
    OK(vb_open(options, &end.ctx));
    OK(vb_connect(end.ctx, target_of(peer_host(peer), peer_recv(peer)), NULL, &end.ep));
    expect_transport(end.ep);
    return end;
}

static bool poll_once(struct end *end, vb_event *event)
{
    if (end->other && end->other->ctx)
        OK(vb_poll(end->other->ctx, NULL, 0, 0));
    return OK(vb_poll(end->ctx, event, 1, 1));
}

vb_event await_event(struct end *end, uint32_t kind, int status)
{
    vb_event event;
    while (!poll_once(end, &event))
        continue;
    if (event.kind == kind && event.status == status)
        return event;
    const char *cause = event.ep ? vb_ep_error(event.ep) : NULL;
    FAIL("the event is of kind %u with status %d, not %u with %d; the endpoint's failure: %s",
         event.kind, event.status, kind, status, cause ? cause : "none");
}

void expect_no_event(struct end *end)
{
    vb_event event;
    for (int64_t until = now_ms() + QUIET_MS; now_ms() < until;)
        if (poll_once(end, &event))
            FAIL("there is an event of kind %u with status %d", event.kind, event.status);
}

void send_tagged(vb_ep *ep, size_t len, uint64_t tag)
{
    void *bytes = filled(len, tag);
    OK(vb_send(ep, bytes, len, NULL));
    free(bytes);
}

void recv_tagged(vb_ep *ep, size_t len, uint64_t tag)
{
    void *bytes = allocate(len);
    size_t received = SIZE_MAX;
    OK(vb_recv(ep, bytes, len, &received, NULL));
    CHECK_EQ(received, len);
    verify(bytes, len, tag);
    free(bytes);
}

void expect_working(struct pair *pair)
{
    send_tagged(pair->client.ep, 33, 1);
    recv_tagged(pair->server.ep, 33, 1);
    send_tagged(pair->server.ep, 34, 2);
    recv_tagged(pair->client.ep, 34, 2);
}

int echo(vb_ep *ep)
{
    size_t capacity = 0, len;
    void *bytes = NULL;
    int rc = 0;
    HERE();
    while (rc == 0) {
        rc = vb_recv(ep, bytes, capacity, &len, NULL);
        if (rc == 0) {
            rc = vb_send(ep, bytes, len, NULL);
        } else if (rc == VB_ERANGE) {
            free(bytes);
            bytes = allocate(capacity = len);
            rc = 0;
        }
    }
    free(bytes);
    return rc;
}

void expect_echo(vb_ep *ep, size_t len, uint64_t tag)
{
    send_tagged(ep, len, tag);
    recv_tagged(ep, len, tag);
}

struct region region_alloc(vb_ctx *ctx, size_t len, uint32_t rights)
{
    vb_mem *mem;
    OK(vb_mem_alloc(ctx, len, VB_MEM_OPTIONS(.flags = rights), &mem));
    return (struct region){mem, vb_mem_base(mem), vb_mem_key(mem, &len)};
}

void send_key(vb_ep *ep, const vb_mem *mem)
{
    size_t len;
    const void *key = vb_mem_key(mem, &len);
    OK(vb_send(ep, key, len, NULL));
}

void recv_key(vb_ep *ep, uint8_t key[VB_KEY_MAX])
{
    size_t len;
    OK(vb_recv(ep, key, VB_KEY_MAX, &len, NULL));
    OK(vb_key_check(key, len, NULL));
}

const vb_ep_info *info_of(vb_ep *ep)
{
    const vb_ep_info *info;
    OK(vb_ep_query(ep, &info));
    return info;
}

bool has_atomics(void)
{
    return !is_over_rdma() || cards_can(VB_CAN_ATOMICS);
}

bool cards_can(uint32_t capability)
{
    const vb_host *host;
    OK(vb_discover(&host));
    for (const vb_device *device = host->devices; device; device = device->next)
        capability &= device->ports->capabilities;
    vb_host_free(host);
    return capability;
}

pthread_t thread_start(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, run, argument), 0);
    return thread;
}

void thread_join(pthread_t thread)
{
    CHECK_EQ(pthread_join(thread, NULL), 0);
}
