/*
 * Users' registered memory, and the keys with which peers reach it.
 *
 * A key:  version (1)  rights (1)  cards (1)  zero (1)  domain (8)  base (8)  length (8)
 *         then one rkey (4) for each card
 */
#ifndef VBI_MEMORY_H
#define VBI_MEMORY_H

#include "transport/region.h"

#include <verbena/memory.h>

enum {
    VBI_KEY_HEAD = 28
};

struct vb_mem {
    struct vbi_node node;
    struct vbi_region plain; /* with the rights that were asked for */
    struct vbi_region wide;  /* a second registration, with those that a transfer needed */
    atomic_int wide_access;  /* set once `wide` is whole; -1 if it could not be pinned */
    atomic_uint users;       /* operations under way */
    uint32_t rights;
    uint8_t key[VBI_KEY_HEAD + 4 * VBI_DEVICES_MAX];
};

/* A place in a peer's memory, by each of its cards. */
struct vbi_remote {
    uint64_t address;
    uint32_t card_count;
    uint32_t rkeys[VBI_DEVICES_MAX];
};

/* Register @len bytes at @base, or allocate them if it is NULL. */
int vbi_mem_create(struct vbi_domain *domain, void *base, size_t len, uint32_t rights,
                   vb_mem **mem);

/* For a region that is no longer listed in its domain. */
void vbi_mem_destroy(vb_mem *mem);

/*
 * A registration of @mem that allows @access, for an operation that counts among its users.
 * Remote rights are added only now, so a region that no transfer offers stays closed to peers.
 * NULL means that it cannot be had, and the transfer must copy.
 */
struct vbi_region *vbi_mem_allowing(vb_mem *mem, int access);

/* Check that @key grants @right to @len bytes at @offset, and say where they are and whose. */
int vbi_key_locate(const void *key, uint32_t right, uint64_t offset, uint64_t len,
                   struct vbi_remote *remote, uint64_t *domain_id);

#endif
