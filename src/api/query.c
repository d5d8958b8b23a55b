#include "api/query.h"

#include "protocol/counters.h"
#include "protocol/message.h"
#include "protocol/progress.h"

/* One block, which the public record points into. */
struct vbi_ep_report {
    struct vbi_ep_description description;
    uint64_t peer_guids[VBI_PROFILE_PORTS + 1];
    uint8_t data[VB_DATA_MAX];
    char notes[];
};

static void describe_rail(const struct vbi_device *device, const struct vbi_path *path,
                          vb_rail *rail)
{
    *rail = (vb_rail){.device = device->name,
                      .port = path->port,
                      .gid_index = path->gid_index,
                      .mtu = path->mtu,
                      .peer_mtu = path->peer_mtu,
                      .service_level = path->service_level,
                      .traffic_class = path->traffic_class,
                      .pkey = path->pkey,
                      .ack_timeout = device->iwarp ? 0 : path->ack_timeout,
                      .guid = path->guid,
                      .peer_guid = path->peer_guid};
    memcpy(rail->gid, path->gid, sizeof rail->gid);
    memcpy(rail->peer_gid, path->peer_gid, sizeof rail->peer_gid);
}

static void describe_rails(const vb_ep *ep, struct vbi_ep_description *description)
{
    const struct vbi_conn *conn = &ep->conn;
    vb_rail *rails = description->rails;
    unsigned rail_count = ep->transport == VBI_VERBS ? conn->rail_count : 0;
    if (!rail_count && ep->last_device) {
        describe_rail(ep->last_device, &ep->last_path, rails);
        description->info.rails = rails;
    }
    for (unsigned i = rail_count; i-- > 0;) {
        describe_rail(conn->rails[i]->link->device, &conn->rails[i]->link->path, &rails[i]);
        rails[i].bytes = vbi_rail_bytes(conn->rails[i]);
        rails[i].next = description->info.rails;
        description->info.rails = &rails[i];
    }
}

static bool has_failed(const vb_ep *ep)
{
    int code = vbi_conn_failure(&ep->conn)->code;
    return code && code != VB_ECLOSED && code != VB_ECANCELED;
}

static const char *state_of(const vb_ep *ep)
{
    const struct vbi_conn *conn = &ep->conn;
    if (vbi_conn_failure(conn)->code)
        return has_failed(ep) ? "failed" : "closed";
    if (conn->close_state != VBI_OPEN)
        return "closing";
    if (ep->listener)
        return "unaccepted";
    if (ep->kind || conn->state == VBI_ESTABLISHED)
        return "connected";
    if (conn->state != VBI_CONNECTING)
        return "recovering";
    return ep->group && !(ep->sender ? ep->sender : ep)->has_dialled ? "unused" : "connecting";
}

static void describe_room(const struct vbi_conn *conn, vb_ep_info *info)
{
    if (conn->state == VBI_ENDED)
        return;
    const struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    info->window_bytes = stream->allowed - stream->charged;
    info->window_bytes_max = conn->terms.window;
    const struct vbi_rail *rail = conn->rails[0];
    for (unsigned i = 0; conn->rail_count && i < rail->link->lane_count; i++) {
        info->credits += rail->credits[i].allowed - rail->credits[i].sent;
        info->credits_max += rail->link->peer.lanes[i].buffers;
    }
}

static void add_ops(const struct vbi_list *ops, vb_ep_info *info)
{
    VBI_EACH (op, ops, struct vbi_op, node)
        *(op->kind == VBI_OP_RECV ? &info->open_receives : &info->open_operations) +=
            !op->is_internal;
}

