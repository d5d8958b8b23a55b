#include "connect/dial.h"

#include "connect/rail_listener.h"
#include "connect/service.h"
#include "connect/socket.h"

#include <stdio.h>
#include <stdlib.h>

#define PAUSE_FIRST_NS (5 * VBI_MS)
#define PAUSE_MAX_NS (200 * VBI_MS)
#define RAIL_PAUSE_FIRST_NS (50 * VBI_MS)
#define RAIL_PAUSE_MAX_NS (2000 * VBI_MS)
enum {
    WINDOW = 64,           /* first connects in flight, so that a storm does not swamp its peers */
    STEP_SHARE = 5,        /* of the timeout, for one step when other routes are left */
    QUICK_STEP_SHARE = 20, /* the same where a link has worked, and traffic waits */
    ROUND_PENALTY = 2,     /* that of a route which has been silent itself */
    DISCARDS_MAX = 256,
    RAIL_DISCARDS_MAX = 16,
};

void vbi_dial_pause(struct vbi_session *session, int64_t first_ns, int64_t most_ns)
{
    session->pause_ns = VBI_CLAMP(2 * session->pause_ns, first_ns, most_ns);
    vbi_session_wake_at(session, vbi_now() + vbi_jitter(&session->agent->loop, session->pause_ns));
}

int vbi_dial_learn_profile(struct vbi_session *session, const uint8_t *bytes, size_t len)
{
    struct vbi_profile *profile = malloc(sizeof *profile);
    int rc = profile ? vbi_profile_read(bytes, len, profile) : vbi_no_memory();
    if (rc < 0) {
        free(profile);
        return rc;
    }
    if (!session->peer)
        session->token = profile->token ^ (session->service ? session->service->key : 0);
    if (!session->peer && session->rank >= 0)
        snprintf(session->name, sizeof session->name, "rank %d (%s)", session->rank, profile->host);
    free(session->peer);
    session->peer = profile;
    return 0;
}

static bool enter_window(struct vbi_session *session)
{
    struct vbi_agent *agent = session->agent;
    if (session->holds_window || session->was_connected)
        return true;
    if (agent->dialing >= WINDOW) {
        vbi_append_once(&agent->queued, &session->queue_node);
        if (session->timeout_ns == agent->timeout_ns) /* A deadline that was asked for stands. */
            session->deadline = VBI_NEVER;
        return false;
    }
    agent->dialing++;
    session->holds_window = true;
    return true;
}

void vbi_dial_stop(struct vbi_session *session)
{
    struct vbi_agent *agent = session->agent;
    vbi_search_stop(session);
    vbi_socket_close(session->greeted);
    session->greeted = NULL;
    vbi_plan_free(&session->plan);
    vbi_unlist(&session->queue_node);
    if (!session->holds_window)
        return;
    session->holds_window = false;
    struct vbi_session *next = VBI_TAKE(&agent->queued, struct vbi_session, queue_node);
    agent->dialing -= !next;
    if (!next)
        return;
    /* It gets its whole time while connects succeed, and little once they have stopped. */
    int64_t now = vbi_now();
    next->holds_window = true;
    if (next->deadline == VBI_NEVER)
        next->deadline = VBI_MAX(agent->last_connected_at + next->timeout_ns,
                                 now + next->timeout_ns / STEP_SHARE);
    vbi_session_wake_at(next, now);
}

void vbi_dial_give_up(struct vbi_session *session, bool is_out_of_time)
{
    if (session->pending)
        vbi_wireup_feed(session->pending, VBI_IN_DEADLINE);
    if (session->is_over)
        return;
    /* Two ranks dial each other, so the fault may be that this end could not answer. */
    int shortage =
        vbi_rail_listener_shortage(session->terms.rail_listener, vbi_now() - session->timeout_ns);
    if (shortage) {
        vbi_set_errno(shortage, "this process could not accept a TCP caller");
        vbi_session_note(session, "%s", vb_error());
    }
    char lines[VBI_ERROR_MAX] = "";
    size_t used = 0;
    for (const char *line = session->notes; line && *line && used < sizeof lines;) {
        int len = (int)strcspn(line, "\n");
        used += (size_t)snprintf(lines + used, sizeof lines - used, "\n  %.*s", len, line);
        line += len + (line[len] != '\0');
    }
    int rc;
    if (session->setback.code == VB_ELIMIT || session->setback.code == VB_EREFUSED)
        rc = vbi_fail(session->setback.code, session->setback.id, "cannot connect to %s:%s",
                      session->name, lines);
    else if (!is_out_of_time)
        rc = vbi_fail(VB_EUNREACH, "unreachable", "cannot connect to %s:%s", session->name, lines);
    else if (session->rank >= 0 && !session->peer)
        rc = vbi_fail(VB_ETIMEDOUT, "rank-missing",
                      "%s has not joined the job within %lld ms; see that it was started and calls "
                      "vb_group_join(), or raise VERBENA_TIMEOUT_MS",
                      session->name, (long long)session->timeout_ns / VBI_MS);
    else
        rc = vbi_fail(VB_ETIMEDOUT, "timeout",
                      "cannot connect to %s within %lld ms (VERBENA_TIMEOUT_MS):%s", session->name,
                      (long long)session->timeout_ns / VBI_MS,
                      *lines ? lines : " it does not answer");
    vbi_session_fail(session, rc);
}

