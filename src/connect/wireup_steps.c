#include "connect/wireup_steps.h"

#include "connect/control.h"
#include "connect/keepalive.h"

/* How long a closing program waits for the peer to learn that it was connected. */
#define CONFIRM_NS (1000 * VBI_MS)
enum {
    HOLD_SHARE = 10, /* of a step: how long an offer waits for the kernel to take its descriptors */
    EVICTED_MAX = 4096,
    PEER_SESSIONS_MAX = 1 << 16
};

_Static_assert((int)VBI_MSG_REQUEST == VBI_IN_REQUEST && (int)VBI_MSG_REJECT == VBI_IN_REJECT,
               "messages are inputs");

static void schedule_retry(struct vbi_wireup *wireup, int64_t now)
{
    struct vbi_loop *loop = &wireup->agent->loop;
    bool repeats = vbi_wireup_is_lossy(wireup) &&
                   !(wireup->socket && wireup->state == VBI_REQUESTED) &&
                   (wireup->is_dialler || wireup->state >= VBI_CONFIRMING);
    int64_t retry_at =
        repeats || wireup->offer_held_since ? now + vbi_jitter(loop, wireup->retry_ns) : VBI_NEVER;
    wireup->retry_ns =
        VBI_MIN(2 * wireup->retry_ns, VBI_MIN(VBI_RETRY_MAX_NS, wireup->step_ns / 8));
    vbi_timer_set(loop, &wireup->timer, VBI_MIN(retry_at, wireup->deadline));
}

static void start_step(struct vbi_wireup *wireup, int64_t span_ns)
{
    int64_t now = vbi_now();
    wireup->deadline = now + span_ns;
    wireup->retry_ns = VBI_RETRY_FIRST_NS;
    schedule_retry(wireup, now);
}

void vbi_wireup_postpone(struct vbi_wireup *wireup, int64_t span_ns)
{
    if (wireup->state >= VBI_READY)
        return;
    wireup->deadline += span_ns;
    if (wireup->timer.at + span_ns == wireup->deadline)
        vbi_timer_set(&wireup->agent->loop, &wireup->timer, wireup->deadline);
}

static enum vbi_input failing(struct vbi_wireup *wireup, int code, enum vbi_reason reason)
{
    vbi_error_save(&wireup->failure, code);
    wireup->reason = reason;
    return VBI_IN_FAILURE;
}

static enum vbi_input settle(struct vbi_wireup *wireup)
{
    if (wireup->session->state == VBI_SESSION_OVER) {
        vbi_wireup_leave(wireup);
        return VBI_IN_NOTHING;
    }
    wireup->keepalive.heard_at = wireup->keepalive.checked_at = vbi_now();
    vbi_wireup_keep_alive(wireup, wireup->keepalive.heard_at);
    if (wireup->method->settle)
        wireup->method->settle(wireup);
    return VBI_IN_NOTHING;
}

static enum vbi_input decline(struct vbi_wireup *wireup, int rc)
{
    return failing(wireup, rc, rc == VB_EAGAIN ? VBI_WHY_XRC_GONE : VBI_WHY_DECLINED);
}

static enum vbi_input send_bare(struct vbi_wireup *wireup, enum vbi_message_type type)
{
    vbi_wireup_send(wireup,
                    &(struct vbi_message){.type = type,
                                          .link.address = wireup->link ? wireup->link->own.address
                                                                       : wireup->address});
    return VBI_IN_NOTHING;
}

static void fill_offer(struct vbi_wireup *wireup, struct vbi_message *message)
{
    const struct vbi_terms *terms = &wireup->session->terms;
    const struct vbi_worker *worker = wireup->agent->worker;
    struct vbi_link_offer *own = &wireup->link->own;
    own->max_message = terms->max_message;
    own->domain_id = worker->domain->id;
    own->card_count = worker->domain->device_count;
    own->has_host_access = worker->domain->has_host_access;
    own->window = worker->window_bytes;
    wireup->link->unread_max = VBI_STREAMS * worker->window_bytes;
    message->from = wireup->route.from;
    message->from.control_qpn = wireup->control ? vbi_ud_qpn(wireup->control->ud) : 0;
    message->link = *own;
    message->data = (struct vbi_bytes){terms->data, terms->data_len};
    if (wireup->method->enclose)
        wireup->method->enclose(wireup, message);
}

