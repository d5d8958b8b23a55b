#include "engine/transmit.h"

#include "engine/captured.h"
#include "engine/path_lookup.h"
#include "engine/responder.h"
#include "engine/wire_qp.h"
#include "engine/wqe.h"
#include "shared/counters.h"

#include <stdlib.h>

enum {
    LOOKUPS = 3, /* if the peer changes more often than this, retry later */
    WAITS_FOR_A_DATAGRAM = 8,
    MOST_DRAWS = 1024 /* for the packets of one message */
};

/* A read or atomic needs its buffers only for the response, so it is sent even if they are bad. */
static inline bool can_leave(struct request *request)
{
    request->status = IBV_WC_SUCCESS;
    request->pieces[1] = (struct iovec){request->response, request->length};
    request->lacks_buffers = !request->response && !request_gather(request);
    return !request->lacks_buffers || request->operation->is_rd_atomic;
}

/* Look up the path if need be, and run @act, the responder's part, inside a remote access. */
static inline enum verdict run_responder(struct request *request,
                                         enum verdict (*act)(struct request *))
{
    struct path *path = &request->qp->path;
    const struct ibv_send_wr *wr = request->wr;
    struct accessor *accessor = request->accessor = accessor_get();
    if (UNLIKELY(!accessor))
        return request_verdict(request, BUSY, IBV_WC_SUCCESS, "the fabric is out of memory");
    unsigned access = request->operation->required_access;
    uint32_t rkey = access == IBV_ACCESS_REMOTE_ATOMIC ? wr->wr.atomic.rkey : wr->wr.rdma.rkey;

    for (int lookups = 0; lookups < LOOKUPS; lookups++) {
        access_begin(accessor, path->sink.scope.owner, path->sink.scope.number, access ? rkey : 0);
        checker_acquire(shared);
        bool is_current = path_is_current(path, request->destination);
        enum verdict verdict = can_leave(request) ? DONE : FAILED;
        if (LIKELY(is_current && verdict == DONE)) {
            verdict = act(request);
            if (UNLIKELY(request->lacks_buffers) && verdict == DONE)
                verdict = FAILED;
        }
        checker_release(shared);
        access_end(accessor);
        if (LIKELY(is_current) || verdict != DONE)
            return verdict;
        verdict = path_lookup(request);
        if (verdict != DONE)
            return verdict;
    }
    return request_verdict(request, BUSY, IBV_WC_SUCCESS, "the destination keeps changing");
}

static inline enum verdict send_to_responder(struct request *request)
{
    return run_responder(request, respond);
}

static bool loses_a_packet(struct request *request)
{
    for (uint32_t draws = min_u64(request_packets(request), MOST_DRAWS); draws; draws--)
        if (model_draw_fault(MODEL_LOSS, &request->qp->random))
            return true;
    return false;
}

/* A request that was in flight when the path failed may still execute, though its ACK is lost. */
static COLD enum verdict send_despite_fault(struct request *request)
{
    struct path *path = &request->qp->path;
    uint32_t changes = path->changes;
    if (!path->responder || model_reach(request->qp->port, path->to) == MODEL_REACHED)
        return send_to_responder(request);
    path->changes = model_changes();
    enum verdict verdict = send_to_responder(request);
    path->changes = changes;
    if (verdict != DONE)
        path->responder = NULL;
    return verdict;
}

static inline enum verdict reach_responder(struct request *request)
{
    return UNLIKELY(request->predates_fault) ? send_despite_fault(request)
                                             : send_to_responder(request);
}

static inline enum verdict cross_wire(struct request *request)
{
    return UNLIKELY(model_has_captures()) ? captured_attempt(request, reach_responder)
                                          : reach_responder(request);
}

static enum verdict lose_every_packet(struct request *request)
{
    captured_loss(request, "loss");
    return request_dropped(request, "the `loss` fault drops every packet");
}

