/* A pair of ports that may reach each other, and what the caller wishes of one. */
#pragma once

#include "discover/peer.h"

enum {
    VBI_SLOW_SHARE = 4, /* a port with this part of the best speed, or less, is for management */
    VBI_STEP_SHARE = 5, /* of the timeout: how long a pair may be silent, if there are others */
    /* Of the timeout: how long a doubtful pair is tried alone. The number that are tried side by
     * side then doubles at this interval, up to VBI_RACE_MAX. */
    VBI_HEAD_START_SHARE = 40,
    VBI_RACE_MAX = 16,
};

/* How sure it is that a pair works, most first. */
enum vbi_reach {
    VBI_OWN_PORT,
    VBI_ON_LINK,
    VBI_ROUTED,
    VBI_BY_GID,       /* InfiniBand without IP addresses */
    VBI_OTHER_SUBNET, /* the same, with a sign that the two ports are on different fabrics */
    VBI_LINK_LOCAL,
};

/* A pair waits for those of earlier tiers, but a sure one only for a while for doubtful ones. */
enum vbi_tier {
    VBI_TYPED, /* it leads to the address that the user typed */
    VBI_USUAL,
    VBI_SLOW,
    VBI_UNCONFIGURED, /* it has only link-local addresses, or is a bond's standby */
    VBI_PEER_IS_DOWN,
};

enum vbi_pair_key {
    VBI_KEY_TIER,
    VBI_KEY_NAMED,
    VBI_KEY_CROSSED,
    VBI_KEY_SPEED,
    VBI_KEY_MTU,
    VBI_KEY_NUMA,
    VBI_KEY_SPREAD,
    VBI_KEY_REACH,
    VBI_KEY_PARTITION,
    VBI_KEY_RAIL,
    VBI_KEY_SEQUENCE,
    VBI_PAIR_KEYS
};

/* It points into the snapshot and the profile. */
struct vbi_pair {
    const vb_port *port;
    const vb_address *address; /* NULL unless both ends have an IP address */
    const vb_gid *gid;
    const struct vbi_profile_port *theirs;
    const struct vbi_profile_address *their_address; /* NULL on InfiniBand without IP */
    uint16_t pkey, their_pkey;
    uint32_t speed_mbps; /* of the slower end; 0 if neither says */
    uint8_t own_index;   /* of the port among the wishes' */
    enum vbi_reach reach;
    enum vbi_tier tier;
    int32_t keys[VBI_PAIR_KEYS]; /* of pair_order.c: lower is better, and earlier counts more */
};

struct vbi_pairs {
    struct vbi_pair *at;
    unsigned count, capacity;
};

/* Where the caller runs. */
struct vbi_locality {
    int numa_node;       /* -1 if it is not known */
    unsigned local_rank; /* among its job's ranks on this host and NUMA node */
};

struct vbi_pair_wishes {
    const vb_host *host;
    struct vbi_own_ports own; /* those that work */
    struct vbi_locality locality;
    uint64_t peer_guid;                /* unless 0, the only port of the peer's to use */
    const union vbi_sockaddr *dialled; /* the addresses that the target gives */
    unsigned dialled_count;
    bool is_typed; /* the target is an address, and no name */
    /* Told why a local port has no pair. */
    void (*pass_over)(void *context, const vb_port *port, const char *why);
    void *context;
};
