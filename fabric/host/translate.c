#include "host/translate.h"

#include "host/aliases.h"
#include "host/host.h"
#include "host/routing.h"
#include "model/explain.h"
#include "model/wait.h"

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

static int alias_to_bind(int fd, struct model_ip ip)
{
    const struct model_address *address = host_own_address(ip);
    if (address)
        return alias_of_address(address);
    if (!model_ip_is_any(ip))
        return host_is_loopback(ip) ? loopback_alias(ip) : ALIAS_NONE;
    if (model_ip_is_v4(ip))
        return alias_of_host(model_my_host()->index, ALIAS_ANY_V4);
    bool v6_only = option_of(fd, IPPROTO_IPV6, IPV6_V6ONLY);
    return alias_of_host(model_my_host()->index, v6_only ? ALIAS_ANY_V6 : ALIAS_ANY_DUAL);
}

/* Bind to the place's alias or, if @is_real, to @ip itself; and note it. */
static int bind_place(int fd, int family, struct place *place, struct model_ip ip, bool is_real)
{
    struct socket_address real = {.plain.sa_family = family};
    set_address(&real, is_real ? ip : alias_real_ip(place->alias), place->port);
    if (family == AF_INET6 && !is_real) /* aliases are IPv4 */
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (REAL(bind)(fd, &real.plain, real.length))
        return errno;
    place->port = own_place(fd, &real).port;

    struct alias_note note = alias_read_note(*place);
    note.source = ip;
    note.is_active = false;
    note.is_real = is_real;
    if (place->datagram || is_real)
        note.listened_ns = model_now_ns();
    return alias_write_note(*place, &note);
}

/*
 * Any free port of 127.0.0.1 cannot clash with another host's, so it is left on the machine's own
 * loopback. There a launcher's server, such as PMIx's, is within reach of ranks on every host.
 */
int translate_bind(int fd, const struct sockaddr *address)
{
    struct model_ip ip;
    struct place place = {.datagram = is_datagram(fd)};
    model_ip_from_sockaddr(address, &ip, &place.port);
    place.alias = alias_to_bind(fd, ip);
    if (place.alias == ALIAS_NONE)
        return model_refuse(EADDRNOTAVAIL, "bind: %s is not an address of this host",
                            MODEL_IP_TEXT(ip));
    if (place.port && alias_is_shadowed(place, option_of(fd, SOL_SOCKET, SO_REUSEADDR)))
        return EADDRINUSE;
    bool is_real = !place.port && model_ip_equal(ip, model_ip_loopback(model_ip_is_v4(ip)));
    return bind_place(fd, address->sa_family, &place, ip, is_real);
}

int translate_listen(int fd)
{
    struct socket_address real;
    struct place place = own_place(fd, &real);
    if (!place.port && (real.plain.sa_family == AF_INET || real.plain.sa_family == AF_INET6)) {
        int error = translate_bind(fd, &real.plain);
        if (error)
            return error;
        place = own_place(fd, &real);
    }
    if (place.alias == ALIAS_NONE || place.datagram)
        return 0;
    struct alias_note note = alias_read_note(place);
    note.listened_ns = model_now_ns();
    return alias_write_note(place, &note);
}

struct path {
    struct model_ip source;
    int source_alias, target_alias;
};

static struct path loopback_path(struct model_ip destination, struct place target)
{
    target.alias = loopback_alias(destination);
    return (struct path){model_ip_loopback(model_ip_is_v4(destination)), target.alias,
                         alias_listener(model_my_host()->index, target)};
}

static int find_path(struct place own, struct model_ip destination, uint16_t port,
                     struct path *path)
{
    struct place target = {ALIAS_NOWHERE, port, own.datagram};
    struct host_route route;
    if (host_is_loopback(destination)) {
        *path = loopback_path(destination, target);
        return 0;
    }
    bool bound = own.alias >= ALIAS_FIRST_ADDRESS;
    if (!host_find_route(destination, bound ? host_own_address(alias_virtual_ip(own.alias)) : NULL,
                         &route))
        return model_refuse(ENETUNREACH, "socket: this host has no route to %s",
                            MODEL_IP_TEXT(destination));

    const char *obstacle = host_route_obstacle(route);
    if (obstacle && !own.datagram)
        return model_refuse(EHOSTUNREACH, "connect: cannot reach %s: %s",
                            MODEL_IP_TEXT(destination), obstacle);
    if (!obstacle) {
        target.alias = alias_of_address(route.target);
        target.alias = alias_listener(host_interface_of(route.target)->host, target);
    }
    *path = (struct path){route.source->ip, alias_of_address(route.source), target.alias};
    return 0;
}

static int bind_for_path(int fd, int family, struct place *own, struct path path, bool connecting)
{
    if (connecting) {
        own->alias = path.source_alias;
        return bind_place(fd, family, own, path.source, false);
    }
    struct model_ip any = model_ip_any(family == AF_INET);
    own->alias = alias_to_bind(fd, any);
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
        return 0; /* the kernel has the right error for it */
    model_ip_from_sockaddr(&address->plain, &destination, &port);
    if (model_ip_is_any(destination))
        destination = model_ip_loopback(model_ip_is_v4(destination));
    if (family == AF_INET && address->plain.sa_family != AF_INET)
        return EAFNOSUPPORT;

    int error = find_path(own, destination, port, &path);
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
        note.is_active = true;
    }
    return alias_write_note(own, &note);
}

static void show(struct socket_address *address, struct model_ip ip, uint16_t port)
{
    struct host_route route;
    set_address(address, ip, port);
    if (address->plain.sa_family == AF_INET6 && model_ip_is_link_local(ip) &&
        host_find_route(ip, NULL, &route))
        address->v6.sin6_scope_id = host_interface_of(route.source)->ifindex;
}

void translate_own(int fd, struct socket_address *address)
{
    struct place own = place_of(fd, address);
    if (own.alias == ALIAS_NONE)
        return;
    struct socket_address real_peer = {.length = sizeof real_peer.storage};
    struct alias_note note = alias_read_note(own);
    struct model_ip ip = alias_virtual_ip(own.alias);
    if (note.is_active || (own.alias < ALIAS_FIRST_ADDRESS && !alias_is_wildcard(own.alias)))
        ip = note.source;
    else if (alias_is_wildcard(own.alias) &&
             REAL(getpeername)(fd, &real_peer.plain, &real_peer.length) == 0) {
        struct place peer = place_of(fd, &real_peer);
        ip = peer.alias == ALIAS_NONE ? model_ip_loopback(true) : alias_read_note(peer).dialled;
    }
    show(address, ip, own.port);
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
        show(address, mine.dialled, peer.port);
    else if (peer.alias < ALIAS_FIRST_ADDRESS)
        show(address, alias_read_note(peer).source, peer.port);
    else
        show(address, alias_virtual_ip(peer.alias), peer.port);
}
