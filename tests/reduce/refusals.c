/* Wrong arguments, and ranks that disagree. */
#include "group/job.h"

#define REFUSED(call, code, text) (FAILS(call, code), CHECK_CONTAINS(vb_error(), text))

static void make_wrong_calls(const struct rank *self)
{
    vb_group *group = self->group;
    int32_t v[8] = {1, 2, 3, 4}, *w = v + 4;
    REFUSED(vb_all_reduce(NULL, v, w, 2, VB_INT32, VB_SUM, NULL), VB_EINVAL, "vb_all_reduce()");
    REFUSED(vb_all_reduce(group, NULL, w, 2, VB_INT32, VB_SUM, NULL), VB_EINVAL, "NULL");
    REFUSED(vb_all_reduce(group, v, NULL, 2, VB_INT32, VB_SUM, NULL), VB_EINVAL, "NULL");
    REFUSED(vb_reduce(group, v, NULL, 2, VB_INT32, VB_SUM, self->rank, NULL), VB_EINVAL, "NULL");
    REFUSED(vb_reduce(group, v, w, 2, VB_INT32, VB_SUM, 2, NULL), VB_EINVAL, "ranks are 0 to 1");

    REFUSED(vb_all_reduce(group, v, w, 2, 0, VB_SUM, NULL), VB_EINVAL, "type 0");
    REFUSED(vb_all_reduce(group, v, w, 2, -1, VB_SUM, NULL), VB_EINVAL, "type -1");
    REFUSED(vb_all_reduce(group, v, w, 2, VB_SUM, VB_INT32, NULL), VB_EINVAL, "then the reduction");
    REFUSED(vb_all_reduce(group, v, w, 2, VB_INT32, VB_BIT_XOR + 1, NULL), VB_EINVAL, "VB_SUM");
    REFUSED(vb_all_reduce(group, v, w, 2, VB_FLOAT32, VB_BIT_OR, NULL), VB_EINVAL,
            "VB_BIT_OR to VB_FLOAT32");

    REFUSED(vb_all_reduce(group, v, w, SIZE_MAX / 4 + 2, VB_INT32, VB_SUM, NULL), VB_ELIMIT,
            "at most");
    REFUSED(vb_reduce_scatter(group, v, w, VB_MESSAGE_MAX, VB_INT8, VB_SUM, NULL), VB_ELIMIT,
            "at most");

    REFUSED(vb_all_reduce(group, v, v + 1, 2, VB_INT32, VB_SUM, NULL), VB_EINVAL, "overlap");
    REFUSED(vb_all_reduce(group, v + 1, v, 2, VB_INT32, VB_SUM, NULL), VB_EINVAL, "overlap");
    REFUSED(vb_reduce_scatter(group, v, v + 3, 2, VB_INT32, VB_SUM, NULL), VB_EINVAL, "overlap");
    if (self->rank == 0)
        REFUSED(vb_reduce_scatter(group, v, v + 2, 2, VB_INT32, VB_SUM, NULL), VB_EINVAL,
                "overlap");

    OK(vb_all_reduce(group, NULL, NULL, 0, VB_INT32, VB_SUM, NULL));
    OK(vb_reduce(group, v, self->rank ? NULL : w, 4, VB_INT32, VB_SUM, 0, NULL));
    CHECK_EQ(w[3], self->rank ? 0 : 8);
}

TEST(a_refused_reduction_leaves_the_group_working)
{
    CHECK(job_run((struct job){.size = 2, .run = make_wrong_calls}));
}

/* The argument is what rank 1 gives, where rank 0 sums VB_INT32. */
static void disagree(const struct rank *self)
{
    const int usual[] = {VB_INT32, VB_SUM}, *given = self->rank ? self->argument : usual;
    int32_t value = 1;
    FAILS(vb_all_reduce(self->group, &value, &value, 1, given[0], given[1], NULL), VB_EINVAL);
    CHECK_STR(vb_error_id(), "ranks-disagree");
    CHECK_CONTAINS(vb_error(), "VB_SUM of VB_INT32");
    CHECK(error_says("VB_SUM of VB_FLOAT32") || error_says("VB_MAX of VB_INT32"));
}

TEST(ranks_that_differ_in_type_or_reduction_are_told_so)
{
    static const int others[][2] = {{VB_FLOAT32, VB_SUM}, {VB_INT32, VB_MAX}};
    for (size_t i = 0; i < COUNT(others); i++)
        CHECK(job_run((struct job){
            .size = 2, .run = disagree, .argument = others[i], .may_close_badly = true}));
}
