/*
 * A process is killed, or held for a while, after each change in turn that a verb makes to what
 * others can see. interruptions.c leaves the moment to chance, and has more traffic.
 */
#include "stepper.h"

#include <stdlib.h>
#include <sys/prctl.h>

enum {
    RECEIVES = 3,
    RECEIVE_BYTES = 18000,
    WORD = RECEIVES * RECEIVE_BYTES, /* where atomics and writes go */
    VICTIM = 1,
    SURVIVOR = 2
};

static struct scene {
    enum ibv_qp_type type;
    enum ibv_wr_opcode opcode;
    uint32_t length;
    bool in_file;
    bool is_shielded; /* the receiver's service thread copies */
    bool is_first;    /* a connection's first request takes the long way */
} scene;

/* The receiver has one shared queue, with a QP for the victim and one for a survivor. */
struct stage {
    struct end *inbox, *survivor;
    struct child victim;
    unsigned heard[SURVIVOR + 1];
};

static uint32_t header_bytes(void)
{
    return scene.type == IBV_QPT_UD ? GRH : 0;
}

static void send_as(struct end *end, unsigned who)
{
    struct work work = work_for(end, IBV_WR_SEND_WITH_IMM, scene.length);
    work.wr.imm_data = who;
    fill(end->buffer, scene.length, who);
    CHECK_EQ(outcome(end, work), IBV_WC_SUCCESS);
}

