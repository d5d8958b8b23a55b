#include "protocol/recovery.h"

#include "base/log.h"
#include "protocol/close.h"
#include "protocol/control.h"
#include "protocol/counters.h"
#include "protocol/rails.h"
#include "protocol/resend.h"
#include "protocol/work.h"

/* NULL if that failed, which ends the connection and gives the link up. */
static struct vbi_rail *make_rail(struct vbi_conn *conn, struct vbi_link *link)
{
    struct vbi_rail *rail = vbi_rail_create(conn, link);
    if (!rail) {
        vbi_link_discard(link);
        vbi_conn_end(conn, vbi_no_memory(), NULL);
    }
    return rail;
}

void vbi_conn_keep_unproven(struct vbi_conn *conn, struct vbi_link *link)
{
    if (conn->state != VBI_CONNECTING) {
        vbi_link_discard(link);
        return;
    }
    vbi_rails_release_past(conn); /* The peer never used an earlier link. */
    struct vbi_rail *rail = make_rail(conn, link);
    if (!rail)
        return;
    vbi_rail_stop(rail);
    vbi_append(&conn->recovery.past, &rail->node);
}

static void change_main_link(struct vbi_conn *conn, const struct vbi_link *link)
{
    bool is_first = conn->state == VBI_CONNECTING;
    vbi_rails_stop(conn);
    if (conn->recovery.failures >= VBI_ATTEMPTS_MAX) {
        vbi_conn_end(conn, vbi_fail_path(conn), NULL);
        return;
    }
    conn->terms = (struct vbi_peer_terms){link->peer.domain_id,
                                          link->peer.max_message,
                                          is_first ? link->peer.window : conn->terms.window,
                                          link->peer.card_count,
                                          link->in_place_bytes,
                                          link->peer.has_host_access,
                                          vbi_device_is_host(link->device)};
    conn->in_flight.has_unplaced_puts = false;
    conn->recovery.count += !is_first;
    conn->counters.sent_on_past_links = vbi_sent_fast(conn);
    vbi_bounces_prime(&conn->worker->bounces, link->device);
    if (is_first) {
        conn->recovery.first_origin = link->origin;
        for (int i = 0; i < VBI_STREAMS; i++)
            conn->streams[i].allowed = link->peer.window;
    }
    if (is_first && !link->resumes) {
        vbi_rails_release_past(conn);
        conn->state = VBI_ESTABLISHED;
        return;
    }
    conn->state = VBI_RESUMING;
    conn->recovery.step = VBI_AWAITS_HALTED;
    vbi_conn_owe(conn, VBI_HALTED);
    vbi_conn_owe(conn, VBI_RESUME);
}

static void note_failure(struct vbi_conn *conn)
{
    conn->put_run = (struct vbi_put_run){0}; /* It counts on room that its queue has lost. */
    vbi_append_once(&conn->worker->failed, &conn->recovery.failed_node);
    conn->worker->has_tasks = true;
}

static bool has_failed_rail(const struct vbi_conn *conn)
{
    for (unsigned i = 0; i < conn->rail_count; i++)
        if (vbi_rail_has_failed(conn->rails[i]))
            return true;
    return false;
}

static void blame_key(struct vbi_conn *conn)
{
    conn->recovery.was_refused_access = false;
    vbi_conn_fail(conn, vbi_fail(VB_EACCESS, "stale-key",
                                 "%s refused access to its memory; it must keep a region "
                                 "registered while its key is in use",
                                 conn->peer));
}

void vbi_conn_adopt(struct vbi_conn *conn, struct vbi_link *link)
{
    if (conn->state != VBI_ENDED && link->is_main)
        change_main_link(conn, link);
    bool fits = link->is_main || (conn->rail_count && conn->rail_count < VBI_RAILS_MAX &&
                                  link->peer.domain_id == conn->terms.domain &&
                                  link->peer.card_count == conn->terms.card_count);
    if (conn->state == VBI_ENDED || !fits) {
        vbi_link_discard(link);
        return;
    }
    struct vbi_rail *rail = make_rail(conn, link);
    if (!rail)
        return;
    conn->rails[conn->rail_count++] = rail;
    if (conn->has_asked_for_data)
        link->unread_max = 0;
    conn->atomics.rail_deadline = 0;
    vbi_rail_start(rail, 0);
    if (has_failed_rail(conn))
        note_failure(conn);
    vbi_conn_schedule(conn);
    if (link->is_main && conn->recovery.was_refused_access)
        blame_key(conn);
}

void vbi_on_failed(void *owner, struct vbi_link *link)
{
    struct vbi_worker *worker = owner;
    if (link && link->owner)
        note_failure(link->owner);
    if (link)
        return;
    VBI_EACH (conn, &worker->conns, struct vbi_conn, node) {
        if (has_failed_rail(conn))
            note_failure(conn);
    }
}

void vbi_on_poll_failed(struct vbi_link *link, bool of_sends)
{
    struct vbi_conn *conn = link->owner;
    struct vbi_rail *rail = ((struct vbi_credits *)link->lanes[0].owner)->rail;
    conn->recovery.has_lost_completions |=
        of_sends && (conn->in_flight.puts || conn->recovery.resend);
    if (rail->is_stopped)
        return;
    rail->is_untrusted = true;
    note_failure(conn);
    /* New links mend a transient fault. If it recurs before they work, it is permanent. */
    if (conn->state == VBI_RESUMING && link->is_main)
        vbi_conn_end(conn,
                     vbi_fail(VB_ESYSTEM, "card",
                              "%s fails to report what has become of the traffic with %s; see the "
                              "kernel's log",
                              link->device->name, conn->peer),
                     NULL);
}

