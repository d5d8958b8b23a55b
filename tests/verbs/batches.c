/* Each operation of the ibv_wr_*() interface, and what it refuses. */
#include "fixture.h"

#include <arpa/inet.h>

enum {
    SENDS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_INV,
    ONE_SIDED = IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
                IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
    WINDOWS = IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV
};

static struct ibv_qp_ex *start(struct end *end)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);
    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED;
    return qp;
}

static void use_bytes(struct end *end, size_t offset, uint32_t length)
{
    ibv_wr_set_sge(ibv_qp_to_qp_ex(end->qp), end->mr->lkey, (uintptr_t)end->buffer + offset,
                   length);
}

TEST(one_sided_operations_of_a_batch_run_in_order)
{
    struct pair p = pair_connect((struct end_options){.operations = ONE_SIDED});
    uint64_t *words = (uint64_t *)p.a->buffer, target = p.a->peer.buffer;
    uint32_t rkey = p.a->peer.rkey;
    words[0] = 5;
    receive(p.b, 100, 0);
    struct ibv_qp_ex *qp = start(p.a);
    ibv_wr_rdma_write_imm(qp, rkey, target, htonl(9));
    use_bytes(p.a, 0, 8);
    ibv_wr_atomic_fetch_add(qp, rkey, target, 2);
    use_bytes(p.a, 8, 8);
    ibv_wr_atomic_cmp_swp(qp, rkey, target, 7, 40);
    use_bytes(p.a, 16, 8);
    ibv_wr_rdma_read(qp, rkey, target);
    use_bytes(p.a, 24, 8);
    CHECK_EQ(ibv_wr_complete(qp), 0);

    static const enum ibv_wc_opcode opcodes[] = {IBV_WC_RDMA_WRITE, IBV_WC_FETCH_ADD,
                                                 IBV_WC_COMP_SWAP, IBV_WC_RDMA_READ};
    for (size_t i = 0; i < COUNT(opcodes); i++)
        CHECK_EQ(expect(p.a, IBV_WC_SUCCESS).opcode, opcodes[i]);
    CHECK(words[1] == 5 && words[2] == 7 && words[3] == 40);
    CHECK_EQ(ntohl(expect(p.b, IBV_WC_SUCCESS).imm_data), 9);
}

TEST(a_datagram_is_gathered_from_an_inline_list)
{
    struct pair p =
        pair_connect((struct end_options){IBV_QPT_UD, .operations = IBV_QP_EX_WITH_SEND});
    receive(p.b, 0, 100);
    struct ibv_qp_ex *qp = start(p.a);
    ibv_wr_send(qp);
    ibv_wr_set_ud_addr(qp, p.a->ah, p.a->peer.qpn, QKEY);
    ibv_wr_set_inline_data_list(qp, 3, (struct ibv_data_buf[]){{"one ", 4}, {NULL, 0}, {"two", 4}});
    CHECK_EQ(ibv_wr_complete(qp), 0);
    CHECK_EQ(expect(p.b, IBV_WC_SUCCESS).byte_len, GRH + 8);
    CHECK_STR((char *)p.b->buffer + GRH, "one two");
}

/* The bind is posted in SQD and runs later, so the device must have copied its arguments. */
static uint32_t bind_window(struct end *owner, struct ibv_mw *window)
{
    uint32_t rkey = window->rkey = ibv_inc_rkey(window->rkey);
    struct ibv_mw_bind_info info = {owner->mr, (uintptr_t)owner->buffer, 8, IBV_ACCESS_REMOTE_READ};
    end_set_state(owner, IBV_QPS_SQD);
    struct ibv_qp_ex *qp = start(owner);
    ibv_wr_bind_mw(qp, window, rkey, &info);
    CHECK_EQ(ibv_wr_complete(qp), 0);
    end_set_state(owner, IBV_QPS_RTS);
    CHECK_EQ(expect(owner, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
    return rkey;
}

static void send_invalidating(struct pair p, uint32_t rkey)
{
    receive(p.b, 0, 8);
    struct ibv_qp_ex *qp = start(p.a);
    ibv_wr_send_inv(qp, rkey);
    use_bytes(p.a, 0, 8);
    CHECK_EQ(ibv_wr_complete(qp), 0);
}

TEST(a_window_is_bound_and_either_end_invalidates_it_once)
{
    struct pair p = pair_connect((struct end_options){.operations = SENDS | WINDOWS});
    struct ibv_mw *window = fixture_keep(OBJECT_MW, ibv_alloc_mw(p.b->device->pd, IBV_MW_TYPE_2));
    p.a->peer.rkey = bind_window(p.b, window);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_READ, 8)), IBV_WC_SUCCESS);
    send_invalidating(p, window->rkey);
    expect(p.a, IBV_WC_SUCCESS);
    CHECK_EQ(expect(p.b, IBV_WC_SUCCESS).invalidated_rkey, window->rkey);

    bind_window(p.b, window);
    struct ibv_qp_ex *qp = start(p.b);
    ibv_wr_local_inv(qp, window->rkey);
    CHECK_EQ(ibv_wr_complete(qp), 0);
    CHECK_EQ(expect(p.b, IBV_WC_SUCCESS).opcode, IBV_WC_LOCAL_INV);
    send_invalidating(p, window->rkey);
    expect(p.a, IBV_WC_REM_ACCESS_ERR);
}

