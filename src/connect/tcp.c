#include "connect/tcp.h"

#include "base/fork.h"
#include "base/interrupt.h"
#include "base/privilege.h"

#include <netinet/tcp.h>
#include <poll.h>

enum {
    HEAD_BYTES = 2
};

union fd_room {
    struct cmsghdr head;
    uint8_t bytes[CMSG_SPACE(VBI_MESSAGE_FDS * sizeof(int))];
};

static int fail_errno(const struct vbi_socket *socket, int err)
{
    bool is_local = vbi_socket_is_local(socket);
    const char *text = is_local ? "the peer" : VBI_ADDRESS_TEXT(&socket->peer.any);
    if (socket->is_connected && (!err || err == ECONNRESET || err == EPIPE))
        return vbi_fail(VB_ECLOSED, "closed", "%s hung up", text);
    return vbi_fail_errno(err, "%s to %s", is_local ? "a Unix socket" : "TCP", text);
}

static void keep_fds(struct vbi_socket *socket, const struct cmsghdr *head)
{
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= head->cmsg_len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, CMSG_DATA(head) + at, sizeof fd);
        vbi_fd_add(fd);
        if (socket->fd_count < VBI_MESSAGE_FDS)
            socket->fds[socket->fd_count++] = fd;
        else
            vbi_fd_close(fd);
    }
}

static ssize_t receive_with_fds(struct vbi_socket *socket, struct iovec part)
{
    union fd_room room;
    struct msghdr header = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &room, .msg_controllen = sizeof room};
    vbi_fork_hold();
    ssize_t got = recvmsg(socket->watch.fd, &header, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *head = got > 0 ? CMSG_FIRSTHDR(&header) : NULL;
    if (head && head->cmsg_level == SOL_SOCKET && head->cmsg_type == SCM_RIGHTS)
        keep_fds(socket, head);
    vbi_fork_release();
    socket->lost_fds |= got > 0 && header.msg_flags & MSG_CTRUNC;
    return got;
}

static void close_fds(const int *fds, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        vbi_fd_close(fds[i]);
}

/* Read up to byte @until of the record. VB_EAGAIN, with no text, if there is no more for now. */
static int fill(struct vbi_socket *socket, uint8_t *to, size_t until)
{
    size_t len = until - socket->filled;
    ssize_t got = vbi_socket_is_local(socket) ? receive_with_fds(socket, (struct iovec){to, len})
                                              : recv(socket->watch.fd, to, len, 0);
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
        if (!vbi_await_fd_interruptibly(socket->watch.fd, POLLIN, deadline))
            return fail_errno(socket, ETIMEDOUT);
    return rc;
}

static int deliver_message(struct vbi_socket *socket, struct vbi_wire in)
{
    struct vbi_message message;
    VBI_TRY(vbi_message_read(in.at, (size_t)(in.end - in.at), &message));
    memcpy(message.fds, socket->fds, sizeof message.fds);
    message.fd_count = socket->fd_count;
    message.lost_fds = socket->lost_fds;
    socket->fd_count = 0;
    socket->lost_fds = false;
    socket->calls->message(socket, &message);
    close_fds(message.fds, message.fd_count);
    return 0;
}

/* One record for each call: its handler may well close the socket. */
static int deliver_record(struct vbi_socket *socket)
{
    struct vbi_wire in;
    VBI_TRY(read_record(socket, &in));
    int rc = 0;
    uint8_t *body = socket->body;
    socket->body = NULL;
    if (socket->calls->record)
        socket->calls->record(socket, in);
    else
        rc = deliver_message(socket, in);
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
    if (!vbi_socket_is_local(socket))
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

socklen_t vbi_local_address(uint64_t name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int len = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                       "verbena-shm-%016" PRIx64, name);
    return offsetof(struct sockaddr_un, sun_path) + 1 + len;
}

int vbi_socket_check_user(struct vbi_socket *socket)
{
    struct ucred peer;
    if (getsockopt(socket->watch.fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) ||
        !vbi_is_own_user(peer.uid, peer.pid))
        return vbi_fail(VB_EACCESS, "permission", "the peer's Unix socket is another user's");
    socket->pid = peer.pid;
    return 0;
}

