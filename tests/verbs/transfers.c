/* Scenarios in which everything works. They run on the fabric and on the kernel's rxe. */
#include "fixture.h"

#include <arpa/inet.h>
#include <fcntl.h>

static const uint32_t sizes[] = {0,  1,  3,  7,  8,    15,   16,   32,
                                 33, 40, 41, 64, 1023, 1024, 1025, 20000};

TEST(rc_and_uc_deliver_every_size_exactly)
{
    for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UC; type++) {
        struct pair p = pair_connect((struct end_options){.type = type});
        for (size_t i = 0; i < 2 * COUNT(sizes); i++)
            exchange(p.a, p.b, sizes[i / 2]);
    }
}

TEST(a_datagram_starts_at_byte_40_and_can_be_answered)
{
    struct pair p = pair_connect((struct end_options){.type = IBV_QPT_UD});
    for (size_t i = 0; sizes[i] <= 1024; i++)
        exchange(p.a, p.b, sizes[i]);

    p.a->attr.ah_attr.is_global = true;
    p.a->ah = fixture_keep(OBJECT_AH, ibv_create_ah(p.a->device->pd, &p.a->attr.ah_attr));
    receive(p.b, 0, 100);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 4)), IBV_WC_SUCCESS);
    struct ibv_wc wc = expect(p.b, IBV_WC_SUCCESS);
    CHECK_EQ(wc.src_qp, p.a->qp->qp_num);
    CHECK(wc.wc_flags & IBV_WC_GRH);
    p.b->ah = fixture_keep(OBJECT_AH,
                           ibv_create_ah_from_wc(p.b->device->pd, &wc, (void *)p.b->buffer, 1));
    exchange(p.b, p.a, 50);
}

TEST(lists_are_gathered_and_scattered)
{
    struct pair p = pair_connect((struct end_options){0});
    for (uint32_t unit = 3; unit <= 3000; unit *= 10) {
        uintptr_t from = (uintptr_t)p.a->buffer, to = (uintptr_t)p.b->buffer;
        struct ibv_sge in[] = {{to, unit, p.b->mr->lkey}, {to + 30000, 3 * unit, p.b->mr->lkey}};
        struct ibv_sge out[] = {{from + 30000, 2 * unit, p.a->mr->lkey},
                                {from, unit, p.a->mr->lkey}};
        fill(p.a->buffer + 30000, 2 * unit, 1);
        fill(p.a->buffer, unit, 2);
        struct ibv_recv_wr wr = {.sg_list = in, .num_sge = 2}, *bad;
        CHECK_EQ(ibv_post_recv(p.b->qp, &wr, &bad), 0);
        struct work work = work_for(p.a, IBV_WR_SEND, 0);
        work.wr.sg_list = out;
        work.wr.num_sge = 2;
        CHECK_EQ(post_and_poll(p.a, work), IBV_WC_SUCCESS);
        CHECK_EQ(expect(p.b, IBV_WC_SUCCESS).byte_len, 3 * unit);
        CHECK(is_filled(p.b->buffer, unit, 1));
        CHECK_MEM(p.b->buffer + 30000, p.a->buffer + 30000 + unit, unit);
        CHECK(is_filled(p.b->buffer + 30000 + unit, unit, 2));
    }
}

/* After the first message the fast path is used, which has its own code for gathering. */
TEST(an_inline_list_arrives_whole_every_time)
{
    struct pair p = pair_connect((struct end_options){0});
    uint8_t bytes[128];
    for (uint32_t length = 3; length <= sizeof(bytes); length++) {
        uint32_t head = length / 3;
        struct ibv_sge list[] = {{(uintptr_t)bytes, head, 0},
                                 {(uintptr_t)bytes + head, length - head, 0}};
        struct work work = work_for(p.a, IBV_WR_SEND, 0);
        work.wr.sg_list = list;
        work.wr.num_sge = COUNT(list);
        work.wr.send_flags |= IBV_SEND_INLINE;
        fill(bytes, length, length);
        receive(p.b, 0, sizeof(bytes));
        CHECK_EQ(post_and_poll(p.a, work), IBV_WC_SUCCESS);
        CHECK_EQ(expect(p.b, IBV_WC_SUCCESS).byte_len, length);
        CHECK(is_filled(p.b->buffer, length, length));
    }
}

