#include "transport/tcp/link.h"

#include "base/fork.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

enum {
    SPARE_RECORDS_MAX = 4 * VBI_TCP_REQUESTS_MAX
};

struct vbi_tcp_record *vbi_tcp_record_take(struct vbi_tcp_link *link)
{
    struct vbi_tcp_iface *iface = link->iface;
    struct vbi_tcp_record *record = iface->spare_records;
    if (VBI_LIKELY(record)) {
        iface->spare_records = record->next;
        iface->spare_record_count--;
    } else if (!(record = malloc(sizeof *record))) {
        vbi_tcp_end_by_errno(link, ENOMEM);
        return NULL;
    }
    record->next = record->next_open = NULL;
    record->stage = VBI_TCP_NO_REQUEST;
    record->source = VBI_TCP_FROM_PIECES;
    record->has_response = record->is_direct = false;
    record->pieces[0] = record->pieces[1] = (struct iovec){0};
    return record;
}

void vbi_tcp_record_give(struct vbi_tcp_iface *iface, struct vbi_tcp_record *record)
{
    if (iface->spare_record_count == SPARE_RECORDS_MAX) {
        free(record);
        return;
    }
    record->next = iface->spare_records;
    iface->spare_records = record;
    iface->spare_record_count++;
}

void vbi_tcp_complete(struct vbi_tcp_link *link)
{
    do {
        struct vbi_tcp_record *request = link->oldest;
        link->oldest = request->next_open;
        link->completed++;
        vbi_tcp_record_give(link->iface, request);
    } while (link->oldest && link->oldest->stage == VBI_TCP_LOCAL);
    vbi_append_once(&link->iface->advanced, &link->advanced_node);
}

void vbi_tcp_drop_output(struct vbi_tcp_link *link, bool keeps_first)
{
    struct vbi_tcp_output *out = &link->out;
    struct vbi_tcp_record **place = keeps_first ? &out->first->next : &out->first;
    for (struct vbi_tcp_record *record; (record = *place);) {
        *place = record->next;
        if (record->stage == VBI_TCP_NO_REQUEST)
            vbi_tcp_record_give(link->iface, record);
    }
    out->last = out->first;
    if (!keeps_first)
        out->written = 0;
}

static void watch(struct vbi_tcp_link *link)
{
    struct vbi_tcp_iface *iface = link->iface;
    bool is_new = iface->hot == link && iface->is_hot_unwatched;
    struct epoll_event event = {.events = EPOLLIN | (link->out.is_blocked ? EPOLLOUT : 0),
                                .data.ptr = link};
    if (is_new)
        iface->is_hot_unwatched = false;
    if (epoll_ctl(iface->epoll_fd, is_new ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, link->fd, &event))
        vbi_tcp_end(link, VBI_PATH_FAILED, "the kernel cannot watch the TCP connection");
}

void vbi_tcp_unwatch_hot(struct vbi_tcp_iface *iface)
{
    if (!iface->is_hot_unwatched && !iface->hot->out.is_blocked)
        iface->is_hot_unwatched = !epoll_ctl(iface->epoll_fd, EPOLL_CTL_DEL, iface->hot->fd, NULL);
}

void vbi_tcp_cool(struct vbi_tcp_iface *iface)
{
    iface->hot_streak = 0;
    if (iface->is_hot_unwatched)
        watch(iface->hot);
}

void vbi_tcp_set_blocked(struct vbi_tcp_link *link, bool is_blocked)
{
    if (link->out.is_blocked == is_blocked)
        return;
    link->out.is_blocked = is_blocked;
    link->iface->blocked_count += is_blocked ? 1 : -1;
    watch(link);
}

static void close_socket(struct vbi_tcp_link *link)
{
    struct vbi_tcp_iface *iface = link->iface;
    if (vbi_tcp_has_socket(link)) {
        /* Closing would not do this while a child that is being spawned has the socket too. */
        epoll_ctl(iface->epoll_fd, EPOLL_CTL_DEL, link->fd, NULL);
        iface->socket_count--;
    }
    vbi_fd_close(link->fd);
    link->fd = -1;
    iface->blocked_count -= link->out.is_blocked;
    link->out.is_blocked = false;
    if (iface->hot == link) {
        iface->hot = NULL;
        iface->is_hot_unwatched = false;
    }
}

void vbi_tcp_end(struct vbi_tcp_link *link, enum vbi_failure failure, const char *text)
{
    if (link->state == VBI_TCP_ENDED)
        return;
    close_socket(link);
    link->state = VBI_TCP_ENDED;
    link->failure = failure;
    link->failure_text = text;
    vbi_tcp_drop_output(link, false);
    for (struct vbi_tcp_record *request; (request = link->oldest);) {
        link->oldest = request->next_open;
        vbi_tcp_record_give(link->iface, request);
    }
    vbi_tcp_pool_give(&link->iface->pool, link->in.frame);
    link->in.frame = NULL;
    vbi_unlist(&link->gathering.node);
    vbi_unlist(&link->owing_node);
    vbi_tcp_announce(link);
}

void vbi_tcp_end_by_errno(struct vbi_tcp_link *link, int err)
{
    if (!err || err == ECONNRESET || err == EPIPE)
        vbi_tcp_end(link, VBI_WORKING, "the TCP connection was closed");
    else if (err == EFAULT)
        vbi_tcp_end(link, VBI_REQUEST_REFUSED,
                    "its buffer is not mapped, or does not allow that access");
    else if (err == ENOMEM)
        vbi_tcp_end(link, VBI_PATH_FAILED, "out of memory");
    else
        vbi_tcp_end(link, VBI_PATH_FAILED, "the TCP connection timed out, or lost its route");
}

void vbi_tcp_set_timer(struct vbi_tcp_iface *iface, int64_t at)
{
    struct itimerspec once = {.it_value = {at / (1000 * VBI_MS), at % (1000 * VBI_MS)}};
    iface->timer_at = at;
    timerfd_settime(iface->timer_fd, TFD_TIMER_ABSTIME, &once, NULL);
}
