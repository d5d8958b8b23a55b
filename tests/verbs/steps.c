/*
 * A process is killed, or stopped for a while, after each store that a verb makes to shared state.
 * interruptions.c does so at random moments, with more traffic.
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

static struct scenario {
    enum ibv_qp_type type;
    enum ibv_wr_opcode opcode;
    uint32_t length;
    bool in_file;
    bool is_undumpable; /* the receiver's service thread copies */
    bool is_first;      /* a connection's first request takes the slow path */
} scenario;

/* The receiver has one shared queue, with a QP for the victim and one for a survivor. */
struct run {
    struct end *receiver, *survivor;
    struct child victim;
    unsigned received[SURVIVOR + 1];
};

static uint32_t header_bytes(void)
{
    return scenario.type == IBV_QPT_UD ? GRH : 0;
}

static void send_as(struct end *end, unsigned who)
{
    struct work work = work_for(end, IBV_WR_SEND_WITH_IMM, scenario.length);
    work.wr.imm_data = who;
    fill(end->buffer, scenario.length, who);
    CHECK_EQ(post_and_poll(end, work), IBV_WC_SUCCESS);
}

static struct work scenario_work(struct end *end, unsigned who)
{
    struct work work = work_for(end, scenario.opcode, scenario.length);
    work.wr.imm_data = who;
    fill(end->buffer, scenario.length, who);
    if (scenario.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        work.wr.wr.atomic.remote_addr += WORD;
    if (scenario.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
        work.wr.wr.rdma.remote_addr += WORD;
    if (scenario.opcode == IBV_WR_RDMA_READ)
        work.sge.length = WORD;
    return work;
}

static void run_victim(int socket)
{
    struct end *end = end_create((struct end_options){.type = scenario.type});
    connect_over(socket, end);
    socket_recv(socket, &end->peer, sizeof(end->peer));
    for (int i = 0; !scenario.is_first && i < 2; i++) {
        send_as(end, VICTIM);
        socket_barrier(socket);
    }
    if (scenario.opcode == IBV_WR_RDMA_READ)
        send_as(end, VICTIM); /* the read must first copy this to its buffer */
    struct work work = scenario_work(end, VICTIM);
    stepper_begin();
    int error = try_post(end, work);
    stepper_end();
    CHECK_EQ(error, 0);
    expect(end, IBV_WC_SUCCESS);
}

/* Returns the offset of the receive that it used. */
static size_t check_message(struct run *run, struct ibv_wc wc)
{
    bool is_write = wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
    CHECK_EQ(wc.status, IBV_WC_SUCCESS);
    CHECK_RANGE(wc.imm_data, VICTIM, SURVIVOR);
    CHECK_EQ(wc.byte_len, header_bytes() + scenario.length);
    CHECK(is_filled(run->receiver->buffer + (is_write ? WORD : wc.wr_id + header_bytes()),
                    scenario.length, wc.imm_data));
    run->received[wc.imm_data]++;
    return wc.wr_id;
}

static void receive_one(struct run *run)
{
    size_t offset = check_message(run, next_completion(run->receiver->cq));
    memset(run->receiver->buffer + offset, 0, RECEIVE_BYTES);
    receive(run->receiver, offset, RECEIVE_BYTES);
}

static struct run start_run(void)
{
    struct run run = {.victim = child_start(run_victim)};
    struct end_options options = {.type = scenario.type,
                                  .srq = create_srq(device_open(0), RECEIVES)};
    struct end *receiver = run.receiver =
        end_create((struct end_options){.type = scenario.type,
                                        .srq = options.srq,
                                        .in_file = scenario.in_file,
                                        .with_channel = true});
    for (size_t i = 0; i < RECEIVES; i++)
        receive(receiver, i * RECEIVE_BYTES, RECEIVE_BYTES);
    run.survivor = end_create((struct end_options){.type = scenario.type});
    receiver->attr.min_rnr_timer = 1;
    end_connect(receiver, end_info(run.survivor));
    end_connect(run.survivor, end_info(receiver));

    options.cq = receiver->cq;
    struct end *for_victim = end_create(options);
    struct peer_info info = end_info(receiver);
    info.qpn = for_victim->qp->qp_num;
    connect_over(run.victim.socket, for_victim);
    socket_send(run.victim.socket, &info, sizeof(info));
    for (int i = 0; !scenario.is_first && i < 2; i++) {
        receive_one(&run);
        socket_barrier(run.victim.socket);
    }
    CHECK(ibv_req_notify_cq(receiver->cq, 0) == 0);
    run.received[VICTIM] = 0;
    return run;
}

/* The survivor's send wakes the receiver and arrives, and its atomic completes. */
static void check_that_nobody_is_blocked(struct run *run)
{
    struct ibv_cq *cq;
    for (; is_readable(run->receiver->channel->fd, 0); ibv_ack_cq_events(cq, 1))
        CHECK(ibv_get_cq_event(run->receiver->channel, &cq, &(void *){0}) == 0);
    CHECK(ibv_req_notify_cq(run->receiver->cq, 0) == 0);
    send_as(run->survivor, SURVIVOR);
    CHECK(is_readable(run->receiver->channel->fd, 60000));
    while (!run->received[SURVIVOR])
        receive_one(run);
    if (scenario.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        CHECK_EQ(post_and_poll(run->survivor, scenario_work(run->survivor, SURVIVOR)),
                 IBV_WC_SUCCESS);
}

/* Uses a receive and does not repost it. A datagram is dropped until the victim's is freed. */
static bool uses_another_receive(struct run *run)
{
    struct ibv_wc wc;
    send_as(run->survivor, SURVIVOR);
    if (ibv_poll_cq(run->receiver->cq, 1, &wc) != 1)
        return false;
    check_message(run, wc);
    return true;
}

/* Returns false if the verb made fewer changes than @point. */
static bool interrupt_at(unsigned point, bool kills)
{
    struct run run = start_run();
    bool is_inside = step_through_changes(run.victim, point, run.receiver);
    if (kills)
        child_kill(run.victim);
    check_that_nobody_is_blocked(&run);
    bool adds = scenario.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    if (!kills) {
        stepper_release(run.victim);
        child_join(run.victim);
        if (!adds && !run.received[VICTIM])
            receive_one(&run);
    }
    for (int i = 0; i < RECEIVES; i++)
        AWAIT(uses_another_receive(&run));
    CHECK(is_empty(run.receiver->cq));

    uint64_t effects = adds ? *(uint64_t *)(run.receiver->buffer + WORD) - 1 : run.received[VICTIM];
    bool may_be_undone = kills && is_inside && scenario.opcode != IBV_WR_RDMA_READ;
    CHECK_RANGE(effects, may_be_undone ? 0 : 1, 1);
    fixture_clear();
    return is_inside;
}

static void interrupt_everywhere(struct scenario chosen)
{
    unsigned point = 1;
    scenario = chosen;
    CHECK(prctl(PR_SET_DUMPABLE, !scenario.is_undumpable) == 0);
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
    interrupt_everywhere((struct scenario){IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, 8, .is_first = true});
}

TEST(a_small_send)
{
    interrupt_everywhere((struct scenario){IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, .length = 8});
}

TEST(a_send_through_the_bounce_area)
{
    interrupt_everywhere((struct scenario){IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, .length = 64});
}

TEST(a_send_into_a_shared_file)
{
    interrupt_everywhere((struct scenario){IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, 64, .in_file = true});
}

TEST(a_send_that_the_kernel_copies)
{
    interrupt_everywhere((struct scenario){IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, .length = 17000});
}

TEST(a_datagram)
{
    interrupt_everywhere((struct scenario){IBV_QPT_UD, IBV_WR_SEND_WITH_IMM, .length = 8});
}

TEST(a_write_with_immediate)
{
    interrupt_everywhere((struct scenario){IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, .length = 64});
}

TEST(an_atomic)
{
    interrupt_everywhere((struct scenario){IBV_QPT_RC, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8});
}

TEST(a_write_to_an_undumpable_process)
{
    interrupt_everywhere(
        (struct scenario){IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, 64, .is_undumpable = true});
}

TEST(an_atomic_in_an_undumpable_process)
{
    interrupt_everywhere(
        (struct scenario){IBV_QPT_RC, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, .is_undumpable = true});
}

TEST(a_read_of_an_unpolled_send)
{
    interrupt_everywhere((struct scenario){IBV_QPT_RC, IBV_WR_RDMA_READ, .length = 64});
}

static void open_use_and_close(int socket)
{
    (void)socket;
    stepper_begin();
    struct pair p = pair_connect((struct end_options){.with_channel = true, .in_file = true});
    CHECK(ibv_req_notify_cq(p.b->cq, 0) == 0);
    exchange(p.a, p.b, 100);
    fixture_clear();
    stepper_end();
}

static void use_the_fabric(int socket)
{
    struct end *end = end_create((struct end_options){.with_channel = true, .in_file = true});
    connect_over(socket, end);
    fill(end->buffer, 100, 1);
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, 100)), IBV_WC_SUCCESS);
}

