/* Option structs with an impossible size, and options that would be ignored, are refused. */
#include "support/support.h"

#define SIZED(type, bytes) (&(type){.size = (bytes)})

TEST(a_struct_shorter_than_any_release_had_is_refused_by_every_call)
{
    struct pair pair;
    vb_ctx *ctx;
    vb_ep *ep;
    vb_mem *mem;
    vb_group *group;
    const vb_route *route;
    pair_connect(&pair);
    vb_ctx *own = pair.client.ctx;
    for (uint32_t size = 0; size < sizeof(vb_resolve_options); size++) {
        FAILS(vb_open(SIZED(vb_options, size), &ctx), VB_EINVAL);
        FAILS(vb_connect(own, pair.target, SIZED(vb_ep_options, size), &ep), VB_EINVAL);
        FAILS(vb_send(pair.client.ep, "x", 1, SIZED(vb_op, size)), VB_EINVAL);
        FAILS(vb_resolve(pair.target, SIZED(vb_resolve_options, size), &route), VB_EINVAL);
        FAILS(vb_multicast_join(own, "239.1.1.1", SIZED(vb_multicast_options, size), &ep),
              VB_EINVAL);
        CHECK_CONTAINS(vb_error(), "sizeof(vb_multicast_options)");
        FAILS(vb_group_join(own, SIZED(vb_group_options, size), &group), VB_EINVAL);
        CHECK_CONTAINS(vb_error(), ".ranks");
    }
    FAILS(vb_connect(own, pair.target, SIZED(vb_ep_options, 64), &ep), VB_EINVAL);
    FAILS(vb_mem_alloc(own, 64, SIZED(vb_mem_options, 4), &mem), VB_EINVAL);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_longer_struct_is_taken_only_at_a_size_that_a_struct_can_have)
{
    struct {
        vb_group_options known;
        uint64_t newer[3];
    } later = {.known = {.size = sizeof later - 1, .ranks = 1}};
    vb_ctx *ctx;
    vb_group *group;
    make_rendezvous();
    OK(vb_open(NULL, &ctx));
    FAILS(vb_group_join(ctx, &later.known, &group), VB_EINVAL);
    later.known.size = sizeof later;
    OK(vb_group_join(ctx, &later.known, &group));
    OK(vb_close(ctx));
}

#pragma GCC diagnostic ignored "-Woverride-init"

TEST(the_size_of_a_job_in_the_size_field_is_refused)
{
    vb_ctx *ctx;
    vb_group *group;
    make_rendezvous();
    CHECK(setenv("VERBENA_RANK", "0", 1) == 0 && setenv("VERBENA_SIZE", "1", 1) == 0);
    OK(vb_open(NULL, &ctx));
    for (uint32_t size = 1; size <= 8192; size++) {
        if (size == sizeof(vb_group_options))
            continue;
        FAILS(vb_group_join(ctx, VB_GROUP_OPTIONS(.size = size), &group), VB_EINVAL);
        CHECK_CONTAINS(vb_error(), ".ranks");
    }
    OK(vb_close(ctx));
}

TEST(a_rank_without_ranks_is_refused_unless_the_launcher_agrees)
{
    vb_ctx *ctx;
    vb_group *group;
    make_rendezvous();
    OK(vb_open(NULL, &ctx));
    FAILS(vb_group_join(ctx, VB_GROUP_OPTIONS(.rank = 3), &group), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), ".ranks");
    CHECK(setenv("VERBENA_RANK", "1", 1) == 0 && setenv("VERBENA_SIZE", "4", 1) == 0);
    FAILS(vb_group_join(ctx, VB_GROUP_OPTIONS(.rank = 3), &group), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), ".rank = 3 without .ranks");
    OK(vb_group_join(ctx, VB_GROUP_OPTIONS(.rank = 1), &group));
    OK(vb_close(ctx));
}
