/*
 * Scenarios in which something is wrong. They run on the fabric and on the kernel's rxe, and each
 * use of on_rxe() is a place where rxe differs from a card.
 */
#include "fixture.h"

/* A card tells the responder's program why its QP has failed. */
static void expect_broken_responder(struct end *end, enum ibv_event_type event)
{
    AWAIT(end_state(end) == IBV_QPS_ERR);
    if (!on_rxe())
        CHECK(await_event(end->device, event).element.qp == end->qp);
}

static enum ibv_wc_status bad_local_key(void)
{
    return on_rxe() ? IBV_WC_LOC_QP_OP_ERR : IBV_WC_LOC_PROT_ERR;
}

/* One send has succeeded, so the next request takes the fabric's fast path. */
static struct pair working_pair(void)
{
    struct pair p = pair_connect((struct end_options){0});
    exchange(p.a, p.b, 8);
    return p;
}

TEST(every_required_bit_is_required_and_no_other_is_allowed)
{
    static const int required[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC};
    struct end *end = pair_create((struct end_options){0}).a;
    for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++) {
        for (int bit = 1; bit <= IBV_QP_DEST_QPN; bit <<= 1)
            if (required[to] & bit)
                CHECK_EQ(end_move(end, to, bit), EINVAL);
        CHECK_EQ(ibv_modify_qp(end->qp, &end->attr, required[to] | IBV_QP_STATE | IBV_QP_QKEY),
                 EINVAL);
        CHECK_EQ(end_move(end, to, 0), 0);
    }
}

TEST(states_are_passed_in_order)
{
    struct pair p = pair_create((struct end_options){0});
    CHECK_EQ(end_move(p.a, IBV_QPS_RTR, 0), EINVAL);
    CHECK_EQ(end_move(p.a, IBV_QPS_INIT, 0), 0);
    CHECK_EQ(end_move(p.a, IBV_QPS_RTS, 0), EINVAL);
    CHECK_EQ(end_move(p.a, IBV_QPS_RTR, 0), 0);
    CHECK_EQ(end_move(p.a, IBV_QPS_RTR, 0), EINVAL);
    end_set_state(p.a, IBV_QPS_ERR);
    CHECK_EQ(end_move(p.a, IBV_QPS_INIT, 0), EINVAL);
    end_set_state(p.a, IBV_QPS_RESET);
    exchange(pair_start(p).a, p.b, 100);
}

TEST(what_is_in_use_cannot_be_destroyed)
{
    struct ibv_srq *srq = create_srq(device_open(0), 4);
    struct end *end = end_create((struct end_options){.srq = srq, .with_channel = true});
    CHECK_EQ(ibv_dealloc_pd(end->device->pd), EBUSY);
    CHECK_EQ(ibv_destroy_cq(end->cq), EBUSY);
    CHECK_EQ(ibv_destroy_srq(srq), EBUSY);
    CHECK_EQ(ibv_destroy_comp_channel(end->channel), EBUSY);
}

TEST(sizes_past_the_limits_are_refused)
{
    struct end *end = end_create((struct end_options){0});
    struct ibv_device_attr limits;
    CHECK_EQ(ibv_query_device(end->device->context, &limits), 0);
    CHECK(!ibv_create_cq(end->device->context, limits.max_cqe + 1, NULL, NULL, 0));
    const struct ibv_qp_cap caps[] = {{limits.max_qp_wr + 1, 1, 1, 1, 0},
                                      {1, limits.max_qp_wr + 1, 1, 1, 0},
                                      {1, 1, limits.max_sge + 1, 1, 0},
                                      {1, 1, 1, 1, 4096}};
    for (size_t i = 0; i < COUNT(caps); i++) {
        struct ibv_qp_init_attr attr = {
            .send_cq = end->cq, .recv_cq = end->cq, .cap = caps[i], .qp_type = IBV_QPT_RC};
        CHECK(!ibv_create_qp(end->device->pd, &attr));
        CHECK_EQ(errno, EINVAL);
    }
}

