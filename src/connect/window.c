#include "connect/window.h"

enum {
    CONNECTS = 64,
    CONNECTS_ON_THIS_HOST = 4,
    THIS_HOST = 2, /* the key of their window; a peer's is odd */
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
    if (!*held && (!window->peer || window->peer == THIS_HOST))
        session->window.entered_at = vbi_now();
    window->used += !*held;
    *held = window;
    return 0;
}

static int take_place_at(struct vbi_session *session, uint64_t key, unsigned size)
{
    struct vbi_map *by_peer = &session->agent->windows.by_peer;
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
    return take_place(session, window, size, &session->window.of_peer);
}

/* A queued connect gets its whole timeout while others succeed, and little once they fail. */
static void admit(struct vbi_session *session, struct vbi_window *window)
{
    int64_t now = vbi_now();
    *(window->peer ? &session->window.of_peer : &session->window.shared) = window;
    session->window.entered_at = now;
    if (session->state != VBI_SESSION_CONNECTED && session->deadline == VBI_NEVER) {
        int64_t earned = session->agent->windows.last_progress_at + session->timeout_ns;
        session->deadline = VBI_MAX(VBI_MAX(session->window.due_at, earned),
                                    now + session->timeout_ns / VBI_STEP_SHARE);
    }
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

/* The caller's own timeout still applies. */
static int wait_for_first_turn(struct vbi_session *session, int rc)
{
    if (rc != VB_EAGAIN || session->timeout_ns != session->agent->timeout_ns ||
        session->await.since)
        return rc;
    session->window.due_at = session->deadline;
    session->deadline = VBI_NEVER;
    return rc;
}

int vbi_window_enter(struct vbi_session *session)
{
    struct vbi_agent *agent = session->agent;
    if (vbi_window_is_awaited(session))
        return VB_EAGAIN;
    if (session->state == VBI_SESSION_CONNECTED) {
        if (!session->window.of_peer)
            VBI_TRY(take_place_at(session, session->peer->incarnation | 1, RECONNECTS_TO_ONE_PEER));
        end_long_turn(session);
        return take_place(session, &agent->windows.reconnects, RECONNECTS, &session->window.shared);
    }
    return wait_for_first_turn(
        session, take_place(session, &agent->windows.connects, CONNECTS, &session->window.shared));
}

int vbi_window_enter_this_host(struct vbi_session *session)
{
    if (session->window.of_peer || session->attempt)
        return 0;
    return wait_for_first_turn(session, take_place_at(session, THIS_HOST, CONNECTS_ON_THIS_HOST));
}

void vbi_window_limit_turn(struct vbi_session *session)
{
    if (!session->window.of_peer || session->state == VBI_SESSION_CONNECTED)
        return;
    int64_t end = session->window.entered_at + session->agent->timeout_ns / TURN_SHARE;
    if (vbi_now() < end) {
        vbi_session_wake_at(session, VBI_MIN(session->next_try_at, end));
        return;
    }
    pass_on(session->agent, session->window.of_peer);
    session->window.of_peer = NULL;
}
