#include "connect/await_server.h"

#include "connect/dial.h"
#include "connect/wireup_steps.h"

#define PAUSE_MIN_NS (5 * VBI_MS)
#define PAUSE_MAX_NS (1000 * VBI_MS)
enum {
    PAUSE_SHARE = 8 /* of the time waited so far, so that a late server is not flooded */
};

void vbi_await_server(struct vbi_session *session)
{
    session->await.since = session->await.round_at = vbi_now();
    /* The steps of a round take shares of this, and must not grow with the wait. */
    session->timeout_ns = VBI_MIN(session->timeout_ns, session->agent->timeout_ns);
}

bool vbi_await_round_is_stale(const struct vbi_session *session)
{
    return session->await.since && (!session->peer || session->dial.silent_tries) &&
           !session->pending && vbi_now() - session->await.round_at > session->timeout_ns;
}

/*
 * A server may end after it has given its profile, and that can look like any fault of the path.
 * Only a second round that meets the same process shows that it is up, and cannot be reached.
 */
static bool may_lack_server(const struct vbi_session *session, int code)
{
    const char *id = vb_error_id();
    if (!strcmp(id, "no-listener"))
        return true;
    if (!session->peer)
        return !strcmp(id, "unreachable") || !strcmp(id, "timeout");
    return (code == VB_EUNREACH || code == VB_EPEER) && vbi_now() < session->deadline &&
           (vbi_session_doubts_server(session) || vbi_await_round_is_stale(session));
}

/* With no address to call and no RDMA route, the fault is at this end. */
static bool has_called(const struct vbi_session *session)
{
    return !session->dial.target->guid || session->attempt;
}

static void forget_round(struct vbi_session *session)
{
    VBI_EACH_SAFE (wireup, &session->wireups, struct vbi_wireup, session_node) {
        if (wireup->is_pending)
            vbi_wireup_abandon(wireup, VBI_WHY_BUSY, "it will call again");
    }
    vbi_wireups_settle_unproven(session, 0);
    vbi_dial_stop(session);
    vbi_error_clear(&session->shm);
    vbi_error_clear(&session->failure);
    free(session->peer);
    free(session->notes);
    free(session->dial.addresses);
    session->peer = NULL;
    session->notes = NULL;
    struct vbi_target *target = session->dial.target;
    memset(&session->dial, 0, sizeof session->dial);
    memset(&session->race, 0, sizeof session->race);
    memset(&session->tcp, 0, sizeof session->tcp);
    session->dial.target = target;
    vbi_list_init(&session->dial.unproven);
    session->transport = VBI_VERBS;
    session->token = session->attempt = session->pause_ns = 0;
    session->id = vbi_random();
}

static int fail_no_server(struct vbi_session *session)
{
    if (session->await.failure.code)
        vbi_error_raise(&session->await.failure);
    return vbi_fail(VB_ETIMEDOUT, "timeout",
                    "no server came up within %lld ms (the connect's timeout_ms); at the last try: "
                    "%s",
                    (long long)((session->deadline - session->await.since + VBI_MS / 2) / VBI_MS),
                    vb_error());
}

int vbi_await_next_round(struct vbi_session *session, int code)
{
    if (!session->await.since || session->state != VBI_SESSION_CONNECTING ||
        !may_lack_server(session, code) || !has_called(session))
        return code;
    int64_t now = vbi_now();
    if (now >= session->deadline)
        return fail_no_server(session);
    vbi_error_save(&session->await.failure, code);
    if (session->peer)
        session->await.suspect = session->peer->incarnation;
    session->retries += !session->attempt; /* Handshakes count for themselves. */
    forget_round(session);
    int64_t pause_ns = (now - session->await.since) / PAUSE_SHARE;
    session->await.round_at =
        now + vbi_jitter(&session->agent->loop, VBI_CLAMP(pause_ns, PAUSE_MIN_NS, PAUSE_MAX_NS));
    vbi_session_wake_at(session, session->await.round_at);
    return 0;
}
