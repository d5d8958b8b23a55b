#include "connect/methods/rdmacm.h"

#include "connect/control.h"
#include "connect/methods/methods.h"
#include "connect/wireup_steps.h"
#include "discover/channels.h"
#include "discover/verbs.h"
#include "transport/verbs/qp.h"

enum {
    EVENTS_AT_ONCE = 32,
    NOTE_BYTES = 32,
    /* Some kernels report a resolved address only when the timeout expires, so it starts short. */
    RESOLVE_FIRST_MS = 10,
    ROUTE_MS = 2000,
    RETRIES = 7,
    MULTICAST_QPN = 0xffffff,
    NO_LISTENER = 8, /* InfiniBand's reject codes */
    STALE_CONNECTION = 10,
};

static bool is_first(const struct vbi_cm_id *id)
{
    return id == &id->wireup->cm->first;
}

static void wire_note(struct vbi_wire *wire, struct vbi_cm_data *note)
{
    VBI_FIELD(wire, note->wireup);
    VBI_FIELD(wire, note->control_qpn);
    VBI_FIELD(wire, note->mtu);
    VBI_FIELD(wire, note->is_main);
    VBI_FIELD(wire, note->lane_count);
    VBI_FIELD(wire, note->lane);
    VBI_FIELD(wire, note->has_rc_control);
}

int vbi_cm_data_read(const struct rdma_cm_event *event, struct vbi_cm_data *note)
{
    struct vbi_wire in =
        vbi_reader(event->param.conn.private_data, event->param.conn.private_data_len);
    *note = (struct vbi_cm_data){0};
    vbi_get_number(&in, 2);
    VBI_TRY(vbi_read_magic(&in));
    wire_note(&in, note);
    note->mtu = vbi_mtu_bytes(vbi_mtu_fitting(VBI_CLAMP(note->mtu, 256, 4096)));
    /* Drivers put flags of their own beside the 24 bits. */
    if (in.bad || note->control_qpn >= MULTICAST_QPN)
        return vbi_fail(VB_EPEER, "protocol", "the peer's private data is malformed");
    return 0;
}

int vbi_cm_offer(struct vbi_cm_id *id, const struct rdma_conn_param *request)
{
    struct vbi_wireup *wireup = id->wireup;
    unsigned lane = is_first(id) ? 0 : (unsigned)(id - wireup->cm->lanes) + 1;
    uint32_t control_qpn = vbi_ud_qpn(wireup->control->ud);
    uint8_t note[NOTE_BYTES] = {0};
    /* With AF_IB, the kernel would take anything but two zeros for a header of its own. */
    struct vbi_wire out = vbi_writer(note + 2, sizeof note - 2);
    vbi_write_magic(&out);
    wire_note(&out, &(struct vbi_cm_data){wireup->name ^ 1, control_qpn, wireup->route.from.mtu,
                                          wireup->is_main, wireup->control->wireup != NULL,
                                          wireup->link->lane_count, lane});
    struct rdma_conn_param offer = {
        .private_data = note,
        .private_data_len = sizeof note,
        .responder_resources = vbi_reads_in(wireup->device),
        .initiator_depth =
            VBI_MIN(vbi_reads_out(wireup->device), request ? request->initiator_depth : UINT8_MAX),
        .retry_count = RETRIES,
        .rnr_retry_count = RETRIES,
        .qp_num = wireup->device->iwarp && !lane ? control_qpn
                                                 : wireup->link->lanes[lane ? lane - 1 : 0].address,
    };
    if (request ? rdma_accept(id->id, &offer) : rdma_connect(id->id, &offer)) {
        /* On iWARP, rdma_cm may pick a source port that TCP has. The next attempt gets another. */
        if (errno == EADDRINUSE)
            wireup->reason = VBI_WHY_BUSY;
        return vbi_fail_errno(errno, "rdma_cm cannot connect on %s", wireup->device->name);
    }
    id->awaits_answer = !request && wireup->device->iwarp;
    return 0;
}

