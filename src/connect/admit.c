#include "connect/admit.h"

#include "connect/dial.h"
#include "connect/service.h"
#include "connect/socket.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
    CALLERS_MAX = 1024,
    DESCRIPTOR_SHARE = 4
};

void vbi_caller_close(struct vbi_socket *socket)
{
    socket->agent->caller_count--;
    vbi_socket_close(socket);
}

static void turn_away(struct vbi_socket *socket, uint64_t rail, enum vbi_reason reason)
{
    struct vbi_message reject = {.type = VBI_MSG_REJECT, .rail = rail, .reason = reason};
    snprintf(reject.text, sizeof reject.text, "%s", vb_error());
    vbi_socket_send(socket, &reject);
    vbi_caller_close(socket);
}

static void on_caller_message(struct vbi_socket *socket, const struct vbi_message *message)
{
    struct vbi_agent *agent = socket->agent;
    struct vbi_service *service = socket->owner;
    if (message->type == VBI_MSG_HELLO && service) {
        uint8_t bytes[VBI_PROFILE_MAX];
        size_t len = vbi_describe(agent, &service->terms, service->token, false, bytes);
        socket->owner = NULL; /* Once only. */
        vbi_socket_send(socket,
                        &(struct vbi_message){.type = VBI_MSG_PROFILE, .profile = {bytes, len}});
        return;
    }
    if (message->type != VBI_MSG_REQUEST || message->method != VBI_OOB) {
        vbi_caller_close(socket);
        return;
    }
    struct vbi_wireup *rail;
    uint8_t source[16];
    vbi_ip_from_sockaddr(&socket->peer.any, source);
    if (vbi_wireup_await(agent, message->rail, VBI_OOB, source, &rail) < 0) {
        turn_away(socket, message->rail ^ 1, VBI_WHY_BUSY);
        return;
    }
    agent->caller_count--;
    vbi_oob_adopt(rail, socket);
    vbi_wireup_dispatch(agent, rail, message);
}

static void on_caller_failed(struct vbi_socket *socket, int code)
{
    if (code == VB_EREFUSED) /* It speaks another version, and can read ours in any answer. */
        turn_away(socket, 0, VBI_WHY_REFUSED);
    else
        vbi_caller_close(socket);
}

static void on_caller_silent(struct vbi_timer *timer)
{
    vbi_caller_close(VBI_OWNER(timer, struct vbi_socket, timer));
}

void vbi_admit_caller(struct vbi_socket *socket, void *service)
{
    static const struct vbi_socket_calls calls = {NULL, on_caller_message, on_caller_failed};
    struct vbi_agent *agent = socket->agent;
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    /* A real client speaks at once, so in a flood it is the silent ones that grow old. */
    if (agent->caller_count >= VBI_CLAMP(descriptors.rlim_cur / DESCRIPTOR_SHARE, 2, CALLERS_MAX))
        vbi_caller_close(VBI_FIRST(&agent->callers, struct vbi_socket, node));
    socket->calls = &calls;
    socket->owner = service;
    socket->timer.fire = on_caller_silent;
    vbi_timer_set(&agent->loop, &socket->timer, vbi_now() + agent->timeout_ns);
    vbi_append(&agent->callers, &socket->node);
    agent->caller_count++;
}

void vbi_admit_datagram(struct vbi_agent *agent, const struct vbi_message *request)
{
    /* A stranger gets no answer, which could be aimed at anyone; the turned away send again. */
    struct vbi_wireup *rail;
    if (request->incarnation == agent->incarnation &&
        vbi_wireup_await(agent, request->rail, VBI_UDCM, request->source, &rail) == 0)
        vbi_wireup_dispatch(agent, rail, request);
}

/* rdma_cm has found the path already; the other methods have it from the request. */
static int find_path(struct vbi_wireup *rail, const struct vbi_message *request)
{
    if (rail->device) {
        vbi_wireup_name_peer(rail, &request->from);
        return 0;
    }
    const vb_port *port = vbi_agent_port(rail->agent, request->to.card, request->to.number);
    struct vbi_device *device = vbi_agent_device(rail->agent, port, NULL);
    if (!device || device->iwarp)
        return vbi_fail(VB_ENODEV, "no-such-port", "it does not have the port that was asked for");
    rail->device = device;
    vbi_port_name(port, device, &rail->route.from);
    int rc = vbi_path_make(port, &request->to, &request->from, request->service_level, &rail->path);
    rail->path.mtu = VBI_MIN(rail->path.mtu, request->to.mtu);
    return rc < 0 ? rc : vbi_wireup_aim_control(rail, request->from.control_qpn);
}

static int check_terms(struct vbi_wireup *rail, const struct vbi_terms *terms)
{
    struct vbi_agent *agent = rail->agent;
    const vb_port *port = vbi_agent_port(agent, rail->device->index, rail->path.port);
    if (terms->methods.is_excluded[rail->route.method])
        return vbi_fail(VB_EUNREACH, "methods", "it excludes this method (VERBENA_METHODS)");
    if (!vbi_agent_device(agent, port, terms->ports))
        return vbi_fail(VB_EUNREACH, "ports", "it does not serve %s:%u", rail->device->name,
                        rail->path.port);
    if (rail->uses_xrc && (rail->cm || !vbi_agent_has_xrc(agent, rail->device)))
        return vbi_fail(VB_EUNREACH, "unsupported", "it has no XRC on %s", rail->device->name);
    return 0;
}

