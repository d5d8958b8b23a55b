#include "counter.h"

#include <stdatomic.h>

static const char *const transports[WAYS] = {"shm", "tcp", "rdma"};

/* Any other order is a number of additions. */
#define LEAVE 0
#define TRY_ONE UINT64_MAX

void counter_open(struct counter *counter, enum memory memory)
{
    *counter = (struct counter){0};
    const vb_mem_options *options = VB_MEM_OPTIONS(.flags = MEM_ALL);
    OK(vb_open(NULL, &counter->ctx));
    OK(vb_listen(counter->ctx, listen_address(0), NULL, &counter->listener));
    OK(memory == ALLOCATED ? vb_mem_alloc(counter->ctx, sizeof counter->own, options, &counter->mem)
                           : vb_mem_register(counter->ctx, counter->own, sizeof counter->own,
                                             options, &counter->mem));
    counter->word = (uint64_t *)vb_mem_base(counter->mem) + COUNTER_WORDS - 1;
}

/* The tickets are the old values that its additions gave. */
static struct {
    vb_ep *ep;
    uint8_t key[VB_KEY_MAX];
    uint64_t offset, count, tickets;
} adder;

/* Each third addition is a compare-and-swap. */
static void add_one(void)
{
    uint64_t old = 0;
    if (adder.count % 3) {
        OK(vb_fetch_add(adder.ep, 1, &old, adder.key, adder.offset, NULL));
    } else {
        OK(vb_fetch_add(adder.ep, 0, &old, adder.key, adder.offset, NULL));
        uint64_t expected = old;
        OK(vb_compare_swap(adder.ep, expected, expected + 1, &old, adder.key, adder.offset, NULL));
        if (old != expected)
            OK(vb_fetch_add(adder.ep, 1, &old, adder.key, adder.offset, NULL));
    }
    adder.count++;
    adder.tickets += old;
}

/* It reports when it has made @least additions, and goes on. */
static void add_until_stopped(uint64_t least)
{
    while (least--)
        add_one();
    peer_send(parent, 0);
    while (adder.count % 16 || !peer_has_sent(parent))
        add_one();
    peer_recv(parent);
    peer_send(parent, adder.count);
    peer_send(parent, adder.tickets);
    adder.count = adder.tickets = 0;
}

static void try_one(void)
{
    uint64_t old = 0;
    peer_send(parent, vb_fetch_add(adder.ep, 1, &old, adder.key, adder.offset, NULL));
    peer_send(parent, old);
}

ROLE(adding_peer)
{
    vb_ctx *ctx;
    const char *transport = transports[peer_recv(parent)];
    adder.offset = peer_recv(parent);
    OK(vb_open(VB_OPTIONS(.transports = transport), &ctx));
    OK(vb_connect(ctx, target_of(own_host(), peer_recv(parent)), NULL, &adder.ep));
    CHECK_STR(info_of(adder.ep)->transport, transport);
    recv_key(adder.ep, adder.key);
    for (uint64_t order; (order = peer_recv(parent)) != LEAVE;) {
        if (order == TRY_ONE)
            try_one();
        else
            add_until_stopped(order);
    }
    OK(vb_close(ctx));
}

void counter_connect(struct counter *counter, enum way way, const vb_mem *mem)
{
    vb_ep *ep;
    struct peer *peer = counter->peers[way] = peer_start(adding_peer);
    peer_send(peer, way);
    peer_send(peer, (uintptr_t)counter->word - (uintptr_t)vb_mem_base(mem));
    peer_send(peer, vb_listener_port(counter->listener));
    OK(vb_accept(counter->listener, NULL, &ep));
    send_key(ep, mem);
    OK(vb_flush(ep, NULL));
}

void counter_start(struct counter *counter, enum way way, size_t least)
{
    peer_send(counter->peers[way], least);
    peer_recv(counter->peers[way]);
}

void counter_stop(struct counter *counter, enum way way)
{
    peer_send(counter->peers[way], 0);
    counter->count += peer_recv(counter->peers[way]);
    counter->tickets += peer_recv(counter->peers[way]);
}

int counter_try(struct counter *counter, enum way way)
{
    struct peer *peer = counter->peers[way];
    peer_send(peer, TRY_ONE);
    while (!peer_has_sent(peer)) { /* A connection recovers only while both programs make calls. */
        OK(vb_poll(counter->ctx, NULL, 0, 0));
        sleep_ms(1);
    }
    int rc = (int)peer_recv(peer);
    counter->count += rc == 0;
    counter->tickets += peer_recv(peer);
    return rc;
}

void counter_disconnect(struct counter *counter, enum way way)
{
    peer_send(counter->peers[way], LEAVE);
    peer_join(counter->peers[way]);
    counter->peers[way] = NULL;
}

void counter_check_and_close(struct counter *counter)
{
    for (enum way way = 0; way < WAYS; way++)
        if (counter->peers[way])
            counter_disconnect(counter, way);
    CHECK_EQ(atomic_load((_Atomic uint64_t *)counter->word), counter->count);
    CHECK_EQ(counter->tickets, counter->count * (counter->count - 1) / 2);
    OK(vb_close(counter->ctx));
}
