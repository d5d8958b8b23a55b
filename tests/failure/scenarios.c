#include "scenarios.h"

#include "support/support.h"
#include "wraps.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum {
    CONNECT_MS = 5000, /* the server may spend its whole timeout on the attempt before */
    BIG = 100 * 1000
};

int scenario_attempts = 1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char errors[4096];

const char *scenario_errors(void)
{
    return errors;
}

/* Sets the last error to "argument" first. If @call fails and leaves that, it set no text. */
#define TRY(call) (HERE(), vb_key_check(NULL, 0, NULL), has_worked(#call, call))

static bool has_worked(const char *call, int rc)
{
    if (rc >= 0)
        return true;
    if (rc == VB_EAGAIN || !strcmp(vb_error_id(), "argument") || strstr(vb_error(), "(null)") ||
        strstr(vb_error(), "Success"))
        FAIL("%s gave %d, and no clear error: %s", call, rc, vb_error());
    pthread_mutex_lock(&lock);
    size_t used = strlen(errors);
    if (!strstr(errors, vb_error()))
        snprintf(errors + used, sizeof errors - used, "\n%s", vb_error());
    pthread_mutex_unlock(&lock);
    return false;
}

static atomic_int server_port;
static atomic_bool client_is_done;

static void echo_with(vb_ep *ep, vb_mem *window, vb_mem *mem)
{
    size_t len;
    const void *key = vb_mem_key(window, &len);
    void *bytes = vb_mem_base(mem);
    for (bool goes_on = TRY(vb_send(ep, key, len, NULL)); goes_on;)
        goes_on = TRY(vb_recv(ep, bytes, BIG, &len, VB_OP(.mem = mem))) &&
                  TRY(vb_send(ep, bytes, len, VB_OP(.mem = len % 2 ? mem : NULL)));
}

static void serve_one(vb_ctx *ctx, vb_ep *ep)
{
    vb_mem *window = NULL, *mem = NULL;
    if (TRY(vb_mem_alloc(ctx, BIG, VB_MEM_OPTIONS(.flags = MEM_ALL), &window)) &&
        TRY(vb_mem_alloc(ctx, BIG, NULL, &mem)))
        echo_with(ep, window, mem);
    TRY(vb_ep_close(ep, NULL));
    OK(vb_mem_free(window));
    OK(vb_mem_free(mem));
}

static bool server(void)
{
    vb_ctx *ctx = NULL;
    vb_listener *listener = NULL;
    for (int i = 0; i < scenario_attempts && !listener; i++)
        if (ctx || TRY(vb_open(NULL, &ctx)))
            TRY(vb_listen(ctx, "127.0.0.1:0", VB_EP_OPTIONS(.flags = VB_ASK), &listener));
    server_port = listener ? vb_listener_port(listener) : -1;
    while (listener && !client_is_done) {
        vb_ep *ep;
        if (TRY(vb_accept(listener, VB_OP(.timeout_ms = 5), &ep)))
            serve_one(ctx, ep);
    }
    TRY(vb_close(ctx));
    return listener;
}

static bool is_echoed(vb_ep *ep, uint8_t *bytes, size_t len, vb_mem *mem)
{
    size_t got;
    fill(bytes, len, len);
    if (!TRY(vb_send(ep, bytes, len, VB_OP(.mem = mem))))
        return false;
    memset(bytes, 0, len);
    if (!TRY(vb_recv(ep, bytes, BIG, &got, VB_OP(.mem = mem))))
        return false;
    CHECK_EQ(got, len);
    verify(bytes, len, len);
    return true;
}

static bool is_echoed_in_events(vb_ctx *ctx, vb_ep *ep)
{
    vb_event event = {0};
    if (!TRY(vb_send(ep, "event", 5, ASYNC)))
        return false;
    while (event.ep != ep || (event.kind != VB_EV_MESSAGE && !event.status))
        OK(vb_poll(ctx, &event, 1, VB_FOREVER));
    if (event.status) {
        CHECK(vb_ep_error(ep));
        return false;
    }
    CHECK(event.len == 5 && !memcmp(event.data, "event", 5));
    return TRY(vb_keep(ctx, event.data)) && OK(vb_release(ctx, event.data)) == 0;
}

static bool accesses_remotely(vb_ep *ep, const uint8_t *key, uint8_t *bytes, vb_mem *mem)
{
    fill(bytes, BIG, 1);
    if (!TRY(vb_put(ep, bytes, BIG, key, 0, VB_OP(.flags = VB_NOTIFY, .mem = mem))) ||
        !TRY(vb_flush(ep, NULL)))
        return false;
    memset(bytes, 0, BIG);
    if (!TRY(vb_get(ep, bytes, BIG, key, 0, VB_OP(.mem = mem))))
        return false;
    verify(bytes, BIG, 1);
    return TRY(vb_fetch_add(ep, 1, NULL, key, 0, NULL)) || !strcmp(vb_error_id(), "no-atomics");
}

