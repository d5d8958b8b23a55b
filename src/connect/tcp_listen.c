#include "connect/tcp_listen.h"

#include "base/fork.h"

#define ACCEPT_PAUSE_NS (50 * VBI_MS)
enum {
    ACCEPTS_AT_ONCE = 16
};

static int set_flag(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof value);
}

static void resume_accepting(struct vbi_timer *timer)
{
    struct vbi_tcp_listener *listener = VBI_OWNER(timer, struct vbi_tcp_listener, pause);
    if (vbi_watch(listener->loop, &listener->watch, EPOLLIN) < 0)
        vbi_timer_set(listener->loop, timer, vbi_now() + ACCEPT_PAUSE_NS);
}

static void on_callers(struct vbi_watch *watch)
{
    struct vbi_tcp_listener *listener = VBI_OWNER(watch, struct vbi_tcp_listener, watch);

    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        union vbi_sockaddr peer = {0};
        struct vbi_socket *socket;
        int fd = VBI_FD_OPEN(
            accept4(watch->fd, &peer.any, &(socklen_t){sizeof peer}, SOCK_NONBLOCK | SOCK_CLOEXEC));
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
            /* Out of descriptors or memory: the caller would be reported again without end. */
            listener->shortage = i ? 0 : errno; /* After the first, there may be no caller. */
            if (listener->shortage) {
                listener->last_shortage = listener->shortage;
                listener->last_shortage_at = vbi_now();
            }
            vbi_unwatch(listener->loop, watch);
            vbi_timer_set(listener->loop, &listener->pause, vbi_now() + ACCEPT_PAUSE_NS);
        }
        if (fd < 0)
            return;
        listener->shortage = 0;
        if (vbi_socket_wrap(listener->loop, fd, &peer, true, &socket) == 0)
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
    if (err == EADDRNOTAVAIL || err == EAFNOSUPPORT)
        return vbi_fail(
            VB_EINVAL, "target",
            "cannot listen at %s, which is not an address of this host; use \":%u\" for "
            "all of them",
            text, port);
    return vbi_fail_errno(err, "cannot listen at %s", text);
}

static int open_fd(const union vbi_sockaddr *wanted, uint16_t *port, bool shares_port)
{
    enum {
        TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC
    };
    union vbi_sockaddr address =
        wanted ? *wanted : (union vbi_sockaddr){.v6.sin6_family = AF_INET6};
    int fd = VBI_FD_OPEN(socket(address.any.sa_family, TYPE, 0));
    if (fd < 0 && errno == EAFNOSUPPORT && !wanted)
        fd = VBI_FD_OPEN(socket(address.any.sa_family = AF_INET, TYPE, 0));
    vbi_sockaddr_set_port(&address, *port);
    if (fd < 0)
        return fail_to_listen(errno, &address, *port);
    if (address.any.sa_family == AF_INET6)
        set_flag(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    /* With this flag, another socket could take a picked port before we listen on it. */
    set_flag(fd, SOL_SOCKET, SO_REUSEADDR, *port != 0);
    set_flag(fd, SOL_SOCKET, SO_REUSEPORT, shares_port);
    if (bind(fd, &address.any, vbi_sockaddr_len(&address)) ||
        getsockname(fd, &address.any, &(socklen_t){sizeof address})) {
        int rc = fail_to_listen(errno, &address, *port);
        vbi_fd_close(fd);
        return rc;
    }
    *port = ntohs(address.v4.sin_port);
    return fd;
}

/* Takes over @fd. */
static int wrap(struct vbi_loop *loop, int fd, uint16_t port, struct vbi_tcp_listener **out)
{
    struct vbi_tcp_listener *listener = malloc(sizeof *listener);
    if (!listener) {
        vbi_fd_close(fd);
        return vbi_no_memory();
    }
    *listener = (struct vbi_tcp_listener){
        .loop = loop, .port = port, .watch = {fd, on_callers}, .pause.fire = resume_accepting};
    *out = listener;
    return 0;
}

int vbi_tcp_bind(struct vbi_loop *loop, const union vbi_sockaddr *address, uint16_t port,
                 bool shares_port, struct vbi_tcp_listener **out)
{
    int fd = open_fd(address, &port, shares_port);
    return fd < 0 ? fd : wrap(loop, fd, port, out);
}

int vbi_tcp_listener_start(struct vbi_tcp_listener *listener)
{
    set_flag(listener->watch.fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (listen(listener->watch.fd, SOMAXCONN) == 0)
        return vbi_watch(listener->loop, &listener->watch, EPOLLIN);
    int err = errno;
    union vbi_sockaddr address = {.v4.sin_family = AF_INET};
    getsockname(listener->watch.fd, &address.any, &(socklen_t){sizeof address});
    return fail_to_listen(err, &address, listener->port);
}

int vbi_tcp_listen(struct vbi_loop *loop, const union vbi_sockaddr *address, uint16_t port,
                   bool shares_port, struct vbi_tcp_listener **out)
{
    struct vbi_tcp_listener *listener = NULL;
    VBI_TRY(vbi_tcp_bind(loop, address, port, shares_port, &listener));
    int rc = vbi_tcp_listener_start(listener);
    if (rc < 0)
        vbi_tcp_listener_close(listener);
    else
        *out = listener;
    return rc;
}

int vbi_local_listen(struct vbi_loop *loop, uint64_t name, struct vbi_tcp_listener **out)
{
    struct sockaddr_un address;
    socklen_t len = vbi_local_address(name, &address);
    int fd = VBI_FD_OPEN(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, len) || listen(fd, SOMAXCONN)) {
        vbi_fd_close(fd);
        return vbi_fail_errno(errno, "cannot listen on a Unix socket");
    }
    struct vbi_tcp_listener *listener = NULL;
    VBI_TRY(wrap(loop, fd, 0, &listener));
    int rc = vbi_watch(loop, &listener->watch, EPOLLIN);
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
    vbi_timer_cancel(listener->loop, &listener->pause);
    vbi_unwatch(listener->loop, &listener->watch);
    shutdown(listener->watch.fd, SHUT_RDWR); /* A child may not have closed its copy yet. */
    vbi_fd_close(listener->watch.fd);
    free(listener);
}