/*
 * The kernel limits the descriptors in flight for all of a user's processes, which a large job
 * reaches as it starts. That passes as their receivers run, and starting over would add to it.
 */
static enum vbi_input send_offer(struct vbi_wireup *wireup, struct vbi_message *message)
{
    bool is_held = vbi_wireup_send(wireup, message) < 0;
    if (!is_held && !wireup->offer_held_since)
        return VBI_IN_NOTHING;
    int64_t now = vbi_now(), since = wireup->offer_held_since ? wireup->offer_held_since : now;
    if (is_held && now - since > wireup->step_ns / HOLD_SHARE)
        return failing(wireup, VB_ELIMIT, VBI_WHY_BUSY);
    wireup->offer_held_since = is_held ? since : 0;
    schedule_retry(wireup, now);
    return VBI_IN_NOTHING;
}

static enum vbi_input send_request(struct vbi_wireup *wireup)
{
    const struct vbi_session *session = wireup->session;
    if (wireup->previous == VBI_DIALING) {
        int rc = vbi_wireup_open_control(wireup);
        if (rc == 0)
            rc = vbi_wireup_make_link(wireup, wireup->route.queue_count);
        if (rc < 0)
            return decline(wireup, rc);
        start_step(wireup, wireup->step_ns);
    }
    struct vbi_message request = {
        .type = VBI_MSG_REQUEST,
        .flags = (session->state == VBI_SESSION_CONNECTED ? VBI_RESUMES | VBI_WANTS_PROFILE : 0) |
                 (session->peer ? 0 : VBI_WANTS_PROFILE) |
                 (wireup->control && wireup->control->wireup ? VBI_RC_CONTROL : 0) |
                 (wireup->is_forwarded ? VBI_FORWARDED : 0),
        .session = session->id,
        .main_rail = wireup->is_main ? 0 : session->main->name ^ 1,
        .token = session->token,
        .incarnation = session->peer ? session->peer->incarnation : 0,
        .xrc_domain = wireup->uses_xrc ? vbi_agent_xrc_domain(wireup->agent) : 0,
        .attempt = session->attempt,
        .sibling = wireup->sibling,
        .rank = session->service ? session->service->rank : 0,
        .method = wireup->route.method,
        .service_level = wireup->path.service_level,
        .traffic_class = wireup->path.traffic_class,
        .to = wireup->route.to,
        .transports = wireup->agent->transports,
    };
    request.to.mtu = wireup->path.mtu;
    fill_offer(wireup, &request);
    snprintf(request.text, sizeof request.text, "%.64s, pid %d", wireup->agent->host->name,
             getpid());
    return send_offer(wireup, &request);
}

static enum vbi_input keep_waiting(struct vbi_wireup *wireup)
{
    wireup->deadline = VBI_MAX(wireup->deadline, wireup->session->deadline);
    wireup->is_put_on_hold = true;
    return VBI_IN_NOTHING;
}

static int connect_link(struct vbi_wireup *wireup, const struct vbi_link_offer *offer)
{
    struct vbi_link *link = wireup->link;
    VBI_TRY(vbi_link_offer_check(&link->own, offer, link->is_main));
    link->path = wireup->path;
    link->peer = *offer;
    return link->transport->connect(link, false);
}

/* A probe or a proof brings the peer's last address. */
static int finish_link(struct vbi_wireup *wireup)
{
    wireup->link->peer.address = wireup->message->link.address;
    int rc = wireup->link->transport->connect(wireup->link, true);
    wireup->address = wireup->link->own.address;
    return rc;
}

static void take_peer_port(struct vbi_wireup *wireup, const struct vbi_port_name *port)
{
    if (!vbi_wireup_is_rdma(wireup) && !(port->number && wireup->path.peer_mtu)) {
        wireup->path.peer_mtu = 0; /* The described rail leads to no peer. */
        return;
    }
    wireup->path.mtu = VBI_MIN(wireup->path.mtu, port->mtu);
    wireup->path.peer_mtu = port->mtu;
    vbi_wireup_name_peer(wireup, port);
}

