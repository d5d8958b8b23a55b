/*
 * tcp: the handshake, keep-alives and BYE travel over one TCP connection, and the data over another
 * to the same port. The dialler opens both, so they pass a forwarder.
 *
 *   control   REQUEST -->   <-- REPLY                             PROBE -->   ...
 *   data                                 ATTACH -->   <-- ATTACH
 *
 * ATTACH bears the wireup's name, which only its two ends know. All later bytes are the
 * transport's.
 */
#include "transport/tcp/tcp.h"
#include "connect/described_rail.h"
#include "connect/methods/methods.h"
#include "connect/methods/stream.h"
#include "connect/wireup_steps.h"

#define GRACE_NS (500 * VBI_MS)
enum {
    FIRST_DETOUR = 64, /* to the peer's own port; the next comes after twice as many tries */
    DETOUR_SHARE = 20, /* of a step: how long it waits */
    TRIES = 4096
};

/* After a reset the dialler needs a few round trips. A forwarder may be away for longer. */
static int64_t grace_of(const struct vbi_wireup *wireup)
{
    int64_t timeout_ns = wireup->agent->timeout_ns;
    return wireup->is_forwarded ? timeout_ns : VBI_CLAMP(GRACE_NS, timeout_ns / 20, timeout_ns / 2);
}

static void on_message(struct vbi_socket *socket, const struct vbi_message *message)
{
    struct vbi_wireup *wireup = socket->owner;
    vbi_stream_learn_address(wireup, message);
    if (message->type == VBI_MSG_PROBE && !wireup->data.is_attached)
        vbi_wireup_fail(wireup, vbi_fail(VB_EPEER, "protocol", "it has no connection for the data"),
                        VBI_WHY_DECLINED);
    else
        vbi_wireup_dispatch(wireup, message);
}

static void on_failed(struct vbi_socket *socket, int code)
{
    struct vbi_wireup *wireup = socket->owner;
    vbi_stream_close(wireup);
    if (wireup->state != VBI_DIALING) {
        vbi_stream_fail(wireup, code, grace_of(wireup));
        return;
    }
    vbi_stream_judge_refusal(wireup, code);
    vbi_wireup_fail(wireup, code, wireup->reason);
}

static int open_control_socket(struct vbi_wireup *wireup)
{
    struct vbi_listen_ports ports = wireup->session->peer->tcp;
    struct vbi_socket *socket;
    union vbi_sockaddr to = vbi_stream_known_address(wireup);
    if (!wireup->route.is_known)
        vbi_ip_to_sockaddr(wireup->route.to_ip, wireup->dials_spare ? ports.spare : ports.open,
                           &to);
    int rc = vbi_socket_connect(&wireup->agent->loop, &to, &socket);
    if (rc < 0) {
        vbi_stream_judge_refusal(wireup, rc);
        return rc;
    }
    vbi_stream_adopt(wireup, socket);
    return VB_EAGAIN;
}

static int dial(struct vbi_wireup *wireup)
{
    struct vbi_session *session = wireup->session;
    vbi_rail_describe(wireup, &(struct vbi_port_name){0}, NULL);
    wireup->addresses_tried = wireup->route.is_known ? 1 : 2;
    wireup->is_forwarded = wireup->route.is_known && !vbi_stream_is_direct(session);
    if (!session->tcp.socket)
        return open_control_socket(wireup);
    vbi_stream_adopt(wireup, session->tcp.socket);
    session->tcp.socket = NULL;
    return 0;
}

static int attach(struct vbi_wireup *wireup, struct vbi_socket *socket)
{
    wireup->data.is_attached = true;
    return vbi_tcp_attach(wireup->link, vbi_socket_unwrap(socket));
}

static void send_attach(struct vbi_socket *socket, const struct vbi_wireup *wireup)
{
    vbi_socket_send(
        socket, &(struct vbi_message){.type = VBI_MSG_ATTACH, .recipient = wireup->name ^ 1}, 0);
}

static void close_data_socket(struct vbi_wireup *wireup)
{
    vbi_socket_close(wireup->data.socket);
    wireup->data.socket = NULL;
}

static int join(struct vbi_wireup *wireup);

static bool is_detour(const struct vbi_wireup *wireup)
{
    unsigned tries = wireup->data.tries;
    return !wireup->data.was_refused && tries >= FIRST_DETOUR && tries < TRIES &&
           !(tries & (tries - 1));
}

