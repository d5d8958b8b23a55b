/* Many threads on the same objects. Worth running under ThreadSanitizer. */
#include "child.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    THREADS = 3,
    MESSAGES = 4000,
    RECEIVES = 64,
    ROUND_TRIPS = 3000
};

static struct end *receiver;
static struct pair shared_pair;
static atomic_uint received, sent_sum, received_sum;

static void run_threads(void *(*const bodies[])(void *), size_t count)
{
    pthread_t threads[2 * THREADS + 1];
    for (size_t i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, bodies[i], NULL) == 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void *send_many(void *unused)
{
    for (uint32_t value = 0; value < MESSAGES; value++) {
        uint32_t words[20] = {value};
        struct work work = work_for(shared_pair.a, IBV_WR_SEND, 0);
        work.sge = (struct ibv_sge){(uintptr_t)words, value % 2 ? sizeof(words) : sizeof(value), 0};
        work.wr.send_flags |= IBV_SEND_INLINE;
        CHECK_EQ(post_and_poll(shared_pair.a, work), IBV_WC_SUCCESS);
        sent_sum += value;
    }
    return unused;
}

static void *receive_many(void *unused)
{
    while (received++ < THREADS * MESSAGES) {
        struct ibv_wc wc = expect(receiver, IBV_WC_SUCCESS);
        received_sum += *(uint32_t *)(receiver->buffer + wc.wr_id);
        receive(receiver, wc.wr_id, 128);
    }
    return unused;
}

/* Queue pairs with their own receive queues make the ring of the busy CQ grow. */
static void *create_and_destroy(void *unused)
{
    for (unsigned i = 0; i < 300; i++) {
        struct ibv_qp_init_attr attr = {.send_cq = receiver->cq,
                                        .recv_cq = receiver->cq,
                                        .srq = i % 2 ? receiver->qp->srq : NULL,
                                        .cap = {1, 1 + 4 * i, 1, 1, 0},
                                        .qp_type = IBV_QPT_RC};
        struct ibv_qp *qp = ibv_create_qp(receiver->device->pd, &attr);
        struct ibv_mr *mr = ibv_reg_mr(receiver->device->pd, &attr, sizeof(attr), ALL_ACCESS);
        CHECK(qp && mr && ibv_destroy_qp(qp) == 0 && ibv_dereg_mr(mr) == 0);
        CHECK(ibv_resize_cq(receiver->cq, 2048 + i) == 0);
    }
    return unused;
}

TEST(threads_share_a_qp_a_cq_and_an_srq_while_another_creates)
{
    receiver = end_create(
        (struct end_options){.srq = create_srq(device_open(0), RECEIVES), .cq_depth = 2048});
    receiver->attr.min_rnr_timer = 1;
    shared_pair = (struct pair){end_create((struct end_options){0}), receiver};
    end_connect(shared_pair.a, end_info(receiver));
    end_connect(receiver, end_info(shared_pair.a));
    for (size_t i = 0; i < RECEIVES; i++)
        receive(receiver, i * 128, 128);

    void *(*const bodies[])(void *) = {send_many,    send_many,    send_many,
                                       receive_many, receive_many, create_and_destroy};
    run_threads(bodies, COUNT(bodies));
    CHECK_EQ(received_sum, sent_sum);
    CHECK(is_empty(receiver->cq));
}

/* The usual loop: arm, poll once more, and only then sleep. */
static void sleep_until_received(struct end *end)
{
    for (bool armed = false;;) {
        struct ibv_wc wc;
        struct ibv_cq *cq;
        void *context;
        if (ibv_poll_cq(end->cq, 1, &wc) == 1) {
            CHECK_EQ(wc.status, IBV_WC_SUCCESS);
            if (wc.opcode == IBV_WC_RECV)
                return;
        } else if (!armed) {
            armed = ibv_req_notify_cq(end->cq, 0) == 0;
        } else {
            CHECK(is_readable(end->channel->fd, 60000));
            CHECK(ibv_get_cq_event(end->channel, &cq, &context) == 0);
            ibv_ack_cq_events(cq, 1);
            armed = false;
        }
    }
}

static void ping_pong(int socket, bool sends_first)
{
    struct end *end = end_create((struct end_options){.with_channel = true});
    connect_over(socket, end);
    receive(end, 100, 8);
    receive(end, 100, 8);
    for (int i = 0; i < ROUND_TRIPS; i++) {
        if (sends_first)
            post(end, IBV_WR_SEND, 8);
        sleep_until_received(end);
        receive(end, 100, 8);
        if (!sends_first)
            post(end, IBV_WR_SEND, 8);
    }
    socket_barrier(socket);
}

static void answer_pings(int socket)
{
    ping_pong(socket, false);
}

TEST(no_wake_up_is_lost)
{
    struct child child = child_start(answer_pings);
    ping_pong(child.socket, true);
    child_join(child);
}
