#include "connect/wireup.h"

#include "base/log.h"
#include "connect/control.h"
#include "connect/notice.h"
#include "connect/tcp.h"

#define LINGER_NS (5 * VBI_RETRY_MAX_NS)

int vbi_wireup_send(struct vbi_wireup *wireup, struct vbi_message *message)
{
    /* Probes and keep-alives test the RDMA path, so they must not go over TCP. */
    unsigned type = message->type;
    bool tests_path = (type >= VBI_MSG_PROBE && type <= VBI_MSG_CONFIRM) || type == VBI_MSG_PING ||
                      type == VBI_MSG_PONG;
    message->recipient = wireup->name ^ 1;
    if (wireup->socket && wireup->socket->is_connected &&
        !(tests_path && vbi_wireup_is_rdma(wireup)))
        return vbi_socket_send(wireup->socket, message, 0) == VB_EBUSY ? VB_EBUSY : 0;
    if (wireup->control && (wireup->destination || wireup->may_send))
        vbi_control_send(wireup->control, wireup->destination, wireup->path.mtu, message);
    return 0;
}

void vbi_wireup_send_reject(struct vbi_wireup *wireup, struct vbi_wireup *through)
{
    bool is_short = wireup->failure.code == VB_ELIMIT && wireup->method->transport == VBI_SHM;
    struct vbi_message reject = {.type = VBI_MSG_REJECT,
                                 .flags = wireup->reject_flags | (is_short ? VBI_IS_SHORT : 0) |
                                          (wireup->failure.code == VB_ENODEV ? VBI_PORT_FAILED : 0),
                                 .expected = wireup->agent->session_count,
                                 .reason = wireup->reason,
                                 .recipient = wireup->name ^ 1};
    snprintf(reject.text, sizeof reject.text, "%s",
             wireup->failure.text ? wireup->failure.text : "");
    if (through == wireup)
        vbi_wireup_send(wireup, &reject);
    else if (vbi_wireup_is_lossy(through))
        vbi_control_send(through->control, through->destination, through->path.mtu, &reject);
}

void vbi_wireup_send_bye(struct vbi_wireup *wireup)
{
    if (wireup->has_sent_bye)
        return;
    wireup->has_sent_bye = wireup->socket || !vbi_wireup_is_lossy(wireup);
    vbi_wireup_send(wireup, wireup->session->end.bye);
}

void vbi_wireup_retire(struct vbi_wireup *wireup)
{
    struct vbi_agent *agent = wireup->agent;
    agent->wireups.evicted -= wireup->afterwards == VBI_EVICTED;
    wireup->afterwards = VBI_NOT_KEPT;
    vbi_quota_free_slot(wireup->agent, &wireup->slot);
    vbi_timer_cancel(&agent->loop, &wireup->timer);
    vbi_map_remove(&agent->wireups.by_name, wireup->name);
    vbi_unlist(&wireup->session_node);
    vbi_unlist(&wireup->node);
    vbi_append(&agent->wireups.spent, &wireup->node);
    wireup->deadline = vbi_now() + LINGER_NS;
    vbi_timer_set(&agent->loop, &agent->wireups.sweeper, vbi_now());
}

static bool has_own_control(const struct vbi_wireup *wireup)
{
    return wireup->control && wireup->control->wireup;
}

static void destroy(struct vbi_wireup *wireup)
{

    vbi_socket_close(wireup->socket);
    if (has_own_control(wireup) && !wireup->agent->loop.is_running)
        vbi_control_flush(wireup->control); /* A BYE may still be on its way out. */
    if (wireup->method->release)
        wireup->method->release(wireup);
    vbi_ud_address_drop(wireup->destination);
    if (has_own_control(wireup))
        vbi_control_destroy(wireup->control);
    vbi_error_clear(&wireup->failure);
    vbi_session_drop(wireup->session);
    vbi_quota_drop(wireup->agent, wireup->slot.quota);
    free(wireup->handover);
    free(wireup->loss);
    free(wireup);
}

