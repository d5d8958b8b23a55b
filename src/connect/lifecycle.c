#include "connect/lifecycle.h"

#include "base/log.h"
#include "connect/attempts.h"
#include "connect/await_server.h"
#include "connect/choice.h"
#include "connect/dial.h"
#include "connect/dial_failure.h"
#include "connect/ending.h"
#include "connect/notice.h"
#include "connect/plan.h"
#include "connect/rail_listener.h"
#include "connect/rail_news.h"
#include "connect/window.h"
#include "connect/wireup_steps.h"

enum {
    RECOVERY_SHARE = 200 /* of the timeout: what one recovery may cost those that wait behind it */
};

static void fail_if(struct vbi_session *session, int rc)
{
    if (rc < 0 && (rc = vbi_await_next_round(session, rc)) < 0)
        vbi_session_fail(session, rc);
}

/* A card that has failed never comes back to this context, so with none left, waiting is no use. */
static bool has_no_card(const struct vbi_session *session)
{
    const struct vbi_agent *agent = session->agent;
    bool has_no_card = session->state == VBI_SESSION_CONNECTED && !session->main &&
                       session->transport == VBI_VERBS;
    for (unsigned i = 0; i < agent->worker->domain->device_count; i++)
        has_no_card &= agent->cards[i].is_dead;
    return has_no_card;
}

static void fail_recovery(struct vbi_session *session)
{
    const struct vbi_card_watch *card = &session->agent->cards[session->dial.lost_route.from.card];
    if (card->is_dead && session->transport == VBI_VERBS) {
        vbi_session_fail(session, vbi_fail(VB_ENODEV, "device-failed",
                                           "this host's card %s has failed or was removed, and no "
                                           "other path leads to %s; see the kernel's log",
                                           card->device->name, session->name));
        return;
    }
    vbi_session_fail(session,
                     vbi_fail(VB_EPEER, "peer-lost",
                              "the connection to %s stopped working, and nothing has come from it "
                              "for %lld ms: it has died or is suspended, or no path to it is left "
                              "(%s). VERBENA_TIMEOUT_MS sets how long to wait",
                              session->name, (long long)(vbi_now() - session->heard_at) / VBI_MS,
                              session->failure.text ? session->failure.text : "the link failed"));
}

/*
 * When a rail fails under thousands of connections, they recover in turn. So one waits on while
 * others succeed. The bound keeps one that fails again and again from hiding a dead peer.
 */
static void extend_or_fail_recovery(struct vbi_session *session)
{
    const struct vbi_agent *agent = session->agent;
    int64_t now = vbi_now();
    if (!session->recovery.due_at)
        session->recovery.due_at = now;
    unsigned others = agent->recoveries.count - session->recovery.others_before;
    int64_t allowance_ns =
        VBI_MIN(others, agent->session_count) * (agent->timeout_ns / RECOVERY_SHARE);
    session->deadline = VBI_MIN(agent->recoveries.last_at + agent->timeout_ns / 3,
                                session->recovery.due_at + allowance_ns);
    if (session->deadline <= now || has_no_card(session))
        fail_recovery(session);
    else
        vbi_session_wake_at(session, session->next_try_at);
}

static void expire(struct vbi_session *session)
{
    if (session->state == VBI_SESSION_CONNECTED)
        extend_or_fail_recovery(session);
    else if (session->is_dialler)
        fail_if(session, vbi_dial_give_up(session, true));
    else if (session->rank >= 0 && session->pending) /* The rank may yet try again. */
        vbi_wireups_feed_pending(session, VBI_IN_DEADLINE);
    else
        vbi_session_fail(session,
                         vbi_fail(VB_ETIMEDOUT, "timeout",
                                  "%s began to connect, and did not finish (%s)", session->name,
                                  session->failure.text ? session->failure.text : "silence"));
}

static void on_timer(struct vbi_timer *timer)
{
    struct vbi_session *session = VBI_OWNER(timer, struct vbi_session, timer);
    int64_t now = vbi_now();
    session->refs++;
    /* A late rank has its time to join, and only then the time to take what was sent. */
    if (now >= session->close_by && !session->peer && session->dial.missing_since &&
        session->is_dialler)
        session->close_by = session->deadline + session->agent->timeout_ns;
    if (now >= session->close_by)
        vbi_session_fail(session,
                         vbi_fail(VB_ETIMEDOUT, "timeout",
                                  "%s did not take what was sent before the deadline for "
                                  "closing; it must receive it, or VERBENA_TIMEOUT_MS be raised",
                                  session->name));
    else if (now >= session->deadline || has_no_card(session))
        expire(session);
    else if (session->state == VBI_SESSION_CONNECTING && vbi_await_round_is_stale(session))
        fail_if(session, vbi_dial_give_up(session, false));
    else if (session->is_dialler && now >= session->next_try_at)
        fail_if(session, vbi_dial_step(session));
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the reference above keeps it
    if (!timer->place && session->state != VBI_SESSION_OVER)
        vbi_session_wake_at(session, session->next_try_at > now ? session->next_try_at : VBI_NEVER);
    vbi_session_drop(session);
}

