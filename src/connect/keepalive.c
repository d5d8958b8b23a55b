#include "connect/keepalive.h"

#include "connect/notice.h"
#include "connect/rail_news.h"

#define NEWS_GAP_NS (100 * VBI_US) /* between the pings that tell of a change of ports */
enum {
    PINGS_MIN = 8
};

static bool has_open_claim(const struct vbi_wireup *wireup)
{
    return wireup->session->claim.notice && wireup->session->main == wireup;
}

static uint16_t news_of(const struct vbi_wireup *wireup)
{
    return wireup->agent->ports_epoch << 1 | wireup->session->wants_rails;
}

static void send_ping(struct vbi_wireup *wireup)
{
    if (wireup->keepalive.awaits_pong && !vbi_wireup_is_lossy(wireup))
        return;
    wireup->keepalive.awaits_pong = true;
    wireup->keepalive.sent = news_of(wireup);
    const struct vbi_session *session = wireup->session;
    struct vbi_message ping = {.type = VBI_MSG_PING,
                               .flags = session->wants_rails ? VBI_WANTS_RAILS : 0,
                               .ports_epoch = wireup->agent->ports_epoch};
    if (has_open_claim(wireup)) {
        ping.atomic_region = session->claim.region;
        ping.atomic_card = session->claim.notice->card;
    }
    vbi_wireup_send(wireup, &ping);
}

void vbi_wireup_repeat_soon(struct vbi_wireup *wireup, int64_t now)
{
    wireup->retry_ns = VBI_RETRY_FIRST_NS;
    vbi_timer_set(&wireup->agent->loop, &wireup->timer,
                  VBI_MIN(wireup->timer.at, now + wireup->retry_ns));
}

/* Returns the time of the next repeat. */
static int64_t repeat_open_messages(struct vbi_wireup *wireup, int64_t now)
{
    if (wireup->session->end.bye)
        vbi_wireup_send_bye(wireup);
    else if (has_open_claim(wireup))
        send_ping(wireup);
    else
        return VBI_NEVER;
    wireup->retry_ns = VBI_CLAMP(2 * wireup->retry_ns, VBI_RETRY_FIRST_NS, VBI_RETRY_MAX_NS);
    return now + wireup->retry_ns;
}

static bool take_mark(const struct vbi_session *session, unsigned slot)
{
    return session->traffic &&
           atomic_exchange_explicit(&session->traffic[slot], false, memory_order_relaxed);
}

/*
 * A completion proves a rail's path. The main rail also stands for the peer's process, which only
 * a frame proves. Either came at some time since the last look, so that look counts as its time.
 */
static bool take_traffic(struct vbi_wireup *wireup, int64_t now)
{
    struct vbi_session *session = wireup->session;
    int64_t since = wireup->keepalive.checked_at;
    wireup->keepalive.checked_at = now;
    bool has_completed = take_mark(session, wireup->traffic_slot);
    bool is_heard = wireup->is_main ? take_mark(session, 0) : has_completed;
    if ((is_heard || has_completed) && session->is_dialler)
        vbi_rails_on_traffic(session);
    if (!is_heard)
        return false;
    wireup->keepalive.heard_at = VBI_MAX(wireup->keepalive.heard_at, since);
    wireup->keepalive.unanswered = 0;
    if (wireup->is_main)
        session->heard_at = VBI_MAX(session->heard_at, since);
    return true;
}

/* Only a keep-alive tells the dialler that this end wants rails, or that its ports have changed. */
static bool has_news(const struct vbi_wireup *wireup)
{
    return wireup->is_main && !wireup->is_dialler && wireup->keepalive.told != news_of(wireup);
}

/*
 * Quiet for a quarter of the timeout: ask. For half: try other paths, for the other half. Questions
 * are counted too, since time in which this process did not run is no fault of the peer's.
 */
void vbi_wireup_keep_alive(struct vbi_wireup *wireup, int64_t now)
{
    struct vbi_loop *loop = &wireup->agent->loop;
    int64_t timeout_ns = wireup->agent->timeout_ns;
    bool is_busy = take_traffic(wireup, now);
    int64_t next = (is_busy ? now : wireup->keepalive.heard_at) + vbi_jitter(loop, timeout_ns / 5);
    if (wireup->keepalive.unanswered >= PINGS_MIN &&
        now - wireup->keepalive.heard_at >= timeout_ns / 2) {
        vbi_wireup_fail(wireup, vbi_fail(VB_EPEER, "peer-lost", "it stopped answering keep-alives"),
                        VBI_WHY_SILENT);
        return;
    }
    if (now >= next || has_news(wireup)) {
        send_ping(wireup);
        wireup->keepalive.unanswered++;
        next = now + timeout_ns / 4 / PINGS_MIN;
    }
    int64_t repeat_at = repeat_open_messages(wireup, now);
    vbi_timer_set(loop, &wireup->timer, VBI_MIN(next, repeat_at));
}

