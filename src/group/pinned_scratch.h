/*
 * Registered scratch memory, so that a card moves partial results with no copy. A group carries out
 * one call at a time, so all its calls share one region.
 */
#pragma once

#include "protocol/memory.h"

struct vbi_pinned_scratch {
    vb_mem *mem; /* made by the first call that wants it */
    bool was_tried;
};

/*
 * @len bytes of it. NULL if that would gain nothing, is too much, or cannot be pinned. The first
 * call pins the @most that any will need.
 */
uint8_t *vbi_pinned_scratch_get(struct vbi_pinned_scratch *scratch, struct vbi_domain *domain,
                                size_t len, size_t most);

/* Its region if that holds the buffer, or else NULL. */
static inline vb_mem *vbi_pinned_scratch_holding(const struct vbi_pinned_scratch *scratch,
                                                 const void *buf, size_t len)
{
    return scratch->mem && vbi_region_holds(&scratch->mem->region, buf, len) ? scratch->mem : NULL;
}

void vbi_pinned_scratch_free(struct vbi_pinned_scratch *scratch);
