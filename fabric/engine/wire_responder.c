#include "engine/wire_responder.h"

#include "engine/path_lookup.h"
#include "engine/responder.h"
#include "engine/segment.h"
#include "memory/key_check.h"
#include "memory/views.h"
#include "model/explain.h"

enum {
    HALF_OF_PSNS = 1 << 23,
    MESSAGE_KINDS = PACKET_SEND | PACKET_WRITE
};

/* A packet, as the request that responder.c takes. */
struct incoming {
    struct qp *qp;
    const struct packet *packet;
    unsigned traits;
    struct ibv_send_wr wr;
    struct ibv_sge payload;
    struct ibv_ah_attr address;
    uint64_t original;
    struct request request;
};

static enum ibv_wr_opcode opcode_of(const struct packet *packet, unsigned traits)
{
    if (traits & PACKET_WRITE)
        return traits & PACKET_HAS_IMMEDIATE ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
    if (traits & PACKET_HAS_INVALIDATE)
        return IBV_WR_SEND_WITH_INV;
    if (traits & PACKET_SEND)
        return traits & PACKET_HAS_IMMEDIATE ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
    if (packet->operation == OP_READ_REQUEST)
        return IBV_WR_RDMA_READ;
    return packet->operation == OP_COMPARE_SWAP ? IBV_WR_ATOMIC_CMP_AND_SWP
                                                : IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static void describe_sender(struct qp *qp, const struct packet *packet)
{
    struct qp *peer = &qp->wire->peer;
    if (peer->path.status != qp->status) {
        peer->ibv.qp_type = qp->ibv.qp_type;
        peer->ibv.qp_num = qp->settings.dest_qpn;
        peer->port = qp->port;
        peer->settings.mtu = qp->settings.mtu;
        path_lead_to(peer, qp);
    }
    peer->psn = packet->psn;
    if (qp->ibv.qp_type == IBV_QPT_UD) {
        peer->ibv.qp_num = packet->source_qpn;
        peer->settings.qkey = packet->qkey;
    }
}

static void describe_request(struct incoming *in)
{
    const struct packet *packet = in->packet;
    struct wire_responder *self = &in->qp->wire->responder;
    struct ibv_send_wr *wr = &in->wr;
    in->payload = (struct ibv_sge){(uintptr_t)packet->payload, packet->payload_bytes, 0};
    *wr = (struct ibv_send_wr){
        .sg_list = &in->payload,
        .num_sge = 1,
        .opcode = opcode_of(packet, in->traits),
        .send_flags = packet->is_solicited ? IBV_SEND_SOLICITED : 0,
        .imm_data = packet->immediate | packet->invalidate_rkey,
    };
    if (in->traits & PACKET_HAS_ATOMIC) {
        bool swaps = packet->operation == OP_COMPARE_SWAP;
        in->payload = (struct ibv_sge){(uintptr_t)&in->original, sizeof(in->original), 0};
        wr->wr.atomic.remote_addr = packet->address;
        wr->wr.atomic.rkey = packet->rkey;
        wr->wr.atomic.compare_add = swaps ? packet->compare : packet->swap_or_add;
        wr->wr.atomic.swap = packet->swap_or_add;
    } else if (in->traits & PACKET_HAS_RETH) {
        wr->wr.rdma.remote_addr = packet->address;
        wr->wr.rdma.rkey = packet->rkey;
    } else if (in->traits & PACKET_WRITE) {
        wr->wr.rdma.remote_addr = self->target.addr + self->inbound.offset;
        wr->wr.rdma.rkey = self->target.lkey;
    } else {
        wr->wr.ud.remote_qkey = packet->qkey;
    }
    if (packet->operation == OP_READ_REQUEST)
        in->payload.length = packet->length;
    request_init(&in->request, &in->qp->wire->peer, wr);
    in->request.inbound = &self->inbound;
    in->request.lacks_buffers = packet->operation == OP_READ_REQUEST;
    in->request.pieces[1] = (struct iovec){(void *)in->payload.addr, in->payload.length};
}

static void describe_datagram(struct incoming *in, const struct udp_route *from)
{
    struct model_gid *source = &in->qp->wire->responder.inbound.source;
    *source = *model_port_gid(in->qp->port, 0);
    in->address = (struct ibv_ah_attr){
        .grh = {.dgid = source->gid,
                .hop_limit = from->hop_limit,
                .traffic_class = from->traffic_class},
        .is_global = true,
    };
    source->gid = model_ip_to_gid(from->address);
    in->request.address = &in->address;
}

/* Whether the packet may follow those before it, and has the right length. */
static enum verdict check_message(struct incoming *in)
{
    struct request *request = &in->request;
    const struct packet *packet = in->packet;
    struct wire_responder *self = &in->qp->wire->responder;
    uint32_t mtu = mtu_bytes(in->qp->settings.mtu), bytes = packet->payload_bytes;
    bool starts = in->traits & PACKET_STARTS, ends = in->traits & PACKET_ENDS;
    if (self->message != (starts ? 0 : in->traits & MESSAGE_KINDS))
        return REJECT(IBV_WC_REM_INV_REQ_ERR, "its opcode cannot follow that of the last packet");
    if (in->qp->ibv.qp_type != IBV_QPT_UD && (ends ? bytes > mtu : bytes != mtu))
        return REJECT(IBV_WC_REM_INV_REQ_ERR,
                      "the two MTUs differ: its packet has %u bytes, and path_mtu is %u here",
                      bytes, mtu);
    if (in->traits & PACKET_HAS_RETH)
        self->target = (struct ibv_sge){packet->address, packet->length, packet->rkey};
    uint32_t total = self->inbound.offset + bytes;
    if (max_u64(total, packet->length) > MAX_MESSAGE_BYTES)
        return REJECT(IBV_WC_REM_INV_REQ_ERR, "it is longer than the port's max_msg_sz of %u",
                      MAX_MESSAGE_BYTES);
    if (!(in->traits & PACKET_WRITE))
        return DONE;
    if (ends ? total != self->target.length : total >= self->target.length)
        return REJECT(IBV_WC_REM_INV_REQ_ERR, "its packets do not add up to its length of %u",
                      self->target.length);
    return starts && !ends ? respond_check_target(request, &self->target) : DONE;
}

/* The access keeps the key valid. If it is revoked, the requester asks for the rest again. */
static void send_read_responses(struct incoming *in)
{
    struct qp *qp = in->qp;
    const struct packet *read = in->packet;
    struct ibv_sge range = {read->address, read->length, read->rkey};
    struct place source = {0};
    if (range.length && !key_find(&qp->scope, &range, IBV_ACCESS_REMOTE_READ, &source))
        return;
    uint32_t mtu = mtu_bytes(qp->settings.mtu), count = request_packets(&in->request);
    for (uint32_t i = 0; i < count && !access_is_revoked(in->request.accessor); i++) {
        struct packet response = wire_acknowledgement(qp, SYNDROME_ACK, read->psn + i);
        response.operation = segment_read_response(i, count);
        response.payload = (const void *)(source.address + (uint64_t)i * mtu);
        response.payload_bytes = min_u64(range.length - i * mtu, mtu);
        udp_add(&qp->wire->batch, &qp->wire->route, &response);
    }
}

static void send_original(struct qp *qp, uint32_t psn, uint64_t original)
{
    struct packet response = wire_acknowledgement(qp, SYNDROME_ACK, psn);
    response.operation = OP_ATOMIC_ACKNOWLEDGE;
    response.original = original;
    udp_add(&qp->wire->batch, &qp->wire->route, &response);
}

static void send_nak(struct qp *qp, uint8_t syndrome)
{
    struct wire_responder *self = &qp->wire->responder;
    struct packet nak = wire_acknowledgement(qp, syndrome, self->expected_psn);
    udp_add(&qp->wire->batch, &qp->wire->route, &nak);
    self->owes_ack = false;
}

/* A card would send this ACK even if the process ended as soon as it saw the message. */
static void set_final_ack(struct request *request)
{
    struct incoming *in = CONTAINER_OF(request, struct incoming, request);
    if (!qp_is_reliable(in->qp))
        return;
    struct packet ack = wire_acknowledgement(in->qp, SYNDROME_ACK, in->packet->psn);
    final_packet_set(&in->qp->wire->responder.final_ack, &in->qp->wire->route, &ack);
}

static void note_done(struct incoming *in)
{
    struct qp *qp = in->qp;
    struct wire_responder *self = &qp->wire->responder;
    bool ends = in->traits & PACKET_ENDS;
    self->expected_psn = in->packet->psn + request_packets(&in->request);
    self->ack_psn = in->traits & MESSAGE_KINDS ? in->packet->psn : self->ack_psn;
    self->msn += ends;
    self->message = ends ? 0 : in->traits & MESSAGE_KINDS;
    self->inbound.offset = ends ? 0 : self->inbound.offset + in->packet->payload_bytes;
    self->gap.is_open = false;
    if (!qp_is_reliable(qp))
        return;
    self->owes_ack =
        !in->request.operation->is_rd_atomic && (self->owes_ack || ends || in->packet->wants_ack);
    if (in->packet->operation == OP_READ_REQUEST) {
        send_read_responses(in);
    } else if (in->traits & PACKET_HAS_ATOMIC) {
        unsigned slot = self->atomic_count++ % WIRE_MAX_RD_ATOMIC;
        self->atomics[slot].psn = in->packet->psn;
        self->atomics[slot].original = in->original;
        send_original(qp, in->packet->psn, in->original);
    } else if (ends && !in->request.operation->takes_receive) {
        set_final_ack(&in->request);
    }
}

static enum verdict execute(struct incoming *in)
{
    struct request *request = &in->request;
    if (!(request->accessor = wire_access_begin(in->qp)))
        return request_verdict(request, BUSY, IBV_WC_SUCCESS, "the fabric is out of memory");
    enum verdict verdict = check_message(in);
    if (LIKELY(verdict == DONE))
        verdict = respond(request);
    if (LIKELY(verdict == DONE))
        note_done(in);
    wire_access_end(request->accessor);
    return verdict;
}

static void forget_message(struct wire_responder *self)
{
    self->message = 0;
    self->inbound.offset = 0;
}

static COLD void refuse(struct incoming *in, enum verdict verdict, const struct udp_route *from)
{
    struct qp *qp = in->qp;
    struct wire_responder *self = &qp->wire->responder;
    bool is_rnr = verdict == RNR_NAK, is_answered = is_rnr || verdict == REJECTED;
    if (!(is_rnr && self->gap.is_open))
        model_explain("QP %#x %s %s from %s: %s", qp->ibv.qp_num,
                      qp_is_reliable(qp) && is_answered ? "sends a NAK for" : "drops",
                      in->request.operation->name, MODEL_IP_TEXT(from->address),
                      in->request.reason);
    if (!qp_is_reliable(qp)) {
        forget_message(self);
    } else if (is_answered) {
        send_nak(qp, is_rnr ? SYNDROME_RNR | qp->settings.min_rnr_timer
                            : segment_syndrome(in->request.status));
        self->gap = (struct gap){true, self->expected_psn};
    }
}

static void receive_in_sequence(struct incoming *in, const struct udp_route *from)
{
    struct qp *qp = in->qp;
    struct wire_responder *self = &qp->wire->responder;
    self->inbound.is_last = in->traits & PACKET_ENDS;
    self->inbound.on_success = set_final_ack;
    enum verdict verdict = execute(in);
    if (UNLIKELY(verdict == BUSY)) { /* An earlier SEND to those bytes may be in the ring. */
        cq_drain_ring(qp->recv_cq);
        verdict = execute(in);
    }
    if (UNLIKELY(verdict != DONE))
        refuse(in, verdict, from);
}

/* A duplicate may come after the program has closed its memory, so it never causes an error. */
static COLD void receive_duplicate(struct incoming *in, uint32_t behind)
{
    struct qp *qp = in->qp;
    struct wire_responder *self = &qp->wire->responder;
    if (in->traits & MESSAGE_KINDS) {
        self->owes_ack = true; /* The packet that asks for one may never fit in the socket. */
    } else if (in->traits & PACKET_HAS_ATOMIC) {
        for (uint64_t age = 1; age <= min_u64(self->atomic_count, WIRE_MAX_RD_ATOMIC); age++) {
            unsigned slot = (self->atomic_count - age) % WIRE_MAX_RD_ATOMIC;
            if (self->atomics[slot].psn == in->packet->psn) {
                send_original(qp, in->packet->psn, self->atomics[slot].original);
                break;
            }
        }
    } else if (request_packets(&in->request) <= behind && qp->settings.max_dest_rd_atomic &&
               (qp->settings.access & IBV_ACCESS_REMOTE_READ) &&
               (in->request.accessor = wire_access_begin(qp))) {
        send_read_responses(in);
        wire_access_end(in->request.accessor);
    }
}

void wire_responder_receive(struct qp *qp, const struct packet *packet,
                            const struct udp_route *from)
{
    struct wire_responder *self = &qp->wire->responder;
    struct incoming in;
    in.qp = qp;
    in.packet = packet;
    in.traits = packet_traits(packet);
    uint32_t ahead = (packet->psn - self->expected_psn) & MASK_24;
    if (!qp_is_reliable(qp) && (ahead || (in.traits & PACKET_STARTS)))
        forget_message(self);
    describe_sender(qp, packet);
    describe_request(&in);
    if (qp->ibv.qp_type == IBV_QPT_UD)
        describe_datagram(&in, from);

    if (LIKELY(!ahead) || !qp_is_reliable(qp))
        receive_in_sequence(&in, from);
    else if (ahead >= HALF_OF_PSNS)
        receive_duplicate(&in, MASK_24 + 1 - ahead);
    else if (gap_is_new(&self->gap, self->expected_psn + ahead))
        send_nak(qp, SYNDROME_SEQUENCE_ERROR);
}
