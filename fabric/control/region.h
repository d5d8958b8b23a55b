/* Granting and revoking the key of a memory region. */
#ifndef FABRIC_CONTROL_REGION_H
#define FABRIC_CONTROL_REGION_H

#include "memory/keys.h"
#include "memory/watch.h"
#include "shared/objects.h"

struct mr {
    struct ibv_mr ibv;
    struct object object;
    struct grant grant;
    struct watch watch;
    struct dmabuf *dmabuf; /* NULL unless it is device memory */
    bool has_address;      /* false for a dma-buf's region, whose ibv.addr is its offset */
    bool is_shared;        /* some of it lies in a shared mapping */
};

struct mw {
    struct ibv_mw ibv;
    struct object object;
};

/* Grant the region's key, and watch its memory. Needs the control lock. */
void mr_grant(struct mr *mr);

/* When this returns, nothing reads or writes the region's memory. Needs the control lock. */
void mr_revoke(struct mr *mr, bool keeps_holes);

/* Give the holes that mr_revoke() kept to the region's next grant. */
void mr_pass_holes(const struct mr *mr, struct grant *next);

#endif
