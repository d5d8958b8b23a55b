#include "connect/dial.h"

#include "connect/methods/methods.h"
#include "connect/plan.h"
#include "connect/rail_listener.h"
#include "connect/search.h"
#include "connect/wireup_steps.h"

#define PAUSE_FIRST_NS (5 * VBI_MS)
#define PAUSE_MAX_NS (200 * VBI_MS)
#define RAIL_PAUSE_FIRST_NS (50 * VBI_MS)
#define RAIL_PAUSE_MAX_NS (2000 * VBI_MS)
enum {
    WINDOW = 64,           /* first connects in flight, so that a storm does not swamp its peers */
    STEP_SHARE = 5,        /* of the timeout, for one step when other routes are left */
    QUICK_STEP_SHARE = 20, /* the same where a link has worked, and traffic waits */
    ROUND_PENALTY = 2,     /* the penalty of a route that has itself timed out */
    DISCARDS_MAX = 256,
    RAIL_DISCARDS_MAX = 16,
};

static const struct vbi_method *const methods[VBI_METHODS] = {&vbi_udcm, &vbi_rdmacm, &vbi_oob};

static bool enter_window(struct vbi_session *session)
{
    struct vbi_agent *agent = session->agent;
    if (session->dial.holds_window || session->state == VBI_SESSION_CONNECTED)
        return true;
    if (agent->window.used >= WINDOW) {
        vbi_append_once(&agent->window.queued, &session->dial.queue_node);
        if (session->timeout_ns == agent->timeout_ns) /* The caller's own timeout still applies. */
            session->deadline = VBI_NEVER;
        return false;
    }
    agent->window.used++;
    session->dial.holds_window = true;
    return true;
}

void vbi_dial_stop(struct vbi_session *session)
{
    struct vbi_agent *agent = session->agent;
    vbi_search_stop(session);
    vbi_socket_close(session->tcp.socket);
    session->tcp.socket = NULL;
    vbi_plan_free(&session->dial.plan);
    vbi_unlist(&session->dial.queue_node);
    if (!session->dial.holds_window)
        return;
    session->dial.holds_window = false;
    struct vbi_session *next = VBI_TAKE(&agent->window.queued, struct vbi_session, dial.queue_node);
    agent->window.used -= !next;
    if (!next)
        return;
    /* A queued connect gets its whole timeout while others succeed, and little once they fail. */
    int64_t now = vbi_now();
    next->dial.holds_window = true;
    if (next->deadline == VBI_NEVER)
        next->deadline = VBI_MAX(agent->window.last_connected_at + next->timeout_ns,
                                 now + next->timeout_ns / STEP_SHARE);
    vbi_session_wake_at(next, now);
}

int vbi_dial_give_up(struct vbi_session *session, bool is_out_of_time)
{
    if (session->pending)
        vbi_wireup_feed(session->pending, VBI_IN_DEADLINE);
    if (session->state == VBI_SESSION_OVER)
        return 0;
    /* Two ranks dial each other, so the fault may be that this end could not answer. */
    int shortage =
        vbi_rail_listener_shortage(session->terms.rail_listener, vbi_now() - session->timeout_ns);
    if (shortage) {
        vbi_set_errno(shortage, "this process could not accept a TCP caller");
        vbi_session_note(session, "%s", vb_error());
    }
    char lines[VBI_ERROR_MAX] = "";

    for (const char *line = session->notes; line && *line;) {
        int len = (int)strcspn(line, "\n");
        vbi_text_add(lines, sizeof lines, "\n  %.*s", len, line);
        line += len + (line[len] != '\0');
    }
    if (session->failure.code == VB_ELIMIT || session->failure.code == VB_EREFUSED)
        return vbi_fail(session->failure.code, session->failure.id, "cannot connect to %s:%s",
                        session->name, lines);
    if (!is_out_of_time)
        return vbi_fail(VB_EUNREACH, "unreachable", "cannot connect to %s:%s", session->name,
                        lines);
    if (session->rank >= 0 && !session->peer)
        return vbi_fail(
            VB_ETIMEDOUT, "rank-missing",
            "%s has not joined the job within %lld ms; see that it was started and calls "
            "vb_group_join(), or raise VERBENA_TIMEOUT_MS",
            session->name, (long long)session->timeout_ns / VBI_MS);
    return vbi_fail(VB_ETIMEDOUT, "timeout",
                    "cannot connect to %s within %lld ms (VERBENA_TIMEOUT_MS):%s", session->name,
                    (long long)session->timeout_ns / VBI_MS,
                    *lines ? lines : " it does not answer");
}

