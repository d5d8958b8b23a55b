#include "memory/windows.h"

#include "memory/access_wait.h"
#include "memory/key_check.h"
#include "shared/objects.h"

/*
 * A circular list of each region and its windows, by key index. It is not in struct mr or mw,
 * because a bind that has waited in a send queue knows only their keys.
 */
static struct neighbours {
    uint32_t next, previous;
} lists[1 << KEY_INDEX_BITS];

/* By key index: whether a window has ever been bound to the region. */
static _Atomic bool has_had_windows[1 << KEY_INDEX_BITS];

/* By key index: the key that it was created with, or 0. A waiting bind may outlast its window. */
static _Atomic uint32_t handles[1 << KEY_INDEX_BITS];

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
    WRITE_ONCE(has_had_windows[index], false);
    lock_take(&lock);
    lists[index] = (struct neighbours){index, index};
    WRITE_ONCE(handles[index], key);
    lock_release(&lock);
}

void bindings_end(uint32_t key)
{
    lock_take(&lock);
    leave_list(key_index(key));
    WRITE_ONCE(handles[key_index(key)], 0);
    lock_release(&lock);
}

static void mark_holes(struct key_record *window)
{
    window->access |= ACCESS_HAS_HOLES;
    window->generation++;
}

static bool is_allocated(const struct ibv_mw *mw)
{
    return READ_ONCE(handles[key_index(mw->handle)]) == mw->handle;
}

/* As key_revoke(), unless the record has passed to another key. */
static void unbind(const struct ibv_mw *mw)
{
    lock_take(&lock);
    uint32_t granted = is_allocated(mw) ? key_record_clear(key_record(mw->handle)) : 0;
    lock_release(&lock);
    if (granted)
        accessors_await_key(granted);
}

/* Grant a window's key, as part of grant->region. False if either has been freed meanwhile. */
static bool bindings_grant(const struct ibv_mw *mw, uint32_t window, struct grant *grant)
{
    uint32_t index = key_index(window), region = key_index(grant->region);
    lock_take(&lock);
    if (!is_allocated(mw) || handles[region] != grant->region) {
        lock_release(&lock);
        return false;
    }
    leave_list(index);
    lists[index] = (struct neighbours){lists[region].next, region};
    lists[lists[region].next].previous = index;
    lists[region].next = index;
    grant->access |= shared->keys[region].access & ACCESS_HAS_HOLES;
    WRITE_ONCE(has_had_windows[region], true);
    key_grant(window, grant);
    if (shared->keys[region].access & ~grant->access & ACCESS_HAS_HOLES)
        mark_holes(key_record(window)); /* The region got its first hole meanwhile. */
    lock_release(&lock);
    return true;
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

/* A signal handler may have interrupted the lock's holder, so scan the table, not the lists. */
void bindings_mark_holes(uint32_t region)
{
    if (!has_had_windows[key_index(region)])
        return;
    TABLE_EACH (record, keys, TABLE_KEYS)
        if (record->key && record->region == region && !(record->access & ACCESS_LOCAL))
            mark_holes(record);
}

void windows_after_fork(void)
{
    lock = (struct lock){0};
}

static const char *check_window(const struct scope *scope, const struct ibv_mw *mw, uint32_t key)
{
    if (!is_allocated(mw) || key_record(key)->owner != model_self)
        return "the window has been deallocated";
    if (((struct pd *)mw->pd)->id != scope->pd)
        return "the window belongs to another protection domain than the QP";
    if (mw->type == IBV_MW_TYPE_2 && key_record(key)->key)
        return "a type 2 window must be invalidated before it is bound again";
    return NULL;
}

const char *window_bind(const struct scope *scope, const struct ibv_send_wr *wr)
{
    const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;
    bool is_type_2 = wr->bind_mw.mw->type == IBV_MW_TYPE_2;
    /* The caller chooses only the low byte. */
    uint32_t key = (wr->bind_mw.mw->handle & ~KEY_TAG_MASK) | (wr->bind_mw.rkey & KEY_TAG_MASK);
    const char *problem = check_window(scope, wr->bind_mw.mw, key);
    if (problem)
        return problem;
    if (!info->length) {
        unbind(wr->bind_mw.mw);
        return is_type_2 ? "a type 2 window cannot be empty" : NULL;
    }

    unsigned access = info->mw_access_flags, needed = ACCESS_LOCAL | IBV_ACCESS_MW_BIND;
    if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))
        needed |= IBV_ACCESS_LOCAL_WRITE;
    if ((access & IBV_ACCESS_ZERO_BASED) && !is_type_2)
        return "only a type 2 window can be zero-based";
    struct grant grant = {.pd = scope->pd,
                          .iova = access & IBV_ACCESS_ZERO_BASED ? 0 : info->addr,
                          .length = info->length,
                          .access = access & ACCESS_REMOTE,
                          .region = info->mr ? info->mr->lkey : 0,
                          .only_qp = is_type_2 ? scope->number : 0};
    if (!key_find(scope, &(struct ibv_sge){info->addr, 0, grant.region}, needed, &grant.place))
        return "the window must start in a region of the QP's protection domain that has "
               "IBV_ACCESS_MW_BIND, and IBV_ACCESS_LOCAL_WRITE if the window is writable";
    struct key_record *region = key_record(grant.region);
    if (info->length > region->length - (info->addr - region->iova))
        return "the window runs past the end of its region";
    unbind(wr->bind_mw.mw);
    return bindings_grant(wr->bind_mw.mw, key, &grant)
               ? NULL
               : "the window or its region was freed during the bind";
}

bool window_can_be_invalidated(const struct scope *scope, uint32_t key)
{
    struct key_record *record = key_record(key);
    return key_is_valid(key) && record->owner == scope->owner && record->pd == scope->pd &&
           record->only_qp == scope->number;
}

const char *window_invalidate(const struct scope *scope, uint32_t key)
{
    if (!window_can_be_invalidated(scope, key))
        return "the key is not that of a type 2 window that was bound through this QP";
    key_revoke(key);
    return NULL;
}
