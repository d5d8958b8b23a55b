#include "support/broken_sockets.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    DESCRIPTORS_MAX = 1024
};

static uint64_t state;

static bool toss(void)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 63;
}

static bool is_connected(int fd)
{
    struct tcp_info info = {0};
    return !syscall(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) &&
           info.tcpi_state == TCP_ESTABLISHED;
}

/*
 * Connecting to AF_UNSPEC sends a reset, and drops the bytes in both of the socket's queues. The
 * calls are raw, since those of the fabric are not safe in a signal handler.
 */
static void reset_some(int signal)
{
    (void)signal;
    int saved = errno;
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS_MAX; fd++)
        if (is_connected(fd) && toss())
            syscall(SYS_connect, fd, &nowhere, sizeof nowhere);
    errno = saved;
}

void allow_broken_sockets(uint64_t seed)
{
    state = seed;
    sigaction(BREAK_SOCKETS, &(struct sigaction){.sa_handler = reset_some, .sa_flags = SA_RESTART},
              NULL);
}
