/* A hash table from non-zero 64-bit keys to pointers. All zeros is an empty one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct vbi_map {
    struct vbi_map_slot {
        uint64_t key;
        void *value;
    } * slots;
    size_t capacity, count;
    uint64_t salt; /* peers choose some keys, and must not be able to make them collide */
};

/* Add or replace. Returns 0 or a negative code. */
int vbi_map_put(struct vbi_map *map, uint64_t key, void *value);

/* Both give NULL if @key is absent. */
void *vbi_map_get(const struct vbi_map *map, uint64_t key);
void *vbi_map_remove(struct vbi_map *map, uint64_t key);

void vbi_map_free(struct vbi_map *map);
