#include "connect/health.h"

#include "connect/claim.h"
#include "connect/farewell.h"

#define REPEAT_FIRST_NS (20 * VBI_MS)
#define REPEAT_MAX_NS (200 * VBI_MS)
enum {
    PINGS_MIN = 8
};

void vbi_wireup_ping(struct vbi_wireup *rail)
{
    if (rail->awaits_pong && !vbi_wireup_is_lossy(rail))
        return;
    rail->awaits_pong = true;
    const struct vbi_session *session = rail->session;
    struct vbi_message ping = {.type = VBI_MSG_PING,
                               .flags = session->wants_rails ? VBI_WANTS_RAILS : 0};
    if (vbi_claim_is_open(rail)) {
        ping.atomic_region = session->claimed_region;
        ping.atomic_card = session->claim->card;
    }
    vbi_wireup_send(rail, &ping);
}

void vbi_wireup_repeat_soon(struct vbi_wireup *rail, int64_t now)
{
    rail->retry_ns = REPEAT_FIRST_NS;
    vbi_timer_set(&rail->agent->loop, &rail->timer, VBI_MIN(rail->timer.at, now + rail->retry_ns));
}

/* Returns when to repeat them again. */
static int64_t repeat_open_messages(struct vbi_wireup *rail, int64_t now)
{
    if (rail->session->farewell)
        vbi_farewell_send(rail);
    else if (vbi_claim_is_open(rail))
        vbi_wireup_ping(rail);
    else
        return VBI_NEVER;
    rail->retry_ns = VBI_CLAMP(2 * rail->retry_ns, REPEAT_FIRST_NS, REPEAT_MAX_NS);
    return now + rail->retry_ns;
}

/*
 * Quiet for a quarter of the timeout: ask. For half: try other paths, for the other half. Questions
 * are counted too, since time in which this process did not run is no fault of the peer's.
 */
void vbi_wireup_keep_alive(struct vbi_wireup *rail, int64_t now)
{
    struct vbi_loop *loop = &rail->agent->loop;
    int64_t timeout_ns = rail->agent->timeout_ns;
    int64_t next = rail->heard_at + vbi_jitter(loop, timeout_ns / 5);
    if (rail->unanswered >= PINGS_MIN && now - rail->heard_at >= timeout_ns / 2) {
        vbi_wireup_fail(rail, vbi_fail(VB_EPEER, "peer-lost", "it stopped answering keep-alives"),
                        VBI_WHY_SILENT);
        return;
    }
    if (now >= next) {
        vbi_wireup_ping(rail);
        rail->unanswered++;
        next = now + timeout_ns / 4 / PINGS_MIN;
    }
    int64_t repeat_at = repeat_open_messages(rail, now);
    vbi_timer_set(loop, &rail->timer, VBI_MIN(next, repeat_at));
}

void vbi_wireup_hear_keep_alive(struct vbi_wireup *rail, const struct vbi_message *message)
{
    vbi_wireup_feed(rail, VBI_IN_CONFIRM); /* Only a dialler that is ready sends these. */
    if (rail->state != VBI_READY)
        return;
    if (message->type == VBI_MSG_PING) {
        struct vbi_message pong = {.type = VBI_MSG_PONG};
        vbi_claim_answer(rail->agent, message, &pong);
        vbi_wireup_send(rail, &pong);
    } else {
        rail->awaits_pong = false;
        vbi_claim_hear_answer(rail->session, message);
    }
    if (message->flags & VBI_WANTS_RAILS && rail->is_dialler)
        vbi_session_want_rails(rail->session);
}

static bool has_other_port(struct vbi_wireup *rail)
{
    VBI_EACH (other, &rail->session->rails, struct vbi_wireup, session_node) {
        if (other != rail && other->state == VBI_READY)
            return true;
    }
    VBI_WALK_PORTS (port, rail->agent->host) {
        if (rail->is_dialler && !port->problem && vbi_agent_device(rail->agent, port, NULL))
            return true;
    }
    return false;
}

static int check_port(struct vbi_wireup *rail)
{
    const vb_port *port = vbi_agent_port(rail->agent, rail->device->index, rail->path.port);
    if (!port)
        return vbi_fail(VB_ENODEV, "device-failed", "the card %s has gone", rail->device->name);
    /* With nowhere else to go, a short outage is best left to the card's own retries. */
    if (port->problem)
        return has_other_port(rail) ? vbi_fail(VB_ENODEV, "port-down", "%s", port->problem) : 0;
    VBI_WALK (gid, port->gids) {
        if (port->link != VB_LINK_ROCE ||
            (gid->index == rail->path.gid_index && !memcmp(gid->raw, rail->path.gid, 16)))
            return 0;
    }
    return vbi_fail(VB_ENODEV, "no-gid", "its GID has left its place in the table of %s:%u",
                    rail->device->name, port->number);
}

void vbi_wireups_check_ports(struct vbi_agent *agent)
{
    /* Ending one rail may end others, so each search starts afresh. */
    for (bool has_ended = true; has_ended;) {
        has_ended = false;
        VBI_EACH (rail, &agent->rails, struct vbi_wireup, node) {
            int rc = rail->state == VBI_READY ? check_port(rail) : 0;
            if ((has_ended = rc < 0)) {
                vbi_wireup_fail(rail, rc, VBI_WHY_SILENT);
                break;
            }
        }
    }
}
