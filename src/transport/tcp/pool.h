/* Receive buffers, which all links share. Each is only about as long as its frame. */
#pragma once

#include "transport/transport.h"

enum {
    VBI_TCP_SIZE_CLASSES = 10
};

struct vbi_tcp_pool {
    struct vbi_frame *spare[VBI_TCP_SIZE_CLASSES];
    size_t spare_bytes;
    size_t frame_room; /* as in the iface's terms */
};

/* A buffer for a frame of @len bytes, or NULL. */
struct vbi_frame *vbi_tcp_pool_take(struct vbi_tcp_pool *pool, size_t len);

/* Give back @frames and all that follow it. */
void vbi_tcp_pool_give(struct vbi_tcp_pool *pool, struct vbi_frame *frames);

void vbi_tcp_pool_free(struct vbi_tcp_pool *pool);
