/*
 * The patterns of `verbena bench` on a connected pair of sockets. Messages have no header, and go
 * straight from and to the program's buffers. UDP suits only a ping-pong on a link that loses none.
 *
 * usage: bench_socket CPUS tcp|udp|sendto WAIT PATTERN[,PATTERN...] TIME_MS SIZE
 *
 * `sendto` is UDP on sockets that are not connected, as RoCE's checksum requires.
 * WAIT is `recv` to repeat the call itself, `poll` to repeat poll() until the socket is ready, or
 * `block` to sleep in the call.
 */
#include "pair.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static int connection, flags;
static bool polls, is_connected;
static struct sockaddr_in other;
static char *out, *in;

static int must(int rc, const char *call)
{
    if (rc < 0)
        harness_fail(call, strerror(errno));
    return rc;
}

static void await(short event)
{
    struct pollfd ready = {connection, event, 0};
    while (polls && must(poll(&ready, 1, 0), "poll") == 0)
        continue;
}

static size_t bytes_moved(ssize_t rc, const char *call)
{
    if (rc == 0 || (rc < 0 && errno != EAGAIN))
        harness_fail(call, rc ? strerror(errno) : "the other process has gone");
    return rc < 0 ? 0 : (size_t)rc;
}

static void send_all(size_t size)
{
    const struct sockaddr *to = is_connected ? NULL : (struct sockaddr *)&other;
    for (size_t done = 0;; await(POLLOUT)) {
        done += bytes_moved(
            sendto(connection, out + done, size - done, flags, to, to ? sizeof other : 0), "send");
        if (done == size)
            return;
    }
}

static void receive_all(size_t size)
{
    for (size_t done = 0; done < size;) {
        await(POLLIN);
        done += bytes_moved(recv(connection, in + done, size - done, flags), "recv");
    }
}

static void pingpong(size_t size, uint64_t iters)
{
    uint64_t mark_ns = meter_now_ns();
    for (uint64_t i = 0; i < iters; i++) {
        if (pair_rank)
            receive_all(size);
        send_all(size);
        if (!pair_rank && i)
            mark_ns = histogram_lap(&harness_latencies, mark_ns);
        if (!pair_rank)
            receive_all(size);
    }
    histogram_lap(&harness_latencies, mark_ns);
}

static void stream(size_t size, uint64_t iters)
{
    while (iters--)
        (pair_rank ? receive_all : send_all)(size);
}

static void connect_pair(int type)
{
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr = pair_own_address()};
    connection = must(socket(AF_INET, type, 0), "socket");
    must(bind(connection, (struct sockaddr *)&own, sizeof own), "bind");
    must(getsockname(connection, (struct sockaddr *)&own, &(socklen_t){sizeof own}), "getsockname");
    bool listens = type == SOCK_STREAM && pair_rank;
    if (listens)
        must(listen(connection, 1), "listen");
    pair_swap(&own, sizeof own, &other, sizeof other);
    if (listens)
        connection = must(accept(connection, NULL, NULL), "accept");
    else if (is_connected)
        must(connect(connection, (struct sockaddr *)&other, sizeof other), "connect");
    if (type == SOCK_STREAM)
        must(setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)),
             "setsockopt");
}

int main(int argc, char **argv)
{
    static const struct harness patterns[] = {
        {"pingpong", .loop = pingpong}, {"stream", .loop = stream}, {0}};
    size_t size = argc == 7 ? strtoull(argv[6], NULL, 10) : 0;
    if (!size)
        harness_fail("usage",
                     "CPUS tcp|udp|sendto recv|poll|block PATTERN[,PATTERN...] TIME_MS SIZE");
    polls = strcmp(argv[3], "poll") == 0;
    flags = strcmp(argv[3], "block") == 0 ? 0 : MSG_DONTWAIT;
    pair_start(argv[1]);
    is_connected = strcmp(argv[2], "sendto") != 0;
    connect_pair(strcmp(argv[2], "tcp") == 0 ? SOCK_STREAM : SOCK_DGRAM);
    out = harness_memory(size);
    in = harness_memory(size);
    pair_measure(patterns, argv[4], size, strtoull(argv[5], NULL, 10));
    return 0;
}
