#include "connect/ending.h"

#include "base/log.h"
#include "connect/control.h"
#include "connect/dial.h"
#include "connect/keepalive.h"
#include "connect/notice.h"
#include "connect/rail_listener.h"

enum {
    CLOSING_SHARE = 4 /* of the timeout */
};

static void make_bye(struct vbi_session *session, enum vbi_reason reason, const char *text,
                     const uint32_t *expected)
{
    if (session->end.bye || !(session->end.bye = malloc(sizeof *session->end.bye)))
        return;
    *session->end.bye = (struct vbi_message){.type = VBI_MSG_BYE,
                                             .reason = reason,
                                             .flags = expected ? VBI_TELLS_EXPECTED : 0,
                                             .expected = expected ? *expected : 0};
    snprintf(session->end.bye->text, sizeof session->end.bye->text, "%s", text);
}

void vbi_session_finish(struct vbi_session *session, enum vbi_reason reason, const char *text,
                        const uint32_t *expected)
{
    if (session->state == VBI_SESSION_OVER)
        return;
    session->state = VBI_SESSION_OVER;
    make_bye(session, reason, text, expected);
    struct vbi_agent *agent = session->agent;
    /* A wireup in VBI_CONFIRMING ends later, once the peer knows that it is connected. */
    VBI_EACH_SAFE (wireup, &session->wireups, struct vbi_wireup, session_node) {
        if (wireup->state != VBI_CONFIRMING)
            vbi_wireup_leave(wireup);
    }
    vbi_wireups_settle_unproven(session, 0);
    vbi_dial_stop(session);
    vbi_session_wake_at(session, VBI_NEVER);
    if (session->rank < 0 && !session->is_dialler)
        vbi_map_remove(&agent->accepted, session->id);
    if (reason == VBI_WHY_REFUSED && !session->is_dialler)
        agent->refusals.at[agent->refusals.count++ % VBI_COUNT(agent->refusals.at)] =
            (struct vbi_refusal){session->id, session->attempt};
    if (!session->is_announced)
        vbi_session_leave_backlog(session);
    /* A dialler that has missed the end asks again, and is told, for as long as the timeout. */
    vbi_rail_listener_drop(session->terms.rail_listener, agent->timeout_ns);
    session->terms.rail_listener = NULL;
    vbi_unlist(&session->node);
    agent->session_count--;
    vbi_session_drop(session);
}

void vbi_session_fail(struct vbi_session *session, int code)
{
    if (session->state == VBI_SESSION_OVER)
        return;
    vbi_error_save(&session->end.cause, code);
    vbi_log("%s", vb_error());
    if (session->is_announced || session->rank >= 0) {
        vbi_notice_post(session->agent, session->end.notice, VBI_NOTICE_END, session);
        session->end.notice = NULL;
    }
    vbi_session_finish(session, VBI_WHY_GONE, "it gave the connection up", NULL);
}

void vbi_session_on_bye(struct vbi_wireup *wireup, const struct vbi_message *bye)
{
    struct vbi_session *session = wireup->session;
    if (session->state == VBI_SESSION_OVER)
        return;
    session->end.knows_expected = bye->flags & VBI_TELLS_EXPECTED;
    session->end.expected = bye->expected;
    int rc;
    if (bye->reason == VBI_WHY_CLOSED)
        rc = vbi_fail(VB_ECLOSED, "closed", "%s closed the connection", session->name);
    else if (bye->reason == VBI_WHY_REFUSED)
        rc = vbi_fail(VB_EREFUSED, "rejected", "%s said no: %s", session->name, bye->text);
    else
        rc = vbi_fail(VB_EPEER, "peer-aborted", "%s broke off the connection: %s", session->name,
                      bye->text);
    vbi_session_fail(session, rc);
}

void vbi_session_repeat_bye(struct vbi_session *session, uint32_t expected)
{
    if (session->state == VBI_SESSION_OVER)
        return;
    make_bye(session, VBI_WHY_CLOSED, "", &expected);
    if (!session->end.bye) {
        vbi_session_finish(session, VBI_WHY_CLOSED, "", &expected);
        return;
    }
    int64_t now = vbi_now();
    session->wants_rails = false;
    vbi_session_close_by(session, now + session->agent->timeout_ns);
    VBI_EACH (wireup, &session->wireups, struct vbi_wireup, session_node) {
        if (wireup->state == VBI_READY)
            vbi_wireup_repeat_soon(wireup, now);
        if (wireup->was_connected)
            vbi_wireup_send_bye(wireup);
    }
}

/*
 * On a path that works, the card has acknowledged the peer's frames. iWARP has no such thing: the
 * peer confirms them by a read, which stopping the link may have cut off.
 */
static bool is_needed(const struct vbi_session *session)
{
    const struct vbi_wireup *wireup = session->main;
    if (!session->end.bye || !wireup)
        return session->end.bye;
    if (!vbi_wireup_is_rdma(wireup)) /* The kernel delivers what a socket has taken. */
        return false;
    const vb_port *port = vbi_agent_port(wireup->agent, wireup->device->index, wireup->path.port);
    return wireup->device->iwarp || !port || port->problem;
}

void vbi_sessions_await_byes(struct vbi_agent *agent, const struct vbi_service *service)
{
    struct vbi_loop *loop = &agent->loop;
    int64_t deadline = vbi_now() + agent->timeout_ns / CLOSING_SHARE;

    /* News that this end has gone takes another queue pair, and must not overtake a BYE. */
    vbi_controls_flush(agent);
    VBI_EACH_SAFE (session, &agent->sessions, struct vbi_session, node) {
        if (service && session->service != service)
            continue;
        if (is_needed(session))
            vbi_session_close_by(session, deadline);
        else if (session->end.bye)
            vbi_session_finish(session, VBI_WHY_CLOSED, "", NULL);
    }

    for (bool any = true; any && loop->is_running;) {
        any = false;
        VBI_EACH (session, &agent->sessions, struct vbi_session, node)
            any |= session->end.bye && (!service || session->service == service);
        if (any)
            vbi_loop_await_round(loop, VBI_NEVER);
    }
}
