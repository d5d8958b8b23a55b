/* vb_group_flush(), with which examples/heat.c ends its halo exchange. */
#include "group/job.h"

#define QUIET(...) VB_OP(.flags = VB_ASYNC | VB_QUIET, __VA_ARGS__)

/* Each rank closes as soon as its own flush is done. */
static void exchange_with_all(const struct rank *self)
{
    static uint8_t out[100 * KIB], in[4][sizeof out];
    memset(out, self->rank + 1, sizeof out);
    for (int rank = 0; rank < self->size; rank++) {
        size_t len = (rank + self->rank) % 2 ? 8 : sizeof out;
        OK(vb_group_recv(self->group, rank, in[rank], len, NULL, QUIET(.tag = 5)));
        OK(vb_group_send(self->group, rank, out, len, QUIET(.tag = 5)));
    }
    OK(vb_group_flush(self->group, NULL));
    memset(out, 0, sizeof out);
    for (int rank = 0; rank < self->size; rank++)
        CHECK_EQ(in[rank][(rank + self->rank) % 2 ? 7 : sizeof out - 1], rank + 1);
}

TEST(a_group_flush_waits_for_every_send_and_quiet_receive)
{
    CHECK(job_run((struct job){.size = 4, .run = exchange_with_all}));
}

static void wait_for_a_rank_that_leaves(const struct rank *self)
{
    static char byte;
    OK(vb_barrier(self->group, NULL));
    if (self->rank == 1) {
        job_await(self, 1);
        return;
    }
    OK(vb_group_recv(self->group, 1, &byte, 1, NULL, QUIET(.user = &byte)));
    FAILS(vb_group_flush(self->group, VB_OP(.timeout_ms = 5)), VB_ETIMEDOUT);
    job_arrive(self);
    FAILS(vb_group_flush(self->group, NULL), VB_ECLOSED);

    vb_event event = {0};
    while (event.kind != VB_EV_DONE)
        OK(vb_poll(self->ctx, &event, 1, VB_FOREVER));
    CHECK(event.user == &byte && event.status == VB_ECLOSED);
    OK(vb_group_flush(self->group, NULL));
}

TEST(a_group_flush_fails_for_a_receive_that_gets_no_message)
{
    CHECK(job_run((struct job){.size = 2, .run = wait_for_a_rank_that_leaves}));
}

static void flush_unused(const struct rank *self)
{
    vb_ep *ep;
    const vb_ep_info *info;
    FAILS(vb_group_flush(NULL, NULL), VB_EINVAL);
    FAILS(vb_group_flush(self->group, VB_OP(.flags = VB_ASYNC)), VB_EINVAL);
    OK(vb_group_ep(self->group, !self->rank, &ep));
    OK(vb_group_flush(self->group, NULL));
    OK(vb_ep_query(ep, &info));
    CHECK_STR(info->state, "unused");
}

TEST(a_group_flush_connects_nobody)
{
    CHECK(job_run((struct job){.size = 2, .run = flush_unused}));
}
