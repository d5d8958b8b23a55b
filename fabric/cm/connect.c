#include "cm/connect.h"

#include "base/kernel.h"
#include "cm/address.h"
#include "cm/bind.h"
#include "cm/events.h"
#include "cm/ids.h"
#include "cm/multicast.h"
#include "cm/ports.h"

#include <sys/param.h>

enum {
    MAX_BACKLOG = 1024,
    TIMEWAIT_MS = 500,
    IP_HEADER_BYTES = 36, /* what rdma_cm puts before a request's private data */
    REJECT_VENDOR_OPTION = 35,
};

struct cm_listeners cm_listeners;

unsigned cm_private_data_room(const struct cm_id *id, enum cm_message_type type)
{
    static const uint8_t rooms[CM_MESSAGE_TYPE_COUNT][2] = {
        /* for connections, and for datagrams */
        [CM_REQUEST] = {92, 216},
        [CM_REPLY] = {196, 136},
        [CM_GONE] = {148, 136},
    };
    if (cm_is_iwarp(id))
        return UINT8_MAX;
    bool has_header = type == CM_REQUEST && id->local.address.family != AF_IB;
    return rooms[type][cm_is_datagram(id)] - (has_header ? IP_HEADER_BYTES : 0);
}

static int check_private_data(const struct cm_id *id, enum cm_message_type type, unsigned size)
{
    unsigned room = cm_private_data_room(id, type);
    return size <= room
               ? 0
               : cm_refuse(EINVAL, "%u bytes of private data are too many; %u fit", size, room);
}

void cm_enter(struct cm_id *id, enum cm_state state)
{
    static const unsigned patience_ms[CM_STATE_COUNT] = {
        [CM_REQUEST_SENT] = CM_TIMEOUT_MS,
        [CM_REPLY_SENT] = CM_TIMEOUT_MS,
        [CM_DISCONNECT_SENT] = CM_TIMEOUT_MS,
        [CM_TIMEWAIT] = TIMEWAIT_MS,
    };
    id->state = state;
    id->deadline_ms = patience_ms[state] ? cm_now_ms() + patience_ms[state] : 0;
    if (state < CM_CLOSED)
        cm_start_ticking();
}

static void compose(const struct cm_id *id, enum cm_message_type type, int reason,
                    struct cm_message *message)
{
    memset(message, 0, sizeof *message);
    message->type = type;
    message->qp_type = id->qp_type;
    message->port_space = id->port_space;
    message->reason = reason;
    message->from = id->local;
    message->to = id->peer;
    message->path = id->path;
}

void cm_send(const struct cm_id *id, enum cm_message_type type, int reason,
             const struct rdma_ucm_conn_param *param)
{
    struct cm_message message;
    compose(id, type, reason, &message);
    if (param) {
        message.param = *param;
        memset(message.param.private_data + param->private_data_len, 0,
               sizeof param->private_data - param->private_data_len);
    }
    /* The kernel writes its header's version here even when there is no header. */
    if (type == CM_REQUEST && id->local.address.family == AF_IB)
        message.param.private_data[0] = 0;
    cm_post(&message, 0);
}

void cm_presume_gone(struct cm_id *id, int reason)
{
    struct cm_message message;
    compose(id, CM_GONE, reason, &message);
    message.from = id->peer;
    message.to = id->local;
    id->peer_is_gone = true;
    cm_post(&message, 0);
}

int cm_listen(struct cm_id *id, uint32_t backlog)
{
    struct cm_address any = {.family = AF_INET, .ip = model_ip_any(true)};
    int error = id->state == CM_IDLE ? cm_bind(id, &any, true) : 0;
    if (error)
        return error;
    if (id->state != CM_BOUND)
        return cm_refuse_state(id, "new or only bound");
    if ((error = cm_start_receiving()) || (error = cm_listen_on_port(id)))
        return error;
    id->state = CM_LISTENING;
    id->backlog_room = backlog && backlog < MAX_BACKLOG ? backlog : MAX_BACKLOG;
    LIST_INSERT_HEAD(&cm_listeners, id, in_listeners);
    return 0;
}

static void adopt_parameters(struct cm_id *id, const struct rdma_ucm_conn_param *param)
{
    id->local.qpn = param->qp_num;
    id->initiator_depth = param->initiator_depth;
    id->responder_resources = param->responder_resources;
}

int cm_connect(struct cm_id *id, const struct rdma_ucm_conn_param *param)
{
    if (id->state != CM_ROUTE_RESOLVED)
        return cm_refuse_state(id, "fresh from rdma_resolve_route");
    if (!param->valid || !cm_port(&id->peer))
        return cm_refuse(EINVAL, "%s is not an address that can be connected to",
                         CM_ADDRESS_TEXT(&id->peer.address));
    if (cm_is_iwarp(id) && id->qp_type != IBV_QPT_RC)
        return cm_refuse(ENOSYS, "iWARP has only reliable connections");
    int error = check_private_data(id, CM_REQUEST, param->private_data_len);
    if (error || (error = cm_start_receiving()))
        return error;

    adopt_parameters(id, param);
    id->retry_count = MIN(param->retry_count, CM_MAX_RETRY_COUNT);
    id->path.ack_timeout = id->ack_timeout_set ? id->ack_timeout : CM_PACKET_LIFE + 1;
    id->peer.process = cm_find_listener(id);
    cm_enter(id, CM_REQUEST_SENT);
    if (id->peer.process)
        cm_send(id, CM_REQUEST, 0, param);
    else
        cm_presume_gone(id, CM_REJECT_NO_LISTENER);
    return 0;
}