TEST(registration_checks_rights_and_memory)
{
    static const char constant[] = "read-only";
    struct ibv_pd *pd = device_open(0)->pd;
    char bytes[8];
    CHECK(!ibv_reg_mr(pd, bytes, sizeof(bytes), IBV_ACCESS_REMOTE_WRITE));
    CHECK_EQ(errno, EINVAL);
    CHECK(!ibv_reg_mr(pd, (void *)4096, 100, 0));
    CHECK_EQ(errno, EFAULT);
    CHECK(!ibv_reg_mr(pd, (void *)constant, sizeof(constant), IBV_ACCESS_LOCAL_WRITE));
    CHECK_EQ(errno, EFAULT);
    register_mr(device_open(0), (void *)constant, sizeof(constant), IBV_ACCESS_REMOTE_READ);
}

TEST(a_bad_local_key_fails_the_sender_alone)
{
    struct pair p = working_pair();
    receive(p.b, 0, 8);
    struct work work = work_for(p.a, IBV_WR_SEND, 8);
    work.sge.lkey++;
    work.wr.send_flags = 0; /* An unsignalled request that fails still completes. */
    CHECK_EQ(post_and_poll(p.a, work), bad_local_key());
    AWAIT(end_state(p.a) == IBV_QPS_ERR);
    CHECK_EQ(end_state(p.b), IBV_QPS_RTS);
    CHECK(is_empty(p.b->cq));
}

TEST(a_bad_remote_key_or_range_fails_both_ends)
{
    for (int wrong = 0; wrong < 3; wrong++) {
        struct pair p = working_pair();
        struct work work = work_for(p.a, IBV_WR_RDMA_WRITE, 8);
        work.wr.wr.rdma.rkey += wrong == 0;
        work.wr.wr.rdma.remote_addr += wrong == 1 ? BUFFER_BYTES - 7 : -(wrong == 2);
        receive(p.b, 0, 8);
        CHECK_EQ(post_and_poll(p.a, work), IBV_WC_REM_ACCESS_ERR);
        expect_broken_responder(p.b, IBV_EVENT_QP_ACCESS_ERR);
        expect(p.b, IBV_WC_WR_FLUSH_ERR);
    }
}

TEST(a_region_gives_only_the_rights_that_it_has)
{
    static const struct {
        enum ibv_wr_opcode opcode;
        unsigned right;
    } needs[] = {{IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
                 {IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ},
                 {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC}};
    for (size_t i = 0; i < COUNT(needs); i++) {
        struct pair p = working_pair();
        p.a->peer.rkey =
            register_mr(p.b->device, p.b->buffer, 8, ALL_ACCESS & ~needs[i].right)->rkey;
        enum ibv_wc_status status = post_and_poll(p.a, work_for(p.a, needs[i].opcode, 8));
        CHECK_EQ(status, IBV_WC_REM_ACCESS_ERR);
    }
}

TEST(a_key_ends_with_its_region)
{
    struct pair p = working_pair();
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
    fixture_destroy(p.b->mr);
    register_mr(p.b->device, p.b->buffer, BUFFER_BYTES, ALL_ACCESS);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 8)), IBV_WC_REM_ACCESS_ERR);
}

TEST(a_read_is_checked_though_others_have_worked)
{
    for (int mistake = 0; mistake < 3; mistake++) {
        struct pair p = working_pair();
        for (int i = 0; i < 2; i++)
            CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_READ, 8)), IBV_WC_SUCCESS);
        if (mistake == 0)
            p.a->peer.buffer += BUFFER_BYTES - 7;
        else if (mistake == 1)
            fixture_destroy(p.b->mr);
        else
            p.a->mr = register_mr(p.a->device, p.a->buffer, BUFFER_BYTES, 0);
        CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_READ, 8)),
                 mistake < 2 ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_PROT_ERR);
    }
}

TEST(a_misaligned_atomic_is_an_invalid_request)
{
    struct pair p = working_pair();
    p.a->peer.buffer += 4;
    if (on_rxe()) {
        CHECK_EQ(try_post(p.a, work_for(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)), EINVAL);
        return;
    }
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)),
             IBV_WC_REM_INV_REQ_ERR);
    expect_broken_responder(p.b, IBV_EVENT_QP_REQ_ERR);
}

