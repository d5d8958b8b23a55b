#include "host/translate.h"

#include "base/thread.h"
#include "host/aliases.h"
#include "host/host.h"
#include "model/explain.h"

enum {
    PORT_TRIES = 256
};

static int option_of(int fd, int level, int name)
{
    int value = 0;
    getsockopt(fd, level, name, &value, &(socklen_t){sizeof value});
    return value;
}

static bool is_datagram(int fd)
{
    return option_of(fd, SOL_SOCKET, SO_TYPE) == SOCK_DGRAM;
}

/* The alias is ALIAS_NONE for an address that is none of ours, and the port 0 if it is not IP. */
static struct place place_of(int fd, const struct socket_address *real)
{
    struct place place = {.alias = ALIAS_NONE};
    struct model_ip ip;
    if (real->length >= sizeof(struct sockaddr_in) &&
        model_ip_from_sockaddr(&real->plain, &ip, &place.port)) {
        place.alias = alias_at(ip);
        place.datagram = is_datagram(fd);
    }
    return place;
}

static struct place own_place(int fd, struct socket_address *real)
{
    *real = (struct socket_address){.length = sizeof real->storage};
    if (REAL(getsockname)(fd, &real->plain, &real->length))
        real->length = 0;
    return place_of(fd, real);
}

static void set_address(struct socket_address *address, struct model_ip ip, uint16_t port)
{
    address->length = model_ip_to_sockaddr(ip, port, address->plain.sa_family, &address->storage);
}

static int loopback_alias(struct model_ip ip)
{
    return alias_of_host(model_my_host()->index,
                         model_ip_is_v4(ip) ? ALIAS_LOOPBACK_V4 : ALIAS_LOOPBACK_V6);
}

/* The scope of a link-local address; otherwise 0. */
static uint32_t scope_of(const struct socket_address *address, struct model_ip ip)
{
    return model_ip_is_link_local(ip) && address->length >= sizeof address->v6
               ? address->v6.sin6_scope_id
               : 0;
}

static int refuse_unscoped(const char *call, struct model_ip ip)
{
    return model_refuse(EINVAL, "%s: %s is link-local, so it needs a scope, as in %s%%eth0", call,
                        MODEL_IP_TEXT(ip), MODEL_IP_TEXT(ip));
}

static int alias_to_bind(int fd, struct model_ip ip, uint32_t scope)
{
    const struct model_address *address = host_own_address(ip, scope);
    if (address)
        return alias_of_address(address);
    if (!model_ip_is_any(ip))
        return host_is_loopback(ip) ? loopback_alias(ip) : ALIAS_NONE;
    if (model_ip_is_v4(ip))
        return alias_of_host(model_my_host()->index, ALIAS_ANY_V4);
    bool v6_only = option_of(fd, IPPROTO_IPV6, IPV6_V6ONLY);
    return alias_of_host(model_my_host()->index, v6_only ? ALIAS_ANY_V6 : ALIAS_ANY_DUAL);
}

static int bind_really(int fd, int family, struct model_ip ip, uint16_t port)
{
    struct socket_address real = {.plain.sa_family = family};
    set_address(&real, ip, port);
    return REAL(bind)(fd, &real.plain, real.length) ? errno : 0;
}

/* The kernel does not know which aliases overlap, and might pick a listener's port. */
static int bind_free_port(int fd, int family, struct place place)
{
    int error = EADDRINUSE;
    for (int i = 0; i < PORT_TRIES && error == EADDRINUSE; i++) {
        if ((error = alias_pick_port(&place)))
            break;
        error = alias_is_shadowed(place, false)
                    ? EADDRINUSE
                    : bind_really(fd, family, alias_real_ip(place.alias), place.port);
    }
    return error;
}

/* Bind to the place's alias or, if @is_real, to @ip itself; and note it. */
static int bind_place(int fd, int family, struct place *place, struct model_ip ip, bool is_real)
{
    struct socket_address real;
    if (family == AF_INET6 && !is_real) /* aliases are IPv4 */
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    int error =
        is_real || place->port
            ? bind_really(fd, family, is_real ? ip : alias_real_ip(place->alias), place->port)
            : bind_free_port(fd, family, *place);
    if (error)
        return error;
    place->port = own_place(fd, &real).port;

    struct alias_note note = alias_read_note(*place);
    note.source = ip;
    note.is_active = false;
    note.is_real = is_real;
    if (place->datagram || is_real)
        note.listened_ns = monotonic_ns();
    return alias_write_note(*place, &note);
}

