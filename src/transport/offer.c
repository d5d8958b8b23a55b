#include "transport/offer.h"

enum {
    WINDOW_MIN = 512
};

void vbi_link_address_wire(struct vbi_wire *wire, struct vbi_link_address *address)
{
    struct vbi_bytes blob = {address->bytes, address->len};
    vbi_wire_blob(wire, &blob, sizeof address->bytes);
    if (wire->is_reader)
        memcpy(address->bytes, blob.at, address->len = blob.len);
}

void vbi_link_offer_wire(struct vbi_wire *wire, struct vbi_link_offer *offer)
{
    VBI_FIELD(wire, offer->transport);
    VBI_FIELD(wire, offer->domain_id);
    VBI_FIELD(wire, offer->max_message);
    VBI_FIELD(wire, offer->id);
    VBI_FIELD(wire, offer->window);
    VBI_FIELD(wire, offer->card);
    VBI_FIELD(wire, offer->card_count);
    VBI_FIELD(wire, offer->has_host_access);
    VBI_FIELD(wire, offer->has_atomics);
    VBI_FIELD(wire, offer->reserve);
    VBI_FIELD(wire, offer->lane_count);
    wire->bad |= offer->lane_count > VBI_QUEUES_MAX;
    for (unsigned i = 0; i < offer->lane_count && !wire->bad; i++) {
        VBI_FIELD(wire, offer->lanes[i].size);
        VBI_FIELD(wire, offer->lanes[i].buffers);
    }
    vbi_link_address_wire(wire, &offer->address);
}

int vbi_link_offer_check(const struct vbi_link_offer *own, const struct vbi_link_offer *peer,
                         bool is_main)
{
    bool has_card = own->transport == VBI_VERBS ? peer->card < peer->card_count : !peer->card;
    bool is_sound =
        peer->transport == own->transport && has_card && peer->card_count <= VBI_DEVICES_MAX &&
        peer->lane_count && peer->lane_count <= own->lane_count && peer->reserve &&
        peer->id <= VBI_LINK_ID_MASK && peer->window >= WINDOW_MIN && peer->window <= INT32_MAX;
    for (unsigned i = 0; is_sound && is_main && i < peer->lane_count; i++) {
        const struct vbi_lane_offer *lane = &peer->lanes[i];
        is_sound = lane->size >= (i ? lane[-1].size + 1 : VBI_QUEUE_SIZE_MIN) &&
                   lane->size <= VBI_MIN(VBI_QUEUE_SIZE_MAX, peer->window / 2) && lane->buffers &&
                   lane->buffers <= VBI_QUEUE_NUM_MAX;
    }
    return is_sound ? 0
                    : vbi_fail(VB_EPEER, "protocol", "the peer offered queues that make no sense");
}
