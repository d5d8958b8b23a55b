/* Opening the transport, and the life of a link. link.h has the overview. */
#include "transport/shm/shm.h"

#include "base/fork.h"
#include "transport/host_link.h"
#include "transport/latency.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/file.h"
#include "transport/shm/peer_memory.h"
#include "transport/shm/polling.h"
#include "transport/shm/receive.h"
#include "transport/shm/requester.h"
#include "transport/shm/responder.h"
#include "transport/shm/send.h"
#include "transport/shm/teardown.h"
#include "transport/shm/thread.h"
#include "transport/shm/window.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

enum {
    DATA_MAX =
        16 * 1024, /* so that the receiver copies one part while the sender copies the next */
    IN_PLACE_BYTES = 8192,
    SEGMENT_FD = 0,
    DOORBELLS_FD = 1,
    WAKE_FD = 2,
};

static const struct vbi_queues queues = {.count = 1,
                                         .max_eager = VBI_SHM_BODY_MAX,
                                         .at = {{.kind = 'P',
                                                 .size = VBI_SHM_BODY_MAX,
                                                 .num = VBI_SHM_CREDITS,
                                                 .low = VBI_SHM_CREDITS - 1,
                                                 .credits = VBI_SHM_CREDITS,
                                                 .win = VBI_SHM_SLOTS / 4,
                                                 .rsv = VBI_SHM_RESERVE}}};

static int open_wake_fd(struct vbi_shm_iface *iface)
{
    int fd = VBI_FD_OPEN(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.ptr = &iface->wakeup};
    if (fd < 0 || epoll_ctl(iface->base.terms.epoll_fd, EPOLL_CTL_ADD, fd, &event)) {
        vbi_fd_close(fd);
        return vbi_fail_errno(errno, "cannot watch shared memory");
    }
    iface->wake_fd = fd;
    return 0;
}

/* Under the lock: make what all links need, as far as an earlier call has not. */
static int prepare(struct vbi_shm_iface *iface)
{
    if (!iface->ringers && !(iface->ringers = calloc(VBI_SHM_BELLS, sizeof *iface->ringers)))
        return vbi_no_memory();
    VBI_TRY(iface->wake_fd < 0 ? open_wake_fd(iface) : 0);
    if (!iface->doorbells)
        VBI_TRY(vbi_shm_file_create("verbena-doorbells", sizeof *iface->doorbells,
                                    &iface->doorbells_fd, (void **)&iface->doorbells));
    return vbi_shm_thread_start(iface);
}

static void init_link(struct vbi_shm_link *link, struct vbi_shm_iface *iface, uint32_t id)
{
    *link = (struct vbi_shm_link){.base = {.lanes = {{.buffers = &iface->buffers}},
                                           .iface = &iface->base,
                                           .own.id = id,
                                           .queues = queues,
                                           .latency_ns = VBI_SHM_LATENCY_NS,
                                           .data_max = DATA_MAX,
                                           .in_place_bytes = IN_PLACE_BYTES,
                                           .only_reads_windows = true,
                                           .receives_after_stop = true},
                                  .iface = iface,
                                  .queue.limit = VBI_SHM_REQUESTS_MAX,
                                  .segment_fd = -1,
                                  .wake_fd = -1};
    vbi_host_link_init(&link->base, &link->queue, iface->domain);
    uint64_t first = link->done = link->queue.posted;
    link->requester = (struct vbi_shm_requester){.posted = first, .done = first, .next = first};
}

static int make_segment(struct vbi_shm_link *link)
{
    VBI_TRY(vbi_shm_file_create("verbena-shm", sizeof *link->own, &link->segment_fd,
                                (void **)&link->own));
    struct vbi_link_address *address = &link->base.own.address;
    struct vbi_wire out = vbi_writer(address->bytes, sizeof address->bytes);
    vbi_put_number(&out, VBI_SHM_VERSION, 1);
    vbi_shm_describe_memory(link, &out);
    address->len = out.at - address->bytes;
    return 0;
}

static int create(struct vbi_iface *base, const struct vbi_link_plan *plan, struct vbi_link **out)
{
    struct vbi_shm_iface *iface = vbi_shm_iface(base);
    struct vbi_shm_link *link = malloc(sizeof *link);
    if (!link)
        return vbi_no_memory();
    vbi_shm_lock(iface);
    iface->last_id = iface->last_id % VBI_LINK_ID_MASK + 1;
    init_link(link, iface, iface->last_id);
    link->frames.has_turn = plan->is_dialler;
    link->frames.mailbox_flag = plan->is_dialler ? VBI_SHM_FROM_DIALLER : 0;
    int rc = prepare(iface);
    if (rc == 0)
        rc = make_segment(link);
    if (rc == 0) {
        vbi_append(&iface->links, &link->node);
        *out = &link->base;
    } else {
        free(link);
    }
    vbi_shm_unlock(iface);
    return rc;
}

