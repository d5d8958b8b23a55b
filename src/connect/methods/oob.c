/*
 * oob: the request and the reply travel over TCP, by any IP path. With X queues it is called xoob.
 *
 * The socket then stays open, since its closing is the quickest news of the peer's death.
 */
#include "connect/methods/methods.h"
#include "connect/methods/path_lookup.h"
#include "connect/wireup_steps.h"

enum {
    CALLERS_MAX = 1024,
    DESCRIPTOR_SHARE = 4
};

static int connect_next(struct vbi_wireup *wireup);

static void on_connected(struct vbi_socket *socket)
{
    struct vbi_wireup *wireup = socket->owner;

    wireup->absence = VBI_NOT_ABSENT;
    vbi_wireup_feed(wireup, VBI_IN_CHANNEL_UP);
}

static void close_socket(struct vbi_wireup *wireup)
{
    vbi_socket_close(wireup->socket);
    wireup->socket = NULL;
}

static void on_message(struct vbi_socket *socket, const struct vbi_message *message)
{
    struct vbi_wireup *wireup = socket->owner;
    struct vbi_session *session = wireup->session;
    if (message->type == VBI_MSG_REPLY && wireup->state == VBI_REQUESTED &&
        wireup->addresses_tried > 1) {
        session->tcp.address = socket->peer;
        vbi_sockaddr_set_port(&session->tcp.address, session->peer->tcp.open);
    }
    if (message->type == VBI_MSG_HANG_UP)
        close_socket(wireup);
    else
        vbi_wireup_dispatch(wireup, message);
}

/* Whether TCP last reached the peer itself, and not a forwarder that may come and go. */
static bool is_direct(const struct vbi_session *session)
{
    const struct vbi_profile *peer = session->peer;
    const union vbi_sockaddr *address = &session->tcp.address;
    if (!address->any.sa_family ||
        (peer->tcp.spare && ntohs(address->v4.sin_port) != peer->tcp.open))
        return false;
    const uint8_t *ip = VBI_IP(&address->any);
    for (unsigned i = 0; i < peer->address_count; i++)
        if (!memcmp(peer->addresses[i].ip, ip, 16))
            return true;
    return !strcmp(peer->host, session->agent->host->name);
}

static bool has_open_socket(const struct vbi_session *session)
{
    VBI_EACH (wireup, &session->wireups, struct vbi_wireup, session_node) {
        if (wireup->was_connected && wireup->socket)
            return true;
    }
    return false;
}

/*
 * Judge a failure to connect, and return whether the peer's other addresses are worth a try. A
 * refusal shows that the port has closed only at an address where the peer itself has answered.
 * Even then it may be a firewall's, if a socket to the peer is still open.
 */
static bool judge_refusal(struct vbi_wireup *wireup, int code)
{
    if (code != VB_EREFUSED)
        return true;
    wireup->absence = VBI_MAYBE_ABSENT;
    if (wireup->addresses_tried != 1 || !is_direct(wireup->session))
        return true;
    wireup->absence = VBI_ABSENT;
    if (!has_open_socket(wireup->session))
        wireup->reason = VBI_WHY_GONE;
    return false;
}

static void on_failed(struct vbi_socket *socket, int code)
{
    struct vbi_wireup *wireup = socket->owner;
    close_socket(wireup);

    if (wireup->state == VBI_DIALING) {
        if (!judge_refusal(wireup, code) || (code = connect_next(wireup)) != VB_EAGAIN)
            vbi_wireup_fail(wireup, code, wireup->reason);
    } else if (wireup->was_connected && code == VB_ECLOSED) {
        vbi_wireup_on_hang_up(wireup, wireup->agent->timeout_ns / 100);
    } else if (!wireup->was_connected) { /* Else the RDMA path may well outlive the TCP one. */
        if (wireup->state == VBI_REQUESTED)
            wireup->absence = VBI_MAYBE_ABSENT;
        bool may_be_crowded = code == VB_ECLOSED && wireup->state == VBI_REQUESTED;
        vbi_wireup_fail(wireup, code, may_be_crowded ? VBI_WHY_BUSY : VBI_WHY_DECLINED);
    }
}

static const struct vbi_socket_calls calls = {on_connected, on_message, on_failed, NULL};

static void adopt(struct vbi_wireup *wireup, struct vbi_socket *socket)
{
    vbi_unlist(&socket->node);
    vbi_timer_cancel(&wireup->agent->loop, &socket->timer);
    socket->calls = &calls;
    socket->owner = wireup;
    wireup->socket = socket;
}

/* The peer's addresses: loopback if it seems to be on this host, then those in its profile. */
static bool address_at(const struct vbi_session *session, unsigned index, union vbi_sockaddr *to)
{

    const struct vbi_profile *peer = session->peer;
    const struct vbi_profile_address *address = index ? &peer->addresses[index - 1] : NULL;
    if (address ? !(address->flags & VBI_IS_IP) || address->flags & VBI_LACKS_TCP ||
                      vbi_ip_is_link_local(address->ip)
                : strcmp(peer->host, session->agent->host->name) != 0)
        return false;
    vbi_ip_to_sockaddr(address ? address->ip : vbi_loopback_v4, 0, to);
    return true;
}

