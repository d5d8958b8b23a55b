/*
 * From a target to a route, keeping the reason for each step.
 *
 * Each address of the name is tried from each local address in its subnet, and then wherever the
 * routing table leads. A source is bound whenever it is known, since two ports in one subnet would
 * otherwise be confused. A GUID is looked for in the subnet of each InfiniBand port. If all that
 * fails, the name may give a management address, so the listener there is asked for its ports.
 */
#include "discover/resolve.h"

#include "base/settings.h"
#include "discover/arena.h"
#include "discover/query.h"
#include "discover/verbs.h"

#include <endian.h>

enum {
    DEFAULT_TIMEOUT_MS = 10000,
    PATIENCE_SHARE = 4 /* one question may take this part of the time, so that others get a turn */
};

struct resolver {
    vb_route route;
    struct vbi_arena arena;
    const vb_host *host;
    const char *ports;
    vbi_ask_listener *ask_listener;
    struct vbi_target target;
    union vbi_sockaddr remote; /* the address being tried */
    int64_t deadline, patience;
    bool is_this_host; /* the name gives an address of this host that no port has */
};

static void add_step(struct resolver *resolver, const char *subject, bool passed_over,
                     const char *text)
{
    vb_step step = {.subject = subject, .text = text, .passed_over = passed_over};
    vbi_chain(&resolver->route.steps, vbi_arena_copy(&resolver->arena, &step, sizeof step));
}

#define CHOSE(resolver, subject, ...) \
    add_step(resolver, subject, false, vbi_arena_text(&(resolver)->arena, __VA_ARGS__))
#define PASSED(resolver, subject, ...) \
    add_step(resolver, subject, true, vbi_arena_text(&(resolver)->arena, __VA_ARGS__))

/* Without its port number, which has no part in a route. */
#define IP_TEXT(address) VBI_ADDRESS_TEXT(vbi_sockaddr_bare(address, &(union vbi_sockaddr){0}))

static bool may_use(const struct resolver *resolver, const vb_port *port)
{
    return !port->problem && vbi_port_selected(resolver->ports, port);
}

static bool may_start_at(const struct resolver *resolver, const vb_address *address)
{
    return !address->port->problem && !address->is_standby &&
           vbi_address_selected(resolver->ports, address);
}