static void on_data_connected(struct vbi_socket *socket)
{
    vbi_timer_cancel(socket->loop, &socket->timer); /* The peer may take this one. */
    send_attach(socket, socket->owner);
}

static void on_data_failed(struct vbi_socket *socket, int code)
{
    struct vbi_wireup *wireup = socket->owner;
    close_data_socket(wireup);
    if (wireup->state != VBI_JOINING)
        return;
    if (is_detour(wireup))
        code = VB_ECLOSED;
    /* After a refusal, the listener has closed since it replied, and only its own port is left. */
    bool goes_on = code == VB_ECLOSED ? wireup->data.tries < TRIES
                                      : code == VB_EREFUSED && !wireup->data.was_refused;
    wireup->data.was_refused |= code == VB_EREFUSED;
    if (goes_on)
        code = join(wireup);
    if (code != VB_EAGAIN)
        vbi_wireup_fail(wireup, code, code == VB_ECLOSED ? VBI_WHY_BUSY : VBI_WHY_DECLINED);
}

static void on_detour_silent(struct vbi_timer *timer)
{
    on_data_failed(VBI_OWNER(timer, struct vbi_socket, timer), VB_ETIMEDOUT);
}

static void on_data_message(struct vbi_socket *socket, const struct vbi_message *message)
{
    struct vbi_wireup *wireup = socket->owner;
    if (wireup->state != VBI_JOINING || message->type != VBI_MSG_ATTACH ||
        message->recipient != wireup->name) {
        on_data_failed(socket, vbi_fail(VB_EPEER, "protocol", "the peer did not answer ATTACH"));
        return;
    }
    wireup->data.socket = NULL;
    int rc = attach(wireup, socket);
    if (rc < 0)
        vbi_wireup_fail(wireup, rc, VBI_WHY_DECLINED);
    else
        vbi_wireup_feed(wireup, VBI_IN_JOINED);
}

/*
 * A shared port leads to any of its contexts, and the others hang up. The port that the peer has to
 * itself is tried only now and then, and briefly, since a firewall may hide it. Once the tries are
 * used up, the handshake starts over.
 */
static int join(struct vbi_wireup *wireup)
{
    static const struct vbi_socket_calls calls = {on_data_connected, on_data_message,
                                                  on_data_failed, NULL};
    struct vbi_listen_ports ports = wireup->session->peer->tcp;
    union vbi_sockaddr to = wireup->socket->peer;
    wireup->data.tries++;
    if (wireup->data.was_refused || is_detour(wireup))
        vbi_sockaddr_set_port(&to, ports.spare ? ports.spare : ports.open);
    int rc = vbi_socket_connect(&wireup->agent->loop, &to, &wireup->data.socket);
    if (rc < 0 && is_detour(wireup)) {
        wireup->data.tries++;
        rc = vbi_socket_connect(&wireup->agent->loop, &wireup->socket->peer, &wireup->data.socket);
    }
    VBI_TRY(rc);
    wireup->data.socket->calls = &calls;
    wireup->data.socket->owner = wireup;
    wireup->data.socket->timer.fire = on_detour_silent;
    if (is_detour(wireup))
        vbi_timer_set(&wireup->agent->loop, &wireup->data.socket->timer,
                      vbi_now() + wireup->step_ns / DETOUR_SHARE);
    return VB_EAGAIN;
}

void vbi_tcp_take_data_socket(struct vbi_agent *agent, struct vbi_socket *socket, uint64_t name)
{
    struct vbi_wireup *wireup = vbi_map_get(&agent->wireups.by_name, name);
    if (!wireup || wireup->method != &vbi_by_tcp || wireup->state != VBI_REPLIED ||
        wireup->data.is_attached) {
        vbi_socket_close(socket);
        return;
    }
    send_attach(socket, wireup);
    int rc = attach(wireup, socket);
    if (rc < 0)
        vbi_wireup_fail(wireup, rc, VBI_WHY_DECLINED);
}

static const struct vbi_socket_calls calls = {vbi_stream_on_connected, on_message, on_failed, NULL};

const struct vbi_method vbi_by_tcp = {.id = VBI_BY_TCP,
                                      .transport = VBI_TCP,
                                      .socket_calls = &calls,
                                      .dial = dial,
                                      .join = join,
                                      .release = close_data_socket};