/* If TCP went by the rail that has been lost, the first try goes by the rail of @wireup instead. */
static bool turn_to_own_rail(const struct vbi_wireup *wireup)
{
    struct vbi_session *session = wireup->session;
    const uint8_t *known = VBI_IP(&session->tcp.address.any), *ip = wireup->route.to_ip;
    if (!session->tcp.may_be_lost || !memcmp(known, ip, 16) ||
        memcmp(known, session->dial.lost_route.to_ip, 16) != 0)
        return false;
    for (unsigned i = 0; i < session->peer->address_count; i++) {
        const struct vbi_profile_address *address = &session->peer->addresses[i];
        if (!memcmp(address->ip, ip, 16) && !(address->flags & VBI_LACKS_TCP)) {
            session->tcp.next = i + 1;
            session->tcp.may_be_lost = false;
            return true;
        }
    }
    return false;
}

/*
 * First the one that has worked, with the port that was dialled there, which may be a forwarder's.
 * If that was silent last time, the others come first, and take turns across attempts.
 */
static bool next_address(struct vbi_wireup *wireup, union vbi_sockaddr *to)
{
    struct vbi_session *session = wireup->session;
    unsigned count = session->peer->address_count + 1u;
    struct vbi_listen_ports ports = session->peer->tcp;
    uint16_t port = wireup->dials_spare ? ports.spare : ports.open;
    if (wireup->addresses_tried++ == 0 && session->tcp.address.any.sa_family) {
        bool is_skipped = session->tcp.is_silent || turn_to_own_rail(wireup);
        session->tcp.is_silent = false;
        *to = session->tcp.address;
        if (wireup->dials_spare || !ports.spare)
            vbi_sockaddr_set_port(to, port);
        if (!is_skipped)
            return true;
    }
    for (wireup->addresses_tried = VBI_MAX(wireup->addresses_tried, 2);
         wireup->addresses_tried < count + 2; wireup->addresses_tried++) {
        if (address_at(session, session->tcp.next++ % count, to)) {
            vbi_sockaddr_set_port(to, port);
            return true;
        }
    }
    return false;
}

/* VB_EAGAIN while a connection is under way. */
static int connect_next(struct vbi_wireup *wireup)
{
    int rc = wireup->addresses_tried
                 ? vbi_fail(VB_EUNREACH, "no-route", "%s", vb_error())
                 : vbi_fail(VB_EUNREACH, "no-route", "the peer has no IP address");
    for (union vbi_sockaddr to; next_address(wireup, &to);) {
        rc = vbi_socket_connect(&wireup->agent->loop, &to, &wireup->socket);
        if (rc == 0) {
            adopt(wireup, wireup->socket);
            return VB_EAGAIN;
        }
        if (!judge_refusal(wireup, rc))
            break;
    }
    return rc;
}

static int open_socket(struct vbi_wireup *wireup)
{
    struct vbi_session *session = wireup->session;
    if (!session->tcp.socket)
        return connect_next(wireup);
    adopt(wireup, session->tcp.socket);
    session->tcp.socket = NULL;
    return 0;
}

/*
 * The socket only speeds up noticing a dead peer, so close it when descriptors are short. A
 * forwarder may close it while the peer lives.
 */
static void spare_descriptor(struct vbi_wireup *wireup)
{

    bool is_forwarded = wireup->is_dialler && !is_direct(wireup->session);
    if (!wireup->socket || (wireup->is_main && !is_forwarded &&
                            (uint64_t)wireup->socket->watch.fd < vbi_descriptor_limit() / 2))
        return;
    vbi_wireup_send(wireup, &(struct vbi_message){.type = VBI_MSG_HANG_UP});
    close_socket(wireup);
}

static int dial(struct vbi_wireup *wireup)
{
    return vbi_path_look_up(wireup, open_socket);
}

const struct vbi_method vbi_oob = {VBI_OOB, dial, .settle = spare_descriptor};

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

static void on_caller_message(struct vbi_socket *socket, const struct vbi_message *message)
{
    struct vbi_agent *agent = agent_of(socket);
    struct vbi_service *service = socket->owner;
    if (message->type == VBI_MSG_HELLO && service) {
        uint8_t bytes[VBI_PROFILE_MAX];
        struct vbi_terms terms = service->terms;
        union vbi_sockaddr local;
        if (getsockname(socket->watch.fd, &local.any, &(socklen_t){sizeof local}) == 0)
            vbi_ip_from_sockaddr(&local.any, terms.dialled);
        size_t len = agent->events->describe(agent, &terms, service->token, false, bytes);
        socket->owner = NULL; /* A second HELLO is refused. */
        vbi_socket_send(socket,
                        &(struct vbi_message){.type = VBI_MSG_PROFILE, .profile = {bytes, len}}, 0);
        return;
    }
    if (message->type != VBI_MSG_REQUEST || message->method != VBI_OOB) {
        close_caller(socket);
        return;
    }
    struct vbi_wireup *wireup;
    if (vbi_wireup_await(agent, message->recipient, &vbi_oob, VBI_IP(&socket->peer.any), &wireup) <
        0) {
        reject_caller(socket, message->recipient ^ 1, VBI_WHY_BUSY);
        return;
    }
    agent->callers.count--;
    adopt(wireup, socket);
    vbi_wireup_dispatch(wireup, message);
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

void vbi_oob_accept(struct vbi_socket *socket, void *service)
{
    static const struct vbi_socket_calls caller_calls = {.message = on_caller_message,
                                                         .failed = on_caller_failed};
    struct vbi_agent *agent = agent_of(socket);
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

void vbi_oob_close_callers(struct vbi_agent *agent, const struct vbi_service *service)
{
    VBI_EACH_SAFE (caller, &agent->callers.sockets, struct vbi_socket, node) {
        if (!service || caller->owner == service)
            close_caller(caller);
    }
}
