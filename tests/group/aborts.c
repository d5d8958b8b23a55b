/* A rank's endpoint fails at both ends, and the group's collectives go on. */
#include "job.h"

enum {
    TIMEOUT_MS = 3000 /* A call that times out drains for a fifth of it. */
};

static char bytes[MIB];

static vb_ep *peer(const struct rank *self, int rank)
{
    vb_ep *ep;
    OK(vb_group_ep(self->group, rank, &ep));
    return ep;
}

static void run_job(void (*run)(const struct rank *), const void *argument)
{
    CHECK(job_run((struct job){.size = 2,
                               .timeout_ms = TIMEOUT_MS,
                               .intake_bytes = MIB / 2,
                               .run = run,
                               .argument = argument,
                               .may_close_badly = true}));
}

/* The next large message cannot be recalled. It exceeds intake_bytes, so its timeout is fatal. */
static void hold_next_message(vb_ep *ep)
{
    OK(vb_recv(ep, NULL, 0, NULL, VB_OP(.flags = VB_ASYNC)));
}

enum failure {
    COPIED_SEND,
    SEND_IN_PLACE,
    STALE_KEY,
    FAILURES
};

static int provoke(enum failure failure, vb_ep *ep, vb_mem *mem)
{
    char key[VB_KEY_MAX];
    const vb_op *short_timeout =
        VB_OP(.timeout_ms = 50, .mem = failure == SEND_IN_PLACE ? mem : NULL);
    OK(vb_recv(ep, key, sizeof key, NULL, NULL));
    if (failure == STALE_KEY)
        return vb_get(ep, bytes, 8, key, 0, NULL);
    return vb_send(ep, vb_mem_base(mem), MIB, short_timeout);
}

static void fail_an_endpoint_between_barriers(const struct rank *self)
{
    enum failure failure = *(const enum failure *)self->argument;
    char key[VB_KEY_MAX];
    size_t len;
    vb_mem *mem, *freed;
    OK(vb_mem_alloc(self->ctx, MIB, NULL, &mem));
    if (self->rank == 0) {
        CHECK(provoke(failure, peer(self, 1), mem) ==
              (failure == STALE_KEY ? VB_EACCESS : VB_ETIMEDOUT));
        CHECK(vb_send(peer(self, 1), "x", 1, NULL) < 0);
        job_arrive(self);
    } else if (self->rank == 1) {
        OK(vb_mem_alloc(self->ctx, 8, VB_MEM_OPTIONS(.flags = VB_MEM_GET), &freed));
        const void *own = vb_mem_key(freed, &len);
        memcpy(key, own, len);
        OK(vb_mem_free(freed));
        hold_next_message(peer(self, 0));
        OK(vb_send(peer(self, 0), key, len, NULL));
        job_await(self, 1);
        CHECK(vb_recv(peer(self, 0), vb_mem_base(mem), MIB, NULL, VB_OP(.mem = mem)) == VB_EPEER);
        CHECK(error_says("rank 0") && error_says("gave up"));
    }
    memset(vb_mem_base(mem), self->rank + 1, MIB);
    OK(vb_broadcast(self->group, vb_mem_base(mem), MIB, 0, VB_OP(.mem = mem)));
    CHECK(((char *)vb_mem_base(mem))[MIB - 1] == 1);
    OK(vb_barrier(self->group, NULL));
    OK(vb_mem_free(mem));
}

TEST(a_failed_endpoint_leaves_the_collectives_working)
{
    for (enum failure failure = 0; failure < FAILURES; failure++)
        CHECK(job_run((struct job){.size = 3,
                                   .timeout_ms = TIMEOUT_MS,
                                   .intake_bytes = MIB / 2,
                                   .run = fail_an_endpoint_between_barriers,
                                   .argument = &failure,
                                   .may_close_badly = true}));
}

static void send_to_a_rank_that_has_given_up(const struct rank *self)
{
    bool puts = *(const bool *)self->argument;
    vb_ep *ep = peer(self, !self->rank);
    if (self->rank == 0) {
        vb_mem *mem;
        size_t len;
        OK(vb_mem_alloc(self->ctx, 8, VB_MEM_OPTIONS(.flags = VB_MEM_PUT), &mem));
        const void *key = vb_mem_key(mem, &len);
        OK(vb_send(ep, key, len, NULL));
        job_await(self, 1);
        CHECK(vb_send(ep, bytes, MIB, VB_OP(.timeout_ms = 50)) == VB_ETIMEDOUT);
        job_arrive(self);
        job_await(self, 3);
        OK(vb_barrier(self->group, NULL));
        CHECK(*(const char *)vb_mem_base(mem) == 0);
        return;
    }
    char key[VB_KEY_MAX];
    OK(vb_recv(ep, key, sizeof key, NULL, NULL));
    hold_next_message(ep);
    job_arrive(self);
    job_await(self, 2);
    int rc = puts ? vb_put(ep, "x", 1, key, 0, VB_OP(.flags = VB_ASYNC | VB_QUIET))
                  : vb_send(ep, "x", 1, VB_OP(.flags = VB_ASYNC | VB_QUIET));
    job_arrive(self);
    CHECK((rc < 0 ? rc : vb_flush(ep, NULL)) == VB_EPEER);
    OK(vb_barrier(self->group, NULL));
}

TEST(a_failed_endpoint_takes_no_put_and_confirms_no_message)
{
    run_job(send_to_a_rank_that_has_given_up, &(bool){false});
    run_job(send_to_a_rank_that_has_given_up, &(bool){true});
}
