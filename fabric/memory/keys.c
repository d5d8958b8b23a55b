#include "memory/keys.h"

#include "memory/access_wait.h"
#include "memory/random_keys.h"

enum {
    MAX_SPARES = 64
};

/* Free records that this process keeps for reuse, because searching a large table is slow. */
static uint32_t spares[MAX_SPARES];
static unsigned spare_count, live_count;

static void clear_key(void *record)
{
    key_record_clear(record);
}

static uint32_t next_key(uint32_t index)
{
    uint32_t generation = shared->keys[index].generation;
    return generation >> 8 << 28 | index << 8 | (generation & KEY_TAG_MASK);
}

uint32_t key_create(void)
{
    uint32_t index = spare_count ? spares[--spare_count]
                                 : table_claim(TABLE_KEYS, 1, (struct reclaim){.clear = clear_key});
    if (!index)
        return 0;
    uint32_t key = key_slots ? random_key(index) : next_key(index);
    if (key)
        live_count++;
    else
        table_release(TABLE_KEYS, index);
    return key;
}

void key_destroy(uint32_t key)
{
    if (spare_count < MAX_SPARES)
        spares[spare_count++] = key_index(key);
    else
        table_release(TABLE_KEYS, key_index(key));
    for (live_count--; spare_count > live_count;)
        table_release(TABLE_KEYS, spares[--spare_count]);
}

void keys_after_fork(void)
{
    spare_count = live_count = 0;
}

void key_grant(uint32_t key, const struct grant *grant)
{
    struct key_record *record = key_record(key);
    RELEASE(record->region, grant->region);
    RELEASE(record->access,
            grant->access | (grant->iova == grant->place.address ? ACCESS_UNTRANSLATED : 0));
    RELEASE(record->file, grant->place.file);
    RELEASE(record->only_qp, grant->only_qp);
    RELEASE(record->pd, grant->pd);
    RELEASE(record->iova, grant->iova);
    RELEASE(record->length, grant->length);
    RELEASE(record->address, grant->place.address);
    RELEASE(record->file_offset, grant->place.file_offset);
    record->key = key;
}

void key_revoke(uint32_t key)
{
    uint32_t granted = key_record_clear(key_record(key));
    if (granted)
        accessors_await_key(granted);
}