static void note_failure(struct vbi_session *session, const struct vbi_wireup *rail)
{
    const struct vbi_route *route = &rail->route;
    char ours[VBI_TEXT_MAX], theirs[VBI_TEXT_MAX];
    const char *method = vbi_method(route->method)->name, *why = rail->failure.text;
    if (route->is_blind && route->has_ip)
        vbi_session_note(session, "%s to %s: %s", method, vbi_gid_text(route->to_ip, theirs), why);
    else
        vbi_session_note(session, "%s from %s:%u (GID %s) to GID %s: %s", method,
                         session->agent->worker->domain->devices[route->from.card]->name,
                         route->from.number, vbi_gid_text(route->from.gid, ours),
                         vbi_gid_text(route->to.gid, theirs), why);
}

static void fail_finally(struct vbi_session *session, const struct vbi_wireup *rail)
{
    const char *why = rail->failure.text;
    int rc;
    if (session->was_connected)
        rc = vbi_fail(VB_EPEER, "peer-lost",
                      "%s has gone: it exited, restarted or dropped the connection (%s)",
                      session->name, why);
    else if (session->rank >= 0 && rail->reason != VBI_WHY_REFUSED)
        rc = vbi_fail(VB_EPEER, "peer-lost", "%s has left the job (%s)", session->name, why);
    else
        rc = vbi_fail(VB_EREFUSED,
                      rail->reason == VBI_WHY_REFUSED ? rail->failure.id : "no-listener",
                      "cannot connect to %s: %s", session->name, why);
    vbi_session_fail(session, rc);
}

static bool is_outage(const struct vbi_error *failure)
{
    return failure->code == VB_ETIMEDOUT || !strcmp(failure->id, "no-route") ||
           !strcmp(failure->id, "no-gid");
}

void vbi_dial_hear_failure(struct vbi_session *session, const struct vbi_wireup *rail)
{
    if (rail->reason >= VBI_WHY_REFUSED && rail->is_main) {
        fail_finally(session, rail);
        return;
    }
    if (rail->is_main && (rail->reason == VBI_WHY_BUSY || rail->reason == VBI_WHY_XRC_GONE)) {
        vbi_error_clear(&session->setback);
        /* Only when it lasts, or may be the last word: a moment's wait is no news. */
        if (session->pause_ns == PAUSE_MAX_NS || session->deadline - vbi_now() < 2 * PAUSE_MAX_NS)
            note_failure(session, rail);
        vbi_dial_pause(session, PAUSE_FIRST_NS, PAUSE_MAX_NS);
        return;
    }
    note_failure(session, rail);
    session->silent_tries += rail->reason == VBI_WHY_SILENT;
    session->was_declined |= rail->reason != VBI_WHY_SILENT && !is_outage(&rail->failure);
    if (rail->reason == VBI_WHY_SILENT)
        vbi_plan_defer(&session->plan, &rail->route);
    else
        vbi_plan_rule_out(&session->plan, &rail->route);
    vbi_session_wake_at(session, vbi_now());
}

static int start(struct vbi_session *session, const struct vbi_route *route, bool is_main)
{
    /* Only the user's thread frees the links of failed attempts, and it may be busy. */
    if (session->attempt && session->agent->discards >= DISCARDS_MAX) {
        vbi_dial_pause(session, PAUSE_FIRST_NS, PAUSE_MAX_NS);
        return 0;
    }
    int64_t step_ns = session->timeout_ns;
    if (session->was_connected) /* Silence may only mean an overloaded peer, so patience grows. */
        step_ns = session->agent->timeout_ns / QUICK_STEP_SHARE *
                  VBI_MIN(1 + session->silent_tries, QUICK_STEP_SHARE / STEP_SHARE);
    else if (session->plan.count > 1)
        step_ns /= STEP_SHARE;
    struct vbi_wireup *rail;
    vbi_session_wake_at(session, VBI_NEVER);
    return vbi_wireup_dial(session, route, is_main, step_ns, &rail);
}

