/*
 * All-to-all. Long pieces go straight to their ranks. For short ones a message costs more than its
 * bytes, so they travel in bundles: by host, by Bruck's algorithm, or both.
 */
#include "group/algorithms.h"
#include "group/costs.h"
#include "group/survey.h"

enum {
    FEW_RANKS = 3,                      /* so few that one hop beats fewer messages */
    THROUGH_ROOT_BYTES_MAX = 32 * 1024, /* of all pieces together */
    BUNDLED_PIECE_MAX = 4096,           /* which bounds the scratch memory */
    CROWDED_PIECE_MAX = 256,            /* that is bundled where ranks take turns on a CPU */
    SENDS_AHEAD = VBI_TRANSFERS_MAX / 2,
    /* With more partners, their state no longer stays in the caches of the card and the CPU. */
    CACHED_PARTNERS = 256,
    UNCACHED_FACTOR = 4,
};

struct all_to_all {
    const uint8_t *out;
    uint8_t *in;
    size_t len;
};

/* A buffer for each member of a team: from a list, or side by side. */
struct pieces {
    const struct iovec *list;
    const uint8_t *base;
    size_t len;
};

static inline struct iovec piece_for(const struct pieces *pieces, int member)
{
    return pieces->list
               ? pieces->list[member]
               : (struct iovec){(void *)(pieces->base + member * pieces->len), pieces->len};
}

static inline void send_piece(struct vbi_coll *coll, const struct vbi_team *team,
                              const struct pieces *out, int step)
{
    int member = (team->own + step) % team->size;
    struct iovec piece = piece_for(out, member);
    if (step < team->size && (piece.iov_len || !out->list))
        vbi_coll_send(coll, vbi_team_rank(team, member), piece.iov_base, piece.iov_len);
}

/*
 * In step k every member sends to the one k ahead, so no two send to the same. Sends run ahead,
 * since a long one posts only an RTS, and the open receives set the pace. Any that ends makes room
 * for the next, so that one busy sender does not leave this port idle.
 */
static void exchange_pieces(struct vbi_coll *coll, const struct vbi_team *team,
                            const struct pieces *out, const struct pieces *in)
{
    int size = team->size;
    for (int step = 1; step < VBI_MIN(SENDS_AHEAD, size); step++)
        send_piece(coll, team, out, step);
    struct iovec own = piece_for(in, team->own);
    vbi_coll_copy(coll, own.iov_base, piece_for(out, team->own).iov_base, own.iov_len);
    for (int step = 1; step < size; step++) {
        int member = (team->own - step + size) % size;
        struct iovec piece = piece_for(in, member);
        if (piece.iov_len || !in->list) {
            vbi_coll_limit_receives(coll, vbi_fan_in(coll, piece.iov_len) - 1);
            vbi_coll_recv(coll, vbi_team_rank(team, member), piece.iov_base, piece.iov_len);
        }
        send_piece(coll, team, out, step + SENDS_AHEAD - 1);
    }
}

static void exchange_directly(struct vbi_coll *coll, const struct vbi_team *team,
                              const struct all_to_all *call)
{
    exchange_pieces(coll, team, &(struct pieces){.base = call->out, .len = call->len},
                    &(struct pieces){.base = call->in, .len = call->len});
}

/* Rank 0 takes every rank's pieces and deals them out: 2n messages in place of n^2. */
static void all_to_all_by_root(struct vbi_coll *coll, const struct all_to_all *call)
{
    const uint8_t *out = call->out;
    uint8_t *in = call->in;
    size_t size = coll->size, len = call->len, row = size * len;
    if (coll->rank) {
        vbi_coll_send(coll, 0, out, row);
        vbi_coll_recv(coll, 0, in, row);
        return;
    }
    uint8_t *rows = vbi_coll_scratch(coll, 2 * size * row);
    if (!rows)
        return;
    for (size_t from = 1; from < size; from++)
        vbi_coll_recv(coll, (int)from, rows + from * row, row);
    vbi_coll_copy(coll, rows, out, row);
    if (!vbi_coll_await_receives(coll, 0))
        return;
    for (size_t to = size; to-- > 0;) {
        uint8_t *column = to ? rows + (size + to) * row : in;
        for (size_t from = 0; from < size; from++)
            vbi_coll_copy(coll, column + from * len, rows + from * row + to * len, len);
        if (to)
            vbi_coll_send(coll, (int)to, column, row);
    }
}