/*
 * Whether an iWARP connect has yet to end. Until its event, which a suspended peer puts off for
 * seconds, the kernel blocks whoever destroys its id or its queue pair.
 */
static bool awaits_answer(const struct vbi_wireup *wireup)
{
    const struct vbi_cm *cm = wireup->cm;
    bool awaits = cm && cm->first.awaits_answer;
    for (unsigned i = 0; cm && i < VBI_QUEUES_MAX; i++)
        awaits |= cm->lanes[i].awaits_answer;
    return awaits;
}

int vbi_cm_prepare(struct vbi_wireup *wireup, unsigned lanes_max)
{
    struct rdma_cm_id *id = wireup->cm->first.id;
    const vb_port *port = vbi_find_port(wireup->agent->host, id->verbs, id->port_num);
    struct vbi_device *device = vbi_agent_device(
        wireup->agent, port, wireup->session ? wireup->session->terms.ports : NULL);
    wireup->is_declined = !device;
    if (!device)
        return vbi_fail(VB_EUNREACH, "ports",
                        "rdma_cm leads through a port that is not in use (VERBENA_PORTS)");
    wireup->device = device;
    struct vbi_port_name *from = &wireup->route.from, now;
    vbi_port_name(wireup->agent, port, device, &now);
    if (!wireup->is_dialler || from->card != now.card || from->number != now.number)
        *from = now;
    from->mtu = now.mtu;
    /* Only a dialler with a profile knows beforehand. */
    if (!wireup->is_dialler && !wireup->route.lacks_ud && !(device->capabilities & VB_CAN_UD))
        return vbi_fail(VB_EUNREACH, "unsupported", "%s has no UD queue pairs", device->name);

    const struct rdma_ib_addr *ends = &id->route.addr.addr.ibaddr;
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT};
    int mask;
    if (!device->iwarp && rdma_init_qp_attr(id, &attr, &mask))
        return vbi_fail_errno(errno, "rdma_cm does not tell the partition");
    wireup->path =
        (struct vbi_path){.port = id->port_num,
                          .speed_mbps = port->speed_mbps,
                          .guid = port->guid,
                          .mtu = port->mtu,
                          .pkey = port->link == VB_LINK_IB ? be16toh(ends->pkey) : port->pkey,
                          .pkey_index = attr.pkey_index};
    const vb_pkey *pkey = vbi_find_pkey(port, wireup->path.pkey);
    if (pkey && port->link == VB_LINK_IB) { /* rdma_cm may not tell a limited membership. */
        wireup->path.pkey = pkey->value;
        wireup->path.pkey_index = pkey->index;
    }
    vbi_path_obey(wireup->agent, &wireup->path);
    memcpy(wireup->path.peer_gid, ends->dgid.raw, sizeof wireup->path.peer_gid);
    memcpy(wireup->path.gid, ends->sgid.raw, sizeof wireup->path.gid);
    VBI_TRY(vbi_wireup_open_control(wireup));
    return vbi_wireup_make_link(wireup, lanes_max);
}

int vbi_cm_learn_path(struct vbi_wireup *wireup, const struct vbi_cm_data *note)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR};
    int mask;
    wireup->path.peer_mtu = note->mtu;
    wireup->path.mtu = VBI_MIN(wireup->path.mtu, note->mtu);
    if (wireup->device->iwarp)
        return 0;
    if (rdma_init_qp_attr(wireup->cm->first.id, &attr, &mask))
        return vbi_fail_errno(errno, "rdma_cm does not tell the path");
    vbi_path_from_vector(&wireup->path, &attr.ah_attr);
    wireup->path.mtu = VBI_MIN(wireup->path.mtu, vbi_mtu_bytes(attr.path_mtu));
    vbi_path_obey(wireup->agent, &wireup->path);
    return vbi_wireup_address_control(wireup, note->control_qpn);
}

