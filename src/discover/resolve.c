/*
 * From a target to a route, keeping the reason for each step.
 *
 * The route is the first of the chooser's pairs that works. The pairs come from the profile of the
 * listener at the target, as a connect's do, or else from one made up of the target's addresses.
 */
#include "discover/resolve.h"

#include "base/settings.h"
#include "discover/arena.h"
#include "discover/pair_order.h"
#include "discover/pair_trial.h"

enum {
    DEFAULT_TIMEOUT_MS = 10000,
    /* Of the timeout, for a listener: where it is the only hope, and where addresses may do. */
    ASK_SHARE = 4,
    QUICK_ASK_SHARE = 20,
};

struct resolver {
    vb_route route;
    struct vbi_arena arena;
    const vb_host *host;
    const char *ports;
    vbi_ask_listener *ask_listener;
    struct vbi_path_settings settings;
    struct vbi_target target;
    struct vbi_pair_wishes wishes;
    struct vbi_profile peer;
    struct vbi_pairs pairs;
    struct sockaddr_storage remote;
    int64_t timeout_ns, deadline;
    const char *unpaired, *unasked; /* lines for the error: of ports, and of listeners */
};

/* Without its port number, which has no part in a route. */
#define IP_TEXT(address) VBI_ADDRESS_TEXT(vbi_sockaddr_bare(address, &(union vbi_sockaddr){0}))

static void add_step(struct resolver *resolver, const char *subject, bool passed_over,
                     const char *text)
{
    vb_step step = {.subject = subject, .text = text, .passed_over = passed_over};
    vbi_chain(&resolver->route.steps, vbi_arena_copy(&resolver->arena, &step, sizeof step));
}

static const char *why_this_gid(const vb_route *route)
{
    if (route->port->link != VB_LINK_ROCE)
        return "the port's own";
    if (!route->address)
        return "the port's default, since it has no IP address";
    return route->gid->type == VB_GID_ROCE_V2 ? "it holds that address, and is RoCE v2"
                                              : "it holds that address; there is only RoCE v1";
}

/* An address of this host that no port has, or the alias that Debian gives the host's name. */
static bool is_this_host(const vb_host *host, const uint8_t ip[16])
{
    static const uint8_t alias[16] = {[10] = 0xff, 0xff, 127, 0, 1, 1};
    VBI_WALK (address, host->other_addresses) {
        if (memcmp(VBI_IP(address->sockaddr), ip, 16) == 0)
            return true;
    }
    return memcmp(alias, ip, sizeof alias) == 0;
}

static char *list_of(const union vbi_sockaddr *addresses, int count, char list[VBI_ERROR_MAX])
{
    for (int i = 0; i < count; i++)
        vbi_text_add(list, VBI_ERROR_MAX, "%s%s", i ? ", " : "", IP_TEXT(&addresses[i].any));
    return list;
}

#define CHOSE(resolver, subject, ...) \
    add_step(resolver, subject, false, vbi_arena_text(&(resolver)->arena, __VA_ARGS__))
#define PASSED(resolver, subject, ...) \
    add_step(resolver, subject, true, vbi_arena_text(&(resolver)->arena, __VA_ARGS__))

static const char *why_this_port(const struct vbi_pair *pair)
{
    static const char *const reasons[] = {
        [VBI_OWN_PORT] = "it is the target's own",
        [VBI_ON_LINK] = "it is in the same subnet",
        [VBI_ROUTED] = "the routing table leads through it",
        [VBI_BY_GID] = "its subnet has that GUID",
        [VBI_OTHER_SUBNET] = "it reaches that GUID",
        [VBI_LINK_LOCAL] = "it is on the same link",
    };
    return reasons[pair->reach];
}

static void start_at(struct resolver *resolver, const struct vbi_pair *pair)
{
    vb_route *route = &resolver->route;
    const vb_port *port = route->port = pair->port;
    const vb_pkey *pkey = vbi_find_pkey(port, pair->pkey);
    route->address = pair->address;
    route->gid = pair->gid;
    route->pkey = pair->pkey;
    route->pkey_index = pkey ? pkey->index : 0;
    route->mtu = VBI_MIN(port->mtu, resolver->settings.mtu);
    if (pair->address) {
        vbi_ip_to_storage(pair->their_address->ip, resolver->target.port,
                          vbi_sockaddr_scope(pair->address->sockaddr), &resolver->remote);
        route->peer_address = (struct sockaddr *)&resolver->remote;
        CHOSE(resolver, "port", "%s:%u, from %s on %s: %s", port->device->name, port->number,
              IP_TEXT(pair->address->sockaddr), pair->address->interface, why_this_port(pair));
    } else {
        CHOSE(resolver, "port", "%s:%u: %s", port->device->name, port->number, why_this_port(pair));
    }
    CHOSE(resolver, "gid", "index %u, %s: %s", route->gid->index, VBI_GID_TEXT(route->gid->raw),
          why_this_gid(route));
}

