/*
 * oob: the request and the reply travel over TCP, by any IP path. With X queues it is called xoob.
 *
 * The socket then stays open, since its closing is the quickest news of the peer's death.
 */
#include "connect/methods/methods.h"
#include "connect/methods/path_lookup.h"
#include "connect/methods/stream.h"
#include "connect/wireup_steps.h"

static int connect_next(struct vbi_wireup *wireup);

static void on_message(struct vbi_socket *socket, const struct vbi_message *message)
{
    struct vbi_wireup *wireup = socket->owner;
    vbi_stream_learn_address(wireup, message);
    if (message->type == VBI_MSG_HANG_UP)
        vbi_stream_close(wireup);
    else
        vbi_wireup_dispatch(wireup, message);
}

static void on_failed(struct vbi_socket *socket, int code)
{
    struct vbi_wireup *wireup = socket->owner;
    vbi_stream_close(wireup);
    if (wireup->state == VBI_DIALING) {
        if (!vbi_stream_judge_refusal(wireup, code) || (code = connect_next(wireup)) != VB_EAGAIN)
            vbi_wireup_fail(wireup, code, wireup->reason);
    } else if (!wireup->was_connected || code == VB_ECLOSED) {
        /* Else the RDMA path may well outlive the TCP one. */
        vbi_stream_fail(wireup, code, wireup->agent->timeout_ns / 100);
    }
}

/* The peer's addresses: loopback if it seems to be on this host, then those in its profile. */
static bool address_at(const struct vbi_session *session, unsigned index, union vbi_sockaddr *to)
{

    const struct vbi_profile *peer = session->peer;
    const struct vbi_profile_address *address = index ? &peer->addresses[index - 1] : NULL;
    if (address ? !vbi_profile_address_takes_tcp(address)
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
 * First the one that has worked. If that was silent last time, the others come first, and take
 * turns across attempts.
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
        *to = vbi_stream_known_address(wireup);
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
            vbi_stream_adopt(wireup, wireup->socket);
            return VB_EAGAIN;
        }
        if (!vbi_stream_judge_refusal(wireup, rc))
            break;
    }
    return rc;
}

static int open_socket(struct vbi_wireup *wireup)
{
    struct vbi_session *session = wireup->session;
    if (!session->tcp.socket)
        return connect_next(wireup);
    vbi_stream_adopt(wireup, session->tcp.socket);
    session->tcp.socket = NULL;
    return 0;
}

/*
 * The socket only speeds up noticing a dead peer, so close it when descriptors are short. A
 * forwarder may close it while the peer lives.
 */
static void spare_descriptor(struct vbi_wireup *wireup)
{

    bool is_forwarded = wireup->is_dialler && !vbi_stream_is_direct(wireup->session);
    if (!wireup->socket || (wireup->is_main && !is_forwarded &&
                            (uint64_t)wireup->socket->watch.fd < vbi_descriptor_limit() / 2))
        return;
    vbi_wireup_send(wireup, &(struct vbi_message){.type = VBI_MSG_HANG_UP});
    vbi_stream_close(wireup);
}

static int dial(struct vbi_wireup *wireup)
{
    return vbi_path_look_up(wireup, open_socket);
}

static const struct vbi_socket_calls calls = {vbi_stream_on_connected, on_message, on_failed, NULL};

const struct vbi_method vbi_oob = {VBI_OOB, .socket_calls = &calls, .dial = dial,
                                   .settle = spare_descriptor};
