#include "transport/outbox.h"

int vbi_await_card(struct vbi_conn *conn, struct vbi_lane *lane)
{
    vbi_lane_confirm(lane);
    vbi_append_once(&conn->engine->blocked, &conn->blocked_node);
    return VB_EAGAIN;
}

int vbi_await_placement(struct vbi_conn *conn)
{
    struct vbi_lane *first = conn->links[0]->lanes;
    if (conn->has_unplaced_puts && vbi_sq_has_room(first->sq)) {
        conn->has_unplaced_puts = false;
        vbi_lane_read_back(first, conn, &conn->read_backs_open);
    }
    return conn->has_unplaced_puts || conn->read_backs_open ? vbi_await_card(conn, first) : 0;
}

int vbi_lane_admit(struct vbi_conn *conn, struct vbi_lane *lane, bool ordered)
{
    /* One queue pair keeps its own order; across two, only a completion does. */
    struct vbi_lane *first = &conn->links[0]->lanes[0];
    if (ordered && lane->link->peer.card != first->link->peer.card && vbi_await_placement(conn) < 0)
        return VB_EAGAIN;
    if (ordered && (lane->sq == first->sq ? conn->puts_aside : conn->puts_open))
        return vbi_await_card(conn, first);
    return vbi_sq_has_room(lane->sq) ? 0 : vbi_await_card(conn, lane);
}

void vbi_work_enter_link(struct vbi_work *work, struct vbi_link *link)
{
    struct vbi_conn *conn = work->conn;
    work->link = link;
    work->queue_serial = link->lanes[0].sq->serial;
    work->is_acknowledged = false;
    link->pieces_open++;
    if (work->kind != VBI_WORK_PUT)
        return;
    conn->puts_open++;
    conn->puts_aside += !link->is_main;
    conn->has_unplaced_puts |= link->is_main && link->peer.card_count > 1 && !link->device->iwarp;
}

int vbi_work_bounce(struct vbi_work *work, const struct vbi_device *device, size_t len,
                    bool for_read)
{
    struct vbi_conn *conn = work->conn;
    int rc = vbi_bounce_take(&conn->engine->bounces, device, len, for_read, conn->bounces_held,
                             &work->bounce);
    if (rc == VB_EAGAIN)
        vbi_append_once(&conn->engine->blocked, &conn->blocked_node);
    conn->bounces_held += rc == 0;
    return rc;
}

int vbi_work_rebounce(struct vbi_work *work, struct vbi_link *link)
{
    /* Its fellows hold their buffers until it has gone, so it must not wait for them. */
    struct vbi_conn *conn = work->conn;
    int rc = vbi_bounce_take(&conn->engine->bounces, link->device, work->sge.length, false, 0,
                             &work->bounce);
    if (rc < 0)
        return rc == VB_EAGAIN ? vbi_await_card(conn, link->lanes) : rc;
    conn->bounces_held++;
    work->sge.addr = (uintptr_t)memcpy(work->bounce->bytes, work->bytes, work->sge.length);
    return 0;
}

static struct vbi_lane *lane_for(struct vbi_link *link, size_t len)
{
    struct vbi_lane *lane = link->lanes;
    while (lane->capacity < len)
        lane++;
    return lane;
}

static int admit_frame(struct vbi_conn *conn, struct vbi_lane *lane, unsigned type)
{
    if (type < VBI_FIN && lane->sent == lane->allowed)
        return VB_EAGAIN; /* until VBI_CREDIT */
    return vbi_lane_admit(conn, lane, type <= VBI_NOTIFY || type == VBI_FIN);
}

int vbi_frame_begin(struct vbi_conn *conn, unsigned type, size_t len, struct vbi_work **out)
{
    struct vbi_lane *lane = lane_for(conn->links[0], len);
    int rc = admit_frame(conn, lane, type);
    if (rc < 0)
        return rc;
    struct vbi_work *work = vbi_work_take(conn->engine);
    if (!work)
        return vbi_no_memory();
    work->conn = conn;
    work->kind = VBI_WORK_FRAME;
    work->attempts = 0;
    work->sge.length = VBI_FRAME_HEAD + len;
    /* The frames that wait to be sent again may hold the whole quota, and wait for this one. */
    if (work->sge.length > lane->sq->inline_bytes)
        rc = type >= VBI_CREDIT
                 ? vbi_work_rebounce(work, lane->link)
                 : vbi_work_bounce(work, lane->link->device, work->sge.length, false);
    if (rc < 0) {
        vbi_work_recycle(conn->engine, work);
        return rc;
    }
    vbi_work_frame(work)[0] = type;
    *out = work;
    return 0;
}

