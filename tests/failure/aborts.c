/* After an abort, no queue pair gives the peer access to memory. The host has two rails. */
#include "support/support.h"

#include "api/endpoint.h"
#include "protocol/background.h"
#include "protocol/rails.h"
#include "transport/verbs/link.h"
#include "transport/verbs/recv_queue.h"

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
    return vbi_link_uses_xrc(link) ? vbi_verbs_link(link)->xrc_receiver
                                   : vbi_sq_of(link->lanes)->qp;
}

static unsigned links_made(struct vbi_worker *worker)
{
    struct vbi_verbs_iface *iface = vbi_verbs_iface(worker->ifaces[VBI_VERBS]);
    pthread_mutex_lock(&iface->setup_lock);
    unsigned count = iface->link_count;
    pthread_mutex_unlock(&iface->setup_lock);
    return count;
}

/* These tests catch a rail between two polls, so only they may poll the server. */
static void connect_with_no_progress_thread(struct pair *pair)
{
    pair_connect(pair);
    vbi_background_stop(&pair->server.ctx->worker);
}

static void abort_and_expect_no_way_in(struct pair *pair)
{
    struct vbi_worker *worker = &pair->server.ctx->worker;
    region_alloc(pair->server.ctx, KIB, MEM_ALL);
    OK(vb_ep_close(pair->server.ep, VB_OP(.flags = VB_ABORT)));
    unsigned seen = 0;
    for (unsigned id = 0; id < VBI_LINKS_MAX; id++) {
        const struct vbi_verbs_link *link = vbi_verbs_iface(worker->ifaces[VBI_VERBS])->links[id];
        CHECK(!link || is_closed(responder_of(&link->base)));
        seen += link != NULL;
    }
    CHECK(seen > 0);
    worker->background.must_stop = false;
    OK(vbi_background_start(worker));
    pair_close(pair);
}

static unsigned rail_count_of(const struct end *end)
{
    vbi_worker_acquire(&end->ctx->worker);
    unsigned count = end->ep->conn.rail_count;
    vbi_worker_release(&end->ctx->worker);
    return count;
}

static void await_rails(struct end *end, unsigned count)
{
    while (rail_count_of(end) != count)
        expect_no_event(end);
}

TEST(an_abort_closes_a_rail_that_is_just_being_added)
{
    struct pair pair;
    connect_with_no_progress_thread(&pair);
    await_rails(&pair.server, 2);
    fault("port-down mlx5_0:%u", pair.server.ep->conn.rails[1]->link->path.port);
    await_rails(&pair.server, 1);
    while (links_made(&pair.server.ctx->worker) > 1)
        expect_no_event(&pair.server);
    /* With no poll at the server, its private thread still has the new rail. */
    fault("clear");
    while (rail_count_of(&pair.client) < 2)
        OK(vb_poll(pair.client.ctx, &(vb_event){0}, 1, 1));
    CHECK_EQ(pair.server.ep->conn.rail_count, 1);
    abort_and_expect_no_way_in(&pair);
}

TEST(an_abort_closes_a_rail_that_is_just_being_released)
{
    struct pair pair;
    connect_with_no_progress_thread(&pair);
    await_rails(&pair.server, 2);
    vbi_rail_lose(pair.server.ep->conn.rails[1]);
    abort_and_expect_no_way_in(&pair);
}
