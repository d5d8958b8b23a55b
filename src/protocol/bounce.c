#include "protocol/bounce.h"

#define STALL_NS (10 * VBI_MS)
enum {
    TINY_BYTES = 248,
    HELD_BEFORE_TINY = 16, /* below this, a further pool is not worth pinning */
    SLAB_BYTES = 64 * 1024,
    PAGE_BYTES = 4096,
    CACHE_LINE = 64
};

struct vbi_slab {
    struct vbi_slab *next;
    struct vbi_region region;
    struct vbi_bounce buffers[];
};

void vbi_bounces_init(struct vbi_bounces *bounces, struct vbi_domain *domain, size_t largest,
                      size_t budget)
{
    *bounces = (struct vbi_bounces){.domain = domain, .budget = budget};
    const size_t sizes[VBI_BOUNCE_SIZES] = {VBI_BOUNCE_SMALL_BYTES, largest, TINY_BYTES};
    for (int for_reads = 0; for_reads < 2; for_reads++)
        for (int size = 0; size < VBI_BOUNCE_SIZES; size++)
            bounces->pools[for_reads][size] =
                (struct vbi_bounce_pool){.buffer_bytes = sizes[size] + VBI_FRAME_HEAD,
                                         .access = for_reads ? VBI_ACCESS_READ_SINK : 0};
}

static void free_pool(struct vbi_bounce_pool *pool)
{
    for (struct vbi_slab *slab; (slab = pool->slabs);) {
        pool->slabs = slab->next;
        vbi_region_free(&slab->region);
        free(slab);
    }
}

void vbi_bounces_free(struct vbi_bounces *bounces)
{
    for (int i = 0; i < 2 * VBI_BOUNCE_SIZES; i++)
        free_pool(&bounces->pools[i % 2][i / 2]);
}

static int grow(struct vbi_bounce_pool *pool, struct vbi_domain *domain, struct vbi_device *device)
{
    size_t stride = VBI_ROUND_UP(pool->buffer_bytes, CACHE_LINE);
    size_t count = VBI_MAX(SLAB_BYTES / stride, 2);
    while (count > 1 && !vbi_domain_can_register_whole(domain, count * stride))
        count--;
    struct vbi_slab *slab = calloc(1, sizeof *slab + count * sizeof slab->buffers[0]);
    if (!slab)
        return vbi_no_memory();
    /* Payloads then start far from a page's start, unlike most buffers; see base/copy.c. */
    size_t skip = VBI_MIN(-(count * stride) % PAGE_BYTES, PAGE_BYTES / 4);
    int rc = vbi_region_map_buffers(&slab->region, domain, skip + count * stride, stride,
                                    pool->access, device);
    if (rc < 0) {
        free(slab);
        return rc;
    }
    for (size_t i = 0; i < count; i++) {
        slab->buffers[i] = (struct vbi_bounce){
            .pool = pool, .region = &slab->region, .bytes = slab->region.base + skip + i * stride};
        vbi_bounce_return(&slab->buffers[i]);
    }
    slab->next = pool->slabs;
    pool->slabs = slab;
    pool->total_bytes += count * stride;
    return 0;
}

static bool is_pinned(const struct vbi_region *region, const struct vbi_device *device)
{
    return region->on[device->index].handle;
}

static bool has_pinned(const struct vbi_bounce_pool *pool, const struct vbi_device *device)
{
    const struct vbi_slab *slab = pool->slabs;
    while (slab && !is_pinned(&slab->region, device))
        slab = slab->next;
    return slab;
}

void vbi_bounces_prime(struct vbi_bounces *bounces, struct vbi_device *device)
{
    for (int i = 0; i < (device->opens_read_sinks ? 4 : 2); i++) {
        struct vbi_bounce_pool *pool = &bounces->pools[i / 2][i % 2];
        if (!pool->slabs)
            grow(pool, bounces->domain, device);
        else if (!has_pinned(pool, device))
            vbi_region_pin(&pool->slabs->region, device);
    }
}

