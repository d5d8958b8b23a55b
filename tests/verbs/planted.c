/*
 * Programs with one classic mistake each, and their right twins, for strict.sh.
 *
 * usage: verbs_planted NAME wrong|right
 *
 * Where strict mode can prove the mistake, the program checks nothing, as a careless one would.
 * Where it can only expose it, the program checks its data.
 */
#include "child.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    BYTES = 1024,
    ELSEWHERE = 8192
};

static bool is_wrong;

static void post_work(struct end *end, struct work work)
{
    assert_int_equal(try_post(end, work), 0);
}

static void expect_successes(struct end *end, int count)
{
    while (count--)
        expect(end, IBV_WC_SUCCESS);
}

static void reuse_send_buffer(void)
{
    struct pair p = pair_connect((struct shape){0});
    receive(p.b, 0, BYTES);
    post(p.a, IBV_WR_SEND, BYTES);
    expect_successes(p.a, !is_wrong);
    p.a->buffer[BYTES / 2]++;
    expect_successes(p.a, is_wrong);
    expect(p.b, IBV_WC_SUCCESS);
}

static void reuse_after_the_wrong_completion(void)
{
    struct pair p = pair_connect((struct shape){0});
    struct work second = work_for(p.a, IBV_WR_RDMA_WRITE, 8);
    second.sge.addr += ELSEWHERE;
    post(p.a, IBV_WR_RDMA_WRITE, 8);
    post_work(p.a, second);
    expect_successes(p.a, 2 - is_wrong);
    p.a->buffer[ELSEWHERE]++;
    expect_successes(p.a, is_wrong);
}

/* The reply proves that the card has read the buffer, and inline data is copied at once. */
static void reuse_after_reply(void)
{
    struct pair p = pair_connect((struct shape){0});
    struct work work = work_for(p.a, IBV_WR_SEND, 16);
    work.wr.send_flags = 0;
    receive(p.b, 0, BYTES);
    receive(p.b, BYTES, BYTES);
    post_work(p.a, work);
    expect_successes(p.b, !is_wrong);
    p.a->buffer[0]++;
    work.wr.send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED;
    post_work(p.a, work);
    p.a->buffer[1] += !is_wrong;
    expect(p.a, IBV_WC_SUCCESS);
}

static void read_early(void)
{
    struct pair p = pair_connect((struct shape){0});
    fill(p.b->buffer, BYTES, 1);
    post(p.a, IBV_WR_RDMA_READ, BYTES);
    expect_successes(p.a, !is_wrong);
    bool has_arrived = is_filled(p.a->buffer, BYTES, 1);
    expect_successes(p.a, is_wrong);
    assert_true(has_arrived);
}

static void receive_early(void)
{
    struct pair p = pair_connect((struct shape){0});
    fill(p.a->buffer, BYTES, 1);
    receive(p.b, 0, BYTES);
    post(p.a, IBV_WR_SEND, BYTES);
    expect(p.a, IBV_WC_SUCCESS);
    expect_successes(p.b, !is_wrong);
    bool has_arrived = is_filled(p.b->buffer, BYTES, 1);
    expect_successes(p.b, is_wrong);
    assert_true(has_arrived);
}

