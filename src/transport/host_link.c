#include "transport/host_link.h"

void vbi_host_link_init(struct vbi_link *link, struct vbi_send_queue *queue,
                        struct vbi_domain *domain)
{
    const struct vbi_queue_spec *spec = link->queues.at;
    link->transport = link->iface->transport;
    link->device = &domain->host;
    link->is_main = link->has_windows = true;
    link->max_eager = link->queues.max_eager;

    link->lane_count = 1;
    link->lanes[0].link = link;
    link->lanes[0].queue = queue;
    link->lanes[0].max_inline = VBI_INLINE_MAX;

    link->own.transport = link->transport->id;
    link->own.has_atomics = true;
    link->own.reserve = spec->rsv;
    link->own.lane_count = 1;
    link->own.lanes[0] = (struct vbi_lane_offer){spec->size, spec->credits};

    queue->posted = queue->completed = (uint64_t)link->own.id << VBI_QUEUE_ID_SHIFT;
    queue->end = &queue->oldest;
}
