/*
 * The collectives' algorithms on many placements, in one process. Each rank's schedule is recorded,
 * and then all are carried out under the least that a transport promises: a send ends only when its
 * receive has been started, and its bytes move only once one of the two ranks waits for it.
 */
#include "connect/transports.h"
#include "group/algorithms.h"
#include "harness/harness.h"

#include <stdlib.h>
#include <string.h>

struct layout {
    int ranks, hosts;
    enum {
        BLOCKS,
        ROUND_ROBIN,
        UNEVEN
    } order;
    int cards; /* of a host, which its ranks take in turn */
    int cpus;  /* of a host; 0 for plenty */
};

struct transfer {
    const struct vbi_step *step;
    struct transfer *match;
    bool is_done;
};

struct transfers {
    struct transfer *at;
    unsigned started, retired;
};

struct rank {
    vb_group group;
    struct vbi_schedule schedule;
    struct vbi_coll coll;
    struct transfers sends, receives;
    uint8_t *out, *in;
};

struct job {
    struct vbi_placement *placement;
    struct rank *ranks;
    int size;
    bool is_eager;           /* no rank waits for a send */
    size_t *sent, *received; /* by host, through its ports */
};

static int host_of(const struct layout *layout, int rank)
{
    if (layout->order == UNEVEN)
        return rank < layout->hosts ? rank : rank * rank / 3 % (layout->hosts / 2 + 1);
    return layout->order == BLOCKS ? (int)((int64_t)rank * layout->hosts / layout->ranks)
                                   : rank % layout->hosts;
}

static struct vbi_placement *place(const struct layout *layout)
{
    struct vbi_site *sites = calloc(layout->ranks, sizeof *sites);
    int *counts = calloc(layout->hosts + 1, sizeof *counts);
    for (int rank = 0; rank < layout->ranks; rank++) {
        int host = host_of(layout, rank);
        sites[rank] = (struct vbi_site){.host_id = host + 1,
                                        .pools[VBI_POOL_ONLINE].cpus = layout->cpus,
                                        .ports_id = counts[host]++ % VBI_MAX(layout->cards, 1),
                                        .ports = 1,
                                        .rails = 1,
                                        .transports = VBI_HAS_ALL};
    }
    struct vbi_placement *placement;
    CHECK_EQ(vbi_placement_create(sites, layout->ranks, &placement), 0);
    free(counts);
    free(sites);
    return placement;
}

static void open_rank(struct rank *rank, struct vbi_placement *placement, int number)
{
    static struct vbi_run unused;
    rank->group = (vb_group){.placement = placement};
    rank->coll = (struct vbi_coll){&rank->group, number, placement->size, .run = &unused,
                                   .schedule = &rank->schedule};
}

static void close_rank(struct rank *rank)
{
    vbi_scratch_free(&rank->coll);
    vbi_schedule_free(&rank->schedule);
    free(rank->sends.at);
    free(rank->receives.at);
    free(rank->out);
    free(rank->in);
}

static struct job open_job(const struct layout *layout, size_t out_len, size_t in_len)
{
    struct job job = {place(layout), calloc(layout->ranks, sizeof *job.ranks), layout->ranks,
                      .sent = calloc(layout->ranks, sizeof(size_t)),
                      .received = calloc(layout->ranks, sizeof(size_t))};
    for (int i = 0; i < job.size; i++) {
        open_rank(&job.ranks[i], job.placement, i);
        job.ranks[i].out = calloc(out_len + 1, 1);
        job.ranks[i].in = calloc(in_len + 1, 1);
    }
    return job;
}

static void close_job(struct job *job)
{
    for (int i = 0; i < job->size; i++)
        close_rank(&job->ranks[i]);
    free(job->ranks);
    free(job->placement);
    free(job->sent);
    free(job->received);
}

/* Start a transfer, and match it with the oldest of its partner's that has no match. */
static void start(struct transfers *own, struct transfers *theirs, int rank,
                  const struct vbi_step *step)
{
    struct transfer *transfer = &own->at[own->started++];
    *transfer = (struct transfer){.step = step};
    for (unsigned i = theirs->retired; i < theirs->started && !transfer->match; i++) {
        struct transfer *other = &theirs->at[i];
        if (other->match || other->step->rank != rank)
            continue;
        CHECK_EQ(other->step->len, step->len);
        transfer->match = other;
        other->match = transfer;
    }
}

static void move_bytes(struct job *job, struct transfer *send, struct transfer *receive)
{
    memcpy(receive->step->to, send->step->from, send->step->len);
    send->is_done = receive->is_done = true;
    int from = job->placement->at[receive->step->rank].host;
    int to = job->placement->at[send->step->rank].host;
    job->sent[from] += from != to ? send->step->len : 0;
    job->received[to] += from != to ? send->step->len : 0;
}

static bool retire(struct job *job, struct transfers *transfers, size_t open)
{
    for (; transfers->started - transfers->retired > open; transfers->retired++) {
        struct transfer *oldest = &transfers->at[transfers->retired];
        if (!oldest->match)
            return false;
        if (!oldest->is_done && oldest->step->kind == VBI_STEP_SEND)
            move_bytes(job, oldest, oldest->match);
        else if (!oldest->is_done)
            move_bytes(job, oldest->match, oldest);
    }
    return true;
}

