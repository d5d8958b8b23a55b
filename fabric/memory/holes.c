#include "memory/holes.h"

#include "memory/keys.h"

#include <inttypes.h>

_Atomic uint32_t regions_with_holes;

const char *hole_history(enum hole_cause cause)
{
    static const char *const histories[] = {
        [HOLE_MUNMAP] = "unmapped by munmap",
        [HOLE_MMAP] = "replaced by mmap with MAP_FIXED",
        [HOLE_MREMAP] = "moved or unmapped by mremap",
        [HOLE_SHMDT] = "unmapped by shmdt",
        [HOLE_SHMAT] = "replaced by shmat with SHM_REMAP",
        [HOLE_FREE] = "unmapped by free",
        [HOLE_REALLOC] = "moved or unmapped by realloc",
        [HOLE_TRIM] = "freed, and unmapped as the heap shrank",
        [HOLE_DONTNEED] = "discarded by madvise with MADV_DONTNEED",
        [HOLE_REMOVE] = "discarded by madvise with MADV_REMOVE",
        [HOLE_TRUNCATE] = "cut off when their file was truncated",
        [HOLE_READ_ONLY] = "made read-only by mprotect",
        [HOLE_NO_ACCESS] = "made inaccessible by mprotect",
    };
    return histories[cause];
}

static struct hole read_hole(struct hole_record *record)
{
    return (struct hole){record->start, record->end, record->cause};
}

COLD bool holes_find(struct key_record *record, uint64_t address, uint64_t length, bool writes,
                     struct hole *hole)
{
    struct key_record *region = record->access & ACCESS_LOCAL ? record : key_record(record->region);
    uint32_t generation = region->generation, index = length ? region->first_hole : 0;
    for (;;) {
        struct hole_record *at = index ? &shared->holes[index] : NULL;
        struct hole seen = at ? read_hole(at) : (struct hole){0};
        bool is_listed = at && at->owner == region->owner; /* A dead owner's holes may be reused. */
        index = at ? at->next : 0;
        if (region->generation != generation) {
            generation = region->generation;
            index = length ? region->first_hole : 0;
        } else if (!is_listed || !(region->access & ACCESS_LOCAL)) {
            return false;
        } else if (address < seen.end && seen.start < address + length &&
                   (writes || seen.cause != HOLE_READ_ONLY)) {
            if (hole)
                *hole = seen;
            return true;
        }
    }
}

bool holes_drop_payload(const struct ibv_sge *buffer, uint32_t bytes, struct ibv_wc *wc)
{
    if (!bytes || !holes_find(key_record(buffer->lkey), buffer->addr, bytes, true, NULL))
        return false;
    wc->vendor_err = buffer->lkey;
    return true;
}

COLD void holes_report_dropped_payloads(struct ibv_wc *wc, int count)
{
    for (; count; count--, wc++) {
        uint32_t key = wc->vendor_err;
        wc->vendor_err = 0;
        if (!key_is_valid(key))
            continue;
        struct key_record *region = key_record(key);
        struct hole hole;
        bool is_known = holes_find(region, region->address, region->length, true, &hole);
        HOLE_REPORT(is_known ? hole.cause : HOLE_NO_ACCESS,
                    "ibv_poll_cq: RECV (wr_id %#" PRIx64 ") on QP %#x: its message is not in its "
                    "buffer, because after registration bytes of lkey %#x were %s",
                    wc->wr_id, wc->qp_num, key,
                    is_known ? hole_history(hole.cause) : "out of reach for a time");
    }
}

/* If the table is full the hole is not recorded, and at worst a mistake goes unreported. */
static bool link_hole(struct key_record *region, struct hole hole)
{
    uint32_t index = table_claim(TABLE_HOLES, 1, (struct reclaim){0}), next = region->first_hole;
    if (!index)
        return false;
    struct hole_record *record = &shared->holes[index];
    record->start = hole.start;
    record->end = hole.end;
    record->cause = hole.cause;
    record->next = next;
    region->first_hole = index;
    regions_with_holes += !next;
    region->access |= ACCESS_HAS_HOLES;
    region->generation++;
    return true;
}

static void unlink_hole(struct key_record *region, _Atomic uint32_t *link)
{
    uint32_t index = *link;
    *link = shared->holes[index].next;
    region->generation++;
    table_release(TABLE_HOLES, index);
    if (region->first_hole)
        return;
    region->access &= ~ACCESS_HAS_HOLES;
    regions_with_holes--;
}

/* Take a range out of the holes that have one of @causes, from @link on. */
static void cut(struct key_record *region, _Atomic uint32_t *link, uint64_t start, uint64_t end,
                unsigned causes)
{
    while (*link) {
        struct hole_record *record = &shared->holes[*link];
        struct hole hole = read_hole(record);
        if ((causes >> hole.cause & 1) && start < hole.end && hole.start < end) {
            if (start <= hole.start && hole.end <= end) {
                unlink_hole(region, link);
                continue;
            }
            if (hole.start < start && end < hole.end)
                link_hole(region, (struct hole){end, hole.end, hole.cause});
            if (hole.start < start)
                record->end = start;
            else
                record->start = end;
        }
        link = &record->next;
    }
}

/* Holes of one kind never overlap, so a region has at most a few for each page. */
static unsigned kind_of(enum hole_cause cause)
{
    if (HOLES_UNMAPPED >> cause & 1)
        return HOLES_UNMAPPED;
    return HOLES_PROTECTED >> cause & 1 ? HOLES_PROTECTED
                                        : HOLES_ALL & ~(HOLES_UNMAPPED | HOLES_PROTECTED);
}

/* An older hole of the same kind keeps its cause, except that a new protection replaces the old. */
static bool is_covered(struct key_record *region, struct hole hole)
{
    unsigned causes = HOLES_PROTECTED >> hole.cause & 1 ? 1U << hole.cause : kind_of(hole.cause);
    for (uint32_t index = region->first_hole; index; index = shared->holes[index].next) {
        struct hole old = read_hole(&shared->holes[index]);
        if ((causes >> old.cause & 1) && old.start <= hole.start && hole.end <= old.end)
            return true;
    }
    return false;
}

/* Merge adjacent holes, or unmapping a page at a time would make the list long. */
static struct hole with_neighbours(struct key_record *region, struct hole hole)
{
    for (uint32_t index = region->first_hole; index; index = shared->holes[index].next) {
        struct hole old = read_hole(&shared->holes[index]);
        if (old.cause == hole.cause && old.start <= hole.end && hole.start <= old.end) {
            hole.start = min_u64(hole.start, old.start);
            hole.end = hole.end > old.end ? hole.end : old.end;
        }
    }
    return hole;
}

bool holes_add(struct key_record *region, struct hole hole)
{
    if (is_covered(region, hole))
        return false;
    hole = with_neighbours(region, hole);
    if (!link_hole(region, hole))
        return false;
    cut(region, &shared->holes[region->first_hole].next, hole.start, hole.end, kind_of(hole.cause));
    return true;
}

void holes_remove(struct key_record *region, uint64_t start, uint64_t end, unsigned causes)
{
    cut(region, &region->first_hole, start, end, causes);
}
