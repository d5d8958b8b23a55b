/* What one end of a link tells the other in the handshake, whatever the transport. */
#pragma once

#include "base/error.h"
#include "base/wire.h"
#include "transport/queue_spec.h"

/* These numbers are on the wire. */
enum vbi_transport_id {
    VBI_VERBS,
    VBI_SHM,
    VBI_TCP,
    VBI_TRANSPORTS
};

enum {
    VBI_DEVICES_MAX = 32,
    VBI_HOST_DEVICE = VBI_DEVICES_MAX, /* the index of the device that is no card */
    VBI_LINK_ID_MASK = 0xffffff,
};

/* Only the transport reads it. */
struct vbi_link_address {
    uint8_t len, bytes[95];
};

struct vbi_link_offer {
    uint8_t transport;
    uint32_t id; /* each frame for this link bears it in its second to fourth bytes */
    uint8_t card, has_atomics;
    uint8_t reserve; /* buffers for each lane's reports of credits */
    uint8_t lane_count;
    struct vbi_lane_offer {
        uint32_t size, buffers;
    } lanes[VBI_QUEUES_MAX];
    struct vbi_link_address address;

    /* Set by the protocol. */
    uint64_t domain_id, max_message;
    uint32_t window;
    uint8_t card_count;      /* may be 0 */
    uint8_t has_host_access; /* as in struct vbi_domain */
};

void vbi_link_offer_wire(struct vbi_wire *wire, struct vbi_link_offer *offer);
void vbi_link_address_wire(struct vbi_wire *wire, struct vbi_link_address *address);

/* Fail unless @peer makes sense as an answer to @own. */
int vbi_link_offer_check(const struct vbi_link_offer *own, const struct vbi_link_offer *peer,
                         bool is_main);
