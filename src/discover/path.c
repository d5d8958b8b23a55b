/*
 * Path records. A program needs privileges to ask the subnet manager itself, so the kernel asks for
 * it: rdma_cm resolves a route between two GIDs, given as AF_IB addresses.
 */
#include "base/error.h"
#include "base/util.h"
#include "discover/discover.h"
#include "discover/query.h"

#include <endian.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

struct ends {
    uint8_t source[16], destination[16];
    uint16_t pkey;
};

/*
 * A new answer replaces whichever shares its slot. A busy lock counts as a miss, so that nobody
 * waits here, not even a child that was forked while another thread held it.
 */
static struct slot {
    struct ends ends;
    struct vbi_path_record record;
    uint32_t era;
} cache[4096];
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint32_t current_era = 1;

void vbi_path_forget(void)
{
    current_era++;
}

static struct slot *slot_of(const struct ends *ends)
{
    return &cache[vbi_hash(0, ends, sizeof *ends) % VBI_COUNT(cache)];
}

static bool recall(struct slot *wanted)
{
    if (pthread_mutex_trylock(&cache_lock) != 0)
        return false;
    const struct slot *slot = slot_of(&wanted->ends);
    bool known =
        slot->era == wanted->era && memcmp(&slot->ends, &wanted->ends, sizeof slot->ends) == 0;
    wanted->record = slot->record;
    pthread_mutex_unlock(&cache_lock);
    return known;
}

static void remember(const struct slot *answer)
{
    if (pthread_mutex_trylock(&cache_lock) != 0)
        return;
    *slot_of(&answer->ends) = *answer;
    pthread_mutex_unlock(&cache_lock);
}

void vbi_gid_to_sockaddr(const uint8_t gid[16], uint16_t pkey, uint16_t port,
                         struct sockaddr_ib *address)
{
    *address = (struct sockaddr_ib){
        .sib_family = AF_IB,
        .sib_pkey = htobe16(pkey),
        .sib_sid = htobe64(RDMA_IB_IP_PS_TCP | port),
        .sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK | (port ? RDMA_IB_IP_PORT_MASK : 0)),
    };
    memcpy(address->sib_addr.sib_raw, gid, 16);
}

bool vbi_path_of_route(const struct rdma_route *route, struct vbi_path_record *record)
{
    const struct ibv_sa_path_rec *path = route->path_rec;
    if (route->num_paths < 1 || !path)
        return false;
    *record = (struct vbi_path_record){vbi_mtu_bytes(path->mtu), be16toh(path->dlid), path->sl};
    return true;
}

static int ask(struct slot *slot, int timeout_ms)
{
    struct sockaddr_ib source, destination;
    vbi_gid_to_sockaddr(slot->ends.source, slot->ends.pkey, 0, &source);
    vbi_gid_to_sockaddr(slot->ends.destination, slot->ends.pkey, 0, &destination);

    struct vbi_query query;
    int rc = vbi_query_route(&query, (struct sockaddr *)&source, (struct sockaddr *)&destination,
                             vbi_now() + timeout_ms * VBI_MS);
    if (rc == 0 && !vbi_path_of_route(&query.id->route, &slot->record))
        rc = vbi_fail(VB_ESYSTEM, "system", "rdma_cm gave no path record");
    vbi_query_end(&query);
    return rc;
}

int vbi_path_lookup(const vb_port *port, const uint8_t gid[16], uint16_t pkey, int timeout_ms,
                    struct vbi_path_record *record)
{
    if (port->link != VB_LINK_IB || !port->gids || !port->device->guid)
        return vbi_fail(
            VB_ENOTSUP, "unsupported",
            "%s:%u cannot ask for a path: that takes InfiniBand, and a card with a GUID",
            port->device->name, port->number);
    struct slot slot = {.ends.pkey = pkey, .era = current_era};
    memcpy(slot.ends.source, port->gids->raw, sizeof slot.ends.source);
    memcpy(slot.ends.destination, gid, sizeof slot.ends.destination);
    if (!recall(&slot)) {
        char text[VBI_TEXT_MAX];
        int rc = ask(&slot, timeout_ms);
        if (rc < 0)
            return vbi_fail(
                rc, vb_error_id(), "no path record from %s:%u to %s in partition %#x: %s",
                port->device->name, port->number, vbi_gid_text(gid, text), pkey, vb_error());
        remember(&slot);
    }
    *record = slot.record;
    return 0;
}
