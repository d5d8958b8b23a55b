/*
 * A hash table of queues, one for each value that tags have under one mask.
 *
 * The links lie in the items, so adding never fails: without memory to grow, chains get longer.
 * Peers choose tags, so the hash is SipHash-1-3 under a secret key.
 */
#pragma once

#include "base/list.h"

struct vbi_tag_link {
    struct vbi_node queue;              /* a ring of those with the same key, oldest first */
    struct vbi_tag_link *next, **place; /* in a chain; only the oldest has a place */
    uint64_t key, hash;
    struct vbi_tag_index *index;
};

struct vbi_tag_index {
    struct vbi_node node;
    uint64_t ignore;
    uint64_t used_at; /* for its owner */
    uint64_t secret[2];
    size_t keys, capacity;
    struct vbi_tag_link **slots, *first_slots[8];
};

/* NULL if there is no memory. It must be empty when it is freed. */
struct vbi_tag_index *vbi_tag_index_create(uint64_t ignore, const uint64_t secret[2]);
void vbi_tag_index_free(struct vbi_tag_index *index);

void vbi_tag_index_add(struct vbi_tag_index *index, struct vbi_tag_link *link, uint64_t tag);
void vbi_tag_index_remove(struct vbi_tag_link *link);

/* The oldest link whose tag matches @tag, or NULL. */
struct vbi_tag_link *vbi_tag_index_find(const struct vbi_tag_index *index, uint64_t tag);
