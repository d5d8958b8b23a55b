#include "host/netlink.h"

#include "base/raw.h"
#include "host/host.h"
#include "host/rtnetlink.h"
#include "model/explain.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MARK = 0x76627274 /* kept in SO_RCVLOWAT, which netlink does not use */
};

int netlink_open(int type)
{
    int fd = REAL(socket)(AF_NETLINK, type, NETLINK_USERSOCK);
    if (fd >= 0)
        REAL(setsockopt)(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){MARK}, sizeof(int));
    return fd;
}

/* It uses raw calls, because a signal handler's write() can lead here. */
bool netlink_is_ours(int fd)
{
    int saved = errno;
    bool is_ours = model_virtual_host_name() &&
                   raw_socket_option(fd, SOL_SOCKET, SO_RCVLOWAT) == MARK &&
                   raw_socket_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_NETLINK;
    errno = saved;
    return is_ours;
}

int netlink_bind(int fd, const struct sockaddr *address, socklen_t length)
{
    struct sockaddr_nl name;
    if (length < sizeof name)
        return host_result(EINVAL);
    memcpy(&name, address, sizeof name);
    name.nl_groups = 0;
    return REAL(bind)(fd, (struct sockaddr *)&name, sizeof name);
}

static struct sockaddr_nl name_of(int fd)
{
    struct sockaddr_nl name = {0};
    REAL(getsockname)(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name});
    return (struct sockaddr_nl){.nl_family = AF_NETLINK, .nl_pid = name.nl_pid};
}

static bool send_to_self(int fd, const void *bytes, size_t size)
{
    struct sockaddr_nl self = name_of(fd);
    return REAL(sendto)(fd, bytes, size, MSG_DONTWAIT, (struct sockaddr *)&self, sizeof self) >= 0;
}

/* The kernel generates a dump as it is read. Ours is queued whole, and may need a larger buffer. */
static bool deliver(int fd, const void *bytes, size_t size)
{
    if (send_to_self(fd, bytes, size))
        return true;
    REAL(setsockopt)(fd, SOL_SOCKET, SO_RCVBUF, &(int){INT_MAX}, sizeof(int));
    return send_to_self(fd, bytes, size);
}

ssize_t netlink_finish_send(int fd, ssize_t sent, const struct iovec *pieces, size_t count)
{
    if (sent >= 0 || errno != ECONNREFUSED || !netlink_is_ours(fd))
        return sent;
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].iov_len;
    char *requests = malloc(size + 1), *end = requests;
    if (!requests)
        return host_result(ENOBUFS);
    for (size_t i = 0; i < count; i++)
        if (pieces[i].iov_len)
            end = mempcpy(end, pieces[i].iov_base, pieces[i].iov_len);

    struct rtnetlink_client client = {
        .fd = fd,
        .port = name_of(fd).nl_pid,
        .filters_dumps = raw_socket_option(fd, SOL_NETLINK, NETLINK_GET_STRICT_CHK),
        .deliver = deliver,
    };
    int error = model_attach();
    if (!error && !rtnetlink_answer(&client, requests, size))
        error = model_refuse(ENOBUFS, "netlink: the answer does not fit in the socket; read the "
                                      "earlier ones first, or raise net.core.rmem_max");
    free(requests);
    return error ? host_result(error) : (ssize_t)size;
}

void netlink_show_sender(int fd, void *sender, socklen_t length)
{
    struct sockaddr_nl name;
    if (length != sizeof name)
        return;
    memcpy(&name, sender, sizeof name);
    if (name.nl_family != AF_NETLINK || !netlink_is_ours(fd) || name.nl_pid != name_of(fd).nl_pid)
        return;
    name.nl_pid = 0;
    memcpy(sender, &name, sizeof name);
}