static void end_at(struct resolver *resolver, const struct vbi_pair *pair,
                   const struct vbi_trial *trial)
{
    vb_route *route = &resolver->route;
    const struct vbi_path_settings *settings = &resolver->settings;
    const struct vbi_path_record *record = &trial->record;
    bool is_ib = pair->port->link == VB_LINK_IB;
    memcpy(route->peer_gid, trial->peer_gid, sizeof route->peer_gid);
    if (trial->has_record)
        route->mtu = VBI_MIN(route->mtu, record->mtu);
    if (is_ib)
        route->peer_lid = trial->has_record ? record->dlid : pair->theirs->name.lid;
    route->service_level =
        settings->service_level < 0 ? record->service_level : (uint32_t)settings->service_level;
    route->traffic_class =
        settings->traffic_class < 0 ? record->traffic_class : settings->traffic_class;
    CHOSE(resolver, "path", "to GID %s, MTU %u, service level %u: %s",
          VBI_GID_TEXT(route->peer_gid), route->mtu, route->service_level,
          is_ib && trial->has_record
              ? "from the subnet manager's path record"
              : "the MTU is this end's, and a connection uses the smaller of the two");
}

static void on_failed(void *context, const struct vbi_pair *pair)
{
    struct resolver *resolver = context;
    if (pair->address)
        PASSED(resolver, "address", "%s from %s: %s", VBI_IP_TEXT(pair->their_address->ip),
               IP_TEXT(pair->address->sockaddr), vb_error());
    else
        PASSED(resolver, "port", "%s:%u to %s in partition %#x: %s", pair->port->device->name,
               pair->port->number, VBI_GUID_TEXT(pair->theirs->name.guid), pair->pkey, vb_error());
}

static void on_unpaired(void *context, const vb_port *port, const char *why)
{
    struct resolver *resolver = context;
    resolver->unpaired = vbi_arena_text(&resolver->arena, "%s\n  %s:%u: %s", resolver->unpaired,
                                        port->device->name, port->number, why);
}

static bool choose(struct resolver *resolver)
{
    free(resolver->pairs.at);
    resolver->unpaired = "";
    if (vbi_pairs_choose(&resolver->wishes, &resolver->peer, &resolver->pairs) == 0)
        return resolver->pairs.count;
    resolver->arena.exhausted = true;
    resolver->pairs.count = 0;
    return false;
}

static bool try_pairs(struct resolver *resolver, bool is_own)
{
    struct vbi_trial trial = {.wishes = &resolver->wishes,
                              .timeout_ns = resolver->timeout_ns,
                              .deadline = resolver->deadline,
                              .failed = on_failed};
    const struct vbi_pair *pair = vbi_trial_run(&trial, &resolver->pairs);
    if (!pair)
        return false;
    if (pair->address && !is_own)
        CHOSE(resolver, "address", "%s: %s", VBI_IP_TEXT(pair->their_address->ip),
              trial.is_assumed ? "taken on trust, since rdma_cm cannot be asked"
                               : "an RDMA port answers there");
    else if (trial.is_assumed && !is_own)
        CHOSE(resolver, "port", "the peer's GID is taken on trust, since rdma_cm cannot be asked");
    start_at(resolver, pair);
    end_at(resolver, pair, &trial);
    return true;
}

static bool try_own_ports(struct resolver *resolver)
{
    resolver->peer = (struct vbi_profile){0};
    vbi_profile_of_ports(&resolver->wishes.own, NULL, NULL, &resolver->peer);
    return choose(resolver) && try_pairs(resolver, true);
}

/* Returns whether one of them is this host's own. */
static bool pass_over_unpaired(struct resolver *resolver)
{
    bool is_here = false;
    for (unsigned i = 0; i < resolver->peer.address_count; i++) {
        const struct vbi_profile_address *address = &resolver->peer.addresses[i];
        bool has_pair = false, is_own = is_this_host(resolver->host, address->ip);
        for (unsigned j = 0; j < resolver->pairs.count; j++)
            has_pair |= resolver->pairs.at[j].their_address == address;
        is_here |= is_own;
        if (!has_pair)
            PASSED(resolver, "address", "%s: %s", IP_TEXT(&resolver->wishes.dialled[i].any),
                   is_own ? "it is this host's own, but no RDMA port has it"
                          : "no route leads there from an RDMA port that may be used");
    }
    return is_here;
}

