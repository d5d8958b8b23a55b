/* A seeded random mix of all operations and sizes, between endpoints found by name and by rank. */
#include "support/mix.h"
#include "support/support.h"

static void run_mix(vb_ctx *ctx, vb_ep *ep, unsigned side)
{
    struct mix *mix = mix_start(ctx, ep, 2 * test_seed() + side, scaled(70, 150, 150) * KIB);
    while (mix_progress(mix) < scaled(400, 10000, 200000) && !mix_is_over(mix))
        mix_poll(mix);
    mix_stop(mix);
    mix_finish(mix);
}

ROLE(mixing_server)
{
    struct end end = serve(NULL);
    run_mix(end.ctx, end.ep, 1);
}

TEST(a_random_mix_matches_its_model)
{
    struct peer *server = peer_start(mixing_server);
    struct end end = dial(server, NULL);
    run_mix(end.ctx, end.ep, 0);
    peer_join(server);
}

static void mix_as_rank(unsigned rank)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_ep *ep;
    OK(vb_open(NULL, &ctx));
    OK(vb_group_join(ctx, VB_GROUP_OPTIONS(.rank = rank, .ranks = 2), &group));
    OK(vb_group_ep(group, !rank, &ep));
    expect_echo(ep, 8, 0); /* Each sends the same. */
    const char *wanted = getenv("VERBENA_METHODS");
    CHECK(!wanted || !strcmp(info_of(ep)->method, wanted));
    run_mix(ctx, ep, rank);
}

ROLE(mixing_rank)
{
    mix_as_rank(1);
}

TEST(a_random_mix_between_ranks_matches_its_model)
{
    char folder[] = "/tmp/verbena-mix.XXXXXX";
    CHECK(mkdtemp(folder));
    setenv("VERBENA_RENDEZVOUS", folder, 1);
    setenv("VERBENA_JOB_KEY", folder, 1);
    struct peer *rank = peer_start(mixing_rank);
    mix_as_rank(0);
    peer_join(rank);
    CHECK_EQ(system("rm -r \"$VERBENA_RENDEZVOUS\""), 0);
}
