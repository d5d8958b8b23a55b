/* Receiving frames. send.h says how they get here. */
#pragma once

#include "transport/shm/link.h"

int vbi_shm_frames_open(struct vbi_shm_iface *iface);
void vbi_shm_frames_close(struct vbi_shm_iface *iface);

/* The transport's call of this name. */
int64_t vbi_shm_receive(struct vbi_lane *lane, const struct vbi_expected_frame *expected);

/* Where the next frame is, and its stamp. If none is whole yet: NULL, and the next slot's stamp. */
static inline struct vbi_shm_slot *vbi_shm_peek(const struct vbi_shm_link *link, uint64_t *stamp)
{
    const struct vbi_shm_frames *frames = &link->frames;
    struct vbi_shm_slot *slot = &link->own->slots[frames->received % VBI_SHM_SLOTS];
    *stamp = VBI_SHM_LOAD(slot->stamp); /* first, so that it shows what went before it */
    if (!frames->has_turn) {
        uint64_t mail = VBI_SHM_LOAD(frames->mailbox->stamp);
        if ((mail ^ frames->mailbox_flag) & VBI_SHM_FROM_DIALLER &&
            (uint32_t)mail == frames->received) {
            *stamp = mail & ~VBI_SHM_FROM_DIALLER;
            return frames->mailbox;
        }
    }
    return (uint32_t)*stamp == frames->received + 1 ? slot : NULL;
}

static inline bool vbi_shm_has_frame(const struct vbi_shm_link *link)
{
    return vbi_shm_peek(link, &(uint64_t){0});
}

/* Raise `received` for some frames, or with @drains for all that are there. Returns how many. */
int vbi_shm_deliver(struct vbi_shm_link *link, bool drains);