static void tell_offer(struct resolver *resolver, const union vbi_sockaddr *listener)
{
    const struct vbi_profile *peer = &resolver->peer;
    char list[VBI_ERROR_MAX] = "";
    for (const struct vbi_profile_address *address = peer->addresses;
         address < peer->addresses + peer->address_count; address++)
        if (address->flags & VBI_IS_IP && address->port != VBI_NO_PORT &&
            peer->ports[address->port].is_active)
            vbi_text_add(list, sizeof list, "%s%s", *list ? ", " : "", VBI_IP_TEXT(address->ip));
    for (const struct vbi_profile_port *port = peer->ports; port < peer->ports + peer->port_count;
         port++)
        if (port->link == VB_LINK_IB && port->is_active)
            vbi_text_add(list, sizeof list, "%s%s", *list ? ", " : "",
                         VBI_GUID_TEXT(port->name.guid));
    /* Unless the name gives an address of a port, the listener's answer stands in for it. */
    bool has_dialled = false;
    for (unsigned i = 0; i < peer->address_count; i++)
        has_dialled |= peer->addresses[i].port != VBI_NO_PORT &&
                       vbi_find_dialled(&resolver->wishes, &peer->addresses[i]);
    CHOSE(resolver, has_dialled ? "port" : "name", "asked over TCP, the listener at %s offers %s",
          VBI_ADDRESS_TEXT(&listener->any), *list ? list : "no address");
}

/* Returns whether a listener has answered. Its profile is then the peer's. */
static bool ask_listeners(struct resolver *resolver, int share)
{
    int64_t span_ns = resolver->timeout_ns / share;
    int64_t end = VBI_MIN(vbi_now() + ASK_SHARE * span_ns, resolver->deadline);
    struct vbi_profile profile;
    resolver->unasked = "";
    for (unsigned i = 0; i < resolver->wishes.dialled_count; i++) {
        int64_t deadline = vbi_now() + span_ns;
        if (resolver->ask_listener(&resolver->wishes.dialled[i], VBI_MIN(deadline, end),
                                   &profile) == 0) {
            resolver->peer = profile;
            tell_offer(resolver, &resolver->wishes.dialled[i]);
            return true;
        }
        resolver->unasked =
            vbi_arena_text(&resolver->arena, "%s\n  %s", resolver->unasked, vb_error());
    }
    return false;
}

static bool resolve_name(struct resolver *resolver, const union vbi_sockaddr *addresses, int count)
{
    const char *name = resolver->target.host;
    resolver->wishes.dialled = addresses;
    resolver->wishes.dialled_count = count;
    resolver->wishes.is_typed = vbi_target_is_numeric(&resolver->target);
    if (resolver->wishes.is_typed)
        CHOSE(resolver, "name", "%s is an address already", name);
    else
        CHOSE(resolver, "name", "%s gives %s", name,
              list_of(addresses, count, (char[VBI_ERROR_MAX]){0}));
    vbi_profile_of_addresses(addresses, count, &resolver->peer);
    bool may_do = choose(resolver), is_here = pass_over_unpaired(resolver);
    if (!may_do || !ask_listeners(resolver, QUICK_ASK_SHARE)) {
        if (try_pairs(resolver, false))
            return true;
        if (!ask_listeners(resolver, is_here ? QUICK_ASK_SHARE : ASK_SHARE))
            return is_here && try_own_ports(resolver);
    }
    return choose(resolver) && try_pairs(resolver, false);
}

static bool resolve_guid(struct resolver *resolver)
{
    uint64_t guid = resolver->wishes.peer_guid = resolver->target.guid;
    CHOSE(resolver, "name", "%s is a port GUID, which needs no IP address", VBI_GUID_TEXT(guid));
    for (unsigned i = 0; i < resolver->wishes.own.count; i++) {
        const vb_port *port = resolver->wishes.own.at[i];
        if (port->guid == guid && port->link != VB_LINK_IB)
            return try_own_ports(resolver);
    }
    vbi_profile_of_guid(guid, &resolver->peer);
    return choose(resolver) && try_pairs(resolver, false);
}

