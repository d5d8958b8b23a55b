/* vb_resolve()'s question to a listener. It has no context and no private thread, so it blocks. */
#include "connect/profile.h"
#include "connect/tcp.h"
#include "discover/resolve.h"

static int fetch_profile(const union vbi_sockaddr *listener, int64_t deadline,
                         struct vbi_socket **socket, struct vbi_profile *profile)
{
    struct vbi_message message = {.type = VBI_MSG_HELLO};
    struct vbi_wire in;
    VBI_TRY(vbi_socket_connect(NULL, listener, socket));
    VBI_TRY(vbi_socket_send(*socket, &message, deadline));
    VBI_TRY(vbi_socket_await(*socket, &in, deadline));
    VBI_TRY(vbi_message_read(in.at, (size_t)(in.end - in.at), &message));
    return vbi_profile_read(message.profile.at, message.profile.len, profile);
}

static int ask_listener(const union vbi_sockaddr *listener, int64_t deadline,
                        struct vbi_peer_ports *ports)
{
    struct vbi_profile profile = {0};
    struct vbi_socket *socket = NULL;
    int rc = fetch_profile(listener, deadline, &socket, &profile);
    vbi_socket_close(socket);
    if (rc < 0)
        return vbi_fail(rc, vb_error_id(), "%s over TCP: %s", VBI_ADDRESS_TEXT(&listener->any),
                        vb_error());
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
