/* The check that a request passes for each of its keys, and the explanation if it fails. */
#ifndef FABRIC_MEMORY_KEY_CHECK_H
#define FABRIC_MEMORY_KEY_CHECK_H

#include "memory/holes.h"
#include "memory/keys.h"

/* As key_find(), but it ignores holes. */
static inline bool key_covers(const struct scope *scope, const struct ibv_sge *range,
                              unsigned access, struct place *place)
{
    if (UNLIKELY(!key_is_valid(range->lkey)))
        return false;
    struct key_record *record = key_record(range->lkey);
    uint64_t offset = range->addr - ACQUIRE(record->iova), length = ACQUIRE(record->length);
    uint32_t only_qp = ACQUIRE(record->only_qp);
    *place = (struct place){scope->owner, ACQUIRE(record->file), ACQUIRE(record->address) + offset,
                            ACQUIRE(record->file_offset) + offset};
    return ACQUIRE(record->owner) == scope->owner && ACQUIRE(record->pd) == scope->pd &&
           (ACQUIRE(record->access) & access) == access && offset <= length &&
           range->length <= length - offset && (!only_qp || only_qp == scope->number) &&
           READ_ONCE(record->key) == range->lkey;
}

/* Find the bytes of @range, if its key gives @access to them and they are still there. */
static inline bool key_find(const struct scope *scope, const struct ibv_sge *range, unsigned access,
                            struct place *place)
{
    struct key_record *record = key_record(range->lkey);
    return key_covers(scope, range, access, place) &&
           (LIKELY(!(record->access & ACCESS_HAS_HOLES)) ||
            !holes_find(record, place->address, range->length, access & ACCESS_WRITES, NULL));
}

/* Whether a hole is the only reason that key_find() fails. If so, fill in @hole unless NULL. */
bool key_find_hole(const struct scope *scope, const struct ibv_sge *range, unsigned access,
                   struct hole *hole);

struct key_text {
    char text[256];
};

/* Why key_find() failed, as a clause; lasts until the end of the full expression. */
#define KEY_TEXT(scope, range, access) (key_diagnose(scope, range, access).text)
struct key_text key_diagnose(const struct scope *scope, const struct ibv_sge *range,
                             unsigned access);

/* The name of the lowest flag of enum ibv_access_flags in @access. */
const char *access_flag_name(unsigned access);

#endif
