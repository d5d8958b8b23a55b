/* What differs from card to card, on odd-cards.yaml: multicast, features, partitions, memlock. */
#include "fixture.h"

#include <fcntl.h>
#include <stdlib.h>

enum {
    FLAG_QP,
    FLAG_HOST,
    FLAG_IGNORED,
    FLAG_REFUSED,
    BARE,
    PARTED,
    SMALL
};

enum {
    GROUP_LID = 0xc001
};

static const union ibv_gid group = {.raw = {0xff, 0x0e, [15] = 7}};

static struct end *member(unsigned device, unsigned create_flags)
{
    struct end *end = end_create((struct end_options){.type = IBV_QPT_UD,
                                                      .device = device_open(device),
                                                      .create_flags = create_flags,
                                                      .bytes = 100});
    struct peer_info info = {.address = end->device->address, .qpn = 0xffffff};
    info.address.is_global = true;
    info.address.grh.dgid = group;
    info.address.dlid = GROUP_LID;
    end_connect(end, info);
    CHECK_EQ(ibv_attach_mcast(end->qp, &group, GROUP_LID), 0);
    receive(end, 0, 100);
    return end;
}

/* Detach from the group, and return how many packets had been received. */
static int leave(struct end *end)
{
    struct ibv_wc wc[4];
    int received = 0;
    for (int i = 0, count = ibv_poll_cq(end->cq, COUNT(wc), wc); i < count; i++)
        received += wc[i].opcode == IBV_WC_RECV && (wc[i].wc_flags & IBV_WC_GRH);
    CHECK_EQ(ibv_destroy_qp(end->qp), EBUSY);
    CHECK_EQ(ibv_detach_mcast(end->qp, &group, GROUP_LID), 0);
    CHECK_EQ(ibv_detach_mcast(end->qp, &group, GROUP_LID), EINVAL);
    return received;
}

TEST(each_card_gives_the_loopback_flag_its_own_meaning)
{
    static const struct {
        unsigned device, flags;
        int by_itself, by_neighbour;
    } cases[] = {
        {FLAG_QP, 0, 1, 1},
        {FLAG_QP, IBV_QP_CREATE_BLOCK_SELF_MCAST_LB, 0, 1},
        {FLAG_HOST, IBV_QP_CREATE_BLOCK_SELF_MCAST_LB, 0, 0},
        {FLAG_IGNORED, IBV_QP_CREATE_BLOCK_SELF_MCAST_LB, 1, 1},
        {FLAG_REFUSED, 0, 1, 1},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct end *sender = member(cases[i].device, cases[i].flags);
        struct end *neighbour = member(cases[i].device, 0);
        CHECK_EQ(ibv_attach_mcast(neighbour->qp, &group, GROUP_LID), 0);
        receive(neighbour, 0, 100);
        post(sender, IBV_WR_SEND, 8);
        CHECK_EQ(leave(sender), cases[i].by_itself);
        CHECK_EQ(leave(neighbour), cases[i].by_neighbour);
    }
}

TEST(one_card_refuses_the_flag)
{
    struct end *end = end_create((struct end_options){.device = device_open(FLAG_REFUSED)});
    struct ibv_qp_init_attr_ex attr = {.send_cq = end->cq,
                                       .recv_cq = end->cq,
                                       .qp_type = IBV_QPT_UD,
                                       .comp_mask =
                                           IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS,
                                       .pd = end->device->pd,
                                       .create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB};
    CHECK(!ibv_create_qp_ex(end->device->context, &attr) && errno == EOPNOTSUPP);
}

TEST(on_infiniband_attaching_without_joining_routes_nothing)
{
    struct end *end = member(PARTED, 0);
    CHECK_EQ(ibv_attach_mcast(end->qp, &group, 1), EINVAL);
    post(end, IBV_WR_SEND, 8);
    CHECK_EQ(leave(end), 0);
}

TEST(what_a_card_lacks_is_absent_from_its_capabilities_and_refused)
{
    struct device *device = device_open(BARE);
    struct ibv_device_attr has;
    CHECK_EQ(ibv_query_device(device->context, &has), 0);
    CHECK(!(has.max_srq || has.max_mcast_grp || has.atomic_cap ||
            (has.device_cap_flags & IBV_DEVICE_XRC)));

    CHECK(!ibv_create_srq(device->pd, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}}));
    CHECK_EQ(errno, EOPNOTSUPP);
    CHECK(!ibv_open_xrcd(device->context, &(struct ibv_xrcd_init_attr){3, -1, O_CREAT}));
    CHECK_EQ(errno, EOPNOTSUPP);
    struct end *end = end_create((struct end_options){.type = IBV_QPT_UD, .device = device});
    CHECK_EQ(ibv_attach_mcast(end->qp, &group, GROUP_LID), EOPNOTSUPP);
    struct pair p = pair_connect((struct end_options){.device = device});
    CHECK_EQ(try_post(p.a, work_for(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)), EOPNOTSUPP);
    CHECK_EQ(ibv_query_qp_data_in_order(p.a->qp, IBV_WR_RDMA_WRITE, 0), 0);
}

