/* Sorting ranks by host, and what follows from their sites. */
#include "group/placement.h"
#include "connect/transports.h"
#include "harness/harness.h"

#include <stdlib.h>

enum {
    RANKS = 4
};

static struct vbi_placement summary_of(const struct vbi_site sites[RANKS])
{
    struct vbi_placement *placement;
    CHECK_EQ(vbi_placement_create(sites, RANKS, &placement), 0);
    struct vbi_placement summary = *placement;
    free(placement);
    return summary;
}

TEST(ranks_with_one_host_id_are_one_host_in_order)
{
    const struct vbi_site sites[] = {{.host_id = 40},         {.host_id = 0}, {.host_id = 40},
                                     {.host_id = UINT64_MAX}, {.host_id = 0}, {.host_id = 40}};
    const int by_host[] = {0, 2, 5, 1, 4, 3}, thirds[] = {5, 1, 3};
    struct vbi_placement *placement;
    CHECK_EQ(vbi_placement_create(sites, VBI_COUNT(sites), &placement), 0);
    CHECK_EQ(placement->fewest_ranks, 1);
    CHECK_EQ(placement->most_ranks, 3);
    for (int member = 0; member < placement->size; member++) {
        struct vbi_team all = vbi_team_of_all(placement, by_host[member]);
        struct vbi_team host = vbi_team_of_host(placement, by_host[member]);
        CHECK_EQ(all.own, member);
        CHECK_EQ(vbi_team_rank(&all, member), by_host[member]);
        CHECK_EQ(vbi_team_rank(&host, host.own), by_host[member]);
    }
    struct vbi_team across = vbi_team_across_hosts(placement, 4, 2);
    CHECK_EQ(across.size, 3);
    CHECK_EQ(across.own, 1);
    for (int member = 0; member < across.size; member++)
        CHECK_EQ(vbi_team_rank(&across, member), thirds[member]);
    free(placement);
}

TEST(a_host_is_oversubscribed_only_if_its_ranks_outnumber_the_cpus_that_they_share)
{
    for (int kind = 0; kind < VBI_POOLS; kind++) {
        struct vbi_site sites[RANKS] = {0};
        CHECK(!summary_of(sites).is_oversubscribed);
        for (int rank = 0; rank < RANKS; rank++)
            sites[rank].pools[kind] = (struct vbi_cpu_pool){rank, 1};
        CHECK(!summary_of(sites).is_oversubscribed);
        sites[3].pools[kind].id = 1;
        CHECK(summary_of(sites).is_oversubscribed);
        sites[3].host_id = 7;
        CHECK(!summary_of(sites).is_oversubscribed);
    }
}

TEST(a_part_is_oversubscribed_where_its_job_is)
{
    struct vbi_site sites[RANKS] = {[3].host_id = 7};
    for (int rank = 0; rank < RANKS; rank++)
        sites[rank].pools[VBI_POOL_ONLINE].cpus = 2;
    struct vbi_placement *whole, *part;
    CHECK_EQ(vbi_placement_create(sites, RANKS, &whole), 0);
    CHECK_EQ(vbi_placement_of_part(whole, (uint32_t[]){3, 1}, 2, &part), 0);
    CHECK_EQ(part->host_count, 2);
    CHECK(!part->hosts[0].is_oversubscribed && part->hosts[1].is_oversubscribed);
    free(part);
    CHECK_EQ(vbi_placement_of_part(whole, (uint32_t[]){3}, 1, &part), 0);
    CHECK(!part->is_oversubscribed);
    free(part);
    free(whole);
}

TEST(costs_and_leaders_follow_the_transports_and_ports_that_all_ranks_have)
{
    struct vbi_site sites[RANKS];
    for (int rank = 0; rank < RANKS; rank++)
        sites[rank] = (struct vbi_site){
            .speed_mbps = 200000, .ports = 2, .rails = 2, .transports = VBI_HAS_ALL};
    struct vbi_placement shared = summary_of(sites);
    CHECK_EQ(shared.network.speed_mbps, 400000);
    CHECK_EQ(shared.leaders, 1);
    CHECK(shared.local.latency_ns < shared.network.latency_ns);

    for (int rank = 0; rank < RANKS; rank++)
        sites[rank].rails = 1;
    CHECK_EQ(summary_of(sites).leaders, 2);
    sites[0].ports_id = 1;
    CHECK_EQ(summary_of(sites).leaders, 3);

    sites[2].transports = VBI_HAS_TCP;
    struct vbi_placement mixed = summary_of(sites);
    CHECK(mixed.network.latency_ns > shared.network.latency_ns);
    CHECK_EQ(mixed.local.latency_ns, mixed.network.latency_ns);
}
