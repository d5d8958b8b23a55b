#include "packet/socket.h"

#include "base/raw.h"
#include "model/wire.h"

#include <errno.h>
#include <netinet/udp.h>
#include <sys/time.h>

enum {
    SEND_WAIT_US = 10000,
    BUFFER_BYTES = 16 << 20, /* the kernel lowers it to net.core.rmem_max or wmem_max */
    USUAL_HOP_LIMIT = 64
};

union socket_address {
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static socklen_t make_address(struct model_ip ip, uint16_t port, union socket_address *address)
{
    socklen_t length = model_ip_to_sockaddr(ip, port, model_ip_family(ip), address);
    if (model_ip_is_link_local(ip))
        address->v6.sin6_scope_id = model_topology()->interfaces[0].ifindex;
    return length;
}

int socket_set_option(int fd, int level, int name, int value)
{
    return syscall(SYS_setsockopt, fd, level, name, &value, sizeof value);
}

int socket_create(void)
{
    int family = model_ip_family(model_wire_address());
    int fd = syscall(SYS_socket, family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    /* With this, an unconnected socket sends identification 0 and "don't fragment". */
    if (family == AF_INET ? socket_set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO)
                          : socket_set_option(fd, IPPROTO_IPV6, IPV6_DONTFRAG, 1)) {
        raw_close(fd);
        return -1;
    }
    socket_set_option(fd, SOL_SOCKET, SO_RCVBUF, BUFFER_BYTES);
    socket_set_option(fd, SOL_SOCKET, SO_SNDBUF, BUFFER_BYTES);
    struct timeval wait = {.tv_usec = SEND_WAIT_US};
    syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait);
    return fd;
}

int socket_bind(int fd, uint16_t port)
{
    union socket_address address;
    socklen_t length = make_address(model_wire_address(), port, &address);
    return syscall(SYS_bind, fd, &address, length);
}

uint16_t socket_port(int fd)
{
    union socket_address address = {0};
    syscall(SYS_getsockname, fd, &address, &(socklen_t){sizeof address});
    return ntohs(address.v4.sin_port); /* at the same place in both families */
}

static void add_control(struct msghdr *message, int level, int type, const void *value, size_t size)
{
    struct cmsghdr *control = (void *)((char *)message->msg_control + message->msg_controllen);
    *control = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(control), value, size);
    message->msg_controllen += CMSG_SPACE(size);
}

/* Many programs ask for 0 or 1, and cross routers because Linux puts in the route's limit. */
static uint8_t hop_limit_of(const struct udp_route *to)
{
    return to->hop_limit > 1 ? to->hop_limit : USUAL_HOP_LIMIT;
}

struct frame_route socket_frame_route(const struct udp_route *to, uint16_t source_port)
{
    return (struct frame_route){.ip = {model_wire_address(), to->address, source_port, 0},
                                .traffic_class = to->traffic_class,
                                .hop_limit = hop_limit_of(to)};
}

static void add_route(struct msghdr *message, const struct udp_route *to, bool v4)
{
    int level = v4 ? IPPROTO_IP : IPPROTO_IPV6;
    int traffic_class = to->traffic_class, hop_limit = hop_limit_of(to);
    if (traffic_class)
        add_control(message, level, v4 ? IP_TOS : IPV6_TCLASS, &traffic_class, sizeof(int));
    if (hop_limit != USUAL_HOP_LIMIT)
        add_control(message, level, v4 ? IP_TTL : IPV6_HOPLIMIT, &hop_limit, sizeof(int));
}

int socket_send_to(int fd, const struct udp_route *to, uint16_t port, struct datagram datagram,
                   int flags)
{
    union socket_address address;
    _Alignas(struct cmsghdr) char controls[3 * CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_name = &address,
                             .msg_namelen = make_address(to->address, port, &address),
                             .msg_iov = &(struct iovec){(void *)datagram.bytes, datagram.size},
                             .msg_iovlen = 1,
                             .msg_control = controls};
    add_route(&message, to, address.v4.sin_family == AF_INET);
    if (datagram.segment_size && datagram.segment_size < datagram.size)
        add_control(&message, SOL_UDP, UDP_SEGMENT, &datagram.segment_size, sizeof(uint16_t));
    while (syscall(SYS_sendmsg, fd, &message, flags | MSG_NOSIGNAL) < 0)
        if (errno != EINTR)
            return errno;
    return 0;
}
