#include "support/lost_peer.h"

#include "support/mix.h"
#include "support/support.h"

#include <stdio.h>
#include <unistd.h>

#define MIX_BYTES (64 * KIB)

/* What each endpoint of the test is doing when the peer is lost. It dials the first four. */
enum activity {
    IDLE,
    MIXING,
    ASKING, /* the victim's listener has yet to answer */
    LATE,   /* dials only afterwards */
    ACCEPTED_IDLE,
    ACCEPTED_MIXING,
    ASKED, /* is accepted only afterwards */
    ACTIVITIES
};

struct process {
    vb_ctx *ctx;
    vb_listener *plain, *asking;
    vb_ep *eps[ACTIVITIES];
    struct mix *mixes[ACTIVITIES];
    uint64_t request;
    unsigned open[ACTIVITIES]; /* events that are still due */
};

static void open_process(struct process *process, unsigned port)
{
    OK(vb_open(NULL, &process->ctx));
    OK(vb_listen(process->ctx, listen_address(port), NULL, &process->plain));
    OK(vb_listen(process->ctx, listen_address(0), VB_EP_OPTIONS(.flags = VB_ASK),
                 &process->asking));
}

static void dial_as(struct process *process, enum activity activity, const char *host,
                    unsigned port)
{
    uint32_t flags = activity == ASKING || activity == ASKED || activity == LATE ? VB_ASYNC : 0;
    OK(vb_connect(process->ctx, target_of(host, port), VB_EP_OPTIONS(.flags = flags),
                  &process->eps[activity]));
}

static void start_mixes(struct process *process, uint64_t seed)
{
    process->mixes[MIXING] = mix_start(process->ctx, process->eps[MIXING], seed, MIX_BYTES);
    process->mixes[ACCEPTED_MIXING] =
        mix_start(process->ctx, process->eps[ACCEPTED_MIXING], seed + 1, MIX_BYTES);
}

/* Returns whether there is an event that is neither a mix's nor a request. */
static bool poll_once(struct process *process, vb_event *event)
{
    mix_step(process->mixes[MIXING]);
    mix_step(process->mixes[ACCEPTED_MIXING]);
    if (!OK(vb_poll(process->ctx, event, 1, 1)))
        return false;
    if (event->kind == VB_EV_REQUEST)
        process->request = event->value;
    else if (event->ep_user)
        mix_handle(event);
    return event->kind != VB_EV_REQUEST && !event->ep_user;
}

/* Expect one event for the endpoint's end, for its connect, and for each accepted operation. */
static void await_failure(struct process *self, enum activity activity, bool is_connecting)
{
    self->open[activity] = 1 + (vb_recv(self->eps[activity], NULL, 0, NULL, ASYNC) == 0);
    if (is_connecting)
        self->open[activity] += 1 + (vb_send(self->eps[activity], "x", 1, ASYNC) == 0);
}

static void poll_for_failures(struct process *self)
{
    vb_event event;
    if (!poll_once(self, &event))
        return;
    enum activity activity = 0;
    while (self->eps[activity] != event.ep)
        CHECK(++activity < ACTIVITIES);
    if (!self->open[activity]-- || !event.status)
        FAIL("endpoint %d has an event of kind %u with status %d", activity, event.kind,
             event.status);
}

/*
 * Both ends do this, until each has a request of the other's. On a slow machine a request can time
 * out before it is seen.
 */
static void ask(struct process *self, enum activity activity, struct peer *other, const char *host,
                unsigned port)
{
    for (bool has_told = false; !has_told || !peer_has_sent(other);) {
        if (!self->open[activity]) {
            vb_ep_close(self->eps[activity], NULL);
            dial_as(self, activity, host, port);
            await_failure(self, activity, true);
        }
        poll_for_failures(self);
        if (self->request && !has_told)
            peer_send(other, 0);
        has_told = self->request;
    }
    peer_recv(other);
}

ROLE(victim)
{
    struct process self = {0};
    vb_event event;
    open_process(&self, 0);
    peer_send(parent, getpid());
    peer_send(parent, vb_listener_port(self.plain));
    peer_send(parent, vb_listener_port(self.asking));
    OK(vb_accept(self.plain, NULL, &self.eps[IDLE]));
    OK(vb_accept(self.plain, NULL, &self.eps[MIXING]));
    unsigned port = peer_recv(parent);
    dial_as(&self, ACCEPTED_IDLE, getenv("TEST_SURVIVOR"), port);
    dial_as(&self, ACCEPTED_MIXING, getenv("TEST_SURVIVOR"), port);
    start_mixes(&self, 1);
    while (!peer_has_sent(parent))
        poll_once(&self, &event);
    ask(&self, ASKED, parent, getenv("TEST_SURVIVOR"), peer_recv(parent));
    while (!peer_has_sent(parent))
        poll_once(&self, &event);
}

/* Echoes at the port that it is told, or at any. */
ROLE(bystander)
{
    struct process self;
    open_process(&self, peer_recv(parent));
    peer_send(parent, vb_listener_port(self.plain));
    OK(vb_accept(self.plain, NULL, &self.eps[IDLE]));
    FAILS(echo(self.eps[IDLE]), VB_ECLOSED);
    OK(vb_close(self.ctx));
}