static int take_enclosed(struct vbi_wireup *wireup)
{
    return wireup->method->take_enclosed ? wireup->method->take_enclosed(wireup, wireup->message)
                                         : 0;
}

static int take_reply(struct vbi_wireup *wireup, const struct vbi_message *reply)
{
    wireup->resumes = reply->flags & VBI_RESUMES;
    take_peer_port(wireup, &reply->from);
    struct vbi_session *session = wireup->session;
    if (wireup->dials_spare)
        session->dial.spare[wireup->route.method].has_answered = true;
    if (wireup->resumes || session->attempt > session->dial.unproven_attempt)
        vbi_wireups_settle_unproven(session, wireup->resumes ? reply->first_link ^ 1 : 0);
    if (session->state != VBI_SESSION_CONNECTED)
        memcpy(session->peer_data, reply->data.at, session->peer_data_len = reply->data.len);
    if (!reply->profile.len && !session->peer)
        return vbi_fail(VB_EPEER, "protocol", "the peer sent no profile");
    VBI_TRY(reply->profile.len ? vbi_session_learn_profile(session, reply->profile) : 0);
    if (vbi_wireup_is_rdma(wireup))
        VBI_TRY(vbi_wireup_address_control(wireup, reply->from.control_qpn));
    VBI_TRY(take_enclosed(wireup));
    return connect_link(wireup, &reply->link);
}

static enum vbi_input connect_dialler(struct vbi_wireup *wireup)
{
    int rc = take_reply(wireup, wireup->message);
    if (rc < 0)
        return decline(wireup, rc);
    start_step(wireup, wireup->step_ns);
    rc = wireup->method->join ? wireup->method->join(wireup) : 0;
    return rc == 0 ? VBI_IN_JOINED : rc == VB_EAGAIN ? VBI_IN_NOTHING : decline(wireup, rc);
}

static enum vbi_input send_probe(struct vbi_wireup *wireup)
{
    if (wireup->previous == VBI_JOINING)
        start_step(wireup, wireup->step_ns);
    return send_bare(wireup, VBI_MSG_PROBE);
}

static enum vbi_input finish_dialler(struct vbi_wireup *wireup)
{
    int rc = finish_link(wireup);
    if (rc < 0)
        return decline(wireup, rc);
    send_bare(wireup, VBI_MSG_CONFIRM);
    vbi_wireup_hand_over(wireup);
    return settle(wireup);
}

static enum vbi_input send_confirm(struct vbi_wireup *wireup)
{
    return wireup->is_dialler ? send_bare(wireup, VBI_MSG_CONFIRM) : VBI_IN_NOTHING;
}

static enum vbi_input admit(struct vbi_wireup *wireup)
{
    int rc = wireup->agent->events->requested(wireup, wireup->message);
    if (rc < 0)
        return failing(wireup, rc, wireup->reason);
    if ((rc = take_enclosed(wireup)) < 0)
        return decline(wireup, rc);
    return wireup->session->state == VBI_SESSION_ASKING ? send_bare(wireup, VBI_MSG_PENDING)
                                                        : VBI_IN_ACCEPT;
}

static enum vbi_input send_reply(struct vbi_wireup *wireup)
{
    uint8_t profile[VBI_PROFILE_MAX];
    struct vbi_message reply = {.type = VBI_MSG_REPLY,
                                .flags = wireup->resumes ? VBI_RESUMES : 0,
                                .first_link = wireup->session->first_link};
    fill_offer(wireup, &reply);
    if (wireup->owes_profile)
        reply.profile = (struct vbi_bytes){
            profile, wireup->agent->events->describe(wireup->agent, &wireup->session->terms, 0,
                                                     wireup->session->rank >= 0, profile)};
    return send_offer(wireup, &reply);
}

