#include "transport/verbs/device.h"

#include "base/log.h"
#include "discover/cgroup.h"
#include "discover/channels.h"
#include "discover/discover.h"
#include "transport/region.h"

void vbi_device_close(struct vbi_device *base)
{
    struct vbi_verbs_device *device = vbi_verbs_device(base);
    if (device->pd)
        ibv_dealloc_pd(device->pd);
    if (device->context)
        vbi_close_device(device->context);
    vbi_error_clear(&device->copy_failure);
    pthread_mutex_destroy(&device->loopback_lock);
    free(device);
}

static int open_device(struct vbi_verbs_device *device, struct ibv_device *listed,
                       const vb_port *port)
{
    const char *name = port->device->name;
    pthread_mutex_init(&device->loopback_lock, NULL);
    snprintf(device->base.name, sizeof device->base.name, "%s", name);
    device->base.capabilities = port->capabilities;
    /* iWARP answers a read with a write. */
    device->base.iwarp = device->base.opens_read_sinks = port->link == VB_LINK_IWARP;
    device->context = vbi_open_device(listed);
    if (!device->context)
        return vbi_fail_verb(errno, name, "cannot open %s", name);
    int err = ibv_query_device(device->context, &device->limits);
    if (err)
        return vbi_fail_errno(err, "cannot query %s", name);
    device->base.guid = be64toh(device->limits.node_guid);
    device->base.races_processors = device->limits.atomic_cap == IBV_ATOMIC_HCA;
    device->has_windows = device->limits.device_cap_flags &
                          (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
    device->pd = ibv_alloc_pd(device->context);
    if (!device->pd)
        return vbi_fail_verb(errno, name, "cannot make a protection domain on %s", name);

    device->base.event_fd = device->context->async_fd;

    return 0;
}

/* In the order in which cards get the domain's places. */
enum prospect {
    WORKS,
    HAS_INTERFACE, /* It is down, but has an interface in this network namespace. */
    HAS_GUID,      /* It is down, and InfiniBand needs no interface. */
    NO_PROSPECT,
};

enum {
    /* A container sees the virtual functions of all the others, and cannot tell which is its own.
     */
    BARE_STANDBY_MAX = 8
};

static enum prospect prospect_of(const vb_port *port)
{
    if (!port->problem)
        return WORKS;
    if (port->link == VB_LINK_IB && !port->gids)
        return NO_PROSPECT;
    return port->interfaces ? HAS_INTERFACE : port->link == VB_LINK_IB ? HAS_GUID : NO_PROSPECT;
}

/* The selected port of @device that has the best prospect, or NULL. */
static const vb_port *best_port(const vb_device *device, const char *selector)
{
    const vb_port *best = NULL;
    for (const vb_port *port = device->ports; port && !device->problem; port = port->next)
        if (prospect_of(port) < (best ? prospect_of(best) : NO_PROSPECT) &&
            vbi_port_selected(selector, port))
            best = port;
    return best;
}

static struct ibv_device *find_listed(struct ibv_device **list, const char *name)
{
    while (*list && strcmp(ibv_get_device_name(*list), name) != 0)
        list++;
    return *list;
}

struct opening {
    struct vbi_domain *domain;
    const vb_host *host;
    const char *selector;
    const struct vbi_transport *transport;
    struct ibv_device **list;
    int failure; /* of the last card that could not be opened */
};

/* The devices stay in order of name, as in the snapshot. */
static void add_device(struct vbi_domain *domain, struct vbi_verbs_device *device)
{
    unsigned place = domain->device_count++;
    for (; place && strverscmp(domain->devices[place - 1]->name, device->base.name) > 0; place--) {
        domain->devices[place] = domain->devices[place - 1];
        domain->devices[place]->index = place;
    }
    domain->devices[place] = &device->base;
    device->base.index = place;
    uint64_t most = device->limits.max_mr_size;
    if (most && vbi_domain_can_register_whole(domain, most))
        domain->max_region_bytes = VBI_MAX(most, (uint64_t)getpagesize());
}

/* Open up to @most of the cards that have this @prospect, while there are places. */
static void open_cards(struct opening *opening, enum prospect prospect, unsigned most)
{
    struct vbi_domain *domain = opening->domain;
    unsigned full = VBI_MIN(domain->device_count + most, VBI_DEVICES_MAX);
    for (const vb_device *card = opening->host->devices; card && domain->device_count < full;
         card = card->next) {
        const vb_port *port = best_port(card, opening->selector);
        struct ibv_device *listed =
            port && prospect_of(port) == prospect ? find_listed(opening->list, card->name) : NULL;
        if (!listed)
            continue;
        struct vbi_verbs_device *device = calloc(1, sizeof *device);
        int rc = device ? open_device(device, listed, port) : vbi_no_memory();
        if (rc < 0) {
            vbi_log("passing over a card: %s", vb_error());
            opening->failure = rc;
            if (device)
                vbi_device_close(&device->base);
            continue;
        }
        device->domain = domain;
        device->base.transport = opening->transport;
        device->base.is_standby = prospect != WORKS;
        add_device(domain, device);
    }
}

/* Cards that are down get the places that are left, for when they come up. */
int vbi_devices_open(struct vbi_domain *domain, const vb_host *host, const char *selector,
                     const struct vbi_transport *transport)
{
    if (!host->devices)
        return vbi_fail_no_port(selector, host);
    /* Older kernels would move registered pages away from the card on fork(). */
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        ibv_fork_init();
    if (ibv_is_fork_initialized() != IBV_FORK_UNNEEDED)
        vbi_memlock_hides_from_forks();
    struct opening opening = {domain, host, selector, transport, ibv_get_device_list(NULL), 0};
    if (!opening.list)
        return vbi_fail_errno(errno, "cannot list the RDMA devices");
    open_cards(&opening, WORKS, VBI_DEVICES_MAX);
    bool any_works = domain->device_count;
    if (any_works) {
        open_cards(&opening, HAS_INTERFACE, VBI_DEVICES_MAX);
        open_cards(&opening, HAS_GUID, BARE_STANDBY_MAX);
        vbi_domain_try_memlock(domain);
    }
    ibv_free_device_list(opening.list);
    if (any_works)
        return 0;
    return opening.failure ? opening.failure : vbi_fail_no_port(selector, host);
}

bool vbi_device_has_gone(const struct vbi_device *device)
{
    struct ibv_device_attr attr;
    return device->has_failed || ibv_query_device(vbi_verbs_device(device)->context, &attr) != 0;
}

static int access_flags(const struct vbi_device *base, unsigned access)
{
    const struct vbi_verbs_device *device = vbi_verbs_device(base);
    /* libibverbs drops the flag for relaxed ordering where the kernel does not know it. */
    int flags = (access & VBI_ACCESS_READ_ONLY ? 0 : IBV_ACCESS_LOCAL_WRITE) |
                (access & VBI_ACCESS_RELAXED ? IBV_ACCESS_RELAXED_ORDERING : 0);
    if (access & VBI_ACCESS_READ)
        flags |= IBV_ACCESS_REMOTE_READ;
    if (access & VBI_ACCESS_WRITE || (access & VBI_ACCESS_READ_SINK && base->opens_read_sinks))
        flags |= IBV_ACCESS_REMOTE_WRITE;
    if (access & VBI_ACCESS_ATOMIC && base->capabilities & VB_CAN_ATOMICS)
        flags |= IBV_ACCESS_REMOTE_ATOMIC;
    if (access & VBI_ACCESS_WINDOWS && device->has_windows)
        flags |= IBV_ACCESS_MW_BIND;
    return flags;
}

/* @mr is what a verb has just returned. */
static int keep_mr(const struct vbi_device *base, struct ibv_mr *mr,
                   struct vbi_registration *registration)
{
    int err = errno;
    if (!mr)
        return (base->has_failed || err == EIO) && vbi_device_has_gone(base) ? ENODEV : err;
    *registration = (struct vbi_registration){mr, mr->lkey, mr->rkey};
    return 0;
}

int vbi_device_register(struct vbi_device *base, void *bytes, size_t len, unsigned access,
                        struct vbi_registration *registration)
{
    struct ibv_pd *pd = vbi_verbs_device(base)->pd;
    return keep_mr(base, ibv_reg_mr(pd, bytes, len, access_flags(base, access)), registration);
}

int vbi_device_register_dmabuf(struct vbi_device *base, int fd, uint64_t offset, void *bytes,
                               size_t len, unsigned access, struct vbi_registration *registration)
{
    struct ibv_mr *mr = ibv_reg_dmabuf_mr(vbi_verbs_device(base)->pd, offset, len, (uintptr_t)bytes,
                                          fd, access_flags(base, access));
    return keep_mr(base, mr, registration);
}

void vbi_device_deregister(struct vbi_registration *registration)
{
    ibv_dereg_mr(registration->handle);
}
