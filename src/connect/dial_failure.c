#include "connect/dial_failure.h"

#include "connect/attempts.h"
#include "connect/choice.h"
#include "connect/plan.h"
#include "connect/rail_listener.h"
#include "connect/search.h"
#include "connect/wireup_steps.h"

enum {
    BUSY_TIMEOUTS = 10 /* for which recovery goes on while the peer says that it is busy */
};

static int explain_rank_over_tcp(const struct vbi_session *session, const char *lines)
{
    static const char cure[] = "VERBENA_TCP_PORTS sets the ports that ranks listen on";
    if (session->dial.was_refused)
        return vbi_fail(VB_EPEER, "peer-lost",
                        "%s has left the job, or a firewall refuses its TCP port %u (%s):%s",
                        session->name, session->peer->tcp.open, cure, lines);
    if (session->dial.has_path || !*lines)
        return vbi_fail(VB_ETIMEDOUT, "timeout",
                        "cannot connect to %s within %lld ms (VERBENA_TIMEOUT_MS): it is suspended "
                        "or down, or a firewall hides its TCP port %u (%s):%s",
                        session->name, (long long)session->timeout_ns / VBI_MS,
                        session->peer->tcp.open, cure, lines);
    return vbi_fail(VB_EUNREACH, "no-path",
                    "rank %u (%s) has no IP route to %s; check their addresses and routes:%s",
                    session->service ? session->service->rank : 0, session->agent->host->name,
                    session->name, lines);
}

int vbi_dial_give_up(struct vbi_session *session, bool is_out_of_time)
{
    vbi_wireups_feed_pending(session, VBI_IN_DEADLINE);
    if (session->state == VBI_SESSION_OVER)
        return 0;
    /* Two ranks dial each other, so the fault may be that this end could not answer. */
    int shortage =
        vbi_rail_listener_shortage(session->terms.rail_listener, vbi_now() - session->timeout_ns);
    if (shortage) {
        vbi_set_errno(shortage, "this process could not accept a caller");
        vbi_session_note(session, "%s", vb_error());
    }
    char lines[VBI_ERROR_MAX] = "";

    for (const char *line = session->notes; line && *line;) {
        int len = (int)strcspn(line, "\n");
        vbi_text_add(lines, sizeof lines, "\n  %.*s", len, line);
        line += len + (line[len] != '\0');
    }
    if (session->rank >= 0 && session->transport == VBI_TCP && session->failure.code != VB_ELIMIT)
        return explain_rank_over_tcp(session, lines);
    if (session->failure.code == VB_ELIMIT || session->failure.code == VB_EREFUSED)
        return vbi_fail(session->failure.code, session->failure.id, "cannot connect to %s:%s",
                        session->name, lines);
    if (session->rank >= 0 && session->peer && session->transport == VBI_VERBS &&
        !session->dial.has_path)
        return vbi_fail(VB_EUNREACH, "no-path",
                        "rank %u (%s) has no RDMA path to %s; check the cables, routes and "
                        "partitions between them with `verbena doctor`:%s",
                        session->service ? session->service->rank : 0, session->agent->host->name,
                        session->name, lines);
    if (!is_out_of_time)
        return vbi_fail(VB_EUNREACH, "unreachable", "cannot connect to %s:%s", session->name,
                        lines);
    if (session->rank >= 0 && !session->peer)
        return vbi_fail(
            VB_ETIMEDOUT, "rank-missing",
            "%s has not joined the job within %lld ms; see that it was started and calls "
            "vb_group_join(), or raise VERBENA_JOIN_TIMEOUT_MS",
            session->name, (long long)vbi_search_patience(session) / VBI_MS);
    return vbi_fail(VB_ETIMEDOUT, "timeout",
                    "cannot connect to %s within %lld ms (VERBENA_TIMEOUT_MS):%s", session->name,
                    (long long)session->timeout_ns / VBI_MS,
                    *lines ? lines : " it does not answer");
}

static void note_failure(struct vbi_session *session, const struct vbi_wireup *wireup)
{
    const struct vbi_route *route = &wireup->route;
    const char *method = vbi_method_names[route->method], *why = wireup->failure.text;
    if (route->method == VBI_BY_SHM)
        vbi_session_note(session, "shm: %s", why);
    else if (route->method == VBI_BY_TCP)
        vbi_session_note(session, "tcp to %s: %s", VBI_IP_TEXT(route->to_ip), why);
    else if (route->lacks_profile && route->has_ip)
        vbi_session_note(session, "%s from %s to %s: %s", method, VBI_IP_TEXT(route->from_ip),
                         VBI_IP_TEXT(route->to_ip), why);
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
        return vbi_fail(VB_EPEER, "peer-lost", "%s has left the job or freed the group (%s)",
                        session->name, why);
    return vbi_fail(VB_EREFUSED,
                    wireup->reason == VBI_WHY_REFUSED ? wireup->failure.id : "no-listener",
                    "cannot connect to %s: %s", session->name, why);
}

static bool is_outage(const struct vbi_wireup *wireup)
{
    return wireup->reason == VBI_WHY_SILENT || wireup->failure.code == VB_ETIMEDOUT ||
           (wireup->failure.code == VB_EUNREACH && !wireup->is_declined);
}

