/* The same calls in a group. */
#include "group/job.h"

#include <stdlib.h>

#define ASYNC VB_OP(.flags = VB_ASYNC)

static int asked;

static int stop(void *unused)
{
    (void)unused;
    return ++asked;
}

static int try_a_barrier_and_stop(void *group)
{
    FAILS(vb_barrier(group, NULL), VB_EBUSY);
    CHECK_STR(vb_error_id(), "signal-handler");
    return ++asked;
}

/* The first attempt is a direct call, and the second a recorded one. */
static void stop_and_repeat(const struct rank *self)
{
    int sum = self->rank + 1;
    OK(vb_barrier(self->group, NULL));
    if (self->rank == 0) {
        OK(vb_interrupt_when(self->ctx, try_a_barrier_and_stop, self->group));
        for (int attempt = 1; attempt <= 2; attempt++) {
            FAILS(vb_all_reduce(self->group, &sum, &sum, 1, VB_INT32, VB_SUM, NULL), VB_EINTR);
            CHECK(!error_says("vb_interrupt_clear()"));
            CHECK_EQ(asked, attempt);
        }
        OK(vb_interrupt_when(self->ctx, NULL, NULL));
        job_arrive(self);
    }
    job_await(self, 1);
    OK(vb_all_reduce(self->group, &sum, &sum, 1, VB_INT32, VB_SUM, NULL));
    CHECK_EQ(sum, 3);
}

TEST(a_stopped_collective_can_be_repeated)
{
    CHECK(job_run((struct job){.size = 2, .run = stop_and_repeat}));
}

static void stop_flushing_and_freeing(const struct rank *self)
{
    static char large[1 << 20];
    OK(vb_barrier(self->group, NULL));
    job_arrive(self);
    job_await(self, 2);
    if (self->rank == 0) {
        vb_ep *ep;
        OK(vb_interrupt_when(self->ctx, stop, NULL));
        OK(vb_group_ep(self->group, 1, &ep));
        OK(vb_send(ep, large, sizeof large, ASYNC));
        FAILS(vb_group_flush(self->group, NULL), VB_EINTR);
        FAILS(vb_group_free(self->group), VB_EPEER);
        CHECK(error_says("vb_group_free() was interrupted"));
        CHECK_EQ(asked, 2);
        job_arrive(self);
    }
    job_await(self, 3);
}

TEST(flushing_and_freeing_a_group_stop_too)
{
    CHECK(job_run((struct job){.size = 2, .run = stop_flushing_and_freeing}));
}

static void receive_from_any(const struct rank *self)
{
    OK(vb_group_send(self->group, 0, "abc", self->rank + 1, VB_OP(.tag = 5)));
    for (int i = 0; i < self->size && self->rank == 0; i++) {
        void *message;
        vb_envelope envelope;
        OK(vb_group_recv(self->group, VB_ANY_RANK, &message, 0, &envelope,
                         VB_OP(.flags = VB_ALLOC, .tag = 5)));
        CHECK_EQ(envelope.len, envelope.rank + 1);
        CHECK_MEM(message, "abc", envelope.len);
        free(message);
    }
    OK(vb_barrier(self->group, NULL));
}

TEST(a_receive_from_any_rank_allocates)
{
    CHECK(job_run((struct job){.size = 2, .run = receive_from_any}));
}

static void disagree(const struct rank *self)
{
    int word = 0;
    vb_event event;
    OK(vb_all_reduce(self->group, &word, &word, 1, VB_INT32, self->rank ? VB_SUM : VB_MAX, ASYNC));
    CHECK_EQ(vb_poll(self->ctx, &event, 1, VB_FOREVER), 1);
    CHECK_EQ(event.status, VB_EINVAL);
    CHECK_STR(vb_event_error_id(&event), "ranks-disagree");
    CHECK_STR(vb_event_error(&event), vb_group_error(self->group));
    job_arrive(self);
    job_await(self, 2);
}

TEST(a_failed_collective_has_an_id)
{
    CHECK(job_run((struct job){.size = 2, .run = disagree, .may_close_badly = true}));
}