TEST(a_responder_without_resources_refuses_reads)
{
    struct pair p = pair_create((struct end_options){0});
    p.b->attr.max_dest_rd_atomic = 0;
    CHECK_EQ(post_and_poll(pair_start(p).a, work_for(p.a, IBV_WR_RDMA_READ, 8)),
             IBV_WC_REM_INV_REQ_ERR);
}

TEST(a_message_larger_than_its_receive_fails_both_ends)
{
    struct pair p = working_pair();
    receive(p.b, 0, 15);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 16)),
             on_rxe() ? IBV_WC_REM_OP_ERR : IBV_WC_REM_INV_REQ_ERR);
    expect(p.b, on_rxe() ? IBV_WC_LOC_QP_OP_ERR : IBV_WC_LOC_LEN_ERR);
    AWAIT(end_state(p.b) == IBV_QPS_ERR);
}

TEST(a_receive_with_a_bad_key_fails_both_ends)
{
    struct pair p = working_pair();
    receive(p.b, 0, 8);
    fixture_destroy(p.b->mr);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_REM_OP_ERR);
    expect(p.b, on_rxe() ? IBV_WC_LOC_QP_OP_ERR : IBV_WC_LOC_PROT_ERR);
}

TEST(a_send_waits_for_a_receive_as_long_as_it_is_told_to)
{
    struct pair p = pair_connect((struct end_options){0});
    for (uint32_t length = 1; length <= 3; length++)
        post(p.a, IBV_WR_SEND, length);
    CHECK(is_empty(p.a->cq));
    for (uint32_t length = 1; length <= 3; length++) {
        receive(p.b, 0, 8);
        CHECK_EQ(expect(p.b, IBV_WC_SUCCESS).byte_len, length);
    }

    p = pair_create((struct end_options){0});
    p.a->attr.rnr_retry = 2;
    CHECK_EQ(post_and_poll(pair_start(p).a, work_for(p.a, IBV_WR_SEND, 8)),
             IBV_WC_RNR_RETRY_EXC_ERR);
    CHECK_EQ(end_state(p.b), IBV_QPS_RTS);
}

TEST(a_peer_that_has_gone_is_noticed_only_by_sending_and_after_the_retries)
{
    struct pair p = working_pair();
    fixture_destroy(p.b->qp);
    CHECK_EQ(end_state(p.a), IBV_QPS_RTS);
    uint64_t start_ms = now_ms();
    post(p.a, IBV_WR_SEND, 8);
    post(p.a, IBV_WR_SEND, 8);
    expect(p.a, IBV_WC_RETRY_EXC_ERR);
    CHECK(now_ms() - start_ms >= 6 * 4);
    expect(p.a, IBV_WC_WR_FLUSH_ERR);
}

TEST(a_packet_that_comes_before_rtr_is_sent_again)
{
    struct pair p = pair_create((struct end_options){0});
    p.a->attr.timeout = 16;
    end_start(p.a);
    post(p.a, IBV_WR_RDMA_WRITE, 8);
    end_start(p.b);
    expect(p.a, IBV_WC_SUCCESS);
}

TEST(a_psn_that_is_ahead_gets_nothing_through)
{
    struct pair p = pair_create((struct end_options){0});
    p.a->attr.sq_psn += 100;
    receive(pair_start(p).b, 0, 8);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_RETRY_EXC_ERR);
    CHECK(is_empty(p.b->cq));
}

TEST(a_psn_that_is_behind_looks_like_success_and_delivers_nothing)
{
    struct pair p = pair_create((struct end_options){0});
    p.a->attr.sq_psn -= 1;
    receive(pair_start(p).b, 0, 8);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
    CHECK(is_empty(p.b->cq));
}

TEST(err_flushes_old_and_new_requests_in_order)
{
    struct pair p = working_pair();
    for (size_t i = 0; i < DEPTH; i++)
        receive(p.b, i, 1);
    end_set_state(p.b, IBV_QPS_ERR);
    for (size_t i = 0; i < DEPTH; i++)
        CHECK_EQ(expect(p.b, IBV_WC_WR_FLUSH_ERR).wr_id, i);
    CHECK_EQ(post_and_poll(p.b, work_for(p.b, IBV_WR_SEND, 8)), IBV_WC_WR_FLUSH_ERR);
    if (on_rxe())
        return;
    receive(p.b, 99, 1);
    CHECK_EQ(expect(p.b, IBV_WC_WR_FLUSH_ERR).wr_id, 99);
}

