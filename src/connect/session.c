#include "connect/session.h"

#include "base/log.h"

#include <stdarg.h>

enum {
    NOTES_MAX = 1536,
    PEER_SESSION_SHARE = 2000 /* of the timeout: what reconnecting one session may take a peer */
};

void vbi_session_drop(struct vbi_session *session)
{
    if (!session || --session->refs)
        return;
    vbi_error_clear(&session->failure);
    vbi_error_clear(&session->shm);
    vbi_error_clear(&session->await.failure);
    vbi_error_clear(&session->end.cause);
    free(session->terms.ports);
    free(session->dial.target);
    free(session->dial.addresses);
    free(session->peer);
    free(session->notes);
    free(session->end.notice);
    free(session->end.bye);
    free(session->claim.notice);
    free(session);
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

void vbi_session_name_rank(struct vbi_session *session, const char *host, size_t host_len)
{
    const uint32_t *job_ranks = session->service ? session->service->job_ranks : NULL;
    int len = (int)VBI_MIN(host_len, VBI_HOST_MAX);
    if (job_ranks)
        snprintf(session->name, sizeof session->name, "rank %d (rank %u of the job%s%.*s)",
                 session->rank, job_ranks[session->rank], len ? ", on " : "", len, host);
    else if (len)
        snprintf(session->name, sizeof session->name, "rank %d (%.*s)", session->rank, len, host);
    else
        snprintf(session->name, sizeof session->name, "rank %d", session->rank);
}

int vbi_session_learn_profile(struct vbi_session *session, struct vbi_bytes bytes)
{
    struct vbi_profile *profile = malloc(sizeof *profile);
    int rc = profile ? vbi_profile_read(bytes.at, bytes.len, profile) : vbi_no_memory();
    if (rc < 0) {
        free(profile);
        return rc;
    }
    if (!session->peer)
        session->token = profile->token ^ (session->service ? session->service->key : 0);
    if (!session->peer && session->rank >= 0)
        vbi_session_name_rank(session, profile->host, strlen(profile->host));
    free(session->peer);
    session->peer = profile;
    session->rails.peer_epoch = profile->ports_epoch;
    return 0;
}

int vbi_session_check_room(const struct vbi_session *session, bool is_main)
{
    unsigned most = VBI_UNADOPTED_MAX;
    if (session->transport == VBI_VERBS)
        most = is_main ? VBI_UNADOPTED_RDMA_MAX : VBI_UNADOPTED_RAILS_MAX;
    if (session->unadopted < most)
        return 0;
    return vbi_fail(VB_ELIMIT, "path-failed",
                    "the connection or a rail was made %u times while its data path was held up",
                    session->unadopted);
}

void vbi_session_leave_backlog(struct vbi_session *session)
{
    if (!session->service || session->rank >= 0)
        return;
    session->service->waiting--;
    session->service = NULL;
}

void vbi_session_wake_at(struct vbi_session *session, int64_t when)
{
    session->next_try_at = when;
    int64_t at = VBI_MIN(when, VBI_MIN(session->deadline, session->close_by));
    if (at == VBI_NEVER || session->state == VBI_SESSION_OVER)
        vbi_timer_cancel(&session->agent->loop, &session->timer);
    else
        vbi_timer_set(&session->agent->loop, &session->timer, at);
}

void vbi_session_back_off(struct vbi_session *session, int64_t first_ns, int64_t most_ns)
{
    session->pause_ns = VBI_CLAMP(2 * session->pause_ns, first_ns, most_ns);
    vbi_session_wake_at(session, vbi_now() + vbi_jitter(&session->agent->loop, session->pause_ns));
}

void vbi_session_close_by(struct vbi_session *session, int64_t deadline)
{
    session->close_by = VBI_MIN(session->close_by, deadline);
    vbi_session_wake_at(session, session->next_try_at);
}

int64_t vbi_session_recovery_span(const struct vbi_session *session)
{
    int64_t timeout_ns = session->agent->timeout_ns;
    return timeout_ns + timeout_ns / PEER_SESSION_SHARE * session->recovery.peer_sessions;
}
