#include "cm/connect.h"

#include "cm/address.h"
#include "cm/bind.h"
#include "cm/connection.h"
#include "cm/events.h"
#include "cm/ids.h"
#include "cm/ports.h"
#include "cm/receive.h"
#include "cm/remote.h"
#include "cm/streams.h"
#include "control/qp.h"
#include "model/wire.h"

#include <sys/param.h>

enum {
    MAX_BACKLOG = 1024,
    REJECT_VENDOR_OPTION = 35
};

static int check_private_data(const struct cm_id *id, enum cm_message_type type, unsigned size)
{
    unsigned room = cm_private_data_room(id, type);
    return size <= room
               ? 0
               : cm_refuse(EINVAL, "%u bytes of private data are too many; %u fit", size, room);
}

static bool listens_on_wire(const struct cm_id *id)
{
    const struct cm_address *address = &id->local.address;
    return model_has_wire() && address->family != AF_IB &&
           (cm_is_wildcard(address) || model_ip_equal(address->ip, model_wire_address()));
}

int cm_listen(struct cm_id *id, uint32_t backlog)
{
    struct cm_address any = {.family = AF_INET, .ip = model_ip_any(true)};
    int error = id->state == CM_IDLE ? cm_bind(id, &any, true) : 0;
    if (error)
        return error;
    if (id->state != CM_BOUND)
        return cm_refuse_state(id, "new or only bound");
    if ((error = cm_start_receiving()) || (listens_on_wire(id) && (error = cm_start_wire())) ||
        (error = cm_listen_on_port(id)))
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
    if (id->peer.is_across_wire && id->qp_type != IBV_QPT_RC && id->qp_type != IBV_QPT_UC &&
        !cm_is_datagram(id))
        return cm_refuse(EINVAL, "only RC, UC and UD connect across the wire");
    int error = check_private_data(id, CM_REQUEST, param->private_data_len);
    if (error || (error = cm_start_receiving()) ||
        (id->peer.is_across_wire && (error = cm_open_remote(id))))
        return error;

    adopt_parameters(id, param);
    id->retry_count = MIN(param->retry_count, CM_MAX_RETRY_COUNT);
    id->peer.process = id->peer.is_across_wire ? 0 : cm_find_listener(id);
    cm_enter(id, CM_REQUEST_SENT);
    cm_send(id, CM_REQUEST, 0, param);
    if (!id->peer.process && !id->peer.is_across_wire)
        cm_presume_gone(id, MAD_NO_SUCH_SERVICE);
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
        error = iwarp_connect(cm_port(&id->local), param->qp_num, cm_port(&id->peer), id->peer.qpn,
                              cm_stream_route(&id->local, &id->peer), false, param->initiator_depth,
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
    if (reason && reason != MAD_BY_PROGRAM && reason != REJECT_VENDOR_OPTION)
        return EINVAL;
    int error = check_private_data(id, CM_GONE, size);
    if (error)
        return error;
    memcpy(param.private_data, data, size);
    cm_send(id, CM_GONE, reason ? reason : MAD_BY_PROGRAM, &param);
    cm_enter(id, CM_CLOSED);
    return 0;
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
