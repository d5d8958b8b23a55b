#include "group/placement.h"

#include "base/map.h"

#include <sys/utsname.h>

uint64_t vbi_placement_host_id(const struct vbi_domain *domain)
{
    /* A virtual function may have no GUID, and containers may share a name. */
    struct utsname host = {0};
    uname(&host);
    uint64_t host_id = vbi_hash(0, host.nodename, strlen(host.nodename));
    for (unsigned i = 0; i < domain->device_count; i++)
        host_id = vbi_hash(host_id, &domain->devices[i]->guid, sizeof(uint64_t));
    return host_id;
}

int vbi_placement_create(const uint64_t *host_ids, int size, struct vbi_placement **out)
{
    struct vbi_placement *placement = calloc(1, sizeof *placement + size * sizeof *placement->at);
    if (!placement)
        return vbi_no_memory();
    struct vbi_map latest = {0}; /* vbi_place, by host_id */
    int rc = 0;
    for (int rank = 0; rank < size && rc == 0; rank++) {
        uint64_t key = host_ids[rank] | 1; /* a map has no key 0 */
        struct vbi_place *place = &placement->at[rank], *before = vbi_map_get(&latest, key);
        place->host = before ? before->host : placement->host_count++;
        place->next = -1;
        if (before)
            before->next = rank;
        else
            placement->at[place->host].first = rank;
        rc = vbi_map_put(&latest, key, place);
    }
    vbi_map_free(&latest);
    if (rc < 0)
        free(placement);
    else
        *out = placement;
    return rc;
}
