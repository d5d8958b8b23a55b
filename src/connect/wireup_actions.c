/* What each step of handshake.c's table does. */
#include "connect/admit.h"
#include "connect/control.h"
#include "connect/service.h"
#include "connect/session.h"
#include "connect/wireup.h"

#include <stdio.h>
#include <unistd.h>

/* How long a closing program waits for the peer to learn that it was connected. */
#define CONFIRM_NS (1000 * VBI_MS)

static enum vbi_input decline(struct vbi_wireup *rail, int rc)
{
    return vbi_wireup_failing(rail, rc, rc == VB_EAGAIN ? VBI_WHY_XRC_GONE : VBI_WHY_DECLINED);
}

static enum vbi_input send_bare(struct vbi_wireup *rail, enum vbi_message_type type)
{
    vbi_wireup_send(rail, &(struct vbi_message){.type = type,
                                                .link.address = rail->link ? rail->link->own.address
                                                                           : rail->address});
    return VBI_IN_NOTHING;
}

static void fill_offer(struct vbi_wireup *rail, struct vbi_message *message)
{
    const struct vbi_terms *terms = &rail->session->terms;
    const struct vbi_worker *worker = rail->agent->worker;
    struct vbi_link_offer *own = &rail->link->own;
    own->max_message = terms->max_message;
    own->domain_id = worker->domain->id;
    own->card_count = worker->domain->device_count;
    own->window = worker->window_bytes;
    message->from = rail->route.from;
    message->from.control_qpn = vbi_control_qpn(rail->control);
    message->link = *own;
    message->data = (struct vbi_bytes){terms->data, terms->data_len};
}

static enum vbi_input send_request(struct vbi_wireup *rail)
{
    const struct vbi_session *session = rail->session;
    if (rail->previous == VBI_DIALING) {
        int rc = vbi_wireup_open_control(rail);
        if (rc == 0)
            rc = vbi_wireup_make_link(rail, rail->route.queue_count);
        if (rc < 0)
            return decline(rail, rc);
        vbi_wireup_start_step(rail, rail->step_ns);
    }
    struct vbi_message request = {
        .type = VBI_MSG_REQUEST,
        .flags = (session->was_connected ? VBI_RESUMES | VBI_WANTS_PROFILE : 0) |
                 (session->peer ? 0 : VBI_WANTS_PROFILE),
        .session = session->id,
        .main_rail = rail->is_main ? 0 : session->main->name ^ 1,
        .token = session->token,
        .incarnation = session->peer ? session->peer->incarnation : 0,
        .xrc_domain = rail->uses_xrc ? vbi_verbs_xrc_domain(rail->agent->iface) : 0,
        .attempt = session->attempt,
        .rank = session->service ? session->service->rank : 0,
        .method = rail->route.method,
        .service_level = rail->path.service_level,
        .to = rail->route.to,
    };
    request.to.mtu = rail->path.mtu;
    fill_offer(rail, &request);
    snprintf(request.text, sizeof request.text, "%.64s, pid %d", rail->agent->host->name, getpid());
    vbi_wireup_send(rail, &request);
    return VBI_IN_NOTHING;
}

static enum vbi_input keep_waiting(struct vbi_wireup *rail)
{
    rail->deadline = VBI_MAX(rail->deadline, rail->session->deadline);
    rail->is_put_on_hold = true;
    return VBI_IN_NOTHING;
}

static int connect_link(struct vbi_wireup *rail, const struct vbi_link_offer *offer)
{
    struct vbi_link *link = rail->link;
    int rc = vbi_link_offer_check(&link->own, offer, link->is_main);
    if (rc < 0)
        return rc;
    link->path = rail->path;
    link->peer = *offer;
    return link->transport->connect(link, false);
}

/* A probe or a proof brings the peer's last address. */
static int finish_link(struct vbi_wireup *rail)
{
    rail->link->peer.address = rail->message->link.address;
    int rc = rail->link->transport->connect(rail->link, true);
    rail->address = rail->link->own.address;
    return rc;
}

static enum vbi_input connect_dialler(struct vbi_wireup *rail)
{
    const struct vbi_message *reply = rail->message;
    rail->resumes = reply->flags & VBI_RESUMES;
    rail->path.mtu = VBI_MIN(rail->path.mtu, reply->from.mtu);
    rail->path.peer_mtu = reply->from.mtu;
    vbi_wireup_name_peer(rail, &reply->from);
    int rc = vbi_session_hear_reply(rail->session, reply);
    if (rc == 0)
        rc = vbi_wireup_aim_control(rail, reply->from.control_qpn);
    if (rc == 0)
        rc = connect_link(rail, &reply->link);
    if (rc < 0)
        return decline(rail, rc);

    const struct vbi_method *method = vbi_method(rail->route.method);
    vbi_wireup_start_step(rail, rail->step_ns);
    rc = method->join ? method->join(rail) : 0;
    if (rc == VB_EAGAIN)
        return VBI_IN_NOTHING;
    return rc < 0 ? decline(rail, rc) : VBI_IN_JOINED;
}

static enum vbi_input send_probe(struct vbi_wireup *rail)
{
    if (rail->previous == VBI_JOINING)
        vbi_wireup_start_step(rail, rail->step_ns);
    return send_bare(rail, VBI_MSG_PROBE);
}

static enum vbi_input finish_dialler(struct vbi_wireup *rail)
{
    int rc = finish_link(rail);
    if (rc < 0)
        return decline(rail, rc);
    send_bare(rail, VBI_MSG_CONFIRM);
    vbi_wireup_hand_over(rail);
    vbi_wireup_settle(rail);
    return VBI_IN_NOTHING;
}

