/*
 * The buffers of operations, in plain memory and in regions that are freed at random.
 *
 * Memory that the library has given back is filled with POISON, and must still hold it later.
 * A peer that finds POISON in a message or a cell shows that the library has read such memory.
 */
#include "rank.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    POISON = 0xdb,
    GUARD_BYTES = 64, /* after each buffer */
    SLOT_BYTES = BYTES_MAX + 4096,
    PLAIN_SLOTS = 192,
    REGION_SLOTS = 3,
    REGIONS = 4,
};

struct region {
    struct region *next;
    uint8_t *base; /* NULL if it was freed, and something else is mapped there */
    vb_mem *mem;
    bool is_allocated, is_freed;
    unsigned slots, next_slot;
    struct buffer buffers[];
};

static struct region *plain, *regions[REGIONS], *freed;

static uint8_t *map(void *at, size_t len)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED_NOREPLACE : 0);
    void *base = mmap(at, len, PROT_READ | PROT_WRITE, flags, -1, 0);
    return base == MAP_FAILED ? NULL : base;
}

static struct region *region_create(unsigned slots, bool is_registered)
{
    size_t len = (size_t)slots * SLOT_BYTES;
    struct region *region = calloc(1, sizeof *region + slots * sizeof region->buffers[0]);
    NEED(region);
    region->slots = slots;
    region->is_allocated = is_registered && one_in(2);
    if (region->is_allocated)
        NEED(vb_mem_alloc(self.ctx, len, NULL, &region->mem) == 0);
    region->base = region->is_allocated ? vb_mem_base(region->mem) : map(NULL, len);
    NEED(region->base);
    if (is_registered && !region->is_allocated)
        NEED(vb_mem_register(self.ctx, region->base, len, NULL, &region->mem) == 0);
    for (unsigned i = 0; i < slots; i++)
        region->buffers[i] = (struct buffer){region->base + (size_t)i * SLOT_BYTES,
                                             .region = region, .mem = region->mem};
    return region;
}

void buffers_start(void)
{
    plain = region_create(PLAIN_SLOTS, false);
    for (unsigned i = 0; i < REGIONS; i++)
        regions[i] = region_create(REGION_SLOTS, true);
}

static void check_poison(const struct buffer *buffer, size_t from)
{
    const uint8_t *bytes = buffer->bytes;
    size_t end = buffer->len + GUARD_BYTES;
    if (!*buffer->user || !buffer->region->base ||
        (bytes[from] == POISON && memcmp(bytes + from, bytes + from + 1, end - from - 1) == 0))
        return;
    while (bytes[from] == POISON && from < end - 1)
        from++;
    report(RULE_BUFFER, subject("%.*s", (int)strcspn(buffer->user, ",") + 1, buffer->user),
           "byte %zu was written after %s: %s", from,
           buffer->region->is_freed && buffer->is_taken ? "vb_mem_free() gave 0"
                                                        : "the buffer was given back",
           buffer->user);
}

static struct buffer *take_from(struct region *region)
{
    for (unsigned i = 0; i < region->slots; i++) {
        struct buffer *buffer = &region->buffers[region->next_slot++ % region->slots];
        if (!buffer->is_taken)
            return buffer;
    }
    return NULL;
}

struct buffer *buffer_take(size_t len)
{
    unsigned choice = pick(REGIONS + 2);
    struct buffer *buffer = choice < REGIONS ? take_from(regions[choice]) : NULL;
    if (!buffer && !(buffer = take_from(plain)))
        return NULL;
    check_poison(buffer, 0);
    buffer->is_taken = true;
    buffer->len = len;
    memset(buffer->bytes, POISON, len + GUARD_BYTES);
    return buffer;
}

bool buffer_is_freed(const struct buffer *buffer)
{
    return buffer->region->is_freed;
}

void buffer_give_back(struct buffer *buffer)
{
    bool is_freed = buffer_is_freed(buffer);
    check_poison(buffer, is_freed ? 0 : buffer->len);
    if (!is_freed)
        memset(buffer->bytes, POISON, buffer->len);
    buffer->is_taken = false;
}

static bool check_region(const struct region *region)
{
    bool is_in_use = false;
    for (const struct buffer *b = region->buffers; b < region->buffers + region->slots; b++) {
        if (!b->is_taken || region->is_freed)
            check_poison(b, 0);
        is_in_use |= b->is_taken;
    }
    return is_in_use;
}

/* A freed region is watched until its operations have had their events. */
static void check_freed(void)
{
    for (struct region **link = &freed, *region; (region = *link);) {
        if (check_region(region)) {
            link = &region->next;
            continue;
        }
        *link = region->next;
        if (region->base)
            munmap(region->base, (size_t)region->slots * SLOT_BYTES);
        free(region);
    }
}

void buffers_check(void)
{
    check_freed();
    check_region(plain);
    for (unsigned i = 0; i < REGIONS; i++)
        check_region(regions[i]);
}

/* An operation may have finished before its event is polled, and then either result is right. */
void buffers_free_region(void)
{
    struct region **place = &regions[pick(REGIONS)], *region = *place;
    size_t len = (size_t)region->slots * SLOT_BYTES;
    check_freed();
    check_region(region);
    int rc = vb_mem_free(region->mem);
    /* With memory in its place, a late write can be reported and is no crash. */
    if (rc == 0 && region->is_allocated && map(region->base, len) != region->base)
        region->base = NULL;
    for (const struct buffer *b = region->buffers; b < region->buffers + region->slots; b++)
        if (b->is_taken)
            note("%s: vb_mem_free() of its region gave %d", b->user, rc);
    const char *about = subject("rank %d:", self.rank);
    if (rc) {
        if (rc != VB_EBUSY || !check_region(region))
            report(RULE_FREE, about, "vb_mem_free() gave %d, but no operation uses the region", rc);
        return;
    }
    for (const struct buffer *b = region->buffers; b < region->buffers + region->slots; b++) {
        if (b->is_taken && model_must_be_open(b->op))
            report(RULE_FREE, about, "vb_mem_free() gave 0 while this waits for a message: %s",
                   b->user);
        if (region->base)
            memset(b->bytes, POISON, b->len + GUARD_BYTES);
    }
    region->is_freed = true;
    region->next = freed;
    freed = region;
    *place = region_create(REGION_SLOTS, true);
}
