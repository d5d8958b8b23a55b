/*
 * Broadcast: among the hosts' leaders, and then within each host.
 *
 * A short message takes the k-nomial tree of rooted.c. A long one is cut into segments, which take
 * two binary trees in turn (Sanders, Speck and Traeff). A host that passes segments on in one tree
 * is a leaf of the other, so each port sends the message once and receives it once. Among a few
 * hosts, long segments take a chain.
 *
 *   even segments:   0 - 1 - 2 - 4, 5        odd segments:   0 - 6 - 5 - 3, 2
 *                        `-- 3 - 6                               `-- 4 - 1
 */
#include "group/algorithms.h"
#include "group/costs.h"
#include "group/survey.h"

enum {
    FLAT_RANKS_MAX = 8,
    NARROW_RADIX = 4, /* few partners, whose state stays in the cache as the root changes */
    LOCAL_TREE_MAX = 32 * 1024, /* a longer message is copied by its receivers, side by side */
    UNSURVEYED_MAX = 32 * 1024, /* a longer message waits for its receivers in any case */
    SEGMENT_MIN = 2 * 1024,
    RENDEZVOUS_SEGMENT_MIN = 256 * 1024, /* a shorter one leaves the port idle too often */
    SEGMENT_MAX = 4 << 20,
    TWO_TREES_MIN = 8, /* hosts, for long segments */
    STEPS_PER_HOP = 8,
    STEPS_AHEAD = VBI_TRANSFERS_MAX / 2, /* whose receives are open */
    CHUNK_BYTES = 256 * 1024, /* what a leader hands to the ranks of its host at a time */
    SLICE_MIN = 256 * 1024,   /* of the message, for each leader of a host */
};

struct broadcast {
    uint8_t *buf;
    size_t len;
    int root;
};

/* The @root has the bytes already. */
static void send_to_others(struct vbi_coll *coll, const struct vbi_team *host, int root,
                           const uint8_t *bytes, size_t len)
{
    for (int step = 1; step < host->size; step++) {
        int rank = vbi_team_rank(host, (host->own + step) % host->size);
        if (rank != root)
            vbi_coll_send(coll, rank, bytes, len);
    }
}

static int radix_for_few_messages(int size)
{
    return size <= FLAT_RANKS_MAX ? FLAT_RANKS_MAX : NARROW_RADIX;
}

void vbi_broadcast_in_host(struct vbi_coll *coll, uint8_t *buf, size_t len, int leader)
{
    const struct vbi_placement *placement = coll->group->placement;
    struct vbi_team host = vbi_team_of_host(placement, coll->rank);
    if (len <= LOCAL_TREE_MAX) {
        int radix = placement->is_oversubscribed ? radix_for_few_messages(host.size)
                                                 : vbi_best_radix(&host, len);
        vbi_broadcast_by_tree(coll, &host, buf, len, leader, radix);
    } else if (host.own == leader) {
        send_to_others(coll, &host, coll->rank, buf, len);
    } else {
        vbi_coll_recv(coll, vbi_team_rank(&host, leader), buf, len);
    }
}

/* One rank's place in a binary tree. */
struct node {
    int depth;
    int parent; /* -1 at the root */
    int child_count, children[2];
};

/*
 * In mirrored trees, the leaves two thirds along would send to their own parents in the other tree.
 * On several rails that halts a pair's flow, since a window's bind completes only after the reads
 * before it. So in the second tree two pairs of leaves trade places.
 */
static int trade_leaves(int size, int number)
{
    int first = 2 * size / 3 - 1;
    bool trades = size >= TWO_TREES_MIN && number >= first && number < first + 4;
    return trades ? first + ((number - first) ^ 2) : number;
}

/* The members after the root are numbered from 1 as in a heap, in the second tree backwards. */
static int rank_of_node(const struct vbi_team *team, int root, int tree, int number)
{
    int after_root = tree ? team->size - trade_leaves(team->size, number) : number;
    return vbi_team_rank(team, (root + after_root) % team->size);
}

static struct node plan_node(const struct vbi_team *team, int root, int tree)
{
    int size = team->size;
    int number = tree ? trade_leaves(size, (root - team->own + size) % size)
                      : (team->own - root + size) % size;
    struct node node = {.depth = vbi_rounds(number + 1, 2),
                        .parent = number ? rank_of_node(team, root, tree, number / 2) : -1};
    for (int child = VBI_MAX(2 * number, 1); child <= 2 * number + 1 && child < size; child++)
        node.children[node.child_count++] = rank_of_node(team, root, tree, child);
    return node;
}

static struct node plan_chain_node(const struct vbi_team *team, int root)
{
    int number = (team->own - root + team->size) % team->size;
    return (struct node){.parent = number ? rank_of_node(team, root, 0, number - 1) : -1,
                         .child_count = number + 1 < team->size,
                         .children = {rank_of_node(team, root, 0, number + 1)}};
}

