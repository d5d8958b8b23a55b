#include "discover/path.h"

#include "base/error.h"
#include "discover/query.h"
#include "discover/verbs.h"

#include <endian.h>
#include <pthread.h>
#include <stdatomic.h>

/*
 * A new answer replaces whichever shares its slot. A busy lock counts as a miss, so that nobody
 * waits here, not even a child that was forked while another thread held it.
 */
static struct slot {
    struct vbi_path_ends ends;
    struct vbi_path_record record;
    uint32_t generation;
} cache[4096];
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint32_t current_generation = 1;

void vbi_path_forget(void)
{
    current_generation++;
}

static struct slot *slot_of(const struct vbi_path_ends *ends)
{
    return &cache[vbi_hash(0, ends, sizeof *ends) % VBI_COUNT(cache)];
}

bool vbi_path_cached(const struct vbi_path_query *query, struct vbi_path_record *record)
{
    if (pthread_mutex_trylock(&cache_lock) != 0)
        return false;
    const struct slot *slot = slot_of(&query->ends);
    bool known = slot->generation == current_generation &&
                 memcmp(&slot->ends, &query->ends, sizeof slot->ends) == 0;
    if (known)
        *record = slot->record;
    pthread_mutex_unlock(&cache_lock);
    return known;
}

void vbi_gid_to_sockaddr(const uint8_t gid[16], uint16_t pkey, uint16_t port,
                         struct sockaddr_storage *storage)
{
    struct sockaddr_ib address = {
        .sib_family = AF_IB,
        .sib_pkey = htobe16(pkey),
        .sib_sid = htobe64(RDMA_IB_IP_PS_TCP | port),
        .sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK | (port ? RDMA_IB_IP_PORT_MASK : 0)),
    };
    memcpy(address.sib_addr.sib_raw, gid, 16);
    memcpy(storage, &address, sizeof address);
}

bool vbi_path_of_route(const struct rdma_route *route, struct vbi_path_record *record)
{
    const struct ibv_sa_path_rec *path = route->path_rec;
    if (route->num_paths < 1 || !path)
        return false;
    *record = (struct vbi_path_record){vbi_mtu_bytes(path->mtu), be16toh(path->dlid), path->sl,
                                       path->traffic_class, path->hop_limit};
    return true;
}

void vbi_ip_to_storage(const uint8_t ip[16], uint16_t port, uint32_t scope,
                       struct sockaddr_storage *storage)
{
    union vbi_sockaddr address;
    vbi_ip_to_sockaddr(ip, port, &address);
    if (address.any.sa_family == AF_INET6)
        address.v6.sin6_scope_id = scope;
    memcpy(storage, &address, sizeof address);
}

static int ask(struct slot *slot, int timeout_ms)
{
    const struct vbi_path_ends *ends = &slot->ends;
    struct vbi_question question = {.traffic_class = ends->traffic_class};
    if (ends->pkey) {
        vbi_gid_to_sockaddr(ends->source, ends->pkey, 0, &question.source);
        vbi_gid_to_sockaddr(ends->destination, ends->pkey, 0, &question.destination);
    } else {
        vbi_ip_to_storage(ends->source, 0, ends->scope, &question.source);
        vbi_ip_to_storage(ends->destination, 0, ends->scope, &question.destination);
    }
    struct vbi_query query;
    int rc = vbi_query_route(&query, &question, vbi_now() + timeout_ms * VBI_MS);
    if (rc == 0 && !vbi_path_of_route(&query.id->route, &slot->record))
        rc = vbi_fail(VB_ESYSTEM, "system", "rdma_cm gave no path record");
    vbi_query_end(&query);
    return rc;
}

int vbi_path_query_init(const vb_port *port, const uint8_t gid[16], uint16_t pkey,
                        struct vbi_path_query *query)
{
    if (port->link != VB_LINK_IB || !port->gids || !port->device->guid)
        return vbi_fail(
            VB_ENOTSUP, "unsupported",
            "%s:%u cannot ask for a path: that takes InfiniBand, and a card with a GUID",
            port->device->name, port->number);
    query->ends = (struct vbi_path_ends){.traffic_class = -1, .pkey = pkey};
    memcpy(query->ends.source, port->gids->raw, sizeof query->ends.source);
    memcpy(query->ends.destination, gid, sizeof query->ends.destination);

    snprintf(query->port, sizeof query->port, "%s:%u", port->device->name, port->number);
    return 0;
}

void vbi_class_query_init(const vb_address *address, int traffic_class,
                          struct vbi_path_query *query)
{
    query->ends = (struct vbi_path_ends){.scope = vbi_sockaddr_scope(address->sockaddr),
                                         .traffic_class = (int16_t)traffic_class};
    vbi_ip_from_sockaddr(address->sockaddr, query->ends.source);
    vbi_ip_from_sockaddr(address->sockaddr, query->ends.destination);
    snprintf(query->port, sizeof query->port, "%s:%u", address->port->device->name,
             address->port->number);
}

int vbi_path_ask(const struct vbi_path_query *query, int timeout_ms, struct vbi_path_record *record)
{
    struct slot slot = {.ends = query->ends, .generation = current_generation};
    int rc = ask(&slot, timeout_ms);
    if (rc < 0 && !slot.ends.pkey)
        return rc;
    if (rc < 0)
        return vbi_fail(rc, vb_error_id(), "no path record from %s to %s in partition %#x: %s",
                        query->port, VBI_GID_TEXT(slot.ends.destination), slot.ends.pkey,
                        vb_error());
    if (pthread_mutex_trylock(&cache_lock) == 0) {
        *slot_of(&slot.ends) = slot;
        pthread_mutex_unlock(&cache_lock);
    }
    *record = slot.record;
    return 0;
}
