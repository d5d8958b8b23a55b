/*
 * The network's side of a membership, through rdma_cm: the subnet manager's record on InfiniBand,
 * and IGMP on RoCE. Attaching a queue pair alone would route nothing to it.
 */
#ifndef VBI_TICKET_H
#define VBI_TICKET_H

#include "multicast/place.h"

#include <rdma/rdma_cma.h>

/* How to reach the group. */
struct vbi_grant {
    struct ibv_ah_attr ah;
    uint32_t qpn, qkey;
};

struct vbi_ticket {
    struct rdma_event_channel *channel; /* never blocks */
    struct rdma_cm_id *id;
    union vbi_cm_address asked; /* rdma_cm knows a join by its address */
    bool has_asked, is_send_only;
};

enum vbi_ticket_news {
    VBI_TICKET_SILENT,
    VBI_TICKET_GRANTED,
    VBI_TICKET_LAPSED, /* refused or forgotten, as vb_error() says; asking again may help */
    VBI_TICKET_VOID,   /* likewise, but for good */
};

/* Join, waiting until @deadline. Close the ticket after a failure too. */
int vbi_ticket_open(struct vbi_ticket *ticket, struct vbi_place *place, bool is_send_only,
                    int64_t deadline, struct vbi_grant *grant);

/* Leave. All zeros is a ticket with nothing to close. */
void vbi_ticket_close(struct vbi_ticket *ticket);

/* Leave if need be, and ask to join. The channel signals the answer. */
int vbi_ticket_ask(struct vbi_ticket *ticket, const struct vbi_place *place);

/* Take one event from the channel. */
enum vbi_ticket_news vbi_ticket_read(struct vbi_ticket *ticket, const struct vbi_place *place,
                                     struct vbi_grant *grant);

#endif
