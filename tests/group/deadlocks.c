/* Cycles of blocked calls end in an error that names them, and nothing else is taken for one. */
#include "job.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define MIB ((size_t)1 << 20)

enum {
    TIMEOUT_MS = 1500, /* long enough for a healthy rank on a busy machine */
    BUSY_US = 2 * TIMEOUT_MS * 1000,
    INTAKE_MIB = 64
};

static char bytes[(INTAKE_MIB + 1) * MIB];

static vb_ep *peer(const struct rank *self, int rank)
{
    vb_ep *ep;
    MUST(vb_group_ep(self->group, (rank + self->size) % self->size, &ep));
    return ep;
}

static bool failed_as(int rc, const char *id)
{
    return rc == VB_ETIMEDOUT && strcmp(vb_error_id(), id) == 0;
}

static void run(int size, void (*play)(const struct rank *), bool may_close_badly)
{
    assert_true(job_run((struct job){
        .size = size, .play = play, .timeout_ms = TIMEOUT_MS, .may_close_badly = may_close_badly}));
}

/* Whoever is told of the cycle counts itself, and at least one must be. */
static void expect_some_told(const struct rank *self)
{
    MUST(vb_barrier(self->group, NULL));
    REQUIRE(job_arrivals(self) >= 1);
}

static void send_past_the_budget(const struct rank *self)
{
    int rc = self->rank < 2 ? vb_send(peer(self, !self->rank), bytes, sizeof bytes, NULL) : 0;
    if (failed_as(rc, "both-sending")) {
        REQUIRE(error_says("in vb_send() for rank %d", !self->rank) && error_says("intake_bytes"));
        job_arrive(self);
    } else {
        REQUIRE(self->rank == 2 || (rc == VB_EPEER && error_says("gave up")));
    }
    expect_some_told(self);
}

static void two_senders_fail_while_a_third_rank_waits_in_a_barrier(void **state)
{
    (void)state;
    run(3, send_past_the_budget, true);
}

static void receive_first(const struct rank *self)
{
    int rc = vb_recv(peer(self, self->rank - 1), bytes, 1, NULL, NULL);
    if (rc < 0) {
        REQUIRE(failed_as(rc, "deadlock"));
        REQUIRE(error_says("in vb_recv() for rank %d", (self->rank + self->size - 1) % self->size));
        REQUIRE(self->size < 3 ||
                error_says("for rank %d", (self->rank + self->size - 2) % self->size));
        REQUIRE(self->size <= 6 ? error_says("this process")
                                : error_says("cycle of %d", self->size));
        job_arrive(self);
    }
    MUST(vb_send(peer(self, self->rank + 1), "x", 1, NULL));
    if (rc < 0)
        MUST(vb_recv(peer(self, self->rank - 1), bytes, 1, NULL, NULL));
    expect_some_told(self);
}

static void a_ring_of_receives_fails_and_its_endpoints_go_on(void **state)
{
    (void)state;
    run(1, receive_first, false);
    run(3, receive_first, false);
    run(12, receive_first, false);
}

static void receive_across_a_barrier(const struct rank *self)
{
    if (self->rank == 1) {
        REQUIRE(failed_as(vb_recv(peer(self, 3), bytes, 1, NULL, NULL), "deadlock"));
        REQUIRE(error_says("which waits in a collective call"));
    }
    MUST(vb_barrier(self->group, NULL));
    if (self->rank == 3)
        MUST(vb_send(peer(self, 1), "x", 1, NULL));
    if (self->rank == 1)
        MUST(vb_recv(peer(self, 3), bytes, 1, NULL, NULL));
}

static void a_cycle_through_a_collective_fails_the_other_call_and_spares_the_group(void **state)
{
    (void)state;
    run(5, receive_across_a_barrier, false);
}

