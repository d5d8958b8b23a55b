/* The socket calls that carry an address. On the default host they pass through. */
#include "host/dead_path.h"
#include "host/host.h"
#include "host/netlink.h"
#include "host/translate.h"

#include <linux/netlink.h>
#include <sys/param.h>

/* With _GNU_SOURCE, libc declares address parameters as transparent unions. */
#define PLAIN(address) ((address).__sockaddr__)

ssize_t __recvfrom_chk(int fd, void *bytes, size_t size, size_t room, int flags,
                       __SOCKADDR_ARG address, socklen_t *length);

/* Refuse RDMA netlink: on a machine with cards it would lead librdmacm to the real rdma_cm. */
MODEL_EXPORT int socket(int family, int type, int protocol)
{
    if (family == AF_NETLINK && protocol == NETLINK_RDMA)
        return host_result(EPROTONOSUPPORT);
    if (family == AF_NETLINK && protocol == NETLINK_ROUTE && model_virtual_host_name())
        return netlink_open(type);
    return REAL(socket)(family, type, protocol);
}

/* Copy @address if it is one to translate. */
static bool is_virtual(const struct sockaddr *address, socklen_t length,
                       struct socket_address *copy)
{
    if (!address || length < sizeof(struct sockaddr_in) || !model_virtual_host_name())
        return false;
    *copy = (struct socket_address){.length = MIN(length, sizeof copy->storage)};
    memcpy(&copy->storage, address, copy->length);
    int family = copy->plain.sa_family;
    return family == AF_INET ||
           (family == AF_INET6 && length >= offsetof(struct sockaddr_in6, sin6_scope_id));
}

static bool is_our_netlink(int fd, const struct sockaddr *address, socklen_t length)
{
    return address && length >= sizeof address->sa_family && netlink_is_ours(fd) &&
           address->sa_family == AF_NETLINK;
}

/* If the fabric cannot be joined, a virtual address must still not reach a real network. */
static int translate_target(int fd, struct socket_address *address, bool connecting)
{
    int error = model_attach() ? ENETDOWN : translate_destination(fd, address, connecting);
    if (!error && connecting)
        dead_path_watch(fd);
    return host_result(error);
}

static void copy_out(const struct socket_address *address, struct sockaddr *out, socklen_t *length)
{
    memcpy(out, &address->storage, MIN(*length, address->length));
    *length = address->length;
}

MODEL_EXPORT int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    struct socket_address copy;
    if (is_our_netlink(fd, PLAIN(address), length))
        return netlink_bind(fd, PLAIN(address), length);
    if (!is_virtual(PLAIN(address), length, &copy))
        return REAL(bind)(fd, address, length);
    return host_result(model_attach() ? ENETDOWN : translate_bind(fd, &copy));
}

MODEL_EXPORT int listen(int fd, int backlog)
{
    if (host_if_virtual() && host_result(translate_listen(fd)))
        return -1;
    return REAL(listen)(fd, backlog);
}

MODEL_EXPORT int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    struct socket_address copy;
    if (is_our_netlink(fd, PLAIN(address), length))
        return 0; /* once connected, it could not send itself the answers */
    if (!is_virtual(PLAIN(address), length, &copy))
        return REAL(connect)(fd, address, length);
    if (translate_target(fd, &copy, true))
        return -1;
    if (REAL(connect)(fd, &copy.plain, copy.length))
        return host_result(dead_path_error(fd, errno));
    dead_path_watch(fd); /* a datagram socket can be filtered only once it is connected */
    return 0;
}

MODEL_EXPORT int getsockopt(int fd, int level, int name, void *value, socklen_t *length)
{
    int number, result = REAL(getsockopt)(fd, level, name, value, length);
    if (result || level != SOL_SOCKET || (name != SO_ERROR && name != SO_PROTOCOL) ||
        *length != sizeof number)
        return result;
    memcpy(&number, value, sizeof number);
    if (name == SO_ERROR)
        number = dead_path_error(fd, number);
    else if (number == NETLINK_USERSOCK && netlink_is_ours(fd))
        number = NETLINK_ROUTE;
    memcpy(value, &number, sizeof number);
    return 0;
}

MODEL_EXPORT int setsockopt(int fd, int level, int name, const void *value, socklen_t length)
{
    bool is_about_groups = name == NETLINK_ADD_MEMBERSHIP || name == NETLINK_DROP_MEMBERSHIP;
    if (level == SOL_NETLINK && is_about_groups && netlink_is_ours(fd))
        return 0;
    return REAL(setsockopt)(fd, level, name, value, length);
}

MODEL_EXPORT int accept4(int fd, __SOCKADDR_ARG address, socklen_t *length, int flags)
{
    struct socket_address peer = {.length = sizeof peer.storage};
    if (!host_if_virtual() || (PLAIN(address) && !length))
        return REAL(accept4)(fd, address, length, flags);
    int accepted = REAL(accept4)(fd, &peer.plain, &peer.length, flags);
    if (accepted >= 0)
        dead_path_watch(accepted);
    if (accepted >= 0 && PLAIN(address)) {
        translate_peer(accepted, &peer, false);
        copy_out(&peer, PLAIN(address), length);
    }
    return accepted;
}

