#include "mock_links.h"

#include "fuzz.h"

#include "base/fork.h"
#include "transport/shm/shm.h"
#include "transport/tcp/tcp.h"

/* The linker calls some of these, so no header declares them. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"

struct mock_iface {
    struct vbi_iface base;
    struct vbi_buffers buffers;
    struct vbi_list released;
};

struct mock_link {
    struct vbi_link base;
    struct vbi_send_queue queue; /* It never has room. */
    struct vbi_node node;
    bool is_attached, is_connected;
};

static unsigned link_count;

unsigned mock_link_count(void)
{
    return link_count;
}

static int create(struct vbi_iface *iface, const struct vbi_link_plan *plan, struct vbi_link **out)
{
    struct mock_link *link = calloc(1, sizeof *link);
    CHECK(plan->is_main && vbi_device_is_host(plan->device));
    link->queue.end = &link->queue.oldest;
    link->base = (struct vbi_link){.lanes = {{.link = &link->base,
                                              .queue = &link->queue,
                                              .buffers = &((struct mock_iface *)iface)->buffers}},
                                   .lane_count = 1,
                                   .transport = iface->transport,
                                   .iface = iface,
                                   .device = plan->device,
                                   .own = {.transport = iface->transport->id,
                                           .reserve = 2,
                                           .lane_count = 1,
                                           .lanes = {{.size = 256, .buffers = 4}}},
                                   .is_main = true};
    link_count++;
    *out = &link->base;
    return 0;
}

static int connect_link(struct vbi_link *base, bool is_last)
{
    struct mock_link *link = (struct mock_link *)base;
    CHECK(link->is_connected == is_last);
    CHECK(link->is_attached == (is_last || base->transport->id == VBI_SHM));
    link->is_connected = true;
    return 0;
}

static void start(struct vbi_link *link, uint32_t peer_origin)
{
    CHECK(((struct mock_link *)link)->is_connected);
}

static void stop(struct vbi_link *link, bool even_shared)
{
    link->lanes[0].queue->is_stopped = true;
}

static void release(struct vbi_link *link)
{
    CHECK(link->lanes[0].queue->is_stopped);
    vbi_append(&((struct mock_iface *)link->iface)->released, &((struct mock_link *)link)->node);
    link_count--;
}

static int poll_iface(struct vbi_iface *iface, enum vbi_poll how)
{
    struct vbi_list *released = &((struct mock_iface *)iface)->released;
    for (struct mock_link *link; (link = VBI_TAKE(released, struct mock_link, node));) {
        if (link->base.owner)
            iface->terms.events->closed(&link->base);
        free(link);
    }
    return 0;
}

static void revoke_access(struct vbi_iface *iface, const void *session)
{
}

static void confirm(struct vbi_lane *lane)
{
}

static void ring(struct vbi_iface *iface)
{
}

static int64_t arm(struct vbi_iface *iface)
{
    return 0;
}

static void close_iface(struct vbi_iface *iface)
{
    CHECK(vbi_list_empty(&((struct mock_iface *)iface)->released));
    free(iface);
}

static int open_iface(enum vbi_transport_id id, const struct vbi_iface_terms *terms,
                      struct vbi_iface **out)
{
    static struct vbi_transport transports[VBI_TRANSPORTS];
    transports[id] = (struct vbi_transport){.id = id,
                                            .create = create,
                                            .connect = connect_link,
                                            .start = start,
                                            .stop = stop,
                                            .release = release,
                                            .revoke = revoke_access,
                                            .confirm = confirm,
                                            .ring = ring,
                                            .poll = poll_iface,
                                            .arm = arm,
                                            .close = close_iface};
    struct mock_iface *iface = malloc(sizeof *iface);
    *iface = (struct mock_iface){.base = {&transports[id], INT32_MAX, *terms}};
    vbi_list_init(&iface->released);
    *out = &iface->base;
    return 0;
}

int __wrap_vbi_shm_open(struct vbi_domain *domain, const struct vbi_iface_terms *terms,
                        struct vbi_iface **iface)
{
    return open_iface(VBI_SHM, terms, iface);
}

int __wrap_vbi_tcp_open(struct vbi_domain *domain, const struct vbi_iface_terms *terms,
                        int64_t timeout_ns, struct vbi_iface **iface)
{
    return open_iface(VBI_TCP, terms, iface);
}

void __wrap_vbi_shm_descriptors(const struct vbi_link *link, int fds[VBI_SHM_DESCRIPTORS])
{
    for (int i = 0; i < VBI_SHM_DESCRIPTORS; i++)
        fds[i] = link->iface->terms.wake_fd;
}

static int attach(struct vbi_link *base, enum vbi_transport_id id)
{
    struct mock_link *link = (struct mock_link *)base;
    CHECK(base->transport->id == id && !link->is_attached);
    CHECK(link->is_connected == (id == VBI_TCP));
    link->is_attached = true;
    return 0;
}

int __wrap_vbi_shm_attach(struct vbi_link *link, const int fds[VBI_SHM_DESCRIPTORS], pid_t pid)
{
    return attach(link, VBI_SHM);
}

int __wrap_vbi_tcp_attach(struct vbi_link *link, int fd)
{
    vbi_fd_close(fd);
    return attach(link, VBI_TCP);
}

const char *__wrap_vbi_shm_why_two_copies(const struct vbi_link *link)
{
    return NULL;
}
