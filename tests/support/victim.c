#include "support/victim.h"

#include "support/mix.h"
#include "support/support.h"

#include <stdio.h>
#include <unistd.h>

#define MIX_BYTES (64 * KIB)

/* What an endpoint of the witness is doing when the harm comes. It has dialled the first four. */
enum way {
    IDLE,
    MIXING,
    ASKING, /* the victim's listener has yet to answer */
    LATE,   /* dials only afterwards */
    ACCEPTED_IDLE,
    ACCEPTED_MIXING,
    ASKED, /* is accepted only afterwards */
    WAYS
};

struct party {
    vb_ctx *ctx;
    vb_listener *plain, *asking;
    vb_ep *eps[WAYS];
    struct mix *mixes[WAYS];
    uint64_t request;
    unsigned open[WAYS]; /* events that are still due */
};

static void open_party(struct party *party, unsigned port)
{
    OK(vb_open(NULL, &party->ctx));
    OK(vb_listen(party->ctx, listen_address(port), NULL, &party->plain));
    OK(vb_listen(party->ctx, listen_address(0), VB_EP_OPTIONS(.flags = VB_ASK), &party->asking));
}

static void dial_as(struct party *party, enum way way, const char *host, unsigned port)
{
    uint32_t flags = way == ASKING || way == ASKED || way == LATE ? VB_ASYNC : 0;
    OK(vb_connect(party->ctx, target_of(host, port), VB_EP_OPTIONS(.flags = flags),
                  &party->eps[way]));
}

static void start_mixes(struct party *party, uint64_t seed)
{
    party->mixes[MIXING] = mix_start(party->ctx, party->eps[MIXING], seed, MIX_BYTES);
    party->mixes[ACCEPTED_MIXING] =
        mix_start(party->ctx, party->eps[ACCEPTED_MIXING], seed + 1, MIX_BYTES);
}

/* Returns whether there is an event that is neither a mix's nor a request. */
static bool turn(struct party *party, vb_event *event)
{
    mix_step(party->mixes[MIXING]);
    mix_step(party->mixes[ACCEPTED_MIXING]);
    if (!OK(vb_poll(party->ctx, event, 1, 1)))
        return false;
    if (event->kind == VB_EV_REQUEST)
        party->request = event->value;
    else if (event->ep_user)
        mix_hear(event);
    return event->kind != VB_EV_REQUEST && !event->ep_user;
}

ROLE(victim)
{
    struct party self = {0};
    vb_event event;
    open_party(&self, 0);
    tell(director, getpid());
    tell(director, vb_listener_port(self.plain));
    tell(director, vb_listener_port(self.asking));
    OK(vb_accept(self.plain, NULL, &self.eps[IDLE]));
    OK(vb_accept(self.plain, NULL, &self.eps[MIXING]));
    unsigned port = hear(director);
    dial_as(&self, ACCEPTED_IDLE, getenv("TEST_WITNESS"), port);
    dial_as(&self, ACCEPTED_MIXING, getenv("TEST_WITNESS"), port);
    start_mixes(&self, 1);
    while (!has_spoken(director))
        turn(&self, &event);
    dial_as(&self, ASKED, getenv("TEST_WITNESS"), hear(director));
    while (!self.request)
        turn(&self, &event);
    tell(director, 0);
    while (!has_spoken(director))
        turn(&self, &event);
}

/* Echoes at the port that it is told, or at any. */
ROLE(bystander)
{
    struct party self;
    open_party(&self, hear(director));
    tell(director, vb_listener_port(self.plain));
    OK(vb_accept(self.plain, NULL, &self.eps[IDLE]));
    FAILS(echo(self.eps[IDLE]), VB_ECLOSED);
    OK(vb_close(self.ctx));
}

static struct peer *start_bystander(const char *host, unsigned port, vb_ctx *ctx, vb_ep **ep)
{
    struct peer *peer = peer_start_on(host, bystander);
    tell(peer, port);
    OK(vb_connect(ctx, target_of(peer_host(peer), hear(peer)), NULL, ep));
    return peer;
}

/* An event is due for the end, for a connect, and for each operation that is not refused. */
static void await_failure(struct party *self, enum way way, bool is_connecting)
{
    self->open[way] = 1 + (vb_recv(self->eps[way], NULL, 0, NULL, ASYNC) == 0);
    if (is_connecting)
        self->open[way] += 1 + (vb_send(self->eps[way], "x", 1, ASYNC) == 0);
}

