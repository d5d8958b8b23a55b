/* A rail's life: its pipes, its timer and its end. wireup_actions.c has the handshake itself. */
#include "connect/wireup.h"

#include "base/log.h"
#include "connect/admit.h"
#include "connect/control.h"
#include "connect/farewell.h"
#include "connect/health.h"
#include "connect/quota.h"
#include "connect/rdmacm.h"
#include "connect/scout.h"
#include "connect/session.h"
#include "connect/socket.h"

#include <stdio.h>
#include <stdlib.h>

#define RETRY_FIRST_NS (20 * VBI_MS)
#define RETRY_MAX_NS (200 * VBI_MS)
#define LINGER_NS (5 * RETRY_MAX_NS)
enum {
    EVICTED_MAX = 4096
};
_Static_assert((int)VBI_MSG_REQUEST == VBI_IN_REQUEST && (int)VBI_MSG_REJECT == VBI_IN_REJECT,
               "messages are inputs");

void vbi_wireup_send(struct vbi_wireup *rail, struct vbi_message *message)
{
    /* What tests the path must take the path. */
    unsigned type = message->type;
    bool tests_path = (type >= VBI_MSG_PROBE && type <= VBI_MSG_CONFIRM) || type == VBI_MSG_PING ||
                      type == VBI_MSG_PONG;
    message->rail = rail->name ^ 1;
    if (rail->socket && !tests_path)
        vbi_socket_send(rail->socket, message);
    else if (rail->control && (rail->destination || rail->may_send))
        vbi_control_send(rail->control, rail->destination, rail->path.mtu, message);
}

static void send_reject(struct vbi_wireup *rail, struct vbi_wireup *through)
{
    struct vbi_message reject = {
        .type = VBI_MSG_REJECT, .reason = rail->reason, .rail = rail->name ^ 1};
    snprintf(reject.text, sizeof reject.text, "%s", rail->failure.text ? rail->failure.text : "");
    if (through == rail)
        vbi_wireup_send(rail, &reject);
    else if (vbi_wireup_is_lossy(through))
        vbi_control_send(through->control, through->destination, through->path.mtu, &reject);
}

static void schedule_retry(struct vbi_wireup *rail, int64_t now)
{
    struct vbi_loop *loop = &rail->agent->loop;
    bool repeats = vbi_wireup_is_lossy(rail) && !(rail->socket && rail->state == VBI_REQUESTED) &&
                   (rail->is_dialler || rail->state >= VBI_CONFIRMING);
    int64_t retry_at = repeats ? now + vbi_jitter(loop, rail->retry_ns) : VBI_NEVER;
    rail->retry_ns = VBI_MIN(2 * rail->retry_ns, VBI_MIN(RETRY_MAX_NS, rail->step_ns / 8));
    vbi_timer_set(loop, &rail->timer, VBI_MIN(retry_at, rail->deadline));
}

void vbi_wireup_start_step(struct vbi_wireup *rail, int64_t span_ns)
{
    int64_t now = vbi_now();
    rail->deadline = now + span_ns;
    rail->retry_ns = RETRY_FIRST_NS;
    schedule_retry(rail, now);
}

void vbi_wireup_postpone(struct vbi_wireup *rail, int64_t span_ns)
{
    if (rail->state >= VBI_READY)
        return;
    rail->deadline += span_ns;
    if (rail->timer.at + span_ns == rail->deadline)
        vbi_timer_set(&rail->agent->loop, &rail->timer, rail->deadline);
}

static void retire(struct vbi_wireup *rail)
{
    struct vbi_agent *agent = rail->agent;
    agent->evicted -= rail->is_evicted;
    rail->is_parked = rail->lingers = rail->is_evicted = false;
    vbi_quota_free_slot(rail);
    vbi_timer_cancel(&agent->loop, &rail->timer);
    vbi_map_remove(&agent->rails_by_name, rail->name);
    vbi_unlist(&rail->session_node);
    vbi_unlist(&rail->node);
    vbi_append(&agent->spent_rails, &rail->node);
    vbi_timer_set(&agent->loop, &agent->sweeper, vbi_now());
}

static void on_timer(struct vbi_timer *timer)
{
    struct vbi_wireup *rail = VBI_OWNER(timer, struct vbi_wireup, timer);
    int64_t now = vbi_now();
    if (rail->state == VBI_READY) {
        vbi_wireup_keep_alive(rail, now);
    } else if (rail->is_parked) {
        send_reject(rail, rail); /* An idle peer has no other way to learn of it soon. */
        vbi_timer_set(&rail->agent->loop, timer, now + RETRY_MAX_NS / 2);
    } else if (rail->state == VBI_CLOSED) {
        retire(rail);
    } else if (now >= rail->deadline) {
        vbi_wireup_feed(rail, VBI_IN_DEADLINE);
    } else {
        schedule_retry(rail, now);
        vbi_wireup_feed(rail, VBI_IN_RETRY);
    }
}