TEST(a_card_may_limit_the_size_of_regions_and_lack_windows)
{
    static char memory[64 * KIB + 1];
    struct device *device = device_open(SMALL);
    struct ibv_device_attr has;
    CHECK_EQ(ibv_query_device(device->context, &has), 0);
    CHECK_EQ(has.max_mr_size, 64 * KIB);
    CHECK(!ibv_reg_mr(device->pd, memory, sizeof(memory), 0) && errno == EINVAL);
    struct ibv_mr *mr = register_mr(device, memory, has.max_mr_size, 0);
    CHECK_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory, sizeof(memory), 0),
             IBV_REREG_MR_ERR_INPUT);

    CHECK(!(has.max_mw ||
            (has.device_cap_flags & (IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B))));
    for (enum ibv_mw_type type = IBV_MW_TYPE_1; type <= IBV_MW_TYPE_2; type++)
        CHECK(!ibv_alloc_mw(device->pd, type) && errno == EOPNOTSUPP);
}

TEST(what_no_card_here_offers_is_refused_without_a_crash)
{
    struct end *end = end_create((struct end_options){0});
    struct ibv_context *context = end->device->context;
    CHECK(!ibv_import_pd(context, 1) && errno == EOPNOTSUPP);
    CHECK(!ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){0}) && errno == EOPNOTSUPP);
    CHECK(!ibv_reg_mr(end->device->pd, end->buffer, 8, IBV_ACCESS_ON_DEMAND));
    CHECK_EQ(errno, EOPNOTSUPP);
    CHECK_EQ(ibv_query_ece(end->qp, &(struct ibv_ece){0}), EOPNOTSUPP);
    CHECK(!ibv_qp_to_qp_ex(end->qp));
}

TEST(partitions_must_match_and_one_end_must_be_a_full_member)
{
    static const struct {
        uint16_t ours, theirs;
        enum ibv_wc_status status;
    } cases[] = {{1, 1, IBV_WC_SUCCESS},
                 {2, 1, IBV_WC_SUCCESS},
                 {2, 2, IBV_WC_RETRY_EXC_ERR},
                 {0, 1, IBV_WC_RETRY_EXC_ERR}};
    struct device *device = device_open(PARTED);
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct pair p = pair_create((struct end_options){.device = device, .bytes = 8});
        p.a->attr.pkey_index = cases[i].ours;
        p.b->attr.pkey_index = cases[i].theirs;
        CHECK_EQ(post_and_poll(pair_start(p).a, work_for(p.a, IBV_WR_RDMA_WRITE, 8)),
                 cases[i].status);
    }
    CHECK_EQ(ibv_query_port(device->context, 1, &device->port), 0);
    CHECK(device->port.bad_pkey_cntr != 0);
}

TEST(regions_and_rings_count_against_memlock_until_they_go)
{
    struct device *device = device_open(0);
    void *memory = fixture_keep(OBJECT_MEMORY, calloc(600, KIB));
    struct ibv_mr *first = register_mr(device, memory, 600 * KIB, 0);
    CHECK(!ibv_reg_mr(device->pd, memory, 600 * KIB, 0) && errno == ENOMEM);
    CHECK(!ibv_create_cq(device->context, 10000, NULL, NULL, 0) && errno == ENOMEM);
    fixture_keep(OBJECT_CQ, ibv_create_cq(device_open(BARE)->context, 10000, NULL, NULL, 0));
    fixture_destroy(first);
    register_mr(device, memory, 600 * KIB, 0);
}

TEST(reregistration_changes_rights_under_the_same_key)
{
    struct pair p = pair_connect((struct end_options){0});
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
    CHECK_EQ(ibv_rereg_mr(p.b->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, (void *)4096, 8, 0),
             IBV_REREG_MR_ERR_INPUT);
    CHECK_EQ(
        ibv_rereg_mr(p.b->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_REMOTE_READ),
        0);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_READ, 8)), IBV_WC_SUCCESS);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 8)), IBV_WC_REM_ACCESS_ERR);
}
