/* Connecting, accepting and closing, and the events of a rank. */
#include "rank.h"

#include <stdio.h>
#include <string.h>

enum {
    DIALLED_MAX = 2, /* open at once, by one rank */
    DEPTH = 8,       /* low enough to meet VB_EAGAIN */
};

/* A lent message that is being kept, and a copy of it. */
static struct {
    const void *data;
    size_t len;
    uint8_t copy[BYTES_MAX];
} kept;

static const struct endpoint *paused;

struct endpoint *next_endpoint(struct endpoint *after)
{
    const struct endpoint *end = self.endpoints + model->side_count;
    for (struct endpoint *e = after ? after + 1 : self.endpoints; e < end; e++)
        if (e->side)
            return e;
    return NULL;
}

struct endpoint *pick_endpoint(void)
{
    unsigned count = 0, choice = pick(1 << 30);
    EACH_ENDPOINT (e)
        count += e->ep != NULL;
    choice %= count ? count : 1;
    EACH_ENDPOINT (e)
        if (e->ep && choice-- == 0)
            return e;
    return NULL;
}

static const char *name_of(const struct endpoint *endpoint)
{
    return subject("conn %d,", (int)(endpoint - self.endpoints) / 2);
}

void endpoints_start(void)
{
    char address[16];
    snprintf(address, sizeof address, ":%d", FIRST_PORT + self.rank);
    NEED(vb_listen(self.ctx, address,
                   VB_EP_OPTIONS(.flags = one_in(2) ? VB_ASK : 0, .max_message = MAX_MESSAGE,
                                 .depth = DEPTH),
                   &self.listener) == 0);
    for (int id = 0; id < model->size * (model->size - 1); id++) {
        struct endpoint *endpoint = &self.endpoints[id];
        if (model->sides[id].rank != self.rank)
            continue;
        *endpoint = (struct endpoint){.side = &model->sides[id], .is_groups = true};
        NEED(vb_group_ep(self.group, endpoint->side->peer, &endpoint->ep) == 0);
        vb_ep_set_user(endpoint->ep, endpoint);
    }
}

/* A connection that was made during a fault may have been made twice, or only at one end. */
static void connected(struct endpoint *endpoint, int status)
{
    struct side *side = endpoint->side;
    unsigned faults = run->faults_at_dial[side->id & ~1];
    note("%s connecting gave %d", name_of(endpoint), status);
    side->disruptions += faults % 2 || faults != model->faults;
    side->is_connected = status == 0;
    if (status)
        model_ended(side, status);
    endpoint->has_ended |= status != 0;
}

void endpoint_dial(void)
{
    int peer = (self.rank + 1 + (int)pick(model->size - 1)) % model->size, open = 0;
    EACH_ENDPOINT (e)
        open += !e->is_groups && e->side->id % 2 == 0;
    if (open >= DIALLED_MAX || model->side_count > SIDES_MAX - 2 * RANKS_MAX)
        return;
    int id = atomic_fetch_add(&model->side_count, 2);
    struct side *side = &model->sides[id], *other = model_other(side);
    side->rank = other->peer = self.rank;
    side->peer = other->rank = peer;
    side->dialled_at_ms = other->dialled_at_ms = now_ms();
    run->faults_at_dial[id] = model->faults;

    /* Each card is on a network of its own, so the choice here is the peer's too. */
    char target[32], card[16] = "";
    if (model->has_two_cards && one_in(2)) {
        side->card = other->card = 1 + (int)pick(2);
        snprintf(card, sizeof card, "mlx5_%d", side->card - 1);
    }
    snprintf(target, sizeof target, "%s:%d", run->ranks[peer].host, FIRST_PORT + peer);
    struct endpoint *endpoint = &self.endpoints[id];
    endpoint->side = side;
    bool blocks = one_in(3) && begin_blocking(peer);
    note("%s dials rank %d%s %s", name_of(endpoint), peer, blocks ? " and blocks" : "", card);
    int rc =
        vb_connect(self.ctx, target,
                   VB_EP_OPTIONS(.flags = blocks ? 0 : VB_ASYNC, .user = endpoint,
                                 .ports = *card ? card : NULL, .data = &id, .data_len = sizeof id,
                                 .max_message = MAX_MESSAGE, .depth = DEPTH),
                   &endpoint->ep);
    end_blocking();
    if (rc || blocks)
        connected(endpoint, rc);
    if (rc)
        *endpoint = (struct endpoint){0};
}