TEST(a_window_is_invalidated_only_through_the_qp_that_bound_it)
{
    struct pair p = pair_connect((struct end_options){.operations = SENDS | WINDOWS});
    struct ibv_mw *window = fixture_keep(OBJECT_MW, ibv_alloc_mw(p.b->device->pd, IBV_MW_TYPE_2));
    p.a->peer.rkey = bind_window(p.b, window);

    struct end *other = pair_connect((struct end_options){.operations = WINDOWS}).a;
    struct ibv_qp_ex *qp = start(other);
    ibv_wr_local_inv(qp, window->rkey);
    CHECK_EQ(ibv_wr_complete(qp), 0);
    expect(other, IBV_WC_MW_BIND_ERR);

    struct pair others = pair_connect((struct end_options){.operations = SENDS});
    send_invalidating(others, window->rkey);
    expect(others.a, IBV_WC_REM_ACCESS_ERR);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_READ, 8)), IBV_WC_SUCCESS);
}

TEST(a_bind_takes_only_the_low_byte_of_its_key)
{
    struct pair p = pair_connect((struct end_options){.operations = SENDS | WINDOWS});
    struct ibv_mw *window = fixture_keep(OBJECT_MW, ibv_alloc_mw(p.b->device->pd, IBV_MW_TYPE_2));
    struct ibv_mw_bind_info info = {p.b->mr, (uintptr_t)p.b->buffer, 8, IBV_ACCESS_REMOTE_READ};
    struct ibv_qp_ex *qp = start(p.b);
    ibv_wr_bind_mw(qp, window, (p.b->mr->rkey & ~0xffU) | 0x5a, &info);
    CHECK_EQ(ibv_wr_complete(qp), 0);
    expect(p.b, IBV_WC_SUCCESS);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
    p.a->peer.rkey = (window->rkey & ~0xffU) | 0x5a;
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_READ, 8)), IBV_WC_SUCCESS);
}

static struct ibv_qp_ex *start_with_a_good_send(struct end *end)
{
    struct ibv_qp_ex *qp = start(end);
    ibv_wr_send(qp);
    use_bytes(end, 0, 8);
    return qp;
}

TEST(one_bad_request_keeps_the_whole_batch_from_being_posted)
{
    struct pair p = pair_connect((struct end_options){.operations = SENDS});
    struct ibv_sge too_many[64] = {0};
    receive(p.b, 0, 8);

    struct ibv_qp_ex *qp = start_with_a_good_send(p.a);
    ibv_wr_rdma_read(qp, p.a->peer.rkey, p.a->peer.buffer);
    use_bytes(p.a, 0, 8);
    CHECK_EQ(ibv_wr_complete(qp), EINVAL);

    ibv_wr_send(start_with_a_good_send(p.a));
    ibv_wr_set_sge_list(qp, COUNT(too_many), too_many);
    CHECK_EQ(ibv_wr_complete(qp), ENOMEM);

    ibv_wr_send(start_with_a_good_send(p.a));
    ibv_wr_set_inline_data(qp, p.a->buffer, BUFFER_BYTES);
    CHECK(ibv_wr_complete(qp) != 0);

    start(p.a);
    for (int i = 0; i <= DEPTH; i++)
        ibv_wr_send(qp);
    CHECK_EQ(ibv_wr_complete(qp), ENOMEM);

    CHECK(is_empty(p.a->cq) && is_empty(p.b->cq));
    CHECK_EQ(ibv_wr_complete(start_with_a_good_send(p.a)), 0);
    expect(p.b, IBV_WC_SUCCESS);
}

TEST(a_qp_gets_only_the_operations_of_its_type)
{
    struct end *end = end_create((struct end_options){0});
    struct ibv_qp_init_attr_ex attr = {.send_cq = end->cq,
                                       .recv_cq = end->cq,
                                       .qp_type = IBV_QPT_UC,
                                       .comp_mask =
                                           IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                       .pd = end->device->pd,
                                       .send_ops_flags = IBV_QP_EX_WITH_RDMA_READ};
    CHECK(!ibv_create_qp_ex(end->device->context, &attr));
    CHECK_EQ(errno, EOPNOTSUPP);
    CHECK(!ibv_qp_to_qp_ex(end->qp));
}
