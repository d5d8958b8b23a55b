#include "connect/admit.h"

#include "connect/described_rail.h"
#include "connect/dial.h"
#include "connect/ending.h"
#include "connect/lifecycle.h"
#include "connect/listen.h"
#include "connect/methods/path_lookup.h"
#include "connect/notice.h"
#include "connect/tcp.h"
#include "connect/window.h"

enum {
    SPARE_SHARE = 4,   /* of the descriptors: what waiting connections leave to the program */
    WAITING_SHARE = 64 /* of them: how many connections may wait all the same */
};

/* Both directions use the dialler's class and level, as under rdma_cm. */
static void take_class(struct vbi_wireup *wireup, const struct vbi_message *request)
{
    wireup->path.service_level = request->service_level;
    wireup->path.traffic_class = request->traffic_class;
    vbi_path_obey(wireup->agent, &wireup->path);
}

/* rdma_cm has found the path already; the other methods have it from the request. */
static int find_path(struct vbi_wireup *wireup, const struct vbi_message *request)
{
    if (!vbi_wireup_is_rdma(wireup))
        return 0;
    if (wireup->device) {
        vbi_wireup_name_peer(wireup, &request->from);
        take_class(wireup, request);
        return 0;
    }
    const vb_port *port = vbi_agent_port(wireup->agent, request->to.card, request->to.number);
    struct vbi_device *device = vbi_agent_device(wireup->agent, port, NULL);
    if (!device || device->iwarp)
        return vbi_fail(VB_ENODEV, "no-such-port", "it does not have the port that was asked for");
    wireup->device = device;
    vbi_port_name(wireup->agent, port, device, &wireup->route.from);
    wireup->route.lacks_ud = request->flags & VBI_RC_CONTROL;
    if (!wireup->route.lacks_ud && !(device->capabilities & VB_CAN_UD))
        return vbi_fail(VB_EUNREACH, "unsupported", "%s has no UD queue pairs", device->name);
    VBI_TRY(vbi_path_make(port, &request->to, &request->from, &wireup->path));
    VBI_TRY(vbi_path_is_routed(port, &wireup->path) ? vbi_path_find_router(wireup, port) : 0);
    wireup->path.mtu = VBI_MIN(wireup->path.mtu, request->to.mtu);
    take_class(wireup, request);
    return vbi_wireup_address_control(wireup, request->from.control_qpn);
}

static int check_terms(struct vbi_wireup *wireup, const struct vbi_terms *terms)
{
    struct vbi_agent *agent = wireup->agent;
    if (!(agent->transports & 1 << wireup->method->transport))
        return vbi_fail(VB_EUNREACH, "transports", "it leaves %s out (VERBENA_TRANSPORTS)",
                        vbi_transport_names[wireup->method->transport]);
    if (!vbi_wireup_is_rdma(wireup))
        return 0;
    const vb_port *port = vbi_agent_port(agent, wireup->device->index, wireup->path.port);
    if (terms->methods.is_excluded[wireup->route.method])
        return vbi_fail(VB_EUNREACH, "methods", "it excludes this method (VERBENA_METHODS)");
    uint16_t pkey = agent->worker->tuning.path.pkey;
    if (pkey && port && port->link == VB_LINK_IB && !vbi_same_partition(pkey, wireup->path.pkey))
        return vbi_fail(VB_EUNREACH, "ports", "it serves only partition 0x%04x (VERBENA_PKEY)",
                        pkey);
    if (!vbi_agent_device(agent, port, terms->ports))
        return vbi_fail(VB_EUNREACH, "ports", "it does not serve %s:%u", wireup->device->name,
                        wireup->path.port);
    if (wireup->uses_xrc && (wireup->cm || !vbi_agent_has_xrc(agent, wireup->device)))
        return vbi_fail(VB_EUNREACH, "unsupported", "it has no XRC on %s", wireup->device->name);
    return 0;
}

static int decline(struct vbi_wireup *wireup, enum vbi_reason reason, const char *why)
{
    wireup->reason = reason;
    return vbi_fail(VB_EREFUSED, "rejected", "%s", why);
}