int vbi_wireup_create(struct vbi_agent *agent, uint64_t name, const struct vbi_method *method,
                      struct vbi_wireup **out)
{
    struct vbi_wireup *wireup = malloc(sizeof *wireup);
    if (!wireup)
        return vbi_no_memory();
    *wireup = (struct vbi_wireup){.agent = agent,
                                  .name = name,
                                  .method = method,
                                  .route.method = method->id,
                                  .step_ns = agent->timeout_ns,
                                  .handover = calloc(1, sizeof *wireup->handover),
                                  .loss = calloc(1, sizeof *wireup->loss)};
    if (!vbi_wireup_is_rdma(wireup))
        wireup->device = &agent->worker->domain->host;
    int rc = wireup->handover && wireup->loss ? vbi_map_put(&agent->wireups.by_name, name, wireup)
                                              : vbi_no_memory();
    if (rc < 0) {
        destroy(wireup);
        return rc;
    }
    vbi_append(&agent->wireups.all, &wireup->node);
    *out = wireup;
    return 0;
}

void vbi_wireup_join_session(struct vbi_wireup *wireup, struct vbi_session *session)
{
    wireup->session = session;
    session->refs++;
    vbi_append(&session->wireups, &wireup->session_node);
    wireup->is_pending = wireup->is_main || wireup->is_dialler;
    wireup->is_sibling = wireup->is_dialler && session->pending;
    session->pending += wireup->is_pending;
    wireup->agent->attempts.siblings += wireup->is_sibling;
}

bool vbi_wireup_end_attempt(struct vbi_wireup *wireup)
{
    if (!wireup->is_pending)
        return false;
    wireup->is_pending = false;
    wireup->session->pending--;
    wireup->agent->attempts.siblings -= wireup->is_sibling;
    return true;
}

struct vbi_listen_ports vbi_wireup_peer_ports(const struct vbi_wireup *wireup)
{
    const struct vbi_session *session = wireup->session;
    if (wireup->route.lacks_profile)
        return (struct vbi_listen_ports){.open = session->dial.target->port};
    if (wireup->route.method == VBI_OOB || wireup->route.method == VBI_BY_TCP)
        return session->peer->tcp;
    return wireup->route.method == VBI_RDMACM ? session->peer->cm : (struct vbi_listen_ports){0};
}

void vbi_wireup_name_peer(struct vbi_wireup *wireup, const struct vbi_port_name *peer)
{
    wireup->peer_port = *peer;
    wireup->path.peer_guid = peer->guid;
    if (wireup->device->iwarp) /* There a GID is only a name, which rdma_cm does not pass on. */
        memcpy(wireup->path.peer_gid, peer->gid, sizeof peer->gid);
}

int vbi_wireup_make_link(struct vbi_wireup *wireup, unsigned lanes_max)
{
    struct vbi_iface *iface = wireup->agent->worker->ifaces[wireup->method->transport];
    struct vbi_link_plan plan = {.device = wireup->device,
                                 .path = wireup->path,
                                 .is_main = wireup->is_main,
                                 .is_dialler = wireup->is_dialler,
                                 .xrc_domain = wireup->uses_xrc ? wireup->peer_xrc_domain : 0,
                                 .lanes_max = lanes_max};
    return wireup->link ? 0 : iface->transport->create(iface, &plan, &wireup->link);
}

int vbi_wireup_open_control(struct vbi_wireup *wireup)
{
    if (wireup->control || !vbi_wireup_is_rdma(wireup))
        return 0;
    if (wireup->route.lacks_ud || !(wireup->device->capabilities & VB_CAN_UD))
        return vbi_control_create(wireup->agent, wireup->device, &wireup->path, wireup,
                                  &wireup->control);
    return vbi_control_of_port(wireup->agent, wireup->device, wireup->path.port,
                               wireup->path.pkey_index, &wireup->control);
}

int vbi_wireup_address_control(struct vbi_wireup *wireup, uint32_t qpn)
{
    VBI_TRY(vbi_wireup_open_control(wireup));
    if (wireup->destination || wireup->may_send || wireup->device->iwarp)
        return 0;
    if (has_own_control(wireup)) { /* The two ends' names differ only in their lowest bit. */
        VBI_TRY(vbi_ud_connect(wireup->control->ud, &wireup->path, qpn, wireup->name >> 8));
        wireup->may_send = true;
        return 0;
    }
    return vbi_ud_address_create(wireup->device, &wireup->path, qpn, VBI_CONTROL_QKEY,
                                 &wireup->destination);
}

