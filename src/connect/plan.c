#include "connect/plan.h"

enum {
    ROUTES_MAX = 192,

    LAST_RESORT = 5, /* the priority of rdmacm without IP addresses, unless it was asked for */
};

/* How likely two ports are to reach each other, most likely first. */
enum distance {
    NAMED,
    SAME_SUBNET,
    UNKNOWN,
    LINK_LOCAL,
    OTHER_SUBNET,
    PEER_IS_DOWN,
    NO_WAY
};

static bool is_named(const struct vbi_session *session, const uint8_t ip[16])
{
    if (!session->tcp.address.any.sa_family)
        return false;
    return !memcmp(VBI_IP(&session->tcp.address.any), ip, 16);
}

static enum distance measure(const struct vbi_session *session, const vb_address *ours,
                             const struct vbi_profile_address *theirs)
{
    bool is_ib = ours->port->link == VB_LINK_IB;
    enum vbi_distance distance = vbi_distance(ours, theirs->ip, 0);
    if (!(theirs->flags & VBI_IS_IP) || distance == VBI_NO_WAY ||
        (is_ib && (ours->pkey ^ theirs->pkey) & VBI_PKEY_BASE))
        return NO_WAY;
    if (vbi_ip_is_link_local(theirs->ip) || ours->is_standby)
        return LINK_LOCAL;
    if (distance <= VBI_SAME_SUBNET)
        return is_named(session, theirs->ip) ? NAMED : SAME_SUBNET;
    return is_ib ? OTHER_SUBNET : UNKNOWN; /* RoCE v2 and iWARP cross routers. */
}

/* Both ends need a GID of one type. */
static bool choose_roce_gids(const vb_port *port, const uint8_t ours[16],
                             const struct vbi_profile_address *theirs, struct vbi_route *route)
{
    for (unsigned type = VB_GID_ROCE_V2; type >= VB_GID_ROCE_V1; type--) {
        if (!(theirs->gid_types & 1u << type) || !vbi_find_gid(port, ours, type))
            continue;
        memcpy(route->from.gid, ours, sizeof route->from.gid);
        memcpy(route->to.gid, theirs->ip, sizeof route->to.gid);
        route->from.gid_type = route->to.gid_type = type;
        return true;
    }
    return false;
}

static void consider_addresses(const struct vbi_session *session, const vb_address *ours,
                               const struct vbi_profile_address *theirs, struct vbi_route *route)
{
    const uint8_t *ip = VBI_IP(ours->sockaddr);
    enum distance distance = measure(session, ours, theirs);
    bool is_closer = distance < route->distance ||
                     (distance == route->distance && distance != NO_WAY &&
                      (!route->has_ip || (route->lacks_cm && !(theirs->flags & VBI_LACKS_CM))));
    if (!is_closer || !vbi_address_selected(session->agent->ports, ours) ||
        !vbi_address_selected(session->terms.ports, ours) ||
        (ours->port->link == VB_LINK_ROCE && !choose_roce_gids(ours->port, ip, theirs, route)))
        return;
    route->distance = distance;
    route->has_ip = true;
    route->lacks_cm = theirs->flags & VBI_LACKS_CM;
    route->scope = vbi_sockaddr_scope(ours->sockaddr);
    memcpy(route->from_ip, ip, 16);
    memcpy(route->to_ip, theirs->ip, 16);
    if (ours->port->link == VB_LINK_IB && distance != OTHER_SUBNET) {
        route->from.pkey = ours->pkey;
        route->to.pkey = theirs->pkey;
    }
}

/* RoCE ports with no IP address still have GIDs made from their MAC addresses. */
static void consider_bare_gids(const vb_port *port, const struct vbi_profile_address *theirs,
                               struct vbi_route *route)
{
    VBI_WALK (gid, port->gids) {
        if (route->distance == NO_WAY && vbi_ip_is_link_local(gid->raw) &&
            vbi_ip_is_link_local(theirs->ip) && choose_roce_gids(port, gid->raw, theirs, route))
            route->distance = LINK_LOCAL;
    }
}

static bool pair_ports(const struct vbi_session *session, const vb_port *port, unsigned peer_port,
                       struct vbi_route *route)
{
    const struct vbi_profile *peer = session->peer;
    const struct vbi_profile_address *end = peer->addresses + peer->address_count;
    route->distance = NO_WAY;
    for (const struct vbi_profile_address *theirs = peer->addresses; theirs < end; theirs++) {
        VBI_WALK (ours, port->addresses) {
            if (theirs->port == peer_port)
                consider_addresses(session, ours, theirs, route);
        }
    }
    for (const struct vbi_profile_address *theirs = peer->addresses; theirs < end; theirs++)
        if (theirs->port == peer_port && port->link == VB_LINK_ROCE)
            consider_bare_gids(port, theirs, route);
    if (port->link == VB_LINK_IB && route->distance == NO_WAY)
        route->distance = UNKNOWN;
    if (route->distance == NO_WAY)
        return false;
    if (!peer->ports[peer_port].is_active)
        route->distance = PEER_IS_DOWN;
    return true;
}

