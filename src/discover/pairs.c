#include "discover/pairs.h"

#include "base/error.h"
#include "discover/pair_order.h"
#include "discover/routing.h"

#include <endian.h>
#include <sched.h>

enum {
    PARTITIONS_MAX = 4, /* that are tried between two ports without IP addresses */
    FULL_MEMBER = 0x8000
};

/* Why a port has no pair. A later one says more. */
enum obstacle {
    NO_SUCH_PORT,
    NO_ADDRESS,
    NO_ROUTE,
    NO_PARTITION
};

struct chooser {
    const struct vbi_pair_wishes *wishes;
    const struct vbi_profile *peer;
    struct vbi_pairs *pairs;
    struct vbi_routing routing;
    enum obstacle obstacle;
    bool is_out_of_memory;
};

static bool obstruct(struct chooser *self, enum obstacle obstacle)
{
    self->obstacle = VBI_MAX(self->obstacle, obstacle);
    return false;
}

static void add(struct chooser *self, const struct vbi_pair *pair)
{
    struct vbi_pairs *pairs = self->pairs;
    if (pairs->count == pairs->capacity) {
        struct vbi_pair *more = reallocarray(pairs->at, 2 * pairs->capacity + 8, sizeof *more);
        self->is_out_of_memory |= !more;
        if (!more)
            return;
        pairs->at = more;
        pairs->capacity = 2 * pairs->capacity + 8;
    }
    pairs->at[pairs->count++] = *pair;
}

static bool is_own_port(const struct vbi_pair *pair)
{
    return pair->port->guid == pair->theirs->name.guid;
}

/* Two limited members of a partition cannot talk. */
static bool join_partition(struct chooser *self, struct vbi_pair *pair, uint16_t ours,
                           uint16_t theirs)
{
    pair->pkey = ours;
    pair->their_pkey = self->peer->is_made_up ? ours | FULL_MEMBER : theirs;
    return (vbi_same_partition(ours, pair->their_pkey) &&
            (ours | pair->their_pkey) & FULL_MEMBER) ||
           obstruct(self, NO_PARTITION);
}

/* Both ends need a GID of one type, and ours decides which interface sends. */
static const vb_gid *roce_gid(const vb_port *port, const uint8_t raw[16], const char *interface,
                              const struct vbi_profile_address *theirs)
{
    const vb_gid *best = NULL;
    VBI_WALK (gid, port->gids) {
        if (theirs->gid_types & 1u << gid->type && !memcmp(gid->raw, raw, sizeof gid->raw) &&
            gid->interface == interface && (!best || gid->type > best->type))
            best = gid;
    }
    return best;
}

/* A dialled link-local address is on the link of its scope, and on no other. */
static bool is_in_scope(const struct chooser *self, const vb_port *port, const char *interface,
                        const struct vbi_profile_address *theirs)
{
    const union vbi_sockaddr *dialled = vbi_find_dialled(self->wishes, theirs);
    uint32_t scope = dialled ? vbi_sockaddr_scope(&dialled->any) : 0;
    return !scope || scope == vbi_interface_index(port, interface);
}

/* For a neighbour that is this host itself, the routing table may answer with lo. */
static enum vbi_next_hop next_hop(struct chooser *self, const vb_address *ours,
                                  const uint8_t ip[16])
{
    union vbi_sockaddr address;
    vbi_ip_to_sockaddr(ip, 0, &address);
    if (vb_host_find_address(self->wishes->host, &address.any, NULL) &&
        vbi_address_has_in_subnet(ours, ip))
        return VBI_HOP_ON_LINK;
    return vbi_routing_ask(&self->routing, ours, ip);
}

/* An address that both hosts have, as on private links, leads to this one and not to the peer. */
static bool leads_back(const struct chooser *self, const struct vbi_pair *pair)
{
    union vbi_sockaddr address;
    const vb_address *own = NULL;
    bool is_own = false;
    vbi_ip_to_sockaddr(pair->their_address->ip, 0, &address);
    while (!self->peer->is_made_up &&
           (own = vb_host_find_address(self->wishes->host, &address.any, own))) {
        if (own->port->guid == pair->theirs->name.guid)
            return false;
        is_own = true;
    }
    return is_own;
}

/* An IP router carries neither InfiniBand nor RoCE v1. */
static bool find_reach(struct chooser *self, struct vbi_pair *pair)
{
    const vb_address *ours = pair->address;
    const uint8_t *ip = pair->their_address->ip;
    bool is_same = !memcmp(VBI_IP(ours->sockaddr), ip, 16);
    if (vbi_ip_is_link_local(ip)) {
        pair->reach = is_same && is_own_port(pair) ? VBI_OWN_PORT : VBI_LINK_LOCAL;
        return is_in_scope(self, pair->port, ours->interface, pair->their_address);
    }
    if (vbi_address_toward(pair->port, VBI_IP(ours->sockaddr), ip) != ours ||
        leads_back(self, pair))
        return false;
    enum vbi_next_hop hop = next_hop(self, ours, ip);
    /* An interface with several addresses reaches a neighbour best from that neighbour's subnet. */
    pair->reach = is_same                                                         ? VBI_OWN_PORT
                  : hop == VBI_HOP_ON_LINK && vbi_address_has_in_subnet(ours, ip) ? VBI_ON_LINK
                                                                                  : VBI_ROUTED;
    bool is_routable = pair->port->link == VB_LINK_IWARP || pair->gid->type == VB_GID_ROCE_V2;
    return hop == VBI_HOP_ON_LINK || (hop && is_routable) || obstruct(self, NO_ROUTE);
}