static void answer(const vb_event *request)
{
    static bool was_answered[SIDES_MAX];
    int id = -1;
    if (request->len == sizeof id)
        memcpy(&id, request->data, sizeof id);
    if (id < 0 || id >= model->side_count || model->sides[id].peer != self.rank) {
        report(RULE_MESSAGE, subject("rank %d:", self.rank), "a request has wrong private data");
        return;
    }
    struct side *side = &model->sides[id + 1];
    struct endpoint *endpoint = &self.endpoints[id + 1];
    bool rejects = was_answered[id] || one_in(16);
    was_answered[id] = true;
    if (rejects) {
        side->disruptions++;
        note("%s rejects", name_of(endpoint));
        vb_reject(self.listener, "not this one", VB_OP(.value = request->value));
        return;
    }
    endpoint->side = side;
    int rc = vb_accept(self.listener,
                       VB_OP(.flags = VB_ASYNC, .value = request->value, .user = endpoint),
                       &endpoint->ep);
    if (rc) {
        connected(endpoint, rc);
        *endpoint = (struct endpoint){0};
    }
}

static void closed(struct endpoint *endpoint, int status)
{
    note("%s the close gave %d", name_of(endpoint), status);
    endpoint->close_is_done = true;
    endpoint->side->close_status = status;
}

static void close_with(struct endpoint *endpoint, uint32_t flags)
{
    endpoint->is_aborted = flags & VB_ABORT;
    endpoint->side->disruptions += endpoint->is_aborted;
    endpoint->side->is_closing = true;
    note("%s %s%s", name_of(endpoint), endpoint->is_aborted ? "aborts" : "closes",
         flags & VB_ASYNC ? "" : " and blocks");
    int rc = vb_ep_close(endpoint->ep, VB_OP(.flags = flags, .user = endpoint));
    endpoint->ep = NULL;
    if (rc || !(flags & VB_ASYNC))
        closed(endpoint, rc);
}

void endpoint_close(struct endpoint *endpoint)
{
    uint32_t flags = one_in(5) ? VB_ABORT : 0;
    bool blocks = one_in(2) && begin_blocking(endpoint->side->peer);
    close_with(endpoint, flags | (blocks ? 0 : VB_ASYNC));
    end_blocking();
}

void endpoint_pause(struct endpoint *endpoint)
{
    NEED(vb_ep_pause(endpoint->ep, 1) == 0 && vb_wake(self.ctx) == 0);
    paused = endpoint;
    serve(1);
    paused = NULL;
    NEED(!endpoint->ep || vb_ep_pause(endpoint->ep, 0) == 0);
}

static void release_kept(void)
{
    if (!kept.data)
        return;
    if (memcmp(kept.data, kept.copy, kept.len) != 0)
        report(RULE_BUFFER, subject("rank %d:", self.rank), "a kept message has changed");
    NEED(vb_release(self.ctx, kept.data) == 0);
    kept.data = NULL;
}

static void take_message(struct endpoint *endpoint, const vb_event *event)
{
    note("%s polls message %u (%zu bytes)", name_of(endpoint), endpoint->side->claimed,
         (size_t)event->len);
    if (endpoint == paused || (endpoint->has_ended && endpoint->side->is_connected))
        report(RULE_MESSAGE, name_of(endpoint), "a message came after a pause or the end");
    model_message(endpoint->side, event->data, event->len);
    if (event->len && event->len <= BYTES_MAX && one_in(8)) {
        release_kept();
        NEED(vb_keep(self.ctx, event->data) == 0);
        kept.data = event->data;
        kept.len = event->len;
        memcpy(kept.copy, kept.data, kept.len);
    }
}

