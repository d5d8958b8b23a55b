/*
 * A range of memory and its registration on each card: the base of all buffers.
 *
 * A range that is longer than some card of the domain can register is registered in parts, which
 * are the same on every card. No request may reach beyond one part.
 */
#pragma once

#include "transport/device_memory.h"
#include "transport/memlock.h"

struct vbi_region {
    struct vbi_domain *domain;
    uint8_t *base;
    size_t len;
    unsigned access;         /* VBI_ACCESS_... */
    size_t mapped_len;       /* 0 if the memory is the caller's */
    off_t arena_offset;      /* -1 if it is not in the arena */
    size_t buffer_max;       /* unless 0, parts overlap, so that any so many bytes lie within one */
    struct vbi_parts *parts; /* NULL if it is registered whole; else `on` has no keys */
    const struct vbi_device_memory *device_memory; /* that it lies in; NULL for the host's */
    struct vbi_registration on[VBI_HOST_DEVICE + 1];
};

/* Part N has what the region has of the `step` bytes at origin + N * step. */
struct vbi_parts {
    uintptr_t origin;
    size_t step; /* without buffer_max, a power of two that divides `origin` */
    size_t count;
    struct vbi_region at[];
};

/*
 * Map @len zeroed bytes, on huge pages where there are any, and pin them on @device if given. With
 * the second call, each buffer of up to @buffer_max bytes in them has one key.
 */
int vbi_region_map(struct vbi_region *region, struct vbi_domain *domain, size_t len,
                   unsigned access, struct vbi_device *device);
int vbi_region_map_buffers(struct vbi_region *region, struct vbi_domain *domain, size_t len,
                           size_t buffer_max, unsigned access, struct vbi_device *device);

/*
 * Register @region on @device, unless it is registered there already. It succeeds on a card that
 * has gone, whose links are about to fail. VB_EINVAL means that the memory does not allow it.
 */
int vbi_region_pin(struct vbi_region *region, struct vbi_device *device);

/* Whether vbi_region_pin() found that @device has gone. */
bool vbi_region_has_lost(const struct vbi_region *region, const struct vbi_device *device);

/* Deregister @region from one card, or from all. */
void vbi_region_unpin_from(struct vbi_region *region, const struct vbi_device *device);
void vbi_region_unpin(struct vbi_region *region);

/* Unpin @region, and unmap what vbi_region_map() mapped. All zeros has nothing to free. */
void vbi_region_free(struct vbi_region *region);

/* Fail unless this process can use @region as its access says. Without a card, no pinning shows. */
int vbi_region_check_mapping(const struct vbi_region *region);

/* The bytes that one registration of @region counts against the memlock limit. */
size_t vbi_region_charge(const struct vbi_region *region);

/* Find out whether CAP_IPC_LOCK lifts the memlock limit on the domain's cards. */
void vbi_domain_try_memlock(struct vbi_domain *domain);

static inline bool vbi_domain_can_register_whole(const struct vbi_domain *domain, uint64_t len)
{
    return !domain->max_region_bytes || len <= domain->max_region_bytes;
}

/* The part of a pinned @region that has the keys for the byte at @bytes; or else @region itself. */
static inline struct vbi_region *vbi_region_part(struct vbi_region *region, const void *bytes)
{
    struct vbi_parts *parts = region->parts;
    return VBI_LIKELY(!parts) ? region
                              : &parts->at[((uintptr_t)bytes - parts->origin) / parts->step];
}

/* How many of the @len bytes at @bytes lie in that part. */
static inline size_t vbi_region_run(struct vbi_region *region, const uint8_t *bytes, size_t len)
{
    if (VBI_LIKELY(!region->parts))
        return len;
    const struct vbi_region *part = vbi_region_part(region, bytes);
    return VBI_MIN(len, (size_t)(part->base + part->len - bytes));
}

static inline uint32_t vbi_region_lkey(struct vbi_region *region, const struct vbi_device *device,
                                       const void *bytes)
{
    return vbi_region_part(region, bytes)->on[device->index].lkey;
}

/* -1 if @region is not in the arena. */
static inline off_t vbi_region_arena_offset(const struct vbi_region *region)
{
    return region->mapped_len ? region->arena_offset : -1;
}

/* The region of a request's piece, on a link of the host. */
static inline const struct vbi_region *vbi_region_of_piece(const struct vbi_piece *piece)
{
    return VBI_OWNER(piece->registration, const struct vbi_region, on[VBI_HOST_DEVICE]);
}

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