static void watch(struct party *self)
{
    vb_event event;
    if (!turn(self, &event))
        return;
    enum way way = 0;
    while (self->eps[way] != event.ep)
        CHECK(++way < WAYS);
    if (!self->open[way]-- || !event.status)
        FAIL("way %d has an event of kind %u with status %d", way, event.kind, event.status);
}

static bool is_all_over(const struct party *self)
{
    bool is_over = true;
    for (enum way way = 0; way < WAYS; way++)
        is_over &= self->mixes[way] ? mix_is_over(self->mixes[way]) : !self->open[way];
    return is_over;
}

static void accept_the_lost(struct party *self)
{
    int rc = vb_accept(self->asking, VB_OP(.flags = VB_ASYNC, .value = self->request),
                       &self->eps[ASKED]);
    if (rc == 0)
        await_failure(self, ASKED, true);
    else
        CHECK(!strcmp(vb_error_id(), "request-gone"));
}

static void expect_named(struct party *self, enum way way, const char *name)
{
    char cause[256];
    vb_ep *ep = self->eps[way];
    CHECK_CONTAINS(vb_ep_error(ep), name);
    int rc = vb_send(ep, "x", 1, NULL);
    CHECK(!strcmp(vb_error(), vb_ep_error(ep)));
    if (way == ASKING || way == LATE || way == ASKED)
        CHECK(rc == VB_EPEER || rc == VB_ETIMEDOUT || rc == VB_EUNREACH || rc == VB_EREFUSED);
    else
        CHECK_EQ(rc, VB_EPEER);
    if (self->mixes[way])
        CHECK_EQ(mix_close(self->mixes[way], cause), VB_EPEER);
    else
        vb_ep_close(ep, NULL);
}

static void engage(struct party *self, struct peer *victim, unsigned port, unsigned asking_port)
{
    dial_as(self, IDLE, peer_host(victim), port);
    dial_as(self, MIXING, peer_host(victim), port);
    tell(victim, vb_listener_port(self->plain));
    OK(vb_accept(self->plain, NULL, &self->eps[ACCEPTED_IDLE]));
    OK(vb_accept(self->plain, NULL, &self->eps[ACCEPTED_MIXING]));
    await_failure(self, IDLE, false);
    await_failure(self, ACCEPTED_IDLE, false);
    start_mixes(self, 2 * test_seed() + 1);
    while (mix_progress(self->mixes[ACCEPTED_MIXING]) < scaled(30, 300, 300))
        watch(self);

    dial_as(self, ASKING, peer_host(victim), asking_port);
    await_failure(self, ASKING, true);
    tell(victim, vb_listener_port(self->asking));
    while (!self->request || !has_spoken(victim))
        watch(self);
    CHECK(!vb_ep_error(self->eps[MIXING]) && !vb_ep_error(self->eps[ACCEPTED_MIXING]));
}

void expect_loss_noticed(const char *host, const struct harm *harm)
{
    struct party self = {0};
    vb_ep *healthy, *fresh = NULL;
    char pid[32];
    int timeout_ms = be_impatient();
    setenv("TEST_WITNESS", own_host(), 1);
    struct peer *doomed = peer_start_on(host, victim), *successor = NULL;
    const char *victim_host = peer_host(doomed);
    snprintf(pid, sizeof pid, "pid %d", (int)hear(doomed));
    unsigned port = hear(doomed), asking_port = hear(doomed);
    open_party(&self, 0);
    struct peer *other = start_bystander(harm->takes_host ? NULL : host, 0, self.ctx, &healthy);
    engage(&self, doomed, port, asking_port);

    harm->strike(doomed);
    if (harm->restarts) {
        peer_kill(doomed);
        successor = start_bystander(host, port, self.ctx, &fresh);
    } else {
        dial_as(&self, LATE, victim_host, port);
        await_failure(&self, LATE, true);
    }
    accept_the_lost(&self);
    int64_t start = now_ms();
    while (!is_all_over(&self)) {
        watch(&self);
        expect_echo(healthy, 5000, start);
    }
    CHECK_RANGE(now_ms() - start, 0, timeout_ms + LATENESS_MS);
    for (enum way way = 0; way < WAYS; way++)
        if (self.eps[way])
            expect_named(&self, way,
                         way > LATE ? pid
                                    : target_of(victim_host, way == ASKING ? asking_port : port));
    expect_no_event(&(struct end){.ctx = self.ctx});

    expect_echo(healthy, LARGE_BYTES, 1);
    if (successor)
        expect_echo(fresh, LARGE_BYTES, 2);
    OK(vb_close(self.ctx));
    peer_join(other);
    successor ? peer_join(successor) : peer_kill(doomed);
    if (harm->takes_host)
        fault("clear");
}
