/*
 * Senders that are suspended or killed at a random moment. They only send, so that moment is mostly
 * inside ibv_post_send().
 */
#include "child.h"

#include <stdlib.h>
#include <unistd.h>
#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#endif

enum {
    RECEIVES = 4096,
    RECEIVE_BYTES = 2048,
    ROUNDS = 60,
    REGION_BYTES = 1 << 20
};

struct sender {
    struct child child;
    struct end *end; /* ours */
    uint32_t next;
};

static bool in_file;

static uint32_t length_of(uint32_t sequence)
{
    return sequence % 4 ? sequence % 41 : RECEIVE_BYTES;
}

static void send_for_ever(int socket)
{
    struct end *end = end_create((struct end_options){.bytes = 256 * RECEIVE_BYTES});
    for (size_t seed = 0; seed < 256; seed++)
        fill(end->buffer + seed * RECEIVE_BYTES, RECEIVE_BYTES, seed);
    connect_over(socket, end);
    for (uint32_t sequence = 0;; sequence++) {
        struct work work = work_for(end, IBV_WR_SEND_WITH_IMM, length_of(sequence));
        work.sge.addr += sequence % 256 * RECEIVE_BYTES;
        work.wr.imm_data = sequence;
        post_and_poll(end, work);
    }
}

static void start_sender(struct sender *sender, struct end *receiver)
{
    sender->child = child_start(send_for_ever);
    sender->end = end_create((struct end_options){.cq = receiver->cq, .srq = receiver->qp->srq});
    sender->end->attr.min_rnr_timer = 1;
    sender->next = 0;
    connect_over(sender->child.socket, sender->end);
}

static void check_message(struct end *receiver, struct ibv_wc wc, struct sender senders[2])
{
    struct sender *from = &senders[wc.qp_num == senders[1].end->qp->qp_num];
    CHECK_EQ(wc.status, IBV_WC_SUCCESS);
    CHECK_EQ(wc.imm_data, from->next);
    CHECK_EQ(wc.byte_len, length_of(from->next));
    CHECK(is_filled(receiver->buffer + wc.wr_id, wc.byte_len, from->next++ % 256));
    receive(receiver, wc.wr_id, RECEIVE_BYTES);
}

static void receive_from(struct end *receiver, struct sender senders[2], int which, uint32_t count)
{
    for (uint32_t until = senders[which].next + count; senders[which].next < until;)
        check_message(receiver, next_completion(receiver->cq), senders);
}

static void drain(struct end *receiver, struct sender senders[2])
{
    for (struct ibv_wc wc; ibv_poll_cq(receiver->cq, 1, &wc) == 1;)
        check_message(receiver, wc, senders);
}

/* A receive that a dead sender had claimed is freed later, so the last send may need a retry. */
static void expect_no_receive_is_lost(struct end *receiver)
{
    struct end *end = end_create((struct end_options){0});
    end_connect(end, end_info(receiver));
    end_connect(receiver, end_info(end));
    for (int i = 0; i < RECEIVES; i++)
        CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, 1)), IBV_WC_SUCCESS);
}

static struct end *open_receiver(void)
{
    struct end *receiver =
        end_create((struct end_options){.srq = create_srq(device_open(0), RECEIVES),
                                        .cq_depth = RECEIVES,
                                        .bytes = RECEIVES * RECEIVE_BYTES,
                                        .in_file = in_file});
    for (size_t i = 0; i < RECEIVES; i++)
        receive(receiver, i * RECEIVE_BYTES, RECEIVE_BYTES);
    return receiver;
}

