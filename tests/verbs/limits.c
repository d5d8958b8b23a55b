/* The limits that ibv_query_device() reports, on limits.yaml: each can be reached and not passed.
 */
#include "child.h"

#include <stdlib.h>

enum {
    LARGE,
    SMALL,
    TWIN,
    BARE
};

enum {
    SMALL_MAX_QP = 8
};

/* What it takes to make anything on a card. */
struct maker {
    struct device *device;
    struct ibv_cq *cq;
    struct ibv_device_attr has;
};

static struct maker maker_for(unsigned card)
{
    struct maker maker = {.device = rig_device(card)};
    maker.cq = rig_keep(THING_CQ, ibv_create_cq(maker.device->context, 1, NULL, NULL, 0));
    CHECK_EQ(ibv_query_device(maker.device->context, &maker.has), 0);
    return maker;
}

static void *make(const struct maker *maker, enum thing thing)
{
    static char memory[8];
    struct ibv_pd *pd = maker->device->pd;
    switch (thing) {
    case THING_PD:
        return ibv_alloc_pd(pd->context);
    case THING_MR:
        return ibv_reg_mr(pd, memory, sizeof(memory), 0);
    case THING_MW:
        return ibv_alloc_mw(pd, IBV_MW_TYPE_1);
    case THING_CQ:
        return ibv_create_cq(pd->context, 1, NULL, NULL, 0);
    case THING_SRQ:
        return ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}});
    case THING_AH:
        return ibv_create_ah(pd, &maker->device->address);
    default:
        return ibv_create_qp(pd, &(struct ibv_qp_init_attr){.send_cq = maker->cq,
                                                            .recv_cq = maker->cq,
                                                            .cap = {1, 1, 1, 1, 0},
                                                            .qp_type = IBV_QPT_RC});
    }
}

static int destroy(enum thing thing, void *object)
{
    switch (thing) {
    case THING_PD:
        return ibv_dealloc_pd(object);
    case THING_MR:
        return ibv_dereg_mr(object);
    case THING_MW:
        return ibv_dealloc_mw(object);
    case THING_CQ:
        return ibv_destroy_cq(object);
    case THING_SRQ:
        return ibv_destroy_srq(object);
    case THING_AH:
        return ibv_destroy_ah(object);
    default:
        return ibv_destroy_qp(object);
    }
}

/* Check that exactly @room more fit, and that destroying one makes room for one. */
static void expect_room(const struct maker *maker, enum thing thing, int room)
{
    void **made = calloc(room + 1, sizeof(*made));
    CHECK(made);
    for (int i = 0; i < room; i++)
        CHECK((made[i] = make(maker, thing)));
    CHECK(!make(maker, thing));
    CHECK_EQ(errno, ENOMEM);
    if (room) {
        CHECK_EQ(destroy(thing, made[0]), 0);
        CHECK((made[0] = make(maker, thing)));
    }
    while (room--)
        CHECK_EQ(destroy(thing, made[room]), 0);
    free(made);
}

TEST(each_reported_limit_is_reached_and_not_passed)
{
    struct maker maker = maker_for(LARGE);
    expect_room(&maker, THING_PD, maker.has.max_pd - 1);
    expect_room(&maker, THING_CQ, maker.has.max_cq - 1);
    expect_room(&maker, THING_MR, maker.has.max_mr);
    expect_room(&maker, THING_MW, maker.has.max_mw);
    expect_room(&maker, THING_SRQ, maker.has.max_srq);
    expect_room(&maker, THING_AH, maker.has.max_ah);
    expect_room(&maker, THING_QP, maker.has.max_qp);
}

TEST(the_topology_sets_each_cards_own_limits)
{
    struct maker small = maker_for(SMALL), twin = maker_for(TWIN);
    CHECK_EQ(small.has.max_qp, SMALL_MAX_QP);
    CHECK_EQ(small.has.max_mr_size, 1 << 20);
    rig_keep(THING_QP, make(&twin, THING_QP));
    expect_room(&small, THING_QP, SMALL_MAX_QP);
    expect_room(&twin, THING_QP, SMALL_MAX_QP - 1);
}

TEST(a_refused_call_takes_no_room)
{
    struct maker maker = maker_for(SMALL);
    CHECK(!ibv_create_qp(maker.device->pd, &(struct ibv_qp_init_attr){.qp_type = IBV_QPT_RC}));
    CHECK_EQ(errno, EINVAL);
    expect_room(&maker, THING_QP, SMALL_MAX_QP);
}

/* Takes all the queue pairs that it can, says how many, and waits to be killed. */
static void take_all(int socket)
{
    struct maker maker = maker_for(SMALL);
    int count = 0;
    meet(socket);
    while (make(&maker, THING_QP))
        count++;
    tell(socket, &count, sizeof(count));
    hear(socket, &count, sizeof(count));
}

TEST(processes_share_a_limit_and_the_dead_hold_nothing)
{
    struct maker maker = maker_for(SMALL);
    struct child children[3];
    int total = 1;
    rig_keep(THING_QP, make(&maker, THING_QP));
    for (size_t i = 0; i < COUNT(children); i++)
        children[i] = child_start(take_all);
    for (size_t i = 0; i < COUNT(children); i++)
        meet(children[i].socket);
    for (size_t i = 0; i < COUNT(children); i++) {
        int count;
        hear(children[i].socket, &count, sizeof(count));
        total += count;
    }
    CHECK_EQ(total, SMALL_MAX_QP);
    expect_room(&maker, THING_QP, 0);
    for (size_t i = 0; i < COUNT(children); i++)
        child_kill(children[i]);
    expect_room(&maker, THING_QP, SMALL_MAX_QP - 1);
}

static void close_with_a_leak(int socket)
{
    struct maker maker = maker_for(SMALL);
    CHECK(make(&maker, THING_QP));
    CHECK(ibv_close_device(maker.device->context) == 0);
    meet(socket);
    meet(socket);
}

TEST(closing_a_device_frees_what_was_leaked)
{
    struct maker maker = maker_for(SMALL);
    struct child child = child_start(close_with_a_leak);
    meet(child.socket);
    expect_room(&maker, THING_QP, SMALL_MAX_QP);
    child_kill(child);
}

TEST(a_card_without_ud_and_windows_reports_and_makes_none)
{
    struct maker maker = maker_for(BARE);
    struct ibv_qp_init_attr ud = {
        .send_cq = maker.cq, .recv_cq = maker.cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_UD};
    CHECK(!(maker.has.max_ah || maker.has.max_mw || maker.has.max_mcast_grp ||
            (maker.has.device_cap_flags & IBV_DEVICE_MEM_WINDOW)));
    CHECK(!ibv_create_qp(maker.device->pd, &ud) && errno == EOPNOTSUPP);
    CHECK(!make(&maker, THING_AH) && errno == EOPNOTSUPP);
    CHECK(!make(&maker, THING_MW) && errno == EOPNOTSUPP);
    rig_keep(THING_QP, make(&maker, THING_QP));
}
