/* One process for each rank, at each kind of rendezvous. */
#include "support/support.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static void set_rendezvous(const char *rendezvous)
{
    if (rendezvous)
        CHECK(setenv("VERBENA_RENDEZVOUS", rendezvous, 1) == 0);
    else
        make_rendezvous();
    CHECK(setenv("VERBENA_JOB_KEY", "secret", 1) == 0);
}

static vb_ctx *join_as(uint32_t rank, uint32_t ranks)
{
    vb_ctx *ctx;
    vb_group *group;
    OK(vb_open(NULL, &ctx));
    OK(vb_group_join(ctx, VB_GROUP_OPTIONS(.rank = rank, .ranks = ranks), &group));
    OK(vb_barrier(group, NULL));
    return ctx;
}

/* Joins a job of two as often as the test says, each time with a new context, and then waits. */
ROLE(rank_1)
{
    vb_ctx *contexts[2];
    uint64_t joins = peer_recv(parent);
    peer_send(parent, getpid());
    for (uint64_t i = 0; i < joins; i++)
        contexts[i] = join_as(1, 2);
    peer_barrier(parent);
    for (uint64_t i = 0; i < joins; i++)
        OK(vb_close(contexts[i]));
}

static struct peer *start_rank_1(unsigned joins, uint64_t *pid)
{
    struct peer *peer = peer_start_on("node-b", rank_1);
    peer_send(peer, joins);
    *pid = peer_recv(peer);
    return peer;
}

static void finish(struct peer *peer)
{
    peer_barrier(peer);
    peer_join(peer);
}

ROLE(second_claimant)
{
    vb_ctx *ctx;
    vb_group *group;
    char name[128], host[65];
    uint32_t rank = peer_recv(parent);
    OK(vb_open(NULL, &ctx));
    FAILS(vb_group_join(ctx, VB_GROUP_OPTIONS(.rank = rank, .ranks = 2), &group), VB_EREFUSED);
    CHECK_CONTAINS(vb_error_id(), "job-rank");
    snprintf(name, sizeof name, "pid %d on %s has", (int)peer_recv(parent),
             rank ? "node-b" : "node-a");
    CHECK_CONTAINS(vb_error(), name);
    CHECK(gethostname(host, sizeof host) == 0);
    snprintf(name, sizeof name, "pid %d on %s cannot", getpid(), host);
    CHECK_CONTAINS(vb_error(), name);
    OK(vb_close(ctx));
}

static void expect_second_refused(const char *host, uint32_t rank, uint64_t holder)
{
    struct peer *second = peer_start_on(host, second_claimant);
    peer_send(second, rank);
    peer_send(second, holder);
    peer_join(second);
}

static void refuse_second_processes(const char *rendezvous)
{
    uint64_t pid;
    set_rendezvous(rendezvous);
    struct peer *first = start_rank_1(1, &pid);
    vb_ctx *ctx = join_as(0, 2);
    expect_second_refused("node-c", 1, pid);
    expect_second_refused("node-b", 1, pid);
    expect_second_refused("node-c", 0, getpid());
    expect_second_refused("node-a", 0, getpid());
    finish(first);
    OK(vb_close(ctx));
}

TEST(a_second_process_for_a_rank_is_refused_in_a_directory)
{
    refuse_second_processes(NULL);
}

TEST(a_second_process_for_a_rank_is_refused_at_an_address)
{
    refuse_second_processes("node-a:7500");
}

TEST(it_is_refused_too_when_rank_0_cannot_spare_a_descriptor)
{
    uint64_t pid;
    set_rendezvous("node-a:7500");
    struct peer *first = start_rank_1(1, &pid);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){96, 1024}) == 0);
    vb_ctx *ctx = join_as(0, 2);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
    shorten_timeout();
    expect_second_refused("node-c", 1, pid);
    finish(first);
    OK(vb_close(ctx));
}

/* The second job's rank 1 starts while rank 0 is still in the first job. */
static void join_twice_and_run_another_job(const char *rendezvous)
{
    uint64_t pid;
    set_rendezvous(rendezvous);
    struct peer *peer = start_rank_1(2, &pid);
    vb_ctx *first = join_as(0, 2), *second = join_as(0, 2);
    OK(vb_close(first));
    expect_second_refused("node-c", 0, getpid());
    peer_kill(peer);
    peer = start_rank_1(1, &pid);
    sleep_ms(200);
    vb_close(second);
    first = join_as(0, 2);
    finish(peer);
    OK(vb_close(first));
}

TEST(a_directory_serves_several_joins_and_then_the_next_job)
{
    join_twice_and_run_another_job(NULL);
}

TEST(an_address_serves_several_joins_and_then_the_next_job)
{
    join_twice_and_run_another_job("node-a:7500");
}

ROLE(job_of_one)
{
    OK(vb_close(join_as(0, 1)));
}

TEST(a_job_with_another_key_may_have_the_address_once_all_ranks_have_joined)
{
    set_rendezvous("node-a:7500");
    vb_ctx *ctx = join_as(0, 1);
    CHECK(setenv("VERBENA_JOB_KEY", "another", 1) == 0);
    peer_join(peer_start_on("node-a", job_of_one));
    OK(vb_close(ctx));
}

TEST(rank_0_is_told_when_the_address_is_taken_or_not_its_own)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_listener *listener;
    set_rendezvous("node-a:7500");
    OK(vb_open(NULL, &ctx));
    OK(vb_listen(ctx, ":7500", NULL, &listener));
    FAILS(vb_group_join(ctx, VB_GROUP_OPTIONS(.ranks = 2), &group), VB_EBUSY);
    CHECK_CONTAINS(vb_error(), "TCP port 7500");
    FAILS(vb_group_join(ctx, VB_GROUP_OPTIONS(.rendezvous = "node-b:7500", .ranks = 2), &group),
          VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "not an address of its host");
    OK(vb_close(ctx));
}