static enum vbi_input connect_acceptor(struct vbi_wireup *wireup)
{
    int rc = vbi_wireup_make_link(wireup, wireup->peer_offer.lane_count);
    if (rc == 0) {
        wireup->peer_offer.lane_count =
            VBI_MIN(wireup->peer_offer.lane_count, wireup->link->lane_count);
        rc = connect_link(wireup, &wireup->peer_offer);
    }
    if (rc < 0)
        return decline(wireup, rc);
    start_step(wireup, wireup->step_ns);
    return send_reply(wireup);
}

static enum vbi_input finish_acceptor(struct vbi_wireup *wireup)
{
    int rc = finish_link(wireup);
    if (rc < 0)
        return decline(wireup, rc);
    send_bare(wireup, VBI_MSG_PROOF);
    vbi_wireup_hand_over(wireup);
    start_step(wireup, VBI_MIN(CONFIRM_NS, wireup->agent->timeout_ns / 4));
    return VBI_IN_NOTHING;
}

static enum vbi_input note_timeout(struct vbi_wireup *wireup)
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
    bool is_on_hold = wireup->state == VBI_REQUESTED && wireup->is_put_on_hold;
    if (wireup->socket && wireup->state == VBI_REQUESTED && !is_on_hold)
        wireup->absence = VBI_MAYBE_ABSENT;
    if (wireup->socket && wireup->state == VBI_DIALING && wireup->addresses_tried == 1)
        wireup->session->tcp.is_silent = true;
    const char *silence = silences[is_on_hold ? VBI_ASKING : wireup->state];
    if (!vbi_wireup_is_rdma(wireup) && wireup->state == VBI_JOINING)
        silence = "the second connection to that port, for the data, had no answer";
    else if (!vbi_wireup_is_rdma(wireup) &&
             (wireup->state == VBI_PROBING || wireup->state == VBI_REPLIED))
        silence = "the peer fell silent after the reply";
    return failing(wireup, vbi_fail(VB_ETIMEDOUT, "timeout", "%s", silence), VBI_WHY_SILENT);
}

static enum vbi_input note_rejection(struct vbi_wireup *wireup)
{
    const struct vbi_message *reject = wireup->message;
    wireup->peer_knows = wireup->is_declined = true;
    /* Another host may have one of the peer's other addresses too. */
    if (reject->flags & VBI_OTHER_PROCESS && wireup->is_dialler)
        wireup->absence = wireup->addresses_tried > 1 ? VBI_MAYBE_ABSENT : VBI_ABSENT;
    if (reject->reason == VBI_WHY_XRC_GONE && wireup->link && vbi_wireup_is_rdma(wireup))
        vbi_verbs_forget_xrc(wireup->link);
    if (reject->flags & VBI_IS_SHORT && wireup->method->transport == VBI_SHM)
        return failing(wireup,
                       vbi_fail(VB_ELIMIT, "descriptors", "the peer says: %s", reject->text),
                       reject->reason);
    int rc = reject->reason == VBI_WHY_REFUSED
                 ? vbi_fail(VB_EREFUSED, "rejected", "the peer said no: %s", reject->text)
                 : vbi_fail(VB_EUNREACH, "unreachable", "the peer says: %s", reject->text);
    return failing(wireup, rc, reject->reason);
}

static enum vbi_input act(void *self, enum vbi_action action, enum vbi_state before)
{
    static enum vbi_input (*const actions[VBI_ACTIONS])(struct vbi_wireup *) = {
        [VBI_SEND_REQUEST] = send_request,
        [VBI_KEEP_WAITING] = keep_waiting,
        [VBI_CONNECT_DIALLER] = connect_dialler,
        [VBI_SEND_PROBE] = send_probe,
        [VBI_FINISH_DIALLER] = finish_dialler,
        [VBI_SEND_CONFIRM] = send_confirm,
        [VBI_ADMIT] = admit,

        [VBI_CONNECT_ACCEPTOR] = connect_acceptor,
        [VBI_SEND_REPLY] = send_reply,
        [VBI_FINISH_ACCEPTOR] = finish_acceptor,

