#include "support/forwarder.h"

#include "support/support.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    FORWARDED_PORT = 9000
};

/* -1 if @attach fails. */
static int tcp_socket(const char *host, unsigned port, __typeof__(bind) *attach)
{
    char service[8];
    struct addrinfo *found;
    snprintf(service, sizeof service, "%u", port);
    CHECK_EQ(getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found), 0);
    int fd = OK(socket(found->ai_family, SOCK_STREAM, 0));
    OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    int rc = attach(fd, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    if (rc < 0)
        close(fd);
    return rc < 0 ? rc : fd;
}

static bool pass_on(int from, int to)
{
    char bytes[4096];
    ssize_t len = read(from, bytes, sizeof bytes);
    return len > 0 && send(to, bytes, len, MSG_NOSIGNAL) == len;
}

/* @argument is two sockets. */
static void *relay(void *argument)
{
    struct pollfd *ends = argument;
    while (poll(ends, 2, -1) > 0 && (!ends[0].revents || pass_on(ends[0].fd, ends[1].fd)) &&
           (!ends[1].revents || pass_on(ends[1].fd, ends[0].fd)))
        continue;
    close(ends[0].fd);
    close(ends[1].fd);
    free(ends);
    return NULL;
}

ROLE(forwarder)
{
    const char *server = getenv("TEST_FORWARD_TO");
    unsigned server_port = peer_recv(parent);
    int listener = OK(tcp_socket(own_host(), FORWARDED_PORT, bind));
    OK(listen(listener, SOMAXCONN));
    peer_send(parent, FORWARDED_PORT);
    const char *setting = getenv("TEST_FORWARD_MISSES");
    long misses = setting ? strtol(setting, NULL, 10) : 0;
    for (long count = 0;; count++) {
        int near = OK(accept(listener, NULL, NULL));
        int far = count && count <= misses ? -1 : tcp_socket(server, server_port, connect);
        if (far < 0) {
            close(near);
            continue;
        }
        struct pollfd *ends = allocate(2 * sizeof *ends);
        ends[0] = (struct pollfd){near, POLLIN, 0};
        ends[1] = (struct pollfd){far, POLLIN, 0};
        pthread_detach(thread_start(relay, ends));
    }
}

struct peer *forwarder_start(const char *host, const char *server, unsigned port)
{
    OK(setenv("TEST_FORWARD_TO", server, 1));
    struct peer *peer = peer_start_on(host, forwarder);
    peer_send(peer, port);
    return peer;
}
