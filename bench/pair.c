#include "pair.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

int pair_rank;
void (*pair_progress)(void);
static int control;

/* Rank 0 would otherwise poll for ever. */
static void end_if_child_failed(int signal, siginfo_t *child, void *context)
{
    (void)signal, (void)context;
    if (child->si_status)
        _exit(1);
}

void pair_pin(const char *cpus, int which)
{
    const char *comma = strchr(cpus, ',');
    if (!comma)
        harness_fail(cpus, "give two CPUs, as in 0,1");
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(strtoul(which ? comma + 1 : cpus, NULL, 10), &set);
    if (sched_setaffinity(0, sizeof set, &set) < 0)
        harness_fail("sched_setaffinity", strerror(errno));
}

static int accept_other(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t len = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listen(listener, 1) < 0 || getsockname(listener, (struct sockaddr *)&address, &len) < 0)
        harness_fail("listen", strerror(errno));
    fprintf(stderr, "listening on port %u\n", ntohs(address.sin_port));
    return accept(listener, NULL, NULL);
}

static int connect_to_other(const char *target)
{
    char copy[NI_MAXHOST + NI_MAXSERV], *port = copy;
    snprintf(copy, sizeof copy, "%s", target);
    const char *host = strsep(&port, ":");
    const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    int rc = getaddrinfo(host, port, &hints, &found);
    if (rc != 0)
        harness_fail(target, gai_strerror(rc));
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, found->ai_addr, found->ai_addrlen) < 0)
        harness_fail(target, strerror(errno));
    freeaddrinfo(found);
    return fd;
}

static void fork_other(const char *cpus)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        harness_fail("socketpair", strerror(errno));
    const struct sigaction action = {.sa_sigaction = end_if_child_failed,
                                     .sa_flags = SA_SIGINFO | SA_NOCLDSTOP | SA_RESTART};
    sigaction(SIGCHLD, &action, NULL);
    pid_t child = fork();
    if (child < 0)
        harness_fail("fork", strerror(errno));
    pair_rank = child == 0;
    if (pair_rank)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    control = ends[pair_rank];
    close(ends[!pair_rank]);
    pair_pin(cpus, pair_rank);
}

void pair_start(const char *cpus)
{
    pair_rank = strcmp(cpus, "listen") == 0;
    if (!pair_rank && !strchr(cpus, ':')) {
        fork_other(cpus);
        return;
    }
    control = pair_rank ? accept_other() : connect_to_other(cpus);
    if (setsockopt(control, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0)
        harness_fail(cpus, strerror(errno));
}

struct in_addr pair_own_address(void)
{
    struct sockaddr_in own = {0};
    if (getsockname(control, (struct sockaddr *)&own, &(socklen_t){sizeof own}) < 0)
        harness_fail("getsockname", strerror(errno));
    return own.sin_family == AF_INET ? own.sin_addr : (struct in_addr){htonl(INADDR_LOOPBACK)};
}

void pair_swap(const void *out, size_t out_len, void *in, size_t in_len)
{
    if (send(control, out, out_len, MSG_NOSIGNAL) < 0)
        harness_fail("send", strerror(errno));
    for (size_t have = 0; have < in_len;) {
        ssize_t got = recv(control, (char *)in + have, in_len - have, MSG_DONTWAIT);
        if (got > 0)
            have += got;
        else if (got == 0 || errno != EAGAIN)
            harness_fail("recv", "the other process has gone");
        else if (pair_progress)
            pair_progress();
    }
}

uint64_t pair_max(uint64_t value)
{
    uint64_t other;
    pair_swap(&value, sizeof value, &other, sizeof other);
    return other > value ? other : value;
}

void pair_measure(const struct harness *patterns, char *names, size_t size, uint64_t time_ms)
{
    for (const char *name; (name = strsep(&names, ","));) {
        const struct harness *found = patterns;
        while (found->pattern && strcmp(found->pattern, name) != 0)
            found++;
        if (!found->pattern)
            harness_fail(name, "no such pattern");
        harness_measure(&(struct harness){name, size, found->loop, pair_max, pair_rank == 0, 1},
                        time_ms);
    }
}
