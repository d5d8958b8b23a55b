/* vb_group_join_with(): one group's all-gather carries the addresses of another. */
#include "job.h"

#include <string.h>

static int through_group(void *group, const void *own, void *all, size_t len)
{
    return vb_all_gather(group, own, all, len, NULL);
}

static int join_beside(const struct rank *self, vb_ctx *ctx, const char *key, vb_group **group)
{
    return vb_group_join_with(ctx,
                              VB_GROUP_OPTIONS(.rank = self->rank, .ranks = self->size, .key = key),
                              through_group, self->group, group);
}

static void join_and_reduce(const struct rank *self)
{
    /* Rank 1 has no RDMA, so that the ranks' entries differ in length. */
    vb_ctx *ctx;
    CHECK_EQ(vb_open(VB_OPTIONS(.transports = self->rank == 1 ? "tcp" : "rdma,tcp"), &ctx), 0);
    vb_group *group;
    CHECK_EQ(join_beside(self, ctx, "secret", &group), 0);
    CHECK_EQ(vb_group_rank(group), self->rank);
    int32_t sum = self->rank + 1;
    CHECK_EQ(vb_all_reduce(group, &sum, &sum, 1, VB_INT32, VB_SUM, NULL), 0);
    CHECK_EQ(sum, 6);
    CHECK_EQ(vb_barrier(self->group, NULL), 0);
    CHECK_EQ(vb_group_free(group), 0);
    CHECK_EQ(vb_close(ctx), 0);
}

TEST(ranks_join_through_an_all_gather)
{
    CHECK(job_run((struct job){.size = 3, .run = join_and_reduce}));
}

/* The all-gather uses the context that is joining. */
static void join_with_own_key(const struct rank *self)
{
    vb_group *group;
    CHECK_EQ(join_beside(self, self->ctx, self->rank ? "one" : "another", &group), VB_EREFUSED);
    CHECK_CONTAINS(vb_error_id(), "job-key");
}

TEST(ranks_with_different_keys_are_all_refused_at_once)
{
    CHECK(job_run((struct job){.size = 2, .run = join_with_own_key}));
}

struct faulty {
    int good_calls, result, filler;
};

/* For a job of one rank. */
static int go_wrong(void *user, const void *own, void *all, size_t len)
{
    struct faulty *faulty = user;
    memcpy(all, own, len);
    if (faulty->good_calls-- > 0)
        return 0;
    memset(all, faulty->filler, len);
    return faulty->result;
}

static void join_wrongly(const struct rank *self)
{
    const vb_group_options *alone = VB_GROUP_OPTIONS(.ranks = 1);
    vb_group *group;
    for (int good = 0; good < 2; good++) {
        struct faulty fails = {good, 7, 0}, garbles = {good, 0, 0xff};
        CHECK_EQ(vb_group_join_with(self->ctx, alone, go_wrong, &fails, &group), VB_EPEER);
        CHECK_CONTAINS(vb_error(), "returned 7");
        CHECK(vb_group_join_with(self->ctx, alone, go_wrong, &garbles, &group) < 0 && !group);
    }
    struct faulty works = {.good_calls = 2};
    CHECK_EQ(vb_group_join_with(self->ctx, alone, NULL, NULL, &group), VB_EINVAL);
    CHECK_EQ(vb_group_join_with(self->ctx, NULL, go_wrong, &works, &group), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), ".ranks");
    CHECK_EQ(vb_group_join_with(self->ctx, alone, go_wrong, &works, &group), 0);
}

TEST(a_faulty_all_gather_fails_the_join_and_leaves_the_context_working)
{
    CHECK(job_run((struct job){.size = 1, .run = join_wrongly}));
}
