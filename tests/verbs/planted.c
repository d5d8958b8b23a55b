/*
 * Programs with one classic mistake each, and a corrected variant of each, for strict.sh.
 *
 * usage: verbs_planted --role NAME wrong|right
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

SETUP(choose_variant)
{
    is_wrong = strcmp(role_argument, "wrong") == 0;
}

static void post_work(struct end *end, struct work work)
{
    CHECK_EQ(try_post(end, work), 0);
}

static void expect_successes(struct end *end, int count)
{
    while (count--)
        expect(end, IBV_WC_SUCCESS);
}

ROLE(reuse_send_buffer)
{
    struct pair p = pair_connect((struct end_options){0});
    receive(p.b, 0, BYTES);
    post(p.a, IBV_WR_SEND, BYTES);
    expect_successes(p.a, !is_wrong);
    p.a->buffer[BYTES / 2]++;
    expect_successes(p.a, is_wrong);
    expect(p.b, IBV_WC_SUCCESS);
}

ROLE(reuse_after_the_wrong_completion)
{
    struct pair p = pair_connect((struct end_options){0});
    struct work second = work_for(p.a, IBV_WR_RDMA_WRITE, 8);
    second.sge.addr += ELSEWHERE;
    post(p.a, IBV_WR_RDMA_WRITE, 8);
    post_work(p.a, second);
    expect_successes(p.a, 2 - is_wrong);
    p.a->buffer[ELSEWHERE]++;
    expect_successes(p.a, is_wrong);
}

/* The reply proves that the card has read the buffer, and inline data is copied at once. */
ROLE(reuse_after_reply)
{
    struct pair p = pair_connect((struct end_options){0});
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

ROLE(read_early)
{
    struct pair p = pair_connect((struct end_options){0});
    fill(p.b->buffer, BYTES, 1);
    post(p.a, IBV_WR_RDMA_READ, BYTES);
    expect_successes(p.a, !is_wrong);
    bool has_arrived = is_filled(p.a->buffer, BYTES, 1);
    expect_successes(p.a, is_wrong);
    CHECK(has_arrived);
}

/* A loop over the bytes before a buffer may end with a call that points at it and reads nothing. */
ROLE(compare_nothing_at_a_read)
{
    static volatile size_t nothing;
    struct pair p = pair_connect((struct end_options){0});
    post(p.a, IBV_WR_RDMA_READ, BYTES);
    CHECK_EQ(memcmp(p.a->buffer, p.b->buffer, nothing), 0);
    expect(p.a, IBV_WC_SUCCESS);
}

ROLE(receive_early)
{
    struct pair p = pair_connect((struct end_options){0});
    fill(p.a->buffer, BYTES, 1);
    receive(p.b, 0, BYTES);
    post(p.a, IBV_WR_SEND, BYTES);
    expect(p.a, IBV_WC_SUCCESS);
    expect_successes(p.b, !is_wrong);
    bool has_arrived = is_filled(p.b->buffer, BYTES, 1);
    expect_successes(p.b, is_wrong);
    CHECK(has_arrived);
}

/* The next message is sent only after this one is answered, so the reposted buffer is safe. */
ROLE(repost_before_reading)
{
    struct pair p = pair_connect((struct end_options){0});
    receive(p.a, ELSEWHERE, 8);
    receive(p.b, ELSEWHERE, 8);
    for (int i = 0; i < 6; i++) {
        struct end *from = i % 2 ? p.b : p.a, *to = i % 2 ? p.a : p.b;
        from->buffer[0] = i;
        CHECK_EQ(post_and_poll(from, work_for(from, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
        expect(to, IBV_WC_SUCCESS);
        receive(to, ELSEWHERE, 8);
        CHECK_EQ(to->buffer[ELSEWHERE], i);
    }
}

/* A string function reads past the end of a message into the next buffer, which is no mistake. */
ROLE(read_next_to_a_receive)
{
    struct pair p = pair_connect((struct end_options){0});
    memcpy(p.a->buffer, "hello", sizeof "hello");
    receive(p.b, 0, 8);
    receive(p.b, 8, 8);
    for (size_t offset = 0; offset <= 8; offset += 8) {
        CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
        expect(p.b, IBV_WC_SUCCESS);
        CHECK_EQ(strlen((char *)p.b->buffer + offset), 5);
    }
}

ROLE(post_receive_twice)
{
    struct pair p = pair_connect((struct end_options){0});
    receive(p.b, 0, BYTES);
    receive(p.b, is_wrong ? BYTES / 2 : BYTES, BYTES);
    post(p.a, IBV_WR_SEND, BYTES);
    post(p.a, IBV_WR_SEND, BYTES);
    expect_successes(p.a, 2);
    expect_successes(p.b, 2);
}

/* Messages whose content is never read may share a receive buffer. */
ROLE(receive_signals_in_one_buffer)
{
    struct pair p = pair_connect((struct end_options){0});
    receive(p.b, 0, 1);
    receive(p.b, 0, 1);
    for (int i = 0; i < 2; i++) {
        p.a->buffer[0] += is_wrong;
        CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 1)), IBV_WC_SUCCESS);
    }
    expect_successes(p.b, 2);
}

/* Each message waits for the answer to the last, so one buffer is enough. */
ROLE(ping_pong_in_one_buffer)
{
    struct pair p = pair_connect((struct end_options){0});
    for (int i = 0; i < 4; i++) {
        receive(p.a, 0, BYTES);
        receive(p.b, 0, BYTES);
    }
    for (int i = 0; i < 8; i++) {
        struct end *from = i % 2 ? p.b : p.a, *to = i % 2 ? p.a : p.b;
        from->buffer[0]++;
        CHECK_EQ(post_and_poll(from, work_for(from, IBV_WR_SEND, BYTES)), IBV_WC_SUCCESS);
        expect(to, IBV_WC_SUCCESS);
        CHECK_EQ(to->buffer[0], i + 1);
    }
}

ROLE(read_twice_into_one_buffer)
{
    struct pair p = pair_connect((struct end_options){0});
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

ROLE(forward_what_is_read)
{
    struct pair p = pair_connect((struct end_options){0});
    struct work write = fenced_if_right(p.a, IBV_WR_RDMA_WRITE, BYTES);
    write.wr.wr.rdma.remote_addr += ELSEWHERE;
    fill(p.b->buffer, BYTES, 1);
    post(p.a, IBV_WR_RDMA_READ, BYTES);
    post_work(p.a, write);
    expect_successes(p.a, 2);
    CHECK_EQ(is_filled(p.b->buffer + ELSEWHERE, BYTES, 1), !is_wrong);
}

ROLE(overwrite_what_is_read)
{
    struct pair p = pair_connect((struct end_options){0});
    struct work write = fenced_if_right(p.a, IBV_WR_RDMA_WRITE, BYTES);
    write.sge.addr += ELSEWHERE;
    fill(p.b->buffer, BYTES, 1);
    post(p.a, IBV_WR_RDMA_READ, BYTES);
    post_work(p.a, write);
    expect_successes(p.a, 2);
    CHECK_EQ(is_filled(p.a->buffer, BYTES, 1), !is_wrong);
}

ROLE(write_after_atomic)
{
    struct pair p = pair_connect((struct end_options){0});
    struct work write = fenced_if_right(p.a, IBV_WR_RDMA_WRITE, 8);
    write.sge.addr += ELSEWHERE;
    post(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    post(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    post_work(p.a, write);
    expect_successes(p.a, 3);
}

/* The SEND tells the peer that it may use its buffer again. */
ROLE(release_what_is_read)
{
    struct pair p = pair_connect((struct end_options){0});
    fill(p.b->buffer, BYTES, 1);
    receive(p.b, ELSEWHERE, 8);
    post(p.a, IBV_WR_RDMA_READ, BYTES);
    post_work(p.a, fenced_if_right(p.a, IBV_WR_SEND, 0));
    expect(p.b, IBV_WC_SUCCESS);
    fill(p.b->buffer, BYTES, 2);
    expect_successes(p.a, 2);
    CHECK(is_filled(p.a->buffer, BYTES, 1));
}

/*
 * The first read is overtaken by the write, and must still not see newer bytes than the second.
 * The store races with both reads on purpose.
 */
__attribute__((no_sanitize("thread"))) ROLE(keep_reads_in_order)
{
    struct pair p = pair_connect((struct end_options){0});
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
    CHECK(p.a->buffer[0] <= p.a->buffer[BYTES]);
}

ROLE(destroy_after_posting)
{
    struct pair p = pair_connect((struct end_options){0});
    p.a->buffer[0] = 1;
    post(p.a, IBV_WR_RDMA_WRITE, 1);
    expect_successes(p.a, !is_wrong);
    fixture_destroy(p.a->qp);
    CHECK_EQ(p.b->buffer[0], 1);
}

static void check_data_on_notice(int socket)
{
    struct end *data = end_create((struct end_options){0}),
               *control = end_create((struct end_options){0});
    connect_over(socket, data);
    connect_over(socket, control);
    receive(control, ELSEWHERE, 8);
    socket_barrier(socket);
    expect(control, IBV_WC_SUCCESS);
    bool has_arrived = is_filled(data->buffer, BYTES, 1);
    socket_send(socket, &has_arrived, sizeof has_arrived);
    socket_barrier(socket);
}

static void expect_peer_saw_data(struct child child)
{
    bool has_arrived;
    socket_recv(child.socket, &has_arrived, sizeof has_arrived);
    socket_barrier(child.socket);
    child_join(child);
    CHECK(has_arrived);
}

ROLE(notify_on_another_qp)
{
    struct child child = child_start(check_data_on_notice);
    struct end *data = end_create((struct end_options){0}),
               *control = end_create((struct end_options){0});
    connect_over(child.socket, data);
    connect_over(child.socket, control);
    fill(data->buffer, BYTES, 1);
    socket_barrier(child.socket);
    post(data, IBV_WR_RDMA_WRITE, BYTES);
    expect_successes(data, !is_wrong);
    post(control, IBV_WR_RDMA_WRITE, BYTES); /* as where one transfer is split between two QPs */
    post(control, IBV_WR_SEND, 0);
    expect_successes(control, 2);
    expect_successes(data, is_wrong);
    expect_peer_saw_data(child);
}

ROLE(read_back_on_another_qp)
{
    struct pair p = pair_connect((struct end_options){0}),
                q = pair_connect((struct end_options){0});
    struct work read = work_for(q.a, IBV_WR_RDMA_READ, BYTES);
    read.wr.wr.rdma.remote_addr = p.a->peer.buffer;
    read.wr.wr.rdma.rkey = p.a->peer.rkey;
    fill(p.a->buffer, BYTES, 1);
    post(p.a, IBV_WR_RDMA_WRITE, BYTES);
    expect_successes(p.a, !is_wrong);
    CHECK_EQ(post_and_poll(q.a, read), IBV_WC_SUCCESS);
    expect_successes(p.a, is_wrong);
    CHECK_EQ(is_filled(q.a->buffer, BYTES, 1), !is_wrong);
}

static void check_data_on_flag(int socket)
{
    struct end *end = end_create((struct end_options){0});
    connect_over(socket, end);
    CHECK(!ibv_query_qp_data_in_order(end->qp, IBV_WR_RDMA_WRITE, 0));
    socket_barrier(socket);
    AWAIT(((volatile uint8_t *)end->buffer)[BYTES]);
    bool has_arrived = is_filled(end->buffer, BYTES, 1);
    socket_send(socket, &has_arrived, sizeof has_arrived);
    socket_barrier(socket);
}

ROLE(watch_last_byte)
{
    struct child child = child_start(check_data_on_flag);
    struct end *end = end_create((struct end_options){0});
    connect_over(child.socket, end);
    fill(end->buffer, BYTES, 1);
    end->buffer[BYTES] = 1;
    struct work flag = work_for(end, IBV_WR_RDMA_WRITE, 1);
    flag.sge.addr += BYTES;
    flag.wr.wr.rdma.remote_addr += BYTES;
    socket_barrier(child.socket);
    post(end, IBV_WR_RDMA_WRITE, BYTES + is_wrong);
    post_work(end, flag);
    expect_successes(end, 2);
    expect_peer_saw_data(child);
}

ROLE(read_deeper_than_the_peer)
{
    struct pair p = pair_create((struct end_options){0});
    p.b->attr.max_dest_rd_atomic = p.a->attr.max_rd_atomic - is_wrong;
    CHECK_EQ(post_and_poll(pair_start(p).a, work_for(p.a, IBV_WR_RDMA_READ, 8)), IBV_WC_SUCCESS);
}

ROLE(add_through_two_cards)
{
    struct pair p = pair_connect((struct end_options){0});
    struct pair q = pair_connect((struct end_options){.device = device_open(1)});
    struct work add = work_for(q.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    add.wr.wr.atomic.remote_addr = p.a->peer.buffer + (is_wrong ? 0 : 8);
    add.wr.wr.atomic.rkey = register_mr(device_open(1), p.b->buffer, BYTES, ALL_ACCESS)->rkey;
    post(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    CHECK_EQ(post_and_poll(q.a, add), IBV_WC_SUCCESS);
    expect(p.a, IBV_WC_SUCCESS);
}

/* The corrected variant registers the new memory, and deregisters the old only at its end. */
ROLE(send_from_remapped_memory)
{
    struct pair p = pair_connect((struct end_options){0});
    int rights = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
    p.a->buffer = mmap(NULL, BYTES, rights, flags, -1, 0);
    p.a->mr = register_mr(p.a->device, p.a->buffer, BYTES, 0);
    CHECK(munmap(p.a->buffer, BYTES) == 0);
    CHECK(mmap(p.a->buffer, BYTES, rights, flags | MAP_FIXED, -1, 0) == p.a->buffer);
    if (!is_wrong)
        p.a->mr = register_mr(p.a->device, p.a->buffer, BYTES, 0);
    receive(p.b, 0, BYTES);
    post(p.a, IBV_WR_SEND, BYTES);
    next_completion(p.a->cq);
}
