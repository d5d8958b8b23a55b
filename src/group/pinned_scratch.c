#include "group/pinned_scratch.h"

#include "base/log.h"

enum {
    WORTHWHILE_BYTES = 128 * 1024,
    REGION_BYTES = 1024 * 1024, /* what a ring needs */
};

uint8_t *vbi_pinned_scratch_get(struct vbi_pinned_scratch *scratch, struct vbi_domain *domain,
                                size_t len)
{
    if (!domain->device_count || len < WORTHWHILE_BYTES || len > REGION_BYTES)
        return NULL;
    if (!scratch->was_tried && vbi_mem_create(domain, NULL, REGION_BYTES, 0, &scratch->mem) < 0)
        vbi_log("reductions will copy their partial results: %s", vb_error());
    scratch->was_tried = true;
    return scratch->mem ? scratch->mem->region.base : NULL;
}

void vbi_pinned_scratch_free(struct vbi_pinned_scratch *scratch)
{
    if (!scratch->mem)
        return;
    struct vbi_domain *domain = scratch->mem->region.domain;
    pthread_mutex_lock(&domain->lock);
    vbi_unlist(&scratch->mem->node);
    pthread_mutex_unlock(&domain->lock);
    vbi_mem_destroy(scratch->mem);
    scratch->mem = NULL;
}
