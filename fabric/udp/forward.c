#include "udp/forward.h"

#include "base/raw.h"
#include "base/scratch.h"
#include "model/files.h"
#include "udp/members.h"

#include <errno.h>
#include <stdio.h>
#include <sys/time.h>
#include <sys/un.h>

enum {
    FULL_WAIT_US = 10000 /* the queue may hold as few as 10: see net.unix.max_dgram_qlen */
};

_Atomic int forward_socket = -1;

/* Its path may be too long for an address, so name it through the descriptor that this returns. */
static int open_address(model_id owner, struct sockaddr_un *address)
{
    SCRATCH_PATH(path);
    model_file_path(owner, "", path);
    int directory = raw_open(path, O_PATH);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path, sizeof address->sun_path, "/proc/thread-self/fd/%d/forwarded",
             directory);
    return directory;
}

static int make_socket(void)
{
    int fd = syscall(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        syscall(SYS_fchmod, fd, 0600);
    return fd;
}

int forward_open(void)
{
    if (forward_socket >= 0)
        return 0;
    struct sockaddr_un address;
    int directory = open_address(model_self, &address);
    if (directory < 0)
        return errno;
    int fd = udp_move_descriptor(make_socket());
    int error = fd < 0 || syscall(SYS_bind, fd, &address, sizeof address) ? errno : 0;
    raw_close(directory);
    if (!error)
        forward_socket = fd;
    else if (fd >= 0)
        raw_close(fd);
    return error;
}

/* A new socket each time, since what a suspended process has not read uses the sender's buffer. */
static int send_arrival(struct sockaddr_un *address, const struct arrival *arrival, int flags)
{
    int fd = make_socket();
    if (fd < 0)
        return errno;
    struct timeval wait = {.tv_usec = FULL_WAIT_US};
    struct iovec parts[] = {{(void *)arrival, sizeof *arrival},
                            {(void *)arrival->datagram.bytes, arrival->datagram.size}};
    struct msghdr message = {
        .msg_name = address, .msg_namelen = sizeof *address, .msg_iov = parts, .msg_iovlen = 2};
    syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait);
    int error = syscall(SYS_sendmsg, fd, &message, flags | MSG_NOSIGNAL) < 0 ? errno : 0;
    raw_close(fd);
    return error;
}

void forward_to(model_id owner, const struct arrival *arrival)
{
    struct sockaddr_un address;
    struct port_member *member = members_find(owner);
    int directory = member ? open_address(owner, &address) : -1;
    if (directory < 0)
        return;
    /* Once waiting has not helped, nobody waits again until the owner has read. */
    if (send_arrival(&address, arrival, member->is_stalled ? MSG_DONTWAIT : 0) == EAGAIN)
        member->is_stalled = true;
    member->has_forwarded = true;
    raw_close(directory);
}

void forward_wake_self(void)
{
    if (!members_self()->has_forwarded)
        forward_to(model_self, &(struct arrival){0});
}

bool forward_take(struct arrival *arrival, uint8_t *buffer)
{
    struct port_member *self = members_self();
    if (LIKELY(!READ_ONCE(self->has_forwarded)))
        return false;
    self->has_forwarded = self->is_stalled = false;
    struct iovec parts[] = {{arrival, sizeof *arrival}, {buffer, MAX_ARRIVAL_BYTES}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    long size = syscall(SYS_recvmsg, forward_socket, &message, MSG_DONTWAIT);
    if (size < (long)sizeof *arrival)
        return false;
    self->has_forwarded = true; /* there may be more */
    arrival->was_forwarded = true;
    arrival->datagram.bytes = buffer;
    arrival->datagram.size = size - sizeof *arrival;
    return true;
}