/* No message can come before the answer to the last, so the buffer is safe until then. */
static void repost_before_reading(void)
{
    struct pair p = pair_connect((struct shape){0});
    receive(p.a, ELSEWHERE, 8);
    receive(p.b, ELSEWHERE, 8);
    for (int i = 0; i < 6; i++) {
        struct end *from = i % 2 ? p.b : p.a, *to = i % 2 ? p.a : p.b;
        from->buffer[0] = i;
        assert_int_equal(outcome(from, work_for(from, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
        expect(to, IBV_WC_SUCCESS);
        receive(to, ELSEWHERE, 8);
        assert_int_equal(to->buffer[ELSEWHERE], i);
    }
}

/* A string function reads past the end of a message into the next buffer, which is no mistake. */
static void read_next_to_a_receive(void)
{
    struct pair p = pair_connect((struct shape){0});
    memcpy(p.a->buffer, "hello", sizeof "hello");
    receive(p.b, 0, 8);
    receive(p.b, 8, 8);
    for (size_t offset = 0; offset <= 8; offset += 8) {
        assert_int_equal(outcome(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
        expect(p.b, IBV_WC_SUCCESS);
        assert_int_equal(strlen((char *)p.b->buffer + offset), 5);
    }
}

static void post_receive_twice(void)
{
    struct pair p = pair_connect((struct shape){0});
    receive(p.b, 0, BYTES);
    receive(p.b, is_wrong ? BYTES / 2 : BYTES, BYTES);
    post(p.a, IBV_WR_SEND, BYTES);
    post(p.a, IBV_WR_SEND, BYTES);
    expect_successes(p.a, 2);
    expect_successes(p.b, 2);
}

/* Messages that only ring a bell may share a buffer. */
static void receive_bells_in_one_buffer(void)
{
    struct pair p = pair_connect((struct shape){0});
    receive(p.b, 0, 1);
    receive(p.b, 0, 1);
    for (int i = 0; i < 2; i++) {
        p.a->buffer[0] += is_wrong;
        assert_int_equal(outcome(p.a, work_for(p.a, IBV_WR_SEND, 1)), IBV_WC_SUCCESS);
    }
    expect_successes(p.b, 2);
}

/* Each message waits for the answer to the last, so one buffer is enough. */
static void ping_pong_in_one_buffer(void)
{
    struct pair p = pair_connect((struct shape){0});
    for (int i = 0; i < 4; i++) {
        receive(p.a, 0, BYTES);
        receive(p.b, 0, BYTES);
    }
    for (int i = 0; i < 8; i++) {
        struct end *from = i % 2 ? p.b : p.a, *to = i % 2 ? p.a : p.b;
        from->buffer[0]++;
        assert_int_equal(outcome(from, work_for(from, IBV_WR_SEND, BYTES)), IBV_WC_SUCCESS);
        expect(to, IBV_WC_SUCCESS);
        assert_int_equal(to->buffer[0], i + 1);
    }
}

static void read_twice_into_one_buffer(void)
{
    struct pair p = pair_connect((struct shape){0});
    struct work second = work_for(p.a, IBV_WR_RDMA_READ, BYTES);
    second.wr.wr.rdma.remote_addr += ELSEWHERE;
    second.sge.addr += is_wrong ? 0 : ELSEWHERE;
    post(p.a, IBV_WR_RDMA_READ, BYTES);
    post_work(p.a, second);
    expect_successes(p.a, 2);
}

static struct work fenced_if_right(struct end *end, enum ibv_wr_opcode opcode, uint32_t length)
{
    struct work work = work_for(end, opcode, length);
    work.wr.send_flags |= is_wrong ? 0 : IBV_SEND_FENCE;
    return work;
}

static void forward_what_is_read(void)
{
    struct pair p = pair_connect((struct shape){0});
    struct work write = fenced_if_right(p.a, IBV_WR_RDMA_WRITE, BYTES);
    write.wr.wr.rdma.remote_addr += ELSEWHERE;
    fill(p.b->buffer, BYTES, 1);
    post(p.a, IBV_WR_RDMA_READ, BYTES);
    post_work(p.a, write);
    expect_successes(p.a, 2);
    assert_int_equal(is_filled(p.b->buffer + ELSEWHERE, BYTES, 1), !is_wrong);
}

static void overwrite_what_is_read(void)
{
    struct pair p = pair_connect((struct shape){0});
    struct work write = fenced_if_right(p.a, IBV_WR_RDMA_WRITE, BYTES);
    write.sge.addr += ELSEWHERE;
    fill(p.b->buffer, BYTES, 1);
    post(p.a, IBV_WR_RDMA_READ, BYTES);
    post_work(p.a, write);
    expect_successes(p.a, 2);
    assert_int_equal(is_filled(p.a->buffer, BYTES, 1), !is_wrong);
}

static void write_after_atomic(void)
{
    struct pair p = pair_connect((struct shape){0});
    struct work write = fenced_if_right(p.a, IBV_WR_RDMA_WRITE, 8);
    write.sge.addr += ELSEWHERE;
    post(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    post(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    post_work(p.a, write);
    expect_successes(p.a, 3);
}

/* The SEND tells the peer that it may use its buffer again. */
static void release_what_is_read(void)
{
    struct pair p = pair_connect((struct shape){0});
    fill(p.b->buffer, BYTES, 1);
    receive(p.b, ELSEWHERE, 8);
    post(p.a, IBV_WR_RDMA_READ, BYTES);
    post_work(p.a, fenced_if_right(p.a, IBV_WR_SEND, 0));
    expect(p.b, IBV_WC_SUCCESS);
    fill(p.b->buffer, BYTES, 2);
    expect_successes(p.a, 2);
    assert_true(is_filled(p.a->buffer, BYTES, 1));
}

/*
 * The first read is overtaken by the write, and must still not see newer bytes than the second.
 * The store races with both reads on purpose.
 */
__attribute__((no_sanitize("thread"))) static void keep_reads_in_order(void)
{
    struct pair p = pair_connect((struct shape){0});
    struct work write = work_for(p.a, IBV_WR_RDMA_WRITE, 1);
    struct work second = work_for(p.a, IBV_WR_RDMA_READ, 1);
    write.sge.addr += ELSEWHERE;
    write.wr.wr.rdma.remote_addr += ELSEWHERE;
    second.sge.addr += BYTES;
    p.a->buffer[ELSEWHERE] = 1;
    post(p.a, IBV_WR_RDMA_READ, 1);
    post_work(p.a, write);
    post_work(p.a, second);
    AWAIT(((volatile uint8_t *)p.b->buffer)[ELSEWHERE]);
    usleep(5000);
    p.b->buffer[0] = 1;
    expect_successes(p.a, 3);
    assert_true(p.a->buffer[0] <= p.a->buffer[BYTES]);
}

static void destroy_after_posting(void)
{
    struct pair p = pair_connect((struct shape){0});
    p.a->buffer[0] = 1;
    post(p.a, IBV_WR_RDMA_WRITE, 1);
    expect_successes(p.a, !is_wrong);
    rig_destroy(p.a->qp);
    assert_int_equal(p.b->buffer[0], 1);
}

static void check_data_on_notice(int socket)
{
    struct end *data = end_create((struct shape){0}), *control = end_create((struct shape){0});
    connect_over(socket, data);
    connect_over(socket, control);
    receive(control, ELSEWHERE, 8);
    meet(socket);
    expect(control, IBV_WC_SUCCESS);
    bool has_arrived = is_filled(data->buffer, BYTES, 1);
    tell(socket, &has_arrived, sizeof has_arrived);
    meet(socket);
}

static void expect_peer_saw_data(struct child child)
{
    bool has_arrived;
    hear(child.socket, &has_arrived, sizeof has_arrived);
    meet(child.socket);
    child_join(child);
    assert_true(has_arrived);
}

static void notify_on_another_qp(void)
{
    struct child child = child_start(check_data_on_notice);
    struct end *data = end_create((struct shape){0}), *control = end_create((struct shape){0});
    connect_over(child.socket, data);
    connect_over(child.socket, control);
    fill(data->buffer, BYTES, 1);
    meet(child.socket);
    post(data, IBV_WR_RDMA_WRITE, BYTES);
    expect_successes(data, !is_wrong);
    post(control, IBV_WR_RDMA_WRITE, BYTES); /* as where one transfer is split between two QPs */
    post(control, IBV_WR_SEND, 0);
    expect_successes(control, 2);
    expect_successes(data, is_wrong);
    expect_peer_saw_data(child);
}

static void read_back_on_another_qp(void)
{
    struct pair p = pair_connect((struct shape){0}), q = pair_connect((struct shape){0});
    struct work read = work_for(q.a, IBV_WR_RDMA_READ, BYTES);
    read.wr.wr.rdma.remote_addr = p.a->peer.buffer;
    read.wr.wr.rdma.rkey = p.a->peer.rkey;
    fill(p.a->buffer, BYTES, 1);
    post(p.a, IBV_WR_RDMA_WRITE, BYTES);
    expect_successes(p.a, !is_wrong);
    assert_int_equal(outcome(q.a, read), IBV_WC_SUCCESS);
    expect_successes(p.a, is_wrong);
    assert_int_equal(is_filled(q.a->buffer, BYTES, 1), !is_wrong);
}

static void check_data_on_flag(int socket)
{
    struct end *end = end_create((struct shape){0});
    connect_over(socket, end);
    assert_false(ibv_query_qp_data_in_order(end->qp, IBV_WR_RDMA_WRITE, 0));
    meet(socket);
    AWAIT(((volatile uint8_t *)end->buffer)[BYTES]);
    bool has_arrived = is_filled(end->buffer, BYTES, 1);
    tell(socket, &has_arrived, sizeof has_arrived);
    meet(socket);
}

static void watch_last_byte(void)
{
    struct child child = child_start(check_data_on_flag);
    struct end *end = end_create((struct shape){0});
    connect_over(child.socket, end);
    fill(end->buffer, BYTES, 1);
    end->buffer[BYTES] = 1;
    struct work flag = work_for(end, IBV_WR_RDMA_WRITE, 1);
    flag.sge.addr += BYTES;
    flag.wr.wr.rdma.remote_addr += BYTES;
    meet(child.socket);
    post(end, IBV_WR_RDMA_WRITE, BYTES + is_wrong);
    post_work(end, flag);
    expect_successes(end, 2);
    expect_peer_saw_data(child);
}

static void read_deeper_than_the_peer(void)
{
    struct pair p = pair_create((struct shape){0});
    p.b->attr.max_dest_rd_atomic = p.a->attr.max_rd_atomic - is_wrong;
    assert_int_equal(outcome(pair_start(p).a, work_for(p.a, IBV_WR_RDMA_READ, 8)), IBV_WC_SUCCESS);
}

static void add_through_two_cards(void)
{
    struct pair p = pair_connect((struct shape){0});
    struct pair q = pair_connect((struct shape){.device = rig_device(1)});
    struct work add = work_for(q.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    add.wr.wr.atomic.remote_addr = p.a->peer.buffer + (is_wrong ? 0 : 8);
    add.wr.wr.atomic.rkey = rig_register(rig_device(1), p.b->buffer, BYTES, ALL_ACCESS)->rkey;
    post(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    assert_int_equal(outcome(q.a, add), IBV_WC_SUCCESS);
    expect(p.a, IBV_WC_SUCCESS);
}

/* The right twin registers the new memory, and deregisters the old only at its end. */
static void send_from_remapped_memory(void)
{
    struct pair p = pair_connect((struct shape){0});
    int rights = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
    p.a->buffer = mmap(NULL, BYTES, rights, flags, -1, 0);
    p.a->mr = rig_register(p.a->device, p.a->buffer, BYTES, 0);
    REQUIRE(munmap(p.a->buffer, BYTES) == 0);
    REQUIRE(mmap(p.a->buffer, BYTES, rights, flags | MAP_FIXED, -1, 0) == p.a->buffer);
    if (!is_wrong)
        p.a->mr = rig_register(p.a->device, p.a->buffer, BYTES, 0);
    receive(p.b, 0, BYTES);
    post(p.a, IBV_WR_SEND, BYTES);
    next_completion(p.a->cq);
}

static void (*chosen)(void);

TEST(the_program_runs)
{
    chosen();
}

int main(int argc, char **argv)
{
#define PROGRAM(name) \
    {                 \
#name, name   \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } programs[] = {
        PROGRAM(reuse_send_buffer),
        PROGRAM(reuse_after_reply),
        PROGRAM(reuse_after_the_wrong_completion),
        PROGRAM(repost_before_reading),
        PROGRAM(receive_bells_in_one_buffer),
        PROGRAM(keep_reads_in_order),
        PROGRAM(destroy_after_posting),
        PROGRAM(read_early),
        PROGRAM(receive_early),
        PROGRAM(read_next_to_a_receive),
        PROGRAM(post_receive_twice),
        PROGRAM(ping_pong_in_one_buffer),
        PROGRAM(read_twice_into_one_buffer),
        PROGRAM(forward_what_is_read),
        PROGRAM(overwrite_what_is_read),
        PROGRAM(write_after_atomic),
        PROGRAM(release_what_is_read),
        PROGRAM(notify_on_another_qp),
        PROGRAM(read_back_on_another_qp),
        PROGRAM(watch_last_byte),
        PROGRAM(read_deeper_than_the_peer),
        PROGRAM(add_through_two_cards),
        PROGRAM(send_from_remapped_memory),
    };
    for (size_t i = 0; argc == 3 && i < COUNT_OF(programs); i++)
        if (strcmp(argv[1], programs[i].name) == 0)
            chosen = programs[i].run;
    if (!chosen) {
        fputs("usage: verbs_planted NAME wrong|right\n", stderr);
        return 2;
    }
    is_wrong = strcmp(argv[2], "wrong") == 0;
    const struct CMUnitTest tests[] = {CASE(the_program_runs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