struct relay {
    struct vbi_coll *coll;
    uint8_t *held; /* by the distance that each piece has to go in all */
    size_t len;
    int size, radix;
    int weight; /* of the digit at hand */
};

/* Copy the pieces whose distance has @digit into @bundle, or out of it. Returns their length. */
static size_t sort_bundle(const struct relay *relay, int digit, uint8_t *bundle, bool packs)
{
    size_t total = 0;
    for (int first = digit * relay->weight; first < relay->size;
         first += relay->weight * relay->radix) {
        size_t len = VBI_MIN(relay->weight, relay->size - first) * relay->len;
        uint8_t *held = relay->held + first * relay->len;
        vbi_coll_copy(relay->coll, packs ? bundle + total : held, packs ? held : bundle + total,
                      len);
        total += len;
    }
    return total;
}

/* Bruck's algorithm: each round moves a piece by one digit of its distance, in a bundle. */
static void exchange_by_bruck(struct vbi_coll *coll, const struct vbi_team *team,
                              const struct all_to_all *call, int radix)
{
    int own = team->own, size = team->size;
    size_t len = call->len;
    struct relay relay = {coll, vbi_coll_scratch(coll, 3 * size * len), len, size, radix, 1};
    if (!relay.held)
        return;
    uint8_t *leaving = relay.held + size * len, *arriving = leaving + size * len;
    vbi_coll_copy(coll, relay.held, call->out + own * len, (size - own) * len);
    vbi_coll_copy(coll, relay.held + (size - own) * len, call->out, own * len);
    for (; relay.weight < size; relay.weight *= radix) {
        size_t at = 0;
        for (int digit = 1; digit < radix && digit * relay.weight < size; digit++) {
            int distance = digit * relay.weight;
            size_t bundle_len = sort_bundle(&relay, digit, leaving + at, true);
            vbi_coll_send(coll, vbi_team_rank(team, (own + distance) % size), leaving + at,
                          bundle_len);
            vbi_coll_recv(coll, vbi_team_rank(team, (own - distance + size) % size), arriving + at,
                          bundle_len);
            at += bundle_len;
        }
        if (!vbi_coll_await_all(coll))
            return;
        at = 0;
        for (int digit = 1; digit < radix; digit++)
            at += sort_bundle(&relay, digit, arriving + at, false);
    }
    for (int distance = 0; distance < size; distance++)
        vbi_coll_copy(coll, call->in + (own - distance + size) % size * len,
                      relay.held + distance * len, len);
}

static uint64_t copy_ns(size_t len)
{
    return (uint64_t)len * 8000 / VBI_COPY_MBPS;
}

/* A way for a team to exchange its pieces. */
struct way {
    int radix; /* of Bruck's algorithm, or 0 to exchange them directly */
    uint64_t ns;
};

/* Across hosts, @sharers teams exchange at once through the same ports. */
static struct way best_way(const struct vbi_team *team, size_t len, int sharers)
{
    const struct vbi_costs *costs = team->costs;
    int partners = team->size - 1, radix = vbi_best_radix(team, 0);
    uint64_t piece_ns =
        2 * (uint64_t)costs->overhead_ns * (partners > CACHED_PARTNERS ? UNCACHED_FACTOR : 1);
    uint64_t wire_ns = sharers * vbi_wire_ns(costs, partners * len);
    struct way direct = {0, costs->latency_ns + VBI_MAX(partners * piece_ns, wire_ns)};

    /* Each round packs, sends and unpacks nearly all pieces. */
    uint64_t round_ns = costs->latency_ns + 2 * (uint64_t)(radix - 1) * costs->overhead_ns +
                        wire_ns + 2 * copy_ns(partners * len);
    struct way bruck = {radix, vbi_rounds(team->size, radix) * round_ns};
    return bruck.ns < direct.ns ? bruck : direct;
}

static void exchange(struct vbi_coll *coll, const struct vbi_team *team,
                     const struct all_to_all *call, struct way way)
{
    if (way.radix)
        exchange_by_bruck(coll, team, call, way.radix);
    else
        exchange_directly(coll, team, call);
}

/* Two exchanges, for hosts that have equally many ranks. */
struct by_host {
    struct vbi_team host, across;
    struct way host_way, across_way;
    uint64_t ns;
};