/* Once its listener has closed, the peer is at its spare port. Returns whether to try that now. */
static bool turn_to_spare(struct vbi_session *session, const struct vbi_wireup *wireup)
{
    struct vbi_spare *spare = &session->dial.spare[wireup->route.method];
    if (session->state != VBI_SESSION_CONNECTED || !vbi_wireup_peer_ports(wireup).spare ||
        wireup->dials_spare || !wireup->absence)
        return false;
    spare->pair = wireup->route.pair;
    spare->was_refused = wireup->absence == VBI_ABSENT;
    return true;
}

/* The spare port refuses while the listener is open, so only both refusals prove a death. */
static bool is_final(struct vbi_session *session, const struct vbi_wireup *wireup)
{
    struct vbi_spare *spare = &session->dial.spare[wireup->route.method];
    bool is_its_turn = wireup->dials_spare && spare->pair == wireup->route.pair;
    if (is_its_turn)
        spare->pair = 0;
    if (wireup->dials_spare && wireup->absence && !spare->has_answered &&
        !(is_its_turn && spare->was_refused))
        return false;
    return wireup->reason >= VBI_WHY_REFUSED && wireup->is_main;
}

static void wait_for_peer(struct vbi_session *session, const struct vbi_wireup *wireup)
{
    int64_t now = vbi_now(), timeout_ns = session->agent->timeout_ns;
    vbi_error_clear(&session->failure);
    if (session->state == VBI_SESSION_CONNECTED && wireup->is_declined &&
        now - session->recovery.lost_at < BUSY_TIMEOUTS * timeout_ns)
        session->deadline = VBI_MAX(session->deadline, now + timeout_ns / 3);
    /* A busy peer is worth a note only if it stays busy, or the deadline is near. */
    if (session->pause_ns == VBI_PAUSE_MAX_NS || session->deadline - now < 2 * VBI_PAUSE_MAX_NS)
        note_failure(session, wireup);
    session->race.width = 0;
    vbi_attempts_pause(session);
}

/* Only an address that must be the peer's says anything about the peer. */
static void learn_from_tcp(struct vbi_session *session, const struct vbi_wireup *wireup)
{
    bool is_dialling = wireup->previous == VBI_DIALING;
    /* What hangs up there may be another program, so the other addresses get their turn. */
    if (wireup->reason == VBI_WHY_BUSY && wireup->absence)
        vbi_plan_defer(&session->dial.plan, &wireup->route, false);
    if (wireup->route.is_ambiguous && (is_dialling || wireup->absence))
        return;
    session->dial.has_path |= !is_dialling || wireup->failure.code != VB_EUNREACH;
    session->dial.was_refused |= (is_dialling && wireup->failure.code == VB_EREFUSED) ||
                                 wireup->peer_flags & VBI_OTHER_PROCESS;
}

int vbi_dial_on_failure(struct vbi_session *session, const struct vbi_wireup *wireup)
{
    if (wireup->route.method == VBI_BY_TCP)
        learn_from_tcp(session, wireup);
    if (wireup->peer_flags & VBI_OTHER_PROCESS && vbi_session_doubts_server(session))
        return vbi_fail(VB_EUNREACH, "unreachable", "cannot connect to %s: it has restarted",
                        session->name);
    if (wireup->peer_flags & VBI_MAIN_LOST && !wireup->is_main && session->main) {
        vbi_wireup_fail(session->main,
                        vbi_fail(VB_EPEER, "path-failed", "the peer has lost this rail"),
                        VBI_WHY_SILENT);
        return 0;
    }
    if (wireup->route.method == VBI_BY_SHM && vbi_choice_gives_up_shm(session, wireup)) {
        vbi_error_clear(&session->failure);
        vbi_plan_free(&session->dial.plan);
        session->pause_ns = 0;
        vbi_session_wake_at(session, vbi_now());
        return 0;
    }
    if (turn_to_spare(session, wireup)) {
        session->race.width = 0; /* Siblings would take the turn from each other. */
        vbi_session_wake_at(session, vbi_now());
        return 0;
    }
    if (is_final(session, wireup))
        return explain_refusal(session, wireup);
    bool is_silent = wireup->reason == VBI_WHY_SILENT;
    bool is_busy = wireup->reason == VBI_WHY_BUSY || wireup->reason == VBI_WHY_XRC_GONE;
    /* A forwarder hangs up as a crowded listener does, and may do so for ever. */
    if (is_busy && wireup->is_main &&
        !(wireup->absence && session->state == VBI_SESSION_CONNECTED)) {
        wait_for_peer(session, wireup);
        return 0;
    }
    bool has_no_path = is_outage(wireup) && (!wireup->has_path || wireup->previous == VBI_PROBING);
    note_failure(session, wireup);
    session->dial.silent_tries += is_silent && !wireup->is_sibling;
    session->dial.was_declined |= !is_outage(wireup);
    session->rails.was_in_doubt |= !has_no_path || wireup->has_path;
    if (is_silent)
        vbi_plan_defer(&session->dial.plan, &wireup->route, has_no_path);
    else
        vbi_plan_rule_out(&session->dial.plan, &wireup->route, has_no_path && !wireup->is_main);
    vbi_session_wake_at(session, vbi_now());
    return 0;
}
