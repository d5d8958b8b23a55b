/* Each limit that ibv_query_device() reports can be reached and not passed, on limits.yaml.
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

/* What is needed to create any kind of object on a card. */
struct factory {
    struct device *device;
    struct ibv_cq *cq;
    struct ibv_device_attr has;
};

static struct factory factory_for(unsigned card)
{
    struct factory factory = {.device = device_open(card)};
    factory.cq = fixture_keep(OBJECT_CQ, ibv_create_cq(factory.device->context, 1, NULL, NULL, 0));
    CHECK_EQ(ibv_query_device(factory.device->context, &factory.has), 0);
    return factory;
}

static void *make(const struct factory *factory, enum object_kind kind)
{
    static char memory[8];
    struct ibv_pd *pd = factory->device->pd;
    switch (kind) {
    case OBJECT_PD:
        return ibv_alloc_pd(pd->context);
    case OBJECT_MR:
        return ibv_reg_mr(pd, memory, sizeof(memory), 0);
    case OBJECT_MW:
        return ibv_alloc_mw(pd, IBV_MW_TYPE_1);
    case OBJECT_CQ:
        return ibv_create_cq(pd->context, 1, NULL, NULL, 0);
    case OBJECT_SRQ:
        return ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}});
    case OBJECT_AH:
        return ibv_create_ah(pd, &factory->device->address);
    default:
        return ibv_create_qp(pd, &(struct ibv_qp_init_attr){.send_cq = factory->cq,
                                                            .recv_cq = factory->cq,
                                                            .cap = {1, 1, 1, 1, 0},
                                                            .qp_type = IBV_QPT_RC});
    }
}

static int destroy(enum object_kind kind, void *object)
{
    switch (kind) {
    case OBJECT_PD:
        return ibv_dealloc_pd(object);
    case OBJECT_MR:
        return ibv_dereg_mr(object);
    case OBJECT_MW:
        return ibv_dealloc_mw(object);
    case OBJECT_CQ:
        return ibv_destroy_cq(object);
    case OBJECT_SRQ:
        return ibv_destroy_srq(object);
    case OBJECT_AH:
        return ibv_destroy_ah(object);
    default:
        return ibv_destroy_qp(object);
    }
}

/* Check that exactly @room more fit, and that destroying one makes room for one. */
static void expect_room(const struct factory *factory, enum object_kind kind, int room)
{
    void **made = calloc(room + 1, sizeof(*made));
    CHECK(made);
    for (int i = 0; i < room; i++)
        CHECK((made[i] = make(factory, kind)));
    CHECK(!make(factory, kind));
    CHECK_EQ(errno, ENOMEM);
    if (room) {
        CHECK_EQ(destroy(kind, made[0]), 0);
        CHECK((made[0] = make(factory, kind)));
    }
    while (room--)
        CHECK_EQ(destroy(kind, made[room]), 0);
    free(made);
}

TEST(each_reported_limit_is_reached_and_not_passed)
{
    struct factory factory = factory_for(LARGE);
    expect_room(&factory, OBJECT_PD, factory.has.max_pd - 1);
    expect_room(&factory, OBJECT_CQ, factory.has.max_cq - 1);
    expect_room(&factory, OBJECT_MR, factory.has.max_mr);
    expect_room(&factory, OBJECT_MW, factory.has.max_mw);
    expect_room(&factory, OBJECT_SRQ, factory.has.max_srq);
    expect_room(&factory, OBJECT_AH, factory.has.max_ah);
    expect_room(&factory, OBJECT_QP, factory.has.max_qp);
}

TEST(the_topology_sets_each_cards_own_limits)
{
    struct factory small = factory_for(SMALL), twin = factory_for(TWIN);
    CHECK_EQ(small.has.max_qp, SMALL_MAX_QP);
    CHECK_EQ(small.has.max_mr_size, 1 << 20);
    fixture_keep(OBJECT_QP, make(&twin, OBJECT_QP));
    expect_room(&small, OBJECT_QP, SMALL_MAX_QP);
    expect_room(&twin, OBJECT_QP, SMALL_MAX_QP - 1);
}

TEST(a_refused_call_takes_no_room)
{
    struct factory factory = factory_for(SMALL);
    CHECK(!ibv_create_qp(factory.device->pd, &(struct ibv_qp_init_attr){.qp_type = IBV_QPT_RC}));
    CHECK_EQ(errno, EINVAL);
    expect_room(&factory, OBJECT_QP, SMALL_MAX_QP);
}

/* Takes all the queue pairs that it can, says how many, and waits to be killed. */
static void take_all(int socket)
{
    struct factory factory = factory_for(SMALL);
    int count = 0;
    socket_barrier(socket);
    while (make(&factory, OBJECT_QP))
        count++;
    socket_send(socket, &count, sizeof(count));
    socket_recv(socket, &count, sizeof(count));
}

TEST(processes_share_a_limit_and_killed_ones_hold_nothing)
{
    struct factory factory = factory_for(SMALL);
    struct child children[3];
    int total = 1;
    fixture_keep(OBJECT_QP, make(&factory, OBJECT_QP));
    for (size_t i = 0; i < COUNT(children); i++)
        children[i] = child_start(take_all);
    for (size_t i = 0; i < COUNT(children); i++)
        socket_barrier(children[i].socket);
    for (size_t i = 0; i < COUNT(children); i++) {
        int count;
        socket_recv(children[i].socket, &count, sizeof(count));
        total += count;
    }
    CHECK_EQ(total, SMALL_MAX_QP);
    expect_room(&factory, OBJECT_QP, 0);
    for (size_t i = 0; i < COUNT(children); i++)
        child_kill(children[i]);
    expect_room(&factory, OBJECT_QP, SMALL_MAX_QP - 1);
}

static void close_with_a_leak(int socket)
{
    struct factory factory = factory_for(SMALL);
    CHECK(make(&factory, OBJECT_QP));
    CHECK(ibv_close_device(factory.device->context) == 0);
    socket_barrier(socket);
    socket_barrier(socket);
}

TEST(closing_a_device_frees_what_was_leaked)
{
    struct factory factory = factory_for(SMALL);
    struct child child = child_start(close_with_a_leak);
    socket_barrier(child.socket);
    expect_room(&factory, OBJECT_QP, SMALL_MAX_QP);
    child_kill(child);
}

TEST(a_card_without_ud_and_windows_reports_and_makes_none)
{
    struct factory factory = factory_for(BARE);
    struct ibv_qp_init_attr ud = {.send_cq = factory.cq,
                                  .recv_cq = factory.cq,
                                  .cap = {1, 1, 1, 1, 0},
                                  .qp_type = IBV_QPT_UD};
    CHECK(!(factory.has.max_ah || factory.has.max_mw || factory.has.max_mcast_grp ||
            (factory.has.device_cap_flags & IBV_DEVICE_MEM_WINDOW)));
    CHECK(!ibv_create_qp(factory.device->pd, &ud) && errno == EOPNOTSUPP);
    CHECK(!make(&factory, OBJECT_AH) && errno == EOPNOTSUPP);
    CHECK(!make(&factory, OBJECT_MW) && errno == EOPNOTSUPP);
    fixture_keep(OBJECT_QP, make(&factory, OBJECT_QP));
}
