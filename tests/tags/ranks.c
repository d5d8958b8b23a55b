/* Receives from any rank, as ranks send, leave and die. */
#include "../group/job.h"

#include <signal.h>
#include <unistd.h>

enum {
    ROUNDS = 20,
    LONG_BYTES = 100000,
    BRIEF_MS = 2000
};

static void send_to(const struct rank *self, int rank, uint64_t tag)
{
    OK(vb_group_send(self->group, rank, &self->rank, sizeof self->rank, VB_OP(.tag = tag)));
}

static int recv_any(const struct rank *self, uint64_t tag, vb_envelope *envelope)
{
    int sender = -1;
    int rc = vb_group_recv(self->group, VB_ANY_RANK, &sender, sizeof sender, envelope,
                           VB_OP(.tag = tag));
    CHECK(rc < 0 || (envelope->rank == sender && envelope->tag == tag));
    return rc;
}

static vb_ep *ep_of(const struct rank *self, int rank)
{
    vb_ep *ep;
    OK(vb_group_ep(self->group, rank, &ep));
    return ep;
}

static vb_event await_done(const struct rank *self)
{
    vb_event event = {0};
    while (event.kind != VB_EV_DONE)
        OK(vb_poll(self->ctx, &event, 1, VB_FOREVER));
    return event;
}

static size_t length_of(int round)
{
    return round % 4 == 3 ? LONG_BYTES : 10 + round;
}

static void gather_by_tags(const struct rank *self)
{
    static char bytes[LONG_BYTES];
    for (int round = 0; round < ROUNDS; round++) {
        memset(bytes, self->rank + round, length_of(round));
        OK(vb_group_send(self->group, 0, bytes, length_of(round), VB_OP(.tag = 0x100 + round)));
    }
    int next[4] = {0};
    for (int i = 0; self->rank == 0 && i < ROUNDS * self->size; i++) {
        vb_envelope asked, got;
        const vb_op *any = VB_OP(.tag = 0x100, .ignore = 0xff);
        FAILS(vb_group_recv(self->group, VB_ANY_RANK, NULL, 0, &asked, any), VB_ERANGE);
        int round = next[asked.rank]++;
        CHECK(asked.tag == 0x100u + round && asked.len == length_of(round));
        OK(vb_group_recv(self->group, i % 2 ? asked.rank : VB_ANY_RANK, bytes, asked.len, &got,
                         any));
        CHECK_MEM(&got, &asked, sizeof got);
        CHECK(bytes[0] == got.rank + round && bytes[got.len - 1] == bytes[0]);
    }
}

TEST(each_ranks_messages_come_in_order_with_their_envelopes)
{
    CHECK(job_run((struct job){.size = 4, .run = gather_by_tags}));
}

static void compete_for_messages(const struct rank *self)
{
    int got[3];
    const int ranks[] = {1, VB_ANY_RANK, 1};
    for (int i = 0; self->rank == 0 && i < 3; i++)
        OK(vb_group_recv(self->group, ranks[i], &got[i], sizeof got[i], NULL,
                         VB_OP(.flags = VB_ASYNC, .tag = 4, .user = &got[i])));
    OK(vb_barrier(self->group, NULL));
    for (int i = 0; i < 3; i++) {
        if (self->rank == 1) {
            send_to(self, 0, 4);
            continue;
        }
        vb_event event = await_done(self);
        CHECK(event.status == 0 && event.user == &got[i] && event.ep == ep_of(self, 1));
        CHECK(event.rank == 1 && event.tag == 4 && event.len == sizeof got[i] && got[i] == 1);
    }
}

TEST(the_earliest_receive_wins_whether_or_not_it_names_the_rank)
{
    CHECK(job_run((struct job){.size = 2, .run = compete_for_messages}));
}

static void use_a_part(const struct rank *self)
{
    struct rank part = *self;
    vb_envelope envelope;
    OK(vb_group_split(self->group, 0, -self->rank, NULL, &part.group));
    part.rank = vb_group_rank(part.group);
    send_to(self, !self->rank, 6);
    send_to(&part, !part.rank, 6);
    send_to(&part, !part.rank, 7); /* is never received */
    OK(recv_any(&part, 6, &envelope));
    CHECK_EQ(envelope.rank, self->rank);

    OK(vb_group_recv(part.group, VB_ANY_RANK, NULL, 0, NULL, VB_OP(.flags = VB_ASYNC, .tag = 6)));
    OK(vb_barrier(self->group, NULL));
    OK(vb_group_free(part.group));
    int status = await_done(self).status;
    CHECK(status == VB_ECANCELED || status == VB_ECLOSED); /* The other may have freed it first. */
    OK(recv_any(self, 6, &envelope));
}

TEST(a_part_has_tags_of_its_own_and_freeing_it_ends_its_receives)
{
    CHECK(job_run((struct job){.size = 2, .run = use_a_part}));
}