/* False if it has to wait. */
static bool carry_out(struct job *job, int number, const struct vbi_step *step)
{
    struct rank *rank = &job->ranks[number];
    switch (step->kind) {
    case VBI_STEP_SEND:
        CHECK(step->rank != number);
        if (!retire(job, &rank->sends, VBI_TRANSFERS_MAX - 1))
            return false;
        start(&rank->sends, &job->ranks[step->rank].receives, number, step);
        return true;
    case VBI_STEP_RECV:
        if (!retire(job, &rank->receives, VBI_TRANSFERS_MAX - 1))
            return false;
        start(&rank->receives, &job->ranks[step->rank].sends, number, step);
        return true;
    case VBI_STEP_AWAIT_SENDS:
        return job->is_eager || retire(job, &rank->sends, step->len);
    case VBI_STEP_AWAIT_RECEIVES:
        return retire(job, &rank->receives, step->len);
    default:
        CHECK_EQ(step->kind, VBI_STEP_COPY);
        memcpy(step->to, step->from, step->len);
        return true;
    }
}

static void end_recording(struct job *job)
{
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        CHECK(vbi_coll_await_all(&rank->coll));
        rank->sends.at = calloc(rank->schedule.count, sizeof(struct transfer));
        rank->receives.at = calloc(rank->schedule.count, sizeof(struct transfer));
    }
}

/* Run all but the rank that is @absent as far as they get. Gives how many have finished. */
static int run(struct job *job, int absent)
{
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (int i = 0; i < job->size; i++) {
            struct vbi_schedule *schedule = &job->ranks[i].schedule;
            for (; i != absent && vbi_schedule_has_steps(schedule) &&
                   carry_out(job, i, &schedule->steps[schedule->next]);
                 schedule->next++)
                has_moved = true;
        }
    }
    int finished = 0;
    for (int i = 0; i < job->size; i++)
        finished += !vbi_schedule_has_steps(&job->ranks[i].schedule);
    return finished;
}

static void finish(struct job *job)
{
    end_recording(job);
    CHECK_EQ(run(job, -1), job->size);
}

static void fill(uint8_t *bytes, size_t len, uint32_t seed)
{
    for (size_t i = 0; i < len; i++)
        bytes[i] = (uint8_t)((seed * 7919 + i + 1) * 2654435761U >> 24);
}

static void check_broadcast(const struct layout *layout, size_t len, int root)
{
    struct job job = open_job(layout, 0, len);
    fill(job.ranks[root].in, len, root);
    for (int i = 0; i < job.size; i++)
        vbi_broadcast(&job.ranks[i].coll, job.ranks[i].in, len, root);
    finish(&job);
    uint8_t *expected = malloc(len + 1);
    fill(expected, len, root);
    for (int i = 0; i < job.size; i++)
        CHECK(memcmp(job.ranks[i].in, expected, len) == 0);
    for (int host = 0; host < job.placement->host_count; host++) {
        CHECK_EQ(job.received[host], host == job.placement->at[root].host ? 0 : len);
        CHECK(len < 256 * 1024 || job.sent[host] <= len + len / 4);
    }
    free(expected);
    close_job(&job);
}

static void check_all_gather(const struct layout *layout, size_t len, bool is_in_place)
{
    struct job job = open_job(layout, len, layout->ranks * len);
    for (int i = 0; i < job.size; i++) {
        struct rank *rank = &job.ranks[i];
        fill(rank->out, len, i);
        if (is_in_place)
            memcpy(rank->in + i * len, rank->out, len);
        vbi_all_gather(&rank->coll, is_in_place ? rank->in + i * len : rank->out, rank->in, len);
    }
    finish(&job);
    for (int i = 0; i < job.size; i++)
        for (int from = 0; from < job.size; from++)
            CHECK(memcmp(job.ranks[i].in + from * len, job.ranks[from].out, len) == 0);
    for (int host = 0; job.size > 3 && host < job.placement->host_count; host++)
        CHECK_EQ(job.received[host], (job.size - job.placement->hosts[host].count) * len);
    close_job(&job);
}

static void check_all_to_all(const struct layout *layout, size_t len)
{
    struct job job = open_job(layout, layout->ranks * len, layout->ranks * len);
    for (int i = 0; i < job.size; i++) {
        fill(job.ranks[i].out, job.size * len, i);
        vbi_all_to_all(&job.ranks[i].coll, job.ranks[i].out, job.ranks[i].in, len);
    }
    finish(&job);
    for (int i = 0; i < job.size; i++)
        for (int from = 0; from < job.size; from++)
            CHECK(memcmp(job.ranks[i].in + from * len, job.ranks[from].out + i * len, len) == 0);
    close_job(&job);
}