int vbi_session_create(struct vbi_agent *agent, const struct vbi_terms *terms,
                       struct vbi_session **out)
{
    struct vbi_session *session = malloc(sizeof *session);
    if (!session)
        return vbi_no_memory();
    *session = (struct vbi_session){.agent = agent,
                                    .refs = 1,
                                    .rank = -1,
                                    .timer.fire = on_timer,
                                    .timeout_ns = agent->timeout_ns,
                                    .deadline = VBI_NEVER,
                                    .close_by = VBI_NEVER,
                                    .next_try_at = VBI_NEVER,
                                    .method = "",
                                    .end.notice = calloc(1, sizeof *session->end.notice)};
    VBI_LISTS_INIT(&session->wireups, &session->dial.unproven);
    int rc = session->end.notice ? vbi_terms_copy(&session->terms, terms) : vbi_no_memory();
    if (rc < 0) {
        vbi_session_drop(session);
        return rc;
    }
    if (terms->rail_listener)
        terms->rail_listener->refs++;
    vbi_append(&agent->sessions, &session->node);
    agent->session_count++;
    *out = session;
    return 0;
}

int vbi_session_dial(struct vbi_session *session, const struct vbi_target *target)
{
    if (target && !(session->dial.target = malloc(sizeof *target)))
        return vbi_no_memory();
    if (target)
        *session->dial.target = *target;
    session->is_wanted = session->is_announced = true;
    if (session->state != VBI_SESSION_CONNECTING || session->is_dialler || session->pending)
        return 0;
    session->is_dialler = true;
    session->id = vbi_random();
    session->attempt = 0;
    session->deadline = vbi_now() + session->timeout_ns;
    vbi_session_wake_at(session, vbi_now());
    return 0;
}

void vbi_session_accept(struct vbi_session *session)
{
    if (session->state == VBI_SESSION_ASKING)
        session->state = VBI_SESSION_CONNECTING;
    vbi_wireups_feed_pending(session, VBI_IN_ACCEPT);
}

static void abandon_others(struct vbi_session *session, const struct vbi_wireup *kept)
{
    VBI_EACH_SAFE (wireup, &session->wireups, struct vbi_wireup, session_node) {
        if (wireup != kept && wireup->is_pending)
            vbi_wireup_abandon(wireup, VBI_WHY_BUSY, "another pair of ports was quicker");
        else if (wireup != kept)
            vbi_wireup_abandon(wireup, VBI_WHY_DECLINED, "the connection is being rebuilt");
    }
}

void vbi_session_lose_rail(struct vbi_session *session, uint64_t name)
{
    struct vbi_wireup *wireup = vbi_map_get(&session->agent->wireups.by_name, name);
    if (wireup && wireup->session == session)
        vbi_wireup_fail(wireup,
                        vbi_fail(VB_EPEER, "path-failed", "%s failed",
                                 vbi_wireup_is_rdma(wireup) ? "a queue pair" : "the link"),
                        VBI_WHY_SILENT);
}

void vbi_session_on_port_change(struct vbi_session *session)
{
    if (session->state != VBI_SESSION_CONNECTED || (!session->is_dialler && !has_no_card(session)))
        return;
    vbi_rails_renew(session);
}

static void note_missing_xrc(struct vbi_session *session, const struct vbi_wireup *wireup)
{
    if (wireup->uses_xrc || !vbi_wireup_is_rdma(wireup) || !vbi_agent_xrc_domain(session->agent))
        return;
    if (!vbi_agent_has_xrc(session->agent, wireup->device))
        vbi_session_note(session, "RC in place of XRC: %s has no XRC", wireup->device->name);
    else
        vbi_session_note(session, "RC in place of XRC: %s",
                         wireup->route.method == VBI_RDMACM
                             ? "rdmacm connects only RC"
                             : "the peer's card or queues have no XRC");
}

static void take_main(struct vbi_session *session, struct vbi_wireup *wireup)
{
    struct vbi_agent *agent = session->agent;
    abandon_others(session, wireup);
    vbi_wireups_settle_unproven(session, 0);
    vbi_dial_stop(session);
    bool is_xoob = wireup->uses_xrc && wireup->route.method == VBI_OOB;
    session->method = is_xoob ? "xoob" : vbi_method_names[wireup->route.method];
    session->transport = wireup->method->transport;
    session->wants_rails &= vbi_wireup_is_rdma(wireup);
    note_missing_xrc(session, wireup);
    session->heard_at = agent->windows.last_progress_at = vbi_now();
    if (session->state == VBI_SESSION_CONNECTED) {
        agent->recoveries.count++;
        agent->recoveries.last_at = session->heard_at;
    } else {
        session->first_link = wireup->name;
        vbi_choice_explain(wireup);
    }
    session->main = wireup;
    session->awaited_siblings = 0;
    session->race.began_at = 0;
    session->recovery.peer_sessions = 0;
    session->dial.silent_tries = 0;
    session->state = VBI_SESSION_CONNECTED;
    session->is_announced = true;
    session->deadline = VBI_NEVER;
    vbi_error_clear(&session->failure);
    vbi_rails_renew(session);
}