static bool is_endpoint(const void *user)
{
    return (uintptr_t)user - (uintptr_t)self.endpoints < sizeof self.endpoints;
}

static void handle_event(const vb_event *event)
{
    struct endpoint *endpoint = event->kind == VB_EV_DONE ? event->user : event->ep_user;
    if (event->kind == VB_EV_REQUEST) {
        answer(event);
    } else if (event->kind == VB_EV_DONE && !is_endpoint(endpoint)) {
        transfer_done(event);
    } else if (!is_endpoint(endpoint) || !endpoint->side) {
        report(RULE_OUTCOME, subject("rank %d:", self.rank), "event %u names no open endpoint",
               event->kind);
    } else if (event->kind == VB_EV_DONE) {
        closed(endpoint, event->status);
    } else if (event->kind == VB_EV_CONNECTED) {
        connected(endpoint, event->status);
    } else if (event->kind == VB_EV_MESSAGE) {
        take_message(endpoint, event);
    } else if (event->kind == VB_EV_LARGE) {
        endpoint->must_claim = endpoint->side->claimed + 1;
    } else if (event->kind == VB_EV_NOTIFY) {
        note("%s is notified of put %u", name_of(endpoint), (unsigned)event->value);
        model_notified(endpoint->side, event->value);
    } else if (event->kind == VB_EV_ENDED) {
        const char *cause = vb_ep_error(endpoint->ep);
        note("%s ends with %d %s", name_of(endpoint), event->status,
             cause && event->status != VB_ECLOSED ? cause : "");
        endpoint->has_ended = true;
        model_ended(endpoint->side, event->status);
    }
}

/* All events of a closed endpoint have been handled once the queue is empty. */
static void settle(void)
{
    transfers_settle();
    EACH_ENDPOINT (e) {
        if (!e->close_is_done)
            continue;
        if (!e->is_aborted)
            model_closed(e->side);
        *e = (struct endpoint){0};
    }
}

void serve(int timeout_ms)
{
    vb_event events[16];
    int count = vb_poll(self.ctx, events, 1 + (int)pick(COUNT(events)), timeout_ms);
    NEED(count >= 0);
    for (int i = 0; i < count; i++)
        handle_event(&events[i]);
    if (count == 0)
        settle();
    EACH_ENDPOINT (e) {
        if (e->ep && e->has_ended && !e->is_groups && one_in(4))
            close_with(e, VB_ASYNC);
        if (!e->ep || e->has_ended)
            continue;
        if (e->side->claimed < e->must_claim)
            transfer_start(e, RECV, OWED);
        if (e->side->messages_accepted < run->wanted[e->side->id])
            transfer_start(e, SEND, OWED);
    }
}

void endpoints_close_context(void)
{
    release_kept();
    /* It stays blocked, so that no peer begins to wait for it. */
    run->ranks[self.rank].is_blocked = true;
    model->ranks[self.rank].is_closing = true;
    if (one_in(2))
        NEED(vb_listener_close(self.listener) == 0);
    note("calls vb_close()");
    int rc = vb_close(self.ctx);
    note("vb_close() gave %d %s", rc, rc ? vb_error() : "");
    model->ranks[self.rank].close_status = rc;
    EACH_ENDPOINT (e) {
        /* The result of a close that was already reported is not known to be repeated. */
        if (e->close_is_done || e->is_aborted)
            continue;
        note("%s vb_close() gave %d", name_of(e), rc);
        e->side->closed_with_context = true;
        e->side->close_status = rc;
        model_closed(e->side);
    }
}