static void note_failure(struct vbi_session *session, const struct vbi_wireup *wireup)
{
    const struct vbi_route *route = &wireup->route;
    const char *method = vbi_method_names[route->method], *why = wireup->failure.text;
    if (route->lacks_profile && route->has_ip)
        vbi_session_note(session, "%s to %s: %s", method, VBI_GID_TEXT(route->to_ip), why);
    else
        vbi_session_note(session, "%s from %s:%u (GID %s) to GID %s: %s", method,
                         session->agent->worker->domain->devices[route->from.card]->name,
                         route->from.number, VBI_GID_TEXT(route->from.gid),
                         VBI_GID_TEXT(route->to.gid), why);
}

static int explain_refusal(const struct vbi_session *session, const struct vbi_wireup *wireup)
{
    const char *why = wireup->failure.text;
    if (session->state == VBI_SESSION_CONNECTED)
        return vbi_fail(VB_EPEER, "peer-lost",
                        "%s has gone: it exited, restarted or dropped the connection (%s)",
                        session->name, why);
    if (session->rank >= 0 && wireup->reason != VBI_WHY_REFUSED)
        return vbi_fail(VB_EPEER, "peer-lost", "%s has left the job (%s)", session->name, why);
    return vbi_fail(VB_EREFUSED,
                    wireup->reason == VBI_WHY_REFUSED ? wireup->failure.id : "no-listener",
                    "cannot connect to %s: %s", session->name, why);
}

static bool is_outage(const struct vbi_wireup *wireup)
{
    return wireup->reason == VBI_WHY_SILENT || wireup->failure.code == VB_ETIMEDOUT ||
           (wireup->failure.code == VB_EUNREACH && !wireup->is_declined);
}

int vbi_dial_on_failure(struct vbi_session *session, const struct vbi_wireup *wireup)
{
    if (wireup->reason >= VBI_WHY_REFUSED && wireup->is_main)
        return explain_refusal(session, wireup);
    if (wireup->is_main && (wireup->reason == VBI_WHY_BUSY || wireup->reason == VBI_WHY_XRC_GONE)) {
        vbi_error_clear(&session->failure);
        /* A busy peer is worth a note only if it stays busy, or the deadline is near. */
        if (session->pause_ns == PAUSE_MAX_NS || session->deadline - vbi_now() < 2 * PAUSE_MAX_NS)
            note_failure(session, wireup);
        vbi_session_back_off(session, PAUSE_FIRST_NS, PAUSE_MAX_NS);
        return 0;
    }
    note_failure(session, wireup);
    session->dial.silent_tries += wireup->reason == VBI_WHY_SILENT;
    session->dial.was_declined |= !is_outage(wireup);
    if (wireup->reason == VBI_WHY_SILENT)
        vbi_plan_defer(&session->dial.plan, &wireup->route);
    else
        vbi_plan_rule_out(&session->dial.plan, &wireup->route);
    vbi_session_wake_at(session, vbi_now());
    return 0;
}

static int start(struct vbi_session *session, const struct vbi_route *route, bool is_main)
{
    /* Only the user's thread frees the links of failed attempts, and it may be busy. */
    if (session->attempt && session->agent->discards >= DISCARDS_MAX) {
        vbi_session_back_off(session, PAUSE_FIRST_NS, PAUSE_MAX_NS);
        return 0;
    }
    int64_t step_ns = session->timeout_ns;
    /* A silent peer may only be overloaded, so each further attempt waits longer. */
    if (session->state == VBI_SESSION_CONNECTED)
        step_ns = session->agent->timeout_ns / QUICK_STEP_SHARE *
                  VBI_MIN(1 + session->dial.silent_tries, QUICK_STEP_SHARE / STEP_SHARE);
    else if (session->dial.plan.count > 1)
        step_ns /= STEP_SHARE;
    vbi_session_wake_at(session, VBI_NEVER);
    return vbi_wireup_dial(session, methods[route->method], route, is_main, step_ns);
}

