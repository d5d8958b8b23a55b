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
                        struct vbi_profile *profile)
{
    struct vbi_socket *socket = NULL;
    int rc = fetch_profile(listener, deadline, &socket, profile);
    vbi_socket_close(socket);
    if (rc < 0)
        return vbi_fail(rc, vb_error_id(), "%s over TCP: %s", VBI_ADDRESS_TEXT(&listener->any),
                        vb_error());
    return 0;
}

int vb_resolve(const char *target, const vb_resolve_options *options, const vb_route **route)
{
    return vbi_resolve(target, options, ask_listener, route);
}
