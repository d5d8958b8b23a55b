/* Collective calls that are async, come from several threads, or are interrupted. */
#include "../group/job.h"
#include "support/measure.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ASYNC(number, ...) VB_OP(.flags = VB_ASYNC, .user = (void *)(intptr_t)(number), __VA_ARGS__)

enum {
    KINDS = 10,
    RANKS_MAX = 18,
    LONG_BYTES = 1 << 20
};

/* Ranks that leave first are reported too. */
static vb_event next_event(const struct rank *self)
{
    vb_event event;
    do
        CHECK_EQ(vb_poll(self->ctx, &event, 1, VB_FOREVER), 1);
    while (event.kind == VB_EV_ENDED);
    return event;
}

static void expect_done(const struct rank *self, intptr_t number, int status)
{
    vb_event event = next_event(self);
    CHECK_EQ(event.kind, VB_EV_DONE);
    CHECK_EQ((intptr_t)event.user, number);
    CHECK_EQ(event.status, status);
    CHECK(!event.ep);
}

static void expect_no_more(const struct rank *self)
{
    for (vb_event event; OK(vb_poll(self->ctx, &event, 1, 0));)
        CHECK_EQ(event.kind, VB_EV_ENDED);
}

/* Connect, and have every rank out of that call, so that no later failure can reach it. */
static void meet(const struct rank *self)
{
    OK(vb_barrier(self->group, NULL));
    job_arrive(self);
    job_await(self, self->size);
}

static int call(const struct rank *self, int kind, uint8_t *out, uint8_t *in, size_t len,
                const vb_op *op)
{
    vb_group *group = self->group;
    int root = kind % self->size;
    struct iovec outs[RANKS_MAX], ins[RANKS_MAX];
    switch (kind) {
    case 0:
        return vb_barrier(group, op);
    case 1:
    case 2: /* The second is made before the first has learnt where the ranks are. */
        return vb_broadcast(group, self->rank == root ? out : in, len, root, op);
    case 3:
        return vb_scatter(group, out, in, len, root, op);
    case 4:
        return vb_gather(group, out, in, len, root, op);
    case 5:
        return vb_all_gather(group, out, in, len, op);
    case 6:
        return vb_all_to_all(group, out, in, len, op);
    case 7:
        return vb_all_reduce(group, out, in, len / 4, VB_UINT32, VB_SUM, op);
    case 8:
        return vb_reduce_scatter(group, out, in, len / 4, VB_UINT32, VB_MAX, op);
    default:
        for (int rank = 0; rank < self->size; rank++) {
            size_t piece = len / 2 * ((rank + self->rank) % 3);
            outs[rank] = (struct iovec){out + rank * len, piece};
            ins[rank] = (struct iovec){in + rank * len, piece};
        }
        return vb_all_to_all_varying(group, outs, ins, op);
    }
}

/* tests/group checks the bytes of the blocking calls. The last rank blocks in both rounds. */
static void compare_with_blocking(const struct rank *self)
{
    for (const size_t *len = self->argument; *len; len++) {
        size_t all = self->size * *len;
        uint8_t *out = allocate(all), *in = allocate(KINDS * all), *expected = allocate(all);
        for (size_t at = 0; at < all; at++)
            out[at] = at * 7 + at / 251 + self->rank * 13 + 1;
        bool is_async = self->rank != self->size - 1 || self->size == 1;
        for (int kind = 0; kind < KINDS; kind++)
            OK(call(self, kind, out, in + kind * all, *len, is_async ? ASYNC(kind) : NULL));
        for (int kind = 0; is_async && kind < KINDS; kind++)
            expect_done(self, kind, 0);
        for (int kind = 0; kind < KINDS; kind++) {
            OK(call(self, kind, out, memset(expected, 0, all), *len, NULL));
            CHECK_MEM(in + kind * all, expected, all);
        }
        expect_no_more(self);
        free(out);
        free(in);
        free(expected);
    }
}

TEST(open_async_calls_end_in_order_with_the_bytes_of_blocking_ones)
{
    static const size_t lengths[] = {80000, 8, 3000, 0}, relayed[] = {64, 0};
    for (int size = 1; size <= 5; size += size < 3 ? 1 : 2)
        CHECK(
            job_run((struct job){.size = size, .run = compare_with_blocking, .argument = lengths}));
    CHECK(job_run(
        (struct job){.size = RANKS_MAX, .run = compare_with_blocking, .argument = relayed}));
}

