#include "group/pinned_scratch.h"

#include "base/log.h"

enum {
    WORTHWHILE_BYTES = 128 * 1024
};

uint8_t *vbi_pinned_scratch_get(struct vbi_pinned_scratch *scratch, struct vbi_domain *domain,
                                size_t len, size_t most)
{
    if (!domain->device_count || len < WORTHWHILE_BYTES || len > most)
        return NULL;
    if (!scratch->was_tried && vbi_mem_create(domain, NULL, most, 0, &scratch->mem) < 0)
        vbi_log("reductions will copy their partial results: %s", vb_error());
    scratch->was_tried = true;
    return scratch->mem && len <= scratch->mem->region.len ? scratch->mem->region.base : NULL;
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