static const struct layout layouts[] = {
    {1, 1, .order = BLOCKS},    {2, 2, .order = BLOCKS},          {3, 1, .order = BLOCKS},
    {3, 3, .order = BLOCKS},    {4, 2, .order = ROUND_ROBIN},     {7, 1, .order = BLOCKS},
    {7, 1, .cpus = 2},          {7, 7, .order = BLOCKS},          {7, 4, ROUND_ROBIN, .cpus = 1},
    {9, 2, BLOCKS, .cards = 3}, {12, 3, ROUND_ROBIN, .cards = 4}, {13, 5, .order = UNEVEN},
    {15, 5, .order = BLOCKS},   {19, 19, .order = BLOCKS},        {37, 1, .order = BLOCKS},
    {37, 1, .cpus = 2},         {60, 20, .order = ROUND_ROBIN},   {67, 67, .order = BLOCKS},
    {43, 3, .order = UNEVEN},   {70, 3, .order = UNEVEN},         {80, 2, BLOCKS, .cpus = 2},
};

#define EACH_LAYOUT(layout) \
    for (const struct layout *layout = layouts; layout < layouts + VBI_COUNT(layouts); layout++)

TEST(no_rank_leaves_a_barrier_before_the_last_has_entered)
{
    EACH_LAYOUT(layout)
    {
        for (int absent = layout->ranks - 1; absent >= 0; absent -= layout->ranks / 5 + 1) {
            struct job job = open_job(layout, 0, 0);
            job.is_eager = true;
            for (int i = 0; i < job.size; i++)
                vbi_all_gather(&job.ranks[i].coll, job.ranks[i].out, job.ranks[i].in, 0);
            end_recording(&job);
            CHECK_EQ(run(&job, absent), 0);
            CHECK_EQ(run(&job, -1), job.size);
            close_job(&job);
        }
    }
}

TEST(a_broadcast_reaches_every_rank_and_enters_each_host_once)
{
    EACH_LAYOUT(layout)
    {
        check_broadcast(layout, 0, 0);
        check_broadcast(layout, 5, layout->ranks - 1);
        check_broadcast(layout, 3001, layout->ranks / 2);
        check_broadcast(layout, 40001, layout->ranks * 2 / 3);
        if (layout->ranks < 14)
            check_broadcast(layout, layout->cards ? 800001 : 300001, layout->ranks * 3 / 4);
    }
}

TEST(an_all_gather_gives_every_rank_all_and_each_piece_enters_each_host_once)
{
    EACH_LAYOUT(layout)
    {
        check_all_gather(layout, 3, false);
        check_all_gather(layout, 101, true);
        if (layout->ranks < 20 || layout->ranks == 43 || layout->ranks == 80)
            check_all_gather(layout, VBI_MAX(270001 / layout->ranks, layout->order ? 8193 : 0),
                             layout->ranks % 2);
    }
}

TEST(an_all_to_all_gives_every_rank_its_pieces)
{
    EACH_LAYOUT(layout)
    {
        check_all_to_all(layout, 0);
        check_all_to_all(layout, 3);
        check_all_to_all(layout, layout->ranks < 20 ? 1001 : 101);
    }
}

/* Such as a leader's in an all-gather, with ranks dealt out to the hosts in turn. */
TEST(more_messages_to_one_rank_than_can_be_open_do_not_deadlock)
{
    const struct layout layout = {135, 2, .order = ROUND_ROBIN};
    struct job job = open_job(&layout, 0, 0);
    uint8_t *all = calloc(layout.ranks, 8192);
    for (int i = 0; i < job.size; i++)
        vbi_all_gather(&job.ranks[i].coll, all + (size_t)i * 8192, all, 8192);
    CHECK(job.ranks[0].schedule.count > 4 * VBI_TRANSFERS_MAX);
    finish(&job);
    free(all);
    close_job(&job);
}

static int count_partners(const struct rank *rank)
{
    bool *is_partner = calloc(rank->coll.size, sizeof *is_partner);
    int count = 0;
    for (size_t i = 0; i < rank->schedule.count; i++) {
        const struct vbi_step *step = &rank->schedule.steps[i];
        if (step->kind == VBI_STEP_SEND || step->kind == VBI_STEP_RECV) {
            count += !is_partner[step->rank];
            is_partner[step->rank] = true;
        }
    }
    free(is_partner);
    return count;
}

TEST(a_rank_of_the_largest_job_needs_few_connections)
{
    static uint8_t out[VB_RANKS_MAX * 8], in[VB_RANKS_MAX * 64];
    for (int each = 1; each <= 128; each *= 128) {
        struct vbi_placement *placement =
            place(&(struct layout){VB_RANKS_MAX, .hosts = VB_RANKS_MAX / each});
        struct rank rank = {0};
        open_rank(&rank, placement, 0);
        vbi_all_gather(&rank.coll, out, in, 0);
        vbi_all_gather(&rank.coll, out, in, 64);
        vbi_broadcast(&rank.coll, in, 8, 0);
        vbi_broadcast(&rank.coll, in, sizeof in, 0);
        CHECK(count_partners(&rank) < 128 + each);
        vbi_all_to_all(&rank.coll, out, in, 8);
        CHECK(count_partners(&rank) < VB_RANKS_MAX / 64);
        close_rank(&rank);
        free(placement);
    }
}
