/* Memory regions and windows. */
#ifndef FABRIC_MEMORY_REGION_H
#define FABRIC_MEMORY_REGION_H

#include "base/objects.h"
#include "memory/watch.h"

struct mr {
    struct ibv_mr ibv;
    struct object object;
    struct grant grant;
    struct watch watch;
};

struct mw {
    struct ibv_mw ibv;
    struct object object;
};

/* Grant the region's key, and watch its memory. Needs the control lock. */
void mr_grant(struct mr *mr, bool is_shared);

/* When this returns, nothing reads or writes the region's memory. Needs the control lock. */
void mr_revoke(struct mr *mr, bool keeps_holes);

/* Give the holes that mr_revoke() kept to the region's next grant. */
void mr_pass_holes(const struct mr *mr, struct grant *next);

/* These work requests act on this process's own keys. They return NULL, or why they failed. */
const char *window_bind(const struct scope *scope, const struct ibv_send_wr *wr);
const char *window_invalidate(const struct scope *scope, uint32_t key);

/* Whether @key is a type 2 window that was bound through @scope, as invalidating needs. */
bool window_can_be_invalidated(const struct scope *scope, uint32_t key);

#endif
