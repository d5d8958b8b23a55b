/* What the links of shm and tcp have in common. */
#pragma once

#include "transport/domain.h"

/*
 * Make @link a main link of the host, with one lane on @queue. The caller has set its `iface`,
 * `queues` and `own.id`, its lane's `buffers`, and the queue's `limit`.
 */
void vbi_host_link_init(struct vbi_link *link, struct vbi_send_queue *queue,
                        struct vbi_domain *domain);
