#include "udp/state.h"

#include "base/raw.h"

#include <errno.h>

enum {
    SEND_ATTEMPTS = 4,
    DESCRIPTOR_FLOOR = 224
};

_Atomic int udp_socket = -1;
_Atomic bool udp_can_segment, udp_has_errors;
struct udp_datagram *_Atomic udp_late_packet;

bool may_come_from_icmp(int error)
{
    return error && error != EAGAIN && error != ENOBUFS && error != EPERM && error != EINVAL &&
           error != EIO;
}

/* An ICMP error about any earlier packet makes the next call fail, and send nothing. */
int udp_send(const struct udp_route *to, uint16_t port, struct datagram datagram, int flags)
{
    int saved = errno, error, attempts = 0;
    while (may_come_from_icmp(error = socket_send_to(udp_socket, to, port, datagram, flags))) {
        udp_has_errors = true;
        if (++attempts == SEND_ATTEMPTS)
            break;
    }
    errno = saved;
    return error;
}

int udp_move_descriptor(int fd)
{
    int moved = fd < 0 ? -1 : syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, DESCRIPTOR_FLOOR);
    if (moved < 0)
        return fd;
    raw_close(fd);
    return moved;
}
