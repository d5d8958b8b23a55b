/* Which ranks of a group share a host's cards, and so its bus and its links. */
#pragma once

#include "transport/domain.h"

/* Hosts are numbered in the order of their first ranks. */
struct vbi_placement {
    int host_count;
    struct vbi_place {
        int host;
        int next;  /* rank on the same host, or -1 */
        int first; /* rank of the host whose number is this entry's */
    } at[];
};

/* The same for all processes on this host that use the same cards. */
uint64_t vbi_placement_host_id(const struct vbi_domain *domain);

/* From the host_id of each rank. Free it with free(). Any host_ids give a valid placement. */
int vbi_placement_create(const uint64_t *host_ids, int size, struct vbi_placement **placement);