/* A new process reuses the killed one's slot and records in the fabric. */
static void check_that_a_newcomer_works(void)
{
    struct child newcomer = child_start(use_the_fabric);
    struct end *end = end_create((struct end_options){0});
    connect_over(newcomer.socket, end);
    receive(end, 0, 100);
    expect(end, IBV_WC_SUCCESS);
    CHECK(is_filled(end->buffer, 100, 1));
    child_join(newcomer);
    fixture_clear();
}

TEST(each_system_call_from_opening_a_device_to_closing_it)
{
    unsigned point = 0;
    for (bool is_inside = true; is_inside;) {
        struct child victim = child_start(open_use_and_close);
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
    struct end *end = end_create((struct end_options){0});
    connect_over(socket, end);
    for (size_t i = 0; i < 2; i++)
        receive(end, 0, 100);
    socket_barrier(socket);
    socket_barrier(socket);
    stepper_begin();
    expect(end, IBV_WC_SUCCESS);
    fixture_destroy(end->qp);
    stepper_end();
}

TEST(a_receiver_that_polls_and_destroys)
{
    unsigned point = 0;
    for (bool is_inside = true; is_inside;) {
        struct child victim = child_start(poll_and_destroy);
        struct end *end = end_create((struct end_options){.with_channel = true});
        end->attr.timeout = 1;
        connect_over(victim.socket, end);
        socket_barrier(victim.socket);
        CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_SEND, 100)), IBV_WC_SUCCESS);
        socket_barrier(victim.socket);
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
