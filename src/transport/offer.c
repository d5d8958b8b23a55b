#include "transport/offer.h"

enum {
    WINDOW_MIN = 512
};

void vbi_link_offer_write(struct vbi_writer *out, const struct vbi_link_offer *offer)
{
    VBI_PUT(out, offer->transport);
    VBI_PUT(out, offer->domain_id);
    VBI_PUT(out, offer->max_message);
    VBI_PUT(out, offer->id);
    VBI_PUT(out, offer->window);
    VBI_PUT(out, offer->card);
    VBI_PUT(out, offer->card_count);
    VBI_PUT(out, offer->has_atomics);
    VBI_PUT(out, offer->reserve);
    VBI_PUT(out, offer->lane_count);
    for (unsigned i = 0; i < offer->lane_count; i++) {
        VBI_PUT(out, offer->lanes[i].size);
        VBI_PUT(out, offer->lanes[i].buffers);
    }
    vbi_put_blob(out, offer->address.bytes, offer->address.len);
}

void vbi_link_address_read(struct vbi_reader *in, struct vbi_link_address *address)
{
    size_t len;
    const uint8_t *bytes = vbi_get_blob(in, sizeof address->bytes, &len);
    memcpy(address->bytes, bytes, address->len = len);
}

void vbi_link_offer_read(struct vbi_reader *in, struct vbi_link_offer *offer)
{
    VBI_GET(in, offer->transport);
    VBI_GET(in, offer->domain_id);
    VBI_GET(in, offer->max_message);
    VBI_GET(in, offer->id);
    VBI_GET(in, offer->window);
    VBI_GET(in, offer->card);
    VBI_GET(in, offer->card_count);
    VBI_GET(in, offer->has_atomics);
    VBI_GET(in, offer->reserve);
    VBI_GET(in, offer->lane_count);
    in->bad |= offer->lane_count > VBI_QUEUES_MAX;
    for (unsigned i = 0; i < offer->lane_count && !in->bad; i++) {
        VBI_GET(in, offer->lanes[i].size);
        VBI_GET(in, offer->lanes[i].buffers);
    }
    vbi_link_address_read(in, &offer->address);
}

int vbi_link_offer_check(const struct vbi_link_offer *own, const struct vbi_link_offer *peer,
                         bool is_main)
{
    bool is_sound = peer->transport == own->transport && peer->card < peer->card_count &&
                    peer->card_count <= VBI_DEVICES_MAX && peer->lane_count &&
                    peer->lane_count <= own->lane_count && peer->reserve &&
                    peer->id <= VBI_LINK_ID_MASK && peer->window >= WINDOW_MIN &&
                    peer->window <= INT32_MAX;
    for (unsigned i = 0; is_sound && is_main && i < peer->lane_count; i++) {
        const struct vbi_lane_offer *lane = &peer->lanes[i];
        is_sound = lane->size >= (i ? lane[-1].size + 1 : VBI_QUEUE_SIZE_MIN) &&
                   lane->size <= VBI_MIN(VBI_QUEUE_SIZE_MAX, peer->window / 2) && lane->buffers &&
                   lane->buffers <= VBI_QUEUE_NUM_MAX;
    }
    return is_sound ? 0
                    : vbi_fail(VB_EPEER, "protocol", "the peer offered queues that make no sense");
}