static bool exchanges_data(vb_ctx *ctx, vb_ep *ep, uint8_t *bytes, vb_mem *mem)
{
    static const size_t lens[] = {8, 1000, 20000, BIG};
    uint8_t key[VB_KEY_MAX];
    const vb_ep_info *info;
    bool is_well = TRY(vb_recv(ep, key, sizeof key, NULL, NULL)) && TRY(vb_ep_query(ep, &info));
    for (size_t i = 0; i < COUNT(lens) && is_well; i++)
        is_well = is_echoed(ep, bytes, lens[i], NULL);
    /* Enough of them that buffers are posted again, and credits returned. */
    for (int i = 0; i < 80 && is_well; i++)
        is_well = is_echoed(ep, bytes, 16, NULL);
    is_well = is_well && is_echoed(ep, bytes, BIG - 1, mem) && is_echoed_in_events(ctx, ep) &&
              accesses_remotely(ep, key, bytes, NULL) && accesses_remotely(ep, key, bytes, mem);
    if (is_well && !injection_has_fired())
        break_next_send();
    return is_well && is_echoed(ep, bytes, 24, NULL);
}

/* A route joins two cards, so there is none without the fabric. */
static bool resolves(const char *target)
{
    if (!getenv("VERBENA_FABRIC"))
        return true;
    const vb_route *route = NULL;
    bool is_found = TRY(vb_resolve(target, NULL, &route));
    vb_route_free(route);
    return is_found;
}

static bool client(void)
{
    static uint8_t bytes[BIG];
    char target[32];
    vb_ctx *ctx = NULL;
    bool is_done = false;
    while (!server_port)
        sleep_ms(1);
    snprintf(target, sizeof target, "localhost:%d", (int)server_port);
    for (int i = 0; i < scenario_attempts && !is_done && server_port > 0; i++) {
        vb_ep *ep = NULL;
        vb_mem *mem = NULL;
        is_done = (ctx || TRY(vb_open(NULL, &ctx))) && resolves(target) &&
                  TRY(vb_mem_register(ctx, bytes, BIG, NULL, &mem)) &&
                  TRY(vb_connect(ctx, target, VB_EP_OPTIONS(.timeout_ms = CONNECT_MS), &ep)) &&
                  exchanges_data(ctx, ep, bytes, mem);
        TRY(vb_ep_close(ep, NULL));
        OK(vb_mem_free(mem));
    }
    TRY(vb_close(ctx));
    client_is_done = true;
    return is_done;
}

static bool gathers(vb_group *group, size_t len, uint8_t *mine, uint8_t *all)
{
    fill(mine, len, vb_group_rank(group));
    if (!TRY(vb_all_gather(group, mine, all, len, NULL)))
        return false;
    verify(all, len, 0);
    verify(all + len, len, 1);
    return true;
}

/* By default, at the directory that the run has put in the environment. */
static bool take_part(uint32_t rank, const char *rendezvous)
{
    static uint8_t bytes[2][3 * BIG];
    uint8_t *mine = bytes[rank], *all = mine + BIG;
    vb_group_options options =
        *VB_GROUP_OPTIONS(.rendezvous = rendezvous, .key = "secret", .rank = rank, .ranks = 2);
    vb_ctx *ctx;
    vb_group *group;
    bool is_done = TRY(vb_open(NULL, &ctx)) && TRY(vb_group_join(ctx, &options, &group)) &&
                   TRY(vb_barrier(group, NULL)) && gathers(group, 8, mine, all) &&
                   gathers(group, BIG, mine, all) &&
                   TRY(vb_scatter(group, all, mine, 64, 0, NULL)) && TRY(vb_barrier(group, NULL));
    TRY(vb_close(ctx));
    return is_done;
}

static bool rank_0(void)
{
    return take_part(0, NULL);
}

static bool rank_1(void)
{
    return take_part(1, NULL);
}

/* Each run has an address of its own. */
static bool take_part_by_tcp(uint32_t rank)
{
    char address[32];
    unsigned pid = getpid();
    snprintf(address, sizeof address, "127.%u.%u.%u:7500", pid >> 16, pid >> 8 & 255, pid & 255);
    return take_part(rank, address);
}

static bool rank_0_by_tcp(void)
{
    return take_part_by_tcp(0);
}

static bool rank_1_by_tcp(void)
{
    return take_part_by_tcp(1);
}

/* Other runs share the group, and a packet may be lost, so any packet will do. */
static bool receives_a_packet(vb_ep *ep)
{
    uint8_t bytes[8] = {0};
    const vb_multicast_info *info;
    for (int i = 0; i < 40; i++) /* more than a send queue holds */
        if (!TRY(vb_send(ep, bytes, sizeof bytes, NULL)))
            return false;
    return TRY(vb_flush(ep, NULL)) && TRY(vb_multicast_query(ep, &info)) &&
           TRY(vb_recv(ep, bytes, sizeof bytes, NULL, VB_OP(.timeout_ms = 1000)));
}

static bool member(void)
{
    vb_ctx *ctx = NULL;
    bool is_done = false;
    for (int i = 0; i < scenario_attempts && !is_done; i++) {
        vb_ep *ep = NULL;
        is_done = (ctx || TRY(vb_open(NULL, &ctx))) &&
                  TRY(vb_multicast_join(ctx, "239.1.1.1", NULL, &ep)) && receives_a_packet(ep);
        TRY(vb_ep_close(ep, NULL));
    }
    TRY(vb_close(ctx));
    return is_done;
}

const struct scenario *scenario_find(const char *name)
{
    static const struct scenario scenarios[] = {{"pair", client, server, true},
                                                {"job", rank_0, rank_1, false},
                                                {"tcp-job", rank_0_by_tcp, rank_1_by_tcp, false},
                                                {"multicast", member, NULL, true}};
    for (size_t i = 0; i < COUNT(scenarios); i++)
        if (!strcmp(scenarios[i].name, name))
            return &scenarios[i];
    return NULL;
}
