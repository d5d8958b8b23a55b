/*
 * How large a send queue's ring is. Cards pin their rings, so the first few are deep, the next few
 * dozen are shallow, and all others take one page. The first few of further rails are in between.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    VBI_RING_DEPTH_MAX = 2048
};

enum vbi_ring_use {
    VBI_RING_MAIN,  /* the first lane of a link that carries frames */
    VBI_RING_LANE,  /* a further lane, whose frames are too long to go inline */
    VBI_RING_OTHER, /* a further rail, which carries only reads and writes */
};

struct vbi_rings {
    size_t left; /* bytes that rings may still pin beyond their least */
    size_t kept; /* the part of those that deep rings do not get */
    uint32_t inline_bytes;
    bool is_roomy;
};

struct vbi_ring {
    uint32_t depth, inline_bytes;
    size_t extra_bytes; /* to be taken from `left` */
};

/* @room is how much the process may pin. */
void vbi_rings_init(struct vbi_rings *rings, size_t room);

struct vbi_ring vbi_ring_choose(const struct vbi_rings *rings, enum vbi_ring_use use, bool is_xrc);
