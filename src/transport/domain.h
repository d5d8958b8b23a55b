/* A context's open devices and registered memory. Contexts may share one domain. */
#pragma once

#include "base/list.h"
#include "transport/device_index.h"
#include "transport/key_table.h"

#include <pthread.h>
#include <sys/types.h>

/* Owned by user_region.c. */
struct vbi_standby {
    pthread_mutex_t regions_lock; /* held for as long as a standby takes to end */
    struct vbi_list regions;      /* vbi_user_region */
    pthread_mutex_t pinners_lock;
    struct vbi_pinner *pinners[VBI_DEVICES_MAX];
};

struct vbi_domain {
    uint64_t id;    /* tells this domain's keys from any other's */
    unsigned forks; /* vbi_forks when it was opened */
    atomic_uint users;
    /* A card gives each event to one reader, who writes here for the others. It is never read. */
    int port_news_fd;
    /* Whether the setting turns relaxed ordering on, or off. With neither it is automatic. */
    bool relaxed_ordering, strict_ordering;

    pthread_mutex_t lock; /* guards the rest of this paragraph */
    int arena_fd;         /* the file behind allocated memory; -1 if there is none */
    off_t arena_end;
    struct vbi_list regions; /* the protocol's */
    uint64_t last_region;

    pthread_mutex_t workers_lock; /* taken before any worker's own */
    struct vbi_list workers;

    struct vbi_device_index device_index;
    atomic_bool has_copied_by_card; /* see protocol/card_copy.h */

    struct vbi_standby standby;
    uint64_t max_region_bytes; /* that all devices can register at once; 0 if there is no limit */
    /* Its contexts may have shm or tcp, so processors reach its regions as cards do. */
    bool has_host_access;
    struct vbi_key_table keys;
    struct vbi_device host; /* for those two; it is not among the cards below */
    unsigned device_count;
    struct vbi_device *devices[VBI_DEVICES_MAX];
};

static inline bool vbi_domain_has_device_memory(const struct vbi_domain *domain)
{
    return VBI_UNLIKELY(atomic_load_explicit(&domain->device_index.count, memory_order_relaxed));
}

#define VBI_CARD_NAMES_MAX (VBI_DEVICES_MAX * sizeof((struct vbi_device *)0)->name)

/* Write the names of the @cards, which has a bit for each, as VERBENA_PORTS takes them. */
const char *vbi_domain_name_cards(const struct vbi_domain *domain, uint32_t cards,
                                  char names[VBI_CARD_NAMES_MAX]);

/* With one user and no devices. After a failure too, a *@domain that is set must be freed. */
int vbi_domain_create(struct vbi_domain **domain);
void vbi_domain_free(struct vbi_domain *domain);

/* Its devices but for those on standby, and at least 1. Budgets are divided among these. */
unsigned vbi_domain_cards_in_use(const struct vbi_domain *domain);

/* NULL if the domain has no such device. */
struct vbi_device *vbi_domain_device(const struct vbi_domain *domain, const char *name);
