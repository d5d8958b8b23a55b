/*
 * Each way of losing a peer, at each stage: idle, connecting, mid-transfer and in a collective.
 * These tests run on node-a of the cluster topology. Those that lose only a process need no fabric.
 */
#include "../group/patterns.h"
#include "support/lost_peer.h"
#include "support/support.h"

enum {
    RANKS = 5,
    VICTIM = 1,
    NEIGHBOUR = 4, /* on the victim's host, unless that host is lost */
    WARM_UP_CALLS = 2 * PATTERNS,
};

static struct rank join(void)
{
    struct rank self = {.rank = (int)peer_recv(parent), .size = RANKS};
    OK(vb_open(NULL, &self.ctx));
    OK(vb_group_join(self.ctx, VB_GROUP_OPTIONS(.rank = self.rank, .ranks = RANKS), &self.group));
    peer_barrier(parent);
    return self;
}

/* Each survivor passes a message to the next. */
static void expect_survivors_in_touch(const struct rank *self)
{
    int next = (self->rank + 1) % RANKS, previous = (self->rank + RANKS - 1) % RANKS;
    vb_ep *to, *from;
    OK(vb_group_ep(self->group, next + (next == VICTIM), &to));
    OK(vb_group_ep(self->group, previous - (previous == VICTIM), &from));
    send_tagged(to, 100, 1);
    recv_tagged(from, 100, 1);
    OK(vb_flush(to, NULL));
}

ROLE(rank_that_calls_until_it_fails)
{
    struct rank self = join();
    struct trial trial = trial_open(&self, 3 * KIB, false);
    int rc;
    while ((rc = patterns[trial.round % PATTERNS].run(&trial)) == 0)
        if (++trial.round == WARM_UP_CALLS)
            peer_send(parent, 0);
    if (self.rank == VICTIM) {
        peer_send(parent,
                  strstr(vb_error(), "rank 1 had to give up") && strstr(vb_error(), "mlx5_0"));
        peer_recv(parent);
    }
    FAILS(rc, VB_EPEER);
    CHECK(!strncmp(vb_error(), "rank 1 ", 7));
    FAILS(vb_barrier(self.group, NULL), VB_EPEER);
    CHECK(!strncmp(vb_error(), "rank 1 ", 7));
    peer_barrier(parent);
    expect_survivors_in_touch(&self);
    peer_barrier(parent);
    trial_close(&trial);
    vb_close(self.ctx);
}

/* A restarted rank cannot rejoin its job. It must fail, and not hang. */
ROLE(rank_that_comes_back)
{
    struct rank self = join();
    FAILS(vb_barrier(self.group, NULL), VB_EPEER);
    vb_close(self.ctx);
}

static void barrier_with_all(struct peer *ranks[RANKS])
{
    for (int i = 0; i < RANKS; i++)
        if (ranks[i])
            peer_recv(ranks[i]);
    for (int i = 0; i < RANKS; i++)
        if (ranks[i])
            peer_send(ranks[i], 0);
}

static void expect_rank_named(const struct peer_loss *loss)
{
    const char *hosts[RANKS] = {"node-a", "node-b", "node-c",
                                "node-d", [NEIGHBOUR] = loss->loses_host ? "node-c" : "node-b"};
    struct peer *ranks[RANKS];
    int timeout_ms = shorten_timeout();
    make_rendezvous();
    for (int i = 0; i < RANKS; i++)
        peer_send(ranks[i] = peer_start_on(hosts[i], rank_that_calls_until_it_fails), i);
    barrier_with_all(ranks);
    for (int i = 0; i < RANKS; i++)
        peer_recv(ranks[i]);

    struct peer *victim = ranks[VICTIM];
    ranks[VICTIM] = NULL;
    loss->apply(victim);
    int64_t start = now_ms();
    if (loss->restarts) {
        peer_kill(victim);
        peer_send(victim = peer_start_on(hosts[VICTIM], rank_that_comes_back), VICTIM);
        peer_barrier(victim);
    }
    barrier_with_all(ranks);
    CHECK_RANGE(now_ms() - start, 0, timeout_ms + LATENESS_MS);
    barrier_with_all(ranks);
    if (loss == &cardless)
        CHECK(peer_recv(victim)); /* It blames its own card, and no other rank. */
    loss->restarts ? peer_join(victim) : peer_kill(victim);
    for (int i = 0; i < RANKS; i++)
        if (ranks[i])
            peer_join(ranks[i]);
    if (loss->loses_host)
        fault("clear");
}

#define AT_EACH_STAGE(loss)                                                \
    TEST(a_##loss##_peer_is_named_whether_idle_connecting_or_mid_transfer) \
    {                                                                      \
        expect_loss_noticed("node-b", &(loss));                            \
    }                                                                      \
    TEST(a_##loss##_rank_is_named_by_every_other_in_a_collective)          \
    {                                                                      \
        expect_rank_named(&(loss));                                        \
    }

AT_EACH_STAGE(killed)
AT_EACH_STAGE(suspended)
AT_EACH_STAGE(restarted)
AT_EACH_STAGE(powered_off)
AT_EACH_STAGE(partitioned)
AT_EACH_STAGE(cardless)
