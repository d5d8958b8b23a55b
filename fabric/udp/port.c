/* Opening the port, and waiting on it. */
#include "udp/port.h"

#include "base/raw.h"
#include "model/explain.h"
#include "model/wire.h"
#include "packet/capture.h"
#include "packet/crc32.h"
#include "packet/drops.h"
#include "packet/final_table.h"
#include "udp/forward.h"
#include "udp/members.h"
#include "udp/steering.h"

#include <errno.h>
#include <netinet/udp.h>
#include <poll.h>

enum {
    TAKEN_CHECKS = 5,
    TAKEN_PAUSE_NS = 20 * MS
};

/* Without any of these the port still works, if more slowly or with fewer peers. */
static void set_receive_options(int fd)
{
    socket_set_option(fd, SOL_UDP, UDP_GRO, 1);
    if (model_ip_is_v4(model_wire_address())) {
        socket_set_option(fd, IPPROTO_IP, IP_RECVERR, 1);
    } else {
        socket_set_option(fd, IPPROTO_IPV6, IPV6_RECVERR, 1);
        socket_set_option(fd, SOL_UDP, UDP_NO_CHECK6_RX, 1); /* cards send no UDP checksum */
    }
}

void udp_report_routes(void)
{
    bool v4 = model_ip_is_v4(model_wire_address());
    int level = v4 ? IPPROTO_IP : IPPROTO_IPV6;
    socket_set_option(udp_socket, level, v4 ? IP_RECVTOS : IPV6_RECVTCLASS, 1);
    socket_set_option(udp_socket, level, v4 ? IP_RECVTTL : IPV6_RECVHOPLIMIT, 1);
}

/* The last process of an earlier fabric may be about to close its socket. */
static bool is_taken(void)
{
    for (unsigned checks = 1; members_count_sockets() < 0; checks++) {
        if (checks == TAKEN_CHECKS)
            return true;
        syscall(SYS_ppoll, NULL, 0, &(struct timespec){.tv_nsec = TAKEN_PAUSE_NS}, NULL, 0);
    }
    return false;
}

/* SO_REUSEPORT would share the port with any program of this user, so look for one. */
static int bind_and_steer(int fd)
{
    if (is_taken())
        return EADDRINUSE;
    if (socket_set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1) || socket_bind(fd, ROCE_UDP_PORT))
        return errno;
    int count = members_count_sockets();
    if (count < 0)
        return EADDRINUSE;
    udp_socket = fd;
    steering_start(count ? count : (int)members_count());
    return 0;
}

static int join_port(int fd)
{
    int error = members_join(fd);
    if (error)
        return model_refuse(error, "cannot map a file in %s", model_directory());
    if (!(error = bind_and_steer(fd)))
        return 0;
    members_leave();
    model_complain(
        "cannot open UDP port %d of %s: %s", ROCE_UDP_PORT, MODEL_IP_TEXT(model_wire_address()),
        error == EADDRINUSE ? "the port is taken, by the kernel's rxe, another program or another "
                              "fabric; end that, or use another address"
                            : strerror(error));
    return error;
}

static int open_files(void)
{
    int error = final_table_open();
    if (error || (error = drops_open()) || (error = forward_open()))
        return model_refuse(error, "cannot make a file in %s", model_directory());
    return 0;
}

int udp_open(void)
{
    int error = crc32_load() ? open_files() : ELIBACC;
    if (error)
        return error;
    int fd = udp_move_descriptor(socket_create());
    if (fd < 0)
        return model_refuse(errno, "cannot make a UDP socket");
    set_receive_options(fd);
    udp_can_segment = !socket_set_option(fd, SOL_UDP, UDP_SEGMENT, 0);
    if ((error = join_port(fd)))
        raw_close(fd);
    else if (capture_is_on)
        udp_report_routes();
    return error;
}

static void close_socket(_Atomic int *socket)
{
    int fd = atomic_exchange(socket, -1);
    if (fd >= 0)
        raw_close(fd);
}

void udp_after_fork(void)
{
    close_socket(&udp_socket);
    close_socket(&forward_socket);
    steering_is_shared = false;
    udp_late_packet = NULL;
}

static void forget_if_closed(_Atomic int *socket, short events)
{
    if (events & POLLNVAL && atomic_exchange(socket, -1) >= 0)
        model_complain("wire: the program has closed a descriptor of the fabric, so packets are "
                       "lost; close only descriptors that the program opened");
}

void udp_wait(int timeout_ms)
{
    int longest_ms = udp_late_packet ? LATE_PACKET_MS : steering_is_shared ? STEERING_WAIT_MS : -1;
    if (longest_ms >= 0 && (timeout_ms < 0 || timeout_ms > longest_ms))
        timeout_ms = longest_ms;
    struct pollfd sockets[] = {{.fd = udp_socket, .events = POLLIN},
                               {.fd = forward_socket, .events = POLLIN}};
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * (long)MS};
    syscall(SYS_ppoll, sockets, COUNT_OF(sockets), timeout_ms < 0 ? NULL : &timeout, NULL, 0);
    if (sockets[0].revents & POLLERR)
        udp_has_errors = true;
    if (sockets[1].revents & POLLIN) /* whoever forwarded may not live to say so */
        members_self()->has_forwarded = true;
    forget_if_closed(&udp_socket, sockets[0].revents);
    forget_if_closed(&forward_socket, sockets[1].revents);
}
