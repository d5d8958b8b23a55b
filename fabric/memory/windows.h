/* Memory windows, and which are bound to each of this process's regions. All are named by key. */
#ifndef FABRIC_MEMORY_WINDOWS_H
#define FABRIC_MEMORY_WINDOWS_H

#include "memory/keys.h"

/* Call these when a region or window is created, and before it is destroyed. */
void bindings_start(uint32_t key);
void bindings_end(uint32_t key);

/* Whether any of the region's windows is still valid. */
bool bindings_exist(uint32_t region);

/* Set ACCESS_HAS_HOLES on the region's windows. */
void bindings_mark_holes(uint32_t region);

void windows_after_fork(void);

/* These work requests act on this process's own keys. They return NULL, or why they failed. */
const char *window_bind(const struct scope *scope, const struct ibv_send_wr *wr);
const char *window_invalidate(const struct scope *scope, uint32_t key);

/* Whether @key is a type 2 window that was bound through @scope, as invalidating needs. */
bool window_can_be_invalidated(const struct scope *scope, uint32_t key);

#endif