static int fail_to_connect_locally(int err)
{
    if (err == EAGAIN)
        return vbi_fail(VB_EBUSY, "again", "too many callers wait at the peer's Unix socket");
    if (err == ECONNREFUSED)
        return vbi_fail(VB_EREFUSED, "no-listener",
                        "the peer's Unix socket is not here: it has closed, or is on another "
                        "machine or in another network namespace");
    return vbi_fail_errno(err, "cannot connect to the peer's Unix socket");
}

int vbi_socket_connect_local(struct vbi_loop *loop, uint64_t name, struct vbi_socket **out)
{
    struct sockaddr_un address;
    socklen_t len = vbi_local_address(name, &address);
    int fd = VBI_FD_OPEN(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, len)) {
        vbi_fd_close(fd);
        return fail_to_connect_locally(errno);
    }
    struct vbi_socket *socket = NULL;
    VBI_TRY(
        vbi_socket_wrap(loop, fd, &(union vbi_sockaddr){.any.sa_family = AF_UNIX}, true, &socket));
    int rc = vbi_socket_check_user(socket);
    if (rc < 0)
        vbi_socket_close(socket);
    else
        *out = socket;
    return rc;
}

static ssize_t send_with_fds(int fd, struct iovec part, const struct vbi_message *message)
{
    union fd_room room = {0};
    size_t len = message->fd_count * sizeof(int);
    room.head.cmsg_len = CMSG_LEN(len);
    room.head.cmsg_level = SOL_SOCKET;
    room.head.cmsg_type = SCM_RIGHTS;
    memcpy(room.bytes + CMSG_LEN(0), message->fds, len);
    struct msghdr header = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &room, .msg_controllen = CMSG_SPACE(len)};
    return sendmsg(fd, &header, MSG_NOSIGNAL);
}

/* The descriptors of @enclosing, unless that is NULL, go with the first byte. */
static int write_record(struct vbi_socket *socket, const void *bytes, size_t len,
                        const struct vbi_message *enclosing, int64_t deadline)
{
    int fd = socket->watch.fd;
    uint8_t record[HEAD_BYTES + VBI_MESSAGE_MAX];
    struct vbi_wire out = vbi_writer(record, sizeof record);
    vbi_put_blob(&out, bytes, len);
    for (uint8_t *at = record; at < out.at;) {
        size_t left = (size_t)(out.at - at);
        ssize_t sent = enclosing && at == record
                           ? send_with_fds(fd, (struct iovec){at, left}, enclosing)
                           : send(fd, at, left, MSG_NOSIGNAL);
        int err = sent >= 0                             ? 0
                  : errno != EAGAIN                     ? errno
                  : vbi_await_fd(fd, POLLOUT, deadline) ? 0
                                                        : ETIMEDOUT;
        if (err == ETOOMANYREFS)
            return vbi_fail(VB_EBUSY, "descriptors",
                            "this user's processes have over %" PRIu64
                            " descriptors on their way to each other; raise `ulimit -n`",
                            vbi_descriptor_limit());
        if (err) {
            shutdown(fd, SHUT_RDWR);
            return fail_errno(socket, err);
        }
        at += VBI_MAX(sent, 0);
    }
    socket->is_connected = true;
    return 0;
}

int vbi_socket_write(struct vbi_socket *socket, const void *bytes, size_t len, int64_t deadline)
{
    return write_record(socket, bytes, len, NULL, deadline);
}

int vbi_socket_send(struct vbi_socket *socket, const struct vbi_message *message, int64_t deadline)
{
    uint8_t bytes[VBI_MESSAGE_MAX];
    return write_record(socket, bytes, vbi_message_write(message, 0, bytes),
                        message->fd_count ? message : NULL, deadline);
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

int vbi_socket_unwrap(struct vbi_socket *socket)
{
    int fd = socket->watch.fd;
    vbi_socket_detach(socket);
    close_fds(socket->fds, socket->fd_count);
    free(socket->body);
    free(socket);
    return fd;
}

void vbi_socket_close(struct vbi_socket *socket)
{
    if (socket)
        vbi_fd_close(vbi_socket_unwrap(socket));
}
