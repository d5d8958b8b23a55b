#include "connect/tcp_routes.h"

/* In the order in which they are tried. */
enum place {
    AT_RENDEZVOUS, /* on its subnet, so that the user can choose the network */
    ON_LINK,
    ROUTED,
    ALSO_OURS, /* as a container bridge's address is on every host */
    PLACES
};

static enum place nearest(const struct vbi_session *session, const vb_address *first,
                          const uint8_t ip[16], enum place place)
{
    const struct vbi_service *group = session->service;
    VBI_WALK (address, first) {
        if (place == ALSO_OURS || !memcmp(VBI_IP(address->sockaddr), ip, 16))
            return ALSO_OURS;
        if (!vbi_address_has_in_subnet(address, ip))
            continue;
        bool has_rendezvous = group && vbi_address_has_in_subnet(address, group->rendezvous_ip);
        place = has_rendezvous ? AT_RENDEZVOUS : VBI_MIN(place, ON_LINK);
    }
    return place;
}

static enum place place_of(const struct vbi_session *session, const uint8_t ip[16])
{
    const vb_host *host = session->agent->host;
    enum place place = nearest(session, host->other_addresses, ip, ROUTED);
    VBI_WALK_PORTS (port, host)
        place = nearest(session, port->addresses, ip, place);
    return place;
}

static struct vbi_route *add(struct vbi_plan *plan, const uint8_t ip[16], bool is_known,
                             bool is_doubtful)
{
    struct vbi_route *route = &plan->routes[plan->count++];
    *route = (struct vbi_route){.pair = vbi_hash(is_known, ip, 16),
                                .method = VBI_BY_TCP,
                                .tier = VBI_USUAL,
                                .queue_count = 1,
                                .is_known = is_known,
                                .is_doubtful = is_doubtful};
    memcpy(route->to_ip, ip, sizeof route->to_ip);
    return route;
}

/* A forwarder may have the peer's own address, at another port. */
static bool is_listed(const struct vbi_session *session, const uint8_t ip[16])
{
    const struct vbi_plan *plan = &session->dial.plan;
    bool has_own_port = ntohs(session->tcp.address.v4.sin_port) == session->peer->tcp.open;
    for (unsigned i = 0; i < plan->count; i++)
        if (!memcmp(plan->routes[i].to_ip, ip, 16) && (!plan->routes[i].is_known || has_own_port))
            return true;
    return false;
}

/* Containers may share a host name, but then they differ in their addresses. */
static void add_from_profile(struct vbi_session *session)
{
    const struct vbi_profile *peer = session->peer;
    struct vbi_plan *plan = &session->dial.plan;
    bool has_our_name = !strcmp(peer->host, session->agent->host->name);
    bool is_elsewhere = !has_our_name;
    struct vbi_route *loopback = has_our_name && !is_listed(session, vbi_loopback_v4)
                                     ? add(plan, vbi_loopback_v4, false, false)
                                     : NULL;
    for (enum place place = 0; place < PLACES; place++)
        for (unsigned i = 0; i < peer->address_count; i++) {
            const struct vbi_profile_address *address = &peer->addresses[i];
            if (!vbi_profile_address_takes_tcp(address) || place_of(session, address->ip) != place)
                continue;
            is_elsewhere |= place != ALSO_OURS;
            if (!is_listed(session, address->ip))
                add(plan, address->ip, false, true)->is_ambiguous =
                    place == ALSO_OURS && is_elsewhere;
        }
    if (loopback)
        loopback->is_ambiguous = is_elsewhere;
}

int vbi_tcp_routes_add(struct vbi_session *session)
{
    struct vbi_plan *plan = &session->dial.plan;
    if (!(plan->routes = calloc(session->peer->address_count + 2u, sizeof *plan->routes)))
        return vbi_no_memory();
    bool is_known = session->tcp.address.any.sa_family;
    if (is_known)
        add(plan, VBI_IP(&session->tcp.address.any), true, false);
    /* For a first connect by name, that address has just brought the profile. */
    if (!is_known || session->state == VBI_SESSION_CONNECTED)
        add_from_profile(session);
    if (plan->count)
        return 0;
    /* Containers with names of their own may still share this host's network. */
    add(plan, vbi_loopback_v4, false, false)->is_ambiguous = true;
    vbi_session_note(session, "tcp: the peer listens only on loopback: its rendezvous is there, or "
                              "VERBENA_PORTS leaves it no address, or it has only link-local ones");
    return 0;
}
