#include "transport/domain.h"

#include "base/fork.h"
#include "base/log.h"
#include "discover/channels.h"
#include "discover/discover.h"
#include "transport/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

static void close_device(struct vbi_device *device)
{
    if (device->pd)
        ibv_dealloc_pd(device->pd);
    if (device->context)
        vbi_close_device(device->context);
    *device = (struct vbi_device){0};
}

static int open_device(struct vbi_device *device, struct ibv_device *listed, const vb_port *port)
{
    snprintf(device->name, sizeof device->name, "%s", port->device->name);
    device->capabilities = port->capabilities;
    device->iwarp = port->link == VB_LINK_IWARP;
    device->context = vbi_open_device(listed);
    if (!device->context)
        return vbi_fail_errno(errno, "cannot open %s", device->name);
    int err = ibv_query_device(device->context, &device->limits);
    if (err)
        return vbi_fail_errno(err, "cannot query %s", device->name);
    device->has_windows = device->limits.device_cap_flags &
                          (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
    device->pd = ibv_alloc_pd(device->context);
    if (!device->pd)
        return vbi_fail_errno(errno, "cannot make a protection domain on %s", device->name);
    /* The threads of several contexts may find the same event waiting. */
    if (fcntl(device->context->async_fd, F_SETFL, O_NONBLOCK))
        return vbi_fail_errno(errno, "cannot watch the events of %s", device->name);
    return 0;
}

/* A selected port of @device, a working one if there is any. */
static const vb_port *best_port(const vb_device *device, const char *selector)
{
    const vb_port *best = NULL;
    for (const vb_port *port = device->ports; port && !device->problem; port = port->next)
        if (vbi_port_selected(selector, port) && (!best || best->problem))
            best = port;
    return best;
}

static struct ibv_device *find_listed(struct ibv_device **list, const char *name)
{
    while (*list && strcmp(ibv_get_device_name(*list), name) != 0)
        list++;
    return *list;
}

/* A card whose ports are all down is opened too, for when one comes up. */
static int open_devices(struct vbi_domain *domain, const vb_host *host, const char *selector)
{
    struct ibv_device **list = host->devices ? ibv_get_device_list(NULL) : NULL;
    if (!list && host->devices)
        return vbi_fail_errno(errno, "cannot list the RDMA devices");
    bool any_works = false;
    int failure = 0;
    for (const vb_device *card = host->devices; card; card = card->next) {
        const vb_port *port = best_port(card, selector);
        struct ibv_device *listed = port ? find_listed(list, card->name) : NULL;
        if (!listed || domain->device_count == VBI_DEVICES_MAX)
            continue;
        struct vbi_device *device = &domain->devices[domain->device_count];
        int rc = open_device(device, listed, port);
        if (rc < 0) {
            vbi_log("passing over a card: %s", vb_error());
            failure = rc;
            close_device(device);
            continue;
        }
        device->index = domain->device_count++;
        any_works |= !port->problem;
    }
    if (list)
        ibv_free_device_list(list);
    if (any_works)
        return 0;
    return failure ? failure : vbi_fail_no_port(selector, host);
}

int vbi_domain_open(const vb_host *host, const char *selector, struct vbi_domain **out)
{
    /* Older kernels would move registered pages away from the card on fork(). */
    if (host->devices && ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        ibv_fork_init();

    struct vbi_domain *domain = calloc(1, sizeof *domain);
    if (!domain)
        return vbi_no_memory();
    domain->id = vbi_random();
    domain->forks = vbi_forks;
    domain->users = 1;
    domain->arena_fd = VBI_FD_OPEN(memfd_create("verbena", MFD_CLOEXEC));
    pthread_mutex_init(&domain->lock, NULL);
    vbi_list_init(&domain->regions);
    vbi_list_init(&domain->engines);
    domain->port_news_fd = VBI_FD_OPEN(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    int rc = domain->port_news_fd < 0 ? vbi_fail_errno(errno, "cannot watch the ports")
                                      : open_devices(domain, host, selector);
    if (rc < 0) {
        vbi_domain_drop(domain);
        return rc;
    }
    *out = domain;
    return 0;
}

struct vbi_domain *vbi_domain_hold(struct vbi_domain *domain)
{
    domain->users++;
    return domain;
}

void vbi_domain_drop(struct vbi_domain *domain)
{
    if (!domain || --domain->users)
        return;
    for (vb_mem *mem; (mem = VBI_TAKE(&domain->regions, vb_mem, node));)
        vbi_mem_destroy(mem);
    for (unsigned i = 0; i < domain->device_count; i++)
        close_device(&domain->devices[i]);
    vbi_fd_close(domain->arena_fd);
    vbi_fd_close(domain->port_news_fd);
    pthread_mutex_destroy(&domain->lock);
    free(domain);
}

struct vbi_device *vbi_domain_device(struct vbi_domain *domain, const char *name)
{
    for (unsigned i = 0; i < domain->device_count; i++)
        if (!strcmp(domain->devices[i].name, name))
            return &domain->devices[i];
    return NULL;
}