static void free_rail(struct vbi_wireup *rail)
{
    vbi_scout_disown(rail);
    vbi_socket_close(rail->socket);
    if (rail->control && rail->device->iwarp)
        vbi_control_flush(rail->control); /* Disconnecting would drop a farewell. */
    vbi_cm_free(rail->cm);
    vbi_ud_address_drop(rail->destination);
    if (rail->control && rail->device->iwarp)
        vbi_control_destroy(rail->control);
    vbi_error_clear(&rail->failure);
    vbi_session_drop(rail->session);
    vbi_quota_drop(rail->agent, rail->quota);
    free(rail->handover);
    free(rail->loss);
    free(rail);
}

static int create(struct vbi_agent *agent, uint64_t name, struct vbi_wireup **out)
{
    struct vbi_wireup *rail = malloc(sizeof *rail);
    if (!rail)
        return vbi_no_memory();
    *rail = (struct vbi_wireup){.agent = agent,
                                .name = name,
                                .timer.fire = on_timer,
                                .step_ns = agent->timeout_ns,
                                .handover = calloc(1, sizeof *rail->handover),
                                .loss = calloc(1, sizeof *rail->loss)};
    int rc = rail->handover && rail->loss ? vbi_map_put(&agent->rails_by_name, name, rail)
                                          : vbi_no_memory();
    if (rc < 0) {
        free_rail(rail);
        return rc;
    }
    vbi_append(&agent->rails, &rail->node);
    *out = rail;
    return 0;
}

int vbi_wireup_dial(struct vbi_session *session, const struct vbi_route *route, bool is_main,
                    int64_t step_ns, struct vbi_wireup **out)
{
    int rc = create(session->agent, vbi_random() | 3, out);
    if (rc < 0)
        return rc;
    struct vbi_wireup *rail = *out;
    rail->state = VBI_DIALING;
    rail->is_dialler = true;
    rail->is_main = is_main;
    rail->route = *route;
    rail->uses_xrc = route->uses_xrc;
    rail->peer_xrc_domain = session->peer ? session->peer->xrc_domain : 0;
    rail->step_ns = step_ns;
    session->attempt++;
    vbi_session_add_rail(session, rail);
    vbi_wireup_start_step(rail, step_ns);
    rc = route->method == VBI_RDMACM ? 0 : vbi_scout_path(rail);
    if (rc != VB_EAGAIN)
        vbi_wireup_open_pipe(rail, rc);
    return 0;
}

void vbi_wireup_open_pipe(struct vbi_wireup *rail, int rc)
{
    if (rc == 0)
        rc = vbi_method(rail->route.method)->dial(rail);
    if (rc == 0)
        vbi_wireup_feed(rail, VBI_IN_PIPE_UP);
    else if (rc != VB_EAGAIN)
        vbi_wireup_fail(rail, rc, rail->reason);
}

/* Its dialler is told to try again. A rail that lingers goes on doing so, up to a limit. */
static void evict(struct vbi_wireup *rail)
{
    vbi_wireup_fail(rail,
                    vbi_fail(VB_EAGAIN, "again",
                             "it has %d handshakes under way, most of them from this host",
                             VBI_HANDSHAKES_MAX),
                    VBI_WHY_BUSY);
    vbi_quota_free_slot(rail);
    if (!rail->lingers)
        return;
    rail->is_evicted = true;
    if (++rail->agent->evicted > EVICTED_MAX)
        retire(rail);
}

int vbi_wireup_await(struct vbi_agent *agent, uint64_t name, enum vbi_method_id method,
                     const uint8_t source[16], struct vbi_wireup **out)
{
    if (!name || name & 1 || vbi_map_get(&agent->rails_by_name, name))
        return vbi_fail(VB_EPEER, "protocol", "the request bears a name that cannot be used");
    struct vbi_quota *quota = NULL;
    struct vbi_wireup *victim = NULL;
    int rc = vbi_quota_get(agent, source, &quota);
    if (rc == 0)
        rc = vbi_quota_admit(agent, quota, &victim);
    if (rc == 0)
        rc = create(agent, name, out);
    if (rc < 0) {
        vbi_quota_drop(agent, quota);
        return rc;
    }
    if (victim)
        evict(victim);
    struct vbi_wireup *rail = *out;
    rail->state = VBI_AWAITING;
    rail->route.method = method;
    rail->quota = quota;
    vbi_quota_take_slot(rail);
    vbi_wireup_start_step(rail, rail->step_ns);
    return 0;
}