static void pair_addresses(struct chooser *self, struct vbi_pair pair, const vb_address *ours,
                           const struct vbi_profile_address *theirs)
{
    const uint8_t *ip = VBI_IP(ours->sockaddr);
    if (!(theirs->flags & VBI_IS_IP) || vbi_ip_is_v4(ip) != vbi_ip_is_v4(theirs->ip) ||
        vbi_ip_is_link_local(ip) != vbi_ip_is_link_local(theirs->ip) ||
        !vbi_own_address_is_usable(&self->wishes->own, ours))
        return;
    pair.address = ours;
    pair.their_address = theirs;
    pair.gid = pair.port->link == VB_LINK_ROCE ? roce_gid(pair.port, ip, ours->interface, theirs)
                                               : ours->gid;
    if (pair.gid && find_reach(self, &pair) &&
        (pair.port->link != VB_LINK_IB || join_partition(self, &pair, ours->pkey, theirs->pkey)))
        add(self, &pair);
}

/* RoCE ports with no IP address still have GIDs made from their MAC addresses. */
static void pair_default_gids(struct chooser *self, struct vbi_pair pair,
                              const struct vbi_profile_address *theirs)
{
    pair.their_address = theirs;
    VBI_WALK (gid, pair.port->gids) {
        pair.gid = gid;
        pair.reach = memcmp(gid->raw, theirs->ip, 16) ? VBI_LINK_LOCAL : VBI_OWN_PORT;
        if (vbi_ip_is_link_local(gid->raw) && vbi_ip_is_link_local(theirs->ip) &&
            gid == roce_gid(pair.port, gid->raw, gid->interface, theirs) &&
            is_in_scope(self, pair.port, gid->interface, theirs))
            add(self, &pair);
    }
}

static bool is_of_port(const struct chooser *self, const struct vbi_profile_address *address,
                       const struct vbi_pair *pair)
{
    return address->port == pair->theirs - self->peer->ports;
}

static bool seems_elsewhere(const struct chooser *self, const struct vbi_pair *pair)
{
    bool has_address = false;
    for (unsigned i = 0; i < self->peer->address_count; i++)
        has_address |= is_of_port(self, &self->peer->addresses[i], pair) &&
                       !vbi_ip_is_link_local(self->peer->addresses[i].ip);
    const vb_address *ours = pair->port->addresses;
    return (has_address && ours && !vbi_ip_is_link_local(VBI_IP(ours->sockaddr))) ||
           (!self->peer->is_made_up && memcmp(pair->gid->raw, pair->theirs->name.gid, 8) != 0);
}

/* To select only some of a port's interfaces is to select their partitions. */
static bool may_use_partition(const struct vbi_own_ports *own, const vb_port *port, uint16_t pkey)
{
    bool is_narrowed = false;
    VBI_WALK (address, port->addresses) {
        bool is_usable = vbi_own_address_is_usable(own, address);
        if (is_usable && vbi_same_partition(address->pkey, pkey))
            return true;
        is_narrowed |= !is_usable;
    }
    return own->settings->pkey ? vbi_same_partition(pkey, own->settings->pkey) : !is_narrowed;
}

/* First the partitions in which both ends are full members, each in the order of our table. */
static void pair_partitions(struct chooser *self, struct vbi_pair pair)
{
    unsigned end = self->pairs->count + PARTITIONS_MAX;
    pair.gid = pair.port->gids;
    pair.reach = is_own_port(&pair)             ? VBI_OWN_PORT
                 : seems_elsewhere(self, &pair) ? VBI_OTHER_SUBNET
                                                : VBI_BY_GID;
    obstruct(self, NO_PARTITION);
    for (int are_full = 1; are_full >= 0; are_full--)
        VBI_WALK (entry, pair.port->pkeys) {
            if (self->pairs->count < end && entry == vbi_find_pkey(pair.port, entry->value) &&
                may_use_partition(&self->wishes->own, pair.port, entry->value) &&
                join_partition(self, &pair, entry->value,
                               vbi_profile_find_pkey(self->peer, pair.theirs, entry->value)) &&
                (pair.pkey & pair.their_pkey) >> 15 == are_full)
                add(self, &pair);
        }
}

