#include "cm/connection.h"

#include "cm/events.h"
#include "cm/ids.h"
#include "cm/multicast.h"
#include "cm/ports.h"
#include "control/qp.h"

enum {
    TIMEWAIT_MS = 500,
    IP_HEADER_BYTES = 36, /* what rdma_cm puts before a request's private data */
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

void cm_enter(struct cm_id *id, enum cm_state state)
{
    static const unsigned timeout_ms[CM_STATE_COUNT] = {
        [CM_REQUEST_SENT] = CM_TIMEOUT_MS,
        [CM_REPLY_SENT] = CM_TIMEOUT_MS,
        [CM_DISCONNECT_SENT] = CM_TIMEOUT_MS,
        [CM_TIMEWAIT] = TIMEWAIT_MS,
    };
    id->state = state;
    id->deadline_ms = timeout_ms[state] ? cm_now_ms() + timeout_ms[state] : 0;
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
    /* The kernel writes its header's version into this byte even when there is no header. */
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

void cm_close_stream(struct cm_id *id)
{
    cm_enter(id, CM_CLOSED);
    iwarp_close(cm_port(&id->local), id->local.qpn);
    cm_send(id, CM_GONE, CM_REJECT_BY_PROGRAM, NULL);
    cm_raise(id, CM_EVENT_DISCONNECTED, 0);
}

/* In CM_REQUEST_SENT there is no peer id to tell yet. A later REPLY is answered with GONE. */
void cm_abandon(struct cm_id *id, bool ignoring_faults)
{
    if (id->state == CM_LISTENING)
        LIST_REMOVE(id, in_listeners);
    if (id->state == CM_ESTABLISHED && cm_is_iwarp(id))
        iwarp_close(cm_port(&id->local), id->local.qpn);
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

void cm_connections_after_fork(void)
{
    for (uint32_t handle = 0; handle < cm_handle_limit(); handle++)
        if (cm_id_at(handle))
            cm_release_tcp_port(cm_id_at(handle));
    LIST_INIT(&cm_listeners);
    cm_groups_after_fork();
    cm_messages_after_fork();
    cm_ids_after_fork();
}
