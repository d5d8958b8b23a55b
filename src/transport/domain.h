/* The open cards of a context, with one protection domain each. Contexts may share them. */
#ifndef VBI_DOMAIN_H
#define VBI_DOMAIN_H

#include "base/list.h"

#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <verbena/ports.h>

enum {
    VBI_DEVICES_MAX = 32
};

struct vbi_device {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_device_attr limits;
    char name[IBV_SYSFS_NAME_MAX];
    uint32_t capabilities; /* VB_CAN_... */
    uint8_t index;
    bool iwarp;
    bool has_windows; /* memory windows of type 2 */
    atomic_bool has_failed;
};

struct vbi_domain {
    uint64_t id;    /* tells this domain's keys from any other's */
    unsigned forks; /* vbi_forks when it was opened */
    atomic_uint users;
    /* A card gives each event to one reader, who writes here for the others. It is never read. */
    int port_news_fd;
    pthread_mutex_t lock; /* guards the arena, the regions and the engines */
    int arena_fd;         /* the file behind allocated memory; -1 if there is none */
    off_t arena_end;
    struct vbi_list regions; /* vb_mem */
    uint64_t last_region;
    struct vbi_list engines;
    unsigned device_count;
    struct vbi_device devices[VBI_DEVICES_MAX];
};

/* Open each card of @host that has a selected port. One that will not open is passed over. */
int vbi_domain_open(const vb_host *host, const char *selector, struct vbi_domain **domain);

struct vbi_domain *vbi_domain_hold(struct vbi_domain *domain);

/* The last user frees the regions and closes the cards. */
void vbi_domain_drop(struct vbi_domain *domain);

/* NULL if the domain has no such card. */
struct vbi_device *vbi_domain_device(struct vbi_domain *domain, const char *name);

#endif
