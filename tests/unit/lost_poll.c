/* How the verbs transport keeps count of completions, on the fuzzers' mock card. */
#include "../fuzz/mock_card.h"
#include "harness/harness.h"
#include "protocol/close.h"
#include "protocol/events.h"
#include "protocol/loans.h"
#include "protocol/progress.h"
#include "protocol/recovery.h"
#include "transport/verbs/post.h"
#include "transport/verbs/recv_queue.h"

static struct vbi_worker worker;
static struct vbi_conn conn;

static void ignore(struct vbi_conn *any)
{
    (void)any;
}

static void ignore_link(struct vbi_conn *any, const struct vbi_link *link)
{
    (void)any, (void)link;
}

static const struct vbi_hooks hooks = {
    .link_lost = ignore_link, .ended = ignore, .destroy = ignore};

static struct vbi_lane *add_link(bool is_main)
{
    const struct vbi_link_offer offer = {
        .window = 16384, .card_count = 1, .reserve = 2, .lane_count = 1, .lanes = {{64, 64}}};
    struct vbi_link *link =
        card_connect(&worker, (struct vbi_link_plan){.is_main = is_main, .lanes_max = 1}, offer);
    vbi_conn_adopt(&conn, link);
    return link->lanes;
}

TEST(a_shared_buffer_that_a_failed_poll_lost_is_made_good)
{
    card_open(&worker, false, "S,128,16,8,8", (struct vbi_tuning){0}, &hooks);
    struct vbi_verbs_iface *iface = vbi_verbs_iface(worker.ifaces[VBI_VERBS]);
    vbi_conn_init(&conn, &worker);
    conn.events.ep = (vb_ep *)&conn;
    struct ibv_qp *qp = vbi_sq_of(add_link(true))->qp;

    vb_event kept;
    CHECK(card_deliver(qp, "\0\1\0\0\0\0\0\0kept", 12, (struct ibv_wc){0}));
    vbi_progress_fully(&worker);
    CHECK_EQ(vbi_events_collect(&worker, &kept, 1), 1);
    CHECK_EQ(vbi_loan_keep(&worker.loans, kept.data), 0);

    struct vbi_cq *cq = iface->receiving.at;
    CHECK(card_deliver(qp, "anything", 8, (struct ibv_wc){0}));
    CHECK_EQ(ibv_poll_cq(cq->cq, 1, &(struct ibv_wc){0}), 1);
    vbi_cq_report_loss(cq);
    vbi_worker_run(&worker);
    CHECK_EQ(conn.state, VBI_BROKEN);

    const struct vbi_rq *rq = vbi_rq_of(add_link(true)->buffers);
    CHECK_EQ(card_buffers_posted(rq->srq), rq->spec.num);
    vbi_worker_poll(&worker, VBI_POLL_LAST);
    CHECK(VBI_FIRST(&rq->card->shared, struct vbi_rq, node) == rq);
    CHECK(!cq->is_open);
    CHECK_MEM(kept.data, "kept", 4);
    CHECK_EQ(vbi_loan_release(&worker.loans, kept.data), 0);

    vbi_conn_end(&conn, vbi_fail(VB_ECANCELED, "closed", "the test is over"), NULL);
    vbi_conn_drop(&conn);
    vbi_worker_empty(&worker);
    vbi_worker_close(&worker);
    card_require_closed();
}

TEST(a_fence_leaves_the_signals_of_another_queue_alone)
{
    static const uint8_t frame[8];
    card_open(&worker, false, "S,128,16,8,8", (struct vbi_tuning){0}, &hooks);
    struct vbi_verbs_iface *iface = vbi_verbs_iface(worker.ifaces[VBI_VERBS]);
    vbi_conn_init(&conn, &worker);
    conn.events.ep = (vb_ep *)&conn;
    struct vbi_lane *first = add_link(true), *second = add_link(false);
    iface->signal_all_below = INT32_MAX; /* as when room is short */
    for (int i = 0; i < 2; i++)
        vbi_verbs_stage_inline(first, frame, sizeof frame);
    vbi_verbs_post(second, &(struct vbi_request){.opcode = VBI_FENCE});
    card_work(vbi_sq_of(first)->qp, 2);
    card_work(vbi_sq_of(second)->qp, 1);
    vbi_progress_fully(&worker);
    CHECK_EQ(vbi_sq_of(first)->signalled, 0);
    CHECK_EQ(vbi_sq_of(second)->signalled, 0);

    vbi_conn_end(&conn, vbi_fail(VB_ECANCELED, "closed", "the test is over"), NULL);
    vbi_conn_drop(&conn);
    vbi_worker_empty(&worker);
    vbi_worker_close(&worker);
}