void vbi_wireup_feed(struct vbi_wireup *rail, enum vbi_input input)
{
    vbi_handshake_advance(&rail->state, input, vbi_wireup_act, rail);
}

enum vbi_input vbi_wireup_failing(struct vbi_wireup *rail, int code, enum vbi_reason reason)
{
    vbi_error_save(&rail->failure, code);
    rail->reason = reason;
    return VBI_IN_FAILURE;
}

void vbi_wireup_fail(struct vbi_wireup *rail, int code, enum vbi_reason reason)
{
    if (rail->state != VBI_CLOSED)
        vbi_wireup_feed(rail, vbi_wireup_failing(rail, code, reason));
}

void vbi_wireup_name_peer(struct vbi_wireup *rail, const struct vbi_port_name *peer)
{
    rail->peer_port = *peer;
    rail->path.peer_guid = peer->guid;
    if (rail->device->iwarp) /* There a GID is only a name, which rdma_cm does not pass on. */
        memcpy(rail->path.peer_gid, peer->gid, sizeof peer->gid);
}

int vbi_wireup_make_link(struct vbi_wireup *rail, unsigned lanes_max)
{
    struct vbi_link_plan plan = {.device = rail->device,
                                 .path = rail->path,
                                 .is_main = rail->is_main,
                                 .is_dialler = rail->is_dialler,
                                 .xrc_domain = rail->uses_xrc ? rail->peer_xrc_domain : 0,
                                 .lanes_max = lanes_max};
    return rail->link
               ? 0
               : rail->agent->iface->transport->create(rail->agent->iface, &plan, &rail->link);
}

int vbi_wireup_open_control(struct vbi_wireup *rail)
{
    if (rail->control)
        return 0;
    if (rail->device->iwarp)
        return vbi_control_create_rc(rail, &rail->control);
    return vbi_control_of_port(rail->agent, rail->device, rail->path.port, rail->path.pkey_index,
                               &rail->control);
}

int vbi_wireup_aim_control(struct vbi_wireup *rail, uint32_t qpn)
{
    int rc = vbi_wireup_open_control(rail);
    if (rc < 0 || rail->destination || rail->device->iwarp)
        return rc;
    return vbi_control_address(rail->control, &rail->path, qpn, &rail->destination);
}

static void post_link(struct vbi_wireup *rail, enum vbi_notice_kind kind,
                      struct vbi_session *session)
{
    rail->link->session = rail->session;
    rail->handover->link = rail->link;
    rail->handover->quota = kind == VBI_NOTICE_DISCARD ? rail->quota : NULL;
    vbi_agent_post(rail->agent, rail->handover, kind, session);
    rail->handover = NULL;
    rail->link = NULL;
}

void vbi_wireup_hand_over(struct vbi_wireup *rail)
{
    rail->link->name = rail->name;
    rail->link->resumes = rail->resumes;
    rail->link->path = rail->path;
    rail->was_connected = true;
    vbi_quota_free_slot(rail);
    vbi_quota_drop(rail->agent, rail->quota);
    rail->quota = NULL;
    vbi_session_rail_up(rail->session, rail);
    post_link(rail, VBI_NOTICE_LINK, rail->session);
}

void vbi_wireup_settle(struct vbi_wireup *rail)
{
    if (rail->session->is_over) {
        vbi_wireup_part(rail);
        return;
    }
    vbi_wireup_keep_alive(rail, rail->heard_at = vbi_now());
    vbi_oob_spare_descriptor(rail);
}

static void tell_peer(struct vbi_wireup *rail)
{
    if (rail->peer_knows)
        return;
    send_reject(rail, rail);
    if (!rail->was_connected || !rail->session)
        return;
    VBI_EACH (other, &rail->session->rails, struct vbi_wireup, session_node) {
        if (other != rail && other->state == VBI_READY)
            send_reject(rail, other); /* Its own path is the one in doubt. */
    }
}

/* The acceptor's program may send as soon as a probe has come, whatever becomes of the proof. */
static bool may_hold_messages(const struct vbi_wireup *rail)
{
    return rail->previous == VBI_PROBING && rail->is_main && !rail->resumes && rail->session &&
           !rail->session->is_over;
}

