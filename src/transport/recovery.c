/* Links joining and leaving a connection. */
#include "transport/conn.h"

#include "base/log.h"
#include "transport/receive.h"
#include "transport/resend.h"
#include "transport/rma.h"
#include "transport/xrc.h"

static void stop_links(struct vbi_conn *conn)
{
    conn->state = VBI_BROKEN;
    conn->fast_bytes = 0;
    conn->owes_credits = false;
    vbi_unlist(&conn->resuming_node);
    /* A link that only lost its port says nothing against a peer that is too busy to resume. */
    conn->unproven_links += conn->link_count && conn->links[0]->lanes[0].sq->failure;
    while (conn->link_count) {
        struct vbi_link *link = conn->links[--conn->link_count];
        vbi_link_halt(link);
        conn->links[conn->link_count] = NULL;
        if (link->is_main && link->xrc_receiver)
            vbi_append(&conn->past, &link->node);
        else
            vbi_link_release(link);
    }
}

void vbi_conn_release_past(struct vbi_conn *conn)
{
    vbi_unlist(&conn->resuming_node);
    for (struct vbi_link *link; (link = VBI_TAKE(&conn->past, struct vbi_link, node));)
        vbi_link_release(link);
}

void vbi_conn_keep_unproven(struct vbi_conn *conn, struct vbi_link *link)
{
    if (conn->state != VBI_CONNECTING) {
        vbi_link_stop(link);
        return;
    }
    vbi_conn_release_past(conn); /* The peer knew nothing of an earlier one. */
    vbi_link_halt(link);
    vbi_append(&conn->past, &link->node);
}

static void take_over(struct vbi_conn *conn, struct vbi_link *link)
{
    link->conn = conn;
    conn->refs++;
    for (struct vbi_msg *msg; (msg = VBI_TAKE(&link->early, struct vbi_msg, node));)
        vbi_link_receive(link, msg);
}

void vbi_conn_hear_first_target(struct vbi_conn *conn, uint32_t qpn)
{
    struct vbi_link *first = VBI_FIRST(&conn->past, struct vbi_link, node);
    if (!first || first->conn || !first->xrc_receiver)
        return;
    for (unsigned i = 0; i < first->lanes_made; i++)
        first->lanes[i].qpn = qpn;
}

void vbi_conn_hear_past(struct vbi_conn *conn)
{
    struct vbi_link *first = VBI_FIRST(&conn->past, struct vbi_link, node);
    if (first && !first->conn && first->peer.domain_id == conn->links[0]->peer.domain_id)
        take_over(conn, first);
    vbi_conn_release_past(conn);
    conn->has_heard_past = true;
    vbi_conn_pump(conn);
}

static void adopt_main(struct vbi_conn *conn, struct vbi_link *link)
{
    bool is_first = conn->state == VBI_CONNECTING;
    stop_links(conn);
    if (conn->unproven_links >= VBI_ATTEMPTS_MAX)
        vbi_conn_end(conn, vbi_fail_for_good(conn), NULL);
    if (conn->state == VBI_ENDED)
        return;
    conn->links[conn->link_count++] = link;
    conn->peer_max_message = link->peer.max_message;
    conn->peer_card_count = link->peer.card_count;
    conn->peer_domain = link->peer.domain_id;
    conn->has_unplaced_puts = false;
    if (is_first) {
        conn->first_xrc_target = vbi_xrc_target(link);
        vbi_bounces_prime(&conn->engine->bounces, link->device);
        conn->peer_window = link->peer.window;
        for (int i = 0; i < VBI_STREAMS; i++)
            conn->streams[i].allowed = link->peer.window;
    }
    conn->recoveries += !is_first;
    conn->owes_halted = conn->owes_resume = link->resumes || !is_first;
    conn->has_heard_past = false;
    if (!conn->owes_resume)
        vbi_conn_release_past(conn);
    conn->state = conn->owes_resume ? VBI_RESUMING : VBI_ESTABLISHED;
}

static bool adopt_rail(struct vbi_conn *conn, struct vbi_link *link)
{
    const struct vbi_link *main = conn->links[0];
    if (!main || conn->link_count == VBI_RAILS_MAX ||
        link->peer.domain_id != main->peer.domain_id ||
        link->peer.card_count != main->peer.card_count)
        return false;
    conn->links[conn->link_count++] = link;
    return true;
}