static int resolve(struct vbi_cm_id *id)
{
    struct vbi_cm *cm = id->wireup->cm;
    struct sockaddr *source =
        cm->source.ss_family && !id->resolve_ms ? (struct sockaddr *)&cm->source : NULL;
    if (source && rdma_bind_addr(id->id, source))
        return vbi_fail_errno(errno, "rdma_cm cannot bind the local address");
    id->resolve_ms = id->resolve_ms ? VBI_MIN(2 * id->resolve_ms, ROUTE_MS) : RESOLVE_FIRST_MS;
    if (rdma_resolve_addr(id->id, NULL, (struct sockaddr *)&cm->destination, id->resolve_ms))
        return vbi_fail_errno(errno, "rdma_cm finds no way there");
    return 0;
}

static int on_addr_error(struct vbi_cm_id *id, const struct rdma_cm_event *event)
{
    if (event->status == -ETIMEDOUT)
        return resolve(id); /* until the step's deadline */
    return vbi_fail_errno(-event->status, "rdma_cm finds no way there");
}

static int on_route(struct vbi_cm_id *id)
{
    id->wireup->has_path = id->wireup->session->dial.has_path = true;
    VBI_TRY(is_first(id) ? vbi_cm_prepare(id->wireup, id->wireup->route.queue_count) : 0);
    return vbi_cm_offer(id, NULL);
}

static int on_accepted(struct vbi_cm_id *id, const struct rdma_cm_event *event)
{
    struct vbi_wireup *wireup = id->wireup;
    if (!is_first(id)) {
        if (++wireup->cm->lanes_joined < wireup->link->lane_count)
            return 0;
        VBI_TRY(vbi_verbs_send_first(wireup->link));
        vbi_wireup_feed(wireup, VBI_IN_JOINED);
        return 0;
    }
    struct vbi_cm_data note;
    VBI_TRY(vbi_cm_data_read(event, &note));
    VBI_TRY(vbi_cm_learn_path(wireup, &note));
    if (!wireup->device->iwarp && rdma_establish(id->id))
        return vbi_fail_errno(errno, "rdma_cm cannot finish connecting");
    wireup->may_send |= wireup->device->iwarp;
    vbi_wireup_feed(wireup, VBI_IN_CHANNEL_UP);
    return 0;
}

static int on_rejected(struct vbi_wireup *wireup, const struct rdma_cm_event *event)
{
    char text[VBI_REASON_MAX];
    struct vbi_wire in =
        vbi_reader(event->param.conn.private_data, event->param.conn.private_data_len);
    int rc = vbi_read_magic(&in);
    if (rc == VB_EREFUSED) {
        wireup->reason = VBI_WHY_REFUSED;
        return rc;
    }
    if (rc == 0) {
        unsigned reason = vbi_get_number(&in, 1);
        bool needs_rc =
            reason == VBI_CM_WANTS_RC && !wireup->route.lacks_ud && wireup->route.lacks_profile;
        wireup->session->dial.avoids_ud |= needs_rc;
        wireup->reason = reason == VBI_WHY_BUSY || needs_rc ? VBI_WHY_BUSY : VBI_WHY_DECLINED;
        vbi_get_text(&in, text, sizeof text);
        return vbi_fail(VB_EUNREACH, "unreachable", "the peer says: %s", text);
    }
    if (event->status == NO_LISTENER || event->status == -ECONNREFUSED) {
        /* Only an IPv4 address is sure to stay open for as long as the connection does. */
        const struct vbi_route *route = &wireup->route;
        bool is_sure = !route->lacks_profile && route->has_ip && vbi_ip_is_v4(route->to_ip);
        wireup->reason = is_sure ? VBI_WHY_GONE : VBI_WHY_DECLINED;
        wireup->absence = is_sure || !route->has_ip ? VBI_ABSENT : VBI_MAYBE_ABSENT;
        return vbi_fail(VB_EREFUSED, "no-listener", "nobody listens on that rdma_cm port");
    }
    wireup->reason = event->status == STALE_CONNECTION ? VBI_WHY_BUSY : VBI_WHY_DECLINED;
    wireup->absence = event->status == STALE_CONNECTION ? VBI_NOT_ABSENT : VBI_MAYBE_ABSENT;
    return vbi_fail(VB_EUNREACH, "unreachable", "rdma_cm was rejected, with status %d",
                    event->status);
}

