#include "connect/plan.h"

#include "connect/choice.h"
#include "connect/tcp_routes.h"

enum {
    LAST_RESORT = 5, /* the priority of rdmacm without IP addresses, unless it was asked for */
};

struct planner {
    struct vbi_session *session;
    struct vbi_pair_wishes wishes;
    struct vbi_device *devices[VBI_PROFILE_PORTS];
};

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
    if (route->method == VBI_UDCM && !(port->capabilities & VB_CAN_UD))
        return "this card has no UD queue pairs";
    if (route->method == VBI_UDCM && !theirs->name.control_qpn)
        return "the peer has no UD queue pair on that port";
    if (route->method == VBI_UDCM && !vbi_same_partition(route->to.pkey, theirs->name.pkey))
        return "it works only in the first partition of which the peer is a full member";
    if (route->method == VBI_OOB && !session->peer->tcp.open)
        return "the peer has no TCP port";
    if (route->method != VBI_RDMACM)
        return NULL;
    const char *no_cm = vbi_why_no_cm(session->agent->host, port);
    if (no_cm)
        return no_cm;
    if (!session->peer->cm.open)
        return "the peer cannot use rdma_cm, or listens at an address that no RDMA port has";
    if (route->lacks_cm)
        return "the peer does not listen at that port's address";
    return route->has_ip || port->link == VB_LINK_IB ? NULL : "the two ports have no IP addresses";
}

/* Insert @route among those of its pair, by priority. */
static void add_route(struct vbi_plan *plan, const struct vbi_route *route)
{
    struct vbi_route *at = plan->routes + plan->count++;
    for (; at > plan->routes && at[-1].pair == route->pair && at[-1].priority < route->priority;
         at--)
        *at = at[-1];
    *at = *route;
}

static void add_methods(struct vbi_session *session, const struct vbi_pair *pair,
                        const struct vbi_device *device, struct vbi_route *route)
{
    const struct vbi_methods *methods = &session->terms.methods;
    bool has_xrc = vbi_agent_has_xrc(session->agent, device) && pair->theirs->has_xrc;
    for (route->method = 0; route->method < VBI_METHODS; route->method++) {
        const char *why = why_declined(session, pair->port, pair->theirs, route);
        if (why) {
            vbi_session_note(session, "%s: declined: %s", vbi_method_names[route->method], why);
            continue;
        }
        uint8_t ours = vbi_method_priority(methods, route->method, session->rank >= 0, has_xrc);
        route->priority = VBI_MAX(ours, pair->theirs->priorities[route->method]);
        if (route->method == VBI_RDMACM && !route->has_ip && !methods->listed[VBI_RDMACM])
            route->priority = LAST_RESORT;
        route->uses_xrc = has_xrc && route->method != VBI_RDMACM;
        add_route(&session->dial.plan, route);
    }
}

static void add_rdmacm(struct vbi_session *session, const vb_port *port, struct vbi_route *route)
{
    const char *why = vbi_why_no_cm(session->agent->host, port);
    route->method = VBI_RDMACM;
    route->lacks_profile = true;
    route->queue_count = VBI_QUEUES_MAX;
    if (why)
        vbi_session_note(session, "rdmacm: declined: %s", why);
    else
        add_route(&session->dial.plan, route);
}

static uint64_t hash_end(uint64_t seed, const struct vbi_port_name *name, const uint8_t ip[16])
{
    uint16_t numbers[] = {name->card, name->number, name->pkey, name->interface};
    return vbi_hash(vbi_hash(vbi_hash(seed, numbers, sizeof numbers), name->gid, 16), ip, 16);
}

