/*
 * Puts, gets and atomics that the requester does by itself, in one copy.
 *
 * The first request to a region goes to its owner, who checks the key and answers with a grant.
 * Later ones need only that, until the owner changes its epoch.
 */
#pragma once

#include "transport/shm/link.h"

void vbi_shm_keep_grant(struct vbi_shm_link *link, uint64_t secret,
                        const struct vbi_shm_grant *grant);
void vbi_shm_forget_grants(struct vbi_shm_link *link);

/* Whether the next call is likely to succeed. */
bool vbi_shm_is_direct(struct vbi_shm_link *link, const struct vbi_request *request);

/* Do @request from its byte @offset on. False means to ask the owner for it. */
bool vbi_shm_do_directly(struct vbi_shm_link *link, const struct vbi_request *request,
                         uint64_t offset);

/* The right that @opcode needs, or 0 if it is none that a peer may ask for. */
static inline unsigned vbi_shm_access_for(uint32_t opcode)
{
    if (opcode == VBI_FETCH_ADD || opcode == VBI_COMPARE_SWAP)
        return VBI_ACCESS_ATOMIC;
    return opcode == VBI_WRITE ? VBI_ACCESS_WRITE : opcode == VBI_READ ? VBI_ACCESS_READ : 0;
}
