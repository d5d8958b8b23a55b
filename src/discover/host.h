/*
 * Snapshots for a context. Opening a card runs commands in its firmware, and a container may see
 * hundreds that belong to others. So a card of which sysfs shows no interface here is listed with a
 * problem and no ports, unless rdma_cm finds one of our addresses on it, as under a macvlan.
 */
#pragma once

#include "discover/ports.h"

/*
 * For vb_open(): it skips only cards that cannot work without an interface. If @selector
 * then finds no working port, it reads all, so that the error can be exact.
 */
int vbi_discover_usable(const char *selector, const vb_host **host);

/* For a context without RDMA: the host's name and addresses. No card is looked at, or listed. */
int vbi_discover_network(const vb_host **host);

/* What an open context needs. */
struct vbi_discovery_scope {
    /* Its open handle of a card, or NULL. Such a card is never skipped, nor opened again. */
    struct ibv_context *(*lend)(const void *owner, const char *card);
    const void *owner;
    const vb_host *previous; /* or NULL */
    bool has_had_event;      /* of a port since then; if not, its P_Key tables still hold */
    bool omits_cards;
};

int vbi_discover_for(const struct vbi_discovery_scope *scope, const vb_host **host);

/* For a @host with no devices: fail if the listing was denied, or a card lacks its driver. */
int vbi_confirm_no_card(const vb_host *host);
