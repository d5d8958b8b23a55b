#include "udp/port.h"

#include "base/raw.h"
#include "model/explain.h"
#include "model/wire.h"
#include "packet/final_table.h"
#include "udp/state.h"

#include <errno.h>
#include <netinet/udp.h>
#include <poll.h>

int udp_socket = -1;

/* Without any of these the port still works, if more slowly or with fewer peers. */
static void set_receive_options(int fd)
{
    socket_set_option(fd, SOL_UDP, UDP_GRO, 1);
    if (model_ip_is_v4(model_wire_address())) {
        socket_set_option(fd, IPPROTO_IP, IP_RECVTOS, 1);
        socket_set_option(fd, IPPROTO_IP, IP_RECVTTL, 1);
    } else {
        socket_set_option(fd, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
        socket_set_option(fd, IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 1);
        socket_set_option(fd, SOL_UDP, UDP_NO_CHECK6_RX, 1); /* cards send no UDP checksum */
    }
}

int udp_open(void)
{
    int error = final_table_open();
    if (error)
        return model_refuse(error, "cannot map a file in %s", model_directory());
    int fd = socket_create();
    if (fd < 0)
        return model_refuse(errno, "cannot make a UDP socket");
    set_receive_options(fd);
    udp_can_segment = !socket_set_option(fd, SOL_UDP, UDP_SEGMENT, 0);
    socket_set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    if (socket_bind(fd, ROCE_UDP_PORT)) {
        error = errno;
        raw_close(fd);
        model_complain("cannot bind UDP port %d of %s: %s", ROCE_UDP_PORT,
                       MODEL_IP_TEXT(model_wire_address()), strerror(error));
        return error;
    }
    udp_socket = fd;
    return 0;
}

void udp_after_fork(void)
{
    if (udp_socket >= 0)
        raw_close(udp_socket);
    udp_socket = -1;
    udp_sending_after_fork();
}

void udp_wait(int timeout_ms)
{
    struct pollfd port = {.fd = udp_socket, .events = POLLIN};
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * MS};
    syscall(SYS_ppoll, &port, 1, timeout_ms < 0 ? NULL : &timeout, NULL, 0);
}
