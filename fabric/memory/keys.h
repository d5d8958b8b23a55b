/*
 * Memory keys. The sender checks both the local and the remote key of a request.
 *
 *     31        28 27        8 7    0
 *     | generation |   index   | tag |
 *
 * The generation and tag change when a record is reused, so a stale key stays invalid.
 * A fabric with a wire has random keys instead (random_keys.h).
 */
#ifndef FABRIC_MEMORY_KEYS_H
#define FABRIC_MEMORY_KEYS_H

#include "memory/transfer.h"
#include "shared/shared.h"

enum {
    ACCESS_LOCAL = 1 << 15,         /* extends enum ibv_access_flags: a region, not a window */
    ACCESS_TOOK_MESSAGES = 1 << 14, /* a ring may have payloads for this region */
    ACCESS_UNTRANSLATED = 1 << 13,  /* its iova is its address */
    ACCESS_HAS_HOLES = 1 << 12,     /* check for holes at each use; do not cache the key */
    ACCESS_WRITES = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
    ACCESS_REMOTE = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
    KEY_TAG_MASK = 0xff
};

/* Whose keys may be used: one process's, in one protection domain, through one queue pair. */
struct scope {
    model_id owner;
    uint32_t number;
    uint64_t pd;
};

struct grant {
    struct place place;
    uint64_t pd, iova, length;
    unsigned access;
    union {
        uint32_t region;     /* for a window: its region's key */
        uint32_t first_hole; /* for a region */
    };
    uint32_t only_qp; /* for a type 2 window */
};

/* Take a record, which grants nothing yet. Returns its key, or 0. Both need the control lock. */
uint32_t key_create(void);
void key_destroy(uint32_t key);

void keys_after_fork(void);

void key_grant(uint32_t key, const struct grant *grant);

/* Invalidate the key, and wait for the remote accesses that are using it. */
void key_revoke(uint32_t key);

static inline uint32_t key_index(uint32_t key)
{
    uint32_t bits = key >> 8 & KEY_INDEX_MASK;
    return UNLIKELY(key_slots) ? READ_ONCE(key_slots->records[bits]) & KEY_INDEX_MASK : bits;
}

static inline struct key_record *key_record(uint32_t key)
{
    return &shared->keys[key_index(key)];
}

/* End the grant. Returns the key that it had, or 0. */
static inline uint32_t key_record_clear(struct key_record *record)
{
    uint32_t key = atomic_exchange(&record->key, 0);
    record->generation++;
    return key;
}

static inline bool key_is_valid(uint32_t key)
{
    uint32_t index = key_index(key);
    return key && index < READ_ONCE(shared->used[TABLE_KEYS]) && shared->keys[index].key == key;
}

#endif