static void call_two_groups_in_opposite_orders(const struct rank *self)
{
    vb_group *second;
    MUST(vb_group_join(self->ctx, self->options, &second));
    int rc = vb_barrier(self->rank ? second : self->group, NULL);
    if (failed_as(rc, "deadlock"))
        job_arrive(self);
    else
        REQUIRE(rc < 0 && !error_says("died"));
    REQUIRE(job_arrivals(self) >= 1);
}

static void a_cycle_of_collectives_alone_fails_one_of_them(void **state)
{
    (void)state;
    run(2, call_two_groups_in_opposite_orders, true);
}

/* The last rank fills every other's common intake, and those then all send first round a ring. */
static void send_first_after_a_flood(const struct rank *self)
{
    int ring = self->size - 1;
    for (int i = 0; self->rank == ring && i < ring * INTAKE_MIB; i++)
        MUST(vb_send(peer(self, i % ring), bytes, MIB, NULL));
    MUST(vb_barrier(self->group, NULL));
    if (self->rank < ring) {
        MUST(vb_send(peer(self, (self->rank + 1) % ring), bytes, MIB, NULL));
        MUST(vb_recv(peer(self, (self->rank + ring - 1) % ring), bytes, MIB, NULL, NULL));
        for (int i = 0; i < INTAKE_MIB; i++)
            MUST(vb_recv(peer(self, ring), bytes, MIB, NULL, NULL));
    }
    MUST(vb_barrier(self->group, NULL));
}

static void one_peers_flood_does_not_use_up_anothers_share(void **state)
{
    (void)state;
    run(3, send_first_after_a_flood, false);
    run(4, send_first_after_a_flood, false);
}

static void send_while_the_receiver_waits_for_a_third(const struct rank *self)
{
    if (self->rank == 0) {
        MUST(vb_send(peer(self, 1), bytes, MIB, NULL));
        MUST(vb_send(peer(self, 2), bytes, 1, NULL));
    } else if (self->rank == 1) {
        MUST(vb_recv(peer(self, 2), bytes, 1, NULL, NULL));
        MUST(vb_recv(peer(self, 0), bytes, MIB, NULL, NULL));
    } else {
        MUST(vb_recv(peer(self, 0), bytes, 1, NULL, NULL));
        MUST(vb_send(peer(self, 1), bytes, 1, NULL));
    }
}

static void a_cycle_that_intake_can_end_is_no_error(void **state)
{
    (void)state;
    run(3, send_while_the_receiver_waits_for_a_third, false);
}

static void stream_to_a_rank_that_waits_for_a_busy_one(const struct rank *self)
{
    int count = 2 * INTAKE_MIB;
    if (self->rank == 0) {
        MUST(vb_send(peer(self, 1), bytes, MIB, NULL));
        for (int i = 0; i < count; i++)
            MUST(vb_recv(peer(self, 2), bytes, MIB, NULL, NULL));
    } else if (self->rank == 1) {
        usleep(BUSY_US);
        MUST(vb_recv(peer(self, 0), bytes, MIB, NULL, NULL));
    }
    for (int i = 0; self->rank == 2 && i < count; i++)
        MUST(vb_send(peer(self, 0), bytes, MIB, NULL));
    MUST(vb_barrier(self->group, NULL));
}

static void a_chain_that_ends_at_a_busy_rank_waits_for_it(void **state)
{
    (void)state;
    run(4, stream_to_a_rank_that_waits_for_a_busy_one, false);
}

static void wait_for_each_other_with_a_timeout(const struct rank *self)
{
    if (self->rank == 0) {
        int rc = vb_recv(peer(self, 1), bytes, 1, NULL, VB_OP(.timeout_ms = 2 * TIMEOUT_MS));
        REQUIRE(failed_as(rc, "timeout") &&
                error_says("which waits in vb_recv() for this process"));
        MUST(vb_send(peer(self, 1), bytes, 1, NULL));
    } else {
        MUST(vb_recv(peer(self, 0), bytes, 1, NULL, NULL));
    }
}

