#include "connect/session.h"

#include "base/log.h"
#include "connect/dial.h"
#include "connect/farewell.h"
#include "connect/health.h"
#include "connect/rail_listener.h"
#include "connect/service.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    NOTES_MAX = 1536
};

int vbi_terms_copy(struct vbi_terms *copy, const struct vbi_terms *terms)
{
    *copy = *terms;
    copy->ports = terms->ports ? strdup(terms->ports) : NULL;
    return terms->ports && !copy->ports ? vbi_no_memory() : 0;
}

void vbi_session_note(struct vbi_session *session, const char *format, ...)
{
    char line[VBI_ERROR_MAX / 2];
    va_list args;
    va_start(args, format);
    size_t len = (size_t)vsnprintf(line, sizeof line, format, args);
    va_end(args);
    size_t used = session->notes ? strlen(session->notes) : 0;
    if ((used && strstr(session->notes, line)) || used + len > NOTES_MAX)
        return;
    vbi_log("%s: %s", session->name, line);
    char *notes = realloc(session->notes, used + len + 2);
    if (!notes)
        return;
    snprintf(notes + used, len + 2, "%s%s", used ? "\n" : "", line);
    session->notes = notes;
}

/* A card that has failed never comes back to this context, so with none left, waiting is no use. */
static bool is_stranded(const struct vbi_session *session)
{
    const struct vbi_agent *agent = session->agent;
    bool is_stranded = session->was_connected && !session->main;
    for (unsigned i = 0; i < agent->worker->domain->device_count; i++)
        is_stranded &= agent->cards[i].is_dead;
    return is_stranded;
}

static void fail_recovery(struct vbi_session *session)
{
    const struct vbi_card_watch *card = &session->agent->cards[session->lost_route.from.card];
    if (card->is_dead) {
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
                              session->setback.text ? session->setback.text : "the link failed"));
}

static void expire(struct vbi_session *session)
{
    if (session->was_connected)
        fail_recovery(session);
    else if (session->is_dialler)
        vbi_dial_give_up(session, true);
    else if (session->rank >= 0 && session->pending) /* The rank may yet try again. */
        vbi_wireup_feed(session->pending, VBI_IN_DEADLINE);
    else
        vbi_session_fail(session,
                         vbi_fail(VB_ETIMEDOUT, "timeout",
                                  "%s began to connect, and did not finish (%s)", session->name,
                                  session->setback.text ? session->setback.text : "silence"));
}

static void on_timer(struct vbi_timer *timer)
{
    struct vbi_session *session = VBI_OWNER(timer, struct vbi_session, timer);
    int64_t now = vbi_now();
    session->refs++;
    if (now >= session->close_by)
        vbi_session_fail(session,
                         vbi_fail(VB_ETIMEDOUT, "timeout",
                                  "%s did not take what was sent before the deadline for "
                                  "closing; it must receive it, or VERBENA_TIMEOUT_MS be raised",
                                  session->name));
    else if (now >= session->deadline || is_stranded(session))
        expire(session);
    else if (session->is_dialler && now >= session->next_try_at)
        vbi_dial_step(session);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the reference above keeps it
    if (!timer->place && !session->is_over)
        vbi_session_wake_at(session, session->next_try_at > now ? session->next_try_at : VBI_NEVER);
    vbi_session_drop(session);
}

static void set_timer(struct vbi_session *session)
{
    int64_t at = VBI_MIN(session->next_try_at, VBI_MIN(session->deadline, session->close_by));
    if (at == VBI_NEVER || session->is_over)
        vbi_timer_cancel(&session->agent->loop, &session->timer);
    else
        vbi_timer_set(&session->agent->loop, &session->timer, at);
}

void vbi_session_wake_at(struct vbi_session *session, int64_t when)
{
    session->next_try_at = when;
    set_timer(session);
}

void vbi_session_close_by(struct vbi_session *session, int64_t deadline)
{
    session->close_by = VBI_MIN(session->close_by, deadline);
    set_timer(session);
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
                                    .end_notice = calloc(1, sizeof *session->end_notice)};
    vbi_list_init(&session->rails);
    int rc = session->end_notice ? vbi_terms_copy(&session->terms, terms) : vbi_no_memory();
    if (rc < 0) {
        vbi_session_drop(session);
        return rc;
    }
    if (terms->rail_listener)
        terms->rail_listener->refs++;
    vbi_append(&agent->sessions, &session->node);
    *out = session;
    return 0;
}

void vbi_session_drop(struct vbi_session *session)
{
    if (!session || --session->refs)
        return;
    vbi_error_clear(&session->setback);
    vbi_error_clear(&session->end);
    free(session->terms.ports);
    free(session->target);
    free(session->peer);
    free(session->notes);
    free(session->end_notice);
    free(session->farewell);
    free(session->claim);
    free(session);
}