TEST(reset_deletes_unpolled_completions)
{
    struct pair p = pair_connect((struct end_options){0});
    receive(p.b, 0, 8);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
    end_set_state(p.b, IBV_QPS_RESET);
    CHECK_EQ(is_empty(p.b->cq), !on_rxe());
}

TEST(send_slots_come_back_only_by_polling)
{
    struct pair p = pair_connect((struct end_options){.depth = 15});
    struct work work = work_for(p.a, IBV_WR_RDMA_WRITE, 1);
    for (uint8_t i = 1; i <= 15; i++) {
        p.a->buffer[0] = i;
        work.wr.send_flags = i == 2 ? IBV_SEND_SIGNALED : 0;
        CHECK_EQ(try_post(p.a, work), 0);
        AWAIT(*(volatile uint8_t *)p.b->buffer == i);
    }
    CHECK_EQ(try_post(p.a, work), on_rxe() ? 0 : ENOMEM);
    expect(p.a, IBV_WC_SUCCESS);
    CHECK(try_post(p.a, work) == 0 && try_post(p.a, work) == 0);
    CHECK_EQ(try_post(p.a, work), on_rxe() ? 0 : ENOMEM);
}

TEST(requests_before_the_bad_one_are_live)
{
    struct pair p = working_pair();
    struct work good = work_for(p.a, IBV_WR_RDMA_WRITE, 8), wrong = good;
    struct ibv_send_wr *bad = NULL;
    struct ibv_sge too_many[64] = {0};
    good.wr.sg_list = &good.sge;
    wrong.wr.sg_list = too_many;
    good.wr.next = &wrong.wr;
    wrong.wr.num_sge = COUNT(too_many);
    CHECK(ibv_post_send(p.a->qp, &good.wr, &bad) != 0);
    CHECK(bad == &wrong.wr);
    expect(p.a, IBV_WC_SUCCESS);
}

TEST(an_overrun_queue_raises_an_event)
{
    struct pair p = pair_connect((struct end_options){.cq_depth = 3});
    for (size_t i = 0; i < 4; i++) {
        receive(p.b, 0, 8);
        post(p.a, IBV_WR_SEND, 8);
        if (i < 3)
            expect(p.a, IBV_WC_SUCCESS);
    }
    CHECK(await_event(p.b->device, IBV_EVENT_CQ_ERR).element.cq == p.b->cq);
    if (!on_rxe())
        expect_broken_responder(p.b, IBV_EVENT_QP_FATAL);
}

TEST(datagrams_vanish_with_a_wrong_qkey_or_no_receive)
{
    struct pair p = pair_connect((struct end_options){.type = IBV_QPT_UD});
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 1)), IBV_WC_SUCCESS);
    await_arrivals();
    receive(p.b, 0, 100);
    struct work work = work_for(p.a, IBV_WR_SEND, 2);
    work.wr.wr.ud.remote_qkey++;
    CHECK_EQ(post_and_poll(p.a, work), IBV_WC_SUCCESS);
    post(p.a, IBV_WR_SEND, 3);
    CHECK_EQ(expect(p.b, IBV_WC_SUCCESS).byte_len, GRH + 3);
}

TEST(a_datagram_cannot_exceed_the_mtu)
{
    struct pair p = pair_connect((struct end_options){.type = IBV_QPT_UD});
    receive(p.b, 0, 8192);
    CHECK_EQ(
        post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, (128U << p.a->device->port.active_mtu) + 1)),
        on_rxe() ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR);
    CHECK(is_empty(p.b->cq));
}

TEST(a_datagram_too_long_for_its_receive_does_not_stop_the_receiver)
{
    struct pair p = pair_connect((struct end_options){.type = IBV_QPT_UD});
    receive(p.b, 0, GRH + 8);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 200)), IBV_WC_SUCCESS);
    if (on_rxe()) {
        AWAIT(end_state(p.b) == IBV_QPS_ERR);
        return;
    }
    expect(p.b, IBV_WC_LOC_LEN_ERR);
    receive(p.b, 0, GRH + 8);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
    expect(p.b, IBV_WC_SUCCESS);
}

