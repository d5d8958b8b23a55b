/*
 * A record and its slot point to each other, until the record gets its next key. So neither
 * deregistering nor a death leaves anything to free. The slot is then stamped with the period, and
 * is not drawn in that one or the next, which keeps a stale key invalid for 4,096 keys at least.
 */
#include "memory/random_keys.h"

#include "model/files.h"
#include "shared/shared.h"

#include <unistd.h>

enum {
    PERIOD_KEYS = 4096,
    STAMP_MASK = (1 << (32 - KEY_INDEX_BITS)) - 1,
    FIRST_PERIOD = 2 /* so that a slot of zeros is free */
};

static void leave_slot(uint32_t index, uint32_t period)
{
    _Atomic uint32_t *slot = &key_slots->records[key_slots->by_record[index]];
    uint32_t word = *slot;
    if ((word & KEY_INDEX_MASK) == index)
        cas32(slot, word, period << KEY_INDEX_BITS | index);
}

/* Record 0 keeps slot 0, so no key is 0. */
static bool take_slot(uint32_t slot, uint32_t index, uint32_t period)
{
    uint32_t word = key_slots->records[slot], stamp = word >> KEY_INDEX_BITS;
    if (key_slots->by_record[word & KEY_INDEX_MASK] == slot)
        return false;
    /* Another process may be a period ahead. */
    if (((period + 1 - stamp) & STAMP_MASK) <= 2)
        return false;
    key_slots->by_record[index] = slot;
    return cas32(&key_slots->records[slot], word, period << KEY_INDEX_BITS | index);
}

uint32_t random_key(uint32_t index)
{
    uint32_t key, period = FIRST_PERIOD + key_slots->key_count++ / PERIOD_KEYS;
    if (model_reserve(&key_slots->by_record[index], sizeof key_slots->by_record[index]))
        return 0;
    leave_slot(index, period);
    while (getentropy(&key, sizeof key) == 0)
        if (take_slot(key >> 8 & KEY_INDEX_MASK, index, period))
            return key;
    return 0;
}