/* Rank 0 must receive, combine and send, and makes no call until the others have the result. */
static void reduce_while_rank_0_sleeps(const struct rank *self)
{
    size_t count = LONG_BYTES / sizeof(int32_t);
    int32_t *sums = allocate(LONG_BYTES);
    sums[count - 1] = self->rank + 1;
    OK(vb_all_reduce(self->group, sums, sums, count, VB_INT32, VB_SUM,
                     self->rank ? NULL : ASYNC(1)));
    if (self->rank)
        job_arrive(self);
    job_await(self, self->size - 1);
    if (!self->rank)
        expect_done(self, 1, 0);
    CHECK_EQ(sums[count - 1], 6);
    free(sums);
}

TEST(an_async_call_advances_while_its_program_makes_no_call)
{
    CHECK(job_run((struct job){.size = 3, .run = reduce_while_rank_0_sleeps}));
}

static void fill_the_queue(const struct rank *self)
{
    enum {
        DEPTH = 1024
    };
    if (self->rank)
        job_await(self, 1);
    for (int i = 0; i < DEPTH; i++)
        OK(vb_barrier(self->group, self->rank ? NULL : VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    if (!self->rank) {
        FAILS(vb_barrier(self->group, ASYNC(1)), VB_EAGAIN);
        FAILS(vb_barrier(self->group, ASYNC(1)), VB_EAGAIN);
        job_arrive(self);
        vb_event event = next_event(self);
        CHECK(event.kind == VB_EV_WRITABLE && event.user == self->group && !event.ep);
    }
    OK(vb_barrier(self->group, ASYNC(2)));
    OK(vb_barrier(self->group, NULL));
    expect_done(self, 2, 0);
    expect_no_more(self);
}

TEST(a_full_group_refuses_a_call_and_says_when_there_is_room)
{
    CHECK(job_run((struct job){.size = 2, .run = fill_the_queue}));
}

static void free_a_queued_buffer(const struct rank *self)
{
    vb_mem *named, *unnamed;
    OK(vb_mem_alloc(self->ctx, 4096, NULL, &named));
    OK(vb_mem_alloc(self->ctx, 4096, NULL, &unnamed));
    if (self->rank)
        job_await(self, 1);
    OK(vb_barrier(self->group, ASYNC(1)));
    OK(vb_all_gather(self->group, vb_mem_base(named), vb_mem_base(unnamed), 8,
                     ASYNC(2, .mem = named)));
    if (!self->rank) {
        FAILS(vb_mem_free(named), VB_EBUSY);
        FAILS(vb_mem_free(unnamed), VB_EBUSY);
        job_arrive(self);
    }
    expect_done(self, 1, 0);
    expect_done(self, 2, 0);
    OK(vb_mem_free(named));
    OK(vb_mem_free(unnamed));
}

TEST(the_buffers_of_a_queued_call_cannot_be_freed)
{
    CHECK(job_run((struct job){.size = 2, .run = free_a_queued_buffer}));
}

static void lose_the_last_rank(const struct rank *self)
{
    OK(vb_barrier(self->group, NULL));
    if (self->rank == self->size - 1) {
        job_await(self, self->size - 1);
        raise(SIGKILL);
    }
    CHECK(!vb_group_error(self->group));
    for (int i = 0; i < 3; i++)
        OK(vb_barrier(self->group, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    job_arrive(self);
    for (int i = 0; i < 3; i++)
        expect_done(self, 0, VB_EPEER);
    CHECK_CONTAINS(vb_group_error(self->group), "rank 2 ");
    FAILS(vb_barrier(self->group, ASYNC(1)), VB_EPEER);
    expect_no_more(self);
}

TEST(a_lost_rank_fails_each_open_call_once)
{
    CHECK(job_run((struct job){.size = 3,
                               .run = lose_the_last_rank,
                               .timeout_ms = 2000,
                               .has_victim = true,
                               .victim = 2,
                               .may_close_badly = true}));
}

/* Only the timers of the background can find the fault, since rank 0 makes no call meanwhile. */
static void time_out_behind_an_untimed_call(const struct rank *self)
{
    meet(self);
    if (self->rank) {
        job_await(self, self->size + 1);
        return;
    }
    uint8_t *piece = allocate(8);
    vb_mem *mem;
    OK(vb_mem_register(self->ctx, piece, 8, NULL, &mem));
    OK(vb_barrier(self->group, ASYNC(1)));
    OK(vb_broadcast(self->group, piece, 8, 0, ASYNC(2, .timeout_ms = 100)));
    while (vb_mem_free(mem) == VB_EBUSY)
        sleep_ms(5);
    expect_done(self, 1, VB_ETIMEDOUT);
    expect_done(self, 2, VB_ETIMEDOUT);
    CHECK_CONTAINS(vb_group_error(self->group), "rank 1 kept rank 0 waiting in call 2");
    job_arrive(self);
    free(piece);
}

TEST(a_timeout_names_the_absent_rank_from_the_background)
{
    CHECK(job_run((struct job){.size = 2, .run = time_out_behind_an_untimed_call}));
}

static void wait_for_different_roots(const struct rank *self)
{
    int value;
    OK(vb_broadcast(self->group, &value, sizeof value, !self->rank, ASYNC(1)));
    expect_done(self, 1, VB_EINVAL);
    CHECK_CONTAINS(vb_group_error(self->group), "with root 1");
    job_arrive(self);
    job_await(self, 2);
}

TEST(async_calls_that_wait_for_each_other_are_found_to_disagree)
{
    CHECK(job_run((struct job){.size = 2, .run = wait_for_different_roots}));
}

static void close_with_open_calls(const struct rank *self)
{
    static uint8_t bytes[LONG_BYTES];
    meet(self);
    if (self->rank) {
        vb_event event;
        CHECK_EQ(vb_poll(self->ctx, &event, 1, VB_FOREVER), 1);
        CHECK_EQ(event.kind, VB_EV_ENDED);
        FAILS(vb_barrier(self->group, NULL), VB_EPEER);
        CHECK_STR(vb_error_id(), "rank-left");
        return;
    }
    OK(vb_gather(self->group, bytes, NULL, sizeof bytes, 1, ASYNC(1)));
    OK(vb_barrier(self->group, ASYNC(2)));
}

TEST(closing_ends_open_calls_and_tells_the_other_ranks)
{
    CHECK(job_run((struct job){.size = 2, .run = close_with_open_calls, .may_close_badly = true}));
}

/* Ranks 0 and 1 wait for each other, until rank 2 lets the open call of rank 0 go on. */
static void wait_round_an_open_call(const struct rank *self)
{
    vb_ep *ep;
    int value = 0;
    OK(vb_barrier(self->group, NULL));
    OK(vb_group_ep(self->group, !self->rank, &ep));
    if (self->rank == 2)
        sleep_ms(2500);
    OK(vb_all_reduce(self->group, &value, &value, 1, VB_INT32, VB_SUM,
                     self->rank ? NULL : ASYNC(1)));
    if (self->rank == 1)
        OK(vb_send(ep, "x", 1, NULL));
    if (self->rank == 0)
        OK(vb_recv(ep, &value, 1, NULL, NULL));
    OK(vb_barrier(self->group, NULL));
}

TEST(a_cycle_that_an_open_call_will_end_is_no_deadlock)
{
    CHECK(job_run((struct job){.size = 3, .run = wait_round_an_open_call, .timeout_ms = 2000}));
}

enum {
    THREADS = 3,
    ROUNDS = 50
};

/* Whichever calls meet, each is the same. */
static void *count_ranks(void *group)
{
    for (int i = 0; i < ROUNDS; i++) {
        int count = 1;
        OK(vb_all_reduce(group, &count, &count, 1, VB_INT32, VB_SUM, NULL));
        CHECK_EQ(count, vb_group_size(group));
    }
    return NULL;
}

static void call_from_threads(const struct rank *self)
{
    pthread_t threads[THREADS];
    vb_group *part;
    OK(vb_group_split(self->group, self->rank > 0, 0, NULL, &part));
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, count_ranks, self->group), 0);
    count_ranks(part);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

TEST(threads_share_one_group_and_use_another_meanwhile)
{
    CHECK(job_run((struct job){.size = 3, .run = call_from_threads}));
}

static void *interrupt_soon(void *ctx)
{
    sleep_ms(50);
    OK(vb_interrupt(ctx));
    return NULL;
}

static void interrupt_a_call(const struct rank *self, int kind)
{
    uint8_t out[16] = {0}, in[16];
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, interrupt_soon, self->ctx), 0);
    FAILS(call(self, kind, out, in, 8, NULL), VB_EINTR);
    pthread_join(thread, NULL);
}

static void interrupt_harmlessly(const struct rank *self)
{
    enum {
        BROADCAST_FROM_1 = 1
    };
    OK(vb_barrier(self->group, NULL));
    if (self->rank) {
        job_await(self, 1);
    } else {
        interrupt_a_call(self, BROADCAST_FROM_1);
        FAILS(vb_barrier(self->group, NULL), VB_EINTR);
        OK(vb_interrupt_clear(self->ctx));
    }
    OK(vb_barrier(self->group, ASYNC(1)));
    if (!self->rank) {
        interrupt_a_call(self, 0); /* It is queued. */
        CHECK_CONTAINS(vb_error(), "before it had any effect");
        OK(vb_interrupt_clear(self->ctx));
        job_arrive(self);
    }
    int value = self->rank;
    OK(vb_broadcast(self->group, &value, sizeof value, 1, NULL));
    CHECK_EQ(value, 1);
    expect_done(self, 1, 0);
}

TEST(an_interrupted_call_that_has_exchanged_nothing_leaves_the_group_working)
{
    CHECK(job_run((struct job){.size = 2, .run = interrupt_harmlessly}));
}

struct interrupter {
    pthread_t thread;
    vb_ctx *ctx;
    atomic_bool must_stop;
};

static void *keep_interrupting(void *argument)
{
    struct interrupter *interrupter = argument;
    while (!interrupter->must_stop) {
        sleep_ms(2);
        OK(vb_interrupt(interrupter->ctx));
    }
    return NULL;
}

static void begin_interrupting(const struct rank *self, struct interrupter *interrupter)
{
    *interrupter = (struct interrupter){.ctx = self->ctx};
    CHECK_EQ(pthread_create(&interrupter->thread, NULL, keep_interrupting, interrupter), 0);
}

static void end_interrupting(struct interrupter *interrupter)
{
    interrupter->must_stop = true;
    pthread_join(interrupter->thread, NULL);
    OK(vb_interrupt_clear(interrupter->ctx));
}

/* Whether the call that gave @rc is paused. Either way it can be made again. */
static bool is_paused(const struct rank *self, int rc)
{
    CHECK_EQ(rc, VB_EINTR);
    bool is_part_way = strstr(vb_error(), "part way");
    OK(vb_interrupt_clear(self->ctx));
    return is_part_way;
}

/* The last rank makes each call only once the others have been interrupted in it, or are done. */
static void repeat_until_done(const struct rank *self)
{
    size_t len = *(const size_t *)self->argument, all = self->size * len;
    uint8_t *out = mmap(NULL, 2 * all, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *in = out + all, *expected = allocate(all);
    for (size_t at = 0; at < all; at++)
        out[at] = at * 7 + at / 251 + self->rank * 13 + 1;
    for (int kind = 0; kind < KINDS; kind++) {
        struct interrupter interrupter;
        bool has_arrived = self->rank == self->size - 1;
        OK(call(self, kind, out, memset(expected, 0, all), len, NULL));
        memset(in, 0, all);
        if (has_arrived)
            job_await(self, (kind + 1) * (self->size - 1));
        begin_interrupting(self, &interrupter);
        for (int rc; (rc = call(self, kind, out, in, len, NULL));) {
            is_paused(self, rc);
            if (has_arrived)
                continue;
            /* The late rank may now make the call, and nothing may touch these buffers. */
            CHECK_EQ(mprotect(out, 2 * all, PROT_NONE), 0);
            job_arrive(self);
            has_arrived = true;
            sleep_ms(5);
            expect_no_more(self);
            CHECK_EQ(mprotect(out, 2 * all, PROT_READ | PROT_WRITE), 0);
        }
        end_interrupting(&interrupter);
        if (!has_arrived)
            job_arrive(self);
        CHECK_MEM(in, expected, all);
    }
    free(expected);
    munmap(out, 2 * all);
}

/* With 3 ranks the longer one gives a ring two lanes, so that a recall has messages behind it. */
TEST(an_interrupted_call_lets_go_of_its_buffers_and_goes_on_when_it_is_repeated)
{
    static const size_t lengths[] = {8, 400000, 70000};
    for (int i = 0; i < 3; i++)
        CHECK(job_run((struct job){
            .size = i < 2 ? 3 : 2, .run = repeat_until_done, .argument = &lengths[i]}));
}

static void pause_a_sum(const struct rank *self, int *sum)
{
    struct interrupter interrupter;
    begin_interrupting(self, &interrupter);
    while (!is_paused(self, vb_all_reduce(self->group, sum, sum, 1, VB_INT32, VB_SUM, NULL)))
        ;
    end_interrupting(&interrupter);
}

static void make_other_calls_while_paused(const struct rank *self)
{
    int sum = self->rank + 1, other = 0;
    meet(self);
    if (self->rank) {
        job_await(self, self->size + 1);
    } else {
        pause_a_sum(self, &sum);
        FAILS(vb_barrier(self->group, ASYNC(1)), VB_EINVAL);
        CHECK_CONTAINS(vb_error(), "call 2, vb_all_reduce()");
        FAILS(vb_all_reduce(self->group, &sum, &other, 1, VB_INT32, VB_SUM, NULL), VB_EINVAL);
        job_arrive(self);
    }
    OK(vb_all_reduce(self->group, &sum, &sum, 1, VB_INT32, VB_SUM, ASYNC(2)));
    expect_done(self, 2, 0);
    CHECK_EQ(sum, 3);
}

TEST(a_paused_call_must_be_repeated_before_any_other)
{
    CHECK(job_run((struct job){.size = 2, .run = make_other_calls_while_paused}));
}

static void time_out_behind_a_paused_rank(const struct rank *self)
{
    static int values[2][LONG_BYTES / sizeof(int)];
    meet(self);
    if (self->rank) {
        job_await(self, self->size + 1);
        FAILS(vb_all_gather(self->group, values[1], values, LONG_BYTES, VB_OP(.timeout_ms = 100)),
              VB_ETIMEDOUT);
        CHECK_CONTAINS(vb_error(), "rank 0 kept rank 1 waiting");
        return;
    }
    struct interrupter interrupter;
    begin_interrupting(self, &interrupter);
    while (!is_paused(self, vb_all_gather(self->group, values[0], values, LONG_BYTES, NULL)))
        ;
    end_interrupting(&interrupter);
    job_arrive(self);
    while (!vb_group_error(self->group))
        sleep_ms(5);
    FAILS(vb_all_gather(self->group, values[0], values, LONG_BYTES, NULL), VB_ETIMEDOUT);
}

TEST(a_rank_that_does_not_repeat_its_call_is_absent)
{
    CHECK(job_run(
        (struct job){.size = 2, .run = time_out_behind_a_paused_rank, .may_close_badly = true}));
}

static void split_twice(const struct rank *self)
{
    vb_group *part;
    struct interrupter interrupter;
    meet(self);
    if (self->rank == 0) {
        job_await(self, self->size + 1);
    } else { /* It sends first, so its call is paused and not undone. */
        begin_interrupting(self, &interrupter);
        while (!is_paused(self, vb_group_split(self->group, 0, -self->rank, NULL, &part)))
            ;
        end_interrupting(&interrupter);
        FAILS(vb_group_split(self->group, 1, -self->rank, NULL, &part), VB_EINVAL);
        job_arrive(self);
    }
    OK(vb_group_split(self->group, 0, -self->rank, NULL, &part));
    CHECK_EQ(vb_group_rank(part), !self->rank);
    OK(vb_barrier(part, NULL));
}

TEST(an_interrupted_split_can_be_repeated)
{
    CHECK(job_run((struct job){.size = 2, .run = split_twice}));
}

static void free_while_paused(const struct rank *self)
{
    int sum = 0;
    meet(self);
    if (self->rank) {
        while (!vb_group_error(self->group))
            sleep_ms(5);
        FAILS(vb_barrier(self->group, NULL), VB_EPEER);
        CHECK_STR(vb_error_id(), "rank-left");
    } else {
        pause_a_sum(self, &sum);
        OK(vb_group_free(self->group));
    }
}

TEST(freeing_a_group_with_a_paused_call_tells_the_other_ranks)
{
    CHECK(job_run((struct job){.size = 2, .run = free_while_paused, .may_close_badly = true}));
}

static void copy_a_long_piece(const struct rank *self)
{
    const size_t len = 9 * LONG_BYTES + 3;
    uint8_t *out = allocate(len), *in = allocate(len);
    for (int is_async = 0; is_async < 2; is_async++) {
        for (size_t at = len - 1; at < len; at -= 4099)
            out[at] = at / 4099 + is_async;
        OK(vb_all_gather(self->group, out, in, len, is_async ? ASYNC(1) : NULL));
        if (is_async)
            expect_done(self, 1, 0);
        CHECK(!memcmp(in, out, len));
    }
    free(out);
    free(in);
}

TEST(a_long_copy_is_whole_though_it_is_made_in_slices)
{
    CHECK(job_run((struct job){.size = 1, .run = copy_a_long_piece}));
}
