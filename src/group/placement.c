#include "group/placement.h"

#include "base/map.h"
#include "connect/transports.h"
#include "transport/latency.h"

enum {
    UNKNOWN_PORT_MBPS = 100000,
    TCP_MBPS = 10000,
    PORT_MBPS_MAX = 10000000, /* so that no rank's claim overflows a sum */
};

/* With room for as many hosts as ranks. */
static struct vbi_placement *allocate(int size)
{
    struct vbi_placement *placement =
        calloc(1, sizeof *placement +
                      size * (sizeof *placement->hosts + sizeof *placement->at + sizeof(int)));
    if (!placement)
        return NULL;
    placement->size = size;
    placement->hosts = (struct vbi_placed_host *)(placement + 1);
    placement->at = (struct vbi_place *)(placement->hosts + size);
    placement->by_host = (int *)(placement->at + size);
    return placement;
}

/* Ranks come in order. @known has the hosts so far, by their ids. */
static int place_rank(struct vbi_placement *placement, struct vbi_map *known, int rank,
                      uint64_t host_id)
{
    uint64_t key = host_id ? host_id : 1; /* a map has no key 0 */
    struct vbi_placed_host *host = vbi_map_get(known, key);
    if (!host) {
        host = &placement->hosts[placement->host_count++];
        VBI_TRY(vbi_map_put(known, key, host));
    }
    placement->at[rank] = (struct vbi_place){(int)(host - placement->hosts), host->count++};
    return 0;
}

static void sort_by_host(struct vbi_placement *placement)
{
    placement->fewest_ranks = placement->size;
    placement->is_in_rank_order = true;
    for (int number = 0, first = 0; number < placement->host_count; number++) {
        struct vbi_placed_host *host = &placement->hosts[number];
        host->first = first;
        first += host->count;
        placement->fewest_ranks = VBI_MIN(placement->fewest_ranks, host->count);
        placement->most_ranks = VBI_MAX(placement->most_ranks, host->count);
    }
    for (int rank = 0; rank < placement->size; rank++) {
        const struct vbi_place *place = &placement->at[rank];
        int position = placement->hosts[place->host].first + place->index;
        placement->by_host[position] = rank;
        placement->is_in_rank_order &= position == rank;
    }
}

