/* Many peers, sleeping ones, and one that writes nonsense. */
#include "support/support.h"

#include <poll.h>
#include <sys/mman.h>

TEST(each_of_many_peers_wakes_a_sleeper_whether_it_was_busy_or_idle)
{
    enum {
        PEERS = 150, /* more than are polled directly, and than one word of doorbells has */
        ROUNDS = 2000
    };
    struct pair pair;
    vb_ep *clients[PEERS], *servers[PEERS];
    pair_listen(&pair, (struct pair_options){0});
    for (int i = 0; i < PEERS; i++) {
        OK(vb_connect(pair.client.ctx, pair.target, NULL, &clients[i]));
        OK(vb_accept(pair.server.listener, NULL, &servers[i]));
    }
    uint64_t state = test_seed();
    for (int round = 0; round < ROUNDS; round++) {
        vb_event event;
        size_t i = draw(&state) % PEERS;
        bool sleeps = draw(&state) % 32 == 0;
        struct pollfd ready = {OK(vb_fd(pair.server.ctx)), POLLIN, 0};
        if (sleeps)
            CHECK_EQ(vb_poll(pair.server.ctx, &event, 1, VB_ARM), 0);
        for (uint64_t left = 1 + draw(&state) % 8; left; left--) {
            send_tagged(clients[i], 8, left);
            CHECK(!sleeps || poll(&ready, 1, 0) == 1);
            sleeps = false;
            CHECK_EQ(vb_poll(pair.server.ctx, &event, 1, 0), 1);
            CHECK(event.ep == servers[i]);
            verify(event.data, 8, left);
        }
    }
    pair_close(&pair);
}

enum {
    DRIPS = 3000
};

ROLE(echo_that_sleeps_at_once)
{
    setenv("VERBENA_SPIN_US", "0", 1);
    struct end end = serve(NULL);
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

TEST(no_message_is_missed_by_a_peer_that_is_falling_asleep)
{
    struct peer *peer = peer_start(echo_that_sleeps_at_once);
    struct end end = dial(peer, NULL);
    uint64_t state = test_seed();
    for (int i = 0; i < DRIPS; i++) {
        for (volatile uint64_t spins = draw(&state) % 8 ? 0 : draw(&state) % 40000; spins; spins--)
            continue;
        expect_echo(end.ep, i % 50 ? 8 : 2 * MIB, i);
    }
    OK(vb_close(end.ctx));
    peer_join(peer);
}

/* Overwrite some words in each segment that this process has mapped, mostly near their starts. */
static void scribble(uint64_t *state)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    for (char line[512], *rest; fgets(line, sizeof line, maps);) {
        uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, NULL, 16);
        if (!strstr(line, "memfd:verbena-shm"))
            continue;
        /* Through a second mapping, since the library may remove its own at any moment. */
        uint8_t *segment = mremap((void *)start, 0, end - start, MREMAP_MAYMOVE);
        if (segment == MAP_FAILED)
            continue;
        for (int i = 0; i < 200; i++) {
            uint64_t span = i % 4 ? 96 * KIB : end - start, value = draw(state);
            uint8_t *place = segment + draw(state) % span / sizeof(uint32_t) * sizeof(uint32_t);
            *(volatile uint32_t *)(void *)place = value >> draw(state) % 64;
        }
        munmap(segment, end - start);
    }
    fclose(maps);
}

/* Its own library reads the nonsense too, and must not crash either. */
ROLE(scribbler)
{
    static uint8_t bytes[LARGE_BYTES];
    const vb_op *quiet = VB_OP(.flags = VB_ASYNC | VB_QUIET);
    uint8_t key[VB_KEY_MAX];
    struct end end = serve(NULL);
    uint64_t state = peer_recv(parent);
    recv_key(end.ep, key);
    for (int round = 0; round < 40; round++) {
        for (int i = 0; i < 20; i++) {
            size_t len = draw(&state) % sizeof bytes >> draw(&state) % 18;
            if (i % 4)
                vb_send(end.ep, bytes, len, quiet);
            else
                vb_put(end.ep, bytes, len, key, 0, quiet);
        }
        scribble(&state);
        for (vb_event event; vb_poll(end.ctx, &event, 1, 0) > 0;)
            continue;
    }
    peer_send(parent, 0);
    peer_recv(parent);
}

TEST(a_peer_that_writes_nonsense_harms_only_its_own_connection)
{
    for (uint64_t seed = 0; seed < scaled(5, 20, 500); seed++) {
        struct pair pair;
        vb_ep *ep;
        vb_mem *mem;
        pair_connect(&pair);
        struct peer *peer = peer_start(scribbler);
        OK(vb_connect(pair.client.ctx, target_of(peer_host(peer), peer_recv(peer)), NULL, &ep));
        uint8_t *bytes = filled(3 * LARGE_BYTES, 1), *expected = filled(3 * LARGE_BYTES, 1);
        OK(vb_mem_register(pair.client.ctx, bytes + LARGE_BYTES, LARGE_BYTES,
                           VB_MEM_OPTIONS(.flags = MEM_ALL), &mem));
        peer_send(peer, 1000 * test_seed() + seed);
        send_key(ep, mem);
        while (!peer_has_sent(peer)) {
            vb_event event;
            if (OK(vb_poll(pair.client.ctx, &event, 1, 0)) && event.kind == VB_EV_LARGE)
                vb_recv(ep, bytes + LARGE_BYTES, LARGE_BYTES, NULL, ASYNC);
        }
        expect_working(&pair);
        vb_ep_close(ep, VB_OP(.flags = VB_ABORT));
        peer_kill(peer);
        CHECK_MEM(bytes, expected, LARGE_BYTES);
        CHECK_MEM(bytes + 2 * LARGE_BYTES, expected + 2 * LARGE_BYTES, LARGE_BYTES);
        vb_close(pair.client.ctx);
        OK(vb_close(pair.server.ctx));
        free(bytes);
        free(expected);
    }
}
