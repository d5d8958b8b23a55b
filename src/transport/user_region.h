/*
 * Pinning a region of the program's on the cards of its domain, and telling peers its rkeys.
 *
 * It is pinned at once on every card but those on standby, and on each of those when the first link
 * is created there. Any link may have to take over any transfer, so a card that takes no device
 * memory must have none. It goes on standby, which cannot end until that memory is freed.
 *
 * A key has room for one rkey a card. That is not enough for a region in parts, and a card on
 * standby has none yet. For such a card the key has the rkey of a table, which the peer reads
 * through that card, with no help from this process:
 *
 *   for each card: for each part: rkey (4)
 */
#pragma once

#include "transport/region.h"

struct vbi_user_region {
    struct vbi_node node; /* in its domain, while it is pinned */
    struct vbi_region *region;
    struct vbi_region table; /* all zeros if it needs none */
    uint32_t indirect_cards; /* a bit for each card whose rkeys peers find in the table */
};

/* Pin @region, which must outlast @user. After a failure nothing is pinned. */
int vbi_user_region_pin(struct vbi_user_region *user, struct vbi_region *region);

/* All zeros has nothing to unpin. */
void vbi_user_region_unpin(struct vbi_user_region *user);

/* What a key has for the card with this index. */
uint32_t vbi_user_region_rkey(const struct vbi_user_region *user, unsigned card);

/*
 * If @device is on standby, pin the program's regions there. That may take many seconds, so another
 * thread does it. If that is not soon done the call fails, and a later one finds the outcome.
 */
int vbi_standby_end(struct vbi_domain *domain, struct vbi_device *device);

/* Wait for those threads. */
void vbi_standby_finish(struct vbi_domain *domain);
