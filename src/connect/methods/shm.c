/*
 * shm: the handshake, keep-alives and BYE travel over a Unix socket with an abstract name. The
 * request and the reply each bring the descriptors of their sender's link.
 *
 * Only a process in the same network namespace of the same kernel can connect there. Anyone can see
 * the name, and take it once it is free, so each end checks the other's user before it says a word.
 */
#include "transport/shm/shm.h"
#include "connect/choice.h"
#include "connect/described_rail.h"
#include "connect/methods/methods.h"
#include "connect/methods/stream.h"
#include "connect/wireup_steps.h"

enum {
    GRACE_SHARE = 100 /* of the timeout. A peer that lives keeps the socket until it has another. */
};

_Static_assert((int)VBI_SHM_DESCRIPTORS == VBI_MESSAGE_FDS, "a message has room for them");

static void on_message(struct vbi_socket *socket, const struct vbi_message *message)
{
    struct vbi_wireup *wireup = socket->owner;
    /* An acceptor that takes us for another user has not read the name in our request. */
    if (message->type == VBI_MSG_REJECT && !message->recipient)
        vbi_wireup_fail(wireup,
                        vbi_fail(VB_EUNREACH, "unreachable", "the peer says: %s", message->text),
                        VBI_WHY_DECLINED);
    else
        vbi_wireup_dispatch(wireup, message);
}

static void on_failed(struct vbi_socket *socket, int code)
{
    struct vbi_wireup *wireup = socket->owner;
    vbi_stream_close(wireup);
    vbi_stream_fail(wireup, code, wireup->agent->timeout_ns / GRACE_SHARE);
}

/* Each connection keeps a socket, so where RDMA will do, half of the descriptors stay free. */
static int spare_descriptors(const struct vbi_wireup *wireup, unsigned peer_transports)
{
    const struct vbi_session *session = wireup->session;
    if ((session && !vbi_choice_is_open(session)) ||
        !vbi_choice_has_rdma(wireup->agent, peer_transports) ||
        (uint64_t)wireup->socket->watch.fd < vbi_descriptor_limit() / 2)
        return 0;
    return vbi_fail(VB_ELIMIT, "descriptors",
                    "half of the %" PRIu64 " descriptors are in use; raise `ulimit -n`",
                    vbi_descriptor_limit());
}

static int dial(struct vbi_wireup *wireup)
{
    struct vbi_session *session = wireup->session;
    struct vbi_socket *socket;
    int rc = vbi_socket_connect_local(&wireup->agent->loop, session->peer->shm_name, &socket);
    if (rc == VB_EBUSY)
        wireup->reason = VBI_WHY_BUSY;
    else if ((rc == VB_EREFUSED || rc == VB_EACCESS) && session->state == VBI_SESSION_CONNECTED)
        wireup->reason = VBI_WHY_GONE;
    VBI_TRY(rc);
    vbi_stream_adopt(wireup, socket);
    vbi_rail_describe(wireup, &wireup->route.from, &wireup->route.to);
    return spare_descriptors(wireup, session->peer->transports);
}

static void enclose(struct vbi_wireup *wireup, struct vbi_message *message)
{
    vbi_shm_descriptors(wireup->link, message->fds);
    message->fd_count = VBI_SHM_DESCRIPTORS;
}

static int check_enclosed(const struct vbi_wireup *wireup, const struct vbi_message *message)
{
    if (message->lost_fds)
        return vbi_fail_errno(EMFILE, "cannot receive the descriptors of shared memory");
    if (message->fd_count != VBI_SHM_DESCRIPTORS)
        return vbi_fail(VB_EPEER, "protocol", "no shared memory came with the handshake");
    if (wireup->is_dialler)
        return 0;
    if (vbi_choice_needs_card(wireup->agent, message->transports) &&
        (!wireup->session || vbi_choice_is_open(wireup->session)))
        return vbi_fail(VB_ENOTSUP, "device-memory",
                        "it has device memory, which only a card can reach");
    return spare_descriptors(wireup, message->transports);
}

/* The link is made at once, so that a request that waits for the program holds no descriptors. */
static int take_enclosed(struct vbi_wireup *wireup, const struct vbi_message *message)
{
    VBI_TRY(check_enclosed(wireup, message));
    VBI_TRY(vbi_wireup_make_link(wireup, 1));
    return vbi_shm_attach(wireup->link, message->fds, wireup->socket->pid);
}

static const struct vbi_socket_calls calls = {.message = on_message, .failed = on_failed};

const struct vbi_method vbi_by_shm = {.id = VBI_BY_SHM,
                                      .transport = VBI_SHM,
                                      .socket_calls = &calls,
                                      .dial = dial,
                                      .enclose = enclose,
                                      .check_enclosed = check_enclosed,
                                      .take_enclosed = take_enclosed};
