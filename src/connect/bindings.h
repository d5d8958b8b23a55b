/* The local addresses at which a listener or a group takes requests: those that the user gave. */
#pragma once

#include "connect/service.h"

/* Without port numbers. */
struct vbi_address_set {
    unsigned count;
    union vbi_sockaddr at[VBI_PROFILE_ADDRESSES];
};

/* Unused bytes are zero, so two can be compared whole. */
struct vbi_bindings {
    bool is_all; /* every address and GID, present or future; the rest is then empty */
    struct vbi_address_set tcp, cm;
    unsigned gid_count;
    struct vbi_bound_gid {
        uint8_t raw[16];
        uint16_t pkey;
    } gids[VBI_PROFILE_PORTS]; /* for rdma_cm without IP */
};

/*
 * For a listener at @address, or at all if that is NULL. @names_ports says that the user chose
 * ports. It fails if no connection method is left.
 */
int vbi_bindings_at(struct vbi_agent *agent, const struct vbi_terms *terms,
                    const union vbi_sockaddr *address, bool names_ports,
                    struct vbi_bindings *bindings);

/*
 * For a group: the loopback if all ranks are on this host. Otherwise the ports in use too, and for
 * tcp the other addresses. @rendezvous_ip is as in struct vbi_service.
 */
int vbi_bindings_of_group(struct vbi_agent *agent, const struct vbi_terms *terms, bool is_local,
                          const uint8_t rendezvous_ip[16], struct vbi_bindings *bindings);

/* Whether a socket that is bound to @bound takes what is sent to @ip. */
bool vbi_binding_covers(const union vbi_sockaddr *bound, const uint8_t ip[16]);
