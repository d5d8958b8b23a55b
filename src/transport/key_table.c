#include "transport/key_table.h"

/*
 * A peer's access is ordered by way of other processes, which ThreadSanitizer cannot follow. So it
 * is hidden, as a card's is. These two exist in any program that is built with that tool.
 */
void AnnotateIgnoreWritesBegin(const char *file, int line)
    __attribute__((weak, visibility("default")));
void AnnotateIgnoreWritesEnd(const char *file, int line)
    __attribute__((weak, visibility("default")));

void vbi_key_table_init(struct vbi_key_table *table)
{
    /* Busy responders must not keep vb_mem_free() waiting. */
    *table = (struct vbi_key_table){.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                                    .watches_lock = PTHREAD_MUTEX_INITIALIZER};
    VBI_LISTS_INIT(&table->on_cards, &table->watches);
}

void vbi_key_table_free(struct vbi_key_table *table)
{
    vbi_map_free(&table->entries);
    pthread_rwlock_destroy(&table->lock);
    pthread_mutex_destroy(&table->watches_lock);
}

int vbi_key_add(struct vbi_key_table *table, struct vbi_key_entry *entry)
{
    uint64_t secret = vbi_random();
    pthread_rwlock_wrlock(&table->lock);
    int rc = vbi_map_put(&table->entries, secret, entry);
    entry->secret = rc < 0 ? 0 : secret;
    pthread_rwlock_unlock(&table->lock);
    return rc;
}

static void withdraw_grants(struct vbi_key_table *table, bool waits)
{
    pthread_mutex_lock(&table->watches_lock);
    VBI_EACH (watch, &table->watches, struct vbi_key_watch, node)
        watch->withdraw(watch, waits);
    pthread_mutex_unlock(&table->watches_lock);
}

void vbi_key_remove(struct vbi_key_table *table, struct vbi_key_entry *entry, bool stays_mapped)
{
    pthread_rwlock_wrlock(&table->lock);
    vbi_map_remove(&table->entries, entry->secret);
    vbi_unlist(&entry->card_node);
    entry->secret = 0;
    pthread_rwlock_unlock(&table->lock);
    /* Peers write only to the arena themselves, and no place in that is ever used again. */
    withdraw_grants(table, stays_mapped);
}

void vbi_key_give_atomics_to(struct vbi_key_table *table, struct vbi_key_entry *entry,
                             struct vbi_device *card)
{
    pthread_rwlock_wrlock(&table->lock);
    entry->atomic_card = card;
    vbi_append(&table->on_cards, &entry->card_node);
    pthread_rwlock_unlock(&table->lock);
    withdraw_grants(table, true);
}

void vbi_key_watch(struct vbi_key_table *table, struct vbi_key_watch *watch)
{
    pthread_mutex_lock(&table->watches_lock);
    vbi_append(&table->watches, &watch->node);
    pthread_mutex_unlock(&table->watches_lock);
}

void vbi_key_unwatch(struct vbi_key_table *table, struct vbi_key_watch *watch)
{
    pthread_mutex_lock(&table->watches_lock);
    vbi_unlist(&watch->node);
    pthread_mutex_unlock(&table->watches_lock);
}

const struct vbi_key_entry *vbi_key_enter(struct vbi_key_table *table, uint64_t secret,
                                          uint64_t address, uint64_t len, unsigned access)
{
    pthread_rwlock_rdlock(&table->lock);
    const struct vbi_key_entry *entry = secret ? vbi_map_get(&table->entries, secret) : NULL;
    if (entry && entry->access & access && len <= entry->len &&
        address - (uintptr_t)entry->base <= entry->len - len) {
        if (VBI_UNLIKELY(AnnotateIgnoreWritesBegin))
            AnnotateIgnoreWritesBegin(__FILE__, __LINE__); /* It ignores reads too. */
        return entry;
    }
    pthread_rwlock_unlock(&table->lock);
    return NULL;
}

void vbi_key_leave(struct vbi_key_table *table)
{
    if (VBI_UNLIKELY(AnnotateIgnoreWritesEnd))
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    pthread_rwlock_unlock(&table->lock);
}

struct vbi_key_entry *vbi_key_find_on_card(struct vbi_key_table *table, const uint8_t *bytes,
                                           size_t len)
{
    VBI_EACH (entry, &table->on_cards, struct vbi_key_entry, card_node) {
        /* A card that has failed does no more atomics, so the processors take over. */
        if (bytes < entry->base + entry->len && entry->base < bytes + len &&
            !entry->atomic_card->has_failed)
            return entry;
    }
    return NULL;
}

static bool do_on_card(struct vbi_key_entry *entry, const struct vbi_request *request,
                       uint64_t *old)
{
    const void *word = (const void *)(uintptr_t)request->address;
    struct vbi_request keyed = *request;
    keyed.rkey = entry->registration_at(entry, word)->rkey;
    return entry->atomic_card->transport->local_atomic(entry->atomic_card, &keyed, old);
}

enum vbi_failure vbi_key_atomic(struct vbi_key_table *table, const struct vbi_request *request,
                                uint64_t *old)
{
    _Atomic uint64_t *word = (_Atomic uint64_t *)(uintptr_t)request->address;
    if (request->address % sizeof *word ||
        !vbi_key_enter(table, request->secret, request->address, sizeof *word, VBI_ACCESS_ATOMIC))
        return VBI_ACCESS_REFUSED;
    struct vbi_key_entry *on_card = vbi_key_find_on_card(table, (uint8_t *)word, sizeof *word);
    bool is_done = true;
    *old = request->operand;
    if (on_card)
        is_done = do_on_card(on_card, request, old);
    else if (request->opcode == VBI_FETCH_ADD)
        *old = atomic_fetch_add(word, request->operand);
    else
        atomic_compare_exchange_strong(word, old, request->desired);
    vbi_key_leave(table);
    return is_done ? VBI_WORKING : VBI_PATH_FAILED;
}
