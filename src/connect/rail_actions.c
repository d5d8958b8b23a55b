/* What each step of handshake.c's table does. */
#include "connect/admit.h"
#include "connect/control.h"
#include "connect/rail.h"
#include "connect/service.h"
#include "connect/session.h"

#include <stdio.h>
#include <unistd.h>

/* How long a closing program waits for the peer to learn that it was connected. */
#define CONFIRM_NS (1000 * VBI_MS)

static enum vbi_input decline(struct vbi_rail *rail, int rc)
{
    return vbi_rail_failing(rail, rc, rc == VB_EAGAIN ? VBI_WHY_XRC_GONE : VBI_WHY_DECLINED);
}

static enum vbi_input send_bare(struct vbi_rail *rail, enum vbi_message_type type)
{
    vbi_rail_send(rail, &(struct vbi_message){.type = type, .xrc = rail->xrc});
    return VBI_IN_NOTHING;
}

static void fill_offer(struct vbi_rail *rail, struct vbi_message *message)
{
    const struct vbi_terms *terms = &rail->session->terms;
    rail->link->own.max_message = terms->max_message;
    message->from = rail->route.from;
    message->from.control_qpn = vbi_control_qpn(rail->control);
    message->link = rail->link->own;
    message->xrc = rail->xrc;
    message->data = (struct vbi_bytes){terms->data, terms->data_len};
}

static enum vbi_input send_request(struct vbi_rail *rail)
{
    const struct vbi_session *session = rail->session;
    if (rail->previous == VBI_DIALING) {
        int rc = vbi_rail_open_control(rail);
        if (rc == 0)
            rc = vbi_rail_make_link(rail, rail->route.queue_count);
        if (rc < 0)
            return decline(rail, rc);
        vbi_xrc_describe(rail->link, &rail->xrc);
        vbi_rail_start_step(rail, rail->step_ns);
    }
    struct vbi_message request = {
        .type = VBI_MSG_REQUEST,
        .flags = (session->was_connected ? VBI_RESUMES | VBI_WANTS_PROFILE : 0) |
                 (session->peer ? 0 : VBI_WANTS_PROFILE),
        .session = session->id,
        .main_rail = rail->is_main ? 0 : session->main->name ^ 1,
        .token = session->token,
        .incarnation = session->peer ? session->peer->incarnation : 0,
        .xrc_domain = rail->uses_xrc ? vbi_xrc_domain_id(rail->agent->engine) : 0,
        .attempt = session->attempt,
        .rank = session->service ? session->service->rank : 0,
        .method = rail->route.method,
        .service_level = rail->path.ah.sl,
        .to = rail->route.to,
    };
    request.to.mtu = rail->path.mtu;
    fill_offer(rail, &request);
    snprintf(request.text, sizeof request.text, "%.64s, pid %d", rail->agent->host->name, getpid());
    vbi_rail_send(rail, &request);
    return VBI_IN_NOTHING;
}

static enum vbi_input keep_waiting(struct vbi_rail *rail)
{
    rail->deadline = VBI_MAX(rail->deadline, rail->session->deadline);
    rail->is_put_on_hold = true;
    return VBI_IN_NOTHING;
}

static int advance_xrc(struct vbi_rail *rail, const struct vbi_xrc_offer *peer)
{
    int rc = vbi_xrc_advance(rail->link, peer);
    vbi_xrc_describe(rail->link, &rail->xrc);
    return rc;
}

static int connect_link(struct vbi_rail *rail, const struct vbi_link_offer *offer,
                        const struct vbi_xrc_offer *xrc)
{
    rail->link->path = rail->path;
    int rc = vbi_link_connect(rail->link, offer);
    return rc < 0 ? rc : advance_xrc(rail, xrc);
}

static enum vbi_input connect_dialler(struct vbi_rail *rail)
{
    const struct vbi_message *reply = rail->message;
    rail->resumes = reply->flags & VBI_RESUMES;
    rail->path.mtu = VBI_MIN(rail->path.mtu, reply->from.mtu);
    rail->path.peer_mtu = reply->from.mtu;
    vbi_rail_name_peer(rail, &reply->from);
    int rc = vbi_session_hear_reply(rail->session, reply);
    if (rc == 0)
        rc = vbi_rail_aim_control(rail, reply->from.control_qpn);
    if (rc == 0)
        rc = connect_link(rail, &reply->link, &reply->xrc);
    if (rc < 0)
        return decline(rail, rc);

    const struct vbi_method *method = vbi_method(rail->route.method);
    vbi_rail_start_step(rail, rail->step_ns);
    rc = method->join ? method->join(rail) : 0;
    if (rc == VB_EAGAIN)
        return VBI_IN_NOTHING;
    return rc < 0 ? decline(rail, rc) : VBI_IN_JOINED;
}

