/* A deadlock ends in an error that names its cycle, and no other wait is taken for one. */
#include "job.h"

#include <unistd.h>

enum {
    TIMEOUT_MS = 1500, /* long enough for a healthy rank on a busy machine */
    BUSY_US = 2 * TIMEOUT_MS * 1000,
    INTAKE_MIB = 64
};

static char bytes[(INTAKE_MIB + 1) * MIB];

static vb_ep *peer(const struct rank *self, int rank)
{
    vb_ep *ep;
    OK(vb_group_ep(self->group, (rank + self->size) % self->size, &ep));
    return ep;
}

static bool failed_as(int rc, const char *id)
{
    return rc == VB_ETIMEDOUT && strcmp(vb_error_id(), id) == 0;
}

static void run_job(int size, void (*run)(const struct rank *), bool may_close_badly)
{
    CHECK(job_run((struct job){
        .size = size, .run = run, .timeout_ms = TIMEOUT_MS, .may_close_badly = may_close_badly}));
}

/* Each rank that got the deadlock error has called job_arrive(). At least one must have. */
static void expect_deadlock_reported(const struct rank *self)
{
    OK(vb_barrier(self->group, NULL));
    CHECK(job_arrivals(self) >= 1);
}

static void send_past_the_budget(const struct rank *self)
{
    int rc = self->rank < 2 ? vb_send(peer(self, !self->rank), bytes, sizeof bytes, NULL) : 0;
    if (failed_as(rc, "both-sending")) {
        CHECK(error_says("in vb_send() for rank %d", !self->rank) && error_says("intake_bytes"));
        job_arrive(self);
    } else { /* That sender's endpoint still works, so this one then waits for its barrier. */
        CHECK(self->rank == 2 || failed_as(rc, "deadlock"));
    }
    expect_deadlock_reported(self);
}

TEST(two_senders_fail_while_a_third_rank_waits_in_a_barrier)
{
    run_job(3, send_past_the_budget, true);
}

static void receive_first(const struct rank *self)
{
    int rc = vb_recv(peer(self, self->rank - 1), bytes, 1, NULL, NULL);
    if (rc < 0) {
        CHECK(failed_as(rc, "deadlock"));
        CHECK(error_says("in vb_recv() for rank %d", (self->rank + self->size - 1) % self->size));
        CHECK(self->size < 3 ||
              error_says("for rank %d", (self->rank + self->size - 2) % self->size));
        CHECK(self->size <= 6 ? error_says("this process") : error_says("cycle of %d", self->size));
        job_arrive(self);
    }
    OK(vb_send(peer(self, self->rank + 1), "x", 1, NULL));
    if (rc < 0)
        OK(vb_recv(peer(self, self->rank - 1), bytes, 1, NULL, NULL));
    expect_deadlock_reported(self);
}

TEST(a_ring_of_receives_fails_and_its_endpoints_go_on)
{
    run_job(1, receive_first, false);
    run_job(3, receive_first, false);
    run_job(12, receive_first, false);
}

static void receive_across_a_barrier(const struct rank *self)
{
    if (self->rank == 1) {
        CHECK(failed_as(vb_recv(peer(self, 3), bytes, 1, NULL, NULL), "deadlock"));
        CHECK(error_says("which waits in a collective call"));
    }
    OK(vb_barrier(self->group, NULL));
    if (self->rank == 3)
        OK(vb_send(peer(self, 1), "x", 1, NULL));
    if (self->rank == 1)
        OK(vb_recv(peer(self, 3), bytes, 1, NULL, NULL));
}

TEST(a_cycle_through_a_collective_fails_the_other_call_and_spares_the_group)
{
    run_job(5, receive_across_a_barrier, false);
}

static void call_two_groups_in_opposite_orders(const struct rank *self)
{
    vb_group *second;
    OK(vb_group_join(self->ctx, self->options, &second));
    int rc = vb_barrier(self->rank ? second : self->group, NULL);
    if (failed_as(rc, "deadlock"))
        job_arrive(self);
    else
        CHECK(rc < 0 && !error_says("died"));
    CHECK(job_arrivals(self) >= 1);
}

TEST(a_cycle_of_collectives_alone_fails_one_of_them)
{
    run_job(2, call_two_groups_in_opposite_orders, true);
}

/* The last rank uses up the others' shared intake budget. They then all send first, in a ring. */
static void send_first_after_a_flood(const struct rank *self)
{
    int ring = self->size - 1;
    for (int i = 0; self->rank == ring && i < ring * INTAKE_MIB; i++)
        OK(vb_send(peer(self, i % ring), bytes, MIB, NULL));
    OK(vb_barrier(self->group, NULL));
    if (self->rank < ring) {
        OK(vb_send(peer(self, (self->rank + 1) % ring), bytes, MIB, NULL));
        OK(vb_recv(peer(self, (self->rank + ring - 1) % ring), bytes, MIB, NULL, NULL));
        for (int i = 0; i < INTAKE_MIB; i++)
            OK(vb_recv(peer(self, ring), bytes, MIB, NULL, NULL));
    }
    OK(vb_barrier(self->group, NULL));
}

TEST(one_peers_flood_does_not_use_up_anothers_share)
{
    run_job(3, send_first_after_a_flood, false);
    run_job(4, send_first_after_a_flood, false);
}