void vbi_wireup_close(struct vbi_wireup *rail)
{
    struct vbi_session *session = rail->session;
    vbi_log("%s: %s rail ended: %s", session ? session->name : "a caller",
            vbi_method(rail->route.method)->name, rail->failure.text ? rail->failure.text : "");
    tell_peer(rail);
    if (rail->link && !vbi_cm_awaits_answer(rail->cm))
        post_link(rail, VBI_NOTICE_DISCARD, may_hold_messages(rail) ? session : NULL);
    if (session && rail->was_connected && !session->is_over) {
        rail->loss->rail = rail->name;
        vbi_agent_post(rail->agent, rail->loss, VBI_NOTICE_LOST, session);
        rail->loss = NULL;
    }
    /* A pipe that closes tells the peer that this process has died. */
    rail->is_parked = session && session->main == rail && !session->is_over;
    vbi_timer_cancel(&rail->agent->loop, &rail->timer);
    /* If the rejection is lost, the repeated request must not pass for a new one. */
    rail->lingers = vbi_listed(&rail->quota_node) && vbi_wireup_is_lossy(rail) && !rail->socket &&
                    !rail->peer_knows;
    if (rail->lingers) {
        vbi_unlist(&rail->session_node);
        vbi_timer_set(&rail->agent->loop, &rail->timer, vbi_now() + LINGER_NS);
    } else if (!rail->is_parked)
        retire(rail);
    else if (vbi_wireup_is_lossy(rail) && !rail->peer_knows && !rail->is_dialler)
        vbi_timer_set(&rail->agent->loop, &rail->timer, vbi_now() + RETRY_FIRST_NS);
    if (session)
        vbi_session_rail_down(session, rail);
}

void vbi_wireup_abandon(struct vbi_wireup *rail, enum vbi_reason reason, const char *text)
{
    struct vbi_session *session = rail->session;
    if (session && session->main == rail)
        session->main = NULL;
    if (session && session->pending == rail)
        session->pending = NULL;
    if (rail->is_parked || rail->lingers)
        retire(rail);
    else
        vbi_wireup_fail(rail, vbi_fail(VB_ECANCELED, "closed", "%s", text), reason);
}

void vbi_wireup_part(struct vbi_wireup *rail)
{
    struct vbi_message *farewell = rail->session->farewell;
    /* On every rail, since the main one may be failing. */
    if ((rail->was_connected || rail->resumes) && farewell) {
        vbi_farewell_send(rail);
        rail->peer_knows = true;
    }
    vbi_wireup_abandon(rail, farewell && !rail->was_connected ? farewell->reason : VBI_WHY_DECLINED,
                       farewell ? farewell->text : "the connection is over");
}

void vbi_wireup_dispatch(struct vbi_agent *agent, struct vbi_wireup *rail,
                         const struct vbi_message *message)
{
    if (!rail)
        rail = vbi_map_get(&agent->rails_by_name, message->rail);
    if (!rail && message->type == VBI_MSG_REQUEST && message->method == VBI_UDCM)
        vbi_admit_datagram(agent, message);
    if (!rail || rail->name != message->rail)
        return;
    if (rail->state != VBI_CLOSED && rail->session)
        rail->session->heard_at = rail->heard_at = vbi_now();
    rail->unanswered = 0;

    rail->may_send = rail->control && rail->device->iwarp;
    rail->message = message;
    rail->is_confirmed |= message->type == VBI_MSG_CONFIRM || message->type == VBI_MSG_PING;
    if (rail->lingers && message->type == VBI_MSG_REQUEST)
        send_reject(rail, rail);
    else if (message->type <= VBI_MSG_REJECT)
        vbi_wireup_feed(rail, (enum vbi_input)message->type);
    else if (message->type == VBI_MSG_PING || message->type == VBI_MSG_PONG)
        vbi_wireup_hear_keep_alive(rail, message);
    else if (message->type == VBI_MSG_BYE && rail->session)
        vbi_session_hear_farewell(rail->session, rail, message);
    rail->message = NULL;
}

bool vbi_wireups_are_confirming(const struct vbi_agent *agent)
{
    VBI_EACH (rail, &agent->rails, struct vbi_wireup, node) {
        if (rail->state == VBI_CONFIRMING)
            return true;
    }
    return false;
}

void vbi_wireups_sweep(struct vbi_timer *sweeper)
{
    struct vbi_agent *agent = VBI_OWNER(sweeper, struct vbi_agent, sweeper);
    VBI_EACH_SAFE (rail, &agent->spent_rails, struct vbi_wireup, node) {
        if (agent->loop.is_running && vbi_cm_awaits_answer(rail->cm))
            continue;
        if (rail->link)
            post_link(rail, VBI_NOTICE_DISCARD, NULL);
        vbi_unlist(&rail->node);
        free_rail(rail);
    }
}
