#include "connect/farewell.h"

#include "connect/control.h"
#include "connect/health.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    CLOSING_SHARE = 4 /* of the timeout */
};

void vbi_farewell_make(struct vbi_session *session, enum vbi_reason reason, const char *text,
                       const uint32_t *expected)
{
    if (session->farewell || !(session->farewell = malloc(sizeof *session->farewell)))
        return;
    *session->farewell = (struct vbi_message){.type = VBI_MSG_BYE,
                                              .reason = reason,
                                              .flags = expected ? VBI_TELLS_EXPECTED : 0,
                                              .expected = expected ? *expected : 0};
    snprintf(session->farewell->text, sizeof session->farewell->text, "%s", text);
}

void vbi_farewell_send(struct vbi_wireup *rail)
{
    if (rail->has_sent_farewell)
        return;
    rail->has_sent_farewell = rail->socket || !vbi_wireup_is_lossy(rail);
    vbi_wireup_send(rail, rail->session->farewell);
}

void vbi_farewell_repeat(struct vbi_session *session, uint32_t expected)
{
    if (session->is_over)
        return;
    vbi_farewell_make(session, VBI_WHY_CLOSED, "", &expected);
    if (!session->farewell) {
        vbi_session_finish(session, VBI_WHY_CLOSED, "", &expected);
        return;
    }
    int64_t now = vbi_now();
    session->wants_rails = false;
    vbi_session_close_by(session, now + session->agent->timeout_ns);
    VBI_EACH (rail, &session->rails, struct vbi_wireup, session_node) {
        if (rail->state == VBI_READY)
            vbi_wireup_repeat_soon(rail, now);
        if (rail->was_connected)
            vbi_farewell_send(rail);
    }
}

/*
 * On a path that works, the card has acknowledged the peer's frames. iWARP has no such thing: the
 * peer confirms them by a read, which stopping the link may have cut off.
 */
static bool is_needed(const struct vbi_session *session)
{
    const struct vbi_wireup *rail = session->main;
    if (!session->farewell || !rail)
        return session->farewell;
    const vb_port *port = vbi_agent_port(rail->agent, rail->device->index, rail->path.port);
    return rail->device->iwarp || !port || port->problem;
}

void vbi_farewells_await(struct vbi_agent *agent)
{
    struct vbi_loop *loop = &agent->loop;
    int64_t deadline = vbi_now() + agent->timeout_ns / CLOSING_SHARE;
    vbi_loop_enter(loop);
    /* News that this end has gone takes another queue pair, and must not overtake a farewell. */
    vbi_controls_flush(agent);
    VBI_EACH_SAFE (session, &agent->sessions, struct vbi_session, node) {
        if (is_needed(session))
            vbi_session_close_by(session, deadline);
        else if (session->farewell)
            vbi_session_finish(session, VBI_WHY_CLOSED, "", NULL);
    }
    vbi_loop_leave(loop);

    vbi_loop_enter(loop);
    for (bool any = true; any && loop->is_running;) {
        any = false;
        VBI_EACH (session, &agent->sessions, struct vbi_session, node)
            any |= session->farewell != NULL;
        if (any)
            pthread_cond_wait(&loop->stepped, &loop->lock);
    }
    vbi_loop_leave(loop);
}
