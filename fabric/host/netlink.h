/*
 * A virtual host's NETLINK_ROUTE sockets.
 *
 * Each is really a marked socket of NETLINK_USERSOCK, a protocol with no kernel side. A request
 * sent on it is therefore refused, and only then do we look at it, so other sockets pay nothing.
 * The socket sends the answers to itself, and the kernel does the queueing, peeking and polling.
 */
#ifndef FABRIC_HOST_NETLINK_H
#define FABRIC_HOST_NETLINK_H

#include <stdbool.h>
#include <sys/socket.h>

/* As socket(AF_NETLINK, type, NETLINK_ROUTE). */
int netlink_open(int type);

/* Keeps errno. */
bool netlink_is_ours(int fd);

/* Bind it, ignoring the multicast groups, because the fabric sends no notifications. */
int netlink_bind(int fd, const struct sockaddr *address, socklen_t length);

/* Call after a real send returned @sent. If the socket is ours, answer the requests in @pieces. */
ssize_t netlink_finish_send(int fd, ssize_t sent, const struct iovec *pieces, size_t count);

static inline ssize_t netlink_finish_write(int fd, ssize_t sent, const void *bytes, size_t size)
{
    return sent >= 0 ? sent
                     : netlink_finish_send(fd, sent, &(struct iovec){(void *)bytes, size}, 1);
}

/* If the socket received one of our answers, change @sender to the kernel's address. */
void netlink_show_sender(int fd, void *sender, socklen_t length);

#endif