int vbi_session_dial(struct vbi_session *session, const struct vbi_target *target)
{
    if (target && !(session->target = malloc(sizeof *target)))
        return vbi_no_memory();
    if (target)
        *session->target = *target;
    session->is_wanted = session->is_announced = true;
    if (session->is_over || session->is_dialler || session->pending || session->was_connected)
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
    session->is_undecided = false;
    if (session->pending)
        vbi_wireup_feed(session->pending, VBI_IN_ACCEPT);
}

static void abandon_rails(struct vbi_session *session, const struct vbi_wireup *kept,
                          bool keeps_parked)
{
    VBI_EACH_SAFE (rail, &session->rails, struct vbi_wireup, session_node) {
        if (rail != kept && !(rail->is_parked && keeps_parked))
            vbi_wireup_abandon(rail, VBI_WHY_DECLINED, "the connection is being rebuilt");
    }
}

void vbi_session_finish(struct vbi_session *session, enum vbi_reason reason, const char *text,
                        const uint32_t *expected)
{
    if (session->is_over)
        return;
    session->is_over = true;
    vbi_farewell_make(session, reason, text, expected);
    struct vbi_agent *agent = session->agent;
    /* One that is confirming parts once the peer knows that it is connected. */
    VBI_EACH_SAFE (rail, &session->rails, struct vbi_wireup, session_node) {
        if (rail->state != VBI_CONFIRMING)
            vbi_wireup_part(rail);
    }
    vbi_dial_stop(session);
    set_timer(session);
    if (session->rank < 0 && !session->is_dialler)
        vbi_map_remove(&agent->accepted, session->id);
    if (!session->is_announced)
        vbi_service_release(session);
    /* A dialler that has missed the end asks again, and is told, for as long as the timeout. */
    vbi_rail_listener_drop(session->terms.rail_listener, agent->timeout_ns);
    session->terms.rail_listener = NULL;
    vbi_unlist(&session->node);
    vbi_session_drop(session);
}

void vbi_session_fail(struct vbi_session *session, int code)
{
    if (session->is_over)
        return;
    vbi_error_save(&session->end, code);
    vbi_log("%s", vb_error());
    if (session->is_announced || session->rank >= 0) {
        vbi_agent_post(session->agent, session->end_notice, VBI_NOTICE_END, session);
        session->end_notice = NULL;
    }
    vbi_session_finish(session, VBI_WHY_GONE, "it gave the connection up", NULL);
}

void vbi_session_lose_rail(struct vbi_session *session, uint64_t name)
{
    struct vbi_wireup *rail = vbi_map_get(&session->agent->rails_by_name, name);
    if (rail && rail->session == session)
        vbi_wireup_fail(rail, vbi_fail(VB_EPEER, "path-failed", "a queue pair failed"),
                        VBI_WHY_SILENT);
}

void vbi_session_want_rails(struct vbi_session *session)
{
    if (session->wants_rails || session->farewell)
        return;
    session->wants_rails = true;
    if (session->main && session->is_dialler)
        vbi_session_wake_at(session, vbi_now());
    else if (session->main && session->main->state == VBI_READY)
        vbi_wireup_ping(session->main);
}

void vbi_session_hear_of_ports(struct vbi_session *session)
{
    if (!session->was_connected || (!session->is_dialler && !is_stranded(session)))
        return;
    session->pause_ns = 0;
    vbi_plan_free(&session->plan);
    vbi_session_wake_at(session, vbi_now());
}

void vbi_session_add_rail(struct vbi_session *session, struct vbi_wireup *rail)
{
    rail->session = session;
    session->refs++;
    vbi_append(&session->rails, &rail->session_node);
    if (rail->is_main || rail->is_dialler)
        session->pending = rail;
}

static void note_missing_xrc(struct vbi_session *session, const struct vbi_wireup *rail)
{
    if (rail->uses_xrc || !vbi_verbs_xrc_domain(session->agent->iface))
        return;
    if (!vbi_agent_has_xrc(session->agent, rail->device))
        vbi_session_note(session, "RC in place of XRC: %s has no XRC", rail->device->name);
    else
        vbi_session_note(session, "RC in place of XRC: %s",
                         rail->route.method == VBI_RDMACM
                             ? "rdmacm connects only RC"
                             : "the peer's card or queues have no XRC");
}

void vbi_session_rail_up(struct vbi_session *session, struct vbi_wireup *rail)
{
    int64_t now = vbi_now();
    if (session->pending == rail)
        session->pending = NULL;
    session->pause_ns = 0;
    if (rail->is_main) {
        abandon_rails(session, rail, false);
        vbi_dial_stop(session);
        bool is_xoob = rail->uses_xrc && rail->route.method == VBI_OOB;
        session->method = is_xoob ? "xoob" : vbi_method(rail->route.method)->name;
        note_missing_xrc(session, rail);
        session->main = rail;
        session->silent_tries = 0;
        session->was_connected = session->is_announced = true;
        session->deadline = VBI_NEVER;
        session->heard_at = session->agent->last_connected_at = now;
        vbi_error_clear(&session->setback);
    }
    vbi_log("%s: connected by %s on %s:%u", session->name, vbi_method(rail->route.method)->name,
            rail->device->name, rail->path.port);
    vbi_session_wake_at(session, session->is_dialler && session->wants_rails ? now : VBI_NEVER);
}