/* A reliable connection recovers from loss and reordering, so model them as one delay. */
static COLD enum verdict cross_faulty_wire(struct request *request)
{
    struct qp *qp = request->qp;
    if (model_wire_loses_all())
        return can_leave(request) ? lose_every_packet(request) : FAILED;
    if (qp->sq.retries.was_delayed)
        return cross_wire(request);
    bool is_lost = loses_a_packet(request);
    if (!is_lost && !model_draw_fault(MODEL_REORDERING, &qp->random))
        return cross_wire(request);
    captured_loss(request, is_lost ? "loss" : "reorder");
    qp->sq.retries.was_delayed = true;
    return BUSY;
}

static enum verdict check_for_wire(struct request *request)
{
    if (request->operation->required_access == IBV_ACCESS_REMOTE_ATOMIC)
        return request_check_atomic(request);
    return request->operation->is_rd_atomic || request_gather(request) ? DONE : FAILED;
}

static inline enum verdict send_reliably(struct request *request)
{
    struct qp *qp = request->qp;
    if (UNLIKELY(qp->settings.iwarp_accepted) && !(qp->record->marks & MARK_RECEIVED))
        return request_verdict(request, AWAITS_PEER, IBV_WC_SUCCESS,
                               "on iWARP the connecting side must send first, and it has not");
    if (UNLIKELY(request->operation->is_rd_atomic && !qp->settings.max_rd_atomic))
        return request_verdict(request, FAILED, IBV_WC_LOC_QP_OP_ERR,
                               "its max_rd_atomic (initiator_depth, under rdma_cm) is 0");
    if (UNLIKELY(qp->crosses_wire)) /* Its packets leave as the window allows. */
        return check_for_wire(request);
    enum verdict verdict =
        UNLIKELY(model_wire_is_faulty()) ? cross_faulty_wire(request) : cross_wire(request);
    if (LIKELY(verdict == DONE)) {
        uint32_t packets = request_packets(request);
        qp->psn += packets;
        counters_add(qp->record, request->operation->is_rd_atomic, packets, request->length);
    }
    return verdict;
}

/* An unreliable sender never learns of a drop. Returns DONE, FAILED, or BUSY if @may_wait. */
static enum verdict send_once(struct request *request, bool may_wait)
{
    enum verdict verdict = send_to_responder(request);
    if (verdict == FAILED || (verdict == BUSY && may_wait))
        return verdict;
    if (verdict != DONE) {
        request_explain(request, "is dropped");
        counters_set_ports(request->qp->record, request->qp->port->index, MODEL_NONE);
        request->qp->path.responder = NULL;
    }
    request->status = IBV_WC_SUCCESS;
    return DONE;
}

static bool receives_from_group(const struct request *request, uint32_t number)
{
    const struct qp *qp = request->qp;
    uint64_t status;
    struct qp_record *record = record_find(number, &status);
    if (!record)
        return false;
    const struct model_device *device = model_device_at(record->device);
    switch (qp->blocks_loopback ? qp->object.context->device->loopback_flag
                                : MODEL_LOOPBACK_IGNORED) {
    case MODEL_LOOPBACK_QP:
        return record != qp->record;
    case MODEL_LOOPBACK_HOST:
        return device->host != qp->port->host;
    default:
        return true;
    }
}