MODEL_EXPORT int accept(int fd, __SOCKADDR_ARG address, socklen_t *length)
{
    return host_if_virtual() ? accept4(fd, address, length, 0) : REAL(accept)(fd, address, length);
}

MODEL_EXPORT int getsockname(int fd, __SOCKADDR_ARG address, socklen_t *length)
{
    struct socket_address own = {.length = sizeof own.storage};
    if (!PLAIN(address) || !host_if_virtual())
        return REAL(getsockname)(fd, address, length);
    if (REAL(getsockname)(fd, &own.plain, &own.length))
        return -1;
    translate_own(fd, &own);
    copy_out(&own, PLAIN(address), length);
    return 0;
}

MODEL_EXPORT int getpeername(int fd, __SOCKADDR_ARG address, socklen_t *length)
{
    struct socket_address peer = {.length = sizeof peer.storage};
    if (!PLAIN(address) || !host_if_virtual())
        return REAL(getpeername)(fd, address, length);
    if (REAL(getpeername)(fd, &peer.plain, &peer.length))
        return -1;
    translate_peer(fd, &peer, true);
    copy_out(&peer, PLAIN(address), length);
    return 0;
}

MODEL_EXPORT ssize_t send(int fd, const void *bytes, size_t size, int flags)
{
    return netlink_finish_write(fd, REAL(send)(fd, bytes, size, flags), bytes, size);
}

MODEL_EXPORT ssize_t sendto(int fd, const void *bytes, size_t size, int flags,
                            __CONST_SOCKADDR_ARG address, socklen_t length)
{
    struct socket_address copy;
    if (!is_virtual(PLAIN(address), length, &copy))
        return netlink_finish_write(fd, REAL(sendto)(fd, bytes, size, flags, address, length),
                                    bytes, size);
    if (translate_target(fd, &copy, flags & MSG_FASTOPEN))
        return -1;
    return REAL(sendto)(fd, bytes, size, flags, &copy.plain, copy.length);
}

MODEL_EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    struct socket_address copy;
    if (!message)
        return REAL(sendmsg)(fd, message, flags);
    if (!is_virtual(message->msg_name, message->msg_namelen, &copy))
        return netlink_finish_send(fd, REAL(sendmsg)(fd, message, flags), message->msg_iov,
                                   message->msg_iovlen);
    if (translate_target(fd, &copy, flags & MSG_FASTOPEN))
        return -1;
    struct msghdr translated = *message;
    translated.msg_name = &copy.storage;
    translated.msg_namelen = copy.length;
    return REAL(sendmsg)(fd, &translated, flags);
}

MODEL_EXPORT int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    if (!model_virtual_host_name())
        return REAL(sendmmsg)(fd, messages, count, flags);
    for (unsigned i = 0; i < count; i++) {
        ssize_t sent = sendmsg(fd, &messages[i].msg_hdr, flags);
        if (sent < 0)
            return i ? (int)i : -1;
        messages[i].msg_len = sent;
    }
    return count;
}

/* Translate in place, since an alias has the same length. @room is the buffer's size. */
static void show_sender(int fd, void *address, socklen_t length, socklen_t room)
{
    struct socket_address sender;
    if (length <= room)
        netlink_show_sender(fd, address, length);
    if (length <= room && is_virtual(address, length, &sender) && host_if_virtual()) {
        translate_peer(fd, &sender, false);
        copy_out(&sender, address, &length);
    }
}

MODEL_EXPORT ssize_t recvfrom(int fd, void *bytes, size_t size, int flags, __SOCKADDR_ARG address,
                              socklen_t *length)
{
    socklen_t room = PLAIN(address) && length ? *length : 0;
    ssize_t received = REAL(recvfrom)(fd, bytes, size, flags, address, length);
    if (received >= 0 && room)
        show_sender(fd, PLAIN(address), *length, room);
    return received;
}

MODEL_EXPORT ssize_t __recvfrom_chk(int fd, void *bytes, size_t size, size_t room, int flags,
                                    __SOCKADDR_ARG address, socklen_t *length)
{
    if (size > room)
        return REAL(__recvfrom_chk)(fd, bytes, size, room, flags, address, length);
    return recvfrom(fd, bytes, size, flags, address, length);
}

MODEL_EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    socklen_t room = message && message->msg_name ? message->msg_namelen : 0;
    ssize_t received = REAL(recvmsg)(fd, message, flags);
    if (received >= 0 && room)
        show_sender(fd, message->msg_name, message->msg_namelen, room);
    return received;
}

/* One message is a valid answer to a request for many. */
MODEL_EXPORT int recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags,
                          struct timespec *timeout)
{
    if (!count || !model_virtual_host_name() || !messages->msg_hdr.msg_name)
        return REAL(recvmmsg)(fd, messages, count, flags, timeout);
    ssize_t received = recvmsg(fd, &messages->msg_hdr, flags & ~MSG_WAITFORONE);
    if (received < 0)
        return -1;
    messages->msg_len = received;
    return 1;
}