void vbi_session_on_connected(struct vbi_wireup *wireup)
{
    struct vbi_session *session = wireup->session;
    vbi_wireup_end_attempt(wireup);
    session->pause_ns = 0;
    if (wireup->is_main)
        take_main(session, wireup);
    if (wireup->is_dialler && vbi_wireup_is_rdma(wireup))
        vbi_attempts_trust(session->agent, &wireup->route);
    unsigned count = vbi_list_count(&session->wireups) - session->pending;
    session->rails.most = VBI_MAX(session->rails.most, count);
    if (vbi_wireup_is_rdma(wireup))
        vbi_log("%s: connected by %s on %s:%u", session->name,
                vbi_method_names[wireup->route.method], wireup->device->name, wireup->path.port);
    else
        vbi_log("%s: connected by %s", session->name, session->method);
    bool has_more = session->is_dialler && (session->wants_rails || !wireup->is_main);
    vbi_session_wake_at(session, has_more ? vbi_now() : VBI_NEVER);
}

static void keep_failure(struct vbi_session *session, const struct vbi_wireup *wireup)
{
    if (session->failure.code != VB_ELIMIT)
        vbi_error_save(&session->failure, vbi_error_raise(&wireup->failure));
}

/* Whether a failed redial says more than that a path is down, as when memory cannot be pinned. */
static bool tells_cause(const struct vbi_wireup *wireup)
{
    return wireup->failure.code == VB_ELIMIT || wireup->failure.code == VB_EINVAL ||
           (wireup->is_dialler && wireup->peer_knows && wireup->reason == VBI_WHY_DECLINED);
}

static void lose_main(struct vbi_session *session, struct vbi_wireup *wireup)
{
    session->main = NULL;
    session->dial.lost_route = wireup->route;
    session->tcp.may_be_lost = true;
    session->pause_ns = 0;
    keep_failure(session, wireup);
    /* An acceptor may have the next attempt under way already. */
    VBI_EACH_SAFE (other, &session->wireups, struct vbi_wireup, session_node) {
        if (other->afterwards != VBI_PARKED && !(other->is_pending && !session->is_dialler))
            vbi_wireup_abandon(other, VBI_WHY_DECLINED, "the connection is being rebuilt");
    }
    vbi_window_leave(session);
    session->dial.silent_tries = 0;
    session->recovery.lost_at = vbi_now();
    session->recovery.due_at = 0;
    session->window.has_had_turn = false;
    session->recovery.others_before = session->agent->recoveries.count;
    vbi_plan_free(&session->dial.plan);
    int64_t timeout_ns = session->agent->timeout_ns;
    /* Even if the failure was noticed late, leave time to try other paths. */
    session->deadline =
        VBI_MAX(session->heard_at + vbi_session_recovery_span(session), vbi_now() + timeout_ns / 3);
    vbi_session_wake_at(session,
                        session->is_dialler || has_no_card(session) ? vbi_now() : VBI_NEVER);
}

static void lose_first_attempt(struct vbi_session *session, struct vbi_wireup *wireup)
{
    bool peer_gave_up = wireup->peer_knows && wireup->reason >= VBI_WHY_REFUSED;
    if (session->rank >= 0) {
        session->deadline = VBI_NEVER;
        if (session->is_wanted)
            vbi_session_dial(session, NULL);
    } else if (!session->is_announced || session->state == VBI_SESSION_ASKING || peer_gave_up) {
        vbi_session_fail(session,
                         vbi_fail(VB_EPEER, "peer-lost", "%s did not finish connecting: %s",
                                  session->name, wireup->failure.text));
    }
}

void vbi_session_on_closed(struct vbi_wireup *wireup)
{
    struct vbi_session *session = wireup->session;
    bool was_pending = vbi_wireup_end_attempt(wireup);
    if (session->state == VBI_SESSION_OVER)
        return;
    if (session->main == wireup) {
        lose_main(session, wireup);
    } else if (was_pending) {
        session->retries++;
        if (wireup->is_main && (session->state != VBI_SESSION_CONNECTED || tells_cause(wireup)))
            keep_failure(session, wireup);
        if (wireup->is_dialler)
            fail_if(session, vbi_dial_on_failure(session, wireup));
        else if (session->state != VBI_SESSION_CONNECTED && !session->pending)
            lose_first_attempt(session, wireup);
    } else if (session->is_dialler && session->main && wireup->was_connected) {
        vbi_rails_renew(session);
    }
}
