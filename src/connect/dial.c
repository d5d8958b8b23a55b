#include "connect/dial.h"

#include "connect/add_rails.h"
#include "connect/attempts.h"
#include "connect/dial_failure.h"
#include "connect/plan.h"
#include "connect/search.h"
#include "connect/tcp.h"
#include "connect/window.h"

enum {
    LATE_SHARE = 10 /* of the timeout, after which a missing rank makes way for others */
};

void vbi_dial_stop(struct vbi_session *session)
{
    vbi_search_stop(session);
    vbi_socket_close(session->tcp.socket);
    session->tcp.socket = NULL;
    vbi_plan_free(&session->dial.plan);
    vbi_window_leave(session);
}

static bool is_in_round(const struct vbi_session *session, const struct vbi_route *route)
{
    (void)session;
    return route->penalty <= VBI_TIMED_OUT;
}

/* Where a link has worked, each round starts from the ports as they are now. */
static int try_again(struct vbi_session *session)
{
    struct vbi_plan *plan = &session->dial.plan;
    int rc = vbi_window_enter(session);
    if (rc == VB_EAGAIN)
        return 0;
    if (rc == 0 && !plan->count && !session->pending) {
        rc = vbi_plan_make(session);
        vbi_plan_suspect(plan, &session->dial.lost_route);
    }
    if (rc == 0 && (rc = vbi_attempts_start(session, is_in_round)) != VB_EAGAIN)
        return rc;
    vbi_plan_free(plan);
    vbi_attempts_pause(session);
    return 0;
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

static bool is_late(const struct vbi_session *session)
{
    return !session->peer && session->dial.missing_since &&
           vbi_now() - session->dial.missing_since > session->timeout_ns / LATE_SHARE;
}

static bool is_rank_on_this_host(const struct vbi_session *session)
{
    return session->rank >= 0 && session->transport != VBI_VERBS &&
           !strcmp(session->peer->host, session->agent->host->name);
}

/* 0 if there is a plan, though it may be empty. */
static int prepare_first(struct vbi_session *session)
{
    if (is_late(session)) {
        if (session->window.shared)
            session->agent->windows.last_progress_at = vbi_now();
        vbi_window_leave(session);
        VBI_TRY(vbi_search_step(session));
    }
    VBI_TRY(vbi_window_enter(session));
    if (session->dial.plan.count || session->pending)
        return 0;
    VBI_TRY(vbi_search_step(session));
    if (!session->peer)
        return 0;
    VBI_TRY(vbi_plan_make(session));
    return is_rank_on_this_host(session) ? vbi_window_enter_this_host(session) : 0;
}

static int try_first(struct vbi_session *session)
{
    int rc = prepare_first(session);
    if (rc < 0)
        return rc == VB_EAGAIN ? 0 : rc;
    rc = vbi_attempts_start(session, NULL);
    vbi_window_limit_turn(session);
    if (rc != VB_EAGAIN)
        return rc;
    if (!deserves_another_round(session))
        return vbi_dial_give_up(session, false);
    vbi_plan_free(&session->dial.plan);
    vbi_attempts_pause(session);
    return 0;
}

int vbi_dial_step(struct vbi_session *session)
{
    int rc = 0;
    session->next_try_at = VBI_NEVER;
    if (session->state != VBI_SESSION_CONNECTED)
        return try_first(session);
    if (!session->main)
        rc = try_again(session);
    else if (session->wants_rails)
        vbi_rails_step(session);
    bool has_plan = session->dial.plan.count && (!session->main || session->wants_rails);
    if (!has_plan && !session->pending && !vbi_window_is_awaited(session))
        vbi_window_leave(session);
    return rc;
}