TEST(inline_data_needs_no_key_and_is_copied_at_once)
{
    struct pair p = pair_connect((struct end_options){0});
    uint8_t bytes[100];
    fill(bytes, sizeof(bytes), 5);
    struct work work = work_for(p.a, IBV_WR_SEND_WITH_IMM, 0);
    work.sge = (struct ibv_sge){(uintptr_t)bytes, sizeof(bytes), 0};
    work.wr.send_flags |= IBV_SEND_INLINE;
    work.wr.imm_data = htonl(77);
    CHECK_EQ(try_post(p.a, work), 0); /* It must wait for the receive. */
    fill(bytes, sizeof(bytes), 6);
    receive(p.b, 0, 100);
    struct ibv_wc wc = expect(p.b, IBV_WC_SUCCESS);
    CHECK(wc.wc_flags & IBV_WC_WITH_IMM);
    CHECK_EQ(ntohl(wc.imm_data), 77);
    CHECK(is_filled(p.b->buffer, sizeof(bytes), 5));
}

TEST(writes_and_reads_need_nothing_of_the_target)
{
    struct pair p = pair_connect((struct end_options){0});
    for (size_t i = 1; i < COUNT(sizes); i++) {
        fill(p.a->buffer, sizes[i], i);
        post(p.a, IBV_WR_RDMA_WRITE, sizes[i]);
        CHECK_EQ(expect(p.a, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
        CHECK(is_filled(p.b->buffer, sizes[i], i));
        fill(p.b->buffer, sizes[i], i + 100);
        post(p.a, IBV_WR_RDMA_READ, sizes[i]);
        CHECK_EQ(expect(p.a, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_READ);
        CHECK(is_filled(p.a->buffer, sizes[i], i + 100));
    }
    CHECK(is_empty(p.b->cq));
}

TEST(a_write_with_immediate_takes_a_receive_and_leaves_its_buffer)
{
    struct pair p = pair_connect((struct end_options){0});
    fill(p.a->buffer, 500, 1);
    receive(p.b, 1000, 8);
    post(p.a, IBV_WR_RDMA_WRITE_WITH_IMM, 500);
    struct ibv_wc wc = expect(p.b, IBV_WC_SUCCESS);
    CHECK_EQ(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
    CHECK_EQ(wc.byte_len, 500);
    CHECK(is_filled(p.b->buffer, 500, 1));
    CHECK_EQ(p.b->buffer[1000], 0);
}

TEST(an_empty_write_needs_no_key)
{
    struct pair p = pair_connect((struct end_options){0});
    struct work work = work_for(p.a, IBV_WR_RDMA_WRITE, 0);
    work.wr.num_sge = 0;
    work.wr.wr.rdma.rkey = 0;
    CHECK_EQ(post_and_poll(p.a, work), IBV_WC_SUCCESS);
}

TEST(atomics_return_the_old_value)
{
    struct pair p = pair_connect((struct end_options){0});
    uint64_t *old = (uint64_t *)p.a->buffer, *word = (uint64_t *)p.b->buffer;
    *word = 41;
    post(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    CHECK_EQ(expect(p.a, IBV_WC_SUCCESS).opcode, IBV_WC_FETCH_ADD);
    CHECK(*old == 41 && *word == 42);

    struct work swap = work_for(p.a, IBV_WR_ATOMIC_CMP_AND_SWP, 8);
    swap.wr.wr.atomic.swap = 7;
    CHECK_EQ(post_and_poll(p.a, swap), IBV_WC_SUCCESS);
    CHECK(*old == 42 && *word == 42);
    swap.wr.wr.atomic.compare_add = 42;
    CHECK_EQ(post_and_poll(p.a, swap), IBV_WC_SUCCESS);
    CHECK(*old == 42 && *word == 7);
}

TEST(one_sided_operations_see_an_unpolled_send)
{
    struct pair p = pair_connect((struct end_options){0});
    fill(p.a->buffer, 32, 1);
    receive(p.b, 0, 32);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 32)), IBV_WC_SUCCESS);
    fill(p.a->buffer, 32, 2);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_READ, 32)), IBV_WC_SUCCESS);
    CHECK(is_filled(p.a->buffer, 32, 1));

    receive(p.b, 0, 32);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 32)), IBV_WC_SUCCESS);
    fill(p.a->buffer, 32, 3);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 32)), IBV_WC_SUCCESS);
    expect(p.b, IBV_WC_SUCCESS);
    expect(p.b, IBV_WC_SUCCESS);
    CHECK(is_filled(p.b->buffer, 32, 3));
}

