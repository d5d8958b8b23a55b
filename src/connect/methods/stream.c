#include "connect/methods/stream.h"

#include "connect/wireup_steps.h"

void vbi_stream_adopt(struct vbi_wireup *wireup, struct vbi_socket *socket)
{
    vbi_unlist(&socket->node);
    vbi_timer_cancel(&wireup->agent->loop, &socket->timer);
    socket->calls = wireup->method->socket_calls;
    socket->owner = wireup;
    wireup->socket = socket;
}

void vbi_stream_close(struct vbi_wireup *wireup)
{
    vbi_socket_close(wireup->socket);
    wireup->socket = NULL;
}

void vbi_stream_on_connected(struct vbi_socket *socket)
{
    struct vbi_wireup *wireup = socket->owner;
    wireup->absence = VBI_NOT_ABSENT;
    vbi_wireup_feed(wireup, VBI_IN_CHANNEL_UP);
}

void vbi_stream_fail(struct vbi_wireup *wireup, int code, int64_t grace_ns)
{
    if (wireup->was_connected && code == VB_ECLOSED) {
        vbi_wireup_on_hang_up(wireup, grace_ns);
    } else if (wireup->was_connected) {
        vbi_wireup_fail(wireup, code, VBI_WHY_SILENT);
    } else {
        if (wireup->state == VBI_REQUESTED)
            wireup->absence = VBI_MAYBE_ABSENT;
        /* Under oob a later hang-up leaves other methods to try, but these have only their own. */
        bool may_be_crowded = wireup->state == VBI_REQUESTED || !vbi_wireup_is_rdma(wireup);
        vbi_wireup_fail(wireup, code,
                        code == VB_ECLOSED && may_be_crowded ? VBI_WHY_BUSY : VBI_WHY_DECLINED);
    }
}

bool vbi_stream_is_direct(const struct vbi_session *session)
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

/* The port that was dialled there may be a forwarder's. */
union vbi_sockaddr vbi_stream_known_address(const struct vbi_wireup *wireup)
{
    struct vbi_listen_ports ports = wireup->session->peer->tcp;
    union vbi_sockaddr address = wireup->session->tcp.address;
    if (wireup->dials_spare || !ports.spare)
        vbi_sockaddr_set_port(&address, wireup->dials_spare ? ports.spare : ports.open);
    return address;
}

void vbi_stream_learn_address(struct vbi_wireup *wireup, const struct vbi_message *message)
{
    struct vbi_session *session = wireup->session;
    if (message->type != VBI_MSG_REPLY || wireup->state != VBI_REQUESTED ||
        wireup->addresses_tried <= 1)
        return;
    session->tcp.address = wireup->socket->peer;
    vbi_sockaddr_set_port(&session->tcp.address, session->peer->tcp.open);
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
 * A refusal shows that the port has closed only at an address where the peer itself has answered.
 * Even then it may be a firewall's, if a socket to the peer is still open.
 */
bool vbi_stream_judge_refusal(struct vbi_wireup *wireup, int code)
{
    if (code != VB_EREFUSED)
        return true;
    wireup->absence = VBI_MAYBE_ABSENT;
    if (wireup->addresses_tried != 1 || !vbi_stream_is_direct(wireup->session))
        return true;
    wireup->absence = VBI_ABSENT;
    if (!has_open_socket(wireup->session))
        wireup->reason = VBI_WHY_GONE;
    return false;
}
