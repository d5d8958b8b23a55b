#include "engine/wire_qp.h"

#include "engine/deliver.h"
#include "engine/segment.h"
#include "model/wire.h"

#include <stdlib.h>

struct wire_qp *wire_qp_create(struct qp *qp)
{
    struct wire_qp *wire = calloc(1, sizeof(*wire));
    if (wire)
        wire->qp = qp;
    return wire;
}

bool wire_leads_to(const struct ibv_ah_attr *address)
{
    return model_is_across_wire(model_gid_to_ip(&address->grh.dgid));
}

static struct udp_route route_of(const struct ibv_ah_attr *address)
{
    return (struct udp_route){model_gid_to_ip(&address->grh.dgid), address->grh.traffic_class,
                              address->grh.hop_limit};
}

void wire_qp_modified(struct qp *qp, unsigned mask)
{
    struct wire_qp *wire = qp->wire;
    if (mask & IBV_QP_AV) {
        qp->crosses_wire = wire_leads_to(&qp->settings.address);
        wire->route = route_of(&qp->settings.address);
    }
    if (mask & IBV_QP_RQ_PSN) {
        wire->responder.expected_psn = qp->settings.rq_psn;
        wire->responder.ack_psn = qp->settings.rq_psn - 1;
    }
    if (mask & IBV_QP_SQ_PSN)
        wire->requester.oldest_psn = wire->requester.next_psn = wire->requester.new_psn = qp->psn;
}

void wire_qp_stop(struct qp *qp)
{
    struct wire_qp *wire = qp->wire;
    wire_send_ack(qp);
    final_packet_drop(&wire->responder.final_ack);
    deliver_abandon(qp, &wire->responder.inbound);
    wire->requester = (struct wire_requester){0};
    wire->responder = (struct wire_responder){0};
    qp->crosses_wire = false;
}

struct accessor *wire_access_begin(const struct qp *qp)
{
    struct accessor *accessor = accessor_get();
    if (!accessor)
        return NULL;
    access_begin(accessor, model_self, qp->ibv.qp_num, 0);
    checker_acquire(shared);
    checker_ignore(true);
    return accessor;
}

void wire_access_end(struct accessor *accessor)
{
    checker_ignore(false);
    checker_release(shared);
    access_end(accessor);
}

struct cursor wire_payload_from(struct request *request, uint32_t offset)
{
    struct cursor payload = request_payload(request);
    cursor_skip(&payload, offset);
    return payload;
}

void wire_add(struct qp *qp, const struct udp_route *to, const struct packet *packet,
              struct cursor *payload)
{
    uint8_t *place = udp_add(&qp->wire->batch, to, packet);
    if (place)
        cursor_copy(payload, TO_PEER, place, packet->payload_bytes);
    else
        cursor_skip(payload, packet->payload_bytes);
}

enum verdict wire_add_unreliable(struct request *request, const struct ibv_ah_attr *address)
{
    struct qp *qp = request->qp;
    struct accessor *accessor = wire_access_begin(qp);
    if (!accessor)
        return request_verdict(request, BUSY, IBV_WC_SUCCESS, "the fabric is out of memory");
    bool is_gathered = request_gather(request);
    struct udp_route to = route_of(address);
    struct cursor payload = request_payload(request);
    for (uint32_t index = 0; is_gathered && index < request_packets(request); index++) {
        struct packet packet = segment_request(request, qp->psn, index);
        wire_add(qp, &to, &packet, &payload);
    }
    wire_access_end(accessor);
    if (!is_gathered)
        return FAILED;
    qp->psn += request_packets(request);
    return DONE;
}

struct packet wire_acknowledgement(const struct qp *qp, uint8_t syndrome, uint32_t psn)
{
    struct packet packet = segment_start(qp, OP_ACKNOWLEDGE, psn);
    packet.syndrome = syndrome;
    packet.msn = qp->wire->responder.msn;
    return packet;
}

void wire_flush(struct qp *qp)
{
    if (qp->wire->batch.datagram)
        wire_send_ack(qp);
}

void wire_send_ack(struct qp *qp)
{
    struct wire_qp *wire = qp->wire;
    if (wire->responder.owes_ack) {
        struct packet ack = wire_acknowledgement(qp, SYNDROME_ACK, wire->responder.ack_psn);
        udp_add(&wire->batch, &wire->route, &ack);
        wire->responder.owes_ack = false;
    }
    udp_flush(&wire->batch);
}
