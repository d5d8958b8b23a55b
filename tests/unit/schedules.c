/* The algorithms of the collectives that move bytes, on many placements, in the simulator. */
#include "group/algorithms.h"
#include "simulator.h"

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

static bool sends_to(const struct rank *rank, int to)
{
    for (size_t i = 0; i < rank->schedule.count; i++)
        if (rank->schedule.steps[i].kind == VBI_STEP_SEND && rank->schedule.steps[i].rank == to)
            return true;
    return false;
}

TEST(in_a_long_broadcast_on_rails_no_two_hosts_send_to_each_other)
{
    static uint8_t untouched[16 << 20];
    for (int hosts = 3; hosts < 40; hosts++) {
        struct job job = open_job(&(struct layout){hosts, hosts, .rails = 8}, 0, 0);
        for (int i = 0; i < hosts; i++)
            vbi_broadcast(&job.ranks[i].coll, untouched, sizeof untouched, hosts / 3);
        for (int a = 0; a < hosts; a++)
            for (int b = 0; b < a; b++)
                CHECK(!sends_to(&job.ranks[a], b) || !sends_to(&job.ranks[b], a));
        close_job(&job);
    }
    check_broadcast(&(struct layout){5, 4, UNEVEN, .rails = 8}, (1 << 20) + 1, 2);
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