static struct peer *start_bystander(const char *host, unsigned port, vb_ctx *ctx, vb_ep **ep)
{
    struct peer *peer = peer_start_on(host, bystander);
    peer_send(peer, port);
    OK(vb_connect(ctx, target_of(peer_host(peer), peer_recv(peer)), NULL, ep));
    return peer;
}

static bool is_all_over(const struct process *self)
{
    bool is_over = true;
    for (enum activity activity = 0; activity < ACTIVITIES; activity++)
        is_over &=
            self->mixes[activity] ? mix_is_over(self->mixes[activity]) : !self->open[activity];
    return is_over;
}

static void accept_lost_peer(struct process *self)
{
    int rc = vb_accept(self->asking, VB_OP(.flags = VB_ASYNC, .value = self->request),
                       &self->eps[ASKED]);
    if (rc == 0)
        await_failure(self, ASKED, true);
    else
        CHECK(!strcmp(vb_error_id(), "request-gone"));
}

static void expect_named(struct process *self, enum activity activity, const char *name)
{
    char cause[256];
    vb_ep *ep = self->eps[activity];
    CHECK_CONTAINS(vb_ep_error(ep), name);
    int rc = vb_send(ep, "x", 1, NULL);
    CHECK(!strcmp(vb_error(), vb_ep_error(ep)));
    if (activity == ASKING || activity == LATE || activity == ASKED)
        CHECK(rc == VB_EPEER || rc == VB_ETIMEDOUT || rc == VB_EUNREACH || rc == VB_EREFUSED);
    else
        CHECK_EQ(rc, VB_EPEER);
    if (self->mixes[activity])
        CHECK_EQ(mix_close(self->mixes[activity], cause), VB_EPEER);
    else
        vb_ep_close(ep, NULL);
}

static void connect_both_ways(struct process *self, struct peer *victim, unsigned port,
                              unsigned asking_port)
{
    dial_as(self, IDLE, peer_host(victim), port);
    dial_as(self, MIXING, peer_host(victim), port);
    peer_send(victim, vb_listener_port(self->plain));
    OK(vb_accept(self->plain, NULL, &self->eps[ACCEPTED_IDLE]));
    OK(vb_accept(self->plain, NULL, &self->eps[ACCEPTED_MIXING]));
    await_failure(self, IDLE, false);
    await_failure(self, ACCEPTED_IDLE, false);
    start_mixes(self, 2 * test_seed() + 1);
    while (mix_progress(self->mixes[ACCEPTED_MIXING]) < scaled(30, 300, 300))
        poll_for_failures(self);

    peer_send(victim, vb_listener_port(self->asking));
    ask(self, ASKING, victim, peer_host(victim), asking_port);
    CHECK(!vb_ep_error(self->eps[MIXING]) && !vb_ep_error(self->eps[ACCEPTED_MIXING]));
}

void expect_loss_noticed(const char *host, const struct peer_loss *loss)
{
    struct process self = {0};
    vb_ep *healthy, *fresh = NULL;
    char pid[32];
    int timeout_ms = shorten_timeout();
    setenv("TEST_SURVIVOR", own_host(), 1);
    struct peer *lost_peer = peer_start_on(host, victim), *successor = NULL;
    const char *victim_host = peer_host(lost_peer);
    snprintf(pid, sizeof pid, "pid %d", (int)peer_recv(lost_peer));
    unsigned port = peer_recv(lost_peer), asking_port = peer_recv(lost_peer);
    open_process(&self, 0);
    struct peer *other = start_bystander(loss->loses_host ? NULL : host, 0, self.ctx, &healthy);
    connect_both_ways(&self, lost_peer, port, asking_port);

    loss->apply(lost_peer);
    if (loss->restarts) {
        peer_kill(lost_peer);
        successor = start_bystander(host, port, self.ctx, &fresh);
    } else {
        dial_as(&self, LATE, victim_host, port);
        await_failure(&self, LATE, true);
    }
    accept_lost_peer(&self);
    int64_t start = now_ms();
    while (!is_all_over(&self)) {
        poll_for_failures(&self);
        expect_echo(healthy, 5000, start);
    }
    CHECK_RANGE(now_ms() - start, 0, timeout_ms + LATENESS_MS);
    for (enum activity activity = 0; activity < ACTIVITIES; activity++)
        if (self.eps[activity])
            expect_named(&self, activity,
                         activity > LATE
                             ? pid
                             : target_of(victim_host, activity == ASKING ? asking_port : port));
    expect_no_event(&(struct end){.ctx = self.ctx});

    expect_echo(healthy, LARGE_BYTES, 1);
    if (successor)
        expect_echo(fresh, LARGE_BYTES, 2);
    OK(vb_close(self.ctx));
    peer_join(other);
    successor ? peer_join(successor) : peer_kill(lost_peer);
    if (loss->loses_host)
        fault("clear");
}
