#include "discover/pair_order.h"

#include "discover/snapshot.h"

enum {
    PAIRS_MAX = 128,
    FAR_AWAY = 255 /* the largest NUMA distance */
};

enum naming {
    ADDRESS_IS_DIALLED,
    PORT_IS_DIALLED,
    NOT_DIALLED
};

/* What is known of all the pairs together. */
struct survey {
    uint32_t fastest_mbps;
    uint8_t own_reach[VBI_PROFILE_PORTS], their_reach[VBI_PROFILE_PORTS]; /* the best of each */
    char distances[1024]; /* from the caller's NUMA node to each */
};

const union vbi_sockaddr *vbi_find_dialled(const struct vbi_pair_wishes *wishes,
                                           const struct vbi_profile_address *address)
{
    for (unsigned i = 0; i < wishes->dialled_count; i++)
        if (!memcmp(VBI_IP(&wishes->dialled[i].any), address->ip, sizeof address->ip))
            return &wishes->dialled[i];
    return NULL;
}

/* On InfiniBand an address only names its port, which can be reached without it. */
static enum naming naming_of(const struct vbi_pair_wishes *wishes, const struct vbi_profile *peer,
                             const struct vbi_pair *pair)
{
    if (pair->their_address && vbi_find_dialled(wishes, pair->their_address))
        return ADDRESS_IS_DIALLED;
    for (unsigned i = 0; i < peer->address_count; i++)
        if (peer->addresses[i].port == pair->theirs - peer->ports &&
            vbi_find_dialled(wishes, &peer->addresses[i]))
            return pair->their_address ? PORT_IS_DIALLED : ADDRESS_IS_DIALLED;
    return NOT_DIALLED;
}

static bool is_unconfigured(const struct vbi_pair *pair)
{
    return (pair->address && pair->address->is_standby) ||
           (pair->port->link != VB_LINK_IB && vbi_ip_is_link_local(pair->their_address->ip));
}

static void take_survey(const struct vbi_pair_wishes *wishes, const struct vbi_profile *peer,
                        const struct vbi_pairs *pairs, struct survey *survey)
{
    bool spans_nodes = false;
    memset(survey->own_reach, VBI_LINK_LOCAL, sizeof survey->own_reach);
    memset(survey->their_reach, VBI_LINK_LOCAL, sizeof survey->their_reach);
    for (const struct vbi_pair *pair = pairs->at; pair < pairs->at + pairs->count; pair++) {
        uint8_t *own = &survey->own_reach[pair->own_index];
        uint8_t *theirs = &survey->their_reach[pair->theirs - peer->ports];
        spans_nodes |= pair->port->device->numa_node != pairs->at->port->device->numa_node;
        if (!pair->theirs->is_active)
            continue;
        if (!is_unconfigured(pair))
            survey->fastest_mbps = VBI_MAX(survey->fastest_mbps, pair->speed_mbps);
        *own = VBI_MIN(*own, pair->reach);
        *theirs = VBI_MIN(*theirs, pair->reach);
    }
    if (spans_nodes)
        vbi_read_line(survey->distances, sizeof survey->distances,
                      "/sys/devices/system/node/node%d/distance", wishes->locality.numa_node);
}

static int numa_distance(const struct survey *survey, int from, int to)
{
    const char *at = survey->distances;
    long distance = 0;
    for (int node = 0; node <= to; node++)
        distance = strtol(at, (char **)&at, 10);
    return to == from ? 0 : distance ? (int)distance : FAR_AWAY;
}

static int common_bits(const uint8_t a[16], const uint8_t b[16])
{
    for (int i = 0; i < 16; i++)
        if (a[i] != b[i])
            return 8 * i + __builtin_clz((unsigned)(a[i] ^ b[i]) << 24);
    return 128;
}

/* Hosts are mostly cabled and named alike, and the subnets of one rail are numbered together. */
static int rail_likeness(const struct vbi_pair *pair)
{
    const struct vbi_profile_address *theirs = pair->their_address;
    int bits =
        pair->reach == VBI_ROUTED ? common_bits(VBI_IP(pair->address->sockaddr), theirs->ip) : 0;
    return 4 * bits + 2 * (pair->theirs->label == vbi_port_label(pair->port)) +
           (theirs && theirs->interface && theirs->interface == vbi_label(pair->gid->interface));
}

static enum vbi_tier tier_of(const struct survey *survey, const struct vbi_pair *pair,
                             enum naming naming, bool is_typed)
{
    bool is_standby = pair->address && pair->address->is_standby;
    if (!pair->theirs->is_active)
        return VBI_PEER_IS_DOWN;
    if (is_typed && naming == ADDRESS_IS_DIALLED && !is_standby)
        return VBI_TYPED;
    if (is_unconfigured(pair))
        return VBI_UNCONFIGURED;
    bool is_slow = pair->speed_mbps && pair->speed_mbps <= survey->fastest_mbps / VBI_SLOW_SHARE;
    return is_slow ? VBI_SLOW : VBI_USUAL;
}