static void stop_receives(const struct rank *self)
{
    int number;
    vb_envelope envelope;
    const vb_op *async = VB_OP(.flags = VB_ASYNC, .user = &number);
    OK(vb_group_recv(self->group, VB_ANY_RANK, &number, sizeof number, NULL, async));
    OK(vb_cancel(ep_of(self, 0), &number));
    vb_event event = await_done(self);
    CHECK(event.status == VB_ECANCELED && event.rank == -1);
    FAILS(vb_group_recv(self->group, VB_ANY_RANK, NULL, 0, NULL, VB_OP(.timeout_ms = 1)),
          VB_ETIMEDOUT);
    CHECK(error_says("any rank"));
    OK(vb_interrupt(self->ctx));
    FAILS(recv_any(self, 0, &envelope), VB_EINTR);
    OK(vb_interrupt_clear(self->ctx));
    FAILS(
        vb_group_recv(self->group, VB_ANY_RANK, NULL, 0, NULL, VB_OP(.flags = VB_ASYNC | VB_QUIET)),
        VB_EINVAL);
    FAILS(vb_group_recv(self->group, -1, NULL, 0, NULL, NULL), VB_EINVAL);
    FAILS(vb_group_send(self->group, VB_ANY_RANK, NULL, 0, NULL), VB_EINVAL);

    send_to(self, 0, 0);
    OK(recv_any(self, 0, &envelope));
    OK(vb_group_recv(self->group, VB_ANY_RANK, &number, sizeof number, NULL,
                     async)); /* left open */
}

TEST(a_receive_from_any_rank_can_be_cancelled_timed_out_and_interrupted)
{
    CHECK(job_run((struct job){.size = 1, .run = stop_receives}));
}

/* Rank 1 leaves after it has sent, and rank 2 without ever connecting. Rank 3 sends after that. */
static void leave_one_by_one(const struct rank *self)
{
    vb_envelope envelope;
    if (self->rank == 1)
        send_to(self, 0, 1);
    if (self->rank == 3) {
        OK(vb_group_recv(self->group, 0, NULL, 0, NULL, NULL));
        send_to(self, 0, 3);
    }
    if (self->rank != 0)
        return;
    int number;
    OK(vb_group_recv(self->group, VB_ANY_RANK, &number, sizeof number, NULL,
                     VB_OP(.flags = VB_ASYNC, .tag = 3)));
    FAILS(vb_recv(ep_of(self, 1), NULL, 0, NULL, NULL), VB_ECLOSED);
    OK(vb_group_send(self->group, 3, NULL, 0, NULL));
    vb_event event = await_done(self);
    CHECK(event.status == 0 && event.rank == 3);
    FAILS(recv_any(self, 9, &envelope), VB_ECLOSED);
    CHECK_EQ(envelope.rank, -1);
    OK(recv_any(self, 1, &envelope));
    send_to(self, 0, 9);
    OK(recv_any(self, 9, &envelope));
}

TEST(ranks_that_leave_fail_a_receive_only_when_none_is_left)
{
    CHECK(job_run((struct job){.size = 4, .run = leave_one_by_one, .timeout_ms = BRIEF_MS}));
}

/* The others close at about the time when rank 0 dials them. */
static void leave_while_dialled(const struct rank *self)
{
    vb_envelope envelope;
    job_arrive(self);
    job_await(self, self->size);
    if (self->rank == 0)
        FAILS(recv_any(self, 0, &envelope), VB_ECLOSED);
    else
        usleep(BRIEF_MS / 40 * 1000 + (self->rank - 3) * 700);
}

TEST(ranks_that_leave_while_they_are_dialled_are_not_lost)
{
    CHECK(job_run((struct job){.size = 8, .run = leave_while_dialled, .timeout_ms = BRIEF_MS}));
}

static int ranks_dialled(const struct rank *self)
{
    int count = 0;
    for (int rank = 0; rank < self->size; rank++) {
        const vb_ep_info *info;
        OK(vb_ep_query(ep_of(self, rank), &info));
        count += strcmp(info->state, "unused") != 0;
    }
    return count;
}

/* The others make no call until rank 1 has waited for several rounds of dialling. */
static void wait_among_idle_ranks(const struct rank *self)
{
    vb_envelope envelope;
    if (self->rank != 1) {
        job_await(self, 1);
        return;
    }
    int before = ranks_dialled(self);
    do
        FAILS(vb_group_recv(self->group, VB_ANY_RANK, NULL, 0, NULL, VB_OP(.timeout_ms = 300)),
              VB_ETIMEDOUT);
    while (ranks_dialled(self) < 16);
    CHECK_RANGE(ranks_dialled(self), 16, before + 16);
    job_arrive(self);
    FAILS(recv_any(self, 0, &envelope), VB_ECLOSED);
}

TEST(ranks_that_leave_are_all_found_though_an_idle_rank_dials_few)
{
    CHECK(job_run((struct job){.size = 24, .run = wait_among_idle_ranks, .timeout_ms = BRIEF_MS}));
}

static void lose_rank_1(const struct rank *self)
{
    vb_envelope envelope;
    if (self->rank != 0)
        OK(vb_group_recv(self->group, 0, NULL, 0, NULL, NULL));
    if (self->rank == 1)
        raise(SIGKILL);
    if (self->rank == 2) {
        send_to(self, 0, 2);
        return;
    }
    OK(vb_group_send(self->group, 1, NULL, 0, NULL));
    FAILS(recv_any(self, 2, &envelope), VB_EPEER);
    CHECK(envelope.rank == 1 && error_says("rank 1"));
    OK(vb_group_send(self->group, 2, NULL, 0, NULL));
    OK(recv_any(self, 2, &envelope));
    FAILS(recv_any(self, 2, &envelope), VB_EPEER);
    CHECK_STR(vb_error_id(), "rank-lost");
}

TEST(a_lost_rank_is_told_once_and_the_survivors_go_on)
{
    CHECK(job_run((struct job){.size = 3,
                               .run = lose_rank_1,
                               .timeout_ms = BRIEF_MS,
                               .has_victim = true,
                               .victim = 1,
                               .may_close_badly = true}));
}