TEST(an_atomic_with_a_bad_local_key_fails_after_it_has_executed)
{
    struct pair p = working_pair();
    memset(p.b->buffer, 0, sizeof(uint64_t));
    struct work work = work_for(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    work.wr.wr.atomic.compare_add = 1;
    work.sge.lkey ^= 0x5500;
    CHECK_EQ(post_and_poll(p.a, work), IBV_WC_LOC_PROT_ERR);
    CHECK_EQ(*(uint64_t *)p.b->buffer, 1);
}

TEST(a_read_with_two_bad_keys_reports_the_remote_one)
{
    struct pair p = working_pair();
    struct work work = work_for(p.a, IBV_WR_RDMA_READ, 8);
    work.sge.lkey ^= 0x5500;
    work.wr.wr.rdma.rkey ^= 0x5500;
    CHECK_EQ(post_and_poll(p.a, work), IBV_WC_REM_ACCESS_ERR);
}

TEST(a_refused_write_with_immediate_data_fails_its_receive)
{
    struct pair p = working_pair();
    receive(p.b, 0, 8);
    struct work work = work_for(p.a, IBV_WR_RDMA_WRITE_WITH_IMM, 8);
    work.wr.wr.rdma.rkey ^= 0x5500;
    CHECK_EQ(post_and_poll(p.a, work), IBV_WC_REM_ACCESS_ERR);
    expect(p.b, on_rxe() ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_ACCESS_ERR);
}

static enum ibv_wc_status receive_on_srq_of_other_pd(bool in_pd_of_srq)
{
    struct device other = *device_open(0);
    other.pd = fixture_keep(OBJECT_PD, ibv_alloc_pd(other.context));
    struct end *a = end_create((struct end_options){0});
    struct end *b = end_create((struct end_options){.srq = create_srq(&other, DEPTH)});
    end_connect(a, end_info(b));
    end_connect(b, end_info(a));
    if (in_pd_of_srq)
        b->mr = register_mr(&other, b->buffer, BUFFER_BYTES, ALL_ACCESS);
    receive(b, 0, 8);
    post_and_poll(a, work_for(a, IBV_WR_SEND, 8));
    return next_completion(b->cq).status;
}

TEST(a_receive_on_an_srq_is_checked_against_the_pd_of_the_srq)
{
    CHECK_EQ(receive_on_srq_of_other_pd(!on_rxe()), IBV_WC_SUCCESS);
    CHECK_EQ(receive_on_srq_of_other_pd(on_rxe()),
             on_rxe() ? IBV_WC_LOC_QP_OP_ERR : IBV_WC_LOC_PROT_ERR);
}

TEST(a_send_error_stops_only_the_send_queue_of_a_ud_qp)
{
    struct pair p = pair_connect((struct end_options){.type = IBV_QPT_UD});
    struct work work = work_for(p.a, IBV_WR_SEND, 8);
    work.sge.lkey++;
    CHECK_EQ(post_and_poll(p.a, work), bad_local_key());
    AWAIT(end_state(p.a) == (on_rxe() ? IBV_QPS_ERR : IBV_QPS_SQE));
    if (on_rxe())
        return;
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_WR_FLUSH_ERR);
    exchange(p.b, p.a, 8);
    end_set_state(p.a, IBV_QPS_RTS);
    exchange(p.a, p.b, 8);
}

TEST(uc_drops_what_it_cannot_take_and_carries_on)
{
    struct pair p = pair_connect((struct end_options){.type = IBV_QPT_UC});
    struct work work = work_for(p.a, IBV_WR_RDMA_WRITE, 8);
    work.wr.wr.rdma.rkey++;
    CHECK_EQ(post_and_poll(p.a, work), IBV_WC_SUCCESS);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_SUCCESS);
    await_arrivals();
    exchange(p.a, p.b, 100);
}

TEST(different_mtus_fail_only_large_messages)
{
    struct pair p = pair_create((struct end_options){0});
    p.b->attr.path_mtu = IBV_MTU_512;
    exchange(pair_start(p).a, p.b, 512);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 3000)), IBV_WC_REM_INV_REQ_ERR);
}
