/* Beginners' mistakes: each fails as on a card, and `verbena run --explain=FILE` names it. */
#include "explained.h"
#include "fixture.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

TEST(leaving_a_bit_out_of_the_mask)
{
    struct end *end = pair_create((struct end_options){0}).a;
    CHECK_EQ(end_move(end, IBV_QPS_INIT, 0), 0);
    CHECK_EQ(end_move(end, IBV_QPS_RTR, IBV_QP_MIN_RNR_TIMER), EINVAL);
    EXPLAINS("INIT to RTR: attr_mask lacks IBV_QP_MIN_RNR_TIMER");
}

TEST(using_rcs_mask_on_ud)
{
    struct end *end = end_create((struct end_options){.type = IBV_QPT_UD});
    end->attr.qp_state = IBV_QPS_INIT;
    int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS;
    CHECK_EQ(ibv_modify_qp(end->qp, &end->attr, mask), EINVAL);
    EXPLAINS("must not have IBV_QP_ACCESS_FLAGS");
}

TEST(skipping_a_state)
{
    CHECK_EQ(end_move(end_create((struct end_options){0}), IBV_QPS_RTS, 0), EINVAL);
    EXPLAINS("cannot go from RESET to RTS");
}

TEST(counting_ports_from_zero)
{
    struct end *end = end_create((struct end_options){0});
    end->attr.port_num = 0;
    CHECK_EQ(end_move(end, IBV_QPS_INIT, 0), EINVAL);
    EXPLAINS("port_num is 0, outside 1 to 1");
}

TEST(giving_the_mtu_in_bytes)
{
    struct end *end = pair_create((struct end_options){0}).a;
    end->attr.path_mtu = 1024;
    CHECK_EQ(end_move(end, IBV_QPS_INIT, 0), 0);
    CHECK_EQ(end_move(end, IBV_QPS_RTR, 0), EINVAL);
    EXPLAINS("path_mtu (an enum ibv_mtu) is 1024");
}

TEST(addressing_by_lid_alone)
{
    struct pair p = pair_create((struct end_options){0});
    p.a->attr.ah_attr = (struct ibv_ah_attr){.dlid = 999, .port_num = 1};
    if (p.a->device->port.link_layer == IBV_LINK_LAYER_ETHERNET) {
        CHECK_EQ(end_move(p.a, IBV_QPS_INIT, 0), 0);
        CHECK_EQ(end_move(p.a, IBV_QPS_RTR, 0), EINVAL);
        EXPLAINS("RoCE has no LIDs");
    } else {
        CHECK_EQ(post_and_poll(pair_start(p).a, work_for(p.a, IBV_WR_SEND, 8)),
                 IBV_WC_RETRY_EXC_ERR);
        EXPLAINS("to LID 0x3e7");
    }
}

TEST(posting_too_early)
{
    struct end *end = end_create((struct end_options){0});
    CHECK_EQ(try_receive(end, 0, 8), EINVAL);
    EXPLAINS("is in RESET; move it to INIT first");
    CHECK_EQ(try_post(end, work_for(end, IBV_WR_SEND, 8)), EINVAL);
    EXPLAINS("it can send once it is in RTS");
}

TEST(sending_before_the_peer_is_ready)
{
    struct pair p = pair_create((struct end_options){0});
    end_start(p.a);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_RETRY_EXC_ERR);
    EXPLAINS("is in RESET, and receives only in RTR or RTS");
    EXPLAINS("completes with IBV_WC_RETRY_EXC_ERR");
}

