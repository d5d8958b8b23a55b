#include "transport/verbs/device.h"

#include "base/log.h"
#include "discover/channels.h"
#include "discover/discover.h"

void vbi_device_close(struct vbi_device *base)
{
    struct vbi_verbs_device *device = vbi_verbs_device(base);
    if (device->pd)
        ibv_dealloc_pd(device->pd);
    if (device->context)
        vbi_close_device(device->context);
    free(device);
}

static int open_device(struct vbi_verbs_device *device, struct ibv_device *listed,
                       const vb_port *port)
{
    const char *name = port->device->name;
    snprintf(device->base.name, sizeof device->base.name, "%s", name);
    device->base.capabilities = port->capabilities;
    /* iWARP answers a read with a write. */
    device->base.iwarp = device->base.opens_read_sinks = port->link == VB_LINK_IWARP;
    device->context = vbi_open_device(listed);
    if (!device->context)
        return vbi_fail_errno(errno, "cannot open %s", name);
    int err = ibv_query_device(device->context, &device->limits);
    if (err)
        return vbi_fail_errno(err, "cannot query %s", name);
    device->base.guid = be64toh(device->limits.node_guid);
    device->has_windows = device->limits.device_cap_flags &
                          (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
    device->pd = ibv_alloc_pd(device->context);
    if (!device->pd)
        return vbi_fail_errno(errno, "cannot make a protection domain on %s", name);

    device->base.event_fd = device->context->async_fd;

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
int vbi_devices_open(struct vbi_domain *domain, const vb_host *host, const char *selector,
                     const struct vbi_transport *transport)
{
    if (!host->devices)
        return vbi_fail_no_port(selector, host);
    /* Older kernels would move registered pages away from the card on fork(). */
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        ibv_fork_init();
    struct ibv_device **list = ibv_get_device_list(NULL);
    if (!list)
        return vbi_fail_errno(errno, "cannot list the RDMA devices");
    bool any_works = false;
    int failure = 0;
    VBI_WALK (card, host->devices) {
        const vb_port *port = best_port(card, selector);
        struct ibv_device *listed = port ? find_listed(list, card->name) : NULL;
        if (!listed || domain->device_count == VBI_DEVICES_MAX)
            continue;
        struct vbi_verbs_device *device = calloc(1, sizeof *device);
        int rc = device ? open_device(device, listed, port) : vbi_no_memory();
        if (rc < 0) {
            vbi_log("passing over a card: %s", vb_error());
            failure = rc;
            if (device)
                vbi_device_close(&device->base);
            continue;
        }
        device->base.transport = transport;
        device->base.index = domain->device_count;
        domain->devices[domain->device_count++] = &device->base;
        any_works |= !port->problem;
    }
    ibv_free_device_list(list);
    if (any_works)
        return 0;
    return failure ? failure : vbi_fail_no_port(selector, host);
}

bool vbi_device_has_gone(const struct vbi_device *device)
{
    struct ibv_device_attr attr;
    return device->has_failed || ibv_query_device(vbi_verbs_device(device)->context, &attr) != 0;
}

int vbi_device_register(struct vbi_device *base, void *bytes, size_t len, unsigned access,
                        struct vbi_registration *registration)
{
    const struct vbi_verbs_device *device = vbi_verbs_device(base);
    int flags = IBV_ACCESS_LOCAL_WRITE;
    if (access & VBI_ACCESS_READ)
        flags |= IBV_ACCESS_REMOTE_READ;
    if (access & VBI_ACCESS_WRITE || (access & VBI_ACCESS_READ_SINK && base->opens_read_sinks))
        flags |= IBV_ACCESS_REMOTE_WRITE;
    if (access & VBI_ACCESS_ATOMIC && base->capabilities & VB_CAN_ATOMICS)
        flags |= IBV_ACCESS_REMOTE_ATOMIC;
    if (access & VBI_ACCESS_WINDOWS && device->has_windows)
        flags |= IBV_ACCESS_MW_BIND;
    struct ibv_mr *mr = ibv_reg_mr(device->pd, bytes, len, flags);
    int err = errno;
    if (!mr)
        return (base->has_failed || err == EIO) && vbi_device_has_gone(base) ? ENODEV : err;
    *registration = (struct vbi_registration){mr, mr->lkey, mr->rkey};
    return 0;
}

void vbi_device_deregister(struct vbi_registration *registration)
{
    ibv_dereg_mr(registration->handle);
}