static int create_session(struct vbi_service *service, const struct vbi_message *request,
                          struct vbi_session **out)
{
    struct vbi_agent *agent = service->agent;
    struct vbi_notice *notice = service->asks ? calloc(1, sizeof *notice) : NULL;
    struct vbi_session *session = NULL;
    int rc = service->asks && !notice ? vbi_no_memory()
                                      : vbi_session_create(agent, &service->terms, &session);
    if (rc < 0) {
        free(notice);
        return rc;
    }
    session->id = request->session;
    session->service = service;
    memcpy(session->terms.dialled, request->to.gid, sizeof request->to.gid);
    service->waiting++;
    snprintf(session->name, sizeof session->name, "%.100s", request->text);
    memcpy(session->peer_data, request->data.at, session->peer_data_len = request->data.len);
    rc = vbi_map_put(&agent->accepted, session->id, session);
    if (rc < 0) {
        free(notice);
        vbi_session_finish(session, VBI_WHY_BUSY, "out of memory", NULL);
        return rc;
    }
    session->state = service->asks ? VBI_SESSION_ASKING : VBI_SESSION_CONNECTING;
    session->is_announced = service->asks;
    if (notice)
        vbi_notice_post(agent, notice, VBI_NOTICE_REQUEST, session);
    *out = session;
    return 0;
}

static int join_as_rail(struct vbi_wireup *wireup, struct vbi_session *session,
                        const struct vbi_message *request)
{

    if (session->id == request->session && !session->is_dialler && !session->main)
        wireup->reject_flags = VBI_MAIN_LOST;
    if (session->id != request->session || session->is_dialler || !session->main ||
        session->main->name != request->main_rail ||
        vbi_list_count(&session->wireups) >= 2 * VBI_RAILS_MAX)
        return decline(wireup, VBI_WHY_DECLINED,
                       "the connection that this rail is for has changed");
    vbi_wireup_join_session(wireup, session);
    return 0;
}

static int join_as_main(struct vbi_wireup *wireup, struct vbi_session *session,
                        const struct vbi_message *request)
{
    struct vbi_claim ours = {session->id,
                             session->attempt,
                             session->service ? session->service->rank : 0,
                             session->is_dialler && session->peer &&
                                 !vbi_window_is_awaited(session),
                             session->state == VBI_SESSION_CONNECTED,
                             .awaited_siblings = session->awaited_siblings};
    struct vbi_claim theirs = {
        request->session, request->attempt, request->rank, true, false, request->sibling, 0};
    enum vbi_verdict verdict = vbi_judge_request(&ours, &theirs);
    if (verdict != VBI_TAKE && verdict != VBI_TAKE_TOO)
        return decline(wireup, VBI_WHY_BUSY,
                       verdict == VBI_MAKE_WAIT ? "it is connecting to this rank itself"
                                                : "it has a newer connection with this peer");
    if (verdict == VBI_TAKE) {
        VBI_EACH_SAFE (other, &session->wireups, struct vbi_wireup, session_node) {
            if (other->is_pending)
                vbi_wireup_abandon(other, VBI_WHY_BUSY, "another attempt takes its place");
        }
        session->awaited_siblings = UINT64_MAX;
    }
    session->awaited_siblings &= ~((uint64_t)1 << request->sibling);
    vbi_dial_stop(session);
    session->is_dialler = false;
    session->id = request->session;
    session->attempt = request->attempt;
    if (session->rank >= 0)
        vbi_session_name_rank(session, request->text, strcspn(request->text, ","));
    if (!session->main) {
        session->heard_at = vbi_now();
        session->deadline = session->heard_at + session->agent->timeout_ns;
        session->recovery.due_at = 0;
    }
    vbi_session_wake_at(session, VBI_NEVER);
    wireup->resumes = session->state == VBI_SESSION_CONNECTED;
    vbi_wireup_join_session(wireup, session);
    return 0;
}

/* The program is not asked twice. The request that it refused still has the reason to tell. */
static int check_refusals(struct vbi_wireup *wireup, const struct vbi_message *request)
{
    for (size_t i = 0; i < VBI_COUNT(wireup->agent->refusals.at); i++) {
        const struct vbi_refusal *refusal = &wireup->agent->refusals.at[i];
        if (refusal->session == request->session)
            return decline(wireup,
                           refusal->attempt == request->attempt ? VBI_WHY_BUSY : VBI_WHY_REFUSED,
                           "it has refused this connection");
    }
    return 0;
}

/*
 * A connection over shm or tcp holds descriptors before the program has accepted it. The kernel
 * gives out the lowest free one, so the socket's number tells how many are in use.
 */