static void on_disconnected(struct vbi_cm_id *id)
{
    struct vbi_wireup *wireup = id->wireup;
    if (wireup->control) /* A REJECT or BYE may have come first, and gives the cause. */
        vbi_ud_receive(wireup->control->ud);
    int64_t timeout_ns = wireup->agent->timeout_ns;
    const vb_port *port =
        wireup->device ? vbi_agent_port(wireup->agent, wireup->device->index, wireup->path.port)
                       : NULL;
    /* A lane closes a moment before a BYE comes. If it broke, the data path will say so. */
    if (!is_first(id) && wireup->was_connected)
        return;
    /* On iWARP a failed path closes connections too, so the peer gets time to dial again. */
    if (is_first(id) && port && !port->problem)
        vbi_wireup_on_hang_up(wireup, wireup->device->iwarp ? timeout_ns / 2 : timeout_ns / 20);
    else
        vbi_wireup_fail(wireup, vbi_fail(VB_EPEER, "peer-lost", "rdma_cm reports it disconnected"),
                        VBI_WHY_SILENT);
}

static int on_dialler_event(struct vbi_cm_id *id, const struct rdma_cm_event *event)
{
    switch (event->event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return rdma_resolve_route(id->id, ROUTE_MS)
                   ? vbi_fail_errno(errno, "rdma_cm finds no route")
                   : 0;
    case RDMA_CM_EVENT_ADDR_ERROR:
        return on_addr_error(id, event);
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return on_route(id);
    case RDMA_CM_EVENT_ROUTE_ERROR:
        return vbi_fail(VB_EUNREACH, "no-route", "rdma_cm gets no path record (%s)",
                        VBI_STRERROR(-event->status));
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
    case RDMA_CM_EVENT_ESTABLISHED:
        return on_accepted(id, event);
    default:
        return on_rejected(id->wireup, event);
    }
}

static void on_wireup_event(struct vbi_cm_id *id, const struct rdma_cm_event *event)
{
    struct vbi_wireup *wireup = id->wireup;
    enum rdma_cm_event_type type = event->event;
    bool is_dialing = wireup->state == (is_first(id) ? VBI_DIALING : VBI_JOINING);
    bool is_progress = type <= RDMA_CM_EVENT_ROUTE_ERROR ||
                       type == RDMA_CM_EVENT_CONNECT_RESPONSE || type == RDMA_CM_EVENT_ESTABLISHED;
    if (id->awaits_answer && wireup->state == VBI_CLOSED)
        vbi_timer_set(&wireup->agent->loop, &wireup->agent->wireups.sweeper, vbi_now());
    id->awaits_answer = false;
    int rc = 0;
    if (type == RDMA_CM_EVENT_DISCONNECTED)
        on_disconnected(id);
    else if (is_dialing && (is_progress || type == RDMA_CM_EVENT_REJECTED))
        rc = on_dialler_event(id, event);
    else if (!is_progress && type != RDMA_CM_EVENT_TIMEWAIT_EXIT && wireup->state != VBI_CLOSED)
        rc = vbi_fail(
            type == RDMA_CM_EVENT_DEVICE_REMOVAL && wireup->was_connected ? VB_ENODEV : VB_EUNREACH,
            "unreachable", "rdma_cm reports %s (status %d)", rdma_event_str(type), event->status);
    wireup->is_declined |= rc < 0 && !is_progress;
    if (rc < 0)
        vbi_wireup_fail(wireup, rc, event->status == -ETIMEDOUT ? VBI_WHY_SILENT : wireup->reason);
}

