/* An abort leaves the peer no queue pair to reach memory by. These run on a host with two rails. */
#include "harness/harness.h"

#include "endpoint/endpoint.h"

static bool is_closed(struct ibv_qp *qp)
{
    struct ibv_qp_attr attr;
    if (!qp)
        return true;
    CHECK_EQ(ibv_query_qp(qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}), 0);
    return attr.qp_state == IBV_QPS_ERR;
}

static struct ibv_qp *responder_of(const struct vbi_link *link)
{
    struct ibv_qp *sender = link->lanes[0].sq->qp;
    return sender->qp_type == IBV_QPT_XRC_SEND ? link->xrc_receiver : sender;
}

static unsigned links_made(struct vbi_engine *engine)
{
    pthread_mutex_lock(&engine->setup_lock);
    unsigned count = engine->link_count;
    pthread_mutex_unlock(&engine->setup_lock);
    return count;
}

static void abort_and_expect_no_way_in(struct pair *pair)
{
    struct vbi_engine *engine = &pair->server.ctx->engine;
    region_alloc(pair->server.ctx, KIB, MEM_ALL);
    OK(vb_ep_close(pair->server.ep, VB_OP(.flags = VB_ABORT)));
    unsigned seen = 0;
    for (unsigned id = 0; id < VBI_LINKS_MAX; id++) {
        const struct vbi_link *link = engine->links[id];
        CHECK(!link || is_closed(responder_of(link)));
        seen += link != NULL;
    }
    CHECK(seen > 0);
    pair_close(pair);
}

static void await_rails(struct end *end, unsigned count)
{
    while (end->ep->conn.link_count != count)
        expect_no_event(end);
}

TEST(an_abort_closes_a_rail_that_is_just_being_added)
{
    struct pair pair;
    pair_connect(&pair);
    await_rails(&pair.server, 2);
    fault("port-down mlx5_0:%u", pair.server.ep->conn.links[1]->path.ah.port_num);
    await_rails(&pair.server, 1);
    while (links_made(&pair.server.ctx->engine) > 1)
        expect_no_event(&pair.server);
    fault("clear");
    /* The server makes no call, so its private thread still has the new rail. */
    while (pair.client.ep->conn.link_count < 2)
        OK(vb_poll(pair.client.ctx, &(vb_event){0}, 1, 1));
    CHECK_EQ(pair.server.ep->conn.link_count, 1);
    abort_and_expect_no_way_in(&pair);
}

TEST(an_abort_closes_a_rail_that_is_just_being_released)
{
    struct pair pair;
    pair_connect(&pair);
    await_rails(&pair.server, 2);
    vbi_conn_lose_link(&pair.server.ep->conn, pair.server.ep->conn.links[1]);
    abort_and_expect_no_way_in(&pair);
}
