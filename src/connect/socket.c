#include "connect/socket.h"

#include "base/fork.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    HEAD_BYTES = 2
};

socklen_t vbi_sockaddr_len(const union vbi_sockaddr *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

void vbi_sockaddr_set_port(union vbi_sockaddr *address, uint16_t port)
{
    address->v4.sin_port = htons(port); /* Both families keep it in the same place. */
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

int vbi_socket_wrap(struct vbi_agent *agent, int fd, const union vbi_sockaddr *peer,
                    bool is_connected, struct vbi_socket **out)
{
    struct vbi_socket *socket = malloc(sizeof *socket);
    if (!socket) {
        vbi_fd_close(fd);
        return vbi_no_memory();
    }
    *socket = (struct vbi_socket){
        .agent = agent, .peer = *peer, .is_connected = is_connected, .watch = {fd, on_ready}};
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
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
    int fd =
        VBI_FD_OPEN(socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0 || (connect(fd, &address->any, vbi_sockaddr_len(address)) && errno != EINPROGRESS)) {
        char text[VBI_TEXT_MAX];
        int err = errno;
        vbi_fd_close(fd);
        return vbi_fail_errno(err, "TCP to %s", vbi_sockaddr_text(&address->any, text));
    }
    int rc = vbi_socket_wrap(agent, fd, address, false, out);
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
    vbi_fd_close(socket->watch.fd);
    free(socket->body);
    free(socket);
}
