/* Opening the transport, and the life of a link. link.h has the overview. */
#include "transport/tcp/tcp.h"

#include "base/fork.h"
#include "transport/host_link.h"
#include "transport/latency.h"
#include "transport/tcp/access.h"
#include "transport/tcp/exit.h"
#include "transport/tcp/output.h"
#include "transport/tcp/polling.h"
#include "transport/tcp/send_queue.h"
#include "transport/tcp/service.h"

#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

enum {
    /* Up to here, copying a message costs less than the round trip of a rendezvous. */
    EAGER_MAX = 64 * 1024,
    REPOST_BATCH = 32,
    KEEP_ALIVE_IDLE_MAX_S = 30,
    KEEP_ALIVE_GAP_S = 1,
    USER_TIMEOUT_MIN_MS = 6000, /* its second half has room for three probes */
};

static const struct vbi_queues queues = {.count = 1,
                                         .max_eager = EAGER_MAX,
                                         .at = {{.kind = 'P',
                                                 .size = VBI_TCP_BODY_MAX,
                                                 .num = VBI_TCP_CREDITS,
                                                 .low = VBI_TCP_CREDITS - REPOST_BATCH,
                                                 .credits = VBI_TCP_CREDITS,
                                                 .win = VBI_TCP_CREDITS / 2,
                                                 .rsv = VBI_TCP_RESERVE}}};

static void init_link(struct vbi_tcp_link *link, struct vbi_tcp_iface *iface, uint32_t id)
{
    *link = (struct vbi_tcp_link){.base = {.lanes = {{.buffers = &iface->buffers}},
                                           .iface = &iface->base,
                                           .own.id = id,
                                           .queues = queues,
                                           .latency_ns = VBI_TCP_LATENCY_NS,
                                           .in_place_bytes = EAGER_MAX + 1},
                                  .queue.limit = VBI_TCP_REQUESTS_MAX,
                                  .iface = iface,
                                  .fd = -1,
                                  .arrived_end = &link->arrived};
    vbi_host_link_init(&link->base, &link->queue, iface->domain);
    link->completed = link->asked = link->queue.posted;
}

static int create(struct vbi_iface *base, const struct vbi_link_plan *plan, struct vbi_link **out)
{
    (void)plan;
    struct vbi_tcp_iface *iface = vbi_tcp_iface(base);
    struct vbi_tcp_link *link = malloc(sizeof *link);
    if (!link)
        return vbi_no_memory();
    vbi_tcp_lock(iface);
    int rc = vbi_tcp_service_start(iface);
    if (rc == 0) {
        iface->last_id = iface->last_id % VBI_LINK_ID_MASK + 1;
        init_link(link, iface, iface->last_id);
        vbi_append(&iface->links, &link->node);
        iface->link_count++;
        *out = &link->base;
    } else {
        free(link);
    }
    vbi_tcp_unlock(iface);
    return rc;
}

/*
 * The handshake's keep-alives go over another socket. So the kernel has to keep this one known to
 * firewalls while it is idle, and to give it up if it alone is cut off. The link works without.
 *
 * Once a socket has been silent for its user timeout, one unanswered probe resets it. So the probes
 * begin well before that.
 */
static void tune_socket(int fd, int64_t timeout_ns)
{
    int timeout_ms = (int)VBI_CLAMP(timeout_ns / VBI_MS, USER_TIMEOUT_MIN_MS, INT_MAX);
    const struct {
        int level, name, value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, timeout_ms},
        {IPPROTO_TCP, TCP_KEEPIDLE, VBI_MIN(timeout_ms / 1000 / 2, KEEP_ALIVE_IDLE_MAX_S)},
        {IPPROTO_TCP, TCP_KEEPINTVL, KEEP_ALIVE_GAP_S},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
    };
    for (size_t i = 0; i < VBI_COUNT(options); i++)
        setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int));
}

int vbi_tcp_attach(struct vbi_link *base, int fd)
{
    struct vbi_tcp_link *link = vbi_tcp_link(base);
    tune_socket(fd, link->iface->timeout_ns);
    vbi_tcp_lock(link->iface);
    bool is_awaited = link->state == VBI_TCP_CREATED && link->fd < 0;
    if (is_awaited)
        link->fd = fd;
    vbi_tcp_unlock(link->iface);
    if (is_awaited)
        return 0;
    vbi_fd_close(fd);
    return vbi_fail(VB_EPEER, "protocol", "the peer opened a second connection for its data");
}

/* From here on the peer is served, though its frames wait for `start`. */
static int begin_serving(struct vbi_tcp_link *link)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = link};
    if (link->fd < 0)
        return vbi_fail(VB_EPEER, "protocol", "the peer opened no connection for its data");
    if (epoll_ctl(link->iface->epoll_fd, EPOLL_CTL_ADD, link->fd, &event))
        return vbi_fail_errno(errno, "cannot watch a TCP connection");
    link->state = VBI_TCP_OPEN;
    link->iface->socket_count++;
    return 0;
}