TEST(a_uc_write_follows_an_unpolled_send)
{
    struct pair p = pair_connect((struct end_options){.type = IBV_QPT_UC});
    receive(p.b, 0, 32);
    receive(p.b, 0, 0);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 32)), IBV_WC_SUCCESS);
    fill(p.a->buffer, 32, 1);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE_WITH_IMM, 32)), IBV_WC_SUCCESS);
    expect(p.b, IBV_WC_SUCCESS);
    expect(p.b, IBV_WC_SUCCESS);
    CHECK(is_filled(p.b->buffer, 32, 1));
}

TEST(a_message_outlives_the_registration_of_its_buffer)
{
    struct pair p = pair_connect((struct end_options){0});
    fill(p.a->buffer, 20, 1);
    receive(p.b, 0, 20);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 20)), IBV_WC_SUCCESS);
    fixture_destroy(p.b->mr);
    CHECK(is_filled(p.b->buffer, 20, 1));
    fill(p.b->buffer, 20, 2);
    expect(p.b, IBV_WC_SUCCESS);
    CHECK(is_filled(p.b->buffer, 20, 2));
}

TEST(a_region_can_have_another_address_on_the_wire)
{
    struct pair p = pair_connect((struct end_options){0});
    uint64_t iova = (1ULL << 60) + (uintptr_t)p.b->buffer % 4096;
    struct ibv_mr *mr = fixture_keep(
        OBJECT_MR, ibv_reg_mr_iova(p.b->device->pd, p.b->buffer, 100, iova, ALL_ACCESS));
    p.a->peer.buffer = iova + 50;
    p.a->peer.rkey = mr->rkey;
    fill(p.a->buffer, 20, 1);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 20)), IBV_WC_SUCCESS);
    struct ibv_recv_wr wr = {.sg_list = &(struct ibv_sge){iova, 20, mr->lkey}, .num_sge = 1}, *bad;
    CHECK_EQ(ibv_post_recv(p.b->qp, &wr, &bad), 0);
    post(p.a, IBV_WR_SEND, 20);
    expect(p.b, IBV_WC_SUCCESS);
    CHECK(is_filled(p.b->buffer, 20, 1) && is_filled(p.b->buffer + 50, 20, 1));
}