/* NULL if the method applies. */
static const char *why_declined(const struct vbi_session *session, const vb_port *port,
                                const struct vbi_profile_port *theirs,
                                const struct vbi_route *route)
{
    if (session->terms.methods.is_excluded[route->method])
        return "this end excludes it (VERBENA_METHODS)";
    if (route->method != VBI_RDMACM && port->link == VB_LINK_IWARP)
        return "iWARP connects only through rdmacm";
    if (!theirs->priorities[route->method])
        return "the peer excludes it (VERBENA_METHODS)";
    if (route->method == VBI_UDCM && !theirs->name.control_qpn)
        return "the peer has no UD queue pair on that port";
    if (route->method == VBI_UDCM && (route->to.pkey ^ theirs->name.pkey) & VBI_PKEY_BASE)
        return "it works only in a port's default partition";
    if (route->method == VBI_OOB && !session->peer->tcp_port)
        return "the peer has no TCP port";
    if (route->method != VBI_RDMACM)
        return NULL;
    const char *no_cm = vbi_why_no_cm(session->agent->host, port);
    if (no_cm)
        return no_cm;
    if (!session->peer->cm_port)
        return "the peer cannot use rdma_cm, or listens at an address that no RDMA port has";
    if (route->lacks_cm)
        return "the peer does not listen at that port's address";
    return route->has_ip || port->link == VB_LINK_IB ? NULL : "the two ports have no IP addresses";
}

static bool is_better(const struct vbi_route *a, const struct vbi_route *b)
{
    bool a_loops = a->from.guid == a->to.guid, b_loops = b->from.guid == b->to.guid;
    if (a->distance != b->distance)
        return a->distance < b->distance;
    if (a->priority != b->priority)
        return a->priority > b->priority;
    if (a_loops != b_loops)
        return a_loops;
    /* Hosts are mostly cabled alike. */
    return a->from.card == a->to.card && a->from.number == a->to.number &&
           (b->from.card != b->to.card || b->from.number != b->to.number);
}

static int add_route(struct vbi_plan *plan, const struct vbi_route *route)
{
    struct vbi_route *routes = realloc(plan->routes, (plan->count + 1) * sizeof *routes);
    if (!routes)
        return vbi_no_memory();
    unsigned at = plan->count;
    for (; at && is_better(route, &routes[at - 1]); at--)
        routes[at] = routes[at - 1];
    routes[at] = *route;
    plan->routes = routes;
    plan->count += plan->count < ROUTES_MAX;
    return 0;
}

static int add_methods(struct vbi_session *session, const vb_port *port,
                       const struct vbi_profile_port *theirs, struct vbi_route *route,
                       struct vbi_plan *plan)
{
    const struct vbi_methods *methods = &session->terms.methods;
    const struct vbi_device *device = session->agent->worker->domain->devices[route->from.card];
    bool has_xrc = vbi_agent_has_xrc(session->agent, device) && theirs->has_xrc;
    int rc = 0;
    for (route->method = 0; route->method < VBI_METHODS && rc == 0; route->method++) {
        const char *why = why_declined(session, port, theirs, route);
        if (why) {
            vbi_session_note(session, "%s: declined: %s", vbi_method_names[route->method], why);
            continue;
        }
        uint8_t ours = vbi_method_priority(methods, route->method, session->rank >= 0, has_xrc);
        route->priority = VBI_MAX(ours, theirs->priorities[route->method]);
        if (route->method == VBI_RDMACM && !route->has_ip && !methods->listed[VBI_RDMACM])
            route->priority = LAST_RESORT;
        route->uses_xrc = has_xrc && route->method != VBI_RDMACM;
        rc = add_route(plan, route);
    }
    return rc;
}

static int add_routes_from(struct vbi_session *session, const vb_port *port,
                           const struct vbi_device *device, struct vbi_plan *plan)
{
    static const char *const link_names[] = {"", "InfiniBand", "RoCE", "iWARP"};
    bool has_match = false;
    int rc = 0;
    for (unsigned i = 0; i < session->peer->port_count && rc == 0; i++) {
        const struct vbi_profile_port *theirs = &session->peer->ports[i];
        struct vbi_route route = {.to = theirs->name, .queue_count = theirs->queue_count};
        vbi_port_name(port, device, &route.from);
        if (theirs->link != port->link ||
            (session->peer_guid && theirs->name.guid != session->peer_guid) ||
            !pair_ports(session, port, i, &route))
            continue;
        has_match = true;
        rc = add_methods(session, port, theirs, &route, plan);
    }
    if (!has_match)
        vbi_session_note(session,
                         "%s:%u: passed over: the peer offers no %s port with an address to match",
                         device->name, port->number, link_names[port->link]);
    return rc;
}