static int check_descriptors(const struct vbi_wireup *wireup, const struct vbi_service *service)
{
    uint64_t limit = vbi_descriptor_limit();
    if (vbi_wireup_is_rdma(wireup) || service->waiting <= limit / WAITING_SHARE ||
        (uint64_t)wireup->socket->watch.fd < limit - limit / SPARE_SHARE)
        return 0;
    return vbi_fail(VB_EAGAIN, "again",
                    "%u connections wait there for vb_accept(), and its `ulimit -n` allows no more",
                    service->waiting);
}

/* On failure this sets wireup->reason. */
static int find_session(struct vbi_wireup *wireup, const struct vbi_message *request,
                        struct vbi_session **out)
{
    struct vbi_agent *agent = wireup->agent;
    struct vbi_service *service =
        vbi_service_find(agent, request->token ? request->token : wireup->listener_token);
    struct vbi_session *session = vbi_map_get(&agent->accepted, request->session);
    bool is_group = service && service->sessions;
    wireup->reason = VBI_WHY_GONE;
    if (!session && !service)
        return vbi_fail(VB_EREFUSED, "no-listener",
                        "it has stopped listening, or its job has another key");
    if (!session && is_group && request->rank >= service->size)
        return vbi_fail(VB_EREFUSED, "rejected", "its job has only %u ranks", service->size);
    if (!session && !is_group && request->flags & VBI_RESUMES)
        return vbi_fail(VB_EREFUSED, "closed", "it has closed this connection");

    wireup->reason = VBI_WHY_DECLINED;
    VBI_TRY(check_terms(wireup, session ? &session->terms : &service->terms));
    if ((*out = session))
        return 0;
    wireup->reason = VBI_WHY_BUSY;
    if (is_group)
        return vbi_service_session(service, request->rank, out);
    VBI_TRY(check_refusals(wireup, request));
    if (service->waiting >= service->backlog)
        return vbi_fail(VB_EAGAIN, "again", "%u connections wait there for vb_accept()",
                        service->waiting);
    /* The program would be asked again when the peer came back by another transport. */
    wireup->reason = VBI_WHY_DECLINED;
    VBI_TRY(wireup->method->check_enclosed ? wireup->method->check_enclosed(wireup, request) : 0);
    wireup->reason = VBI_WHY_BUSY;
    VBI_TRY(check_descriptors(wireup, service));
    return create_session(service, request, out);
}

int vbi_admit(struct vbi_wireup *wireup, const struct vbi_message *request)
{
    bool is_main = !request->main_rail;
    if (request->incarnation && request->incarnation != wireup->agent->incarnation) {
        wireup->reject_flags = VBI_OTHER_PROCESS;
        return decline(wireup, VBI_WHY_DECLINED, "it is not the process that was meant");
    }
    if ((wireup->link && wireup->is_main != is_main) ||
        (!vbi_wireup_is_rdma(wireup) && (!is_main || request->xrc_domain)) ||
        (!is_main && !(request->flags & VBI_RESUMES)))
        return decline(wireup, VBI_WHY_DECLINED, "the request contradicts itself");
    wireup->is_main = is_main;
    wireup->peer_xrc_domain = request->xrc_domain;
    wireup->uses_xrc = request->xrc_domain != 0;
    wireup->peer_offer = request->link;
    wireup->peer_transports = request->transports;
    wireup->is_forwarded = request->flags & VBI_FORWARDED;
    wireup->owes_profile = is_main && request->flags & VBI_WANTS_PROFILE;

    /* Finding a path can block, so a stranger, who can be answered over TCP, gets none. */
    bool is_stranger = wireup->socket && !vbi_service_find(wireup->agent, request->token) &&
                       !vbi_map_get(&wireup->agent->accepted, request->session);
    struct vbi_session *session = NULL;
    int rc = is_stranger ? 0 : find_path(wireup, request);
    if (rc == 0)
        rc = find_session(wireup, request, &session);
    if (!session)
        return vbi_negative(rc);
    if (session->state == VBI_SESSION_OVER)
        return decline(wireup, VBI_WHY_GONE, "it has closed its connection with this rank");
    if (session->state == VBI_SESSION_CONNECTED && session->id == request->session &&
        session->transport != wireup->method->transport)
        return decline(wireup, VBI_WHY_DECLINED, "it has this connection by another transport");
    if ((rc = vbi_session_check_room(session, is_main)) < 0) {
        wireup->reason = VBI_WHY_BUSY;
        return rc;
    }
    VBI_TRY(is_main ? join_as_main(wireup, session, request)
                    : join_as_rail(wireup, session, request));
    if (!vbi_wireup_is_rdma(wireup))
        vbi_rail_describe(wireup, &request->to, &request->from);
    return 0;
}