/* A send counts as done once its last frame is posted, but not if its bytes cannot be read. */
static void blame_buffer(const struct vbi_work *first, const char *text)
{
    struct vbi_conn *conn = first->conn;
    for (const struct vbi_work *work = first; work; work = work->next)
        if (work->op && work->region)
            work->op->has_succeeded = false;
    vbi_conn_end(conn,
                 vbi_fail(VB_EINVAL, "argument",
                          "a transfer with %s failed: %s; check its address and length", conn->peer,
                          text),
                 NULL);
}

/* Fail the connection whose request was refused. Another path would not mend that. */
static void blame_request(const struct vbi_link *link, const struct vbi_send_queue *queue)
{
    const struct vbi_work *work = queue->oldest;
    while (work && !vbi_work_has_request(work, queue->failed_id))
        work = work->next;
    vbi_log("a send queue failed: %s", queue->failure_text);
    if (queue->failure == VBI_PEER_VIOLATED) {
        vbi_conn_end(link->owner, vbi_violation(link->owner, queue->failure_text), NULL);
        return;
    }
    if (!work)
        return;
    struct vbi_conn *conn = work->conn;
    /* The peer may take the keys of a rendezvous back, and then its bytes travel in frames. */
    bool has_users_key = work->kind == VBI_WORK_PUT || work->kind == VBI_WORK_ATOMIC ||
                         (work->kind == VBI_WORK_READ && work->op->kind == VBI_OP_GET);
    bool has_bad_key = queue->failure == VBI_ACCESS_REFUSED && has_users_key;
    /*
     * The kernel may free a dying process's regions before its queue pairs. So a card's refusal is
     * the key's fault only once a new link shows that the peer lives.
     */
    if (has_bad_key && !vbi_device_is_host(link->device))
        conn->recovery.was_refused_access = true;
    else if (has_bad_key)
        blame_key(conn);
    else if (queue->failure == VBI_REQUEST_REFUSED && vbi_device_is_host(link->device))
        blame_buffer(work, queue->failure_text);
    else if (queue->failure == VBI_REQUEST_REFUSED)
        vbi_conn_end(conn,
                     vbi_fail(VB_ESYSTEM, "card", "the card refused a transfer to %s: %s",
                              conn->peer, queue->failure_text),
                     NULL);
}

void vbi_conn_blame_requests(struct vbi_conn *conn)
{
    for (unsigned i = 0; i < conn->rail_count; i++)
        for (unsigned j = 0; i < conn->rail_count && j < conn->rails[i]->link->lane_count; j++)
            if (conn->rails[i]->link->lanes[j].queue->failure)
                blame_request(conn->rails[i]->link, conn->rails[i]->link->lanes[j].queue);
}

static void lose_failed_rails(struct vbi_conn *conn)
{
    vbi_conn_blame_requests(conn);
    for (unsigned i = conn->rail_count; i-- > 0;)
        if (i < conn->rail_count && vbi_rail_has_failed(conn->rails[i]))
            vbi_rail_lose(conn->rails[i]);
}

int vbi_on_halted(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    if (conn->recovery.step != VBI_AWAITS_HALTED)
        return vbi_violation(conn, "it resumed a connection that was not broken");
    conn->recovery.step = VBI_HEARD_HALTED;
    conn->recovery.peer_first_origin = vbi_load32(frame->body);
    vbi_append(&conn->worker->halted, &conn->recovery.halted_node);
    return 0;
}

/*
 * If the last message of the first handshake never came, the frames on the unproven link may have
 * come by another way than this end had offered. The peer's origin says which.
 */
static void count_past(struct vbi_conn *conn)
{
    struct vbi_rail *first = VBI_FIRST(&conn->recovery.past, struct vbi_rail, node);
    if (first && !first->link->owner && first->link->peer.domain_id == conn->terms.domain)
        vbi_rail_start(first, conn->recovery.peer_first_origin);
    vbi_rails_release_past(conn);
    conn->recovery.step = VBI_PAST_COUNTED;
    vbi_conn_schedule(conn);
}

int vbi_on_resume(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    if (conn->state != VBI_RESUMING)
        return vbi_violation(conn, "it resumed a connection that was not broken");
    const uint8_t *tail = frame->body + 4 + 4 * VBI_STREAMS;
    int rc = vbi_read_windows(conn, frame->body + 4);
    if (rc == 0 && vbi_load32(tail + 4))
        rc = vbi_conn_on_abort(conn);
    /* What comes later is dropped there, whatever the card confirms. */
    if (conn->end.abort.code && vbi_load32(tail) != conn->streams[VBI_USER_STREAM].charged)
        conn->end.undelivered = VBI_MAX(conn->end.undelivered, 1);
    return rc < 0 ? rc : vbi_conn_resume(conn, vbi_load32(frame->body));
}

void vbi_recovery_run(struct vbi_worker *worker)
{
    /* Connections that halt during this drain need a later one, so take the list first. */
    struct vbi_list halted;
    vbi_list_init(&halted);
    for (struct vbi_conn *conn;
         (conn = VBI_FIRST(&worker->halted, struct vbi_conn, recovery.halted_node));)
        vbi_move(&halted, &conn->recovery.halted_node);
    /* The peer's last frames may explain a failure, so they are received first. */
    vbi_worker_poll(worker, VBI_DRAIN_ALL);
    for (struct vbi_conn *conn;
         (conn = VBI_TAKE(&worker->failed, struct vbi_conn, recovery.failed_node));)
        lose_failed_rails(conn);
    for (struct vbi_conn *conn; (conn = VBI_TAKE(&halted, struct vbi_conn, recovery.halted_node));)
        count_past(conn);
}