static struct by_host plan_by_host(const struct vbi_placement *placement, int rank, size_t len,
                                   int sharers)
{
    struct by_host plan = {.host = vbi_team_of_host(placement, rank)};
    plan.across = vbi_team_across_hosts(placement, rank, plan.host.own);
    plan.host_way = best_way(&plan.host, plan.across.size * len, 1);
    plan.across_way = best_way(&plan.across, plan.host.size * len, sharers);
    plan.ns = plan.host_way.ns + plan.across_way.ns + 3 * copy_ns(placement->size * len);
    return plan;
}

/*
 * The rank with index i collects all that its host has for the ranks with index i, and exchanges
 * bundles with those. So a rank has one partner on each other host, and all ranks share the work.
 */
static void all_to_all_by_host(struct vbi_coll *coll, const struct all_to_all *call,
                               const struct by_host *plan)
{
    const int *by_host = plan->host.placement->by_host;
    size_t hosts = plan->across.size, each = plan->host.size, len = call->len;
    uint8_t *leaving = vbi_coll_scratch(coll, 2 * hosts * each * len);
    if (!leaving)
        return;
    uint8_t *arriving = leaving + hosts * each * len;
    for (size_t at = 0; at < hosts * each; at++)
        vbi_coll_copy(coll, leaving + (at % each * hosts + at / each) * len,
                      call->out + by_host[at] * len, len);
    exchange(coll, &plan->host, &(struct all_to_all){leaving, arriving, hosts * len},
             plan->host_way);
    if (!vbi_coll_await_all(coll))
        return;
    for (size_t at = 0; at < hosts * each; at++)
        vbi_coll_copy(coll, leaving + at * len, arriving + (at % each * hosts + at / each) * len,
                      len);
    exchange(coll, &plan->across, &(struct all_to_all){leaving, arriving, each * len},
             plan->across_way);
    if (!vbi_coll_await_receives(coll, 0))
        return;
    for (size_t at = 0; at < hosts * each; at++)
        vbi_coll_copy(coll, call->in + by_host[at] * len, arriving + at * len, len);
}

static void all_to_all_when_crowded(struct vbi_coll *coll, const struct all_to_all *call)
{
    struct vbi_team all = vbi_team_by_rank(coll);
    size_t size = coll->size;
    bool is_short = call->len <= CROWDED_PIECE_MAX;
    if (is_short && size <= VBI_WIDE_RADIX && size * size * call->len <= THROUGH_ROOT_BYTES_MAX)
        all_to_all_by_root(coll, call);
    else if (is_short && size > 2 * VBI_RADIX_MAX)
        exchange_by_bruck(coll, &all, call, VBI_RADIX_MAX);
    else
        exchange_directly(coll, &all, call);
}

static void all_to_all(struct vbi_coll *coll, const void *arguments)
{
    const struct all_to_all *call = arguments;
    const struct vbi_placement *placement = coll->group->placement;
    if (vbi_placement_is_crowded(placement)) {
        all_to_all_when_crowded(coll, call);
        return;
    }
    struct vbi_team all = vbi_team_by_rank(coll);
    if (call->len > BUNDLED_PIECE_MAX) {
        exchange_directly(coll, &all, call);
        return;
    }
    bool has_hosts = placement->host_count > 1;
    int sharers = has_hosts ? placement->most_ranks / placement->leaders : 1;
    all.costs = has_hosts ? &placement->network : &placement->local;
    struct way way = best_way(&all, call->len, sharers);
    if (has_hosts && placement->most_ranks > 1 &&
        placement->fewest_ranks == placement->most_ranks) {
        struct by_host plan = plan_by_host(placement, coll->rank, call->len, sharers);
        if (plan.ns < way.ns) {
            all_to_all_by_host(coll, call, &plan);
            return;
        }
    }
    exchange(coll, &all, call, way);
}

void vbi_all_to_all(struct vbi_coll *coll, const uint8_t *out, uint8_t *in, size_t len)
{
    const struct all_to_all call = {out, in, len};
    struct vbi_team all = vbi_team_by_rank(coll);
    if (coll->size <= FEW_RANKS)
        exchange_directly(coll, &all, &call);
    else
        vbi_coll_with_placement(coll, all_to_all, &call, sizeof call);
}

void vbi_all_to_all_varying(struct vbi_coll *coll, const struct iovec *out, const struct iovec *in)
{
    struct vbi_team all = vbi_team_by_rank(coll);
    exchange_pieces(coll, &all, &(struct pieces){.list = out}, &(struct pieces){.list = in});
}
