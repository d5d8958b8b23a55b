/*
 * The regions that peers may reach through shm and tcp, where this process does a card's checks.
 *
 * A request names a region by its secret, 64 random bits that are part of its key. Any thread may
 * make these calls.
 *
 * A card's atomics are not atomic with a processor's. So once a peer has claimed a card for a
 * region's atomics, those that come through shm and tcp are done by that card too.
 */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "transport/transport.h"

#include <pthread.h>
#include <sys/types.h>

struct vbi_key_entry {
    uint64_t secret; /* 0 while it is in no table */
    uint8_t *base;
    size_t len;
    unsigned access;    /* VBI_ACCESS_... */
    off_t arena_offset; /* -1 if it is not in the arena */

    struct vbi_node card_node;
    struct vbi_device *atomic_card; /* NULL while processors do its atomics */
    const struct vbi_registration *(*registration_at)(struct vbi_key_entry *entry,
                                                      const void *word); /* on that card */
};

/* For a transport whose peers remember what they were granted. */
struct vbi_key_watch {
    struct vbi_node node;
    /* Have them ask again. With @waits, return only when none still acts on an earlier grant. */
    void (*withdraw)(struct vbi_key_watch *watch, bool waits);
};

struct vbi_key_table {
    pthread_rwlock_t lock;
    struct vbi_map entries;   /* by secret */
    struct vbi_list on_cards; /* the entries that have an atomic_card */
    pthread_mutex_t watches_lock;
    struct vbi_list watches;
};

void vbi_key_table_init(struct vbi_key_table *table);
void vbi_key_table_free(struct vbi_key_table *table);

/*
 * The first sets the secret. After the second, no responder touches the region; and if it
 * @stays_mapped, no peer writes there by itself either.
 */
int vbi_key_add(struct vbi_key_table *table, struct vbi_key_entry *entry);
void vbi_key_remove(struct vbi_key_table *table, struct vbi_key_entry *entry, bool stays_mapped);

/* When this returns, no processor does an atomic on the region any more. */
void vbi_key_give_atomics_to(struct vbi_key_table *table, struct vbi_key_entry *entry,
                             struct vbi_device *card);

void vbi_key_watch(struct vbi_key_table *table, struct vbi_key_watch *watch);
void vbi_key_unwatch(struct vbi_key_table *table, struct vbi_key_watch *watch);

/*
 * The entry, if @secret gives @access to the @len bytes at @address; else NULL. They may be touched
 * until vbi_key_leave(), which only follows a success. Do not block in between.
 */
const struct vbi_key_entry *vbi_key_enter(struct vbi_key_table *table, uint64_t secret,
                                          uint64_t address, uint64_t len, unsigned access);
void vbi_key_leave(struct vbi_key_table *table);

/* Between those two: the card that does the atomics on any of these bytes has this entry. */
struct vbi_key_entry *vbi_key_find_on_card(struct vbi_key_table *table, const uint8_t *bytes,
                                           size_t len);

/*
 * Check and do a peer's VBI_FETCH_ADD or VBI_COMPARE_SWAP. VBI_PATH_FAILED means that the region's
 * card failed, and may or may not have done it.
 */
enum vbi_failure vbi_key_atomic(struct vbi_key_table *table, const struct vbi_request *request,
                                uint64_t *old);
