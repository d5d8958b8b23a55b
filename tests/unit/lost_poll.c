/* What the verbs transport does when a poll fails, on the fuzzers' mock card. */
#include "../fuzz/mock_card.h"
#include "harness/harness.h"
#include "protocol/close.h"
#include "protocol/events.h"
#include "protocol/loans.h"
#include "protocol/progress.h"
#include "protocol/recovery.h"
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

static struct vbi_lane *add_link(void)
{
    const struct vbi_link_offer offer = {
        .window = 16384, .card_count = 1, .reserve = 2, .lane_count = 1, .lanes = {{64, 64}}};
    struct vbi_link *link =
        card_connect(&worker, (struct vbi_link_plan){.is_main = true, .lanes_max = 1}, offer);
    vbi_conn_adopt(&conn, link);
    return link->lanes;
}

TEST(a_shared_buffer_that_a_failed_poll_lost_is_made_good)
{
    static const struct vbi_hooks hooks = {
        .link_lost = ignore_link, .ended = ignore, .destroy = ignore};
    card_open(&worker, false, "S,128,16,8,8", (struct vbi_tuning){0}, &hooks);
    struct vbi_verbs_iface *iface = vbi_verbs_iface(worker.ifaces[VBI_VERBS]);
    vbi_conn_init(&conn, &worker);
    conn.events.ep = (vb_ep *)&conn;
    struct ibv_qp *qp = vbi_sq_of(add_link())->qp;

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

    const struct vbi_rq *rq = vbi_rq_of(add_link()->buffers);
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