static enum verdict send_to_group(struct request *request)
{
    const struct ibv_ah_attr *address = request->address;
    if (!request_gather(request))
        return FAILED;
    if (address->is_global && !model_port_gid(request->qp->port, address->grh.sgid_index)) {
        request_dropped(request, "%s", model_reach_text(MODEL_NO_SOURCE_GID));
        request_explain(request, "is dropped");
        return DONE;
    }
    bool has_receiver = false;
    struct reference_name name = group_name(request->qp->port, &address->grh.dgid, address->dlid);
    if (address->is_global && request->wr->wr.ud.remote_qpn == MULTICAST_QPN) {
        TABLE_EACH (attachment, attachments, TABLE_ATTACHMENTS) {
            request->dest_qpn = reference_number(attachment, name);
            if (!request->dest_qpn || !receives_from_group(request, request->dest_qpn))
                continue;
            has_receiver = true;
            request->qp->path.responder = NULL;
            send_once(request, false);
            if (request->qp->path.responder)
                counters_add(request->qp->record, false, 1, request->length);
        }
    }
    counters_set_ports(request->qp->record, request->qp->port->index, MODEL_NONE);
    request->qp->path.responder = NULL;
    if (!has_receiver) {
        request_dropped(request,
                        "no QP that may receive it is attached to group %s, LID %#x; the address "
                        "must be global and remote_qpn 0xffffff",
                        GID_TEXT(&address->grh.dgid), address->dlid);
        request_explain(request, "is dropped");
    }
    return DONE;
}

static enum verdict send_packet(struct request *request, uint32_t psn, bool may_wait)
{
    if (UNLIKELY(model_has_captures()))
        captured_unreliable(request, psn);
    enum verdict verdict =
        request->is_multicast ? send_to_group(request) : send_once(request, may_wait);
    if (verdict == DONE)
        counters_add(request->qp->record, false, request_packets(request), request->length);
    return verdict;
}

/* Keep a copy of a gathered request, to send after the next. Returns false if it cannot. */
static bool delay_packet(struct request *request)
{
    struct qp *qp = request->qp;
    if (qp->reordered)
        return false;
    qp->reordered = wqe_copy(request, true);
    if (qp->reordered)
        qp->reordered->psn = qp->psn;
    timer_set(&qp->timer, REORDER_DELAY_MS * MS);
    return qp->reordered;
}

static void address_datagram(struct request *request)
{
    request->is_multicast = false;
    if (request->qp->ibv.qp_type != IBV_QPT_UD)
        return;
    const struct ah *ah = (const struct ah *)request->wr->wr.ud.ah;
    request->address = &ah->address;
    request->dest_qpn = request->wr->wr.ud.remote_qpn & MASK_24;
    request->destination = ah->id << 24 | request->dest_qpn;
    request->is_multicast = address_is_multicast(request->qp->port, &ah->address);
}

void transmit_reordered(struct qp *qp)
{
    struct wqe *reordered = qp->reordered;
    if (!reordered)
        return;
    qp->reordered = NULL;
    struct request request;
    request_init(&request, qp, &reordered->wr);
    address_datagram(&request);
    send_packet(&request, reordered->psn, false);
    free(reordered);
}

static COLD enum verdict send_into_faults(struct request *request)
{
    struct qp *qp = request->qp;
    if (!request_gather(request))
        return FAILED;
    bool is_lost = loses_a_packet(request);
    bool is_late = model_draw_fault(MODEL_REORDERING, &qp->random);
    bool is_repeated = model_draw_fault(MODEL_DUPLICATION, &qp->random);
    /* UC gives up on a message whose packets are not in sequence. */
    if (is_lost || ((is_late || is_repeated) && request_packets(request) > 1)) {
        const char *fault = is_lost ? "loss" : (is_late ? "reorder" : "duplicate");
        captured_loss(request, fault);
        request_dropped(request, "the `%s` fault hit it", fault);
        request_explain(request, "is dropped");
        return DONE;
    }
    if (is_repeated)
        send_packet(request, qp->psn, false);
    if (is_late && delay_packet(request))
        return DONE;
    send_packet(request, qp->psn, false);
    transmit_reordered(qp);
    return DONE;
}

static enum verdict check_datagram(struct request *request)
{
    struct qp *qp = request->qp;
    if (request->length > mtu_bytes(qp->port->mtu))
        return request_verdict(request, FAILED, IBV_WC_LOC_LEN_ERR,
                               "a datagram is one packet, and its %u bytes exceed the MTU of %u",
                               request->length, mtu_bytes(qp->port->mtu));
    if (request->wr->wr.ud.ah->pd != qp->ibv.pd || request->address->port_num != qp->port->number)
        return request_verdict(request, FAILED, IBV_WC_LOC_QP_OP_ERR,
                               "its address handle is for another protection domain or port");
    return DONE;
}