static int64_t stall_time(const struct vbi_bounce_pool *pool)
{
    return pool->empty_since && !pool->is_stalled ? pool->empty_since + STALL_NS : VBI_NEVER;
}

int64_t vbi_bounces_stall_time(const struct vbi_bounces *bounces)
{
    return VBI_MIN(stall_time(&bounces->pools[0][VBI_SMALL]),
                   stall_time(&bounces->pools[0][VBI_LARGE]));
}

bool vbi_bounces_mark_stalled(struct vbi_bounces *bounces)
{
    bool any = false;
    for (struct vbi_bounce_pool *pool = bounces->pools[0]; pool < bounces->pools[0] + 2; pool++)
        if (stall_time(pool) != VBI_NEVER && stall_time(pool) <= vbi_now())
            any = pool->is_stalled = true;
    return any;
}

static int note_empty(struct vbi_bounce_pool *pool, unsigned held)
{
    if (!held && !pool->empty_since)
        pool->empty_since = vbi_now();
    return VB_EAGAIN;
}

/* When memlock allows no more on @device, make do with the buffers that are pinned there. */
static int take_pinned(struct vbi_bounce_pool *pool, const struct vbi_device *device, int failure,
                       struct vbi_bounce **out)
{
    for (struct vbi_bounce **place = &pool->spare; *place; place = &(*place)->next) {
        if (is_pinned((*place)->region, device)) {
            *out = *place;
            *place = (*place)->next;
            return 0;
        }
    }
    return has_pinned(pool, device) ? VB_EAGAIN : failure;
}

static int take(struct vbi_bounce_pool *pool, struct vbi_device *device, struct vbi_bounce **out)
{
    struct vbi_region *region = pool->spare->region;
    int rc = is_pinned(region, device) ? 0 : vbi_region_pin(region, device);
    if (VBI_UNLIKELY(rc < 0))
        return take_pinned(pool, device, rc, out);
    *out = pool->spare;
    pool->spare = pool->spare->next;
    return 0;
}

int vbi_bounce_move(struct vbi_bounce **bounce, size_t len, struct vbi_device *device)
{
    struct vbi_bounce *old = *bounce;
    int rc = vbi_region_pin(old->region, device);
    if (rc == 0)
        return 0;
    VBI_TRY(take_pinned(old->pool, device, rc, bounce));
    memcpy((*bounce)->bytes, old->bytes, len);
    vbi_bounce_return(old);
    return 0;
}

int vbi_bounce_take(struct vbi_bounces *bounces, struct vbi_device *device, size_t len,
                    bool for_read, unsigned held, struct vbi_bounce **out)
{
    struct vbi_bounce_pool *tiny = &bounces->pools[for_read && device->opens_read_sinks][VBI_TINY];
    if (held >= HELD_BEFORE_TINY && len <= tiny->buffer_bytes &&
        (tiny->spare ||
         (tiny->total_bytes < bounces->budget && !grow(tiny, bounces->domain, device))))
        return take(tiny, device, out);

    bool is_large = len > bounces->pools[0][VBI_SMALL].buffer_bytes;
    bool is_apart =
        for_read && (device->opens_read_sinks || bounces->pools[0][is_large].is_stalled);
    struct vbi_bounce_pool *pool = &bounces->pools[is_apart][is_large];
    /* No connection takes over half, and one that holds none may stretch the budget: peers that
     * have stalled must not starve the rest. */
    if (held && held * pool->buffer_bytes >= bounces->budget / 2)
        return VB_EAGAIN;
    if (held && bounces->pools[0][VBI_LARGE].is_stalled)
        return VB_EAGAIN; /* Or stalled peers would take all the small buffers too. */
    if (!pool->spare) {
        if (pool->total_bytes >= (held ? 1 : 2) * bounces->budget)
            return note_empty(pool, held);
        int rc = grow(pool, bounces->domain, device);
        if (rc < 0)
            return pool->slabs ? note_empty(pool, held) : rc;
    }
    return take(pool, device, out);
}
