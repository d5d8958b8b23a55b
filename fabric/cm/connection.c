#include "cm/connection.h"

#include "cm/encode.h"
#include "cm/events.h"
#include "cm/ids.h"
#include "cm/multicast.h"
#include "cm/ports.h"
#include "cm/remote.h"
#include "control/qp.h"
#include "model/route.h"

enum {
    TIMEWAIT_MS = 500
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
    return rooms[type][cm_is_datagram(id)] - (has_header ? MAD_IP_HEADER_BYTES : 0);
}

static enum cm_message_type answered_in(enum cm_state state)
{
    return state == CM_REQUEST_RECEIVED  ? CM_REQUEST
           : state == CM_REPLY_RECEIVED  ? CM_REPLY
           : state >= CM_DISCONNECT_SENT ? CM_DISCONNECT
                                         : 0;
}

static void compose(const struct cm_id *id, enum cm_message_type type, int reason,
                    struct cm_message *message)
{
    memset(message, 0, sizeof *message);
    message->type = type;
    message->answers = type == CM_GONE ? answered_in(id->state) : 0;
    message->qp_type = id->qp_type;
    message->port_space = id->port_space;
    message->reason = reason;
    message->from = id->local;
    message->to = id->peer;
    message->path = id->path;
}

/*
 * What the peer is told if the id ends in its present state; false for nothing. Within the fabric
 * a requester has no peer id to tell yet, and answers a later REPLY with GONE.
 */
static bool compose_farewell(const struct cm_id *id, struct cm_message *message)
{
    bool is_requesting = id->state == CM_REQUEST_SENT;
    bool is_connected = id->state == CM_ESTABLISHED || id->state == CM_DISCONNECT_SENT;
    if (id->state < CM_REQUEST_SENT || id->state >= CM_TIMEWAIT ||
        (is_requesting && (!id->peer.is_across_wire || cm_is_datagram(id))))
        return false;
    compose(id, is_connected ? CM_DISCONNECT : CM_GONE,
            is_requesting ? MAD_TIMED_OUT : MAD_BY_PROGRAM, message);
    return true;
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
    if (id->peer.is_across_wire) {
        struct cm_message farewell;
        cm_track_remote(id, compose_farewell(id, &farewell) ? &farewell : NULL);
    }
}

static void transmit(const struct cm_message *message)
{
    if (message->to.is_across_wire) {
        cm_send_remote(message);
        return;
    }
    cm_capture(message);
    if (message->to.process)
        cm_post(message, 0);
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
    transmit(&message);
}

void cm_reply_gone(const struct cm_message *message, int reason)
{
    struct cm_message answer;
    memset(&answer, 0, sizeof answer);
    answer.type = CM_GONE;
    answer.answers = message->type;
    answer.qp_type = message->qp_type;
    answer.port_space = message->port_space;
    answer.reason = reason;
    answer.from = message->to;
    answer.to = message->from;
    answer.path = message->path;
    transmit(&answer);
}

/* A capture shows what the peer's kernel would have sent. */
static void capture_presumed(const struct cm_id *id, struct cm_message message)
{
    if (model_reach(cm_port(&id->peer), cm_port(&id->local)) != MODEL_REACHED)
        return;
    message.type = id->state == CM_ESTABLISHED ? CM_DISCONNECT : CM_GONE;
    message.answers = id->state == CM_REQUEST_SENT      ? CM_REQUEST
                      : id->state == CM_DISCONNECT_SENT ? CM_DISCONNECT
                                                        : 0;
    cm_capture(&message);
}

void cm_presume_gone(struct cm_id *id, int reason)
{
    struct cm_message message;
    compose(id, CM_GONE, reason, &message);
    message.from = id->peer;
    message.to = id->local;
    id->peer_is_gone = true;
    capture_presumed(id, message);
    cm_post(&message, 0);
}

void cm_close_stream(struct cm_id *id)
{
    cm_enter(id, CM_CLOSED);
    iwarp_close(cm_port(&id->local), id->local.qpn);
    cm_send(id, CM_GONE, MAD_BY_PROGRAM, NULL);
    cm_raise(id, CM_EVENT_DISCONNECTED, 0);
}

void cm_abandon(struct cm_id *id, bool ignoring_faults)
{
    struct cm_message farewell;
    if (id->state == CM_LISTENING)
        LIST_REMOVE(id, in_listeners);
    if (id->state == CM_ESTABLISHED && cm_is_iwarp(id))
        iwarp_close(cm_port(&id->local), id->local.qpn);
    if (id->state != CM_DISCONNECT_SENT && compose_farewell(id, &farewell)) {
        farewell.ignores_faults = ignoring_faults;
        transmit(&farewell);
    }
    cm_release_port(id);
    cm_enter(id, CM_CLOSED);
}

void cm_destroy(struct cm_id *id)
{
    cm_abandon(id, false);
    struct cm_remote *remote = cm_remote_of(id);
    if (remote)
        cm_retire_remote(remote);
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
    cm_remotes_after_fork();
    cm_messages_after_fork();
    cm_ids_after_fork();
}