        [VBI_SETTLE] = settle,
        [VBI_NOTE_TIMEOUT] = note_timeout,
        [VBI_NOTE_REJECTION] = note_rejection,

    };
    struct vbi_wireup *wireup = self;
    wireup->previous = before;
    if (action == VBI_SEND_PENDING || action == VBI_SEND_PROOF)
        return send_bare(wireup, action == VBI_SEND_PROOF ? VBI_MSG_PROOF : VBI_MSG_PENDING);
    if (action != VBI_GIVE_UP)
        return actions[action](wireup);
    vbi_wireup_close(wireup);
    return VBI_IN_NOTHING;
}

void vbi_wireup_feed(struct vbi_wireup *wireup, enum vbi_input input)
{
    vbi_handshake_advance(&wireup->state, input, act, wireup);
}

static struct vbi_wireup *find_pending(const struct vbi_session *session, enum vbi_input input)
{
    VBI_EACH (wireup, &session->wireups, struct vbi_wireup, session_node) {
        if (wireup->is_pending && (input != VBI_IN_ACCEPT || wireup->state == VBI_ASKING))
            return wireup;
    }
    return NULL;
}

/* Feeding one wireup may end others, so each search starts again. */
void vbi_wireups_feed_pending(struct vbi_session *session, enum vbi_input input)
{
    session->refs++;
    for (struct vbi_wireup *wireup; (wireup = find_pending(session, input));)
        vbi_wireup_feed(wireup, input);
    vbi_session_drop(session);
}

static void on_timer(struct vbi_timer *timer)
{
    struct vbi_wireup *wireup = VBI_OWNER(timer, struct vbi_wireup, timer);
    int64_t now = vbi_now();
    if (wireup->state == VBI_READY) {
        vbi_wireup_keep_alive(wireup, now);
    } else if (wireup->afterwards == VBI_PARKED) {
        vbi_wireup_send_reject(wireup,
                               wireup); /* An idle peer has no other way to learn of it soon. */
        vbi_timer_set(&wireup->agent->loop, timer, now + VBI_RETRY_MAX_NS / 2);
    } else if (wireup->state == VBI_CLOSED) {
        vbi_wireup_retire(wireup);
    } else if (now >= wireup->deadline) {
        vbi_wireup_feed(wireup, VBI_IN_DEADLINE);
    } else {
        schedule_retry(wireup, now);
        vbi_wireup_feed(wireup, VBI_IN_RETRY);
    }
}

void vbi_wireup_dialled(struct vbi_wireup *wireup, int rc)
{
    if (rc == 0)
        vbi_wireup_feed(wireup, VBI_IN_CHANNEL_UP);
    else if (rc != VB_EAGAIN)
        vbi_wireup_fail(wireup, rc, wireup->reason);
}

int vbi_wireup_dial(struct vbi_session *session, const struct vbi_method *method,
                    const struct vbi_route *route, int64_t step_ns)
{
    struct vbi_wireup *wireup;
    VBI_TRY(vbi_wireup_create(session->agent, vbi_random() | 3, method, &wireup));
    wireup->timer.fire = on_timer;
    wireup->state = VBI_DIALING;
    wireup->is_dialler = true;
    wireup->is_main = !session->main;
    wireup->sibling = session->race.sibling;
    const struct vbi_spare *spare = &session->dial.spare[route->method];
    wireup->dials_spare = spare->has_answered || spare->pair == route->pair;
    wireup->route = *route;
    wireup->route.lacks_ud |= session->dial.avoids_ud && route->lacks_profile;
    wireup->uses_xrc = route->uses_xrc;
    wireup->peer_xrc_domain = session->peer ? session->peer->xrc_domain : 0;
    wireup->step_ns = step_ns;

    vbi_wireup_join_session(wireup, session);
    start_step(wireup, step_ns);
    int rc = vbi_session_check_room(session, wireup->is_main);
    if (rc < 0)
        wireup->reason = VBI_WHY_BUSY;
    vbi_wireup_dialled(wireup, rc < 0 ? rc : method->dial(wireup));
    return 0;
}