static void launch(struct vbi_link *link, struct vbi_work *work)
{
    struct vbi_lane *lane = lane_for(link, work->sge.length - VBI_FRAME_HEAD);
    uint8_t *frame = vbi_work_frame(work), type = frame[0];
    vbi_store32(frame, link->peer_tag | type);
    lane->sent += type < VBI_FIN;
    work->sge.addr = (uintptr_t)frame;
    work->wr.opcode = IBV_WR_SEND;
    work->wr.send_flags = work->bounce ? 0 : IBV_SEND_INLINE;
    if (work->bounce)
        work->sge.lkey = work->bounce->region->mrs[link->device->index]->lkey;
    /* Only the first lane is ever asked to confirm, and a bounce buffer is wanted back soon. */
    vbi_lane_post(lane, work, work->bounce || lane != link->lanes || type == VBI_FIN);
}

void vbi_frame_post(struct vbi_conn *conn, struct vbi_work *work, uint32_t *open)
{
    uint8_t *frame = vbi_work_frame(work);
    vbi_store32(frame + 4, frame[0] <= VBI_FIN ? conn->next_out++ : 0);
    conn->probes.idle_out += vbi_frame_is_idle(frame[0]);
    vbi_work_count(work, open);
    launch(conn->links[0], work);
}

int vbi_frame_repost(struct vbi_conn *conn, struct vbi_work *work)
{
    struct vbi_link *link = conn->links[0];
    size_t len = work->sge.length - VBI_FRAME_HEAD;
    if (len > vbi_frame_max(conn))
        return vbi_fail(VB_EPEER, "path-failed",
                        "the path to %s failed, and the one that is left has smaller buffers; set "
                        "VERBENA_QUEUES so that all cards have the same",
                        conn->peer);
    struct vbi_lane *lane = lane_for(link, len);
    /* Whatever its type, its arrival may release a later notification at the peer. */
    int rc = vbi_lane_admit(conn, lane, true);
    if (rc == 0)
        rc = admit_frame(conn, lane, vbi_work_frame(work)[0]);
    if (rc == 0 && work->bounce)
        rc = vbi_region_pin(work->bounce->region, link->device);
    if (rc == 0 && !work->bounce && work->sge.length > lane->sq->inline_bytes)
        rc = vbi_work_rebounce(work, link);
    if (rc == 0)
        launch(link, work);
    return rc;
}

int vbi_send_control(struct vbi_conn *conn, unsigned type, const void *body, size_t len)
{
    struct vbi_work *work;
    int rc = vbi_frame_begin(conn, type, len, &work);
    if (rc < 0)
        return rc;
    memcpy(vbi_frame_body(work), body, len);
    vbi_frame_post(conn, work, &conn->control_open);
    return 0;
}

int vbi_send_status(struct vbi_conn *conn, unsigned type)
{
    struct vbi_link *link = conn->links[0];
    bool tells_next = type == VBI_FIN || type == VBI_RESUME;
    unsigned windows = type == VBI_FIN || type == VBI_HALTED ? 0 : VBI_STREAMS;
    unsigned lanes = type == VBI_CREDIT ? link->lane_count : 0;
    unsigned tail = type == VBI_RESUME ? 2 : type == VBI_HALTED ? 1 : lanes;
    struct vbi_work *work;
    int rc = vbi_frame_begin(conn, type, 4 * (size_t)(tells_next + windows + tail), &work);
    if (rc < 0)
        return rc;

    uint8_t *at = vbi_frame_body(work);
    if (tells_next)
        vbi_store32(at, conn->next_in), at += 4;
    for (struct vbi_stream *stream = conn->streams; windows--; stream++, at += 4)
        vbi_store32(at, stream->reported = stream->consumed);
    for (struct vbi_lane *lane = link->lanes; lanes--; lane++, at += 4) {
        vbi_rq_repost(lane->rq); /* A credit stands for a buffer that is really there. */
        vbi_store32(at, lane->granted = lane->freed);
    }
    if (type == VBI_HALTED)
        vbi_store32(at, conn->first_xrc_target);
    if (type == VBI_RESUME) {
        vbi_store32(at, conn->streams[VBI_USER_STREAM].arrived);
        vbi_store32(at + 4, conn->abort.code != 0);
    }
    vbi_frame_post(conn, work, &conn->control_open);
    return 0;
}
