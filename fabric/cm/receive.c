#include "cm/receive.h"

#include "cm/address.h"
#include "cm/arrivals.h"
#include "cm/bind.h"
#include "cm/connection.h"
#include "cm/dispatch.h"
#include "cm/events.h"
#include "cm/ids.h"
#include "cm/multicast.h"
#include "cm/ports.h"
#include "cm/query.h"
#include "cm/remote.h"
#include "cm/resolve.h"
#include "cm/streams.h"
#include "control/qp.h"
#include "engine/qp_state.h"
#include "host/routing.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    POSTPONEMENT_MS = 5,
    MAX_POSTPONEMENTS = 40
};

/* Put the peer's parameters in an event. InfiniBand reports the whole field, padded with zeros. */
static void report(struct cm_event *event, const struct cm_id *id, const struct cm_message *message)
{
    const struct rdma_ucm_conn_param *given = &message->param;
    uint8_t size =
        cm_is_iwarp(id) ? given->private_data_len : cm_private_data_room(id, message->type);
    if (cm_is_datagram(id)) {
        memcpy(event->report.param.ud.private_data, given->private_data, size);
        event->report.param.ud.private_data_len = size;
        return;
    }
    struct rdma_ucm_conn_param *conn = &event->report.param.conn;
    *conn = *given;
    conn->private_data_len = size;
    conn->initiator_depth = given->responder_resources;
    conn->responder_resources = given->initiator_depth;
}

static void learn_peer(struct cm_id *id, const struct cm_message *message)
{
    id->peer.process = message->from.process;
    id->peer.token = message->from.token;
    id->peer.communication_id = message->from.communication_id;
    id->peer.transaction = message->from.transaction;
    id->peer.qpn = message->from.qpn;
    id->peer.psn = message->from.psn;
    id->rnr_retry_count = MIN(message->param.rnr_retry_count, CM_MAX_RETRY_COUNT);
    if (cm_is_iwarp(id) && message->type == CM_REPLY)
        return;
    id->initiator_depth = message->param.responder_resources;
    id->responder_resources = message->param.initiator_depth;
}

static uint8_t answering_type(const struct cm_message *request)
{
    return request->qp_type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : request->qp_type;
}

static struct cm_id *find_listener(const struct cm_message *request)
{
    uint8_t qp_type = answering_type(request);
    for (struct cm_id *id = LIST_FIRST(&cm_listeners); id; id = LIST_NEXT(id, in_listeners))
        if (id->port_space == request->port_space && (id->qp_type == qp_type || !id->qp_type) &&
            cm_listener_matches(id, &request->to))
            return id;
    return NULL;
}

static void init_from_request(struct cm_id *id, const struct cm_message *request)
{
    cm_attach(id, cm_port(&request->to));
    id->local.address = request->to.address;
    id->local.gid = request->to.gid;
    id->local.pkey = request->from.pkey;
    id->peer = request->from;
    if (id->peer.is_across_wire) {
        id->local.communication_id = request->to.communication_id;
        id->local.transaction = request->to.transaction;
        id->local.psn = request->to.psn;
    }
    id->local.ifindex = request->to.ifindex;
    id->interface = host_interface_at(request->to.ifindex);
    if (id->interface && id->local.address.scope)
        id->local.address.scope = id->peer.address.scope = id->interface->ifindex;
    id->path = request->path;
    id->has_path = !cm_is_iwarp(id) && !cm_is_datagram(id);
    id->retry_count = MIN(request->param.retry_count, CM_MAX_RETRY_COUNT);
    learn_peer(id, request);
    cm_enter(id, CM_REQUEST_RECEIVED);
}

