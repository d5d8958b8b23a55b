#include "transport/tcp/progress.h"

#include "transport/tcp/input.h"
#include "transport/tcp/output.h"

#include <sys/epoll.h>

bool vbi_tcp_serve(struct vbi_tcp_link *link, int64_t now)
{
    struct vbi_tcp_iface *iface = link->iface;
    if (!vbi_tcp_has_socket(link) || !vbi_tcp_read(link))
        return false;
    if (link->in.must_ack)
        vbi_tcp_queue_ack(link, 0);
    link->in.must_ack = false;
    vbi_tcp_flush(link);
    if (link->state != VBI_TCP_OPEN)
        return true;
    if (link->in.executed != link->out.queued_ack && !vbi_listed(&link->owing_node)) {
        link->owes_since = now;
        vbi_append(&iface->owing, &link->owing_node);
    }
    if (iface->hot != link)
        vbi_tcp_cool(iface);
    iface->hot = link;
    iface->hot_streak++;
    return true;
}

int vbi_tcp_serve_ready(struct vbi_tcp_iface *iface, int64_t now)
{
    struct epoll_event events[VBI_TCP_READY_AT_ONCE];
    int ready = epoll_wait(iface->epoll_fd, events, VBI_TCP_READY_AT_ONCE, 0), count = 0;
    iface->looked_at = now;
    for (int i = 0; i < ready; i++) {
        struct vbi_tcp_link *link = events[i].data.ptr;
        bool has_moved = events[i].events != EPOLLOUT && vbi_tcp_serve(link, now);
        if (events[i].events & EPOLLOUT && link->out.is_blocked)
            has_moved |= vbi_tcp_write(link);
        count += has_moved;
    }
    return count;
}

void vbi_tcp_send_acks(struct vbi_tcp_iface *iface, int64_t before)
{
    for (struct vbi_tcp_link *link;
         (link = VBI_FIRST(&iface->owing, struct vbi_tcp_link, owing_node)) &&
         link->owes_since <= before;) {
        vbi_tcp_queue_ack(link, 0);
        vbi_tcp_flush(link);
    }
}
