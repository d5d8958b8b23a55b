/* An open card, with its protection domain and its memory registrations. */
#pragma once

#include "transport/domain.h"

#include <infiniband/verbs.h>
#include <verbena/ports.h>

struct vbi_verbs_device {
    struct vbi_device base;
    struct vbi_domain *domain;
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_device_attr limits;
    bool has_windows; /* of type 2 */

    /* Owned by loopback.c. */
    pthread_mutex_t loopback_lock;
    struct vbi_loopback *loopback;
    atomic_bool loopback_is_stale; /* a port has changed since it was connected */
    struct vbi_error copy_failure; /* the last, which stands until `copy_again_at` */
    int64_t copy_again_at;
};

static inline struct vbi_verbs_device *vbi_verbs_device(const struct vbi_device *device)
{
    return VBI_OWNER(device, struct vbi_verbs_device, base);
}

/* As vbi_verbs_open_devices(). */
int vbi_devices_open(struct vbi_domain *domain, const vb_host *host, const char *selector,
                     const struct vbi_transport *transport);

/* Whether it was removed or has failed. Its event may not have been read yet. */
bool vbi_device_has_gone(const struct vbi_device *device);

void vbi_device_close(struct vbi_device *device);

/* These three are calls of struct vbi_transport. */
int vbi_device_register(struct vbi_device *device, void *base, size_t len, unsigned access,
                        struct vbi_registration *registration);
int vbi_device_register_dmabuf(struct vbi_device *device, int fd, uint64_t offset, void *base,
                               size_t len, unsigned access, struct vbi_registration *registration);
void vbi_device_deregister(struct vbi_registration *registration);
