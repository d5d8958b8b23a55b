/*
 * Doorbells let a poll find the links that have something without looking at those that do not.
 *
 * A ringer never clears anything, so one that dies half way takes no wake-up from the others.
 */
#pragma once

#include "transport/shm/link.h"

/* From any thread: tell the peer's data path, and wake it if it sleeps. */
void vbi_shm_ring_news(struct vbi_shm_link *link);

static inline void vbi_shm_notify(struct vbi_shm_link *link)
{
    if (VBI_UNLIKELY(!(VBI_SHM_LOAD(link->peer->state) & VBI_SHM_POLLS)))
        vbi_shm_ring_news(link);
}

/* Tell whichever of the peer's threads looks first. With @wakes, wake a responder that sleeps. */
void vbi_shm_ring_requests(struct vbi_shm_link *link, bool wakes);

/* Wake the peer's responder from a nap too, since its program seems to have stopped polling. */
void vbi_shm_end_nap(struct vbi_shm_link *link);

/* Wake the responder that waits on these @doorbells. */
void vbi_shm_kick(struct vbi_shm_doorbells *doorbells);

static inline bool vbi_shm_has_rung(const struct vbi_shm_iface *iface, enum vbi_shm_bell bell)
{
    return atomic_load_explicit(&iface->doorbells->summary[bell], memory_order_relaxed);
}

void vbi_shm_ringer_add(struct vbi_shm_link *link, enum vbi_shm_bell bell);
void vbi_shm_ringer_remove(struct vbi_shm_link *link, enum vbi_shm_bell bell);

/* Clear @bell, and @answer each link that may have rung it. Returns the sum of those calls. */
int vbi_shm_answer_bell(struct vbi_shm_iface *iface, enum vbi_shm_bell bell,
                        int (*answer)(struct vbi_shm_link *link));
