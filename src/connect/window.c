#include "connect/window.h"

enum {
    CONNECTS = 64,
    RECONNECTS = 128,
    RECONNECTS_TO_ONE_PEER = 32,
    TURN_SHARE = 8, /* of the timeout */
};

static int take_place(struct vbi_session *session, struct vbi_window *window, unsigned size,
                      struct vbi_window **held)
{
    if (!*held && window->used >= size) {
        bool is_urgent = !session->main && !session->window.has_had_turn;
        vbi_append_once(is_urgent ? &window->urgent : &window->queued, &session->window.node);
        return VB_EAGAIN;
    }
    if (!*held && !window->peer)
        session->window.entered_at = vbi_now();
    window->used += !*held;
    *held = window;
    return 0;
}

static int take_place_at_peer(struct vbi_session *session)
{
    struct vbi_map *by_peer = &session->agent->windows.by_peer;
    uint64_t key = session->peer->incarnation | 1;
    struct vbi_window *window = vbi_map_get(by_peer, key);
    if (!window) {
        if (!(window = malloc(sizeof *window)))
            return vbi_no_memory();
        *window = (struct vbi_window){.peer = key};
        VBI_LISTS_INIT(&window->urgent, &window->queued);
        int rc = vbi_map_put(by_peer, key, window);
        if (rc < 0) {
            free(window);
            return rc;
        }
    }
    return take_place(session, window, RECONNECTS_TO_ONE_PEER, &session->window.of_peer);
}

/* A queued connect gets its whole timeout while others succeed, and little once they fail. */
static void admit(struct vbi_session *session, struct vbi_window *window)
{
    int64_t now = vbi_now();
    *(window->peer ? &session->window.of_peer : &session->window.shared) = window;
    session->window.entered_at = now;
    if (session->state != VBI_SESSION_CONNECTED && session->deadline == VBI_NEVER)
        session->deadline = VBI_MAX(session->agent->windows.last_progress_at + session->timeout_ns,
                                    now + session->timeout_ns / VBI_STEP_SHARE);
    vbi_session_wake_at(session, now);
}

static void pass_on(struct vbi_agent *agent, struct vbi_window *window)
{
    struct vbi_list *list = vbi_list_empty(&window->urgent) ? &window->queued : &window->urgent;
    struct vbi_session *next = VBI_TAKE(list, struct vbi_session, window.node);
    if (next)
        admit(next, window);
    else if (!--window->used && window->peer)
        free(vbi_map_remove(&agent->windows.by_peer, window->peer));
}

void vbi_window_leave(struct vbi_session *session)
{
    vbi_unlist(&session->window.node);
    if (session->window.shared)
        pass_on(session->agent, session->window.shared);
    if (session->window.of_peer)
        pass_on(session->agent, session->window.of_peer);
    session->window.shared = session->window.of_peer = NULL;
}

/* Sessions whose peers are dead must not keep the others waiting until their time is up. */
static void end_long_turn(struct vbi_session *session)
{
    if (!session->window.shared ||
        vbi_now() - session->window.entered_at < session->agent->timeout_ns / TURN_SHARE)
        return;
    pass_on(session->agent, session->window.shared);
    session->window.shared = NULL;
    session->window.has_had_turn = true;
}

int vbi_window_enter(struct vbi_session *session)
{
    struct vbi_agent *agent = session->agent;
    if (vbi_window_is_awaited(session))
        return VB_EAGAIN;
    if (session->state == VBI_SESSION_CONNECTED) {
        VBI_TRY(session->window.of_peer ? 0 : take_place_at_peer(session));
        end_long_turn(session);
        return take_place(session, &agent->windows.reconnects, RECONNECTS, &session->window.shared);
    }
    int rc = take_place(session, &agent->windows.connects, CONNECTS, &session->window.shared);
    if (rc < 0 && session->timeout_ns == agent->timeout_ns) /* The caller's own still applies. */
        session->deadline = VBI_NEVER;
    return rc;
}