static enum vbi_input send_confirm(struct vbi_wireup *rail)
{
    return rail->is_dialler ? send_bare(rail, VBI_MSG_CONFIRM) : VBI_IN_NOTHING;
}

static enum vbi_input admit(struct vbi_wireup *rail)
{
    return vbi_admit(rail, rail->message);
}

static enum vbi_input send_pending(struct vbi_wireup *rail)
{
    return send_bare(rail, VBI_MSG_PENDING);
}

static enum vbi_input send_reply(struct vbi_wireup *rail)
{
    uint8_t profile[VBI_PROFILE_MAX];
    struct vbi_message reply = {.type = VBI_MSG_REPLY, .flags = rail->resumes ? VBI_RESUMES : 0};
    fill_offer(rail, &reply);
    if (rail->owes_profile)
        reply.profile =
            (struct vbi_bytes){profile, vbi_describe(rail->agent, &rail->session->terms, 0,
                                                     rail->session->rank >= 0, profile)};
    vbi_wireup_send(rail, &reply);
    return VBI_IN_NOTHING;
}

static enum vbi_input connect_acceptor(struct vbi_wireup *rail)
{
    int rc = vbi_wireup_make_link(rail, rail->peer_offer.lane_count);
    if (rc == 0) {
        rail->peer_offer.lane_count = VBI_MIN(rail->peer_offer.lane_count, rail->link->lane_count);
        rc = connect_link(rail, &rail->peer_offer);
    }
    if (rc < 0)
        return decline(rail, rc);
    vbi_wireup_start_step(rail, rail->step_ns);
    return send_reply(rail);
}

static enum vbi_input send_proof(struct vbi_wireup *rail)
{
    return send_bare(rail, VBI_MSG_PROOF);
}

static enum vbi_input finish_acceptor(struct vbi_wireup *rail)
{
    int rc = finish_link(rail);
    if (rc < 0)
        return decline(rail, rc);
    send_proof(rail);
    vbi_wireup_hand_over(rail);
    vbi_wireup_start_step(rail, VBI_MIN(CONFIRM_NS, rail->agent->timeout_ns / 4));
    return VBI_IN_NOTHING;
}

static enum vbi_input settle(struct vbi_wireup *rail)
{
    vbi_wireup_settle(rail);
    return VBI_IN_NOTHING;
}

static enum vbi_input note_timeout(struct vbi_wireup *rail)
{
    static const char *const silences[VBI_STATES] = {
        [VBI_DIALING] = "nothing answers there",
        [VBI_REQUESTED] = "the request had no answer",
        [VBI_JOINING] = "rdma_cm did not connect the queue pairs",
        [VBI_PROBING] =
            ("the peer answered, but this RDMA path has never carried a full-size packet; "
             "check cables, VLANs, partitions and MTUs with `verbena doctor`"),
        [VBI_AWAITING] = "no request came",
        [VBI_ASKING] = "the listener did not answer the request in time",
        [VBI_REPLIED] = "no probe came over the RDMA path",
    };
    bool is_on_hold = rail->state == VBI_REQUESTED && rail->is_put_on_hold;
    const char *silence = silences[is_on_hold ? VBI_ASKING : rail->state];
    return vbi_wireup_failing(rail, vbi_fail(VB_ETIMEDOUT, "timeout", "%s", silence),
                              VBI_WHY_SILENT);
}

static enum vbi_input note_rejection(struct vbi_wireup *rail)
{
    const struct vbi_message *reject = rail->message;
    rail->peer_knows = true;
    if (reject->reason == VBI_WHY_XRC_GONE && rail->link)
        vbi_verbs_forget_xrc(rail->link);
    int rc = reject->reason == VBI_WHY_REFUSED
                 ? vbi_fail(VB_EREFUSED, "rejected", "the peer said no: %s", reject->text)
                 : vbi_fail(VB_EUNREACH, "unreachable", "the peer says: %s", reject->text);
    return vbi_wireup_failing(rail, rc, reject->reason);
}

static enum vbi_input give_up(struct vbi_wireup *rail)
{
    vbi_wireup_close(rail);
    return VBI_IN_NOTHING;
}

enum vbi_input vbi_wireup_act(void *self, enum vbi_action action, enum vbi_state before)
{
    static enum vbi_input (*const actions[VBI_ACTIONS])(struct vbi_wireup *) = {
        [VBI_SEND_REQUEST] = send_request,
        [VBI_KEEP_WAITING] = keep_waiting,
        [VBI_CONNECT_DIALLER] = connect_dialler,
        [VBI_SEND_PROBE] = send_probe,
        [VBI_FINISH_DIALLER] = finish_dialler,
        [VBI_SEND_CONFIRM] = send_confirm,
        [VBI_ADMIT] = admit,
        [VBI_SEND_PENDING] = send_pending,
        [VBI_CONNECT_ACCEPTOR] = connect_acceptor,
        [VBI_SEND_REPLY] = send_reply,
        [VBI_FINISH_ACCEPTOR] = finish_acceptor,
        [VBI_SEND_PROOF] = send_proof,
        [VBI_SETTLE] = settle,
        [VBI_NOTE_TIMEOUT] = note_timeout,
        [VBI_NOTE_REJECTION] = note_rejection,
        [VBI_GIVE_UP] = give_up,
    };
    struct vbi_wireup *rail = self;
    rail->previous = before;
    return actions[action](rail);
}