static struct vbi_route route_of(const struct planner *self, const struct vbi_pair *pair)
{
    struct vbi_route route = {.speed_mbps = pair->speed_mbps,
                              .peer_label = pair->theirs->label,
                              .tier = pair->tier,
                              .queue_count = pair->theirs->queue_count,
                              .has_ip = pair->address,
                              .is_doubtful = vbi_pair_is_doubtful(self->wishes.host, pair),
                              .lacks_ud = pair->theirs->lacks_ud ||
                                          !(pair->port->capabilities & VB_CAN_UD)};
    vbi_pair_name_ends(pair, self->wishes.own.settings, &route.from, &route.to);
    route.from.card = self->devices[pair->own_index]->index;
    if (pair->address) {
        vbi_ip_from_sockaddr(pair->address->sockaddr, route.from_ip);
        memcpy(route.to_ip, pair->their_address->ip, sizeof route.to_ip);
        route.scope = vbi_sockaddr_scope(pair->address->sockaddr);
        route.shares_source = vbi_address_is_shared(self->wishes.host, pair->address);
        route.lacks_cm = pair->their_address->flags & VBI_LACKS_CM;
    }
    route.pair = hash_end(hash_end(0, &route.from, route.from_ip), &route.to, route.to_ip);
    return route;
}

static void pass_over(void *context, const vb_port *port, const char *why)
{
    struct vbi_session *session = context;
    if (session->transport == VBI_VERBS)
        vbi_session_note(session, "%s:%u: passed over: %s", port->device->name, port->number, why);
}

/*
 * Two ranks use the card of the same one of them, whichever dials. Their distance says which, so
 * that a shift or an exchange spreads over all cards, and so does traffic to or from one rank.
 */
static struct vbi_locality locality_of(const struct vbi_session *session)
{
    struct vbi_locality locality = session->terms.locality;
    if (session->rank < 0 || !session->service)
        return locality;
    int distance = session->rank - (int)session->service->rank;
    if (__builtin_parity(abs(distance)) != (distance > 0))
        locality.local_rank = session->peer->local_rank;
    return locality;
}

static void make_wishes(struct planner *self)
{
    struct vbi_session *session = self->session;
    struct vbi_agent *agent = session->agent;
    vbi_agent_refresh(agent, VBI_SNAPSHOT_AGE_NS);
    self->wishes = (struct vbi_pair_wishes){.host = agent->host,
                                            .locality = locality_of(session),
                                            .peer_guid = session->peer_guid,
                                            .dialled = session->dial.addresses,
                                            .dialled_count = session->dial.address_count,
                                            .is_typed = session->dial.address_count &&
                                                        vbi_target_is_numeric(session->dial.target),
                                            .pass_over = pass_over,
                                            .context = session};
    vbi_terms_ports(agent, &session->terms, true, &self->wishes.own, self->devices);
    VBI_WALK_PORTS (port, agent->host) {
        if (port->problem && vbi_agent_device(agent, port, session->terms.ports))
            pass_over(session, port, port->problem);
    }
}

static int make(struct vbi_session *session, const struct vbi_profile *peer)
{
    struct planner self = {.session = session};
    struct vbi_plan *plan = &session->dial.plan;
    struct vbi_pairs pairs;
    vbi_plan_free(plan);
    make_wishes(&self);
    int rc = vbi_pairs_choose(&self.wishes, peer, &pairs);
    if (rc == 0 && pairs.count &&
        !(plan->routes = calloc(pairs.count, VBI_METHODS * sizeof *plan->routes)))
        rc = vbi_no_memory();
    for (unsigned i = 0; i < pairs.count && rc == 0; i++) {
        const struct vbi_pair *pair = &pairs.at[i];
        struct vbi_route route = route_of(&self, pair);
        if (peer->is_made_up)
            add_rdmacm(session, pair->port, &route);
        else
            add_methods(session, pair, self.devices[pair->own_index], &route);
    }
    session->dial.has_path |= pairs.count && !plan->count; /* What lacks is a method. */
    free(pairs.at);
    return rc;
}

/* Name in @route the ports that RDMA would try first, if there are any; see described_rail.h. */
static int name_best_pair(struct vbi_session *session, struct vbi_route *route)
{
    struct planner self = {.session = session};
    struct vbi_pairs pairs;
    make_wishes(&self);
    int rc = vbi_pairs_choose(&self.wishes, session->peer, &pairs);
    for (unsigned i = 0; i < pairs.count && rc == 0; i++) {
        struct vbi_route other = route_of(&self, &pairs.at[i]);
        if (!i || !other.is_doubtful) {
            route->from = other.from;
            route->to = other.to;
        }
        if (!other.is_doubtful)
            break;
    }
    free(pairs.at);
    return rc;
}

