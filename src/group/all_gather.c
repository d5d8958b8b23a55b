/*
 * All-gather, and the barrier, which is an all-gather of nothing.
 *
 * Leaders exchange their hosts' pieces by Bruck's algorithm. Each starts with those of its own
 * host. In a round it sends what it has to the leaders 1, 2, ... times that many hosts before it,
 * and so multiplies what it has by the radix. Every piece enters each host once.
 *
 * A piece's position is its rank's place in `by_host`. Positions count on past the last, and wrap.
 */
#include "group/algorithms.h"
#include "group/costs.h"
#include "group/survey.h"

enum {
    WIDE_BROADCAST_MAX = 1024,
    RUNS_OPEN = 16,
    PACKED_BYTES_MAX = 256 * 1024, /* of all pieces; more are not worth copying */
    UNPACKED_PIECE_MIN = 8 * 1024, /* a shorter one is not worth a message of its own */
};

struct all_gather {
    const uint8_t *mine;
    uint8_t *all;
    size_t len;
};

/* The position of the first piece that @member of the @team starts with. */
static int position_of(const struct vbi_team *team, int member)
{
    if (!team->is_across_hosts)
        return member;
    const struct vbi_placement *placement = team->placement;
    return member / team->size * placement->size + placement->hosts[member % team->size].first;
}

/* The pieces from one position up to another. */
struct range {
    int first, end;
};

static bool is_empty(struct range range)
{
    return range.first == range.end;
}

/* What goes to one member in a round, and what comes from another. */
struct swap {
    int to, from;
    struct range leaving, arriving;
};

/* Each member has the pieces of @held members, and this swap is with those @distance away. */
static struct swap plan_swap(const struct vbi_team *team, int held, int distance)
{
    int own = team->own, count = VBI_MIN(held, team->size - distance);
    return (struct swap){
        vbi_team_rank(team, (own - distance + team->size) % team->size),
        vbi_team_rank(team, (own + distance) % team->size),
        {position_of(team, own), position_of(team, own + count)},
        {position_of(team, own + distance), position_of(team, own + distance + count)}};
}

/* @packed has the pieces in order of position, from this member's own on. */
static void exchange_packed(struct vbi_coll *coll, const struct vbi_team *team, uint8_t *packed,
                            size_t len)
{
    /* The same bytes move at any radix. */
    int radix = vbi_best_radix(team, 0);
    for (int held = 1; held < team->size; held *= radix) {
        int end = VBI_MIN(held * radix, team->size);
        for (int distance = held; distance < end; distance += held) {
            struct swap swap = plan_swap(team, held, distance);
            vbi_coll_send(coll, swap.to, packed, (swap.leaving.end - swap.leaving.first) * len);
            vbi_coll_recv(coll, swap.from,
                          packed + (swap.arriving.first - swap.leaving.first) * len,
                          (swap.arriving.end - swap.arriving.first) * len);
        }
        vbi_coll_await_receives(coll, 0);
    }
}

/* The first piece of @range, and those after it that follow it in the result too. */
static struct iovec take_run(const struct vbi_placement *placement, const struct all_gather *call,
                             struct range *range)
{
    int rank = placement->by_host[range->first++ % placement->size], count = 1;
    for (; range->first < range->end &&
           placement->by_host[range->first % placement->size] == rank + count;
         range->first++)
        count++;
    return (struct iovec){call->all + rank * call->len, count * call->len};
}

static void unpack(struct vbi_coll *coll, const struct all_gather *call, const uint8_t *packed,
                   int first)
{
    for (struct range left = {first, first + coll->size}; call->len && !is_empty(left);) {
        struct iovec run = take_run(coll->group->placement, call, &left);
        vbi_coll_copy(coll, run.iov_base, packed, run.iov_len);
        packed += run.iov_len;
    }
}

/* Room for @count pieces. NULL if the call has failed. */
static uint8_t *packing_room(struct vbi_coll *coll, const struct all_gather *call, int count)
{
    return call->len ? vbi_coll_scratch(coll, count * call->len) : call->all;
}

