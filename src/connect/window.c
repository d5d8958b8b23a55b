#include "connect/window.h"

enum {
    CONNECTS = 64,
    RECONNECTS = 128,
    RECONNECTS_TO_ONE_PEER = 32,
};

static int take_place(struct vbi_session *session, struct vbi_window *window, unsigned size,
                      struct vbi_window **held)
{
    if (!*held && window->used >= size) {
        vbi_append_once(session->main ? &window->queued : &window->urgent, &session->window.node);
        return VB_EAGAIN;
    }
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

int vbi_window_enter(struct vbi_session *session)
{
    struct vbi_agent *agent = session->agent;
    if (vbi_window_is_awaited(session))
        return VB_EAGAIN;
    if (session->state == VBI_SESSION_CONNECTED) {
        VBI_TRY(session->window.of_peer ? 0 : take_place_at_peer(session));
        return take_place(session, &agent->windows.reconnects, RECONNECTS, &session->window.shared);
    }
    int rc = take_place(session, &agent->windows.connects, CONNECTS, &session->window.shared);
    if (rc < 0 && session->timeout_ns == agent->timeout_ns) /* The caller's own still applies. */
        session->deadline = VBI_NEVER;
    return rc;
}

/* A queued connect gets its whole timeout while others succeed, and little once they fail. */
static void admit(struct vbi_session *session, struct vbi_window *window)
{
    int64_t now = vbi_now();
    *(window->peer ? &session->window.of_peer : &session->window.shared) = window;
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