TEST(a_shared_queue_serves_several_qps_and_warns_when_low)
{
    struct ibv_srq *srq = create_srq(device_open(0), 8);
    struct pair p[] = {pair_connect((struct end_options){.srq = srq}),
                       pair_connect((struct end_options){.srq = srq})};
    for (size_t i = 0; i < 4; i++)
        receive(p[0].b, i * 100, 100);
    CHECK_EQ(ibv_modify_srq(srq, &(struct ibv_srq_attr){.srq_limit = 2}, IBV_SRQ_LIMIT), 0);
    for (size_t i = 0; i < 3; i++) {
        CHECK(!is_readable(device_open(0)->context->async_fd, 0));
        post(p[i % 2].a, IBV_WR_SEND, 10);
        struct ibv_wc wc = expect(p[i % 2].b, IBV_WC_SUCCESS);
        CHECK(wc.wr_id == i * 100 && wc.qp_num == p[i % 2].b->qp->qp_num);
    }
    CHECK(await_event(device_open(0), IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == srq);
    end_set_state(p[0].b, IBV_QPS_ERR);
    if (!on_rxe())
        CHECK(await_event(device_open(0), IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == p[0].b->qp);
    post(p[1].a, IBV_WR_SEND, 10);
    CHECK_EQ(expect(p[1].b, IBV_WC_SUCCESS).wr_id, 300);
}

static void take_cq_event(struct end *end)
{
    struct ibv_cq *cq;
    void *context;
    CHECK(is_readable(end->channel->fd, 60000));
    CHECK_EQ(ibv_get_cq_event(end->channel, &cq, &context), 0);
    CHECK(cq == end->cq && context == end);
    ibv_ack_cq_events(cq, 1);
}

TEST(arming_gives_one_event_for_a_later_completion)
{
    struct pair p = pair_connect((struct end_options){.with_channel = true});
    exchange(p.a, p.b, 8);
    CHECK(!is_readable(p.b->channel->fd, 0));
    CHECK_EQ(ibv_req_notify_cq(p.b->cq, 0), 0);
    exchange(p.a, p.b, 8);
    exchange(p.a, p.b, 8);
    take_cq_event(p.b);

    struct ibv_cq *cq;
    void *context;
    fcntl(p.b->channel->fd, F_SETFL, O_NONBLOCK);
    CHECK_EQ(ibv_get_cq_event(p.b->channel, &cq, &context), -1);
    CHECK_EQ(errno, EAGAIN);
}

TEST(arming_for_solicited_messages_ignores_the_others)
{
    struct pair p = pair_connect((struct end_options){.with_channel = true});
    CHECK_EQ(ibv_req_notify_cq(p.b->cq, 1), 0);
    exchange(p.a, p.b, 8);
    CHECK(!is_readable(p.b->channel->fd, 0));
    struct work work = work_for(p.a, IBV_WR_SEND, 8);
    work.wr.send_flags |= IBV_SEND_SOLICITED;
    receive(p.b, 0, 8);
    CHECK_EQ(post_and_poll(p.a, work), IBV_WC_SUCCESS);
    take_cq_event(p.b);
}

TEST(destroying_a_queue_drops_its_unread_events)
{
    struct pair p = pair_connect((struct end_options){.with_channel = true});
    CHECK_EQ(ibv_req_notify_cq(p.b->cq, 0), 0);
    exchange(p.a, p.b, 8);
    CHECK(is_readable(p.b->channel->fd, 60000));
    fixture_destroy(p.b->qp);
    fixture_destroy(p.b->cq);
    CHECK(!is_readable(p.b->channel->fd, 0));
}

TEST(resizing_a_queue_keeps_its_completions)
{
    struct pair p = pair_connect((struct end_options){.cq_depth = 4, .depth = 64});
    for (size_t i = 0; i < 40; i++) {
        if (i == 4) {
            CHECK_EQ(ibv_resize_cq(p.b->cq, 1), EINVAL);
            CHECK_EQ(ibv_resize_cq(p.b->cq, 100), 0);
        }
        receive(p.b, i, 1);
        CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 1)), IBV_WC_SUCCESS);
    }
    for (size_t i = 0; i < 40; i++)
        CHECK_EQ(expect(p.b, IBV_WC_SUCCESS).wr_id, i);
}

static struct ibv_cq_ex *create_extended_cq(void)
{
    struct ibv_cq_init_attr_ex attr = {.cqe = 64, .wc_flags = IBV_WC_STANDARD_FLAGS};
    return fixture_keep(OBJECT_CQ, ibv_create_cq_ex(device_open(0)->context, &attr));
}

TEST(the_extended_interfaces_post_and_poll)
{
    struct ibv_cq_ex *cq = create_extended_cq();
    struct end *a = end_create((struct end_options){.operations = IBV_QP_EX_WITH_SEND_WITH_IMM |
                                                                  IBV_QP_EX_WITH_RDMA_WRITE});
    struct end *b = end_create((struct end_options){.cq = ibv_cq_ex_to_cq(cq)});
    end_connect(a, end_info(b));
    end_connect(b, end_info(a));
    receive(b, 200, 100);
    fill(a->buffer, 100, 1);

    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);
    ibv_wr_start(qp);
    ibv_wr_send_imm(qp, htonl(1));
    ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->buffer, 1);
    ibv_wr_abort(qp);
    ibv_wr_start(qp);
    qp->wr_flags = 0;
    ibv_wr_rdma_write(qp, b->mr->rkey, (uintptr_t)b->buffer);
    ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->buffer, 100);
    qp->wr_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
    ibv_wr_send_imm(qp, htonl(2));
    ibv_wr_set_inline_data(qp, "hello", 6);
    CHECK_EQ(ibv_wr_complete(qp), 0);

    AWAIT(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}) == 0);
    CHECK(cq->status == IBV_WC_SUCCESS && cq->wr_id == 200);
    CHECK_EQ(ibv_wc_read_byte_len(cq), 6);
    CHECK_EQ(ntohl(ibv_wc_read_imm_data(cq)), 2);
    CHECK_EQ(ibv_wc_read_qp_num(cq), b->qp->qp_num);
    CHECK_EQ(ibv_next_poll(cq), ENOENT);
    ibv_end_poll(cq);
    CHECK(is_filled(b->buffer, 100, 1));
    CHECK_STR((char *)b->buffer + 200, "hello");
}