TEST(using_the_wrong_qp_number)
{
    struct pair p = pair_create((struct end_options){0});
    p.a->attr.dest_qp_num = 0xabcde;
    CHECK_EQ(post_and_poll(pair_start(p).a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_RETRY_EXC_ERR);
    EXPLAINS("there is no QP 0xabcde");
}

TEST(mixing_up_the_psns)
{
    struct pair p = pair_create((struct end_options){0});
    p.a->attr.sq_psn = 5;
    CHECK_EQ(post_and_poll(pair_start(p).a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_RETRY_EXC_ERR);
    EXPLAINS("sq_psn must equal the peer's rq_psn");
}

TEST(disagreeing_on_the_mtu)
{
    struct pair p = pair_create((struct end_options){0});
    p.b->attr.path_mtu = IBV_MTU_512;
    CHECK_EQ(post_and_poll(pair_start(p).a, work_for(p.a, IBV_WR_RDMA_WRITE, 2000)),
             IBV_WC_REM_INV_REQ_ERR);
    EXPLAINS("the two MTUs differ: path_mtu is 1024 here, 512 at");
}

TEST(posting_no_receive)
{
    struct pair p = pair_create((struct end_options){0});
    p.a->attr.rnr_retry = 0;
    CHECK_EQ(post_and_poll(pair_start(p).a, work_for(p.a, IBV_WR_SEND, 8)),
             IBV_WC_RNR_RETRY_EXC_ERR);
    EXPLAINS("has no receive posted");
}

TEST(posting_too_small_a_receive)
{
    struct pair p = pair_connect((struct end_options){0});
    receive(p.b, 0, 90);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 100)), IBV_WC_REM_INV_REQ_ERR);
    EXPLAINS("100 bytes overrun its buffer of 90 by 10");
}

TEST(leaving_no_room_for_the_grh)
{
    struct pair p = pair_connect((struct end_options){.type = IBV_QPT_UD});
    receive(p.b, 0, 100);
    post(p.a, IBV_WR_SEND, 100);
    expect(p.b, IBV_WC_LOC_LEN_ERR);
    EXPLAINS("with the 40 that UD keeps for a GRH");
}

TEST(using_the_wrong_qkey)
{
    struct pair p = pair_create((struct end_options){.type = IBV_QPT_UD});
    p.b->attr.qkey = 0x99;
    receive(pair_start(p).b, 0, 100);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
    CHECK(is_empty(p.b->cq));
    EXPLAINS("is dropped: its Q_Key is 0x1234");
    CHECK_EQ(ibv_query_port(p.b->device->context, 1, &p.b->device->port), 0);
    CHECK_EQ(p.b->device->port.qkey_viol_cntr, 1);
}

TEST(sending_a_datagram_larger_than_the_mtu)
{
    struct pair p = pair_connect((struct end_options){.type = IBV_QPT_UD});
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 5000)), IBV_WC_LOC_LEN_ERR);
    EXPLAINS("its 5000 bytes exceed the MTU");
}

TEST(asking_ud_for_rdma)
{
    struct pair p = pair_connect((struct end_options){.type = IBV_QPT_UD});
    CHECK_EQ(try_post(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 8)), EINVAL);
    EXPLAINS("is UD, which cannot do RDMA_WRITE");
}

TEST(sending_unregistered_memory)
{
    struct pair p = pair_connect((struct end_options){0});
    struct work work = work_for(p.a, IBV_WR_SEND, 0);
    work.sge = (struct ibv_sge){(uintptr_t) "hello", 6, 0};
    CHECK_EQ(post_and_poll(p.a, work), IBV_WC_LOC_PROT_ERR);
    EXPLAINS("lkey 0 is no valid key");
}

TEST(registering_in_another_protection_domain)
{
    struct pair p = pair_connect((struct end_options){0});
    struct ibv_pd *other = fixture_keep(OBJECT_PD, ibv_alloc_pd(p.a->device->context));
    p.a->mr = fixture_keep(OBJECT_MR, ibv_reg_mr(other, p.a->buffer, 8, 0));
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_LOC_PROT_ERR);
    EXPLAINS("belongs to another protection domain");
}

TEST(receiving_into_memory_without_local_write)
{
    struct pair p = pair_connect((struct end_options){0});
    p.b->mr = register_mr(p.b->device, p.b->buffer, 8, 0);
    receive(p.b, 0, 8);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_REM_OP_ERR);
    EXPLAINS("was registered without IBV_ACCESS_LOCAL_WRITE");
}

TEST(granting_remote_write_alone)
{
    char bytes[8];
    CHECK(!ibv_reg_mr(device_open(0)->pd, bytes, sizeof(bytes), IBV_ACCESS_REMOTE_WRITE));
    EXPLAINS("IBV_ACCESS_REMOTE_WRITE needs IBV_ACCESS_LOCAL_WRITE too");
}

