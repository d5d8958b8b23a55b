/* Connecting two queue pairs of one iWARP card to each other, which only rdma_cm can do. */
#pragma once

#include "discover/query.h"
#include "transport/transport.h"

struct vbi_self_connection {
    struct vbi_query listener, dialler;
    struct rdma_cm_id *accepted;
};

/*
 * Connect them through the card's own @address, and wait for that. The one numbered @sender must
 * send first. End it after a failure too.
 */
int vbi_self_connect(struct vbi_self_connection *connection, const struct vbi_device *device,
                     const struct sockaddr *address, uint32_t sender, uint32_t receiver);

/* All zeros has nothing to end. */
void vbi_self_connection_end(struct vbi_self_connection *connection);