/* Returns whether the pair is worth a try. */
static bool set_keys(const struct vbi_pair_wishes *wishes, const struct vbi_profile *peer,
                     const struct survey *survey, struct vbi_pair *pair)
{
    enum naming naming = naming_of(wishes, peer, pair);
    unsigned best = VBI_MIN(survey->own_reach[pair->own_index],
                            survey->their_reach[pair->theirs - peer->ports]);
    int32_t *keys = pair->keys;
    keys[VBI_KEY_TIER] = pair->tier = tier_of(survey, pair, naming, wishes->is_typed);
    keys[VBI_KEY_NAMED] = naming;
    /* One of its ports has a neighbour among the other host's, so this pair crosses rails. */
    keys[VBI_KEY_CROSSED] = best <= VBI_ON_LINK && pair->reach > VBI_ON_LINK;
    keys[VBI_KEY_SPEED] = -(int32_t)VBI_MIN(pair->speed_mbps, INT32_MAX);
    keys[VBI_KEY_MTU] =
        -(int32_t)VBI_MIN(pair->port->mtu, peer->is_made_up ? UINT16_MAX : pair->theirs->name.mtu);
    keys[VBI_KEY_NUMA] =
        numa_distance(survey, wishes->locality.numa_node, pair->port->device->numa_node);
    keys[VBI_KEY_SPREAD] = pair->own_index;
    keys[VBI_KEY_REACH] = pair->reach;
    keys[VBI_KEY_PARTITION] = pair->address ? 0 : -(pair->pkey >> 15) - (pair->their_pkey >> 15);
    keys[VBI_KEY_RAIL] = -rail_likeness(pair);
    /* Where a port has a route to the peer, the routing table has said which ports belong to it. */
    return pair->reach != VBI_LINK_LOCAL || best > VBI_ROUTED || naming == ADDRESS_IS_DIALLED;
}

static int compare_keys(const struct vbi_pair *a, const struct vbi_pair *b, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        if (a->keys[i] != b->keys[i])
            return a->keys[i] < b->keys[i] ? -1 : 1;
    return 0;
}

static int compare(const void *a, const void *b)
{
    return compare_keys(a, b, VBI_PAIR_KEYS);
}

/* Among local ports that are equally good, each rank of the host starts at another. */
static void spread(struct vbi_pairs *pairs, unsigned local_rank)
{
    struct vbi_pair *end = pairs->at + pairs->count;
    for (struct vbi_pair *first = pairs->at, *next; first < end; first = next) {
        int32_t ports = 0;
        for (next = first; next < end && !compare_keys(first, next, VBI_KEY_SPREAD); next++) {
            ports += next == first || next->port != next[-1].port;
            next->keys[VBI_KEY_SPREAD] = ports - 1;
        }
        for (struct vbi_pair *pair = first; pair < next; pair++)
            if (pair->keys[VBI_KEY_SPREAD] < (int32_t)(local_rank % VBI_MAX(ports, 1)))
                pair->keys[VBI_KEY_SPREAD] += ports;
    }
}

/* Each port keeps its share of the places, so that it can still become a rail. */
static void trim(struct vbi_pairs *pairs, unsigned port_count)
{
    unsigned kept = 0, of_port[VBI_PROFILE_PORTS] = {0};
    for (unsigned i = 0; i < pairs->count; i++)
        if (of_port[pairs->at[i].own_index]++ < PAIRS_MAX / port_count)
            pairs->at[kept++] = pairs->at[i];
    pairs->count = kept;
}

void vbi_pairs_order(const struct vbi_pair_wishes *wishes, const struct vbi_profile *peer,
                     struct vbi_pairs *pairs)
{
    struct survey survey = {0};
    if (!pairs->count)
        return;
    take_survey(wishes, peer, pairs, &survey);
    unsigned kept = 0;
    for (unsigned i = 0; i < pairs->count; i++) {
        pairs->at[i].keys[VBI_KEY_SEQUENCE] = (int32_t)i;
        if (set_keys(wishes, peer, &survey, &pairs->at[i]))
            pairs->at[kept++] = pairs->at[i];
    }
    pairs->count = kept;
    qsort(pairs->at, pairs->count, sizeof *pairs->at, compare);
    spread(pairs, wishes->locality.local_rank);
    qsort(pairs->at, pairs->count, sizeof *pairs->at, compare);
    if (pairs->count > PAIRS_MAX)
        trim(pairs, wishes->own.count);
}
