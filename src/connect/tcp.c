#include "connect/tcp.h"

#include "base/fork.h"

#include <netinet/tcp.h>
#include <poll.h>

enum {
    HEAD_BYTES = 2
};

static int fail_errno(const struct vbi_socket *socket, int err)
{
    char text[VBI_TEXT_MAX];
    vbi_sockaddr_text(&socket->peer.any, text);
    if (socket->is_connected && (!err || err == ECONNRESET || err == EPIPE))
        return vbi_fail(VB_ECLOSED, "closed", "%s hung up", text);
    return vbi_fail_errno(err, "TCP to %s", text);
}

/* Read up to byte @until of the record. VB_EAGAIN, with no text, if there is no more for now. */
static int fill(struct vbi_socket *socket, uint8_t *to, size_t until)
{
    ssize_t got = recv(socket->watch.fd, to, until - socket->filled, 0);
    if (got > 0)
        return (socket->filled += (size_t)got) == until ? 0 : VB_EAGAIN;
    return got && (errno == EAGAIN || errno == EINTR) ? VB_EAGAIN
                                                      : fail_errno(socket, got ? errno : 0);
}

static int read_record(struct vbi_socket *socket, struct vbi_wire *in)
{
    if (!socket->filled) {
        free(socket->body);
        socket->body = NULL;
    }
    VBI_TRY(socket->filled < HEAD_BYTES ? fill(socket, socket->head + socket->filled, HEAD_BYTES)
                                        : 0);
    size_t len = socket->head[0] | (size_t)socket->head[1] << 8;
    if (!len || len > VBI_MESSAGE_MAX)
        return vbi_negative(vbi_read_magic(&(struct vbi_wire){.bad = true}));
    if (!socket->body && !(socket->body = malloc(len)))
        return vbi_no_memory();
    int rc = fill(socket, socket->body + socket->filled - HEAD_BYTES, HEAD_BYTES + len);
    if (rc == 0)
        socket->filled = 0;
    *in = vbi_reader(socket->body, len);
    return rc;
}

int vbi_socket_await(struct vbi_socket *socket, struct vbi_wire *in, int64_t deadline)
{
    int rc;
    while ((rc = read_record(socket, in)) == VB_EAGAIN)
        if (!vbi_await_fd(socket->watch.fd, POLLIN, deadline))
            return fail_errno(socket, ETIMEDOUT);
    return rc;
}

/* One record for each call: its handler may well close the socket. */
static int deliver_record(struct vbi_socket *socket)
{
    struct vbi_wire in;
    struct vbi_message message;
    VBI_TRY(read_record(socket, &in));
    int rc = 0;
    uint8_t *body = socket->body;
    socket->body = NULL;
    if (socket->calls->record)
        socket->calls->record(socket, in);
    else if ((rc = vbi_message_read(body, (size_t)(in.end - in.at), &message)) == 0)
        socket->calls->message(socket, &message);
    free(body);
    return rc;
}

static int finish_connecting(struct vbi_socket *socket)
{
    int err = 0;
    union vbi_sockaddr peer;
    getsockopt(socket->watch.fd, SOL_SOCKET, SO_ERROR, &err, &(socklen_t){sizeof err});
    if (err)
        return fail_errno(socket, err);
    if (getpeername(socket->watch.fd, &peer.any, &(socklen_t){sizeof peer}))
        return VB_EAGAIN;
    socket->is_connected = true;
    VBI_TRY(vbi_watch(socket->loop, &socket->watch, EPOLLIN));
    socket->calls->connected(socket);
    return 0;
}

static void on_ready(struct vbi_watch *watch)
{
    struct vbi_socket *socket = VBI_OWNER(watch, struct vbi_socket, watch);
    int rc = socket->is_connected ? deliver_record(socket) : finish_connecting(socket);
    if (rc < 0 && rc != VB_EAGAIN)
        socket->calls->failed(socket, rc);
}

int vbi_socket_wrap(struct vbi_loop *loop, int fd, const union vbi_sockaddr *peer,
                    bool is_connected, struct vbi_socket **out)
{
    struct vbi_socket *socket = malloc(sizeof *socket);
    if (!socket) {
        vbi_fd_close(fd);
        return vbi_no_memory();
    }
    *socket = (struct vbi_socket){
        .loop = loop, .peer = *peer, .is_connected = is_connected, .watch = {fd, on_ready}};
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int rc = loop ? vbi_watch(loop, &socket->watch, is_connected ? EPOLLIN : EPOLLOUT) : 0;
    if (rc < 0)
        vbi_socket_close(socket);
    else
        *out = socket;
    return rc;
}

int vbi_socket_connect(struct vbi_loop *loop, const union vbi_sockaddr *address,
                       struct vbi_socket **out)
{
    int fd =
        VBI_FD_OPEN(socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd >= 0 && (!connect(fd, &address->any, vbi_sockaddr_len(address)) || errno == EINPROGRESS))
        return vbi_socket_wrap(loop, fd, address, false, out);
    int rc = fail_errno(&(struct vbi_socket){.peer = *address}, errno);
    vbi_fd_close(fd);
    return rc;
}

int vbi_socket_write(struct vbi_socket *socket, const void *bytes, size_t len, int64_t deadline)
{
    uint8_t record[HEAD_BYTES + VBI_MESSAGE_MAX];
    struct vbi_wire out = vbi_writer(record, sizeof record);
    vbi_put_blob(&out, bytes, len);
    for (const uint8_t *at = record; at < out.at;) {
        ssize_t sent = send(socket->watch.fd, at, (size_t)(out.at - at), MSG_NOSIGNAL);
        int err = sent >= 0                                           ? 0
                  : errno != EAGAIN                                   ? errno
                  : vbi_await_fd(socket->watch.fd, POLLOUT, deadline) ? 0
                                                                      : ETIMEDOUT;
        if (err) {
            shutdown(socket->watch.fd, SHUT_RDWR);
            return fail_errno(socket, err);
        }
        at += VBI_MAX(sent, 0);
    }
    socket->is_connected = true;
    return 0;
}

int vbi_socket_send(struct vbi_socket *socket, const struct vbi_message *message, int64_t deadline)
{
    uint8_t bytes[VBI_MESSAGE_MAX];
    return vbi_socket_write(socket, bytes, vbi_message_write(message, 0, bytes), deadline);
}

void vbi_socket_detach(struct vbi_socket *socket)
{
    vbi_unlist(&socket->node);
    if (!socket->loop)
        return;
    vbi_timer_cancel(socket->loop, &socket->timer);
    vbi_unwatch(socket->loop, &socket->watch);
    socket->loop = NULL;
}

void vbi_socket_close(struct vbi_socket *socket)
{
    if (!socket)
        return;
    vbi_socket_detach(socket);
    vbi_fd_close(socket->watch.fd);
    free(socket->body);
    free(socket);
}