/* Where a link has worked, each round starts from the ports as they are now. */
static int try_again(struct vbi_session *session)
{
    int rc = 0;
    if (!session->dial.plan.count) {
        rc = vbi_plan_make(session, &session->dial.plan);
        session->dial.lost_route.method = VBI_METHODS; /* Defer its ports, for all methods. */
        vbi_plan_defer(&session->dial.plan, &session->dial.lost_route);
    }
    const struct vbi_route *route = vbi_plan_best(&session->dial.plan);
    if (rc == 0 && route && route->penalty <= ROUND_PENALTY)
        return start(session, route, true);
    vbi_plan_free(&session->dial.plan);
    vbi_session_back_off(session, PAUSE_FIRST_NS, PAUSE_MAX_NS);
    return 0;
}

static bool is_taken(const struct vbi_session *session, const struct vbi_route *route)
{
    VBI_EACH (wireup, &session->wireups, struct vbi_wireup, session_node) {
        if ((wireup->device->index == route->from.card &&
             wireup->path.port == route->from.number) ||
            (wireup->peer_port.card == route->to.card &&
             wireup->peer_port.number == route->to.number))
            return true;
    }
    return false;
}

/* Add a rail on a pair of ports that none uses. Pairs that fail are retried now and then. */
static void add_rail(struct vbi_session *session)
{
    bool is_new_plan = !session->dial.plan.count, any_free = false;
    if (is_new_plan && vbi_plan_make(session, &session->dial.plan) < 0)
        any_free = true;
    unsigned rail_count = vbi_list_count(&session->wireups);
    for (unsigned i = 0; i < session->dial.plan.count; i++) {
        struct vbi_route *route = &session->dial.plan.routes[i];
        bool is_free = rail_count < VBI_RAILS_MAX && !is_taken(session, route);
        route->is_ruled_out |= !is_free || route->penalty;
        any_free |= is_free;
    }
    const struct vbi_route *route = vbi_plan_best(&session->dial.plan);
    if (route && session->agent->discards < RAIL_DISCARDS_MAX && start(session, route, false) == 0)
        return;
    vbi_plan_free(&session->dial.plan);
    if (any_free)
        vbi_session_back_off(session, RAIL_PAUSE_FIRST_NS, RAIL_PAUSE_MAX_NS);
}

/*
 * A rank gets one connection, at a moment that the program does not choose, so it waits for a path.
 * Others look once more, since ports may have come and gone while they were tried in turn.
 */
static bool deserves_another_round(struct vbi_session *session)
{
    bool is_path_down = session->dial.plan.count
                            ? !session->dial.was_declined
                            : !vbi_agent_working_device(session->agent, session->terms.ports);
    return is_path_down && session->peer && (session->rank >= 0 || !session->dial.rounds++);
}

static int try_first(struct vbi_session *session)
{
    int rc = session->dial.plan.count ? 0 : vbi_search_step(session);
    if (rc == 0 && !session->dial.plan.count && session->peer)
        rc = vbi_plan_make(session, &session->dial.plan);
    if (rc < 0)
        return rc == VB_EAGAIN ? 0 : rc;
    const struct vbi_route *route = vbi_plan_best(&session->dial.plan);
    if (route)
        return start(session, route, true);
    if (!deserves_another_round(session))
        return vbi_dial_give_up(session, false);
    vbi_plan_free(&session->dial.plan);
    vbi_session_back_off(session, PAUSE_FIRST_NS, PAUSE_MAX_NS);
    return 0;
}

int vbi_dial_step(struct vbi_session *session)
{
    session->next_try_at = VBI_NEVER;
    if (session->pending || !enter_window(session))
        return 0;
    if (!session->main)
        return session->state == VBI_SESSION_CONNECTED ? try_again(session) : try_first(session);
    if (session->wants_rails)
        add_rail(session);
    return 0;
}