static void all_gather_in_host(struct vbi_coll *coll, const struct all_gather *call)
{
    struct vbi_team host = vbi_team_of_host(coll->group->placement, coll->rank);
    uint8_t *packed = packing_room(coll, call, coll->size);
    if (!packed)
        return;
    vbi_coll_copy(coll, packed, call->mine, call->len);
    exchange_packed(coll, &host, packed, call->len);
    unpack(coll, call, packed, host.own);
}

static void all_gather_packed(struct vbi_coll *coll, const struct all_gather *call)
{
    const struct vbi_placement *placement = coll->group->placement;
    struct vbi_team host = vbi_team_of_host(placement, coll->rank);
    uint8_t *packed = packing_room(coll, call, host.own ? host.size : coll->size);
    if (!packed)
        return;
    vbi_coll_copy(coll, packed + host.own * call->len, call->mine, call->len);
    vbi_gather_in_place(coll, &host, packed, call->len,
                        placement->is_oversubscribed ? VBI_WIDE_RADIX : vbi_best_radix(&host, 0));
    if (host.own == 0) {
        struct vbi_team across = vbi_team_across_hosts(placement, coll->rank, 0);
        exchange_packed(coll, &across, packed, call->len);
        unpack(coll, call, packed, host.base);
    }
    vbi_broadcast_in_host(coll, call->all, coll->size * call->len, 0);
}

/* Pieces that travel as one message, and the index of the rank that carries it for each host. */
struct run {
    struct iovec bytes;
    int leader;
};

/* A host's ranks take turns in giving their pieces to its leaders. */
static struct run take_led_run(const struct vbi_placement *placement, const struct all_gather *call,
                               struct range *range)
{
    int leader = placement->at[placement->by_host[range->first % placement->size]].index %
                 placement->leaders;
    int most = range->end - range->first;
    if (placement->leaders > 1)
        most = 1;
    else if (placement->most_ranks > 1) /* so that the host's other ranks need not wait for all */
        most = (int)VBI_CLAMP((size_t)placement->network.rails * VBI_RAIL_BYTES / call->len, 1,
                              (size_t)most);
    struct range part = {range->first, range->first + most};
    struct run run = {take_run(placement, call, &part), leader};
    range->first = part.first;
    return run;
}

static void receive_run(struct vbi_coll *coll, const struct vbi_team *host, struct run run,
                        int sender)
{
    vbi_coll_recv(coll, run.leader == host->own ? sender : vbi_team_rank(host, run.leader),
                  run.bytes.iov_base, run.bytes.iov_len);
}

static void share_run(struct vbi_coll *coll, const struct vbi_team *host, struct run run)
{
    for (int step = 1; run.leader == host->own && step < host->size; step++)
        vbi_coll_send(coll, vbi_team_rank(host, (host->own + step) % host->size),
                      run.bytes.iov_base, run.bytes.iov_len);
}

/*
 * Every rank of the host receives each arriving run: its leader from the other host, and the rest
 * from that leader. Sends and receives alternate, since either may wait for an earlier one.
 */
static void swap_in_place(struct vbi_coll *coll, const struct all_gather *call,
                          const struct vbi_team *host, struct swap swap)
{
    const struct vbi_placement *placement = host->placement;
    struct range unshared = swap.arriving;
    for (unsigned open = 0; !is_empty(swap.leaving) || !is_empty(unshared);) {
        if (!is_empty(swap.leaving)) {
            struct run run = take_led_run(placement, call, &swap.leaving);
            if (run.leader == host->own)
                vbi_coll_send(coll, swap.to, run.bytes.iov_base, run.bytes.iov_len);
        }
        if (!is_empty(swap.arriving)) {
            receive_run(coll, host, take_led_run(placement, call, &swap.arriving), swap.from);
            open++;
        }
        if (open == RUNS_OPEN || (open && is_empty(swap.leaving) && is_empty(swap.arriving))) {
            if (!vbi_coll_await_receives(coll, --open))
                return;
            share_run(coll, host, take_led_run(placement, call, &unshared));
        }
    }
}

static void gather_at_leaders(struct vbi_coll *coll, const struct all_gather *call,
                              const struct vbi_team *host)
{
    int leaders = host->placement->leaders;
    if (host->own >= leaders)
        vbi_coll_send(coll, vbi_team_rank(host, host->own % leaders), call->mine, call->len);
    for (int member = host->own + leaders; host->own < leaders && member < host->size;
         member += leaders) {
        int rank = vbi_team_rank(host, member);
        vbi_coll_recv(coll, rank, call->all + rank * call->len, call->len);
    }
    vbi_coll_await_all(coll);
}