static int add_shm(struct vbi_session *session)
{
    struct vbi_plan *plan = &session->dial.plan;
    struct vbi_route route = {.pair = 1, .method = VBI_BY_SHM, .queue_count = 1};
    if (vbi_choice_has_rdma(session->agent, session->peer->transports))
        VBI_TRY(name_best_pair(session, &route));
    if (!(plan->routes = malloc(sizeof route)))
        return vbi_no_memory();
    add_route(plan, &route);
    return 0;
}

int vbi_plan_make(struct vbi_session *session)
{
    vbi_plan_free(&session->dial.plan);
    VBI_TRY(vbi_choice_make(session));
    if (session->transport == VBI_VERBS)
        return make(session, session->peer);
    return session->transport == VBI_SHM ? add_shm(session) : vbi_tcp_routes_add(session);
}

int vbi_plan_without_profile(struct vbi_session *session)
{
    struct vbi_profile peer;
    uint64_t guid = session->dial.target->guid;
    vbi_plan_free(&session->dial.plan);
    if (!session->agent->iface) {
        if (guid)
            vbi_session_note(session, "only RDMA reaches a GUID, and this context is without it; "
                                      "give the peer's name or IP address instead");
        return 0;
    }
    if (session->terms.methods.is_excluded[VBI_RDMACM]) {
        vbi_session_note(session,
                         "rdmacm: declined: this end excludes it (VERBENA_METHODS), and "
                         "the other methods need the peer's profile, which comes over TCP");
        return 0;
    }
    if (guid)
        vbi_profile_of_guid(guid, &peer);
    else
        vbi_profile_of_addresses(session->dial.addresses, session->dial.address_count, &peer);
    VBI_TRY(make(session, &peer));
    if (guid && !session->dial.plan.count)
        vbi_session_note(session, "a GUID can be reached only from an active InfiniBand port; give "
                                  "the peer's name or IP address instead");
    return 0;
}

void vbi_plan_free(struct vbi_plan *plan)
{
    free(plan->routes);
    *plan = (struct vbi_plan){0};
}

/*
 * A slow port stays the first rail for good, so each method gets its turn on the fast ones first.
 * The typed address loses its lead once it has failed.
 */
static unsigned rank_of(const struct vbi_route *route)
{
    unsigned tier =
        route->penalty || route->suspicion ? VBI_MAX(route->tier, VBI_USUAL) : route->tier;
    return route->penalty / VBI_TIMED_OUT << 16 | tier << 8 | route->penalty % VBI_TIMED_OUT << 4 |
           route->suspicion;
}

bool vbi_route_is_preferred(const struct vbi_route *route, const struct vbi_route *other)
{
    return rank_of(route) < rank_of(other);
}

void vbi_plan_defer(struct vbi_plan *plan, const struct vbi_route *silent, bool is_path_at_fault)
{
    for (unsigned i = 0; i < plan->count; i++) {
        struct vbi_route *route = &plan->routes[i];
        if (route->pair != silent->pair || route->penalty >= UINT8_MAX - 2 * VBI_TIMED_OUT)
            continue;
        if (route->method == silent->method)
            route->penalty = (route->penalty / VBI_TIMED_OUT + 1) * VBI_TIMED_OUT + 1;
        else if (is_path_at_fault)
            route->penalty = (route->penalty / VBI_TIMED_OUT + 1) * VBI_TIMED_OUT;
        else
            route->penalty |= 1;
    }
}

void vbi_plan_suspect(struct vbi_plan *plan, const struct vbi_route *lost)
{
    for (unsigned i = 0; i < plan->count; i++) {
        struct vbi_route *route = &plan->routes[i];
        route->suspicion =
            (route->from.card == lost->from.card && route->from.number == lost->from.number) +
            (route->to.card == lost->to.card && route->to.number == lost->to.number);
    }
}

void vbi_plan_rule_out(struct vbi_plan *plan, const struct vbi_route *declined, bool by_any_method)
{
    for (unsigned i = 0; i < plan->count; i++)
        plan->routes[i].is_ruled_out |=
            plan->routes[i].pair == declined->pair &&
            (by_any_method || plan->routes[i].method == declined->method);
}