static void send_while_the_receiver_waits_for_a_third(const struct rank *self)
{
    if (self->rank == 0) {
        OK(vb_send(peer(self, 1), bytes, MIB, NULL));
        OK(vb_send(peer(self, 2), bytes, 1, NULL));
    } else if (self->rank == 1) {
        OK(vb_recv(peer(self, 2), bytes, 1, NULL, NULL));
        OK(vb_recv(peer(self, 0), bytes, MIB, NULL, NULL));
    } else {
        OK(vb_recv(peer(self, 0), bytes, 1, NULL, NULL));
        OK(vb_send(peer(self, 1), bytes, 1, NULL));
    }
}

TEST(a_cycle_that_intake_can_end_is_no_error)
{
    run_job(3, send_while_the_receiver_waits_for_a_third, false);
}

static void stream_to_a_rank_that_waits_for_a_busy_one(const struct rank *self)
{
    int count = 2 * INTAKE_MIB;
    if (self->rank == 0) {
        OK(vb_send(peer(self, 1), bytes, MIB, NULL));
        for (int i = 0; i < count; i++)
            OK(vb_recv(peer(self, 2), bytes, MIB, NULL, NULL));
    } else if (self->rank == 1) {
        usleep(BUSY_US);
        OK(vb_recv(peer(self, 0), bytes, MIB, NULL, NULL));
    }
    for (int i = 0; self->rank == 2 && i < count; i++)
        OK(vb_send(peer(self, 0), bytes, MIB, NULL));
    OK(vb_barrier(self->group, NULL));
}

TEST(a_chain_that_ends_at_a_busy_rank_waits_for_it)
{
    run_job(4, stream_to_a_rank_that_waits_for_a_busy_one, false);
}

static void wait_for_each_other_with_a_timeout(const struct rank *self)
{
    if (self->rank == 0) {
        int rc = vb_recv(peer(self, 1), bytes, 1, NULL, VB_OP(.timeout_ms = 2 * TIMEOUT_MS));
        CHECK(failed_as(rc, "timeout") && error_says("which waits in vb_recv() for this process"));
        OK(vb_send(peer(self, 1), bytes, 1, NULL));
    } else {
        OK(vb_recv(peer(self, 0), bytes, 1, NULL, NULL));
    }
}

TEST(a_cycle_with_a_timeout_in_it_ends_by_that_which_names_it)
{
    run_job(2, wait_for_each_other_with_a_timeout, false);
}

enum {
    LOANS = 16,
    LOAN_BYTES = 32000 /* so many of these fill a window */
};

static void answer_while_holding_every_buffer(const struct rank *self)
{
    vb_ep *ep = peer(self, !self->rank);
    const void *kept[LOANS];
    for (int i = 0; i < LOANS; i++)
        OK(vb_send(ep, bytes, LOAN_BYTES, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    for (int i = 0; i < LOANS; i++) {
        vb_event event;
        CHECK(vb_poll(self->ctx, &event, 1, VB_FOREVER) == 1 && event.kind == VB_EV_MESSAGE);
        OK(vb_keep(self->ctx, kept[i] = event.data));
    }
    for (int i = 0; i < LOANS; i++)
        OK(vb_send(ep, kept[i], LOAN_BYTES, NULL));
    for (int i = 0; i < LOANS; i++) {
        OK(vb_release(self->ctx, kept[i]));
        OK(vb_recv(ep, bytes, LOAN_BYTES, NULL, NULL));
    }
    OK(vb_barrier(self->group, NULL));
}

TEST(lent_messages_are_taken_in_like_unread_ones)
{
    run_job(2, answer_while_holding_every_buffer, false);
}

/* Rank 1 forwards more than rank 2's window holds, straight from its receive buffers. */
static void relay_into_a_cycle(const struct rank *self)
{
    const int count = LOANS + LOANS / 2;
    if (self->rank == 0) {
        for (int i = 0; i < count; i++)
            OK(vb_send(peer(self, 1), bytes, LOAN_BYTES, NULL));
        OK(vb_recv(peer(self, 1), bytes, 1, NULL, NULL));
        OK(vb_send(peer(self, 2), bytes, 1, NULL));
    } else if (self->rank == 1) {
        for (int i = 0; i < count; i++) {
            vb_event event;
            CHECK(vb_poll(self->ctx, &event, 1, VB_FOREVER) == 1 && event.kind == VB_EV_MESSAGE);
            OK(vb_send(peer(self, 2), event.data, event.len, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
        }
        OK(vb_flush(peer(self, 2), NULL));
        OK(vb_send(peer(self, 0), bytes, 1, NULL));
    } else {
        OK(vb_recv(peer(self, 0), bytes, 1, NULL, NULL));
        for (int i = 0; i < count; i++)
            OK(vb_recv(peer(self, 1), bytes, LOAN_BYTES, NULL, NULL));
    }
    OK(vb_barrier(self->group, NULL));
}

TEST(a_cycle_through_relayed_messages_is_found)
{
    run_job(3, relay_into_a_cycle, false);
}

static void flush_before_sending(const struct rank *self)
{
    vb_ep *ep = peer(self, !self->rank);
    OK(vb_recv(ep, bytes, 1, NULL, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    int rc = vb_flush(ep, NULL);
    if (rc != VB_EPEER) {
        CHECK(failed_as(rc, "deadlock") && error_says("behind a VB_QUIET receive"));
        job_arrive(self);
    }
    expect_deadlock_reported(self);
}

TEST(a_cycle_of_flushes_names_the_receives_that_they_wait_for)
{
    run_job(2, flush_before_sending, true);
}
