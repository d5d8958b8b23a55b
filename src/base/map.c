/* Open addressing with linear probing, at most half full. */
#include "base/map.h"

#include "base/error.h"

static size_t home_of(const struct vbi_map *map, uint64_t key)
{
    return (size_t)((key * map->salt) >> 32) & (map->capacity - 1);
}

static struct vbi_map_slot *find(const struct vbi_map *map, uint64_t key)
{
    size_t i = home_of(map, key);
    while (map->slots[i].key && map->slots[i].key != key)
        i = (i + 1) & (map->capacity - 1);
    return &map->slots[i];
}

static int grow(struct vbi_map *map)
{
    struct vbi_map grown = {.capacity = map->capacity ? 2 * map->capacity : 16,
                            .count = map->count,
                            .salt = vbi_random() | 1};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return vbi_no_memory();
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].key)
            *find(&grown, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = grown;
    return 0;
}

int vbi_map_put(struct vbi_map *map, uint64_t key, void *value)
{
    VBI_TRY(2 * map->count >= map->capacity ? grow(map) : 0);
    struct vbi_map_slot *slot = find(map, key);
    map->count += !slot->key;
    *slot = (struct vbi_map_slot){key, value};
    return 0;
}

void *vbi_map_get(const struct vbi_map *map, uint64_t key)
{
    return map->count ? find(map, key)->value : NULL;
}

void *vbi_map_remove(struct vbi_map *map, uint64_t key)
{
    struct vbi_map_slot *slot = map->count ? find(map, key) : NULL;
    if (!slot || !slot->key)
        return NULL;
    void *value = slot->value;
    size_t mask = map->capacity - 1, hole = (size_t)(slot - map->slots);
    /* Pull later entries back over the hole, so that no probe stops short of them. */
    for (size_t i = (hole + 1) & mask; map->slots[i].key; i = (i + 1) & mask) {
        if (((i - home_of(map, map->slots[i].key)) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole] = (struct vbi_map_slot){0};
    map->count--;
    return value;
}

void vbi_map_free(struct vbi_map *map)
{
    free(map->slots);
    *map = (struct vbi_map){0};
}