/*
 * A bind to port 0 of 127.0.0.1 cannot clash with another host, so it stays on the machine's own
 * loopback. Ranks on every host can then reach a launcher's server, such as PMIx's.
 */
int translate_bind(int fd, const struct socket_address *address)
{
    struct model_ip ip;
    struct place place = {.datagram = is_datagram(fd)};
    model_ip_from_sockaddr(&address->plain, &ip, &place.port);
    uint32_t scope = scope_of(address, ip);
    if (model_ip_is_link_local(ip) && !scope)
        return refuse_unscoped("bind", ip);
    if (scope > 1 && !host_interface_at(scope))
        return model_refuse(ENODEV, "bind: this host has no interface %u", scope);
    place.alias = alias_to_bind(fd, ip, scope);
    if (place.alias == ALIAS_NONE)
        return model_refuse(EADDRNOTAVAIL, "bind: %s is not an address of this host",
                            MODEL_IP_TEXT(ip));
    if (place.port && alias_is_shadowed(place, option_of(fd, SOL_SOCKET, SO_REUSEADDR)))
        return EADDRINUSE;
    bool is_real = !place.port && model_ip_equal(ip, model_ip_loopback(model_ip_is_v4(ip)));
    return bind_place(fd, address->plain.sa_family, &place, ip, is_real);
}

int translate_listen(int fd)
{
    struct socket_address real;
    struct place place = own_place(fd, &real);
    if (!place.port && (real.plain.sa_family == AF_INET || real.plain.sa_family == AF_INET6)) {
        int error = translate_bind(fd, &real);
        if (error)
            return error;
        place = own_place(fd, &real);
    }
    if (place.alias == ALIAS_NONE || place.datagram)
        return 0;
    struct alias_note note = alias_read_note(place);
    note.listened_ns = monotonic_ns();
    return alias_write_note(place, &note);
}

struct path {
    struct model_ip source;
    int source_alias, target_alias;
    struct host_route route; /* empty over loopback */
};

static struct path loopback_path(struct model_ip destination, struct place target)
{
    target.alias = loopback_alias(destination);
    return (struct path){model_ip_loopback(model_ip_is_v4(destination)),
                         target.alias,
                         alias_listener(model_my_host()->index, target),
                         {0}};
}

/* A socket that is bound to a link-local address can use no other interface. */
static int apply_binding(struct place own, bool connecting, struct host_query *query)
{
    const struct model_address *bound = alias_address(own.alias);
    if (bound && model_ip_is_link_local(bound->ip)) {
        const struct model_interface *interface = host_interface_of(bound);
        if (query->ifindex && query->ifindex != interface->ifindex)
            return model_refuse(EINVAL, "socket: it is bound to %s, which is not the scope of %s",
                                interface->name, MODEL_IP_TEXT(query->destination));
        query->ifindex = interface->ifindex;
    }
    query->source = bound ? host_own_address(bound->ip, query->ifindex) : NULL;
    if (connecting && model_ip_is_link_local(query->destination) && !query->ifindex)
        return refuse_unscoped("connect", query->destination);
    return 0;
}

/* Under --strict, connect as if the path worked, and let dead_path.h drop the packets. */
static int find_path(struct place own, struct host_query query, uint16_t port, bool connecting,
                     struct path *path)
{
    struct place target = {ALIAS_NOWHERE, port, own.datagram};
    struct host_route route;
    if (host_is_loopback(query.destination)) {
        *path = loopback_path(query.destination, target);
        return 0;
    }
    int error = apply_binding(own, connecting, &query);
    if (error)
        return error;
    if (!host_find_route(query, &route))
        return model_refuse(ENETUNREACH, "socket: this host has no route to %s",
                            MODEL_IP_TEXT(query.destination));

    const char *obstacle = host_route_obstacle(route);
    bool waits = obstacle && connecting && model_is_strict();
    if (waits)
        model_explain("connect: %s does not answer: %s", MODEL_IP_TEXT(query.destination),
                      obstacle);
    else if (obstacle && !own.datagram)
        return model_refuse(EHOSTUNREACH, "connect: cannot reach %s: %s",
                            MODEL_IP_TEXT(query.destination), obstacle);
    if (route.target && (!obstacle || waits)) {
        target.alias = alias_of_address(route.target);
        target.alias = alias_listener(host_interface_of(route.target)->host, target);
    }
    *path = (struct path){route.source->ip, alias_of_address(route.source), target.alias, route};
    return 0;
}