void vbi_session_want_rails(struct vbi_session *session)
{
    if (session->wants_rails || session->end.bye || session->transport != VBI_VERBS)
        return;
    session->wants_rails = true;
    if (session->main && session->is_dialler)
        vbi_session_wake_at(session, vbi_now());
    else if (session->main && session->main->state == VBI_READY)
        send_ping(session->main);
}

int vbi_session_claim_atomics(struct vbi_session *session, uint64_t region, uint8_t card)
{
    session->claim.notice = calloc(1, sizeof *session->claim.notice);
    if (!session->claim.notice)
        return vbi_no_memory();
    session->claim.notice->card = card;
    session->claim.region = region;
    if (session->main && session->main->state == VBI_READY) {
        send_ping(session->main);
        vbi_wireup_repeat_soon(session->main, vbi_now());
    }
    return 0;
}

static void answer_claim(const struct vbi_agent *agent, const struct vbi_message *ping,
                         struct vbi_message *pong)
{
    struct vbi_domain *domain = agent->worker->domain;
    if (!ping->atomic_region || ping->atomic_card >= domain->device_count)
        return;
    pong->atomic_region = ping->atomic_region;
    pong->atomic_card = vbi_mem_claim_atomics(domain, ping->atomic_region, ping->atomic_card);
}

static void on_answer(struct vbi_session *session, const struct vbi_message *pong)
{
    if (!session->claim.notice || session->state == VBI_SESSION_OVER ||
        pong->atomic_region != session->claim.region)
        return;
    session->claim.notice->card = pong->atomic_card;
    vbi_notice_post(session->agent, session->claim.notice, VBI_NOTICE_ATOMIC_CARD, session);
    session->claim.notice = NULL;
}

void vbi_wireup_on_keep_alive(struct vbi_wireup *wireup, const struct vbi_message *message)
{

    if (message->type == VBI_MSG_PING) {
        struct vbi_message pong = {.type = VBI_MSG_PONG, .ports_epoch = wireup->agent->ports_epoch};
        answer_claim(wireup->agent, message, &pong);
        vbi_wireup_send(wireup, &pong);
    } else {
        wireup->keepalive.awaits_pong = false;
        wireup->keepalive.told = wireup->keepalive.sent;
        on_answer(wireup->session, message);
    }
    if (wireup->is_dialler && wireup->is_main)
        vbi_rails_on_peer_epoch(wireup->session, message->ports_epoch);
    if (message->flags & VBI_WANTS_RAILS && wireup->is_dialler)
        vbi_session_want_rails(wireup->session);
}

static bool has_other_port(struct vbi_wireup *wireup)
{
    VBI_EACH (other, &wireup->session->wireups, struct vbi_wireup, session_node) {
        if (other != wireup && other->state == VBI_READY)
            return true;
    }
    return wireup->is_dialler && vbi_agent_working_device(wireup->agent, NULL);
}

static int check_port(struct vbi_wireup *wireup)
{
    const vb_port *port = vbi_agent_port(wireup->agent, wireup->device->index, wireup->path.port);
    if (!port)
        return vbi_fail(VB_ENODEV, "device-failed", "the card %s has gone", wireup->device->name);
    /* With nowhere else to go, a short outage is best left to the card's own retries. */
    if (port->problem)
        return has_other_port(wireup) ? vbi_fail(VB_ENODEV, "port-down", "%s", port->problem) : 0;
    VBI_WALK (gid, port->gids) {
        if (port->link != VB_LINK_ROCE ||
            (gid->index == wireup->path.gid_index && !memcmp(gid->raw, wireup->path.gid, 16)))
            return 0;
    }
    return vbi_fail(VB_ENODEV, "no-gid", "its GID has left its place in the table of %s:%u",
                    wireup->device->name, port->number);
}

void vbi_wireups_check_ports(struct vbi_agent *agent)
{
    int64_t now = vbi_now();
    agent->ports_epoch++;
    /* Failing one wireup may end others, so the list is rotated and not walked. */
    struct vbi_wireup *wireup;
    for (unsigned left = vbi_list_count(&agent->wireups.all);
         left && (wireup = VBI_FIRST(&agent->wireups.all, struct vbi_wireup, node)); left--) {
        vbi_move(&agent->wireups.all, &wireup->node);
        int rc = wireup->state == VBI_READY && vbi_wireup_is_rdma(wireup) ? check_port(wireup) : 0;
        if (rc < 0)
            vbi_wireup_fail(wireup, rc, VBI_WHY_SILENT);
        else if (wireup->state == VBI_READY && has_news(wireup))
            vbi_timer_set(&agent->loop, &wireup->timer,
                          VBI_MIN(wireup->timer.at, now + left * NEWS_GAP_NS));
    }
}