void vbi_shm_descriptors(const struct vbi_link *base, int fds[VBI_SHM_DESCRIPTORS])
{
    const struct vbi_shm_link *link = vbi_shm_link(base);
    fds[SEGMENT_FD] = link->segment_fd;
    fds[DOORBELLS_FD] = link->iface->doorbells_fd;
    fds[WAKE_FD] = link->iface->wake_fd;
}

/* A write to a file, a pipe or a socket could block, or raise a signal. */
static int copy_wake_fd(int fd)
{
    struct stat status;
    if (!fstat(fd, &status) && !(status.st_mode & S_IFMT) && fcntl(fd, F_GETFL) & O_NONBLOCK)
        return VBI_FD_OPEN(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    errno = EPROTO;
    return -1;
}

static int attach(struct vbi_shm_link *link, const int fds[VBI_SHM_DESCRIPTORS])
{
    if (link->peer)
        return vbi_fail(VB_EPEER, "protocol", "the peer sent its shared memory twice");
    if ((link->peer = vbi_shm_file_map(fds[SEGMENT_FD], 0, sizeof *link->peer)) &&
        (link->doorbells = vbi_shm_file_map(fds[DOORBELLS_FD], 0, sizeof *link->doorbells)) &&
        (link->wake_fd = copy_wake_fd(fds[WAKE_FD])) >= 0)
        return 0;
    if (errno == EPROTO)
        return vbi_fail(VB_EPEER, "protocol", "what the peer sent is not sealed shared memory");
    return vbi_fail_errno(errno, "cannot map the peer's shared memory");
}

int vbi_shm_attach(struct vbi_link *base, const int fds[VBI_SHM_DESCRIPTORS], pid_t pid)
{
    struct vbi_shm_link *link = vbi_shm_link(base);
    vbi_shm_lock(link->iface);
    link->memory.pid = pid;
    int rc = attach(link, fds);
    vbi_shm_unlock(link->iface);
    return rc;
}

static int take_offer(struct vbi_shm_link *link)
{
    struct vbi_link_offer *peer = &link->base.peer;
    struct vbi_wire in = vbi_reader(peer->address.bytes, peer->address.len);
    if (link->wake_fd < 0 || vbi_get_number(&in, 1) != VBI_SHM_VERSION ||
        peer->lanes[0].size != VBI_SHM_BODY_MAX || peer->lanes[0].buffers != VBI_SHM_CREDITS)
        return vbi_fail(VB_EPEER, "protocol",
                        "the peer lays out its shared memory in another way; use one version of "
                        "Verbena, or leave shm out of VERBENA_TRANSPORTS");
    vbi_shm_learn_memory(link, &in);
    link->frames.mailbox = &(link->frames.mailbox_flag ? link->own : link->peer)->mailbox;
    link->is_connected = true;
    vbi_shm_begin_access(link);
    return 0;
}

static int connect_link(struct vbi_link *base, bool is_last)
{
    struct vbi_shm_link *link = vbi_shm_link(base);
    vbi_shm_lock(link->iface);
    int rc = link->is_connected ? 0 : take_offer(link);
    if (is_last) {
        vbi_fd_close(link->segment_fd);
        link->segment_fd = -1;
    }
    vbi_shm_unlock(link->iface);
    return rc;
}

static void abandon(struct vbi_link *base)
{
    struct vbi_shm_link *link = vbi_shm_link(base);
    vbi_shm_lock(link->iface);
    vbi_fd_close(link->segment_fd);
    vbi_fd_close(link->wake_fd);
    link->segment_fd = link->wake_fd = -1;
    vbi_shm_unlock(link->iface);
}

const char *vbi_shm_why_two_copies(const struct vbi_link *base)
{
    switch (vbi_shm_link(base)->memory.read_error) {
    case 0:
        return NULL;
    case ESRCH:
        return "the peer is in another PID namespace";
    case EPERM:
        return "the kernel forbids process_vm_readv(); see kernel.yama.ptrace_scope, or give a "
               "container CAP_SYS_PTRACE";
    default:
        return "process_vm_readv() does not work here";
    }
}

/* From here on the data path knows of the link. */
static void adopt(struct vbi_shm_link *link)
{
    link->iface->adopted_count += !link->is_adopted;
    link->is_adopted = true;
}

static void start(struct vbi_link *base, uint32_t peer_origin)
{
    (void)peer_origin;
    struct vbi_shm_link *link = vbi_shm_link(base);
    if (!link->is_connected)
        return;
    adopt(link);
    vbi_shm_ringer_add(link, VBI_SHM_NEWS);
    vbi_shm_attend(link);       /* It may have rung before. */
    if (link->queue.is_stopped) /* Recovery is about to count what has arrived. */
        vbi_shm_deliver(link, true);
    else if (vbi_shm_has_frame(link))
        eventfd_write(link->iface->wake_fd, 1);
}

static void stop(struct vbi_link *base, bool even_shared)
{
    (void)even_shared;
    struct vbi_shm_link *link = vbi_shm_link(base);
    vbi_shm_lock(link->iface);
    vbi_shm_leave(link);
    vbi_shm_unlock(link->iface);
    link->queue.is_stopped = true;
    vbi_shm_drop_requests(link);
    link->queue.limit = 0;
    link->frames.room_awaited = 0;
    if (link->is_adopted)
        vbi_shm_attend(link);
}

static void release(struct vbi_link *base)
{
    struct vbi_shm_link *link = vbi_shm_link(base);
    adopt(link);
    link->is_released = true;
    vbi_append(&link->iface->released, &link->released_node);
}

static void revoke_session(struct vbi_iface *base, const void *session)
{
    struct vbi_shm_iface *iface = vbi_shm_iface(base);
    vbi_shm_lock(iface);
    VBI_EACH (link, &iface->links, struct vbi_shm_link, node) {
        if (link->base.session == session)
            vbi_shm_leave(link);
    }
    vbi_shm_unlock(iface);
}

/* Every request is confirmed, and none is held back. */
static void confirm(struct vbi_lane *lane)
{
    (void)lane;
}

static void ring(struct vbi_iface *iface)
{
    (void)iface;
}

static void close_iface(struct vbi_iface *base)
{
    struct vbi_shm_iface *iface = vbi_shm_iface(base);
    VBI_EACH_SAFE (link, &iface->links, struct vbi_shm_link, node)
        vbi_shm_free_link(link);
    vbi_shm_thread_stop(iface);
    vbi_key_unwatch(&iface->domain->keys, &iface->watch);
    vbi_shm_frames_close(iface);
    vbi_shm_file_unmap(iface->doorbells, sizeof *iface->doorbells);
    vbi_fd_close(iface->doorbells_fd);
    vbi_fd_close(iface->wake_fd);
    pthread_mutex_destroy(&iface->lock);
    free(iface->ringers);
    free(iface);
}

static const struct vbi_transport shm = {.id = VBI_SHM,
                                         .open_window = vbi_shm_open_window,
                                         .close_window = vbi_shm_close_window,
                                         .create = create,
                                         .connect = connect_link,
                                         .abandon = abandon,
                                         .start = start,
                                         .stop = stop,
                                         .release = release,
                                         .revoke = revoke_session,
                                         .post = vbi_shm_post,
                                         .reserve = vbi_shm_reserve,
                                         .commit = vbi_shm_commit,
                                         .write_short = vbi_shm_write_short,
                                         .fill = vbi_shm_fill_frame,
                                         .confirm = confirm,
                                         .ring = ring,
                                         .poll = vbi_shm_poll,
                                         .receive = vbi_shm_receive,
                                         .arm = vbi_shm_arm,
                                         .close = close_iface};

int vbi_shm_open(struct vbi_domain *domain, const struct vbi_iface_terms *terms,
                 struct vbi_iface **out)
{
    struct vbi_shm_iface *iface = malloc(sizeof *iface);
    if (!iface)
        return vbi_no_memory();
    *iface = (struct vbi_shm_iface){.base = {&shm, INT32_MAX, *terms},
                                    .domain = domain,
                                    .wakeup = {vbi_shm_clear_wakeup},
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .doorbells_fd = -1,
                                    .wake_fd = -1,
                                    .watch.withdraw = vbi_shm_withdraw};
    VBI_LISTS_INIT(&iface->polled, &iface->released, &iface->links, &iface->granted,
                   &iface->backlog);
    vbi_key_watch(&domain->keys, &iface->watch);
    *out = &iface->base;
    return vbi_shm_frames_open(iface);
}
