#include "connect/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#define ACCEPT_PAUSE_NS (50 * VBI_MS)
enum {
    HEAD_BYTES = 2,
    ACCEPTS_AT_ONCE = 16
};

socklen_t vbi_sockaddr_len(const union vbi_sockaddr *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

void vbi_sockaddr_set_port(union vbi_sockaddr *address, uint16_t port)
{
    address->v4.sin_port = htons(port); /* Both families keep it in the same place. */
}

static int set_flag(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof value);
}

static void fail_errno(struct vbi_socket *socket, int err)
{
    char text[VBI_TEXT_MAX];
    vbi_sockaddr_text(&socket->peer.any, text);
    bool hung_up = socket->is_connected && (!err || err == ECONNRESET || err == EPIPE);
    socket->calls->failed(socket, hung_up ? vbi_fail(VB_ECLOSED, "closed", "%s hung up", text)
                                          : vbi_fail_errno(err, "TCP to %s", text));
}

static void finish_connecting(struct vbi_socket *socket)
{
    int err = 0;
    union vbi_sockaddr peer;
    getsockopt(socket->watch.fd, SOL_SOCKET, SO_ERROR, &err, &(socklen_t){sizeof err});
    if (!err && getpeername(socket->watch.fd, &peer.any, &(socklen_t){sizeof peer}))
        return; /* not yet */
    int rc = err ? 0 : vbi_watch(&socket->agent->loop, &socket->watch, EPOLLIN);
    socket->is_connected = !err;
    if (err)
        fail_errno(socket, err);
    else if (rc < 0)
        socket->calls->failed(socket, rc);
    else
        socket->calls->connected(socket);
}

/* Read up to byte @until of the frame. False if there is no more for now, or the socket has gone.
 */
static bool fill(struct vbi_socket *socket, uint8_t *to, size_t until)
{
    ssize_t got = recv(socket->watch.fd, to, until - socket->filled, 0);
    if (got > 0)
        return (socket->filled += (size_t)got) == until;
    if (!got || (errno != EAGAIN && errno != EINTR))
        fail_errno(socket, got ? errno : 0);
    return false;
}

/* One message for each call: its handler may well close the socket. */
static void read_message(struct vbi_socket *socket)
{
    if (socket->filled < HEAD_BYTES && !fill(socket, socket->head + socket->filled, HEAD_BYTES))
        return;
    size_t len = socket->head[0] | (size_t)socket->head[1] << 8;
    if (!len || len > VBI_MESSAGE_MAX) {
        socket->calls->failed(socket, vbi_read_magic(&(struct vbi_reader){.bad = true}));
        return;
    }
    if (!socket->body && !(socket->body = malloc(len))) {
        socket->calls->failed(socket, vbi_no_memory());
        return;
    }
    if (!fill(socket, socket->body + socket->filled - HEAD_BYTES, HEAD_BYTES + len))
        return;
    uint8_t *body = socket->body;
    socket->body = NULL;
    socket->filled = 0;
    struct vbi_message message;
    int rc = vbi_message_read(body, len, &message);
    if (rc < 0)
        socket->calls->failed(socket, rc);
    else
        socket->calls->message(socket, &message);
    free(body);
}

static void on_ready(struct vbi_watch *watch)
{
    struct vbi_socket *socket = VBI_OWNER(watch, struct vbi_socket, watch);
    if (socket->is_connected)
        read_message(socket);
    else
        finish_connecting(socket);
}

/* Takes over @fd. */
static int wrap(struct vbi_agent *agent, int fd, const union vbi_sockaddr *peer, bool is_connected,
                struct vbi_socket **out)
{
    struct vbi_socket *socket = malloc(sizeof *socket);
    if (!socket) {
        close(fd);
        return vbi_no_memory();
    }
    *socket = (struct vbi_socket){
        .agent = agent, .peer = *peer, .is_connected = is_connected, .watch = {fd, on_ready}};
    set_flag(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    int rc = vbi_watch(&agent->loop, &socket->watch, is_connected ? EPOLLIN : EPOLLOUT);
    if (rc < 0)
        vbi_socket_close(socket);
    else
        *out = socket;
    return rc;
}

int vbi_socket_connect(struct vbi_agent *agent, const union vbi_sockaddr *address,
                       const struct vbi_socket_calls *calls, void *owner, struct vbi_socket **out)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, &address->any, vbi_sockaddr_len(address)) && errno != EINPROGRESS)) {
        char text[VBI_TEXT_MAX];
        int err = errno;
        if (fd >= 0)
            close(fd);
        return vbi_fail_errno(err, "TCP to %s", vbi_sockaddr_text(&address->any, text));
    }
    int rc = wrap(agent, fd, address, false, out);
    if (rc == 0) {
        (*out)->calls = calls;
        (*out)->owner = owner;
    }
    return rc;
}

