/*
 * Verbena: lossy datagrams to every member of a group. Include <verbena.h>.
 *
 * A membership is an endpoint. Its messages are one packet long, and may be lost, repeated or
 * reordered without any error. There is no flow control, so a slow member slows no sender. Payloads
 * have no Verbena header, so other programs can share a group. Put, get and atomics return
 * VB_ENOTSUP, and vb_ep_close() leaves the group.
 */
#ifndef VERBENA_MULTICAST_H
#define VERBENA_MULTICAST_H

#include <verbena/context.h>

/* Whose messages a member receives. The filter is in software, so it works on every card. */
#define VB_HEAR_EVERYONE 0
#define VB_HEAR_OTHERS 1      /* all but this endpoint's own */
#define VB_HEAR_OTHER_HOSTS 2 /* all but those from any port of this host */

/* Flags of vb_multicast_options. */
#define VB_MULTICAST_SEND_ONLY 0x1000u /* the network delivers nothing to this member */
#define VB_MULTICAST_NO_LOOP 0x2000u   /* no Verbena member on this host gets its messages */
#define VB_MULTICAST_IPOIB 0x4000u     /* use IPoIB's groups and Q_Key, not those of RDMA_PS_UDP */

/* Options of vb_multicast_join() and vb_multicast_probe(). */
typedef struct vb_multicast_options {
    uint32_t size;
    uint32_t flags;      /* VB_MULTICAST_... */
    void *user;          /* comes back as ep_user in events */
    const char *ports;   /* narrow the context's ports; the first that suits is used */
    uint32_t hear;       /* VB_HEAR_... */
    uint32_t buffers;    /* posted receive buffers, one packet each; 128, if memlock allows */
    uint32_t timeout_ms; /* to join; the context's by default */
    uint32_t depth;      /* as in vb_ep_options */
} vb_multicast_options;
#define VB_MULTICAST_OPTIONS(...) VB_MAKE_(vb_multicast_options, __VA_ARGS__)

/* The sender of a message. The GID and the QP number together identify it. */
struct vb_source {
    uint8_t gid[16]; /* an IPv4 address appears as ::ffff:a.b.c.d */
    uint32_t qpn;
    uint32_t sequence;   /* counts that sender's messages from 0, modulo 2^24 */
    uint8_t is_numbered; /* 0 if the sender is not Verbena, and so gives no sequence number */
    uint8_t is_own_host;
    uint8_t is_self;
};

/* A membership. GIDs are in network byte order. */
typedef struct vb_multicast_info {
    const char *device;
    uint32_t port;
    uint32_t mtu; /* the longest message, in bytes */
    uint8_t mgid[16];
    uint8_t gid[16]; /* with qpn: this member, as others see it */
    uint32_t qpn;
    uint32_t mlid; /* 0 except on InfiniBand */
    uint32_t service_level;
    uint32_t buffers;
    uint64_t sent, received;
    uint64_t withheld;   /* from this host, and dropped by the loopback filter */
    uint64_t overflowed; /* dropped because too many were unread; excludes the card's drops */
    uint64_t rejoins;    /* times that the network lost the membership and it was renewed */
} vb_multicast_info;

/**
 * Join a multicast group.
 *
 * @group is an IPv4 or IPv6 multicast address, a name for one, or "mgid:ff12:a01b::1". On
 * InfiniBand "mgid:0" or "0.0.0.0" makes a new group, whose MGID vb_multicast_query() reports.
 * Blocks until the network has answered. The endpoint is yours to close.
 *
 * Returns 0, or VB_ENOTSUP if the context has no RDMA, or no selected port can do multicast, as on
 * iWARP.
 */
VB_API int vb_multicast_join(vb_ctx *ctx, const char *group, const vb_multicast_options *options,
                             vb_ep **ep);

/**
 * Receive a member's next message as vb_recv() does, and store its sender in @source unless NULL.
 *
 * An async receive has stored the sender by the time of its event. Since 1.1.
 *
 * Flags: VB_ASYNC, VB_QUIET, VB_IOV, VB_ALLOC.
 */
VB_API int vb_multicast_recv(vb_ep *ep, void *buf, size_t capacity, size_t *len, vb_source *source,
                             const vb_op *op);

/**
 * Describe a multicast membership.
 *
 * @info belongs to @ep, and is valid until this thread queries @ep again, or @ep is closed.
 */
VB_API int vb_multicast_query(vb_ep *ep, const vb_multicast_info **info);

/* What a card does with IBV_QP_CREATE_BLOCK_SELF_MCAST_LB. */
#define VB_LOOPBACK_REFUSED 1 /* it will not create such a queue pair */
#define VB_LOOPBACK_IGNORED 2 /* the sender still receives its own packets */
#define VB_LOOPBACK_QP 3      /* blocked for the sender, but not for others on its port */
#define VB_LOOPBACK_HOST 4    /* blocked for every queue pair on the sender's port */

/**
 * Find out how the card blocks multicast loopback.
 *
 * Sends a few packets to @group with IBV_QP_CREATE_BLOCK_SELF_MCAST_LB. Memberships never use that
 * flag, so this matters only to programs with queue pairs of their own.
 *
 * Returns one of VB_LOOPBACK_..., or a negative code.
 */
VB_API int vb_multicast_probe(vb_ctx *ctx, const char *group, const vb_multicast_options *options);

#endif
