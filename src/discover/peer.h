/*
 * A profile: how to reach one listener or rank. Routes are chosen from it.
 *
 * connect/profile.h writes it for the wire. For a peer that has sent none, one is made up from its
 * addresses or its GUID.
 */
#pragma once

#include "discover/path_settings.h"
#include "discover/ports.h"

enum {
    VBI_PROFILE_PORTS = 32,
    VBI_PROFILE_ADDRESSES = 64,
    VBI_PROFILE_PKEYS = 128,
    VBI_PROFILE_METHODS = 3,
    VBI_HOST_MAX = 65,
    VBI_NO_PORT = 0xff,
};

/* One end of a path. */
struct vbi_port_name {
    uint64_t guid;
    uint8_t gid[16];
    uint32_t control_qpn;
    uint16_t lid, pkey, mtu;
    uint16_t interface; /* the label of the GID's interface; 0 for the one that has a route */
    uint8_t card, number, gid_type, needs_grh;
};

struct vbi_profile_port {
    struct vbi_port_name name; /* the GID counts only on InfiniBand */
    uint32_t speed_mbps;       /* 0 if it is not known */
    uint16_t label;            /* of its card's name and its number */
    uint8_t link;              /* 0 if it is not known */
    uint8_t is_active, lacks_ud, has_xrc, queue_count;
    uint8_t priorities[VBI_PROFILE_METHODS]; /* 0 for a method that its settings exclude */
    uint8_t pkeys[VBI_PROFILE_PKEYS / 8];    /* a bit for each of the profile's that it has */
};

enum {
    VBI_IS_IP = 1,     /* if not, it is a RoCE GID that no interface has */
    VBI_LACKS_TCP = 2, /* the TCP port is not open at this address */
    VBI_LACKS_CM = 4,
};

struct vbi_profile_address {
    uint8_t ip[16];
    uint16_t pkey;
    uint16_t interface; /* its label if the address is link-local, or else 0 */
    uint8_t port;       /* an index into the ports, or VBI_NO_PORT: it serves only TCP */
    uint8_t gid_types;  /* on RoCE, a bit for each VB_GID_... */
    uint8_t flags;
};

/* Port numbers; 0 for none. */
struct vbi_listen_ports {
    uint16_t open;
    uint16_t spare; /* opens when `open`, which is then a listener's own, closes */
};

struct vbi_profile {
    uint64_t incarnation; /* of the context: a restarted process has another */
    uint64_t token;       /* names the listener or the group; a request must bear it */
    uint64_t xrc_domain;
    uint64_t shm_name;  /* of its Unix socket; 0 for none */
    uint8_t transports; /* see connect/transports.h */
    struct vbi_listen_ports tcp, cm;
    uint16_t local_rank; /* see struct vbi_locality */
    uint8_t rails;       /* the most that it wants */
    uint8_t ports_epoch; /* counts the changes of its ports */
    uint8_t port_count, address_count, pkey_count;
    bool is_made_up; /* so its partitions and GIDs are not known */
    char host[VBI_HOST_MAX];
    uint16_t pkeys[VBI_PROFILE_PKEYS];
    struct vbi_profile_port ports[VBI_PROFILE_PORTS];
    struct vbi_profile_address addresses[VBI_PROFILE_ADDRESSES];
};

/* The ports and addresses of this host that may be used. */
struct vbi_own_ports {
    const struct vbi_path_settings *settings;
    const char *selectors[2]; /* each must select an address */
    unsigned count;
    const vb_port *at[VBI_PROFILE_PORTS];
};

bool vbi_own_address_is_usable(const struct vbi_own_ports *own, const vb_address *address);

/* Whether another host can dial the peer there by TCP. */
bool vbi_profile_address_takes_tcp(const struct vbi_profile_address *address);

/* A short hash of a name, by which two hosts find what they have named alike. 0 for NULL. */
uint16_t vbi_label(const char *name);
uint16_t vbi_port_label(const vb_port *port);

/* Name a port, with its default GID and partition. The caller sets the card. */
struct vbi_port_name vbi_name_of_port(const vb_port *port,
                                      const struct vbi_path_settings *settings);

/*
 * Add the ports of @own in their order, with their addresses, and @others as for TCP only. The
 * address @dialled, unless that is NULL, is sure of a place.
 */
void vbi_profile_of_ports(const struct vbi_own_ports *own, const vb_address *others,
                          const uint8_t dialled[16], struct vbi_profile *profile);

/* Make up the profile of a peer that has these addresses, or an InfiniBand port with @guid. */
void vbi_profile_of_addresses(const union vbi_sockaddr *addresses, unsigned count,
                              struct vbi_profile *profile);
void vbi_profile_of_guid(uint64_t guid, struct vbi_profile *profile);

/* The entry that @port has for the partition of @pkey, a full member's if there is one; else 0. */
uint16_t vbi_profile_find_pkey(const struct vbi_profile *profile,
                               const struct vbi_profile_port *port, uint16_t pkey);