/* The card of a port that the session may dial from now, or NULL. */
static const struct vbi_device *usable_device(struct vbi_session *session, const vb_port *port)
{
    const struct vbi_device *device = vbi_agent_device(session->agent, port, session->terms.ports);
    if (device && port->problem)
        vbi_session_note(session, "%s:%u: passed over: %s", device->name, port->number,
                         port->problem);
    return port->problem ? NULL : device;
}

int vbi_plan_make(struct vbi_session *session, struct vbi_plan *plan)
{
    vbi_plan_free(plan);
    vbi_agent_refresh(session->agent, VBI_SNAPSHOT_AGE_NS);
    int rc = 0;
    VBI_WALK_PORTS (port, session->agent->host) {
        const struct vbi_device *device = rc == 0 ? usable_device(session, port) : NULL;
        if (device)
            rc = add_routes_from(session, port, device, plan);
    }
    return rc;
}

static bool may_use_cm(struct vbi_session *session, const vb_port *port)
{
    const char *why = vbi_why_no_cm(session->agent->host, port);
    if (why)
        vbi_session_note(session, "rdmacm: declined: %s", why);
    return !why;
}

static int add_guid_routes(struct vbi_session *session, struct vbi_route *route,
                           struct vbi_plan *plan)
{
    int rc = 0;
    VBI_WALK_PORTS (port, session->agent->host) {
        const struct vbi_device *device = rc == 0 ? usable_device(session, port) : NULL;
        if (!device || port->link != VB_LINK_IB || !may_use_cm(session, port))
            continue;
        vbi_port_name(port, device, &route->from);
        uint64_t guid = htobe64(route->to.guid = session->dial.target->guid);
        memcpy(route->to.gid, route->from.gid, 8);
        memcpy(route->to.gid + 8, &guid, 8);
        route->to.pkey = route->from.pkey;
        rc = add_route(plan, route);
    }
    if (!plan->count)
        vbi_session_note(session, "a GUID can be reached only from an active InfiniBand port; give "
                                  "the peer's name or IP address instead");
    return rc;
}

int vbi_plan_without_profile(struct vbi_session *session, const union vbi_sockaddr *addresses,
                             int count, struct vbi_plan *plan)
{
    struct vbi_route route = {
        .method = VBI_RDMACM, .lacks_profile = true, .queue_count = VBI_QUEUES_MAX};
    vbi_plan_free(plan);
    if (session->terms.methods.is_excluded[VBI_RDMACM]) {
        vbi_session_note(session,
                         "rdmacm: declined: this end excludes it (VERBENA_METHODS), and "
                         "the other methods need the peer's profile, which comes over TCP");
        return 0;
    }
    if (session->dial.target->guid)
        return add_guid_routes(session, &route, plan);
    if (!may_use_cm(session, NULL))
        return 0;
    int rc = 0;
    route.has_ip = true;
    for (int i = 0; i < count && rc == 0; i++) {
        vbi_ip_from_sockaddr(&addresses[i].any, route.to_ip);
        route.scope = vbi_sockaddr_scope(&addresses[i].any);
        rc = add_route(plan, &route);
    }
    return rc;
}

void vbi_plan_free(struct vbi_plan *plan)
{
    free(plan->routes);
    *plan = (struct vbi_plan){0};
}

struct vbi_route *vbi_plan_best(struct vbi_plan *plan)
{
    struct vbi_route *best = NULL;
    for (unsigned i = 0; i < plan->count; i++)
        if (!plan->routes[i].is_ruled_out && (!best || plan->routes[i].penalty < best->penalty))
            best = &plan->routes[i];
    return best;
}

static bool joins_same_ports(const struct vbi_route *a, const struct vbi_route *b)
{
    return a->from.card == b->from.card && a->from.number == b->from.number &&
           a->to.card == b->to.card && a->to.number == b->to.number &&
           (!a->lacks_profile || !memcmp(a->to_ip, b->to_ip, sizeof a->to_ip));
}

void vbi_plan_defer(struct vbi_plan *plan, const struct vbi_route *silent)
{
    for (unsigned i = 0; i < plan->count; i++) {
        struct vbi_route *route = &plan->routes[i];
        if (joins_same_ports(route, silent) && route->penalty < UINT8_MAX - 1)
            route->penalty += 1 + (route->method == silent->method);
    }
}

void vbi_plan_rule_out(struct vbi_plan *plan, const struct vbi_route *declined)
{
    for (unsigned i = 0; i < plan->count; i++)
        plan->routes[i].is_ruled_out |= joins_same_ports(&plan->routes[i], declined) &&
                                        plan->routes[i].method == declined->method;
}