static int64_t question_deadline(const struct resolver *resolver)
{
    int64_t end = vbi_now() + resolver->patience;
    return VBI_MIN(end, resolver->deadline);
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

/* Start the route at @port, from @address unless that is NULL. */
static void start_at(struct resolver *resolver, const vb_port *port, const vb_address *address,
                     const char *why)
{
    vb_route *route = &resolver->route;
    route->port = port;
    route->address = address;
    route->gid = address ? address->gid : port->gids;
    route->pkey = address ? address->pkey : port->pkey;
    route->pkey_index = address ? address->pkey_index : 0;
    route->mtu = port->mtu;
    if (address)
        CHOSE(resolver, "port", "%s:%u, from %s on %s: %s", port->device->name, port->number,
              IP_TEXT(address->sockaddr), address->interface, why);
    else
        CHOSE(resolver, "port", "%s:%u: %s", port->device->name, port->number, why);
    CHOSE(resolver, "gid", "index %u, %s: %s", route->gid->index, VBI_GID_TEXT(route->gid->raw),
          why_this_gid(route));
}

static void end_at(struct resolver *resolver, const uint8_t gid[16],
                   const struct vbi_path_record *record, const char *source)
{
    vb_route *route = &resolver->route;
    memcpy(route->peer_gid, gid, sizeof route->peer_gid);
    if (record) {
        route->mtu = VBI_MIN(route->mtu, record->mtu);
        route->peer_lid = route->port->link == VB_LINK_IB ? record->dlid : 0;
        route->service_level = record->service_level;
    }
    CHOSE(resolver, "path", "to GID %s, MTU %u, service level %u: %s", VBI_GID_TEXT(gid),
          route->mtu, route->service_level, source);
}

static void loop_back(struct resolver *resolver, const vb_port *port, const char *why)
{
    const vb_address *address = port->addresses;
    while (address && !may_start_at(resolver, address))
        address = address->next;
    start_at(resolver, port, address, why);
    if (address) {
        memcpy(&resolver->remote, address->sockaddr, sizeof resolver->remote);
        resolver->remote.v4.sin_port = htons(resolver->target.port);
        resolver->route.peer_address = &resolver->remote.any;
    }
    end_at(resolver, resolver->route.gid->raw, &(struct vbi_path_record){port->mtu, port->lid, 0},
           "the port reaches itself");
}

static bool try_guid(struct resolver *resolver, uint64_t guid)
{
    uint64_t wire_guid = htobe64(guid);
    VBI_WALK_PORTS (port, resolver->host) {
        if (!may_use(resolver, port))
            continue;
        if (port->link != VB_LINK_IB && port->guid == guid) {
            loop_back(resolver, port, "the GUID is its own");
            return true;
        }
        uint8_t gid[16];
        memcpy(gid, port->gids->raw, 8);
        memcpy(gid + 8, &wire_guid, 8);
        struct vbi_path_record record;
        if (vbi_path_lookup(port, gid, port->pkey, vbi_ms_until(question_deadline(resolver)),
                            &record) < 0) {
            PASSED(resolver, "port", "%s", vb_error());
            continue;
        }
        start_at(resolver, port, NULL, "its subnet has that GUID");
        end_at(resolver, gid, &record, "from the subnet manager's path record");
        return true;
    }
    return false;
}

/* The local address that rdma_cm settled on, if it may be used. */
static const vb_address *source_of(struct resolver *resolver, struct rdma_cm_id *id)
{
    const vb_port *port = vbi_find_port(resolver->host, id->verbs, id->port_num);
    const vb_address *address = NULL;
    do
        address = vb_host_find_address(resolver->host, rdma_get_local_addr(id), address);
    while (address && address->port != port);
    if (address && !vbi_sockaddr_scope(address->sockaddr)) {
        address =
            vbi_address_toward(port, VBI_IP(address->sockaddr), VBI_IP(&resolver->remote.any));
    }
    return address && may_start_at(resolver, address) ? address : NULL;
}

static void take_answer(struct resolver *resolver, const struct rdma_route *answer)
{
    struct vbi_path_record record;
    bool ib = resolver->route.port->link == VB_LINK_IB;
    end_at(resolver, answer->addr.addr.ibaddr.dgid.raw,
           vbi_path_of_route(answer, &record) ? &record : NULL,
           ib ? "from the subnet manager's path record"
              : "the MTU is this end's, and a connection uses the smaller of the two");
}

/* Ask rdma_cm, starting at @source, or if that is NULL where the routing table says. */
static bool ask(struct resolver *resolver, const vb_address *source, const char *why)
{
    union vbi_sockaddr local;
    const char *remote = IP_TEXT(&resolver->remote.any);
    const char *from = source ? IP_TEXT(source->sockaddr) : "the routing table";
    if (source)
        memcpy(&local, source->sockaddr, sizeof local);

    struct vbi_query query;
    int rc = vbi_query_route(&query, source ? &local.any : NULL, &resolver->remote.any,
                             question_deadline(resolver));
    const vb_address *address = rc == 0 ? source_of(resolver, query.id) : NULL;
    if (address) {
        CHOSE(resolver, "address", "%s: an RDMA port answers there", remote);
        start_at(resolver, address->port, address, why);
        take_answer(resolver, &query.id->route);
    } else {
        PASSED(resolver, "address", "%s %s %s: %s", remote, source ? "from" : "by", from,
               rc < 0 ? vb_error() : "it leads through a port that is not to be used");
    }
    vbi_query_end(&query);
    return address;
}

/* Without rdma_cm the address cannot be resolved, but on RoCE it is itself the GID. */
static bool assume(struct resolver *resolver, const vb_address *source, const uint8_t ip[16],
                   const char *why)
{
    const char *remote = IP_TEXT(&resolver->remote.any);
    if (source->port->link != VB_LINK_ROCE) {
        PASSED(resolver, "address", "%s: %s", remote, vbi_why_no_cm(resolver->host, source->port));
        return false;
    }
    CHOSE(resolver, "address", "%s: taken on trust, since rdma_cm cannot be asked", remote);
    start_at(resolver, source->port, source, why);
    end_at(resolver, ip, NULL, "on RoCE the address is the GID");
    return true;
}

static bool try_sources(struct resolver *resolver, const union vbi_sockaddr *remote,
                        enum vbi_distance distance, unsigned *tried)
{
    static const char *const reasons[] = {
        [VBI_SAME_ADDRESS] = "the address is its own",
        [VBI_SAME_SUBNET] = "it is in the same subnet",
        [VBI_ROUTED] = "it was chosen, and a router leads on from it",
    };
    const uint8_t *ip = VBI_IP(&remote->any);
    VBI_WALK_PORTS (port, resolver->host)
        VBI_WALK (local, port->addresses) {
            if (!may_start_at(resolver, local) ||
                vbi_distance(local, ip, vbi_sockaddr_scope(&remote->any)) != distance)
                continue;
            ++*tried;
            resolver->remote = *remote;
            if (vbi_ip_is_link_local(ip))
                resolver->remote.v6.sin6_scope_id = vbi_sockaddr_scope(local->sockaddr);
            if (vbi_why_no_cm(resolver->host, port) ? assume(resolver, local, ip, reasons[distance])
                                                    : ask(resolver, local, reasons[distance]))
                return true;
        }
    return false;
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

static bool try_address(struct resolver *resolver, const union vbi_sockaddr *remote)
{
    unsigned tried = 0;
    if (try_sources(resolver, remote, VBI_SAME_ADDRESS, &tried) ||
        try_sources(resolver, remote, VBI_SAME_SUBNET, &tried))
        return true;
    if (tried)
        return false;

    if (is_this_host(resolver->host, VBI_IP(&remote->any))) {
        PASSED(resolver, "address", "%s: it is this host's own, but no RDMA port has it",
               IP_TEXT(&remote->any));
        resolver->is_this_host = true;
        return false;
    }
    resolver->remote = *remote;
    const char *no_cm = vbi_why_no_cm(resolver->host, NULL);
    if (no_cm)
        PASSED(resolver, "address", "%s by the routing table: %s", IP_TEXT(&remote->any), no_cm);
    return (!no_cm && ask(resolver, NULL, "the routing table leads through it")) ||
           (resolver->ports && try_sources(resolver, remote, VBI_ROUTED, &tried));
}

static bool try_addresses(struct resolver *resolver, const union vbi_sockaddr *addresses, int count)
{
    for (int link_local = 0; link_local <= 1; link_local++)
        for (int i = 0; i < count; i++) {
            if (vbi_ip_is_link_local(VBI_IP(&addresses[i].any)) == link_local &&
                try_address(resolver, &addresses[i])) {
                resolver->route.peer_address = &resolver->remote.any;
                return true;
            }
        }
    return false;
}

static char *list_of(const union vbi_sockaddr *addresses, int count, char list[VBI_ERROR_MAX])
{
    for (int i = 0; i < count; i++)
        vbi_text_add(list, VBI_ERROR_MAX, "%s%s", i ? ", " : "", IP_TEXT(&addresses[i].any));
    return list;
}

static bool try_peer_ports(struct resolver *resolver, const union vbi_sockaddr *listener,
                           const struct vbi_peer_ports *peer)
{
    char *list = list_of(peer->addresses, peer->address_count, (char[VBI_ERROR_MAX]){0});
    for (int i = 0; i < peer->guid_count; i++)
        vbi_text_add(list, VBI_ERROR_MAX, "%s%s", *list ? ", " : "", VBI_GUID_TEXT(peer->guids[i]));
    CHOSE(resolver, "name", "asked over TCP, the listener at %s offers %s",
          VBI_ADDRESS_TEXT(&listener->any), *list ? list : "no address");
    bool found = try_addresses(resolver, peer->addresses, peer->address_count);
    for (int i = 0; i < peer->guid_count && !found; i++)
        found = try_guid(resolver, peer->guids[i]);
    return found;
}

static bool try_listeners(struct resolver *resolver, const union vbi_sockaddr *addresses, int count)
{
    for (int i = 0; i < count; i++) {
        struct vbi_peer_ports peer = {0};
        if (resolver->ask_listener(&addresses[i], question_deadline(resolver), &peer) == 0)
            return try_peer_ports(resolver, &addresses[i], &peer);
        PASSED(resolver, "name", "%s", vb_error());
    }
    return false;
}

static bool try_own_port(struct resolver *resolver)
{
    VBI_WALK_PORTS (port, resolver->host)
        if (resolver->is_this_host && may_use(resolver, port)) {
            loop_back(resolver, port, "the target is this host, and this is its first usable port");
            return true;
        }
    return false;
}

static bool resolve_name(struct resolver *resolver, const union vbi_sockaddr *addresses, int count)
{
    const char *name = resolver->target.host;
    if (vbi_target_is_numeric(&resolver->target))
        CHOSE(resolver, "name", "%s is an address already", name);
    else
        CHOSE(resolver, "name", "%s gives %s", name,
              list_of(addresses, count, (char[VBI_ERROR_MAX]){0}));
    return try_addresses(resolver, addresses, count) || try_own_port(resolver) ||
           try_listeners(resolver, addresses, count);
}

static bool resolve_guid(struct resolver *resolver)
{
    CHOSE(resolver, "name", "%s is a port GUID, which needs no IP address",
          VBI_GUID_TEXT(resolver->target.guid));
    return try_guid(resolver, resolver->target.guid);
}

static int check_ports(struct resolver *resolver)
{
    bool any = false;
    VBI_WALK_PORTS (port, resolver->host) {
        any |= may_use(resolver, port);
        if (!may_use(resolver, port))
            PASSED(resolver, "port", "%s:%u: %s", port->device->name, port->number,
                   port->problem ? port->problem : "it is not among the chosen ports");
    }
    return any ? 0 : vbi_fail_no_port(resolver->ports, resolver->host);
}

static int fail_unresolved(struct resolver *resolver, const char *target)
{
    const char *reasons = "";
    VBI_WALK (step, resolver->route.steps)
        if (step->passed_over)
            reasons = vbi_arena_text(&resolver->arena, "%s\n  %s", reasons, step->text);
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
    VBI_TRY(check_ports(resolver));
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
    VBI_TRY(vbi_setting_number(&settings.timeout_ms, "VERBENA_TIMEOUT_MS", 1, INT32_MAX,
                               DEFAULT_TIMEOUT_MS));

    struct resolver *resolver = calloc(1, sizeof *resolver);
    if (!resolver)
        return vbi_no_memory();
    resolver->ports = vbi_setting(settings.ports, "VERBENA_PORTS");
    resolver->ask_listener = ask_listener;
    resolver->deadline = vbi_now() + settings.timeout_ms * VBI_MS;
    resolver->patience = settings.timeout_ms * VBI_MS / PATIENCE_SHARE;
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
    vb_host_free(resolver->host);
    vbi_arena_free(&resolver->arena);
    free(resolver);
}
