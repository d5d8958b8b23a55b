/* vb_resolve()'s question to a listener. It has no context and no private thread, so it blocks. */
#include "base/fork.h"
#include "connect/profile.h"
#include "connect/socket.h"
#include "discover/resolve.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum {
    HEAD_BYTES = 2
};

/* These two return 0 or an errno value. */

static int move_all(int fd, short direction, uint8_t *bytes, size_t len, int64_t deadline)
{
    while (len) {
        int ready = poll(&(struct pollfd){fd, direction, 0}, 1, vbi_ms_until(deadline));
        if (ready == 0)
            return ETIMEDOUT;
        ssize_t moved =
            direction == POLLIN ? recv(fd, bytes, len, 0) : send(fd, bytes, len, MSG_NOSIGNAL);
        if (moved == 0)
            return ECONNRESET;
        if (moved < 0 && errno != EAGAIN && errno != EINTR)
            return errno;
        bytes += VBI_MAX(moved, 0);
        len -= VBI_MAX(moved, 0);
    }
    return 0;
}

/* Leaves the answer in @frame, after the head. */
static int greet(int fd, uint8_t frame[HEAD_BYTES + VBI_MESSAGE_MAX], size_t *len, int64_t deadline)
{
    *len = vbi_message_write(&(struct vbi_message){.type = VBI_MSG_HELLO}, 0, frame + HEAD_BYTES);
    struct vbi_writer out = vbi_writer(frame, HEAD_BYTES);
    vbi_put_number(&out, *len, HEAD_BYTES);
    int err = move_all(fd, POLLOUT, frame, HEAD_BYTES + *len, deadline);
    if (!err)
        err = move_all(fd, POLLIN, frame, HEAD_BYTES, deadline);
    if (err)
        return err;
    struct vbi_reader in = vbi_reader(frame, HEAD_BYTES);
    *len = vbi_get_number(&in, HEAD_BYTES);
    return *len > VBI_MESSAGE_MAX ? EPROTO
                                  : move_all(fd, POLLIN, frame + HEAD_BYTES, *len, deadline);
}

static int fetch_profile(const union vbi_sockaddr *listener, int64_t deadline,
                         struct vbi_profile *profile)
{
    uint8_t frame[HEAD_BYTES + VBI_MESSAGE_MAX];
    size_t len = 0;
    int fd =
        VBI_FD_OPEN(socket(listener->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    int err = fd < 0 || (connect(fd, &listener->any, vbi_sockaddr_len(listener)) != 0 &&
                         errno != EINPROGRESS)
                  ? errno
                  : greet(fd, frame, &len, deadline);
    vbi_fd_close(fd);

    char text[VBI_TEXT_MAX];
    struct vbi_message message;
    vbi_sockaddr_text(&listener->any, text);
    if (err)
        return vbi_fail_errno(err, "%s over TCP", text);
    int rc = vbi_message_read(frame + HEAD_BYTES, len, &message);
    if (rc == 0 && message.type != VBI_MSG_PROFILE)
        rc = vbi_fail(VB_EPEER, "protocol", "it did not answer with its profile");
    if (rc == 0)
        rc = vbi_profile_read(message.profile.at, message.profile.len, profile);
    return rc < 0 ? vbi_fail(rc, vb_error_id(), "%s over TCP: %s", text, vb_error()) : 0;
}

static int ask_listener(const union vbi_sockaddr *listener, int64_t deadline,
                        struct vbi_peer_ports *ports)
{
    struct vbi_profile profile = {0};
    int rc = fetch_profile(listener, deadline, &profile);
    if (rc < 0)
        return rc;
    for (unsigned i = 0; i < profile.address_count; i++) {
        const struct vbi_profile_address *address = &profile.addresses[i];
        if (address->is_ip && address->port < profile.port_count &&
            profile.ports[address->port].is_active && ports->address_count < VBI_ADDRESSES_MAX)
            vbi_ip_to_sockaddr(address->ip, ntohs(listener->v4.sin_port),
                               &ports->addresses[ports->address_count++]);
    }
    for (unsigned i = 0; i < profile.port_count && ports->guid_count < VBI_ADDRESSES_MAX; i++)
        if (profile.ports[i].link == VB_LINK_IB && profile.ports[i].is_active)
            ports->guids[ports->guid_count++] = profile.ports[i].name.guid;
    return 0;
}

int vb_resolve(const char *target, const vb_resolve_options *options, const vb_route **route)
{
    return vbi_resolve(target, options, ask_listener, route);
}
