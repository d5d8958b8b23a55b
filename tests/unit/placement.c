/* Sorting ranks by host. */
#include "group/placement.h"
#include "harness/harness.h"

#include <stdlib.h>

TEST(ranks_with_one_host_id_are_one_host_in_order)
{
    const uint64_t host_ids[] = {40, 0, 40, UINT64_MAX, 0, 40};
    const int hosts[] = {0, 1, 0, 2, 1, 0}, nexts[] = {2, 4, 5, -1, -1, -1}, firsts[] = {0, 1, 3};
    struct vbi_placement *placement;
    CHECK_EQ(vbi_placement_create(host_ids, VBI_COUNT(host_ids), &placement), 0);
    CHECK_EQ(placement->host_count, VBI_COUNT(firsts));
    for (size_t rank = 0; rank < VBI_COUNT(host_ids); rank++) {
        CHECK_EQ(placement->at[rank].host, hosts[rank]);
        CHECK_EQ(placement->at[rank].next, nexts[rank]);
    }
    for (size_t host = 0; host < VBI_COUNT(firsts); host++)
        CHECK_EQ(placement->at[host].first, firsts[host]);
    free(placement);
}

TEST(other_cards_give_another_host_id)
{
    struct vbi_device device = {.guid = 0x1000};
    struct vbi_domain domain = {.device_count = 1, .devices = {&device}};
    uint64_t host_id = vbi_placement_host_id(&domain);
    domain.id = domain.forks = 1;
    CHECK(vbi_placement_host_id(&domain) == host_id);
    device.guid++;
    CHECK((vbi_placement_host_id(&domain) | 1) != (host_id | 1));
}