static void on_request(const struct cm_message *request)
{
    struct cm_id *listener = find_listener(request);
    if (!listener) {
        cm_reply_gone(request, MAD_NO_SUCH_SERVICE);
        return;
    }
    if (!listener->backlog_room) {
        if (!request->from.is_across_wire || cm_may_explain_request())
            model_explain("rdma_cm: the backlog of %s is full, so a request is dropped until it is "
                          "sent again",
                          CM_ADDRESS_TEXT(&listener->local.address));
        if (model_alive(request->from.process))
            cm_post(request, CM_RETRY_MS);
        return;
    }
    struct cm_id *id = cm_id_new(request->port_space, answering_type(request));
    if (!id) {
        cm_reply_gone(request, MAD_BY_PROGRAM);
        return;
    }
    init_from_request(id, request);
    struct cm_event *event = cm_raise(listener, CM_EVENT_CONNECT_REQUEST, 0);
    if (!cm_was_queued(event)) {
        cm_destroy(id);
        return;
    }
    listener->backlog_room--;
    event->request = id;
    event->report.id = id->handle;
    report(event, id, request);
}

static void on_datagram_reply(struct cm_id *id, const struct cm_message *reply)
{
    struct cm_event *event = cm_raise(id, CM_EVENT_ESTABLISHED, 0);
    report(event, id, reply);
    event->report.param.ud.qp_num = id->peer.qpn;
    event->report.param.ud.qkey = cm_qkey(id->port_space);
    cm_address_vector(id, &id->peer.gid, cm_destination_lid(id), &event->report.param.ud.ah_attr);
    cm_enter(id, CM_CLOSED);
}

static void on_iwarp_reply(struct cm_id *id, const struct cm_message *reply)
{
    cm_enter(id, CM_ESTABLISHED);
    int error = iwarp_connect(cm_port(&id->local), id->local.qpn, cm_port(&id->peer), id->peer.qpn,
                              cm_stream_route(&id->local, &id->peer), true,
                              MIN(id->initiator_depth, reply->param.responder_resources),
                              id->responder_resources);
    if (error)
        cm_abandon(id, false);
    report(cm_raise(id, error ? CM_EVENT_CONNECT_ERROR : CM_EVENT_ESTABLISHED, -error), id, reply);
}

static void on_reply(struct cm_id *id, const struct cm_message *reply)
{
    learn_peer(id, reply);
    if (cm_is_datagram(id)) {
        on_datagram_reply(id, reply);
    } else if (cm_is_iwarp(id)) {
        on_iwarp_reply(id, reply);
    } else {
        cm_enter(id, CM_REPLY_RECEIVED);
        report(cm_raise(id, CM_EVENT_CONNECT_RESPONSE, 0), id, reply);
    }
}

static void on_ready(struct cm_id *id, const struct cm_message *message)
{
    (void)message;
    cm_enter(id, CM_ESTABLISHED);
    cm_raise(id, CM_EVENT_ESTABLISHED, 0);
}

static const char *explain_rejection(const struct cm_id *id, int reason)
{
    switch (reason) {
    case MAD_NO_SUCH_SERVICE:
        return "nothing listens there, in this port space and for this type of queue pair";
    case MAD_BAD_GID:
        return "the peer sees other addresses than ours, as it would behind a NAT";
    case MAD_BAD_MTU:
        return "the peer cannot take our MTU";
    case MAD_STALE:
        return "the peer has ended or restarted, or had an old connection to this queue pair";
    default:
        return id->peer_is_gone ? "the peer's process has ended"
                                : "the peer called rdma_reject, gave up or destroyed its id";
    }
}

static void on_unreachable(struct cm_id *id, const struct cm_message *message)
{
    cm_refuse(message->reason, "the network cannot deliver our request to %s",
              CM_ADDRESS_TEXT(&id->peer.address));
    cm_enter(id, CM_CLOSED);
    cm_raise(id, CM_EVENT_UNREACHABLE, -message->reason);
}

