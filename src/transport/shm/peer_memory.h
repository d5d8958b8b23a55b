/*
 * The two ways by which the kernel may let us reach a peer's memory: mapping a part of its arena,
 * and process_vm_readv(). Each is found by trying.
 */
#pragma once

#include "base/wire.h"
#include "transport/shm/link.h"

/* Write what the peer needs for both, and read the peer's. */
void vbi_shm_describe_memory(const struct vbi_shm_link *link, struct vbi_wire *out);
void vbi_shm_learn_memory(struct vbi_shm_link *link, struct vbi_wire *in);

/* Where the peer's @len bytes at @address are mapped here, if they lie in @extent; else NULL. */
uint8_t *vbi_shm_map(struct vbi_shm_link *link, const struct vbi_shm_extent *extent,
                     uint64_t address, uint64_t len);
void vbi_shm_unmap_all(struct vbi_shm_link *link);

bool vbi_shm_read_peer(struct vbi_shm_link *link, void *to, uint64_t address, size_t len);
