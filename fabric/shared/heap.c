#include "shared/heap.h"

#include "model/files.h"
#include "shared/remote_access.h"

#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_SMALL_BLOCK = CHUNK_BYTES / 2 /* larger ones are whole chunks */
};

static struct heap {
    struct lock lock;
    char *rest; /* of the newest chunk */
    size_t rest_bytes;
    void *free[LARGEST_SMALL_BLOCK / CACHE_LINE + 1]; /* by size, linked through the blocks */
} heap;

static struct retirement {
    struct lock lock;
    struct retiree {
        struct retiree *next;
        uint32_t epoch;
        void (*release)(void *block, size_t bytes);
        void *block;
        size_t bytes;
    } * list;
} retirement;

/* Release the retired blocks that no remote access can still be using. */
static void retired_collect(void)
{
    lock_take(&retirement.lock);
    struct retiree **safe = &retirement.list;
    if (*safe) {
        uint32_t oldest = accessors_oldest_epoch();
        while (*safe && !is_after(oldest, (*safe)->epoch)) /* the newest comes first */
            safe = &(*safe)->next;
    }
    struct retiree *retiree = *safe;
    *safe = NULL;
    lock_release(&retirement.lock);

    for (struct retiree *next; retiree; retiree = next) {
        next = retiree->next;
        retiree->release(retiree->block, retiree->bytes);
        free(retiree);
    }
}

void retire(void (*release)(void *block, size_t bytes), void *block, size_t bytes)
{
    struct retiree *retiree = malloc(sizeof(*retiree));
    if (!retiree)
        return; /* The block then stays until the process ends. */
    lock_take(&retirement.lock);
    *retiree = (struct retiree){retirement.list, shared->epoch++, release, block, bytes};
    retirement.list = retiree;
    lock_release(&retirement.lock);
    retired_collect();
}

/* Round up to one of four sizes per power of two, which limits both waste and free lists. */
static size_t block_bytes(size_t bytes)
{
    if (bytes > LARGEST_SMALL_BLOCK)
        return round_up(bytes, CHUNK_BYTES);
    return round_up(bytes, round_up(power_of_two_from(bytes) / 8 + (bytes < 8), CACHE_LINE));
}

static void release_chunks(void *block, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += CHUNK_BYTES)
        table_release(TABLE_CHUNKS, (arena_offset(block) + offset) / CHUNK_BYTES);
}

static bool chunk_is_in_use(void *record, model_id dead)
{
    (void)record;
    return accessors_are_in(dead);
}

static void *claim_chunks(size_t bytes)
{
    if (bytes / CHUNK_BYTES >= MAX_CHUNKS)
        return NULL;
    struct reclaim reclaim = {.is_in_use = chunk_is_in_use};
    void *block =
        arena_at(table_claim(TABLE_CHUNKS, bytes / CHUNK_BYTES, reclaim) * (uint32_t)CHUNK_BYTES);
    if (block && model_reserve(block, bytes)) {
        release_chunks(block, bytes);
        return NULL;
    }
    return block;
}

static void *take_small(size_t bytes)
{
    void **list = &heap.free[bytes / CACHE_LINE];
    void *block = *list;
    if (block) {
        memcpy(list, block, sizeof(*list));
        return block;
    }
    if (heap.rest_bytes < bytes) {
        char *chunk = claim_chunks(CHUNK_BYTES);
        if (!chunk)
            return NULL;
        heap.rest = chunk;
        heap.rest_bytes = CHUNK_BYTES;
    }
    heap.rest_bytes -= bytes;
    return heap.rest + heap.rest_bytes;
}

void *heap_alloc(size_t bytes)
{
    retired_collect();
    bytes = block_bytes(bytes);
    lock_take(&heap.lock);
    void *block = bytes > LARGEST_SMALL_BLOCK ? claim_chunks(bytes) : take_small(bytes);
    lock_release(&heap.lock);
    if (!block)
        return NULL;
    /* Other threads find the block by its offset, with no lock that ThreadSanitizer could see. */
    checker_acquire(shared);
    memset(block, 0, bytes);
    checker_release(shared);
    return block;
}

static void heap_free(void *block, size_t bytes)
{
    if (bytes > LARGEST_SMALL_BLOCK) {
        release_chunks(block, bytes);
        return;
    }
    lock_take(&heap.lock);
    checker_acquire(shared);
    memcpy(block, &heap.free[bytes / CACHE_LINE], sizeof(void *));
    heap.free[bytes / CACHE_LINE] = block;
    lock_release(&heap.lock);
}

void heap_retire(void *block, size_t bytes)
{
    if (block)
        retire(heap_free, block, block_bytes(bytes));
}

void heap_after_fork(void)
{
    heap = (struct heap){0};
    retirement = (struct retirement){0};
}