static void aim_at_window(struct pair p, uint32_t rkey)
{
    p.a->peer.rkey = rkey;
    p.a->peer.buffer = (uintptr_t)p.b->buffer + 100;
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 50)), IBV_WC_SUCCESS);
}

TEST(a_type_1_window_opens_part_of_a_region)
{
    struct pair p = pair_connect((struct end_options){0});
    struct ibv_mw *mw = fixture_keep(OBJECT_MW, ibv_alloc_mw(p.b->device->pd, IBV_MW_TYPE_1));
    struct ibv_mw_bind bind = {
        .send_flags = IBV_SEND_SIGNALED,
        .bind_info = {p.b->mr, (uintptr_t)p.b->buffer + 100, 50, IBV_ACCESS_REMOTE_WRITE}};
    CHECK_EQ(ibv_bind_mw(p.b->qp, mw, &bind), 0);
    CHECK_EQ(expect(p.b, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
    aim_at_window(p, mw->rkey);
    CHECK(ibv_dereg_mr(p.b->mr) != 0);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 51)),
             on_rxe() ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
}

TEST(a_peer_can_invalidate_a_type_2_window)
{
    struct pair p = pair_connect((struct end_options){0});
    struct ibv_mw *mw = fixture_keep(OBJECT_MW, ibv_alloc_mw(p.b->device->pd, IBV_MW_TYPE_2));
    uint32_t rkey = ibv_inc_rkey(mw->rkey);
    struct work bind = {.wr = {.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED}};
    bind.wr.bind_mw.mw = mw;
    bind.wr.bind_mw.rkey = rkey;
    bind.wr.bind_mw.bind_info = (struct ibv_mw_bind_info){p.b->mr, (uintptr_t)p.b->buffer + 100, 50,
                                                          IBV_ACCESS_REMOTE_WRITE};
    CHECK_EQ(post_and_poll(p.b, bind), IBV_WC_SUCCESS);
    aim_at_window(p, rkey);

    struct work send = work_for(p.a, IBV_WR_SEND_WITH_INV, 4);
    send.wr.invalidate_rkey = rkey;
    receive(p.b, 0, 4);
    CHECK_EQ(post_and_poll(p.a, send), IBV_WC_SUCCESS);
    struct ibv_wc wc = expect(p.b, IBV_WC_SUCCESS);
    CHECK((wc.wc_flags & IBV_WC_WITH_INV) || on_rxe());
    CHECK_EQ(wc.invalidated_rkey, rkey);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 50)), IBV_WC_REM_ACCESS_ERR);
}

TEST(a_drained_queue_holds_requests_until_it_runs_again)
{
    struct pair p = pair_connect((struct end_options){0});
    exchange(p.a, p.b, 8);
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1};
    CHECK_EQ(ibv_modify_qp(p.a->qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
    await_event(p.a->device, IBV_EVENT_SQ_DRAINED);
    post(p.a, IBV_WR_RDMA_WRITE, 8);
    CHECK(is_empty(p.a->cq));
    end_set_state(p.a, IBV_QPS_RTS);
    if (on_rxe())
        post(p.a, IBV_WR_RDMA_WRITE, 8);
    expect(p.a, IBV_WC_SUCCESS);
}

TEST(a_qp_receives_in_rtr_and_says_so)
{
    struct pair p = pair_create((struct end_options){0});
    end_start(p.a);
    CHECK(end_move(p.b, IBV_QPS_INIT, 0) == 0 && end_move(p.b, IBV_QPS_RTR, 0) == 0);
    exchange(p.a, p.b, 8);
    if (!on_rxe())
        CHECK(await_event(p.b->device, IBV_EVENT_COMM_EST).element.qp == p.b->qp);
}
