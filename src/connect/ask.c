/* vb_resolve()'s question to a listener. It has no context and no private thread, so it blocks. */
#include "base/error.h"
#include "connect/profile.h"
#include "connect/tcp.h"
#include "discover/resolve.h"

static int fetch_profile(const union vbi_sockaddr *listener, int64_t deadline,
                         struct vbi_profile *profile)
{
    char text[VBI_TEXT_MAX];
    struct vbi_socket *socket = NULL;
    struct vbi_message message = {.type = VBI_MSG_HELLO};
    struct vbi_wire in;
    int rc = vbi_socket_connect(NULL, listener, &socket);
    if (rc == 0)
        rc = vbi_socket_send(socket, &message, deadline);
    if (rc == 0)
        rc = vbi_socket_await(socket, &in, deadline);
    if (rc == 0)
        rc = vbi_message_read(in.at, (size_t)(in.end - in.at), &message);
    if (rc == 0)
        rc = vbi_profile_read(message.profile.at, message.profile.len, profile);
    vbi_socket_close(socket);
    if (rc < 0)
        vbi_set_error(vb_error_id(), "%s over TCP: %s", vbi_sockaddr_text(&listener->any, text),
                      vb_error());
    return rc;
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
        if (address->flags & VBI_IS_IP && address->port < profile.port_count &&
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
