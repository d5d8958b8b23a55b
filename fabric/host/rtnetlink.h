/* The kernel's answers about a virtual host's links, addresses, routes and rules. */
#ifndef FABRIC_HOST_RTNETLINK_H
#define FABRIC_HOST_RTNETLINK_H

#include <linux/netlink.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rtnetlink_client {
    int fd;
    uint32_t port;
    bool filters_dumps;                                      /* NETLINK_GET_STRICT_CHK is set */
    bool (*deliver)(int fd, const void *bytes, size_t size); /* one datagram */
};

/* Answer each message of @requests, which is aligned. False if some answer was not delivered. */
bool rtnetlink_answer(const struct rtnetlink_client *client, const char *requests, size_t size);

#endif