/* Each level delays the end by a latency and two segments, and each segment costs two overheads. */
static uint64_t pipeline_ns(const struct vbi_team *team, size_t len, size_t segment)
{
    const struct vbi_costs *costs = team->costs;
    uint64_t segment_ns = vbi_wire_ns(costs, segment);
    return (len + segment - 1) / segment * (segment_ns + 2 * (uint64_t)costs->overhead_ns) +
           vbi_rounds(team->size, 2) * (costs->latency_ns + 2 * segment_ns);
}

static size_t choose_segment(const struct vbi_team *team, size_t len)
{
    size_t best = SEGMENT_MIN;
    for (size_t segment = 2 * best; segment <= VBI_MIN(len, SEGMENT_MAX); segment *= 2) {
        bool suits = segment <= VBI_ONE_MESSAGE_MAX || segment >= RENDEZVOUS_SEGMENT_MIN;
        if (suits && pipeline_ns(team, len, segment) < pipeline_ns(team, len, best))
            best = segment;
    }
    return best;
}

/*
 * A node takes segment s in step s + depth * STEPS_PER_HOP. That is more steps than a hop lasts, so
 * a segment that has far to come in one tree never holds up one that is due in the other.
 */
struct pipeline {
    struct vbi_coll *coll;
    uint8_t *buf;
    size_t len, segment;
    struct node nodes[2];
    size_t next_to_ask; /* a step */
    unsigned open;      /* receives */
};

static const struct node *node_at(const struct pipeline *pipeline, size_t step)
{
    return &pipeline->nodes[step % 2];
}

/* Empty if none is due. */
static struct iovec segment_at(const struct pipeline *pipeline, size_t step)
{
    size_t delay = STEPS_PER_HOP * (size_t)node_at(pipeline, step)->depth;
    size_t at = (step - delay) * pipeline->segment;
    if (step < delay || at >= pipeline->len)
        return (struct iovec){0};
    return (struct iovec){pipeline->buf + at, VBI_MIN(pipeline->segment, pipeline->len - at)};
}

/* False if the call has failed. */
static bool take_step(struct pipeline *pipeline, size_t step)
{
    const struct node *node = node_at(pipeline, step);
    for (; node->parent >= 0 && pipeline->next_to_ask < step + STEPS_AHEAD;
         pipeline->next_to_ask++) {
        struct iovec asked = segment_at(pipeline, pipeline->next_to_ask);
        if (!asked.iov_len)
            continue;
        vbi_coll_recv(pipeline->coll, node_at(pipeline, pipeline->next_to_ask)->parent,
                      asked.iov_base, asked.iov_len);
        pipeline->open++;
    }
    struct iovec due = segment_at(pipeline, step);
    if (!due.iov_len)
        return true;
    if (node->parent >= 0 && !vbi_coll_await_receives(pipeline->coll, --pipeline->open))
        return false;
    for (int i = 0; i < node->child_count; i++)
        vbi_coll_send(pipeline->coll, node->children[i], due.iov_base, due.iov_len);
    return true;
}

/* If it @is_for_host, each chunk also goes to the other ranks of this host, as soon as it is here.
 */
static void lead_pipeline(struct vbi_coll *coll, const struct broadcast *call,
                          const struct vbi_team *across, bool is_for_host)
{
    int root = across->placement->at[call->root].host;
    struct vbi_team host = vbi_team_of_host(across->placement, coll->rank);
    struct pipeline pipeline = {coll, call->buf, call->len,
                                .segment = choose_segment(across, call->len)};
    bool is_chain = across->size < TWO_TREES_MIN && pipeline.segment >= RENDEZVOUS_SEGMENT_MIN;
    for (int tree = 0; tree < 2; tree++)
        pipeline.nodes[tree] =
            is_chain ? plan_chain_node(across, root) : plan_node(across, root, tree);
    size_t delay =
        STEPS_PER_HOP * (size_t)VBI_MAX(pipeline.nodes[0].depth, pipeline.nodes[1].depth);
    for (size_t at = 0, step = 0; at < call->len; at += CHUNK_BYTES) {
        size_t len = VBI_MIN(CHUNK_BYTES, call->len - at);
        for (; step <= delay + (at + len - 1) / pipeline.segment; step++)
            if (!take_step(&pipeline, step))
                return;
        if (is_for_host)
            send_to_others(coll, &host, call->root, call->buf + at, len);
    }
}