static enum vbi_input turn_down(struct vbi_wireup *rail, enum vbi_reason reason, const char *why)
{
    return vbi_wireup_failing(rail, vbi_fail(VB_EREFUSED, "rejected", "%s", why), reason);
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
    service->waiting++;
    snprintf(session->name, sizeof session->name, "%.100s", request->text);
    memcpy(session->peer_data, request->data.at, session->peer_data_len = request->data.len);
    rc = vbi_map_put(&agent->accepted, session->id, session);
    if (rc < 0) {
        free(notice);
        vbi_session_finish(session, VBI_WHY_BUSY, "out of memory", NULL);
        return rc;
    }
    session->is_undecided = session->is_announced = service->asks;
    if (notice)
        vbi_agent_post(agent, notice, VBI_NOTICE_REQUEST, session);
    *out = session;
    return 0;
}

static enum vbi_input join_as_rail(struct vbi_wireup *rail, struct vbi_session *session,
                                   const struct vbi_message *request)
{
    unsigned rails = 0;
    VBI_EACH (other, &session->rails, struct vbi_wireup, session_node)
        rails++;
    if (session->id != request->session || session->is_dialler || !session->main ||
        session->main->name != request->main_rail || rails >= 2 * VBI_RAILS_MAX)
        return turn_down(rail, VBI_WHY_DECLINED,
                         "the connection that this rail is for has changed");
    vbi_session_add_rail(session, rail);
    return VBI_IN_ACCEPT;
}

static enum vbi_input join_as_main(struct vbi_wireup *rail, struct vbi_session *session,
                                   const struct vbi_message *request)
{
    struct vbi_claim ours = {
        session->id, session->attempt, session->service ? session->service->rank : 0,
        session->is_dialler && !vbi_listed(&session->queue_node), session->was_connected};
    struct vbi_claim theirs = {request->session, request->attempt, request->rank, true, false};
    enum vbi_verdict verdict = vbi_judge_request(&ours, &theirs);
    if (verdict != VBI_TAKE)
        return turn_down(rail, VBI_WHY_BUSY,
                         verdict == VBI_MAKE_WAIT ? "it is connecting to this rank itself"
                                                  : "it has a newer connection with this peer");
    if (session->pending)
        vbi_wireup_abandon(session->pending, VBI_WHY_BUSY, "another attempt takes its place");
    vbi_dial_stop(session);
    session->is_dialler = false;
    session->id = request->session;
    session->attempt = request->attempt;
    if (session->rank >= 0)
        snprintf(session->name, sizeof session->name, "rank %d (%.*s)", session->rank,
                 (int)VBI_MIN(strcspn(request->text, ","), VBI_HOST_MAX), request->text);
    if (!session->main) {
        session->heard_at = vbi_now();
        session->deadline = session->heard_at + session->agent->timeout_ns;
    }
    vbi_session_wake_at(session, VBI_NEVER);
    rail->resumes = session->was_connected;
    vbi_session_add_rail(session, rail);
    if (!session->is_undecided)
        return VBI_IN_ACCEPT;
    vbi_wireup_send(rail, &(struct vbi_message){.type = VBI_MSG_PENDING});
    return VBI_IN_NOTHING;
}

/* Sets the rail's reason for a failure. */
static int find_session(struct vbi_wireup *rail, const struct vbi_message *request,
                        struct vbi_session **out)
{
    struct vbi_agent *agent = rail->agent;
    struct vbi_service *service =
        vbi_service_find(agent, request->token ? request->token : rail->listener_token);
    struct vbi_session *session = vbi_map_get(&agent->accepted, request->session);
    bool is_group = service && service->sessions;
    rail->reason = VBI_WHY_GONE;
    if (!session && !service)
        return vbi_fail(VB_EREFUSED, "no-listener",
                        "it has stopped listening, or its job has another key");
    if (!session && is_group && request->rank >= service->size)
        return vbi_fail(VB_EREFUSED, "rejected", "its job has only %u ranks", service->size);
    if (!session && !is_group && request->flags & VBI_RESUMES)
        return vbi_fail(VB_EREFUSED, "closed", "it has closed this connection");

    rail->reason = VBI_WHY_DECLINED;
    int rc = check_terms(rail, session ? &session->terms : &service->terms);
    if (rc < 0 || (*out = session))
        return rc;
    rail->reason = VBI_WHY_BUSY;
    if (is_group)
        return vbi_service_session(service, request->rank, out);
    if (service->waiting >= service->backlog)
        return vbi_fail(VB_EAGAIN, "again", "%u connections wait there for vb_accept()",
                        service->waiting);
    return create_session(service, request, out);
}

enum vbi_input vbi_admit(struct vbi_wireup *rail, const struct vbi_message *request)
{
    bool is_main = !request->main_rail;
    if (request->incarnation && request->incarnation != rail->agent->incarnation)
        return turn_down(rail, VBI_WHY_DECLINED, "it is not the process that was meant");
    if ((rail->link && rail->is_main != is_main) || (!is_main && !(request->flags & VBI_RESUMES)))
        return turn_down(rail, VBI_WHY_DECLINED, "the request contradicts itself");
    rail->is_main = is_main;
    rail->peer_xrc_domain = request->xrc_domain;
    rail->uses_xrc = request->xrc_domain != 0;
    rail->peer_offer = request->link;
    rail->owes_profile = is_main && request->flags & VBI_WANTS_PROFILE;

    /* Finding a path can block, so a stranger, who can be answered over TCP, gets none. */
    bool is_stranger = rail->socket && !vbi_service_find(rail->agent, request->token) &&
                       !vbi_map_get(&rail->agent->accepted, request->session);
    struct vbi_session *session = NULL;
    int rc = is_stranger ? 0 : find_path(rail, request);
    if (rc == 0)
        rc = find_session(rail, request, &session);
    if (!session)
        return vbi_wireup_failing(rail, rc, rail->reason);
    if (session->is_over)
        return turn_down(rail, VBI_WHY_GONE, "it has closed its connection with this rank");
    return is_main ? join_as_main(rail, session, request) : join_as_rail(rail, session, request);
}
