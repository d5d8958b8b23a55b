/*
 * Senders that are suspended or killed wherever they happen to be, which for one that does nothing
 * but send is mostly inside ibv_post_send.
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
    struct end *end = end_create((struct shape){.bytes = 256 * RECEIVE_BYTES});
    for (size_t seed = 0; seed < 256; seed++)
        fill(end->buffer + seed * RECEIVE_BYTES, RECEIVE_BYTES, seed);
    connect_over(socket, end);
    for (uint32_t sequence = 0;; sequence++) {
        struct work work = work_for(end, IBV_WR_SEND_WITH_IMM, length_of(sequence));
        work.sge.addr += sequence % 256 * RECEIVE_BYTES;
        work.wr.imm_data = sequence;
        outcome(end, work);
    }
}

static void start_sender(struct sender *sender, struct end *inbox)
{
    sender->child = child_start(send_for_ever);
    sender->end = end_create((struct shape){.cq = inbox->cq, .srq = inbox->qp->srq});
    sender->end->attr.min_rnr_timer = 1;
    sender->next = 0;
    connect_over(sender->child.socket, sender->end);
}

static void check_message(struct end *inbox, struct ibv_wc wc, struct sender senders[2])
{
    struct sender *from = &senders[wc.qp_num == senders[1].end->qp->qp_num];
    CHECK_EQ(wc.status, IBV_WC_SUCCESS);
    CHECK_EQ(wc.imm_data, from->next);
    CHECK_EQ(wc.byte_len, length_of(from->next));
    CHECK(is_filled(inbox->buffer + wc.wr_id, wc.byte_len, from->next++ % 256));
    receive(inbox, wc.wr_id, RECEIVE_BYTES);
}

static void hear_from(struct end *inbox, struct sender senders[2], int which, uint32_t count)
{
    for (uint32_t until = senders[which].next + count; senders[which].next < until;)
        check_message(inbox, next_completion(inbox->cq), senders);
}

static void drain(struct end *inbox, struct sender senders[2])
{
    for (struct ibv_wc wc; ibv_poll_cq(inbox->cq, 1, &wc) == 1;)
        check_message(inbox, wc, senders);
}

/* The device finds a dead sender's receive a little later, so the last may take a retry. */
static void expect_no_receive_is_lost(struct end *inbox)
{
    struct end *end = end_create((struct shape){0});
    end_connect(end, end_card(inbox));
    end_connect(inbox, end_card(end));
    for (int i = 0; i < RECEIVES; i++)
        CHECK_EQ(outcome(end, work_for(end, IBV_WR_SEND, 1)), IBV_WC_SUCCESS);
}

static struct end *open_inbox(void)
{
    struct end *inbox = end_create((struct shape){.srq = rig_srq(rig_device(0), RECEIVES),
                                                  .cq_depth = RECEIVES,
                                                  .bytes = RECEIVES * RECEIVE_BYTES,
                                                  .in_file = in_file});
    for (size_t i = 0; i < RECEIVES; i++)
        receive(inbox, i * RECEIVE_BYTES, RECEIVE_BYTES);
    return inbox;
}

/* Only one sender runs at a time, so that each is heard while the other is stuck. */
static void interrupt_senders(void)
{
    struct end *inbox = open_inbox();
    struct sender senders[2];
    for (int i = 0; i < 2; i++) {
        start_sender(&senders[i], inbox);
        child_suspend(senders[i].child);
    }
    for (int round = 0; round < 2 * ROUNDS; round++) {
        struct sender *sender = &senders[round % 2];
        child_resume(sender->child);
        hear_from(inbox, senders, round % 2, 20 + round);
        child_suspend(sender->child);
        drain(inbox, senders);
        if (round % 3 && round < 2 * ROUNDS - 2)
            continue;
        child_kill(sender->child);
        end_set_state(sender->end, IBV_QPS_ERR);
        drain(inbox, senders);
        if (round < 2 * ROUNDS - 2) {
            start_sender(sender, inbox);
            child_suspend(sender->child);
        }
    }
    expect_no_receive_is_lost(inbox);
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
    struct end *inbox = open_inbox();
    struct sender senders[2];
    for (int i = 0; i < 2; i++)
        start_sender(&senders[i], inbox);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 2 * RECEIVES; i++)
            check_message(inbox, next_completion(inbox->cq), senders);
        if (round % 2)
            child_resume(senders[round / 2 % 2].child);
        else
            child_suspend(senders[round / 2 % 2].child);
    }
    for (int i = 0; i < 2; i++) {
        child_kill(senders[i].child);
        end_set_state(senders[i].end, IBV_QPS_ERR);
    }
    drain(inbox, senders);
    expect_no_receive_is_lost(inbox);
}

static void write_until_refused(int socket)
{
    struct end *end = end_create((struct shape){.bytes = REGION_BYTES});
    memset(end->buffer, 0xff, REGION_BYTES);
    connect_over(socket, end);
    while (outcome(end, work_for(end, IBV_WR_RDMA_WRITE, REGION_BYTES)) == IBV_WC_SUCCESS)
        continue;
}

static void deregister_under_a_writer(bool suspends)
{
    static const uint8_t zeros[REGION_BYTES];
    struct child child = child_start(write_until_refused);
    struct end *end = end_create((struct shape){.bytes = REGION_BYTES, .in_file = in_file});
    connect_over(child.socket, end);
    AWAIT(((volatile uint8_t *)end->buffer)[REGION_BYTES - 1]);
    if (suspends)
        child_suspend(child);
    rig_destroy(end->mr);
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

/* Elsewhere a suspended writer may finish its piece of a shared file. */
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
        struct pair p = pair_connect((struct shape){.with_channel = true, .in_file = true});
        exchange(p.a, p.b, 100);
        if (!told)
            tell(socket, "", 1);
        rig_clear();
    }
}

TEST(a_process_killed_while_creating_and_destroying_leaves_the_fabric_whole)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct child child = child_start(create_for_ever);
        hear(child.socket, &(char){0}, 1);
        usleep(round * 17);
        child_suspend(child);
        struct pair p = pair_connect((struct shape){.with_channel = true});
        child_kill(child);
        exchange(p.a, p.b, 100);
        rig_clear();
    }
}
