#include "transport/device_copy.h"

struct copy {
    struct vbi_region *region;
    uint8_t *on_device, *on_host;
    size_t len; /* which lie in one part of the region */
    bool is_to_device;
};

/* Try the @cards in turn. Gives @rc if none is there to try. */
static int copy_by(const struct copy *copy, uint32_t cards, int rc)
{
    const struct vbi_domain *domain = copy->region->domain;
    const struct vbi_region *part = vbi_region_part(copy->region, copy->on_device);
    for (unsigned i = 0; i < domain->device_count && rc < 0; i++) {
        struct vbi_device *card = domain->devices[i];
        const struct vbi_piece piece = {copy->on_device, copy->len, &part->on[i]};
        if (cards >> i & 1 && !card->is_standby && !card->has_failed &&
            !vbi_region_has_lost(copy->region, card))
            rc = card->transport->local_copy(card, &piece, copy->on_host, copy->is_to_device);
    }
    return rc;
}

int vbi_copy_to_device(struct vbi_region *region, uint8_t *to, const uint8_t *from, size_t len)
{
    const struct copy copy = {region, to, (uint8_t *)from, len, true};
    uint32_t far_cards = region->device_memory->far_cards;
    int rc = copy_by(&copy, far_cards, copy_by(&copy, ~far_cards, VB_EAGAIN));
    return rc == VB_EAGAIN ? vbi_fail(VB_ENODEV, "device-failed", "every card has failed") : rc;
}

int vbi_copy_from_device(struct vbi_region *region, uint8_t *to, uint8_t *from, size_t len)
{
    const struct copy copy = {region, from, to, len, false};
    return copy_by(&copy, ~region->device_memory->far_cards, VB_EAGAIN);
}