static void add_counters(vb_ep *ep, vb_ep_info *info)
{
    struct vbi_conn *conn = &ep->conn;
    vbi_count_fast_receives(conn);
    for (int i = 0; i < VBI_STREAMS; i++) {
        const struct vbi_stream *stream = &conn->streams[i];
        bool is_private = i == VBI_PRIVATE_STREAM;
        *(is_private ? &info->collective_bytes_sent : &info->bytes_sent) +=
            stream->sent + stream->sent_fast;
        *(is_private ? &info->collective_bytes_received : &info->bytes_received) +=
            stream->received;
        add_ops(&stream->pending, info);
        add_ops(&stream->expected, info);
        info->waiting_messages += is_private ? 0 : vbi_msgs_queued(&stream->unexpected);
    }
    for (size_t state = 0; state < VBI_COUNT(conn->ops); state++)
        add_ops(&conn->ops[state], info);
    add_ops(&conn->expected_notifications, info);
    info->waiting_messages += vbi_msgs_queued(&conn->notifications);
    info->waiting_messages += conn->tags.queue.message_count;
    info->open_receives += conn->tags.queue.receive_count;
    if (conn->tags.group && conn->tags.group->home == conn)
        info->open_receives += conn->tags.group->queue.receive_count;
    info->bytes_carried += vbi_conn_carried(conn);
    info->retries += conn->counters.retries;
}

void vbi_ep_describe(vb_ep *ep, struct vbi_ep_description *description)
{
    const struct vbi_conn *conn = &ep->conn;
    vb_ep_info *info = &description->info;
    *info = (vb_ep_info){
        .peer = memcpy(description->peer, conn->peer, sizeof description->peer),
        .method = "",
        .queues = description->queues,
        .rank = conn->rank,
        .recoveries = conn->recovery.count,
        .transport = ep->was_connected || ep->kind ? vbi_transport_names[ep->transport] : "",
        .state = state_of(ep),
        .id = ep->id};
    if (has_failed(ep)) {
        const struct vbi_error *error = vbi_conn_failure(conn);
        snprintf(description->failure, sizeof description->failure, "%s",
                 error->text ? error->text : vb_strerror(error->code));
        info->failure = description->failure;
    }
    if (ep->session) {
        vbi_ctx_lock(ep->ctx);
        info->method = ep->session->method;
        info->connect_retries = ep->session->retries;
        vbi_ctx_unlock(ep->ctx);
    }
    vbi_queues_text(&ep->last_queues, description->queues);
    describe_rails(ep, description);
    describe_room(ep->sender ? &ep->sender->conn : conn, info);
    add_counters(ep, info);
    if (ep->sender)
        add_counters(ep->sender, info);
}

static struct vbi_ep_report *report_on(const struct vbi_session *session, size_t *data_len)
{
    const char *notes = session && session->notes ? session->notes : "";
    struct vbi_ep_report *report = calloc(1, sizeof *report + strlen(notes) + 1);
    if (!report)
        return NULL;
    memcpy(report->notes, notes, strlen(notes) + 1);
    if (session)
        memcpy(report->data, session->peer_data, *data_len = session->peer_data_len);
    for (unsigned i = 0, count = 0; session && session->peer && i < session->peer->port_count; i++)
        if (session->peer->ports[i].name.guid)
            report->peer_guids[count++] = session->peer->ports[i].name.guid;
    return report;
}

int vb_ep_query(vb_ep *ep, const vb_ep_info **out)
{
    VBI_ENTER_EP(out ? ep : NULL, "vb_ep_query()");
    struct vbi_ep_answers *answers = vbi_ep_answers(ep);
    if (!answers)
        return vbi_no_memory();
    if (ep->conn.worker->is_signalled)
        vbi_progress(ep->conn.worker);
    size_t data_len = 0;
    vbi_ctx_lock(ep->ctx);
    struct vbi_ep_report *report = report_on(ep->session, &data_len);
    vbi_ctx_unlock(ep->ctx);
    if (!report)
        return vbi_no_memory();

    vb_ep_info *info = &report->description.info;
    vbi_ep_describe(ep, &report->description);
    info->notes = report->notes;
    info->data = report->data;
    info->data_len = data_len;
    info->peer_guids = report->peer_guids;
    free(answers->report);
    answers->report = report;
    *out = info;
    return 0;
}
