/*
 * oob: the request and the reply travel over TCP, by any IP path. With X queues it is called xoob.
 *
 * The socket then stays open, since its closing is the quickest news of the peer's death.
 */
#include "connect/session.h"
#include "connect/socket.h"

#include <sys/resource.h>

static int connect_next(struct vbi_wireup *rail);

static void on_connected(struct vbi_socket *socket)
{
    struct vbi_wireup *rail = socket->owner;
    rail->session->door_is_silent = false;
    vbi_wireup_feed(rail, VBI_IN_PIPE_UP);
}

static void close_socket(struct vbi_wireup *rail)
{
    vbi_socket_close(rail->socket);
    rail->socket = NULL;
}

static void on_message(struct vbi_socket *socket, const struct vbi_message *message)
{
    struct vbi_wireup *rail = socket->owner;
    if (message->type == VBI_MSG_REPLY && rail->state == VBI_REQUESTED)
        rail->session->door = socket->peer;
    if (message->type == VBI_MSG_HANG_UP)
        close_socket(rail);
    else
        vbi_wireup_dispatch(rail->agent, rail, message);
}

/* Other addresses may lead to other hosts, but one that has worked proves the process gone. */
static bool proves_death(const struct vbi_wireup *rail, int code)
{
    return code == VB_EREFUSED && rail->doors_tried == 1 && rail->session->door.any.sa_family;
}

static void on_failed(struct vbi_socket *socket, int code)
{
    struct vbi_wireup *rail = socket->owner;
    close_socket(rail);
    if (rail->state == VBI_DIALING && rail->doors_tried == 1)
        rail->session->door_is_silent = false;
    if (rail->state == VBI_DIALING && !proves_death(rail, code)) {
        code = connect_next(rail);
        if (code != VB_EAGAIN)
            vbi_wireup_fail(rail, code, rail->reason);
    } else if (rail->state == VBI_DIALING) {
        vbi_wireup_fail(rail, code, VBI_WHY_GONE);
    } else if (rail->was_connected && code == VB_ECLOSED) {
        vbi_session_hear_hang_up(rail, rail->agent->timeout_ns / 100);
    } else if (!rail->was_connected) { /* Else the RDMA path may well outlive the TCP one. */
        bool may_be_crowded = code == VB_ECLOSED && rail->state == VBI_REQUESTED;
        vbi_wireup_fail(rail, code, may_be_crowded ? VBI_WHY_BUSY : VBI_WHY_DECLINED);
    }
}

static const struct vbi_socket_calls calls = {on_connected, on_message, on_failed};

void vbi_oob_adopt(struct vbi_wireup *rail, struct vbi_socket *socket)
{
    vbi_unlist(&socket->node);
    vbi_timer_cancel(&rail->agent->loop, &socket->timer);
    socket->calls = &calls;
    socket->owner = rail;
    rail->socket = socket;
}

/* The peer's doors: loopback if it seems to be on this host, then the addresses in its profile. */
static bool door_at(const struct vbi_session *session, unsigned index, union vbi_sockaddr *door)
{
    static const uint8_t loopback[16] = {[10] = 0xff, 0xff, 127, 0, 0, 1};
    const struct vbi_profile *peer = session->peer;
    const struct vbi_profile_address *address = index ? &peer->addresses[index - 1] : NULL;
    if (address ? !address->is_ip || address->lacks_tcp || vbi_ip_is_link_local(address->ip)
                : strcmp(peer->host, session->agent->host->name) != 0)
        return false;
    vbi_ip_to_sockaddr(address ? address->ip : loopback, 0, door);
    return true;
}

/* First the door that has worked. The others take turns across attempts, as one may be silent. */
static bool next_door(struct vbi_wireup *rail, union vbi_sockaddr *door)
{
    struct vbi_session *session = rail->session;
    unsigned count = session->peer->address_count + 1u;
    if (rail->doors_tried++ == 0 && session->door.any.sa_family && !session->door_is_silent) {
        *door = session->door;
        session->door_is_silent = true; /* until it answers */
        return true;
    }
    for (rail->doors_tried = VBI_MAX(rail->doors_tried, 2); rail->doors_tried < count + 2;
         rail->doors_tried++)
        if (door_at(session, session->next_door++ % count, door))
            return true;
    return false;
}

/* VB_EAGAIN while a connection is under way. */
static int connect_next(struct vbi_wireup *rail)
{
    int rc = rail->doors_tried ? vbi_fail(VB_EUNREACH, "no-route", "%s", vb_error())
                               : vbi_fail(VB_EUNREACH, "no-route", "the peer has no IP address");
    for (union vbi_sockaddr door; next_door(rail, &door);) {
        vbi_sockaddr_set_port(&door, rail->session->peer->tcp_port);
        rc = vbi_socket_connect(rail->agent, &door, &calls, rail, &rail->socket);
        if (rc == 0)
            return VB_EAGAIN;
        if (proves_death(rail, rc)) {
            rail->reason = VBI_WHY_GONE;
            break;
        }
    }
    return rc;
}

static int dial(struct vbi_wireup *rail)
{
    struct vbi_session *session = rail->session;
    if (!session->greeted)
        return connect_next(rail);
    vbi_oob_adopt(rail, session->greeted);
    session->greeted = NULL;
    return 0;
}

void vbi_oob_spare_descriptor(struct vbi_wireup *rail)
{
    struct rlimit limit = {0};
    if (!rail->socket || getrlimit(RLIMIT_NOFILE, &limit) ||
        (rail->is_main && (rlim_t)rail->socket->watch.fd < limit.rlim_cur / 2))
        return;
    vbi_wireup_send(rail, &(struct vbi_message){.type = VBI_MSG_HANG_UP});
    close_socket(rail);
}

const struct vbi_method vbi_oob = {"oob", dial, NULL};