static enum vbi_input send_probe(struct vbi_rail *rail)
{
    if (rail->previous == VBI_JOINING)
        vbi_rail_start_step(rail, rail->step_ns);
    return send_bare(rail, VBI_MSG_PROBE);
}

static enum vbi_input finish_dialler(struct vbi_rail *rail)
{
    int rc = advance_xrc(rail, &rail->message->xrc);
    if (rc < 0)
        return decline(rail, rc);
    send_bare(rail, VBI_MSG_CONFIRM);
    vbi_rail_hand_over(rail);
    vbi_rail_settle(rail);
    return VBI_IN_NOTHING;
}

static enum vbi_input send_confirm(struct vbi_rail *rail)
{
    return rail->is_dialler ? send_bare(rail, VBI_MSG_CONFIRM) : VBI_IN_NOTHING;
}

static enum vbi_input admit(struct vbi_rail *rail)
{
    return vbi_admit(rail, rail->message);
}

static enum vbi_input send_pending(struct vbi_rail *rail)
{
    return send_bare(rail, VBI_MSG_PENDING);
}

static enum vbi_input send_reply(struct vbi_rail *rail)
{
    uint8_t profile[VBI_PROFILE_MAX];
    struct vbi_message reply = {.type = VBI_MSG_REPLY, .flags = rail->resumes ? VBI_RESUMES : 0};
    fill_offer(rail, &reply);
    if (rail->owes_profile)
        reply.profile =
            (struct vbi_bytes){profile, vbi_describe(rail->agent, &rail->session->terms, 0,
                                                     rail->session->rank >= 0, profile)};
    vbi_rail_send(rail, &reply);
    return VBI_IN_NOTHING;
}

static enum vbi_input connect_acceptor(struct vbi_rail *rail)
{
    int rc = vbi_rail_make_link(rail, rail->peer_offer.lane_count);
    if (rc == 0) {
        rail->peer_offer.lane_count = VBI_MIN(rail->peer_offer.lane_count, rail->link->lane_count);
        rc = connect_link(rail, &rail->peer_offer, &rail->peer_xrc);
    }
    if (rc < 0)
        return decline(rail, rc);
    vbi_rail_start_step(rail, rail->step_ns);
    return send_reply(rail);
}

static enum vbi_input send_proof(struct vbi_rail *rail)
{
    return send_bare(rail, VBI_MSG_PROOF);
}

static enum vbi_input finish_acceptor(struct vbi_rail *rail)
{
    int rc = advance_xrc(rail, &rail->message->xrc);
    if (rc == 0 && rail->uses_xrc && !rail->xrc.chosen_qpn)
        rc = vbi_fail(VB_EPEER, "protocol", "the peer made no XRC receive queue pair");
    if (rc < 0)
        return decline(rail, rc);
    send_proof(rail);
    vbi_rail_hand_over(rail);
    vbi_rail_start_step(rail, VBI_MIN(CONFIRM_NS, rail->agent->timeout_ns / 4));
    return VBI_IN_NOTHING;
}

static enum vbi_input settle(struct vbi_rail *rail)
{
    vbi_rail_settle(rail);
    return VBI_IN_NOTHING;
}

static enum vbi_input note_timeout(struct vbi_rail *rail)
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
    return vbi_rail_failing(rail, vbi_fail(VB_ETIMEDOUT, "timeout", "%s", silence), VBI_WHY_SILENT);
}

static enum vbi_input note_rejection(struct vbi_rail *rail)
{
    const struct vbi_message *reject = rail->message;
    rail->peer_knows = true;
    if (reject->reason == VBI_WHY_XRC_GONE && rail->link)
        vbi_xrc_forget(rail->link);
    int rc = reject->reason == VBI_WHY_REFUSED
                 ? vbi_fail(VB_EREFUSED, "rejected", "the peer said no: %s", reject->text)
                 : vbi_fail(VB_EUNREACH, "unreachable", "the peer says: %s", reject->text);
    return vbi_rail_failing(rail, rc, reject->reason);
}

static enum vbi_input give_up(struct vbi_rail *rail)
{
    vbi_rail_close(rail);
    return VBI_IN_NOTHING;
}

enum vbi_input vbi_rail_act(void *self, enum vbi_action action, enum vbi_state before)
{
    static enum vbi_input (*const actions[VBI_ACTIONS])(struct vbi_rail *) = {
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
    struct vbi_rail *rail = self;
    rail->previous = before;
    return actions[action](rail);
}
