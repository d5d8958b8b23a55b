/*
 * A domain's device memory by address, so that a buffer there is known though its call names no
 * region. Regions may overlap. Any thread may make these calls.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct vb_mem;

struct vbi_device_index {
    pthread_mutex_t lock;
    struct vbi_indexed_region *at; /* in order of address */
    atomic_size_t count;
};

int vbi_device_index_add(struct vbi_device_index *index, struct vb_mem *mem, const void *base,
                         size_t len);

/* Does nothing if @mem is not there. */
void vbi_device_index_remove(struct vbi_device_index *index, const struct vb_mem *mem);

/* A region that @is_leaving is found only where no other will do. */
void vbi_device_index_mark(struct vbi_device_index *index, const struct vb_mem *mem,
                           bool is_leaving);

/* A region that holds all of the @len bytes at @bytes, or NULL. */
struct vb_mem *vbi_device_index_find(struct vbi_device_index *index, const void *bytes, size_t len);

/* Whether any of them is device memory. */
bool vbi_device_index_overlaps(struct vbi_device_index *index, const void *bytes, size_t len);
