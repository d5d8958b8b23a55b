/*
 * Aliases: the real loopback addresses that stand for virtual ones.
 *
 * Every address of a topology has an alias, and so has each host's loopback and each kind of
 * wildcard. A socket is really bound to an alias, which gives each host its own ports. A file of
 * notes, by alias and port, records which address of a wildcard listener was dialled, and which
 * alias is listening. No state is kept by descriptor, so sockets can be duplicated and inherited.
 */
#ifndef FABRIC_HOST_ALIASES_H
#define FABRIC_HOST_ALIASES_H

#include "host/routing.h"

enum alias_kind {
    ALIAS_ANY_V4,
    ALIAS_ANY_V6,
    ALIAS_ANY_DUAL,
    ALIAS_LOOPBACK_V4,
    ALIAS_LOOPBACK_V6,
    ALIAS_KIND_COUNT
};

enum {
    ALIAS_FIRST_ADDRESS = MODEL_MAX_HOSTS * ALIAS_KIND_COUNT,
    ALIAS_NOWHERE = MODEL_ALIAS_COUNT - 1, /* nothing ever binds it */
    ALIAS_NONE = -1                        /* the real address is used as it is */
};

/* The alias and port that a socket is really bound to. */
struct place {
    int alias;
    uint16_t port;
    bool datagram;
};

struct alias_note {
    struct model_ip source;  /* the address that the socket is bound to, or last sent from */
    struct model_ip dialled; /* the address that it connected to, if it is_active */
    uint64_t listened_ns;    /* when a socket last began to receive here; 0 for never */
    uint16_t dialled_port;
    uint16_t from, to; /* if it is_active, its route's addresses by index; or MODEL_NONE */
    bool is_active;
    bool is_real; /* the listener is on the machine's own loopback */
};

static inline int alias_of_host(unsigned host, enum alias_kind kind)
{
    return host * ALIAS_KIND_COUNT + kind;
}

/* An address on two interfaces has one set of ports, unless it is link-local. */
static inline int alias_of_address(const struct model_address *address)
{
    if (!model_ip_is_link_local(address->ip))
        address = model_find_address(model_topology(), address->ip);
    return ALIAS_FIRST_ADDRESS + address->index;
}

/* The topology's address behind an alias, or NULL. */
static inline const struct model_address *alias_address(int alias)
{
    unsigned index = alias - ALIAS_FIRST_ADDRESS;
    return index < model_topology()->address_count ? &model_topology()->addresses[index] : NULL;
}

static inline bool alias_is_wildcard(int alias)
{
    return alias < ALIAS_FIRST_ADDRESS && alias % ALIAS_KIND_COUNT <= ALIAS_ANY_DUAL;
}

struct model_ip alias_real_ip(int alias);
int alias_at(struct model_ip real_ip); /* or ALIAS_NONE */

/* The virtual address that an alias stands for, without consulting its note. */
struct model_ip alias_virtual_ip(int alias);

struct alias_note alias_read_note(struct place place);
int alias_write_note(struct place place, const struct alias_note *note); /* 0 or an errno value */

/* The alias that last listened, of those that overlap @place, which is an address of @host. */
int alias_listener(unsigned host, struct place place);

/* The route of the socket that wrote an active note. Its source is NULL over loopback. */
struct host_route alias_noted_route(const struct alias_note *note);

/* Whether a socket of this host is bound to the port at an address that overlaps @place. */
bool alias_is_shadowed(struct place place, bool reuse_address);

/* Store a port that is free now at the place's alias. Gives 0 or an errno value. */
int alias_pick_port(struct place *place);

#endif