static void keep_setback(struct vbi_session *session, const struct vbi_wireup *rail)
{
    if (session->setback.code != VB_ELIMIT)
        vbi_error_save(&session->setback, vbi_error_raise(&rail->failure));
}

static void lose_main(struct vbi_session *session, struct vbi_wireup *rail)
{
    session->main = NULL;
    session->lost_route = rail->route;
    session->pause_ns = 0;
    keep_setback(session, rail);
    /* An acceptor may have the next attempt under way already. */
    abandon_rails(session, session->is_dialler ? NULL : session->pending, true);
    vbi_plan_free(&session->plan);
    int64_t timeout_ns = session->agent->timeout_ns;
    /* Having been late to notice takes nothing from the time for trying other paths. */
    session->deadline = VBI_MAX(session->heard_at + timeout_ns, vbi_now() + timeout_ns / 3);
    vbi_session_wake_at(session,
                        session->is_dialler || is_stranded(session) ? vbi_now() : VBI_NEVER);
}

static void lose_first_attempt(struct vbi_session *session, struct vbi_wireup *rail)
{
    bool peer_gave_up = rail->peer_knows && rail->reason >= VBI_WHY_REFUSED;
    if (session->rank >= 0) {
        session->deadline = VBI_NEVER;
        if (session->is_wanted)
            vbi_session_dial(session, NULL);
    } else if (!session->is_announced || session->is_undecided || peer_gave_up) {
        vbi_session_fail(session,
                         vbi_fail(VB_EPEER, "peer-lost", "%s did not finish connecting: %s",
                                  session->name, rail->failure.text));
    }
}

void vbi_session_rail_down(struct vbi_session *session, struct vbi_wireup *rail)
{
    if (session->is_over)
        return;
    if (session->main == rail) {
        lose_main(session, rail);
    } else if (session->pending == rail) {
        session->pending = NULL;
        if (rail->is_main && !session->was_connected)
            keep_setback(session, rail);
        if (rail->is_dialler)
            vbi_dial_hear_failure(session, rail);
        else if (!session->was_connected)
            lose_first_attempt(session, rail);
    } else if (session->is_dialler && session->main) {
        vbi_plan_free(&session->plan);
        vbi_session_wake_at(session, vbi_now());
    }
}

int vbi_session_hear_reply(struct vbi_session *session, const struct vbi_message *reply)
{
    if (!session->was_connected)
        memcpy(session->peer_data, reply->data.at, session->peer_data_len = reply->data.len);
    if (!reply->profile.len)
        return session->peer ? 0 : vbi_fail(VB_EPEER, "protocol", "the peer sent no profile");
    return vbi_dial_learn_profile(session, reply->profile.at, reply->profile.len);
}

void vbi_session_hear_farewell(struct vbi_session *session, struct vbi_wireup *rail,
                               const struct vbi_message *farewell)
{
    rail->peer_knows = true;
    vbi_wireup_feed(rail, VBI_IN_CONFIRM);
    if (session->is_over)
        return;
    session->knows_expected = farewell->flags & VBI_TELLS_EXPECTED;
    session->expected = farewell->expected;
    int rc;
    if (farewell->reason == VBI_WHY_CLOSED)
        rc = vbi_fail(VB_ECLOSED, "closed", "%s closed the connection", session->name);
    else if (farewell->reason == VBI_WHY_REFUSED)
        rc = vbi_fail(VB_EREFUSED, "rejected", "%s said no: %s", session->name, farewell->text);
    else
        rc = vbi_fail(VB_EPEER, "peer-aborted", "%s broke off the connection: %s", session->name,
                      farewell->text);
    vbi_session_fail(session, rc);
}

void vbi_session_hear_hang_up(struct vbi_wireup *rail, int64_t benefit_of_doubt_ns)
{
    struct vbi_session *session = rail->session;
    bool is_vital = rail->is_confirmed && session && (session->main == rail || rail->is_parked);
    rail->peer_knows = true;
    vbi_wireup_fail(rail,
                    vbi_fail(VB_EPEER, "peer-lost", "its end closed, as when a process exits"),
                    VBI_WHY_BUSY);
    /* A dialler finds out by dialling. An acceptor can only wait a little for that to happen. */
    if (is_vital && !session->is_over && !session->is_dialler && !session->pending) {
        session->deadline = VBI_MIN(session->deadline, vbi_now() + benefit_of_doubt_ns);
        set_timer(session);
    }
}