/* One sender runs at a time, to show that its messages arrive while the other is suspended. */
static void interrupt_senders(void)
{
    struct end *receiver = open_receiver();
    struct sender senders[2];
    for (int i = 0; i < 2; i++) {
        start_sender(&senders[i], receiver);
        child_suspend(senders[i].child);
    }
    for (int round = 0; round < 2 * ROUNDS; round++) {
        struct sender *sender = &senders[round % 2];
        child_resume(sender->child);
        receive_from(receiver, senders, round % 2, 20 + round);
        child_suspend(sender->child);
        drain(receiver, senders);
        if (round % 3 && round < 2 * ROUNDS - 2)
            continue;
        child_kill(sender->child);
        end_set_state(sender->end, IBV_QPS_ERR);
        drain(receiver, senders);
        if (round < 2 * ROUNDS - 2) {
            start_sender(sender, receiver);
            child_suspend(sender->child);
        }
    }
    expect_no_receive_is_lost(receiver);
}

TEST(a_stopped_or_dead_sender_blocks_nobody_and_loses_nothing_in_ordinary_memory)
{
    in_file = false;
    interrupt_senders();
}

TEST(a_stopped_or_dead_sender_blocks_nobody_and_loses_nothing_in_a_shared_file)
{
    in_file = true;
    interrupt_senders();
}

TEST(senders_that_race_for_one_queue_each_arrive_whole_and_in_order)
{
    in_file = false;
    struct end *receiver = open_receiver();
    struct sender senders[2];
    for (int i = 0; i < 2; i++)
        start_sender(&senders[i], receiver);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 2 * RECEIVES; i++)
            check_message(receiver, next_completion(receiver->cq), senders);
        if (round % 2)
            child_resume(senders[round / 2 % 2].child);
        else
            child_suspend(senders[round / 2 % 2].child);
    }
    for (int i = 0; i < 2; i++) {
        child_kill(senders[i].child);
        end_set_state(senders[i].end, IBV_QPS_ERR);
    }
    drain(receiver, senders);
    expect_no_receive_is_lost(receiver);
}

static void write_until_refused(int socket)
{
    struct end *end = end_create((struct end_options){.bytes = REGION_BYTES});
    memset(end->buffer, 0xff, REGION_BYTES);
    connect_over(socket, end);
    while (post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, REGION_BYTES)) == IBV_WC_SUCCESS)
        continue;
}

static void deregister_under_a_writer(bool suspends)
{
    static const uint8_t zeros[REGION_BYTES];
    struct child child = child_start(write_until_refused);
    struct end *end = end_create((struct end_options){.bytes = REGION_BYTES, .in_file = in_file});
    connect_over(child.socket, end);
    AWAIT(((volatile uint8_t *)end->buffer)[REGION_BYTES - 1]);
    if (suspends)
        child_suspend(child);
    fixture_destroy(end->mr);
    memset(end->buffer, 0, REGION_BYTES);
    child_resume(child);
    child_join(child);
    CHECK(!memcmp(end->buffer, zeros, REGION_BYTES));
}

TEST(nothing_is_written_after_deregistration)
{
    for (int round = 0; round < 20; round++) {
        in_file = round % 2;
        deregister_under_a_writer(false);
    }
}

/* Without restartable sequences, a suspended writer may still finish a copy to a shared file. */
static bool stores_are_restartable(void)
{
#if defined(__x86_64__) && __has_include(<sys/rseq.h>)
    return __rseq_size;
#else
    return false;
#endif
}

TEST(deregistration_neither_waits_for_a_suspended_writer_nor_lets_it_finish)
{
    for (int round = 0; round < 20; round++) {
        in_file = round % 2 && stores_are_restartable();
        deregister_under_a_writer(true);
    }
}

static void create_for_ever(int socket)
{
    for (bool told = false;; told = true) {
        struct pair p = pair_connect((struct end_options){.with_channel = true, .in_file = true});
        exchange(p.a, p.b, 100);
        if (!told)
            socket_send(socket, "", 1);
        fixture_clear();
    }
}

TEST(a_process_killed_while_creating_and_destroying_leaves_the_fabric_whole)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct child child = child_start(create_for_ever);
        socket_recv(child.socket, &(char){0}, 1);
        usleep(round * 17);
        child_suspend(child);
        struct pair p = pair_connect((struct end_options){.with_channel = true});
        child_kill(child);
        exchange(p.a, p.b, 100);
        fixture_clear();
    }
}