static int compare_keys(const void *first, const void *second)
{
    uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

/* Sort @keys, and give the length of the run that begins at @at. */
static int run_length(uint64_t *keys, int count, int at)
{
    if (at == 0)
        qsort(keys, count, sizeof *keys, compare_keys);
    int end = at + 1;
    while (end < count && keys[end] == keys[at])
        end++;
    return end - at;
}

/* @keys has room for the @count @ranks of a host. */
static bool exceed_a_pool(const struct vbi_site *sites, const int *ranks, int count, uint64_t *keys)
{
    for (int kind = 0; kind < VBI_POOLS; kind++) {
        for (int i = 0; i < count; i++) {
            const struct vbi_cpu_pool *pool = &sites[ranks[i]].pools[kind];
            keys[i] = (uint64_t)pool->id << 16 | pool->cpus;
        }
        for (int at = 0, sharers; at < count; at += sharers) {
            sharers = run_length(keys, count, at);
            uint16_t cpus = (uint16_t)keys[at];
            if (cpus && sharers > cpus)
                return true;
        }
    }
    return false;
}

/* Ranks may have ports of their own, or use only some of those that they share. */
static int count_leaders(const struct vbi_site *sites, const int *ranks, int count, uint64_t *keys)
{
    for (int i = 0; i < count; i++) {
        const struct vbi_site *site = &sites[ranks[i]];
        keys[i] = (uint64_t)site->ports_id << 8 | (site->rails ? site->ports / site->rails : 0);
    }
    int leaders = 0;
    for (int at = 0, sharers; at < count; at += sharers) {
        sharers = run_length(keys, count, at);
        leaders += VBI_MIN(sharers, (uint8_t)keys[at]);
    }
    return VBI_MAX(leaders, 1);
}

static int judge_hosts(struct vbi_placement *placement, const struct vbi_site *sites)
{
    uint64_t *keys = malloc(placement->size * sizeof *keys);
    if (!keys)
        return vbi_no_memory();
    placement->leaders = placement->fewest_ranks;
    for (int number = 0; number < placement->host_count; number++) {
        struct vbi_placed_host *host = &placement->hosts[number];
        const int *ranks = placement->by_host + host->first;
        host->is_oversubscribed = exceed_a_pool(sites, ranks, host->count, keys);
        placement->is_oversubscribed |= host->is_oversubscribed;
        int leaders = count_leaders(sites, ranks, host->count, keys);
        placement->leaders = VBI_MIN(placement->leaders, leaders);
    }
    free(keys);
    return 0;
}

static void choose_costs(struct vbi_placement *placement, const struct vbi_site *sites)
{
    unsigned common = VBI_HAS_ALL;
    uint32_t speed_mbps = UINT32_MAX, rails = UINT8_MAX;
    for (const struct vbi_site *site = sites; site < sites + placement->size; site++) {
        common &= site->transports;
        uint32_t port_mbps =
            site->speed_mbps ? VBI_MIN(site->speed_mbps, PORT_MBPS_MAX) : UNKNOWN_PORT_MBPS;
        speed_mbps = VBI_MIN(speed_mbps, port_mbps);
        rails = VBI_CLAMP(site->rails, 1, rails);
    }
    placement->network =
        common & VBI_HAS_RDMA
            ? (struct vbi_costs){VBI_VERBS_LATENCY_NS, VBI_VERBS_OVERHEAD_NS, rails * speed_mbps,
                                 rails}
            : (struct vbi_costs){VBI_TCP_LATENCY_NS, VBI_TCP_OVERHEAD_NS, TCP_MBPS, 1};
    placement->has_shm = common & VBI_HAS_SHM;
    placement->local =
        placement->has_shm
            ? (struct vbi_costs){VBI_SHM_LATENCY_NS, VBI_SHM_OVERHEAD_NS, VBI_COPY_MBPS, 1}
            : placement->network;
}

int vbi_placement_create(const struct vbi_site *sites, int size, struct vbi_placement **out)
{
    struct vbi_placement *placement = allocate(size);
    struct vbi_map known = {0};
    int rc = placement ? 0 : vbi_no_memory();
    for (int rank = 0; placement && rank < size && rc == 0; rank++)
        rc = place_rank(placement, &known, rank, sites[rank].host_id);
    vbi_map_free(&known);
    if (placement && rc == 0) {
        sort_by_host(placement);
        choose_costs(placement, sites);
        rc = judge_hosts(placement, sites);
    }
    if (rc < 0)
        free(placement);
    else
        *out = placement;
    return rc;
}

int vbi_placement_of_part(const struct vbi_placement *whole, const uint32_t *ranks, int size,
                          struct vbi_placement **out)
{
    struct vbi_placement *part = allocate(size);
    if (!part)
        return vbi_no_memory();
    struct vbi_map known = {0};
    int rc = 0;
    for (int rank = 0; rank < size && rc == 0; rank++) {
        int host = whole->at[ranks[rank]].host;
        rc = place_rank(part, &known, rank, host + 1);
        /* The job's other ranks still run there. */
        part->hosts[part->at[rank].host].is_oversubscribed = whole->hosts[host].is_oversubscribed;
        part->is_oversubscribed |= whole->hosts[host].is_oversubscribed;
    }
    vbi_map_free(&known);
    if (rc < 0) {
        free(part);
        return rc;
    }
    sort_by_host(part);
    part->leaders = VBI_MIN(whole->leaders, part->fewest_ranks);
    part->has_shm = whole->has_shm;
    part->local = whole->local;
    part->network = whole->network;
    *out = part;
    return 0;
}