void vbi_conn_adopt(struct vbi_conn *conn, struct vbi_link *link)
{
    if (conn->state != VBI_ENDED && link->is_main)
        adopt_main(conn, link);
    if (conn->state == VBI_ENDED || (!link->is_main && !adopt_rail(conn, link))) {
        vbi_link_stop(link);
        return;
    }
    conn->atomics.rail_deadline = 0;
    for (unsigned i = 0; i < link->lane_count && link->waits_open; i++)
        link->lanes[i].sq->limit = 0;
    take_over(conn, link);
    if (link->poll_failures != link->station->poll_failures)
        vbi_link_report_failure(link, IBV_WC_GENERAL_ERR); /* An early frame may be lost. */
    if (link->lanes[0].sq->failure || link->lanes[link->lane_count - 1].sq->failure)
        vbi_conn_lose_link(conn, link);
    vbi_conn_pump(conn);
}

void vbi_conn_lose_link(struct vbi_conn *conn, struct vbi_link *link)
{
    if (link->is_stopped)
        return;
    if (link->is_main || link->pieces_open || conn->has_unjudged_works) {
        const struct vbi_link *main = conn->links[0];
        stop_links(conn);
        conn->engine->hooks->link_lost(conn, main);
        return;
    }
    unsigned i = 1;
    while (conn->links[i] != link)
        i++;
    conn->links[i] = conn->links[--conn->link_count];
    conn->links[conn->link_count] = NULL;
    vbi_link_stop(link);
    conn->engine->hooks->link_lost(conn, link);
    /* A shared queue may have handed back works of the main link too. */
    if (conn->links[0]->lanes[0].sq->is_stopped)
        vbi_conn_lose_link(conn, conn->links[0]);
}

/* Another path would not mend these. */
static int explain_lasting_failure(const struct vbi_work *work, enum ibv_wc_status status)
{
    const char *peer = work->conn->peer;
    /* The sender of a large message may have taken its key back, and then the message is pulled. */
    const struct vbi_op *op = vbi_work_op(work);
    bool uses_key = work->kind == VBI_WORK_PUT || (op && op->kind != VBI_OP_RECV);
    if (uses_key && status == IBV_WC_REM_ACCESS_ERR)
        return vbi_fail(VB_EACCESS, "stale-key",
                        "%s refused access to its memory; it must keep a region registered while "
                        "its key is in use",
                        peer);
    if (status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_LOC_LEN_ERR ||
        status == IBV_WC_LOC_QP_OP_ERR)
        return vbi_fail(VB_ESYSTEM, "card", "the card refused a transfer to %s: %s (status %d)",
                        peer, ibv_wc_status_str(status), status);
    return 0;
}

static void lose_links_of(struct vbi_conn *conn, const struct vbi_sq *sq)
{
    for (unsigned i = conn->link_count; i-- > 0;)
        if (i < conn->link_count && conn->links[i]->lanes[0].sq == sq)
            vbi_conn_lose_link(conn, conn->links[i]);
}

void vbi_conns_hear_failure(struct vbi_sq *sq)
{
    vbi_log("queue pair %u failed: %s", sq->qp ? sq->qp->qp_num : 0,
            ibv_wc_status_str(sq->failure));
    const struct vbi_work *work = vbi_sq_culprit(sq);
    int rc = work && work->conn ? explain_lasting_failure(work, sq->failure) : 0;
    if (rc == VB_EACCESS)
        vbi_conn_fail(work->conn, rc);
    else if (rc < 0)
        vbi_conn_end(work->conn, rc, NULL);
    if (sq->link && sq->failure == IBV_WC_MW_BIND_ERR)
        sq->link->station->refuses_binds = true;
    if (sq->link && sq->link->conn)
        vbi_conn_lose_link(sq->link->conn, sq->link);
    if (!sq->link) {
        VBI_EACH (conn, &sq->engine->conns, struct vbi_conn, node)
            lose_links_of(conn, sq);
        vbi_xrc_retire(sq); /* Past links may be its only users. */
    }
}

void vbi_conns_hear_poll_failure(struct vbi_engine *engine, const struct vbi_cq *cq)
{
    struct vbi_station *station = engine->stations[cq->device];
    if (cq->complete == vbi_receives_complete)
        vbi_rqs_replace(station);
    else
        station->poll_failures++;
    VBI_EACH (conn, &engine->conns, struct vbi_conn, node) {
        conn->has_lost_completions |=
            cq->complete == vbi_sends_complete && (conn->puts_open || conn->resend);
        /* New links mend a passing fault. One that strikes again before they work is lasting. */
        bool is_hopeless = conn->sole_cq == cq ||
                           (conn->state == VBI_RESUMING && conn->links[0]->station == station);
        if (is_hopeless && conn->state != VBI_ENDED)
            vbi_conn_end(conn,
                         vbi_fail(VB_ESYSTEM, "card",
                                  "%s fails to report what has become of the traffic with %s; see "
                                  "the kernel's log",
                                  station->device->name, conn->peer),
                         NULL);
        for (unsigned i = 0; i < conn->link_count; i++)
            if (conn->links[i]->station == station)
                vbi_link_report_failure(conn->links[i], IBV_WC_GENERAL_ERR);
    }
}