/* Link-local addresses serve only where the two ports have nothing better, or were dialled. */
static void pair_ports(struct chooser *self, struct vbi_pair pair)
{
    const struct vbi_profile_address *first = self->peer->addresses, *theirs;
    const struct vbi_profile_address *end = first + self->peer->address_count;
    bool is_ib = pair.port->link == VB_LINK_IB;
    unsigned before = self->pairs->count;
    obstruct(self, NO_ADDRESS);
    for (theirs = first; theirs < end; theirs++) {
        VBI_WALK (ours, pair.port->addresses) {
            if (is_of_port(self, theirs, &pair) &&
                (!vbi_ip_is_link_local(theirs->ip) || vbi_find_dialled(self->wishes, theirs)))
                pair_addresses(self, pair, ours, theirs);
        }
    }
    if (is_ib && pair.theirs->link && self->pairs->count == before)
        pair_partitions(self, pair);
    bool has_pair = self->pairs->count > before;
    for (theirs = first; theirs < end && !has_pair; theirs++) {
        if (!is_of_port(self, theirs, &pair) || !vbi_ip_is_link_local(theirs->ip))
            continue;
        unsigned count = self->pairs->count;
        VBI_WALK (ours, pair.port->addresses)
            pair_addresses(self, pair, ours, theirs);
        if (pair.port->link == VB_LINK_ROCE && self->pairs->count == count && pair.theirs->link)
            pair_default_gids(self, pair, theirs);
    }
}

static void explain(const struct chooser *self, const vb_port *port)
{
    static const char *const links[] = {"", "InfiniBand", "RoCE", "iWARP"};
    uint16_t pkey = self->wishes->own.settings->pkey;
    char why[VBI_ERROR_MAX / 4];
    if (self->obstacle == NO_PARTITION && pkey)
        snprintf(why, sizeof why,
                 "it and the peer are not both in partition 0x%04x (VERBENA_PKEY), one of them as "
                 "a full member",
                 pkey);
    else if (self->obstacle == NO_PARTITION)
        snprintf(why, sizeof why,
                 "it shares no partition with the peer in which one of them is a full member; ask "
                 "the fabric's administrator");
    else if (self->obstacle == NO_ROUTE)
        snprintf(why, sizeof why, "the routing table has no route from it to the peer");
    else
        snprintf(why, sizeof why, "the peer offers no %s port with an address to match",
                 links[port->link]);
    self->wishes->pass_over(self->wishes->context, port, why);
}

static void pair_own_port(struct chooser *self, uint8_t index)
{
    const vb_port *port = self->wishes->own.at[index];
    uint64_t peer_guid = self->wishes->peer_guid;
    unsigned before = self->pairs->count;
    self->obstacle = NO_SUCH_PORT;
    for (unsigned i = 0; i < self->peer->port_count; i++) {
        const struct vbi_profile_port *theirs = &self->peer->ports[i];
        uint32_t a = port->speed_mbps, b = theirs->speed_mbps;
        if ((theirs->link == port->link || (self->peer->is_made_up && !theirs->link)) &&
            (!peer_guid || !theirs->name.guid || theirs->name.guid == peer_guid))
            pair_ports(self, (struct vbi_pair){.port = port,
                                               .theirs = theirs,
                                               .own_index = index,
                                               .pkey = port->pkey,
                                               .their_pkey = theirs->name.pkey,
                                               .speed_mbps = a && b ? VBI_MIN(a, b) : a + b});
    }
    if (self->pairs->count == before && !self->is_out_of_memory)
        explain(self, port);
}

int vbi_pairs_choose(const struct vbi_pair_wishes *wishes, const struct vbi_profile *peer,
                     struct vbi_pairs *pairs)
{
    struct chooser self = {.wishes = wishes, .peer = peer, .pairs = pairs};
    *pairs = (struct vbi_pairs){0};
    for (unsigned i = 0; i < wishes->own.count; i++)
        pair_own_port(&self, i);
    vbi_routing_close(&self.routing);
    if (self.is_out_of_memory)
        return vbi_no_memory();
    vbi_pairs_order(wishes, peer, pairs);
    return 0;
}

void vbi_pair_name_ends(const struct vbi_pair *pair, const struct vbi_path_settings *settings,
                        struct vbi_port_name *from, struct vbi_port_name *to)
{
    *from = vbi_name_of_port(pair->port, settings);
    *to = pair->theirs->name;
    from->pkey = pair->pkey;
    to->pkey = pair->their_pkey;
    if (pair->port->link == VB_LINK_ROCE) {
        memcpy(from->gid, pair->gid->raw, sizeof from->gid);
        memcpy(to->gid, pair->their_address->ip, sizeof to->gid);
        from->gid_type = to->gid_type = pair->gid->type;
        from->interface = vbi_label(pair->gid->interface);
        to->interface = pair->their_address->interface;
    } else if (!pair->address && !vbi_gid_guid(to->gid)) { /* A GUID is sought in our subnet. */
        uint64_t guid = htobe64(to->guid);
        memcpy(to->gid, from->gid, 8);
        memcpy(to->gid + 8, &guid, 8);
    }
}

bool vbi_pair_is_doubtful(const vb_host *host, const struct vbi_pair *pair)
{
    return pair->reach > VBI_ON_LINK &&
           (pair->port->link != VB_LINK_IB || vbi_why_no_cm(host, pair->port));
}

struct vbi_locality vbi_locality_here(void)
{
    unsigned node;
    return (struct vbi_locality){getcpu(NULL, &node) == 0 ? (int)node : -1, 0};
}
