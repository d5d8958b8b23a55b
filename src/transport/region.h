/* A range of memory and its registration on each card: the base of all buffers. */
#pragma once

#include "transport/domain.h"

struct vbi_region {
    struct vbi_domain *domain;
    uint8_t *base;
    size_t len;
    unsigned access;    /* VBI_ACCESS_... */
    size_t mapped_len;  /* 0 if the memory is the caller's */
    off_t arena_offset; /* -1 if it is not in the arena */
    struct vbi_registration on[VBI_DEVICES_MAX];
};

/* Map @len zeroed bytes, on huge pages where there are any, and pin them on @device if given. */
int vbi_region_map(struct vbi_region *region, struct vbi_domain *domain, size_t len,
                   unsigned access, struct vbi_device *device);

/* Register @region on one card or on all, unless it is registered there already. */
int vbi_region_pin(struct vbi_region *region, struct vbi_device *device);
int vbi_region_pin_all(struct vbi_region *region);

void vbi_region_unpin(struct vbi_region *region);

/* Unpin @region, and unmap what vbi_region_map() mapped. All zeros has nothing to free. */
void vbi_region_free(struct vbi_region *region);

/* How much more this process may pin, as far as the library knows; SIZE_MAX without a limit. */
size_t vbi_memlock_room(void);

/* Explain why creating @what failed with @err. Cards pin their queues, so it may be memlock. */
int vbi_fail_to_create(int err, const char *what, const struct vbi_device *device);

static inline bool vbi_region_holds(const struct vbi_region *region, const void *bytes, size_t len)
{
    return len <= region->len && (uintptr_t)bytes - (uintptr_t)region->base <= region->len - len;
}

static inline bool vbi_region_overlaps(const struct vbi_region *region, const void *bytes,
                                       size_t len)
{
    uintptr_t start = (uintptr_t)bytes, base = (uintptr_t)region->base;
    return len && (start < base ? base - start < len : start - base < region->len);
}
