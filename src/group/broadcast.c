/*
 * Broadcast. Short messages take the tree of rooted.c.
 *
 * Long ones pass down a binary tree of hosts in segments, so that no link carries them more than
 * twice, however many ranks there are. On each host one rank takes them in and hands them to the
 * others. A tree would gain nothing there, since every copy crosses the same bus.
 */
#include "group/algorithms.h"
#include "group/survey.h"

enum {
    FLAT_RANKS_MAX = 8,
    NARROW_RADIX = 4, /* few partners, whose state stays in the cache as the root changes */
    TREE_BROADCAST_MAX = 32 * 1024,
    SEGMENT_BYTES = 512 * 1024,
    SEGMENTS_AHEAD = 4,
};

struct pipeline {
    const struct vbi_placement *placement;
    int root;
    int place; /* of this rank's host in the tree; the root's is 0 */
};

struct broadcast {
    uint8_t *buf;
    size_t len;
    int root;
};

/* The rank that takes the message in for the host at @place in the tree. */
static int leader_at(const struct pipeline *pipeline, int place)
{
    const struct vbi_placement *placement = pipeline->placement;
    int host = (placement->at[pipeline->root].host + place) % placement->host_count;
    return place ? placement->by_host[placement->hosts[host].first] : pipeline->root;
}

static void pass_on(struct vbi_coll *coll, const struct pipeline *pipeline, const uint8_t *bytes,
                    size_t len)
{
    const struct vbi_placement *placement = pipeline->placement;
    for (int child = 2 * pipeline->place + 1;
         child <= 2 * pipeline->place + 2 && child < placement->host_count; child++)
        vbi_coll_send(coll, leader_at(pipeline, child), bytes, len);
    struct vbi_team host = vbi_team_of_host(placement, coll->rank);
    for (int step = 1; step < host.size; step++)
        vbi_coll_send(coll, vbi_team_rank(&host, (host.own + step) % host.size), bytes, len);
}

static void broadcast_by_pipeline(struct vbi_coll *coll, const void *arguments)
{
    const struct broadcast *call = arguments;
    uint8_t *buf = call->buf;
    size_t len = call->len;
    int root = call->root;
    const struct vbi_placement *placement = coll->group->placement;
    int hosts = placement->host_count;
    int place = (placement->at[coll->rank].host - placement->at[root].host + hosts) % hosts;
    const struct pipeline pipeline = {placement, root, place};
    bool leads = leader_at(&pipeline, place) == coll->rank;
    int source = leader_at(&pipeline, leads ? (place - 1) / 2 : place);
    size_t segment = hosts > 1 ? SEGMENT_BYTES : len;
    size_t asked = coll->rank == root ? len : 0, at = 0;
    for (unsigned open = 0; at < len; at += segment) {
        for (; asked < len && open < SEGMENTS_AHEAD; asked += segment, open++)
            vbi_coll_recv(coll, source, buf + asked, VBI_MIN(segment, len - asked));
        open -= open > 0;
        if (!vbi_coll_await_receives(coll, open))
            return;
        if (leads)
            pass_on(coll, &pipeline, buf + at, VBI_MIN(segment, len - at));
    }
}

void vbi_broadcast(struct vbi_coll *coll, uint8_t *buf, size_t len, int root)
{
    if (len <= TREE_BROADCAST_MAX) {
        vbi_broadcast_by_tree(coll, buf, len, root,
                              coll->size <= FLAT_RANKS_MAX ? FLAT_RANKS_MAX : NARROW_RADIX);
        return;
    }
    const struct broadcast call = {buf, len, root};
    vbi_coll_with_placement(coll, broadcast_by_pipeline, &call, sizeof call);
}