static int establish(struct cm_id *id)
{
    if (id->state != CM_REPLY_RECEIVED)
        return cm_refuse_state(id, "fresh from CONNECT_RESPONSE");
    cm_enter(id, CM_ESTABLISHED);
    cm_send(id, CM_READY, 0, NULL);
    return 0;
}

int cm_accept(struct cm_id *id, uint64_t uid, const struct rdma_ucm_conn_param *param)
{
    if (!param->valid)
        return establish(id);
    if (id->state != CM_REQUEST_RECEIVED)
        return cm_refuse_state(id, "that of a CONNECT_REQUEST whose sender still waits");
    int error = check_private_data(id, CM_REPLY, param->private_data_len);
    if (!error && cm_is_iwarp(id))
        error = device_iwarp_connect(cm_port(&id->local), param->qp_num, cm_port(&id->peer),
                                     id->peer.qpn, false, param->initiator_depth,
                                     param->responder_resources);
    if (error) { /* the kernel then rejects the request */
        cm_abandon(id, false);
        return error;
    }
    id->uid = uid;
    adopt_parameters(id, param);
    cm_enter(id, cm_is_datagram(id) ? CM_CLOSED : cm_is_iwarp(id) ? CM_ESTABLISHED : CM_REPLY_SENT);
    cm_send(id, CM_REPLY, 0, param);
    if (cm_is_iwarp(id))
        cm_raise(id, CM_EVENT_ESTABLISHED, 0);
    return 0;
}

int cm_reject(struct cm_id *id, uint8_t reason, const void *data, uint8_t size)
{
    struct rdma_ucm_conn_param param = {.private_data_len = size};
    if (id->state != CM_REQUEST_RECEIVED && id->state != CM_REPLY_RECEIVED &&
        id->state != CM_REPLY_SENT)
        return cm_refuse_state(id, "that of a CONNECT_REQUEST or CONNECT_RESPONSE");
    if (reason && reason != CM_REJECT_BY_PROGRAM && reason != REJECT_VENDOR_OPTION)
        return EINVAL;
    int error = check_private_data(id, CM_GONE, size);
    if (error)
        return error;
    memcpy(param.private_data, data, size);
    cm_send(id, CM_GONE, reason ? reason : CM_REJECT_BY_PROGRAM, &param);
    cm_enter(id, CM_CLOSED);
    return 0;
}

void cm_close_stream(struct cm_id *id)
{
    cm_enter(id, CM_CLOSED);
    device_iwarp_close(cm_port(&id->local), id->local.qpn);
    cm_send(id, CM_GONE, CM_REJECT_BY_PROGRAM, NULL);
    cm_raise(id, CM_EVENT_DISCONNECTED, 0);
}

int cm_disconnect(struct cm_id *id)
{
    if (id->state < CM_REQUEST_SENT && id->state != CM_LISTENING)
        return cm_refuse_state(id, "connected");
    if (id->state == CM_ESTABLISHED && cm_is_iwarp(id)) {
        cm_close_stream(id);
    } else if (id->state == CM_ESTABLISHED) {
        cm_enter(id, CM_DISCONNECT_SENT);
        cm_send(id, CM_DISCONNECT, 0, NULL);
    } else if (id->state == CM_DISCONNECT_RECEIVED) {
        cm_enter(id, CM_TIMEWAIT);
        cm_send(id, CM_GONE, 0, NULL);
    }
    return 0;
}

int cm_notify(struct cm_id *id, enum ibv_event_type event)
{
    if (event == IBV_EVENT_COMM_EST && id->state == CM_ESTABLISHED)
        return EISCONN;
    if (event != IBV_EVENT_COMM_EST || id->state != CM_REPLY_SENT)
        return cm_refuse_state(id, "accepted, and the event IBV_EVENT_COMM_EST");
    cm_enter(id, CM_ESTABLISHED);
    cm_raise(id, CM_EVENT_ESTABLISHED, 0);
    return 0;
}

/* A request's sender knows no id to tell; if an answer comes, it is met with GONE. */
void cm_abandon(struct cm_id *id, bool ignoring_faults)
{
    if (id->state == CM_LISTENING)
        LIST_REMOVE(id, in_listeners);
    if (id->state == CM_ESTABLISHED && cm_is_iwarp(id))
        device_iwarp_close(cm_port(&id->local), id->local.qpn);
    if (id->state > CM_REQUEST_SENT && id->state < CM_TIMEWAIT) {
        struct cm_message message;
        compose(id, id->state == CM_ESTABLISHED ? CM_DISCONNECT : CM_GONE, CM_REJECT_BY_PROGRAM,
                &message);
        message.ignores_faults = ignoring_faults;
        cm_post(&message, 0);
    }
    cm_release_port(id);
    cm_enter(id, CM_CLOSED);
}

void cm_destroy(struct cm_id *id)
{
    cm_abandon(id, false);
    cm_leave_groups(id);
    cm_drop_events(id, NULL, cm_destroy);
    cm_move_id(id, NULL);
    cm_id_free(id);
}

void cm_forget_connections(void)
{
    for (uint32_t handle = 0; handle < cm_handle_limit(); handle++)
        if (cm_id_at(handle))
            cm_release_tcp_port(cm_id_at(handle));
    LIST_INIT(&cm_listeners);
    cm_forget_groups();
    cm_forget_mail();
    cm_forget_ids();
}