TEST(granting_access_on_the_region_but_not_the_qp)
{
    struct pair p = pair_create((struct end_options){0});
    p.b->attr.qp_access_flags = 0;
    CHECK_EQ(post_and_poll(pair_start(p).a, work_for(p.a, IBV_WR_RDMA_READ, 8)),
             IBV_WC_REM_ACCESS_ERR);
    EXPLAINS("lack IBV_ACCESS_REMOTE_READ");
}

TEST(writing_past_the_end)
{
    struct pair p = pair_connect((struct end_options){0});
    p.a->peer.buffer += BUFFER_BYTES - 5;
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 8)), IBV_WC_REM_ACCESS_ERR);
    EXPLAINS("overrun that region by 3 bytes");
}

TEST(misaligning_an_atomic)
{
    struct pair p = pair_connect((struct end_options){0});
    p.a->peer.buffer++;
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_ATOMIC_CMP_AND_SWP, 8)),
             IBV_WC_REM_INV_REQ_ERR);
    EXPLAINS("is not aligned to 8 bytes");
}

TEST(reading_with_a_depth_of_zero)
{
    struct pair p = pair_create((struct end_options){0});
    p.a->attr.max_rd_atomic = 0;
    CHECK_EQ(post_and_poll(pair_start(p).a, work_for(p.a, IBV_WR_RDMA_READ, 8)),
             IBV_WC_LOC_QP_OP_ERR);
    EXPLAINS("its max_rd_atomic");
}

TEST(never_signalling)
{
    struct pair p = pair_connect((struct end_options){0});
    struct work work = work_for(p.a, IBV_WR_RDMA_WRITE, 8);
    work.wr.send_flags = 0;
    for (int i = 0; i <= DEPTH; i++)
        CHECK_EQ(try_post(p.a, work), i < DEPTH ? 0 : ENOMEM);
    EXPLAINS("some requests must be IBV_SEND_SIGNALED");
}

TEST(sending_too_much_inline)
{
    struct pair p = pair_connect((struct end_options){0});
    struct work work = work_for(p.a, IBV_WR_SEND, 129);
    work.wr.send_flags |= IBV_SEND_INLINE;
    CHECK_EQ(try_post(p.a, work), ENOMEM);
    EXPLAINS("129 bytes are IBV_SEND_INLINE, but its max_inline_data is 128");
}

TEST(making_the_cq_too_small)
{
    struct pair p = pair_connect((struct end_options){.cq_depth = 2});
    for (int i = 0; i < 3; i++)
        post(p.a, IBV_WR_RDMA_WRITE, 8);
    await_event(p.a->device, IBV_EVENT_CQ_ERR);
    EXPLAINS("CQ overrun: the queue's 2 entries are all unpolled");
}

TEST(destroying_in_the_wrong_order)
{
    CHECK_EQ(ibv_destroy_cq(end_create((struct end_options){0})->cq), EBUSY);
    EXPLAINS("ibv_destroy_cq: it is still in use");
}

static void *destroy_cq(void *cq)
{
    fixture_destroy(cq);
    return NULL;
}

TEST(not_acknowledging_an_event)
{
    struct pair p = pair_connect((struct end_options){.with_channel = true});
    struct ibv_cq *cq;
    void *context;
    CHECK_EQ(ibv_req_notify_cq(p.a->cq, 0), 0);
    post(p.a, IBV_WR_RDMA_WRITE, 8);
    CHECK_EQ(ibv_get_cq_event(p.a->channel, &cq, &context), 0);
    fixture_destroy(p.a->qp);

    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, destroy_cq, cq) == 0);
    AWAIT(is_explained("ibv_destroy_cq: blocks until 1 more of its events are acknowledged"));
    CHECK_EQ(pthread_tryjoin_np(thread, NULL), EBUSY);
    ibv_ack_cq_events(cq, 1);
    pthread_join(thread, NULL);
}

TEST(exiting_without_cleaning_up)
{
    fflush(NULL);
    pid_t child = fork();
    if (!child) {
        end_create((struct end_options){0});
        exit(0);
    }
    CHECK(waitpid(child, NULL, 0) == child);
    EXPLAINS("exit: leaked 1 queue pair; see ibv_destroy_qp");
}
