/*
 * Which ranks of a group share a host, and what a message costs within a host and between two.
 *
 * Every rank works it out from the same sites, so an algorithm that is chosen from it is the same
 * at all. It never changes. A lost rail or a declined transport makes it inexact, which costs only
 * time. survey.h says when it is learnt.
 */
#pragma once

#include "group/site.h"

enum {
    VBI_COPY_MBPS = 80000,          /* of one processor */
    VBI_RAIL_BYTES = 256 * 1024,    /* the default stripe, which one rail carries */
    VBI_RAIL_SHARE_MIN = 64 * 1024, /* of a longer message */
};

/* A message of n bytes arrives after a latency and n at the speed. */
struct vbi_costs {
    uint32_t latency_ns;
    uint32_t overhead_ns; /* of the processor, for each message that it sends or receives */
    uint32_t speed_mbps;  /* for one rank, over all its rails */
    uint32_t rails;
};

/* Hosts are numbered in the order of their first ranks. */
struct vbi_placement {
    int size, host_count;
    int fewest_ranks, most_ranks; /* on one host */
    int leaders; /* so many ranks of a host fill its ports; from 1 to `fewest_ranks` */
    /* The job's ranks on some host of this group outnumber the CPUs that they may use. */
    bool is_oversubscribed;
    bool is_in_rank_order;           /* `by_host` counts up from 0 */
    bool has_shm;                    /* without it, `local` is `network` */
    struct vbi_costs local, network; /* the worst of any rank */
    struct vbi_placed_host {
        int first, count; /* in `by_host` */
        bool is_oversubscribed;
    } * hosts;
    struct vbi_place {
        int host, index; /* among the ranks of that host */
    } * at;              /* by rank */
    int *by_host;        /* all ranks: host after host, and ascending within each */
};

/* Any @sites give a valid placement. Free it with free(). */
int vbi_placement_create(const struct vbi_site *sites, int size, struct vbi_placement **placement);

/* That of a part, whose ranks are these @ranks of the @whole. */
int vbi_placement_of_part(const struct vbi_placement *whole, const uint32_t *ranks, int size,
                          struct vbi_placement **placement);

/* All ranks take turns on the CPUs of one host, so the fewest messages win, not the fewest hops. */
static inline bool vbi_placement_is_crowded(const struct vbi_placement *placement)
{
    return placement->host_count == 1 && placement->is_oversubscribed;
}

/* For the bytes of one message. */
static inline uint64_t vbi_wire_ns(const struct vbi_costs *costs, uint64_t len)
{
    uint64_t on_one_rail = len <= VBI_RAIL_BYTES ? len : VBI_RAIL_SHARE_MIN;
    return VBI_MAX(len, on_one_rail * costs->rails) * 8000 / costs->speed_mbps;
}

/* Some of a group's ranks, as members 0 to `size` - 1. An algorithm runs on one as on a group. */
struct vbi_team {
    const struct vbi_placement *placement; /* NULL if each member is the rank of that number */
    const struct vbi_costs *costs;
    int size;
    int own;  /* the member that this rank is, or for a team across hosts, that its host is */
    int base; /* into `by_host`, or across hosts into each host's ranks */
    bool is_across_hosts;
};

/* The ranks on the host of @rank. */
static inline struct vbi_team vbi_team_of_host(const struct vbi_placement *placement, int rank)
{
    const struct vbi_placed_host *host = &placement->hosts[placement->at[rank].host];
    return (struct vbi_team){placement, &placement->local, host->count, placement->at[rank].index,
                             .base = host->first};
}

/* Of each host, the rank with @index, which wraps round on a host that has too few. */
static inline struct vbi_team vbi_team_across_hosts(const struct vbi_placement *placement, int rank,
                                                    int index)
{
    return (struct vbi_team){
        placement,     &placement->network,    placement->host_count, placement->at[rank].host,
        .base = index, .is_across_hosts = true};
}

/* Every rank, host after host, so that a ring enters each host once. */
static inline struct vbi_team vbi_team_of_all(const struct vbi_placement *placement, int rank)
{
    const struct vbi_place *place = &placement->at[rank];
    return (struct vbi_team){
        placement, placement->host_count > 1 ? &placement->network : &placement->local,
        placement->size, .own = placement->hosts[place->host].first + place->index};
}

static inline int vbi_team_rank(const struct vbi_team *team, int member)
{
    const struct vbi_placement *placement = team->placement;
    if (!placement)
        return member;
    if (!team->is_across_hosts)
        return placement->by_host[team->base + member];
    const struct vbi_placed_host *host = &placement->hosts[member];
    return placement->by_host[host->first + team->base % host->count];
}
