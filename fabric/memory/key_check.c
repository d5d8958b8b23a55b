#include "memory/key_check.h"

#include <inttypes.h>
#include <stdio.h>

const char *access_flag_name(unsigned access)
{
    static const char *const names[] = {"IBV_ACCESS_LOCAL_WRITE", "IBV_ACCESS_REMOTE_WRITE",
                                        "IBV_ACCESS_REMOTE_READ", "IBV_ACCESS_REMOTE_ATOMIC",
                                        "IBV_ACCESS_MW_BIND"};
    for (size_t bit = 0; bit < COUNT_OF(names); bit++)
        if (access & 1U << bit)
            return names[bit];
    return "that access";
}

static void describe_bounds(struct key_record *record, const struct ibv_sge *range, char *text,
                            size_t size)
{
    uint64_t iova = record->iova, length = record->length;
    int used = snprintf(
        text, size, "covers %" PRIu64 " bytes at %#" PRIx64 ", and the %u bytes at %#" PRIx64 " ",
        length, iova, range->length, range->addr);
    text += used;
    size -= used;
    if (range->addr >= iova && range->addr - iova <= length)
        snprintf(text, size, "overrun that region by %" PRIu64 " bytes",
                 range->addr - iova + range->length - length);
    else if (range->addr < iova && iova - range->addr <= range->length)
        snprintf(text, size, "start %" PRIu64 " bytes before that region", iova - range->addr);
    else
        snprintf(text, size, "lie outside that region; register them, or correct the address");
}

COLD bool key_find_hole(const struct scope *scope, const struct ibv_sge *range, unsigned access,
                        struct hole *hole)
{
    struct place place;
    return key_covers(scope, range, access, &place) &&
           holes_find(key_record(range->lkey), place.address, range->length, access & ACCESS_WRITES,
                      hole);
}

COLD struct key_text key_diagnose(const struct scope *scope, const struct ibv_sge *range,
                                  unsigned access)
{
    struct key_text out;
    int prefix = snprintf(out.text, sizeof(out.text), "%s %#x ",
                          access & ACCESS_LOCAL ? "lkey" : "rkey", range->lkey);
    char *text = out.text + prefix;
    size_t size = sizeof(out.text) - prefix;
    struct key_record *record = key_record(range->lkey);
    struct hole hole;

    if (key_find_hole(scope, range, access, &hole))
        snprintf(text, size,
                 "is used for %u bytes at %#" PRIx64 ", but after registration the %" PRIu64
                 " bytes at %#" PRIx64 " were %s",
                 range->length, range->addr, hole.end - hole.start,
                 hole.start - record->address + record->iova, hole_history(hole.cause));
    else if (!key_is_valid(range->lkey))
        snprintf(text, size, "is no valid key: never registered, or deregistered since");
    else if (record->owner != scope->owner)
        snprintf(text, size, "belongs to another process than QP %#x does", scope->number);
    else if (record->pd != scope->pd)
        snprintf(text, size, "belongs to another protection domain than QP %#x", scope->number);
    else if (access & ~record->access & ACCESS_LOCAL)
        snprintf(text, size, "is a memory window's, which serves only remote access");
    else if (access & ~record->access)
        snprintf(text, size, "was registered without %s",
                 access_flag_name(access & ~record->access));
    else if (record->only_qp && record->only_qp != scope->number)
        snprintf(text, size, "is a window bound to QP %#x, not %#x", record->only_qp,
                 scope->number);
    else
        describe_bounds(record, range, text, size);
    return out;
}