static void a_cycle_with_a_timeout_in_it_ends_by_that_which_names_it(void **state)
{
    (void)state;
    run(2, wait_for_each_other_with_a_timeout, false);
}

enum mishap {
    COPIED_SEND,
    SEND_IN_PLACE,
    FLUSH,
    STALE_KEY,
    MISHAPS
};

static int meet_with(enum mishap mishap, vb_ep *ep, vb_mem *mem)
{
    char key[VB_KEY_MAX];
    const vb_op *hasty = VB_OP(.timeout_ms = 50, .mem = mishap == SEND_IN_PLACE ? mem : NULL);
    MUST(vb_recv(ep, key, sizeof key, NULL, NULL));
    if (mishap == STALE_KEY)
        return vb_get(ep, bytes, 8, key, 0, NULL);
    if (mishap != FLUSH)
        return vb_send(ep, vb_mem_base(mem), MIB, hasty);
    MUST(vb_send(ep, vb_mem_base(mem), MIB, VB_OP(.flags = VB_ASYNC, .mem = mem)));
    return vb_flush(ep, hasty);
}

static void fail_an_endpoint_between_barriers(const struct rank *self)
{
    enum mishap mishap = *(const enum mishap *)self->argument;
    char key[VB_KEY_MAX];
    size_t len;
    vb_mem *mem, *freed;
    MUST(vb_mem_alloc(self->ctx, MIB, NULL, &mem));
    if (self->rank == 0) {
        REQUIRE(meet_with(mishap, peer(self, 1), mem) ==
                (mishap == STALE_KEY ? VB_EACCESS : VB_ETIMEDOUT));
        REQUIRE(vb_send(peer(self, 1), "x", 1, NULL) < 0);
        job_arrive(self);
    } else if (self->rank == 1) {
        MUST(vb_mem_alloc(self->ctx, 8, VB_MEM_OPTIONS(.flags = VB_MEM_GET), &freed));
        const void *own = vb_mem_key(freed, &len);
        memcpy(key, own, len);
        MUST(vb_mem_free(freed));
        MUST(vb_send(peer(self, 0), key, len, NULL));
        job_await(self, 1);
        REQUIRE(vb_recv(peer(self, 0), vb_mem_base(mem), MIB, NULL, VB_OP(.mem = mem)) == VB_EPEER);
        REQUIRE(error_says("rank 0") && error_says("gave up"));
    }
    memset(vb_mem_base(mem), self->rank + 1, MIB);
    MUST(vb_broadcast(self->group, vb_mem_base(mem), MIB, 0, VB_OP(.mem = mem)));
    REQUIRE(((char *)vb_mem_base(mem))[MIB - 1] == 1);
    MUST(vb_barrier(self->group, NULL));
    MUST(vb_mem_free(mem));
}

static void a_failed_endpoint_leaves_the_collectives_working(void **state)
{
    (void)state;
    for (enum mishap mishap = 0; mishap < MISHAPS; mishap++)
        assert_true(job_run((struct job){.size = 3,
                                         .play = fail_an_endpoint_between_barriers,
                                         .argument = &mishap,
                                         .may_close_badly = true}));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_senders_fail_while_a_third_rank_waits_in_a_barrier),
        cmocka_unit_test(a_ring_of_receives_fails_and_its_endpoints_go_on),
        cmocka_unit_test(a_cycle_through_a_collective_fails_the_other_call_and_spares_the_group),
        cmocka_unit_test(a_cycle_of_collectives_alone_fails_one_of_them),
        cmocka_unit_test(one_peers_flood_does_not_use_up_anothers_share),
        cmocka_unit_test(a_cycle_that_intake_can_end_is_no_error),
        cmocka_unit_test(a_chain_that_ends_at_a_busy_rank_waits_for_it),
        cmocka_unit_test(a_cycle_with_a_timeout_in_it_ends_by_that_which_names_it),
        cmocka_unit_test(a_failed_endpoint_leaves_the_collectives_working),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