static void on_rejection(struct cm_id *id, const struct cm_message *message)
{
    bool no_listener = message->reason == MAD_NO_SUCH_SERVICE;
    model_explain("rdma_cm: the connection with %s is rejected: %s",
                  CM_ADDRESS_TEXT(&id->peer.address), explain_rejection(id, message->reason));
    cm_enter(id, CM_CLOSED);
    if (cm_is_datagram(id))
        report(cm_raise(id, CM_EVENT_UNREACHABLE,
                        no_listener ? MAD_SIDR_NO_SUCH_SERVICE : MAD_SIDR_REJECTED),
               id, message);
    else
        report(cm_raise(id, CM_EVENT_REJECTED, cm_is_iwarp(id) ? -ECONNREFUSED : message->reason),
               id, message);
}

/*
 * On cards, a running program polls the last message long before the disconnection is reported.
 * Here the two ends may share a processor, so delay the event while completions are unpolled.
 */
static bool postpone(const struct cm_id *id, const struct cm_message *message)
{
    if (id->state != CM_ESTABLISHED || message->postponements == MAX_POSTPONEMENTS ||
        !qp_has_unpolled(id->local.qpn))
        return false;
    struct cm_message again = *message;
    again.postponements++;
    again.ignores_faults = true;
    cm_post(&again, POSTPONEMENT_MS);
    return true;
}

static void on_disconnect(struct cm_id *id, const struct cm_message *message)
{
    if (postpone(id, message))
        return;
    if (id->peer_is_gone)
        model_explain("rdma_cm: disconnected from %s, whose process has ended",
                      CM_ADDRESS_TEXT(&id->peer.address));
    if (id->state == CM_DISCONNECT_SENT && message->type == CM_DISCONNECT)
        cm_send(id, CM_GONE, 0, NULL);
    if (cm_is_iwarp(id)) {
        cm_enter(id, CM_CLOSED);
        iwarp_close(cm_port(&id->local), id->local.qpn);
    } else {
        cm_enter(id, id->state == CM_DISCONNECT_SENT ? CM_TIMEWAIT : CM_DISCONNECT_RECEIVED);
    }
    cm_raise(id, CM_EVENT_DISCONNECTED, 0);
}

static void (*const steps[CM_STATE_COUNT][CM_MESSAGE_TYPE_COUNT])(struct cm_id *,
                                                                  const struct cm_message *) = {
    [CM_REQUEST_SENT] =
        {[CM_REPLY] = on_reply, [CM_GONE] = on_rejection, [CM_UNREACHABLE] = on_unreachable},
    [CM_REQUEST_RECEIVED] = {[CM_GONE] = on_rejection},
    [CM_REPLY_SENT] =
        {[CM_READY] = on_ready, [CM_DISCONNECT] = on_disconnect, [CM_GONE] = on_rejection},
    [CM_REPLY_RECEIVED] = {[CM_DISCONNECT] = on_rejection, [CM_GONE] = on_rejection},
    [CM_ESTABLISHED] = {[CM_DISCONNECT] = on_disconnect, [CM_GONE] = on_disconnect},
    [CM_DISCONNECT_SENT] = {[CM_DISCONNECT] = on_disconnect, [CM_GONE] = on_disconnect},
};

static void deliver(const struct cm_message *message)
{
    struct cm_id *id = cm_id_with_token(message->to.token);
    if (message->type == CM_REQUEST)
        on_request(message);
    else if (id && steps[id->state][message->type])
        steps[id->state][message->type](id, message);
    else if (message->type == CM_REPLY ||
             (message->type == CM_DISCONNECT && (!id || id->state >= CM_TIMEWAIT)))
        cm_reply_gone(message, MAD_TIMED_OUT);
}

static void receive(const struct cm_message *message)
{
    if (message->type == CM_MAD)
        cm_receive_mad(message, deliver);
    else
        deliver(message);
}

static void on_deadline(struct cm_id *id)
{
    if (id->state == CM_TIMEWAIT) {
        cm_enter(id, CM_CLOSED);
        cm_raise(id, CM_EVENT_TIMEWAIT_EXIT, 0);
        return;
    }
    model_explain("rdma_cm: no answer from %s in %d s", CM_ADDRESS_TEXT(&id->peer.address),
                  CM_TIMEOUT_MS / 1000);
    bool disconnecting = id->state == CM_DISCONNECT_SENT;
    cm_enter(id, disconnecting ? CM_TIMEWAIT : CM_CLOSED);
    cm_raise(id, disconnecting ? CM_EVENT_DISCONNECTED : CM_EVENT_UNREACHABLE, -ETIMEDOUT);
}

