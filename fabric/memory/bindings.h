/* Which of this process's windows were last bound to each of its regions. All are named by key. */
#ifndef FABRIC_MEMORY_BINDINGS_H
#define FABRIC_MEMORY_BINDINGS_H

#include "memory/keys.h"

/* Call these when a region or window is created, and before it is destroyed. */
void bindings_start(uint32_t key);
void bindings_end(uint32_t key);

/* Grant a window's key, as part of grant->region. */
void bindings_grant(uint32_t window, struct grant *grant);

/* Whether any of the region's windows is still valid. */
bool bindings_exist(uint32_t region);

/* Have users of the region's windows look for its holes. */
void bindings_mark_holes(uint32_t region);

/* In the child of a fork. */
void bindings_forget(void);

#endif
