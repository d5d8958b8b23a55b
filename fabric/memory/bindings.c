#include "memory/bindings.h"

/*
 * A circular list for each region and its windows, by key index. It is not in the objects, because
 * a bind that has waited in a send queue knows only their keys.
 */
static struct neighbours {
    uint32_t next, previous;
} lists[1 << KEY_INDEX_BITS];

/* By key index: whether a window has ever been bound to the region. */
static _Atomic bool has_had_windows[1 << KEY_INDEX_BITS];

static struct lock lock;

static void leave_list(uint32_t index)
{
    struct neighbours old = lists[index];
    lists[old.previous].next = old.next;
    lists[old.next].previous = old.previous;
    lists[index] = (struct neighbours){index, index};
}

void bindings_start(uint32_t key)
{
    uint32_t index = key_index(key);
    POKE(has_had_windows[index], false);
    lock_take(&lock);
    lists[index] = (struct neighbours){index, index};
    lock_release(&lock);
}

void bindings_end(uint32_t key)
{
    lock_take(&lock);
    leave_list(key_index(key));
    lock_release(&lock);
}

static void mark_holes(struct key_record *window)
{
    window->access |= ACCESS_HAS_HOLES;
    window->generation++;
}

void bindings_grant(uint32_t window, struct grant *grant)
{
    uint32_t index = key_index(window), region = key_index(grant->region);
    lock_take(&lock);
    leave_list(index);
    lists[index] = (struct neighbours){lists[region].next, region};
    lists[lists[region].next].previous = index;
    lists[region].next = index;
    grant->access |= shared->keys[region].access & ACCESS_HAS_HOLES;
    POKE(has_had_windows[region], true);
    key_grant(window, grant);
    if (shared->keys[region].access & ~grant->access & ACCESS_HAS_HOLES)
        mark_holes(key_record(window)); /* The first hole came meanwhile. */
    lock_release(&lock);
}

bool bindings_exist(uint32_t region)
{
    uint32_t first = key_index(region);
    lock_take(&lock);
    uint32_t index = lists[first].next;
    while (index != first && !shared->keys[index].key)
        index = lists[index].next;
    lock_release(&lock);
    return index != first;
}

/* A signal handler may have interrupted the lock's holder, so this does without the lists. */
void bindings_mark_holes(uint32_t region)
{
    if (!has_had_windows[key_index(region)])
        return;
    TABLE_EACH (record, keys, TABLE_KEYS)
        if (record->key && record->region == region && !(record->access & ACCESS_LOCAL))
            mark_holes(record);
}

void bindings_forget(void)
{
    lock = (struct lock){0};
}