void vbi_socket_send(struct vbi_socket *socket, const struct vbi_message *message)
{
    uint8_t frame[HEAD_BYTES + VBI_MESSAGE_MAX];
    size_t len = vbi_message_write(message, 0, frame + HEAD_BYTES);
    frame[0] = (uint8_t)len;
    frame[1] = (uint8_t)(len >> 8);
    if (socket->is_connected && send(socket->watch.fd, frame, HEAD_BYTES + len, MSG_NOSIGNAL) !=
                                    (ssize_t)(HEAD_BYTES + len))
        shutdown(socket->watch.fd, SHUT_RDWR);
}

void vbi_socket_close(struct vbi_socket *socket)
{
    if (!socket)
        return;
    vbi_unlist(&socket->node);
    vbi_timer_cancel(&socket->agent->loop, &socket->timer);
    vbi_unwatch(&socket->agent->loop, &socket->watch);
    close(socket->watch.fd);
    free(socket->body);
    free(socket);
}

static void resume_accepting(struct vbi_timer *timer)
{
    struct vbi_tcp_listener *listener = VBI_OWNER(timer, struct vbi_tcp_listener, pause);
    if (vbi_watch(&listener->agent->loop, &listener->watch, EPOLLIN) < 0)
        vbi_timer_set(&listener->agent->loop, timer, vbi_now() + ACCEPT_PAUSE_NS);
}

static void on_callers(struct vbi_watch *watch)
{
    struct vbi_tcp_listener *listener = VBI_OWNER(watch, struct vbi_tcp_listener, watch);
    struct vbi_agent *agent = listener->agent;
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        union vbi_sockaddr peer;
        struct vbi_socket *socket;
        int fd =
            accept4(watch->fd, &peer.any, &(socklen_t){sizeof peer}, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
            /* Out of descriptors or memory: the caller would be reported again without end. */
            listener->shortage = i ? 0 : errno; /* After the first, there may be no caller. */
            vbi_unwatch(&agent->loop, watch);
            vbi_timer_set(&agent->loop, &listener->pause, vbi_now() + ACCEPT_PAUSE_NS);
        }
        if (fd < 0)
            return;
        listener->shortage = 0;
        if (wrap(agent, fd, &peer, true, &socket) == 0)
            listener->accepted(socket, listener->owner);
    }
}

static int fail_to_listen(int err, const union vbi_sockaddr *address, uint16_t port)
{
    char text[VBI_TEXT_MAX];
    vbi_sockaddr_text(&address->any, text);
    if (err == EADDRINUSE)
        return vbi_fail(VB_EBUSY, "address-in-use",
                        "cannot listen at %s: another socket has TCP port %u; choose another, or 0 "
                        "for any free one",
                        text, port);
    if (err == EADDRNOTAVAIL)
        return vbi_fail(
            VB_EINVAL, "target",
            "cannot listen at %s, which is not an address of this host; use \":%u\" for "
            "all of them",
            text, port);
    return vbi_fail_errno(err, "cannot listen at %s", text);
}

int vbi_tcp_listen_fd(const union vbi_sockaddr *wanted, uint16_t *port, bool shares_port)
{
    enum {
        TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC
    };
    union vbi_sockaddr address =
        wanted ? *wanted : (union vbi_sockaddr){.v6.sin6_family = AF_INET6};
    int fd = socket(address.any.sa_family, TYPE, 0);
    if (fd < 0 && errno == EAFNOSUPPORT && !wanted)
        fd = socket(address.any.sa_family = AF_INET, TYPE, 0);
    vbi_sockaddr_set_port(&address, *port);
    if (fd < 0)
        return fail_to_listen(errno, &address, *port);
    if (address.any.sa_family == AF_INET6)
        set_flag(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    set_flag(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_flag(fd, SOL_SOCKET, SO_REUSEPORT, shares_port);
    if (bind(fd, &address.any, vbi_sockaddr_len(&address)) || listen(fd, SOMAXCONN) ||
        getsockname(fd, &address.any, &(socklen_t){sizeof address})) {
        int rc = fail_to_listen(errno, &address, *port);
        close(fd);
        return rc;
    }
    *port = ntohs(address.v4.sin_port);
    return fd;
}

int vbi_tcp_listen(struct vbi_agent *agent, const union vbi_sockaddr *address, uint16_t port,
                   bool shares_port, struct vbi_tcp_listener **out)
{
    int fd = vbi_tcp_listen_fd(address, &port, shares_port);
    if (fd < 0)
        return fd;
    struct vbi_tcp_listener *listener = malloc(sizeof *listener);
    if (!listener) {
        close(fd);
        return vbi_no_memory();
    }
    *listener = (struct vbi_tcp_listener){
        .agent = agent, .port = port, .watch = {fd, on_callers}, .pause.fire = resume_accepting};
    int rc = vbi_watch(&agent->loop, &listener->watch, EPOLLIN);
    if (rc < 0)
        vbi_tcp_listener_close(listener);
    else
        *out = listener;
    return rc;
}

void vbi_tcp_listener_close(struct vbi_tcp_listener *listener)
{
    if (!listener)
        return;
    vbi_timer_cancel(&listener->agent->loop, &listener->pause);
    vbi_unwatch(&listener->agent->loop, &listener->watch);
    close(listener->watch.fd);
    free(listener);
}
