#include "connect/choice.h"

#include "transport/shm/shm.h"

static const char *why_no_rdma(unsigned own, unsigned theirs)
{
    if (!(own & VBI_HAS_RDMA))
        return own & VBI_NO_CARD ? "this host has no RDMA card"
                                 : "this end leaves rdma out (VERBENA_TRANSPORTS)";
    return theirs & VBI_NO_CARD ? "the peer has no RDMA card"
                                : "the peer leaves rdma out (VERBENA_TRANSPORTS)";
}

/* NULL if it is worth a try. */
static const char *why_no_shm(const struct vbi_session *session)
{
    if (strcmp(session->peer->host, session->agent->host->name) != 0)
        return "the peer is on another host";
    if (!(session->peer->transports & VBI_HAS_SHM))
        return "the peer leaves it out (VERBENA_TRANSPORTS)";
    if (!session->peer->shm_name)
        return "the peer cannot open a Unix socket";
    if (vbi_choice_needs_card(session->agent, session->peer->transports))
        return "this end has device memory";
    return session->peer_guid ? "a port of the peer's was asked for" : NULL;
}

static bool may_try_shm(struct vbi_session *session)
{
    if (!(session->agent->transports & VBI_HAS_SHM) || session->shm.code)
        return false;
    const char *why = why_no_shm(session);
    if (why)
        vbi_session_note(session, "shm: declined: %s", why);
    return !why;
}

static int fail_to_choose(const struct vbi_session *session)
{
    unsigned own = session->agent->transports, theirs = session->peer->transports;
    if (session->peer_guid)
        return vbi_fail(VB_EUNREACH, "transports",
                        "cannot connect to %s by the port that peer_guid names: %s", session->name,
                        why_no_rdma(own, theirs));
    if (session->shm.code == VB_ELIMIT)
        return vbi_fail(VB_ELIMIT, session->shm.id, "cannot connect to %s by shm: %s",
                        session->name, session->shm.text ? session->shm.text : "out of memory");
    if (session->shm.code == VB_EREFUSED && session->rank >= 0)
        return vbi_fail(VB_EPEER, "peer-lost",
                        "%s has left the job; or it is on another machine or in another network "
                        "namespace, and both ranks need tcp in VERBENA_TRANSPORTS",
                        session->name);
    const char *no_shm = !(own & VBI_HAS_SHM) ? "this end leaves it out (VERBENA_TRANSPORTS)"
                         : session->shm.text  ? session->shm.text
                                              : why_no_shm(session);
    return vbi_fail(VB_EUNREACH, "transports",
                    "no transport leads to %s; allow tcp at both ends, or another that both have:"
                    "\n  shm: %s\n  rdma: %s\n  tcp: %s leaves it out (VERBENA_TRANSPORTS)",
                    session->name, no_shm ? no_shm : "it failed", why_no_rdma(own, theirs),
                    own & VBI_HAS_TCP ? "the peer" : "this end");
}

/* Once a probe has gone out, the acceptor's program may have sent on that link. */
bool vbi_choice_is_open(const struct vbi_session *session)
{
    return session->state != VBI_SESSION_CONNECTED && !session->dial.unproven_attempt;
}

bool vbi_choice_has_rdma(const struct vbi_agent *agent, unsigned peer_transports)
{
    return agent->transports & peer_transports & VBI_HAS_RDMA;
}

bool vbi_choice_needs_card(const struct vbi_agent *agent, unsigned peer_transports)
{
    return vbi_domain_has_device_memory(agent->worker->domain) &&
           vbi_choice_has_rdma(agent, peer_transports);
}

int vbi_choice_make(struct vbi_session *session)
{
    unsigned common = session->agent->transports & session->peer->transports;
    if (session->state == VBI_SESSION_CONNECTED)
        return 0;
    if (may_try_shm(session))
        session->transport = VBI_SHM;
    else if (common & VBI_HAS_RDMA)
        session->transport = VBI_VERBS;
    else if (common & VBI_HAS_TCP && session->shm.code != VB_ELIMIT && !session->peer_guid)
        session->transport = VBI_TCP;
    else
        return fail_to_choose(session);
    return 0;
}

bool vbi_choice_gives_up_shm(struct vbi_session *session, const struct vbi_wireup *wireup)
{
    if (!vbi_choice_is_open(session))
        return false;
    bool has_rdma = vbi_choice_has_rdma(session->agent, session->peer->transports);
    bool is_short = wireup->failure.code == VB_ELIMIT;
    /* A peer with no descriptor left cannot even say so. */
    bool is_silent = wireup->reason == VBI_WHY_SILENT && !wireup->is_put_on_hold;
    if (wireup->reason != VBI_WHY_DECLINED && !(has_rdma && (is_short || is_silent)))
        return false;
    vbi_error_save(&session->shm, vbi_error_raise(&wireup->failure));
    vbi_session_note(session, "shm: declined: %s", vb_error());
    return true;
}

void vbi_choice_explain(const struct vbi_wireup *wireup)
{
    struct vbi_session *session = wireup->session;
    unsigned own = session->agent->transports;
    unsigned theirs = wireup->is_dialler ? session->peer->transports : wireup->peer_transports;
    if (session->transport == VBI_SHM) {
        const char *why = vbi_shm_why_two_copies(wireup->link);
        vbi_session_note(session, "shm: chosen, since both ends are one user's on this host");
        if (why)
            vbi_session_note(session, "shm: large messages are copied twice: %s", why);
    } else if (session->transport == VBI_TCP) {
        vbi_session_note(session, "tcp: chosen, since %s", why_no_rdma(own, theirs));
    } else if (own != VBI_HAS_RDMA) {
        vbi_session_note(session, "rdma: chosen, since both ends have a card");
    }
}
