/* Registered buffers that outgoing frames, and transfers of unregistered memory, pass through. */
#pragma once

#include "transport/region.h"

struct vbi_bounce {
    struct vbi_bounce *next;
    struct vbi_bounce_pool *pool;
    struct vbi_region *region; /* to be pinned on the card that will use it */
    uint8_t *bytes;
};

struct vbi_bounce_pool {
    struct vbi_bounce *spare;
    struct vbi_slab *slabs;
    size_t buffer_bytes, total_bytes;
    unsigned access;
    bool is_stalled; /* empty for so long that peers must be holding its buffers */
    int64_t
        empty_since; /* 0 unless a connection that held none found none, and none has come back */
};

enum {
    VBI_SMALL,
    VBI_LARGE,
    VBI_TINY, /* for a connection that has many short requests in flight */
    VBI_BOUNCE_SIZES
};

enum {
    VBI_BOUNCE_SMALL_BYTES =
        4152, /* a page and a header, in whole cache lines with a frame's head */
    /* After filling so many large ones, look for completions: a buffer that is back is warm. */
    VBI_BOUNCES_IN_CACHE = 4,
};

struct vbi_bounces {
    struct vbi_domain *domain;
    size_t budget; /* of each pool */
    /* By size; and again for reads, on iWARP, whose target must allow remote writes, or when the
     * first are stalled. */
    struct vbi_bounce_pool pools[2][VBI_BOUNCE_SIZES];
    uint32_t pin_pause, pin_gap; /* of copy_costs.c: messages to copy before it next pins one */
};

void vbi_bounces_init(struct vbi_bounces *bounces, struct vbi_domain *domain, size_t largest,
                      size_t budget);
void vbi_bounces_free(struct vbi_bounces *bounces);

/* Pin a few of each kind on @device if memlock allows, before the program can use it all up. */
void vbi_bounces_prime(struct vbi_bounces *bounces, struct vbi_device *device);

/* The longest body that a buffer holds behind a frame's head. */
static inline size_t vbi_bounce_max(const struct vbi_bounces *bounces)
{
    return bounces->pools[0][VBI_LARGE].buffer_bytes - VBI_FRAME_HEAD;
}

/*
 * Take a buffer of at least @len bytes that is pinned on @device, for a connection that already
 * holds @held. Gives VB_EAGAIN, with no text, if the caller must wait for one to come back.
 */
int vbi_bounce_take(struct vbi_bounces *bounces, struct vbi_device *device, size_t len,
                    bool for_read, unsigned held, struct vbi_bounce **bounce);

/* Make the @len bytes in *@bounce usable on @device, perhaps in another buffer; or VB_EAGAIN. */
int vbi_bounce_move(struct vbi_bounce **bounce, size_t len, struct vbi_device *device);

/* When the next pool will count as stalled, or VBI_NEVER; and mark those whose time has come. */
int64_t vbi_bounces_stall_time(const struct vbi_bounces *bounces);
bool vbi_bounces_mark_stalled(struct vbi_bounces *bounces);

static inline void vbi_bounce_return(struct vbi_bounce *bounce)
{
    bounce->pool->empty_since = 0;
    bounce->pool->is_stalled = false;
    bounce->next = bounce->pool->spare;
    bounce->pool->spare = bounce;
}
