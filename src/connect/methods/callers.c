#include "connect/methods/callers.h"

#include "connect/methods/methods.h"
#include "connect/methods/stream.h"
#include "connect/wireup_steps.h"

enum {
    CALLERS_MAX = 1024,
    DESCRIPTOR_SHARE = 4
};

static struct vbi_agent *agent_of(const struct vbi_socket *socket)
{
    return VBI_OWNER(socket->loop, struct vbi_agent, loop);
}

static void close_caller(struct vbi_socket *socket)
{
    agent_of(socket)->callers.count--;
    vbi_socket_close(socket);
}

static void reject_caller(struct vbi_socket *socket, uint64_t recipient, enum vbi_reason reason)
{
    struct vbi_message reject = {.type = VBI_MSG_REJECT, .recipient = recipient, .reason = reason};
    snprintf(reject.text, sizeof reject.text, "%s", vb_error());
    vbi_socket_send(socket, &reject, 0);
    close_caller(socket);
}

static void send_profile(struct vbi_socket *socket, const struct vbi_service *service)
{
    struct vbi_agent *agent = agent_of(socket);
    uint8_t bytes[VBI_PROFILE_MAX];
    struct vbi_terms terms = service->terms;
    union vbi_sockaddr local;
    if (getsockname(socket->watch.fd, &local.any, &(socklen_t){sizeof local}) == 0)
        vbi_ip_from_sockaddr(&local.any, terms.dialled);
    size_t len = agent->events->describe(agent, &terms, service->token, false, bytes);
    socket->owner = NULL; /* A second HELLO is refused. */
    vbi_socket_send(socket, &(struct vbi_message){.type = VBI_MSG_PROFILE, .profile = {bytes, len}},
                    0);
}

/* NULL if no such method runs over this kind of socket. */
static const struct vbi_method *method_of(const struct vbi_socket *socket, unsigned id)
{
    if (vbi_socket_is_local(socket))
        return id == VBI_BY_SHM ? &vbi_by_shm : NULL;
    return id == VBI_OOB ? &vbi_oob : id == VBI_BY_TCP ? &vbi_by_tcp : NULL;
}

static void take_request(struct vbi_socket *socket, const struct vbi_message *request)
{
    /* Only this user can call by shm, so no other can use up its share of the handshakes. */
    static const uint8_t this_user[16] = "shm";
    struct vbi_agent *agent = agent_of(socket);
    const struct vbi_method *method = method_of(socket, request->method);
    const uint8_t *source = vbi_socket_is_local(socket) ? this_user : VBI_IP(&socket->peer.any);
    struct vbi_wireup *wireup;
    if (!method) {
        close_caller(socket);
    } else if (vbi_wireup_await(agent, request->recipient, method, source, &wireup) < 0) {
        reject_caller(socket, request->recipient ^ 1, VBI_WHY_BUSY);
    } else {
        agent->callers.count--;
        vbi_stream_adopt(wireup, socket);
        vbi_wireup_dispatch(wireup, request);
    }
}

static void on_caller_message(struct vbi_socket *socket, const struct vbi_message *message)
{
    struct vbi_agent *agent = agent_of(socket);
    if (message->type == VBI_MSG_HELLO && socket->owner) {
        send_profile(socket, socket->owner);
    } else if (message->type == VBI_MSG_REQUEST) {
        take_request(socket, message);
    } else if (message->type == VBI_MSG_ATTACH && !vbi_socket_is_local(socket)) {
        agent->callers.count--;
        vbi_tcp_take_data_socket(agent, socket, message->recipient);
    } else {
        close_caller(socket);
    }
}

static void on_caller_failed(struct vbi_socket *socket, int code)
{
    if (code == VB_EREFUSED) /* The peer has another wire version. Any answer shows it ours. */
        reject_caller(socket, 0, VBI_WHY_REFUSED);
    else
        close_caller(socket);
}

static void on_caller_silent(struct vbi_timer *timer)
{
    close_caller(VBI_OWNER(timer, struct vbi_socket, timer));
}

void vbi_caller_accept(struct vbi_socket *socket, void *service)
{
    static const struct vbi_socket_calls caller_calls = {.message = on_caller_message,
                                                         .failed = on_caller_failed};
    struct vbi_agent *agent = agent_of(socket);
    if (vbi_socket_is_local(socket) && vbi_socket_check_user(socket) < 0) {
        vbi_socket_send(
            socket, &(struct vbi_message){.type = VBI_MSG_REJECT, .text = "it is another user's"},
            0);
        vbi_socket_close(socket);
        return;
    }
    /* A real client sends at once, so in a flood the oldest socket is not one. */
    if (agent->callers.count >=
        VBI_CLAMP(vbi_descriptor_limit() / DESCRIPTOR_SHARE, 2, CALLERS_MAX))
        close_caller(VBI_FIRST(&agent->callers.sockets, struct vbi_socket, node));
    socket->calls = &caller_calls;
    socket->owner = service;
    socket->timer.fire = on_caller_silent;
    vbi_timer_set(&agent->loop, &socket->timer, vbi_now() + agent->timeout_ns);
    vbi_append(&agent->callers.sockets, &socket->node);
    agent->callers.count++;
}

void vbi_callers_close(struct vbi_agent *agent, const struct vbi_service *service)
{
    VBI_EACH_SAFE (caller, &agent->callers.sockets, struct vbi_socket, node) {
        if (!service || caller->owner == service)
            close_caller(caller);
    }
}