static int connect_link(struct vbi_link *base, bool is_last)
{
    struct vbi_tcp_link *link = vbi_tcp_link(base);
    if (base->peer.lanes[0].size > VBI_TCP_BODY_MAX)
        base->peer.lanes[0].size = VBI_TCP_BODY_MAX;
    vbi_tcp_lock(link->iface);
    int rc = is_last && link->state == VBI_TCP_CREATED ? begin_serving(link) : 0;
    vbi_tcp_unlock(link->iface);
    return rc;
}

static void abandon(struct vbi_link *base)
{
    struct vbi_tcp_link *link = vbi_tcp_link(base);
    vbi_tcp_lock(link->iface);
    vbi_tcp_end(link, VBI_WORKING, "its handshake failed");
    vbi_tcp_unlock(link->iface);
}

static void start(struct vbi_link *base, uint32_t peer_origin)
{
    (void)peer_origin;
    struct vbi_tcp_link *link = vbi_tcp_link(base);
    vbi_tcp_lock(link->iface);
    if (link->queue.is_stopped) /* Recovery is about to count what has arrived. */
        vbi_tcp_deliver_frames(link);
    vbi_tcp_announce(link);
    link->iface->rests_until = 0;
    vbi_tcp_unlock(link->iface);
}

/* The peer may be waiting for the acknowledgement of its close. */
static void stop(struct vbi_link *base, bool even_shared)
{
    (void)even_shared;
    struct vbi_tcp_link *link = vbi_tcp_link(base);
    vbi_tcp_lock(link->iface);
    vbi_tcp_queue_ack(link, 0);
    vbi_tcp_flush(link);
    vbi_tcp_end(link, VBI_WORKING, "the link was stopped");
    vbi_tcp_unlock(link->iface);
    link->queue.is_stopped = true;
    link->queue.limit = 0;
}

static void release(struct vbi_link *base)
{
    struct vbi_tcp_link *link = vbi_tcp_link(base);
    vbi_tcp_lock(link->iface);
    link->is_released = true;
    vbi_tcp_announce(link);
    vbi_tcp_unlock(link->iface);
}

static void revoke_session(struct vbi_iface *base, const void *session)
{
    struct vbi_tcp_iface *iface = vbi_tcp_iface(base);
    vbi_tcp_lock(iface);
    VBI_EACH (link, &iface->links, struct vbi_tcp_link, node) {
        if (link->base.session == session)
            vbi_tcp_end(link, VBI_WORKING, "the peer's access was revoked");
    }
    vbi_tcp_unlock(iface);
}

static void close_iface(struct vbi_iface *base)
{
    struct vbi_tcp_iface *iface = vbi_tcp_iface(base);
    vbi_tcp_exit_remove(iface);
    vbi_tcp_lock(iface);
    VBI_EACH_SAFE (link, &iface->links, struct vbi_tcp_link, node) {
        vbi_tcp_end(link, VBI_WORKING, "the context was closed");
        vbi_tcp_free_link(link);
    }
    vbi_tcp_unlock(iface);
    vbi_tcp_service_stop(iface);
    vbi_tcp_repost(&iface->buffers);
    vbi_tcp_pool_free(&iface->pool);
    for (struct vbi_tcp_record *record; (record = iface->spare_records); free(record))
        iface->spare_records = record->next;
    pthread_mutex_destroy(&iface->lock);
    free(iface);
}

static const struct vbi_transport tcp = {.id = VBI_TCP,
                                         .open_window = vbi_tcp_open_window,
                                         .close_window = vbi_tcp_close_window,
                                         .create = create,
                                         .connect = connect_link,
                                         .abandon = abandon,
                                         .start = start,
                                         .stop = stop,
                                         .release = release,
                                         .revoke = revoke_session,
                                         .post = vbi_tcp_post,
                                         .send_inline = vbi_tcp_send_inline,
                                         .stage_inline = vbi_tcp_stage_inline,
                                         .confirm = vbi_tcp_confirm,
                                         .ring = vbi_tcp_ring,
                                         .poll = vbi_tcp_poll,
                                         .receive = vbi_tcp_receive,
                                         .arm = vbi_tcp_arm,
                                         .close = close_iface};

int vbi_tcp_open(struct vbi_domain *domain, const struct vbi_iface_terms *terms, int64_t timeout_ns,
                 struct vbi_iface **out)
{
    struct vbi_tcp_iface *iface = malloc(sizeof *iface);
    if (!iface)
        return vbi_no_memory();
    *iface = (struct vbi_tcp_iface){
        .base = {&tcp, INT32_MAX, *terms},
        .domain = domain,
        .timeout_ns = timeout_ns,
        .buffers = {.batch = REPOST_BATCH, .held_max = UINT32_MAX, .repost = vbi_tcp_repost},
        .wakeup = {vbi_tcp_clear_wakeup},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .timer_at = VBI_NEVER,
        .refusal_due_at = VBI_NEVER,
        .epoll_fd = -1,
        .timer_fd = -1,
        .pool.frame_room = terms->frame_room};
    VBI_LISTS_INIT(&iface->links, &iface->gathering, &iface->owing, &iface->advanced, &iface->news);
    vbi_tcp_exit_add(iface);
    *out = &iface->base;
    return 0;
}