/* Free the slot of @wireup, and tell its dialler to retry. A lingering wireup repeats that. */
static void evict(struct vbi_wireup *wireup)
{
    vbi_wireup_fail(wireup,
                    vbi_fail(VB_EAGAIN, "again",
                             "it has too many handshakes under way, most of them from this host"),
                    VBI_WHY_BUSY);
    vbi_quota_free_slot(wireup->agent, &wireup->slot);
    if (wireup->afterwards != VBI_LINGERING)
        return;
    wireup->afterwards = VBI_EVICTED;
    if (++wireup->agent->wireups.evicted > EVICTED_MAX)
        vbi_wireup_retire(wireup);
}

int vbi_wireup_await(struct vbi_agent *agent, uint64_t name, const struct vbi_method *method,
                     const uint8_t source[16], struct vbi_wireup **out)
{
    if (!name || name & 1 || vbi_map_get(&agent->wireups.by_name, name))
        return vbi_fail(VB_EPEER, "protocol", "the request bears a name that cannot be used");
    struct vbi_quota *quota = NULL;
    struct vbi_slot *victim = NULL;
    int rc = vbi_quota_get(agent, source, method->socket_calls != NULL, &quota);
    if (rc == 0)
        rc = vbi_quota_admit(agent, quota, &victim);
    if (rc == 0)
        rc = vbi_wireup_create(agent, name, method, out);
    if (rc < 0) {
        vbi_quota_drop(agent, quota);
        return rc;
    }
    if (victim)
        evict(VBI_OWNER(victim, struct vbi_wireup, slot));
    struct vbi_wireup *wireup = *out;
    wireup->state = VBI_AWAITING;
    wireup->timer.fire = on_timer;
    wireup->slot.quota = quota;
    vbi_quota_take_slot(wireup->agent, &wireup->slot);
    start_step(wireup, wireup->step_ns);
    return 0;
}

static void on_keepalive(struct vbi_wireup *wireup, const struct vbi_message *message)
{
    vbi_wireup_feed(wireup, VBI_IN_CONFIRM); /* A keep-alive implies CONFIRM. */
    if (wireup->state == VBI_READY)
        vbi_wireup_on_keep_alive(wireup, message);
}

static void on_bye(struct vbi_wireup *wireup, const struct vbi_message *bye)
{
    wireup->peer_knows = true;
    vbi_wireup_feed(wireup, VBI_IN_CONFIRM);
    wireup->agent->events->received_bye(wireup, bye);
}

/* A peer whose port has failed is alive, whatever a hang-up has suggested, and may be busy. */
static void note_flags(struct vbi_wireup *wireup, const struct vbi_message *reject)
{
    struct vbi_session *session = wireup->session;
    bool is_news = reject->flags & ~wireup->peer_flags & VBI_PORT_FAILED;
    wireup->peer_flags |= reject->flags;
    if (!is_news || !session || (session->main != wireup && wireup->afterwards != VBI_PARKED))
        return;
    session->recovery.peer_sessions = VBI_MIN(reject->expected, PEER_SESSIONS_MAX);
    if (!session->main)
        session->deadline =
            VBI_MAX(session->deadline, vbi_now() + vbi_session_recovery_span(session));
}

void vbi_wireup_dispatch(struct vbi_wireup *wireup, const struct vbi_message *message)
{
    if (wireup->name != message->recipient)
        return;
    if (wireup->state != VBI_CLOSED && wireup->session)
        wireup->session->heard_at = wireup->keepalive.heard_at = vbi_now();
    wireup->keepalive.unanswered = 0;

    wireup->may_send |= wireup->control && wireup->device->iwarp;
    wireup->message = message;
    wireup->is_confirmed |= message->type == VBI_MSG_CONFIRM || message->type == VBI_MSG_PING;
    if (message->type == VBI_MSG_REJECT)
        note_flags(wireup, message);
    if (wireup->afterwards >= VBI_LINGERING && message->type == VBI_MSG_REQUEST)
        vbi_wireup_send_reject(wireup, wireup);
    else if (message->type <= VBI_MSG_REJECT)
        vbi_wireup_feed(wireup, (enum vbi_input)message->type);
    else if (message->type == VBI_MSG_PING || message->type == VBI_MSG_PONG)
        on_keepalive(wireup, message);
    else if (message->type == VBI_MSG_BYE && wireup->session)
        on_bye(wireup, message);
    wireup->message = NULL;
}