static void post_link(struct vbi_wireup *wireup, enum vbi_notice_kind kind,
                      struct vbi_session *session)
{
    wireup->link->session = wireup->session;
    wireup->handover->link = wireup->link;
    if (kind == VBI_NOTICE_DISCARD && wireup->link->transport->abandon)
        wireup->link->transport->abandon(wireup->link);
    wireup->handover->quota = kind == VBI_NOTICE_DISCARD ? wireup->slot.quota : NULL;
    vbi_notice_post(wireup->agent, wireup->handover, kind, session);
    wireup->handover = NULL;
    wireup->link = NULL;
}

/* Slot 0 is for the frames that arrive, and the others for each link's completions. */
static uint8_t free_traffic_slot(const struct vbi_session *session)
{
    uint64_t taken = 1;
    VBI_EACH (other, &session->wireups, struct vbi_wireup, session_node)
        taken |= (uint64_t)1 << other->traffic_slot;
    return VBI_MIN(__builtin_ctzll(~taken), 2 * VBI_RAILS_MAX - 1);
}

void vbi_wireup_hand_over(struct vbi_wireup *wireup)
{
    wireup->traffic_slot = free_traffic_slot(wireup->session);
    wireup->link->slot = wireup->traffic_slot;
    wireup->link->name = wireup->name;
    wireup->link->resumes = wireup->resumes;
    wireup->link->path = wireup->path;
    wireup->was_connected = true;
    vbi_quota_free_slot(wireup->agent, &wireup->slot);
    vbi_quota_drop(wireup->agent, wireup->slot.quota);
    wireup->slot.quota = NULL;
    wireup->handover->described_card = wireup->described_card;
    wireup->agent->events->connected(wireup);
    post_link(wireup, VBI_NOTICE_LINK, wireup->session);
}

static void tell_peer(struct vbi_wireup *wireup)
{
    if (wireup->peer_knows)
        return;
    vbi_wireup_send_reject(wireup, wireup);
    if (!wireup->was_connected || !wireup->session)
        return;
    VBI_EACH (other, &wireup->session->wireups, struct vbi_wireup, session_node) {
        if (other != wireup && other->state == VBI_READY)
            vbi_wireup_send_reject(wireup, other); /* Its own path may be down. */
    }
}

/* The acceptor's program may send as soon as a probe has come, whatever becomes of the proof. */
static bool may_hold_messages(const struct vbi_wireup *wireup)
{
    bool failed_at_proof = wireup->previous == VBI_READY && !wireup->was_connected;
    return (wireup->previous == VBI_PROBING || failed_at_proof) && wireup->is_main &&
           !wireup->resumes && wireup->session && wireup->session->state != VBI_SESSION_OVER;
}

/* Of several siblings, only the reply to a later attempt tells which one the acceptor took. */
static void keep_unproven(struct vbi_wireup *wireup)
{
    struct vbi_session *session = wireup->session;
    wireup->link->session = session;
    wireup->handover->link = wireup->link;
    wireup->handover->wireup = wireup->name;
    vbi_append(&session->dial.unproven, &wireup->handover->node);
    session->dial.unproven_attempt = session->attempt;
    wireup->handover = NULL;
    wireup->link = NULL;
}

void vbi_wireups_settle_unproven(struct vbi_session *session, uint64_t first_link)
{
    for (struct vbi_notice *notice;
         (notice = VBI_TAKE(&session->dial.unproven, struct vbi_notice, node));)
        vbi_notice_post(session->agent, notice, VBI_NOTICE_DISCARD,
                        notice->wireup == first_link ? session : NULL);
}

static bool is_busy(const struct vbi_wireup *wireup)
{
    return wireup->method->is_busy && wireup->method->is_busy(wireup);
}