/* Returns whether the id still needs watching. */
static bool watch_peer(struct cm_id *id, uint64_t now_ms)
{
    if (cm_has_open_query(id))
        cm_continue_query(id);
    else if (id->deadline_ms && now_ms >= id->deadline_ms)
        on_deadline(id);
    if (cm_has_open_query(id))
        cm_tick_by(id->deadline_ms);
    if (id->peer.is_across_wire && id->state == CM_ESTABLISHED)
        cm_probe_remote(id, now_ms);
    if (id->peer.is_across_wire)
        return id->state == CM_ESTABLISHED || id->deadline_ms;
    bool waits = steps[id->state][CM_GONE] && !id->peer_is_gone && id->peer.process != model_self;
    if (waits && !model_alive(id->peer.process))
        cm_presume_gone(id, MAD_BY_PROGRAM);
    return waits || id->deadline_ms;
}

/* iWARP queue pairs that have failed. The device reports them with its own locks held. */
static struct failure {
    struct failure *next;
    uint16_t port_index;
    uint32_t qpn;
} * _Atomic failures;

static void note_failure(const struct model_port *port, uint32_t qpn)
{
    struct failure *failure = malloc(sizeof *failure);
    if (!failure)
        return;
    *failure = (struct failure){atomic_load(&failures), port->index, qpn};
    while (!atomic_compare_exchange_weak(&failures, &failure->next, failure))
        continue;
    cm_tick_now();
}

static void close_failed_stream(const struct failure *failure)
{
    for (uint32_t handle = 0; handle < cm_handle_limit(); handle++) {
        struct cm_id *id = cm_id_at(handle);
        if (id && id->state == CM_ESTABLISHED && id->local.qpn == failure->qpn &&
            id->local.port_index == failure->port_index)
            cm_close_stream(id);
    }
}

static bool tick(void)
{
    uint64_t now_ms = cm_now_ms();
    bool again = false;
    for (struct failure *failure = atomic_exchange(&failures, NULL), *next; failure;
         failure = next) {
        next = failure->next;
        close_failed_stream(failure);
        free(failure);
    }
    for (uint32_t handle = 0; handle < cm_handle_limit(); handle++)
        if (cm_id_at(handle))
            again |= watch_peer(cm_id_at(handle), now_ms);
    return cm_tick_remotes(now_ms) || again;
}

int cm_start_receiving(void)
{
    static const struct cm_message_handlers handlers = {receive, tick};
    int error = cm_start_messages(&handlers);
    if (!error)
        iwarp_on_failure(note_failure);
    return error;
}

static void review_device(struct cm_id *id)
{
    const struct model_port *port = cm_port(&id->local);
    if (!port || id->state == CM_REMOVED)
        return;
    if (id->device_transitions != model_device_transitions(model_device_at(port->device))) {
        cm_abandon(id, true); /* a driver disconnects before its card is removed */
        cm_enter(id, CM_REMOVED);
        cm_raise(id, CM_EVENT_DEVICE_REMOVAL, 0);
    } else if (id->interface && !id->bond_has_moved && host_port_of(id->interface) != port) {
        id->bond_has_moved = true;
        cm_raise(id, CM_EVENT_ADDR_CHANGE, 0);
    }
}

void cm_review(void)
{
    uint64_t now_ms = cm_now_ms();
    cm_lock();
    for (uint32_t handle = 0; handle < cm_handle_limit(); handle++) {
        if (!cm_id_at(handle))
            continue;
        review_device(cm_id_at(handle));
        watch_peer(cm_id_at(handle), now_ms);
    }
    cm_review_groups();
    cm_retry_messages();
    cm_unlock();
}