/* Long pieces go straight to their places. The radix is 2, so a leader has one sender at a time. */
static void all_gather_in_place(struct vbi_coll *coll, const struct all_gather *call)
{
    const struct vbi_placement *placement = coll->group->placement;
    struct vbi_team host = vbi_team_of_host(placement, coll->rank);
    struct vbi_team across = vbi_team_across_hosts(placement, coll->rank, host.own);
    if (host.own < placement->leaders)
        vbi_coll_copy(coll, call->all + coll->rank * call->len, call->mine, call->len);
    gather_at_leaders(coll, call, &host);
    for (struct range own = {host.base, host.base + host.size}; !is_empty(own);) {
        struct run run = take_led_run(placement, call, &own);
        if (run.leader != host.own)
            receive_run(coll, &host, run, -1);
        share_run(coll, &host, run);
    }
    for (int held = 1; held < across.size; held *= 2)
        swap_in_place(coll, call, &host, plan_swap(&across, held, held));
}

/* Each piece goes once round, so every rank copies at once, and each from one other. */
static void all_gather_by_ring(struct vbi_coll *coll, const struct all_gather *call)
{
    int rank = coll->rank, size = coll->size;
    uint8_t *all = call->all;
    size_t len = call->len;
    vbi_coll_copy(coll, all + rank * len, call->mine, len);
    for (int step = 0; step < size - 1; step++) {
        vbi_coll_send(coll, (rank + 1) % size, all + (rank - step + size) % size * len, len);
        vbi_coll_recv(coll, (rank - 1 + size) % size, all + (rank - step - 1 + size) % size * len,
                      len);
        vbi_coll_await_receives(coll, 0);
    }
}

/* The fewest messages, and the fewest turns on a CPU. */
static void all_gather_by_root(struct vbi_coll *coll, const struct all_gather *call)
{
    struct vbi_team all = vbi_team_by_rank(coll);
    size_t all_len = coll->size * call->len;
    vbi_coll_copy(coll, call->all + coll->rank * call->len, call->mine, call->len);
    vbi_gather_in_place(coll, &all, call->all, call->len, VBI_WIDE_RADIX);
    vbi_coll_await_all(coll);
    if (all_len <= WIDE_BROADCAST_MAX || coll->size == 3) /* back over the same connections */
        vbi_broadcast_by_tree(coll, &all, call->all, all_len, 0, VBI_WIDE_RADIX);
    else
        vbi_broadcast_in_host(coll, call->all, all_len, 0);
}

static void all_gather(struct vbi_coll *coll, const void *arguments)
{
    const struct all_gather *call = arguments;
    const struct vbi_placement *placement = coll->group->placement;
    bool is_short = coll->size * call->len <= PACKED_BYTES_MAX;
    if (placement->host_count > 1) {
        bool has_long_runs = call->len >= UNPACKED_PIECE_MIN ||
                             (placement->is_in_rank_order && placement->leaders == 1);
        (is_short || !has_long_runs ? all_gather_packed : all_gather_in_place)(coll, call);
    } else if (call->len > VBI_ONE_MESSAGE_MAX) {
        all_gather_by_ring(coll, call);
    } else {
        (placement->is_oversubscribed ? all_gather_by_root : all_gather_in_host)(coll, call);
    }
}

void vbi_all_gather(struct vbi_coll *coll, const uint8_t *mine, uint8_t *all, size_t len)
{
    const struct all_gather call = {mine, all, len};
    if (coll->size <= 2) {
        if (coll->size == 2)
            vbi_coll_send(coll, !coll->rank, mine, len);
        vbi_coll_copy(coll, all + coll->rank * len, mine, len);
        if (coll->size == 2)
            vbi_coll_recv(coll, !coll->rank, all + !coll->rank * len, len);
    } else if (coll->size == 3 && len <= VBI_ONE_MESSAGE_MAX) {
        /* So that a server can synchronise two clients that are on separate networks. */
        all_gather_by_root(coll, &call);
    } else {
        vbi_coll_with_placement(coll, all_gather, &call, sizeof call);
    }
}