static void on_events(struct vbi_watch *watch)
{
    struct vbi_agent *agent = VBI_OWNER(watch, struct vbi_agent, cm.watch);
    struct rdma_cm_event *original;
    for (int i = 0; i < EVENTS_AT_ONCE && !rdma_get_cm_event(agent->cm.channel, &original); i++) {
        /* Copied, since an id cannot be destroyed while one of its events is out. */
        uint8_t data[UINT8_MAX];
        struct rdma_cm_event event = *original;
        struct rdma_conn_param *param = &event.param.conn;
        if (param->private_data)
            memcpy(data, param->private_data, param->private_data_len);
        else
            param->private_data_len = 0;
        param->private_data = data;
        rdma_ack_cm_event(original);

        struct vbi_cm_id *id = event.id->context;
        (id->wireup ? on_wireup_event : id->on_event)(id, &event);
    }
}

int vbi_cm_create_id(struct vbi_agent *agent, struct vbi_cm_id *id)
{
    if (!agent->cm.channel && !(agent->cm.channel = vbi_create_event_channel()))
        return vbi_fail_errno(errno, "cannot use rdma_cm");
    agent->cm.watch = (struct vbi_watch){agent->cm.channel->fd, on_events};
    VBI_TRY(vbi_watch(&agent->loop, &agent->cm.watch, EPOLLIN));
    if (rdma_create_id(agent->cm.channel, &id->id, id, RDMA_PS_TCP))
        return vbi_fail_errno(errno, "cannot use rdma_cm");
    return 0;
}

static int start(struct vbi_wireup *wireup, struct vbi_cm_id *id)
{
    id->wireup = wireup;
    VBI_TRY(vbi_cm_create_id(wireup->agent, id));
    /* Before the route is resolved, so that rdma_cm's own packets and the peer have it too. */
    int traffic_class = wireup->agent->worker->tuning.path.traffic_class;
    if (traffic_class != VBI_NOT_SET &&
        rdma_set_option(id->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){traffic_class}, 1))
        return vbi_fail_errno(errno, "rdma_cm does not take the traffic class");
    VBI_TRY(resolve(id));
    return VB_EAGAIN;
}

static int dial(struct vbi_wireup *wireup)
{
    const struct vbi_route *route = &wireup->route;
    struct vbi_cm *cm = wireup->cm = calloc(1, sizeof *cm);
    if (!cm)
        return vbi_no_memory();
    struct vbi_listen_ports ports = vbi_wireup_peer_ports(wireup);
    uint16_t port = wireup->dials_spare ? ports.spare : ports.open;
    if (!route->has_ip) {
        vbi_gid_to_sockaddr(route->from.gid, route->from.pkey, 0, &cm->source);
        vbi_gid_to_sockaddr(route->to.gid, route->from.pkey, port, &cm->destination);
    } else {
        vbi_ip_to_storage(route->to_ip, port, route->scope, &cm->destination);
        if (!route->shares_source) /* Two ports in one subnet must not stand in for each other. */
            vbi_ip_to_storage(route->from_ip, 0, route->scope, &cm->source);
    }
    return start(wireup, &cm->first);
}

static int join(struct vbi_wireup *wireup)
{
    int rc = wireup->device->iwarp ? VB_EAGAIN : 0;
    for (unsigned i = 0; i < wireup->link->lane_count && rc == VB_EAGAIN; i++)
        rc = start(wireup, &wireup->cm->lanes[i]);
    return rc;
}

static void release(struct vbi_wireup *wireup)
{
    struct vbi_cm *cm = wireup->cm;
    for (unsigned i = 0; cm && i < VBI_QUEUES_MAX; i++)
        if (cm->lanes[i].id)
            rdma_destroy_id(cm->lanes[i].id);
    if (cm && cm->first.id)
        rdma_destroy_id(cm->first.id);
    free(cm);
}

void vbi_cm_close(struct vbi_agent *agent)
{
    if (agent->cm.channel)
        vbi_destroy_event_channel(agent->cm.channel);
}

const struct vbi_method vbi_rdmacm = {VBI_RDMACM, .dial = dial, .join = join,
                                      .is_busy = awaits_answer, .release = release};