static enum verdict send_unreliably(struct request *request)
{
    struct qp *qp = request->qp;
    address_datagram(request);
    if (qp->ibv.qp_type == IBV_QPT_UD && check_datagram(request) != DONE)
        return FAILED;
    const struct ibv_ah_attr *address =
        qp->ibv.qp_type == IBV_QPT_UD ? request->address : &qp->settings.address;
    if (UNLIKELY(qp->wire) && wire_leads_to(address))
        return wire_add_unreliable(request, address);
    /* A busy receiver must not delay datagrams to others for long. */
    bool may_wait = qp->ibv.qp_type == IBV_QPT_UC || qp->sq.retries.busy < WAITS_FOR_A_DATAGRAM;
    enum verdict verdict = UNLIKELY(model_wire_is_faulty())
                               ? send_into_faults(request)
                               : send_packet(request, qp->psn, may_wait);
    if (verdict == DONE)
        qp->psn += request_packets(request);
    return verdict;
}

enum verdict transmit(struct request *request)
{
    if (UNLIKELY(request->length > MAX_MESSAGE_BYTES))
        return request_verdict(request, FAILED, IBV_WC_LOC_LEN_ERR,
                               "it is longer than the port's max_msg_sz of %u", MAX_MESSAGE_BYTES);
    return LIKELY(qp_is_reliable(request->qp)) ? send_reliably(request) : send_unreliably(request);
}

static enum verdict acknowledge_duplicate(struct request *request)
{
    (void)request;
    return DONE;
}

static enum verdict send_duplicate(struct request *request)
{
    if (model_wire_loses_all())
        return request_dropped(request, "the `loss` fault drops every packet");
    /* The responder ignores a duplicate's payload, so its buffers may be gone. */
    struct ibv_send_wr bare = *request->wr;
    const struct ibv_send_wr *wr = request->wr;
    bare.num_sge = 0;
    request->wr = &bare;
    enum verdict verdict = run_responder(request, acknowledge_duplicate);
    request->wr = wr;
    return verdict;
}

enum verdict transmit_duplicate(struct request *request)
{
    return model_has_captures() ? captured_duplicate(request, send_duplicate)
                                : send_duplicate(request);
}

bool transmit_write_ends(struct request *request)
{
    const struct qp *qp = request->qp;
    bool may_send = !qp->settings.iwarp_accepted || (qp->record->marks & MARK_RECEIVED);
    /* Looking up an XRC SRQ can move the responder to ERR, so leave that to the whole request. */
    bool may_look_up =
        qp->ibv.qp_type == IBV_QPT_RC || path_is_current(&qp->path, request->destination);
    return may_send && may_look_up && !model_wire_loses_all() &&
           request->length <= MAX_MESSAGE_BYTES &&
           run_responder(request, respond_to_write_ends) == DONE;
}

static enum verdict read_again(struct request *request)
{
    return run_responder(request, respond_to_read_again);
}

enum verdict transmit_read_again(struct request *request)
{
    return model_has_captures() ? captured_read_again(request, read_again) : read_again(request);
}

const struct model_port *transmit_destination(struct request *request)
{
    const struct qp *qp = request->qp;
    struct model_arrival arrival;
    address_datagram(request);
    if (request->is_multicast)
        return NULL;
    if (qp->port->link == MODEL_IWARP)
        return model_port_at(qp->settings.iwarp_peer);
    if (qp->path.responder && qp->path.destination == request->destination)
        return qp->path.to;
    model_route(qp->port, qp->ibv.qp_type == IBV_QPT_UD ? request->address : &qp->settings.address,
                &arrival);
    return arrival.port;
}