static int find_ports(struct resolver *resolver)
{
    resolver->wishes = (struct vbi_pair_wishes){
        .host = resolver->host,
        .own = {.settings = &resolver->settings, .selectors = {resolver->ports}},
        .locality = vbi_locality_here(),
        .pass_over = on_unpaired,
        .context = resolver};
    struct vbi_own_ports *own = &resolver->wishes.own;
    VBI_WALK_PORTS (port, resolver->host) {
        if (port->problem || !vbi_port_selected(resolver->ports, port))
            PASSED(resolver, "port", "%s:%u: %s", port->device->name, port->number,
                   port->problem ? port->problem : "it is not among the chosen ports");
        else if (own->count < VBI_PROFILE_PORTS)
            own->at[own->count++] = port;
    }
    return own->count ? 0 : vbi_fail_no_port(resolver->ports, resolver->host);
}

static int fail_unresolved(struct resolver *resolver, const char *target)
{
    const char *reasons = "";
    VBI_WALK (step, resolver->route.steps)
        if (step->passed_over)
            reasons = vbi_arena_text(&resolver->arena, "%s\n  %s", reasons, step->text);
    reasons =
        vbi_arena_text(&resolver->arena, "%s%s%s", reasons, resolver->unpaired, resolver->unasked);
    if (resolver->target.guid)
        return vbi_fail(VB_EUNREACH, "no-route",
                        "no InfiniBand port reaches %s; check it against the port's GUID, not the "
                        "card's, in `verbena info` on that host%s",
                        target, reasons);
    return vbi_fail(VB_EUNREACH, "no-rdma-address",
                    "%s gives no address that RDMA reaches; use one that `verbena info` shows on "
                    "that host, or start a listener there, which is then asked over TCP%s",
                    target, reasons);
}

static int resolve(struct resolver *resolver, const char *target)
{
    union vbi_sockaddr addresses[VBI_ADDRESSES_MAX];
    VBI_TRY(vbi_target_parse(target, false, &resolver->target));
    VBI_TRY(vb_discover(&resolver->host));
    VBI_TRY(vbi_selector_check(resolver->ports, resolver->host));
    VBI_TRY(find_ports(resolver));
    int count = resolver->target.guid ? 0 : vbi_target_lookup(&resolver->target, addresses);
    VBI_TRY(count);
    bool found =
        resolver->target.guid ? resolve_guid(resolver) : resolve_name(resolver, addresses, count);
    if (resolver->arena.exhausted)
        return vbi_no_memory();
    return found ? 0 : fail_unresolved(resolver, target);
}

int vbi_resolve(const char *target, const vb_resolve_options *options,
                vbi_ask_listener *ask_listener, const vb_route **route)
{
    if (!target || !route)
        return vbi_null_argument("vb_resolve()");
    *route = NULL;
    vb_resolve_options settings;
    VBI_TRY(VBI_READ_OPTIONS(&settings, options, 0, vb_resolve_options));
    if (settings.reserved)
        return vbi_fail(VB_EINVAL, "options", "vb_resolve_options.reserved must be 0");
    VBI_TRY(vbi_setting_quantity(&settings.timeout_ms, "VERBENA_TIMEOUT_MS", VBI_UNIT_MS, 1,
                                 INT32_MAX, DEFAULT_TIMEOUT_MS));
    struct vbi_path_settings path_settings;
    VBI_TRY(vbi_path_settings_read(&(vb_options){0}, settings.timeout_ms, &path_settings));

    struct resolver *resolver = calloc(1, sizeof *resolver);
    if (!resolver)
        return vbi_no_memory();
    resolver->ports = vbi_setting(settings.ports, "VERBENA_PORTS");
    resolver->ask_listener = ask_listener;
    resolver->settings = path_settings;
    resolver->timeout_ns = settings.timeout_ms * VBI_MS;
    resolver->deadline = vbi_now() + resolver->timeout_ns;
    resolver->unpaired = resolver->unasked = "";
    int rc = resolve(resolver, target);
    if (rc < 0)
        vb_route_free(&resolver->route);
    else
        *route = &resolver->route;
    return rc;
}

void vb_route_free(const vb_route *route)
{
    if (!route)
        return;
    struct resolver *resolver = VBI_OWNER(route, struct resolver, route);
    free(resolver->pairs.at);
    vb_host_free(resolver->host);
    vbi_arena_free(&resolver->arena);
    free(resolver);
}