/* Where a link has worked, each round starts from the ports as they are now. */
static int try_again(struct vbi_session *session)
{
    int rc = 0;
    if (!session->plan.count) {
        rc = vbi_plan_make(session, &session->plan);
        session->lost_route.method = VBI_METHODS; /* Its ports are in doubt, not its method. */
        vbi_plan_defer(&session->plan, &session->lost_route);
    }
    const struct vbi_route *route = vbi_plan_best(&session->plan);
    if (rc == 0 && route && route->penalty <= ROUND_PENALTY)
        return start(session, route, true);
    vbi_plan_free(&session->plan);
    vbi_dial_pause(session, PAUSE_FIRST_NS, PAUSE_MAX_NS);
    return 0;
}

static bool is_taken(const struct vbi_session *session, const struct vbi_route *route)
{
    VBI_EACH (rail, &session->rails, struct vbi_wireup, session_node) {
        if ((rail->device->index == route->from.card && rail->path.port == route->from.number) ||
            (rail->peer_port.card == route->to.card && rail->peer_port.number == route->to.number))
            return true;
    }
    return false;
}

/* One more rail for each pair of ports that no rail uses. Those that fail are tried now and then.
 */
static void add_rail(struct vbi_session *session)
{
    bool is_new_plan = !session->plan.count, any_free = false;
    if (is_new_plan && vbi_plan_make(session, &session->plan) < 0)
        any_free = true;
    unsigned rail_count = 0;
    VBI_EACH (rail, &session->rails, struct vbi_wireup, session_node)
        rail_count++;
    for (unsigned i = 0; i < session->plan.count; i++) {
        struct vbi_route *route = &session->plan.routes[i];
        bool is_free = rail_count < VBI_RAILS_MAX && !is_taken(session, route);
        route->is_ruled_out |= !is_free || route->penalty;
        any_free |= is_free;
    }
    const struct vbi_route *route = vbi_plan_best(&session->plan);
    if (route && session->agent->discards < RAIL_DISCARDS_MAX && start(session, route, false) == 0)
        return;
    vbi_plan_free(&session->plan);
    if (any_free)
        vbi_dial_pause(session, RAIL_PAUSE_FIRST_NS, RAIL_PAUSE_MAX_NS);
}

static bool has_working_port(struct vbi_session *session)
{
    VBI_WALK_PORTS (port, session->agent->host) {
        if (!port->problem && vbi_agent_device(session->agent, port, session->terms.ports))
            return true;
    }
    return false;
}

/*
 * A rank gets one connection, at a moment that the program does not choose, so it waits for a path.
 * Others look once more, since ports may have come and gone while they were tried in turn.
 */
static bool deserves_another_round(struct vbi_session *session)
{
    bool is_path_down = session->plan.count ? !session->was_declined : !has_working_port(session);
    return is_path_down && session->peer && (session->rank >= 0 || !session->rounds++);
}

static int try_first(struct vbi_session *session)
{
    int rc = session->plan.count ? 0 : vbi_search_step(session);
    if (rc == 0 && !session->plan.count && session->peer)
        rc = vbi_plan_make(session, &session->plan);
    if (rc < 0)
        return rc == VB_EAGAIN ? 0 : rc;
    const struct vbi_route *route = vbi_plan_best(&session->plan);
    if (route)
        return start(session, route, true);
    if (deserves_another_round(session)) {
        vbi_plan_free(&session->plan);
        vbi_dial_pause(session, PAUSE_FIRST_NS, PAUSE_MAX_NS);
    } else {
        vbi_dial_give_up(session, false);
    }
    return 0;
}

void vbi_dial_step(struct vbi_session *session)
{
    session->next_try_at = VBI_NEVER;
    if (session->pending || !enter_window(session))
        return;
    int rc = 0;
    if (session->main && session->wants_rails)
        add_rail(session);
    else if (!session->main)
        rc = session->was_connected ? try_again(session) : try_first(session);
    if (rc < 0)
        vbi_session_fail(session, rc);
}