void vbi_wireup_close(struct vbi_wireup *wireup)
{
    struct vbi_session *session = wireup->session;
    vbi_log("%s: %s rail ended: %s", session ? session->name : "a caller",
            vbi_method_names[wireup->route.method],
            wireup->failure.text ? wireup->failure.text : "");
    tell_peer(wireup);
    if (wireup->link && !is_busy(wireup) && may_hold_messages(wireup))
        keep_unproven(wireup);
    else if (wireup->link && !is_busy(wireup))
        post_link(wireup, VBI_NOTICE_DISCARD, NULL);
    if (session && wireup->was_connected && session->state != VBI_SESSION_OVER) {
        wireup->loss->wireup = wireup->name;
        vbi_notice_post(wireup->agent, wireup->loss, VBI_NOTICE_LOST, session);
        wireup->loss = NULL;
    }
    struct vbi_loop *loop = &wireup->agent->loop;
    bool may_lose_reject = vbi_wireup_is_lossy(wireup) && !wireup->peer_knows;
    vbi_timer_cancel(loop, &wireup->timer);
    if (session && session->main == wireup && session->state != VBI_SESSION_OVER) {
        /* A channel that closes would tell the peer that this process has died. */
        wireup->afterwards = VBI_PARKED;
        if (may_lose_reject && !wireup->is_dialler)
            vbi_timer_set(loop, &wireup->timer, vbi_now() + VBI_RETRY_FIRST_NS);
    } else if (may_lose_reject && vbi_listed(&wireup->slot.node) && !wireup->socket) {
        wireup->afterwards = VBI_LINGERING;
        vbi_unlist(&wireup->session_node);
        vbi_timer_set(loop, &wireup->timer, vbi_now() + LINGER_NS);
    } else {
        vbi_wireup_retire(wireup);
    }
    if (session)
        wireup->agent->events->closed(wireup);
}

void vbi_wireup_fail(struct vbi_wireup *wireup, int code, enum vbi_reason reason)
{
    if (wireup->state == VBI_CLOSED)
        return;
    vbi_error_save(&wireup->failure, code);
    wireup->reason = reason;
    wireup->previous = wireup->state;
    wireup->state = VBI_CLOSED;
    vbi_wireup_close(wireup);
}

void vbi_wireup_abandon(struct vbi_wireup *wireup, enum vbi_reason reason, const char *text)
{
    struct vbi_session *session = wireup->session;
    if (session && session->main == wireup)
        session->main = NULL;
    vbi_wireup_end_attempt(wireup);
    if (wireup->afterwards != VBI_NOT_KEPT)
        vbi_wireup_retire(wireup);
    else
        vbi_wireup_fail(wireup, vbi_fail(VB_ECANCELED, "closed", "%s", text), reason);
}

void vbi_wireup_leave(struct vbi_wireup *wireup)
{
    struct vbi_message *bye = wireup->session->end.bye;
    /* On every rail, since the main one may be failing. */
    if ((wireup->was_connected || wireup->resumes) && bye) {
        vbi_wireup_send_bye(wireup);
        wireup->peer_knows = true;
    }
    vbi_wireup_abandon(wireup, bye && !wireup->was_connected ? bye->reason : VBI_WHY_DECLINED,
                       bye ? bye->text : "the connection is over");
}

void vbi_wireup_on_hang_up(struct vbi_wireup *wireup, int64_t grace_ns)
{
    struct vbi_session *session = wireup->session;
    bool is_vital = wireup->is_confirmed && !(wireup->peer_flags & VBI_PORT_FAILED) && session &&
                    (session->main == wireup || wireup->afterwards == VBI_PARKED);
    wireup->peer_knows = true;
    vbi_wireup_fail(wireup,
                    vbi_fail(VB_EPEER, "peer-lost", "its end closed, as when a process exits"),
                    VBI_WHY_BUSY);
    /* A dialler finds out by dialling. An acceptor can only wait a little for that to happen. */
    if (is_vital && session->state != VBI_SESSION_OVER && !session->is_dialler &&
        !session->pending) {
        session->deadline = VBI_MIN(session->deadline, vbi_now() + grace_ns);
        vbi_session_wake_at(session, session->next_try_at);
    }
}

/* Freeing an RC control channel would drop a REJECT or BYE that has not left. */
static bool is_sending(const struct vbi_wireup *wireup)
{
    return has_own_control(wireup) && vbi_control_is_sending(wireup->control, wireup->deadline);
}

void vbi_wireups_sweep(struct vbi_timer *sweeper)
{
    struct vbi_agent *agent = VBI_OWNER(sweeper, struct vbi_agent, wireups.sweeper);
    VBI_EACH_SAFE (wireup, &agent->wireups.spent, struct vbi_wireup, node) {
        bool waits = agent->loop.is_running && is_sending(wireup);
        if (waits)
            vbi_timer_set(&agent->loop, sweeper, vbi_now() + VBI_MS);
        if (waits || (agent->loop.is_running && is_busy(wireup)))
            continue;
        if (wireup->link)
            post_link(wireup, VBI_NOTICE_DISCARD, NULL);
        vbi_unlist(&wireup->node);
        destroy(wireup);
    }
}
