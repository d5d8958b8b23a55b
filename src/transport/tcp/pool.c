#include "transport/tcp/pool.h"

#include "transport/tcp/record.h"

#define SPARE_MAX (2 * VBI_MIB)
enum {
    SMALLEST = 64,
    HEADERS = 32, /* so that a message of a round length needs no larger class */
    ALIGNMENT = 16,
};

_Static_assert(SMALLEST << (VBI_TCP_SIZE_CLASSES - 1) >= VBI_TCP_BODY_MAX, "every frame fits");

static unsigned class_of(size_t len)
{
    unsigned size_class = 0;
    while (((size_t)SMALLEST << size_class) + HEADERS < len)
        size_class++;
    return size_class;
}

/* The body, behind the frame's head, is aligned as the heap is. */
static size_t bytes_at(const struct vbi_tcp_pool *pool)
{
    size_t before_body = sizeof(struct vbi_frame) + pool->frame_room + VBI_FRAME_HEAD;
    return VBI_ROUND_UP(before_body, ALIGNMENT) - VBI_FRAME_HEAD;
}

static size_t size_of(const struct vbi_tcp_pool *pool, unsigned size_class)
{
    return bytes_at(pool) + ((size_t)SMALLEST << size_class) + HEADERS;
}

struct vbi_frame *vbi_tcp_pool_take(struct vbi_tcp_pool *pool, size_t len)
{
    unsigned size_class = class_of(len);
    struct vbi_frame *frame = pool->spare[size_class];
    if (frame) {
        pool->spare[size_class] = frame->next;
        pool->spare_bytes -= size_of(pool, size_class);
    } else if (!(frame = calloc(1, size_of(pool, size_class)))) {
        return NULL;
    }
    *frame = (struct vbi_frame){.bytes = (uint8_t *)frame + bytes_at(pool), .len = len};
    return frame;
}

void vbi_tcp_pool_give(struct vbi_tcp_pool *pool, struct vbi_frame *frames)
{
    for (struct vbi_frame *frame; (frame = frames);) {
        frames = frame->next;
        if (pool->spare_bytes >= SPARE_MAX) {
            free(frame);
            continue;
        }
        unsigned size_class = class_of(frame->len);
        frame->next = pool->spare[size_class];
        pool->spare[size_class] = frame;
        pool->spare_bytes += size_of(pool, size_class);
    }
}

void vbi_tcp_pool_free(struct vbi_tcp_pool *pool)
{
    for (unsigned i = 0; i < VBI_TCP_SIZE_CLASSES; i++)
        for (struct vbi_frame *frame; (frame = pool->spare[i]); free(frame))
            pool->spare[i] = frame->next;
}
