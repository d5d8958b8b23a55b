/* vb_ep_query(). */
#include "api/endpoint.h"

#include "protocol/progress.h"

/* One block, which the public record points into. */
struct vbi_ep_report {
    vb_ep_info info;
    vb_rail rails[VBI_RAILS_MAX];
    uint64_t peer_guids[VBI_PROFILE_PORTS + 1];
    uint8_t data[VB_DATA_MAX];
    char queues[VBI_QUEUES_TEXT_MAX];
    char peer[VBI_PEER_NAME_MAX];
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

static struct vbi_ep_report *describe_session(const struct vbi_session *session)
{
    const char *notes = session && session->notes ? session->notes : "";
    struct vbi_ep_report *report = calloc(1, sizeof *report + strlen(notes) + 1);
    if (!report)
        return NULL;
    report->info = (vb_ep_info){.method = session ? session->method : "",
                                .queues = report->queues,
                                .notes = memcpy(report->notes, notes, strlen(notes) + 1),
                                .data = report->data,
                                .peer_guids = report->peer_guids};
    if (session)
        memcpy(report->data, session->peer_data, report->info.data_len = session->peer_data_len);
    for (unsigned i = 0, count = 0; session && session->peer && i < session->peer->port_count; i++)
        if (session->peer->ports[i].name.guid)
            report->peer_guids[count++] = session->peer->ports[i].name.guid;
    return report;
}

int vb_ep_query(vb_ep *ep, const vb_ep_info **info)
{
    VBI_ENTER_EP(info ? ep : NULL, "vb_ep_query()");
    struct vbi_ep_answers *answers = vbi_ep_answers(ep);
    if (!answers)
        return vbi_no_memory();
    if (ep->conn.worker->is_signalled)
        vbi_progress(ep->conn.worker);
    vbi_ctx_lock(ep->ctx);
    struct vbi_ep_report *report = describe_session(ep->session);
    vbi_ctx_unlock(ep->ctx);
    if (!report)
        return vbi_no_memory();

    const struct vbi_conn *conn = &ep->conn;
    report->info.peer = memcpy(report->peer, conn->peer, sizeof report->peer);
    report->info.rank = conn->rank;
    report->info.recoveries = conn->recovery.count;
    report->info.transport =
        ep->was_connected || ep->kind ? vbi_transport_names[ep->transport] : "";
    unsigned rail_count = ep->transport == VBI_VERBS ? conn->rail_count : 0;
    vbi_queues_text(&ep->last_queues, report->queues);
    if (!rail_count && ep->last_device) {
        describe_rail(ep->last_device, &ep->last_path, report->rails);
        report->info.rails = report->rails;
    }
    for (unsigned i = rail_count; i-- > 0;) {
        describe_rail(conn->rails[i]->link->device, &conn->rails[i]->link->path, &report->rails[i]);
        report->rails[i].bytes = conn->rails[i]->bytes;
        report->rails[i].next = report->info.rails;
        report->info.rails = &report->rails[i];
    }
    free(answers->report);
    answers->report = report;
    *info = &report->info;
    return 0;
}