static struct work work_of_the_scene(struct end *end, unsigned who)
{
    struct work work = work_for(end, scene.opcode, scene.length);
    work.wr.imm_data = who;
    fill(end->buffer, scene.length, who);
    if (scene.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        work.wr.wr.atomic.remote_addr += WORD;
    if (scene.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
        work.wr.wr.rdma.remote_addr += WORD;
    if (scene.opcode == IBV_WR_RDMA_READ)
        work.sge.length = WORD;
    return work;
}

static void be_the_victim(int socket)
{
    struct end *end = end_create((struct shape){.type = scene.type});
    connect_over(socket, end);
    hear(socket, &end->peer, sizeof(end->peer));
    for (int i = 0; !scene.is_first && i < 2; i++) {
        send_as(end, VICTIM);
        meet(socket);
    }
    if (scene.opcode == IBV_WR_RDMA_READ)
        send_as(end, VICTIM); /* which the read must land */
    struct work work = work_of_the_scene(end, VICTIM);
    stepper_begin();
    int error = try_post(end, work);
    stepper_end();
    CHECK_EQ(error, 0);
    expect(end, IBV_WC_SUCCESS);
}

/* Returns the offset of the receive that it used. */
static size_t check_message(struct stage *stage, struct ibv_wc wc)
{
    bool is_write = wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
    CHECK_EQ(wc.status, IBV_WC_SUCCESS);
    CHECK_RANGE(wc.imm_data, VICTIM, SURVIVOR);
    CHECK_EQ(wc.byte_len, header_bytes() + scene.length);
    CHECK(is_filled(stage->inbox->buffer + (is_write ? WORD : wc.wr_id + header_bytes()),
                    scene.length, wc.imm_data));
    stage->heard[wc.imm_data]++;
    return wc.wr_id;
}

static void hear_one(struct stage *stage)
{
    size_t offset = check_message(stage, next_completion(stage->inbox->cq));
    memset(stage->inbox->buffer + offset, 0, RECEIVE_BYTES);
    receive(stage->inbox, offset, RECEIVE_BYTES);
}

static struct stage set_the_stage(void)
{
    struct stage stage = {.victim = child_start(be_the_victim)};
    struct shape shape = {.type = scene.type, .srq = rig_srq(rig_device(0), RECEIVES)};
    struct end *inbox = stage.inbox = end_create((struct shape){
        .type = scene.type, .srq = shape.srq, .in_file = scene.in_file, .with_channel = true});
    for (size_t i = 0; i < RECEIVES; i++)
        receive(inbox, i * RECEIVE_BYTES, RECEIVE_BYTES);
    stage.survivor = end_create((struct shape){.type = scene.type});
    inbox->attr.min_rnr_timer = 1;
    end_connect(inbox, end_card(stage.survivor));
    end_connect(stage.survivor, end_card(inbox));

    shape.cq = inbox->cq;
    struct end *for_victim = end_create(shape);
    struct card card = end_card(inbox);
    card.qpn = for_victim->qp->qp_num;
    connect_over(stage.victim.socket, for_victim);
    tell(stage.victim.socket, &card, sizeof(card));
    for (int i = 0; !scene.is_first && i < 2; i++) {
        hear_one(&stage);
        meet(stage.victim.socket);
    }
    CHECK(ibv_req_notify_cq(inbox->cq, 0) == 0);
    stage.heard[VICTIM] = 0;
    return stage;
}

/* The survivor wakes a sleeping receiver, is heard, and gets its turn at the word. */
static void check_that_nobody_is_blocked(struct stage *stage)
{
    struct ibv_cq *cq;
    for (; is_readable(stage->inbox->channel->fd, 0); ibv_ack_cq_events(cq, 1))
        CHECK(ibv_get_cq_event(stage->inbox->channel, &cq, &(void *){0}) == 0);
    CHECK(ibv_req_notify_cq(stage->inbox->cq, 0) == 0);
    send_as(stage->survivor, SURVIVOR);
    CHECK(is_readable(stage->inbox->channel->fd, 60000));
    while (!stage->heard[SURVIVOR])
        hear_one(stage);
    if (scene.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        CHECK_EQ(outcome(stage->survivor, work_of_the_scene(stage->survivor, SURVIVOR)),
                 IBV_WC_SUCCESS);
}

/* None is posted again. A datagram may come before a lost one has been found. */
static bool uses_another_receive(struct stage *stage)
{
    struct ibv_wc wc;
    send_as(stage->survivor, SURVIVOR);
    if (ibv_poll_cq(stage->inbox->cq, 1, &wc) != 1)
        return false;
    check_message(stage, wc);
    return true;
}

/* Returns false if the verb made fewer changes than @point. */
static bool interrupt_at(unsigned point, bool kills)
{
    struct stage stage = set_the_stage();
    bool is_inside = step_through_changes(stage.victim, point, stage.inbox);
    if (kills)
        child_kill(stage.victim);
    check_that_nobody_is_blocked(&stage);
    bool adds = scene.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    if (!kills) {
        stepper_release(stage.victim);
        child_join(stage.victim);
        if (!adds && !stage.heard[VICTIM])
            hear_one(&stage);
    }
    for (int i = 0; i < RECEIVES; i++)
        AWAIT(uses_another_receive(&stage));
    CHECK(is_empty(stage.inbox->cq));

    uint64_t effects = adds ? *(uint64_t *)(stage.inbox->buffer + WORD) - 1 : stage.heard[VICTIM];
    bool may_be_undone = kills && is_inside && scene.opcode != IBV_WR_RDMA_READ;
    CHECK_RANGE(effects, may_be_undone ? 0 : 1, 1);
    rig_clear();
    return is_inside;
}

static void interrupt_everywhere(struct scene chosen)
{
    unsigned point = 1;
    scene = chosen;
    CHECK(prctl(PR_SET_DUMPABLE, !scene.is_shielded) == 0);
    for (; interrupt_at(point, true); point++)
        interrupt_at(point, false);
    CHECK(prctl(PR_SET_DUMPABLE, 1) == 0);
    printf("%u points\n", point);
    CHECK(point > 5);
}

SETUP(drop_privileges)
{
    drop_capabilities();
}

TEST(a_first_send)
{
    interrupt_everywhere((struct scene){IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, 8, .is_first = true});
}

TEST(a_small_send)
{
    interrupt_everywhere((struct scene){IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, .length = 8});
}

TEST(a_send_through_the_bounce_area)
{
    interrupt_everywhere((struct scene){IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, .length = 64});
}

TEST(a_send_into_a_shared_file)
{
    interrupt_everywhere((struct scene){IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, 64, .in_file = true});
}

TEST(a_send_that_the_kernel_copies)
{
    interrupt_everywhere((struct scene){IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, .length = 17000});
}

TEST(a_datagram)
{
    interrupt_everywhere((struct scene){IBV_QPT_UD, IBV_WR_SEND_WITH_IMM, .length = 8});
}

TEST(a_write_with_immediate)
{
    interrupt_everywhere((struct scene){IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, .length = 64});
}

TEST(an_atomic)
{
    interrupt_everywhere((struct scene){IBV_QPT_RC, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8});
}

TEST(a_write_to_a_shielded_process)
{
    interrupt_everywhere(
        (struct scene){IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, 64, .is_shielded = true});
}

TEST(an_atomic_in_a_shielded_process)
{
    interrupt_everywhere(
        (struct scene){IBV_QPT_RC, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, .is_shielded = true});
}

TEST(a_read_of_an_unpolled_send)
{
    interrupt_everywhere((struct scene){IBV_QPT_RC, IBV_WR_RDMA_READ, .length = 64});
}

static void live_a_whole_life(int socket)
{
    (void)socket;
    stepper_begin();
    struct pair p = pair_connect((struct shape){.with_channel = true, .in_file = true});
    CHECK(ibv_req_notify_cq(p.b->cq, 0) == 0);
    exchange(p.a, p.b, 100);
    rig_clear();
    stepper_end();
}

static void use_the_fabric(int socket)
{
    struct end *end = end_create((struct shape){.with_channel = true, .in_file = true});
    connect_over(socket, end);
    fill(end->buffer, 100, 1);
    CHECK_EQ(outcome(end, work_for(end, IBV_WR_SEND, 100)), IBV_WC_SUCCESS);
}

/* The newcomer takes the dead one's place and records. */
static void check_that_a_newcomer_works(void)
{
    struct child newcomer = child_start(use_the_fabric);
    struct end *end = end_create((struct shape){0});
    connect_over(newcomer.socket, end);
    receive(end, 0, 100);
    expect(end, IBV_WC_SUCCESS);
    CHECK(is_filled(end->buffer, 100, 1));
    child_join(newcomer);
    rig_clear();
}

TEST(each_system_call_from_opening_a_device_to_closing_it)
{
    unsigned point = 0;
    for (bool is_inside = true; is_inside;) {
        struct child victim = child_start(live_a_whole_life);
        is_inside = step_through_calls(victim, point += 2);
        child_kill(victim);
        check_that_a_newcomer_works();
    }
    printf("%u points\n", point / 2);
    CHECK(point > 50);
}

/* Its first poll moves the queue to a ring with a bounce area. */
static void poll_and_destroy(int socket)
{
    struct end *end = end_create((struct shape){0});
    connect_over(socket, end);
    for (size_t i = 0; i < 2; i++)
        receive(end, 0, 100);
    meet(socket);
    meet(socket);
    stepper_begin();
    expect(end, IBV_WC_SUCCESS);
    rig_destroy(end->qp);
    stepper_end();
}

TEST(a_receiver_that_polls_and_destroys)
{
    unsigned point = 0;
    for (bool is_inside = true; is_inside;) {
        struct child victim = child_start(poll_and_destroy);
        struct end *end = end_create((struct shape){.with_channel = true});
        end->attr.timeout = 1;
        connect_over(victim.socket, end);
        meet(victim.socket);
        CHECK_EQ(outcome(end, work_for(end, IBV_WR_SEND, 100)), IBV_WC_SUCCESS);
        meet(victim.socket);
        is_inside = step_through_changes(victim, ++point, end);
        post(end, IBV_WR_SEND, 100);
        post(end, IBV_WR_RDMA_READ, 100);
        child_kill(victim);
        post(end, IBV_WR_RDMA_READ, 100);
        for (int i = 0; i < 2; i++)
            next_completion(end->cq);
        CHECK(next_completion(end->cq).status != IBV_WC_SUCCESS);
        check_that_a_newcomer_works();
    }
    printf("%u points\n", point);
    CHECK(point > 5);
}
