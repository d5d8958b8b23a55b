/* What a rank tells the others of where it runs. */
#pragma once

#include "connect/service.h"

enum vbi_pool_kind {
    VBI_POOL_ONLINE, /* the host's CPUs */
    VBI_POOL_AFFINITY,
    VBI_POOL_QUOTA, /* of a cgroup */
    VBI_POOLS
};

struct vbi_site {
    uint64_t host_id;
    /* The ranks of a host that give one id share so many CPUs. With 0 there is no limit. */
    struct vbi_cpu_pool {
        uint32_t id;
        uint16_t cpus;
    } pools[VBI_POOLS];
    uint32_t ports_id;   /* the same for ranks that have the same ports */
    uint32_t speed_mbps; /* of its fastest port; 0 if none says */
    uint8_t ports;       /* that work, but for slow ones */
    uint8_t rails;       /* how many of them an endpoint uses */
    uint8_t transports;  /* see connect/transports.h */
};

enum {
    VBI_SITE_BYTES = 37
};

/* This process's. The caller holds the lock of the private thread. */
void vbi_site_describe(struct vbi_agent *agent, const struct vbi_terms *terms,
                       struct vbi_site *site);

void vbi_site_wire(struct vbi_wire *wire, struct vbi_site *site);
