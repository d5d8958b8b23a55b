/* A profile: how to reach one listener or rank. It travels over TCP, PMIx or the rendezvous. */
#pragma once

#include "connect/message.h"
#include "connect/method.h"

enum {
    VBI_PROFILE_PORTS = 32,
    VBI_PROFILE_ADDRESSES = 64,
    VBI_PROFILE_MAX = 3200, /* bytes, with the most of both */
    VBI_HOST_MAX = 65,
    VBI_NO_PORT = 0xff,
};

struct vbi_profile_port {
    struct vbi_port_name name; /* the GID counts only on InfiniBand */
    uint8_t link, is_active, has_xrc, queue_count;
    uint8_t priorities[VBI_METHODS]; /* 0 for a method that its settings exclude */
};

enum {
    VBI_IS_IP = 1,     /* if not, it is a RoCE GID that no interface has */
    VBI_LACKS_TCP = 2, /* tcp_port is not open at this address */
    VBI_LACKS_CM = 4,
};

struct vbi_profile_address {
    uint8_t ip[16];
    uint16_t pkey;
    uint8_t port;      /* an index into the ports, or VBI_NO_PORT: it serves only TCP */
    uint8_t gid_types; /* on RoCE, a bit for each VB_GID_... */
    uint8_t flags;
};

struct vbi_profile {
    uint64_t incarnation; /* of the context: a restarted process has another */
    uint64_t token;       /* names the listener or the group; a request must bear it */
    uint64_t xrc_domain;
    uint16_t tcp_port, cm_port; /* of its rail listener; 0 if none */
    uint8_t port_count, address_count;
    char host[VBI_HOST_MAX];
    struct vbi_profile_port ports[VBI_PROFILE_PORTS];
    struct vbi_profile_address addresses[VBI_PROFILE_ADDRESSES];
};

/* Returns the length. */
size_t vbi_profile_write(const struct vbi_profile *profile, uint8_t bytes[VBI_PROFILE_MAX]);
int vbi_profile_read(const uint8_t *bytes, size_t len, struct vbi_profile *profile);