static void broadcast_by_pipeline(struct vbi_coll *coll, const struct broadcast *call,
                                  const struct vbi_team *across)
{
    int leader = vbi_team_rank(across, across->own);
    if (coll->rank == leader)
        lead_pipeline(coll, call, across, true);
    for (size_t at = 0; coll->rank != leader && at < call->len; at += CHUNK_BYTES)
        vbi_coll_recv(coll, leader, call->buf + at, VBI_MIN(CHUNK_BYTES, call->len - at));
}

static struct broadcast slice_of(const struct broadcast *call, int leader, int leaders)
{
    size_t at = call->len * leader / leaders;
    return (struct broadcast){call->buf + at, call->len * (leader + 1) / leaders - at, call->root};
}

static void deal_slices(struct vbi_coll *coll, const struct broadcast *call,
                        const struct vbi_team *host, int leaders)
{
    for (int leader = 0; leader < leaders; leader++) {
        struct broadcast slice = slice_of(call, leader, leaders);
        if (coll->rank == call->root && leader != host->own)
            vbi_coll_send(coll, vbi_team_rank(host, leader), slice.buf, slice.len);
        else if (coll->rank != call->root && leader == host->own)
            vbi_coll_recv(coll, call->root, slice.buf, slice.len);
    }
    vbi_coll_await_receives(coll, 0);
}

/* Every rank of the host but the root gets each slice from its leader. */
static void share_slices(struct vbi_coll *coll, const struct broadcast *call,
                         const struct vbi_team *host, int leaders)
{
    for (int leader = 0; leader < leaders && coll->rank != call->root; leader++) {
        struct broadcast slice = slice_of(call, leader, leaders);
        if (leader != host->own)
            vbi_coll_recv(coll, vbi_team_rank(host, leader), slice.buf, slice.len);
    }
    if (host->own < leaders) {
        struct broadcast slice = slice_of(call, host->own, leaders);
        send_to_others(coll, host, call->root, slice.buf, slice.len);
    }
}

/* Where one rank cannot fill its host's ports, the first @leaders each carry a slice. */
static void broadcast_by_slices(struct vbi_coll *coll, const struct broadcast *call, int leaders)
{
    const struct vbi_placement *placement = coll->group->placement;
    struct vbi_team host = vbi_team_of_host(placement, coll->rank);
    struct vbi_team across = vbi_team_across_hosts(placement, coll->rank, host.own);
    if (across.own == placement->at[call->root].host)
        deal_slices(coll, call, &host, leaders);
    if (host.own < leaders) {
        struct broadcast slice = slice_of(call, host.own, leaders);
        lead_pipeline(coll, &slice, &across, false);
    }
    share_slices(coll, call, &host, leaders);
}

static void broadcast(struct vbi_coll *coll, const void *arguments)
{
    const struct broadcast *call = arguments;
    const struct vbi_placement *placement = coll->group->placement;
    if (!placement) {
        struct vbi_team all = vbi_team_by_rank(coll);
        vbi_broadcast_by_tree(coll, &all, call->buf, call->len, call->root,
                              radix_for_few_messages(all.size));
        return;
    }
    const struct vbi_place *root = &placement->at[call->root];
    if (placement->host_count == 1) {
        vbi_broadcast_in_host(coll, call->buf, call->len, root->index);
        return;
    }
    int leaders = (int)VBI_MIN(call->len / SLICE_MIN, (size_t)placement->leaders);
    if (leaders > 1) {
        broadcast_by_slices(coll, call, leaders);
        return;
    }
    /* Each leader has the root's index on its host, so the root is one. */
    struct vbi_team across = vbi_team_across_hosts(placement, coll->rank, root->index);
    int radix = vbi_best_radix(&across, call->len);
    if (call->len > CHUNK_BYTES ||
        (call->len > SEGMENT_MIN &&
         pipeline_ns(&across, call->len, choose_segment(&across, call->len)) <
             vbi_rounds_ns(&across, radix, call->len))) {
        broadcast_by_pipeline(coll, call, &across);
        return;
    }
    int leader = vbi_team_rank(&across, across.own);
    if (coll->rank == leader)
        vbi_broadcast_by_tree(coll, &across, call->buf, call->len, root->host, radix);
    vbi_broadcast_in_host(coll, call->buf, call->len, placement->at[leader].index);
}

void vbi_broadcast(struct vbi_coll *coll, uint8_t *buf, size_t len, int root)
{
    const struct broadcast call = {buf, len, root};
    if (coll->size > 2 && len <= UNSURVEYED_MAX)
        vbi_coll_without_survey(coll, broadcast, &call, sizeof call);
    else if (coll->size > 2)
        vbi_coll_with_placement(coll, broadcast, &call, sizeof call);
    else if (coll->rank != root)
        vbi_coll_recv(coll, root, buf, len);
    else if (coll->size == 2)
        vbi_coll_send(coll, !root, buf, len);
}
