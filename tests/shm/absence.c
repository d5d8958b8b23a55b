/* What a program has posted must arrive though it makes no further call, as with a card. */
#include "support/support.h"

#define BYTES (8 * MIB)
#define LONG_EAGER_BYTES (60 * KIB)
#define WORDS 500

struct target {
    struct end end;
    vb_mem *registered;
    uint8_t *bytes;
    struct region allocated;
};

ROLE(poster)
{
    uint8_t registered[VB_KEY_MAX], allocated[VB_KEY_MAX];
    struct end end = serve(NULL);
    uint8_t *bytes = filled(BYTES, 1);
    recv_key(end.ep, registered);
    recv_key(end.ep, allocated);
    OK(vb_put(end.ep, bytes, 8, allocated, 0, NULL));
    OK(vb_flush(end.ep, NULL));
    peer_barrier(parent);
    if (peer_recv(parent)) {
        OK(vb_put(end.ep, bytes, BYTES, registered, 0,
                  VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_NOTIFY, .value = 7)));
        OK(vb_send(end.ep, bytes, LONG_EAGER_BYTES, ASYNC));
    } else {
        for (size_t i = 0; i < WORDS; i++)
            OK(vb_put(end.ep, bytes + 8 * i, 8, registered, 8 * i, NULL));
        OK(vb_put(end.ep, &(uint64_t){7}, 8, allocated, 8, NULL));
        OK(vb_send(end.ep, bytes, 3000, NULL));
    }
    peer_barrier(parent);
    OK(vb_close(end.ctx));
    free(bytes);
}

static struct peer *start_poster(struct target *target, bool is_large)
{
    struct peer *peer = peer_start(poster);
    target->end = dial(peer, NULL);
    target->bytes = allocate(BYTES);
    OK(vb_mem_register(target->end.ctx, target->bytes, BYTES, VB_MEM_OPTIONS(.flags = MEM_ALL),
                       &target->registered));
    target->allocated = region_alloc(target->end.ctx, 16, MEM_ALL);
    send_key(target->end.ep, target->registered);
    send_key(target->end.ep, target->allocated.mem);
    peer_barrier(peer);
    peer_send(peer, is_large);
    return peer;
}

static void finish(struct target *target, struct peer *peer)
{
    peer_barrier(peer);
    peer_join(peer);
    OK(vb_close(target->end.ctx));
    free(target->bytes);
}

TEST(a_long_put_and_its_notification_arrive_while_their_sender_makes_no_call)
{
    struct target target;
    struct peer *peer = start_poster(&target, true);
    vb_event event = AWAIT(&target.end, VB_EV_NOTIFY);
    CHECK_EQ(event.value, 7);
    verify(target.bytes, BYTES, 1);
    recv_tagged(target.end.ep, LONG_EAGER_BYTES, 1);
    finish(&target, peer);
}

TEST(a_burst_of_puts_and_a_flag_arrive_while_neither_end_makes_a_call)
{
    struct target target;
    struct peer *peer = start_poster(&target, false);
    while (__atomic_load_n((uint64_t *)(void *)target.allocated.bytes + 1, __ATOMIC_ACQUIRE) != 7)
        sleep_ms(1);
    recv_tagged(target.end.ep, 3000, 1);
    verify(target.bytes, 8 * (size_t)WORDS, 1);
    finish(&target, peer);
}

TEST(a_message_that_follows_a_refused_put_is_not_delivered)
{
    struct pair pair;
    uint8_t key[VB_KEY_MAX], byte;
    size_t key_len;
    pair_connect(&pair);
    struct region region = region_alloc(pair.server.ctx, 8, MEM_ALL);
    vb_mem_key(region.mem, &key_len);
    memcpy(key, region.key, key_len);
    OK(vb_mem_free(region.mem));
    OK(vb_put(pair.client.ep, "x", 1, key, 0, NULL));
    vb_send(pair.client.ep, "x", 1, NULL);
    OK(vb_poll(pair.server.ctx, NULL, 0, 0));
    FAILS(vb_flush(pair.client.ep, NULL), VB_EACCESS);
    FAILS(vb_recv(pair.server.ep, &byte, 1, NULL, NULL), VB_EPEER);
    vb_close(pair.client.ctx);
    vb_close(pair.server.ctx);
}