static int bind_for_path(int fd, int family, struct place *own, struct path path, bool connecting)
{
    if (connecting) {
        own->alias = path.source_alias;
        return bind_place(fd, family, own, path.source, false);
    }
    struct model_ip any = model_ip_any(family == AF_INET);
    own->alias = alias_to_bind(fd, any, 0);
    return bind_place(fd, family, own, any, false);
}

int translate_destination(int fd, struct socket_address *address, bool connecting)
{
    struct socket_address real;
    struct model_ip destination;
    uint16_t port;
    struct path path = {0};
    struct place own = own_place(fd, &real);
    int family = real.plain.sa_family;
    if (family != AF_INET && family != AF_INET6)
        return 0; /* let the kernel return its error */
    model_ip_from_sockaddr(&address->plain, &destination, &port);
    if (model_ip_is_any(destination))
        destination = model_ip_loopback(model_ip_is_v4(destination));
    if (family == AF_INET && address->plain.sa_family != AF_INET)
        return EAFNOSUPPORT;

    int error =
        find_path(own, (struct host_query){destination, NULL, scope_of(address, destination)}, port,
                  connecting, &path);
    bool stays_real = path.target_alias == ALIAS_NONE;
    if (!error && !own.port && !(stays_real && connecting))
        error = bind_for_path(fd, family, &own, path, connecting);
    if (error || stays_real)
        return error;
    set_address(address, alias_real_ip(path.target_alias), port);
    if (own.alias == ALIAS_NONE)
        return 0;

    struct alias_note note = alias_read_note(own);
    if (alias_is_wildcard(own.alias))
        note.source = path.source;
    if (connecting) {
        note.dialled = destination;
        note.dialled_port = port;
        note.from = path.route.source ? path.route.source->index : MODEL_NONE;
        note.to = path.route.target ? path.route.target->index : MODEL_NONE;
        note.is_active = true;
    }
    return alias_write_note(own, &note);
}

/* The scope id for a link-local @ip of either end: the local interface of the connection. */
static uint32_t scope_for(struct model_ip ip, struct place own, struct place peer)
{
    struct alias_note mine = {0}, theirs = {0};
    if (own.alias != ALIAS_NONE)
        mine = alias_read_note(own);
    if (peer.alias != ALIAS_NONE)
        theirs = alias_read_note(peer);
    const struct model_address *near = alias_address(own.alias);
    if (!near)
        near = mine.is_active ? alias_noted_route(&mine).source : alias_noted_route(&theirs).target;
    struct host_route route;
    if (!near && host_find_route((struct host_query){.destination = ip}, &route))
        near = route.source;
    return near ? host_interface_of(near)->ifindex : 0;
}

static void show(struct socket_address *address, struct model_ip ip, uint16_t port,
                 struct place own, struct place peer)
{
    set_address(address, ip, port);
    if (address->plain.sa_family == AF_INET6 && model_ip_is_link_local(ip))
        address->v6.sin6_scope_id = scope_for(ip, own, peer);
}

void translate_own(int fd, struct socket_address *address)
{
    struct place own = place_of(fd, address), peer = {.alias = ALIAS_NONE};
    if (own.alias == ALIAS_NONE)
        return;
    struct socket_address real_peer = {.length = sizeof real_peer.storage};
    struct alias_note note = alias_read_note(own);
    struct model_ip ip = alias_virtual_ip(own.alias);
    if (note.is_active || (own.alias < ALIAS_FIRST_ADDRESS && !alias_is_wildcard(own.alias)))
        ip = note.source;
    else if (alias_is_wildcard(own.alias) &&
             REAL(getpeername)(fd, &real_peer.plain, &real_peer.length) == 0) {
        peer = place_of(fd, &real_peer);
        ip = peer.alias == ALIAS_NONE ? model_ip_loopback(true) : alias_read_note(peer).dialled;
    }
    show(address, ip, own.port, own, peer);
}

void translate_peer(int fd, struct socket_address *address, bool connected)
{
    struct socket_address real;
    struct place peer = place_of(fd, address);
    if (peer.alias == ALIAS_NONE)
        return;
    struct place own = own_place(fd, &real);
    struct alias_note mine = {0};
    if (connected && own.alias != ALIAS_NONE)
        mine = alias_read_note(own);
    if (mine.is_active)
        show(address, mine.dialled, mine.dialled_port, own, peer);
    else if (peer.alias < ALIAS_FIRST_ADDRESS)
        show(address, alias_read_note(peer).source, peer.port, own, peer);
    else
        show(address, alias_virtual_ip(peer.alias), peer.port, own, peer);
}
