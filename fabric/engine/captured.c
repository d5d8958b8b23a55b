#include "engine/captured.h"

#include "engine/captured_iwarp.h"
#include "engine/segment.h"
#include "engine/wqe.h"

#include <stdio.h>

enum {
    HALF_OF_PSNS = 1 << 23
};

bool captured_qp(const struct qp *qp)
{
    return capture_wants(qp->path.responder->owner);
}

static bool is_iwarp(const struct request *request)
{
    return request->qp->port->link == MODEL_IWARP;
}

/* The same as exchange_start(), for what TCP would hide: losses and their repair. */
static bool start_unless_iwarp(struct exchange *exchange, const struct request *request,
                               uint32_t psn)
{
    return !is_iwarp(request) && exchange_start(exchange, request, psn);
}

/* Add a packet with the next bytes of @source, or with zeros if that is NULL. */
static void add(struct exchange *exchange, const struct frame_route *route, struct packet packet,
                struct cursor *source)
{
    uint8_t payload[MAX_PAYLOAD_BYTES];
    exchange_read(source, payload, packet.payload_bytes);
    packet.payload = payload;
    capture_add(&exchange->batch, route, &packet);
}

/* Record the request's packets from @first on. */
static void record_request(struct exchange *exchange, uint32_t first)
{
    const struct request *request = exchange->request;
    struct frame_route route = frame_route(request->qp->port, exchange_address(request));
    struct cursor source = {exchange->buffers, 0};
    uint32_t count = request->operation->is_rd_atomic ? 1 : request_packets(request);
    cursor_skip(&source, first * mtu_bytes(request->qp->settings.mtu));
    for (uint32_t index = first; index < count; index++)
        add(exchange, &route, segment_request(request, exchange->psn, index),
            exchange->has_buffers ? &source : NULL);
    capture_flush(&exchange->batch);
}

/* A write with immediate data needs a receive only for its last packet. */
static uint32_t packet_that_takes_receive(const struct request *request)
{
    return request->operation->required_access ? request_packets(request) - 1 : 0;
}

static struct packet answer(struct qp *qp, enum packet_operation operation, uint32_t psn,
                            uint8_t syndrome)
{
    struct packet packet = segment_start(qp, operation, psn);
    packet.pkey = qp->path.to->pkeys[qp->path.settings.pkey_index];
    packet.dest_qpn = qp->ibv.qp_num;
    packet.syndrome = syndrome;
    packet.msn = exchange_counts(qp)->msn;
    return packet;
}

static struct frame_route route_of_answer(const struct qp *qp)
{
    return frame_route(qp->path.to, &qp->path.settings.address);
}

static void add_acknowledgement(struct exchange *exchange, uint32_t psn, uint8_t syndrome)
{
    struct qp *qp = exchange->request->qp;
    struct frame_route route = route_of_answer(qp);
    add(exchange, &route, answer(qp, OP_ACKNOWLEDGE, psn, syndrome), NULL);
}

/* The result of a read or atomic is at @response, or else in the request's buffers. */
static void add_response(struct exchange *exchange, void *response)
{
    const struct request *request = exchange->request;
    struct qp *qp = request->qp;
    struct frame_route route = route_of_answer(qp);
    struct iovec held = {response, request->length};
    struct cursor cursor = {response ? &held : exchange->buffers, 0};
    struct cursor *source = response || exchange->has_buffers ? &cursor : NULL;
    if (request->wr->opcode != IBV_WR_RDMA_READ) {
        struct packet packet = answer(qp, OP_ATOMIC_ACKNOWLEDGE, exchange->psn, SYNDROME_ACK);
        exchange_read(source, (uint8_t *)&packet.original, sizeof packet.original);
        add(exchange, &route, packet, NULL);
        return;
    }
    uint32_t count = request_packets(request), mtu = mtu_bytes(qp->settings.mtu);
    for (uint32_t index = 0; index < count; index++) {
        struct packet packet =
            answer(qp, segment_read_response(index, count), exchange->psn + index, SYNDROME_ACK);
        packet.payload_bytes = min_u64(mtu, request->length - index * mtu);
        add(exchange, &route, packet, source);
    }
}

/* This makes the draw that retry.c is about to make, on a copy of the stream. */
static const char *fate_of_ack(const struct qp *qp)
{
    if (model_draw_fault(MODEL_ACK_LOSS, &(uint64_t){qp->random}))
        return "Lost to the ack-loss fault";
    return model_reach(qp->path.to, qp->port) == MODEL_REACHED ? NULL : "Lost, as the path is down";
}

static void add_success(struct exchange *exchange, uint32_t last_psn, void *response)
{
    exchange->batch.comment = fate_of_ack(exchange->request->qp);
    if (exchange->request->operation->is_rd_atomic)
        add_response(exchange, response);
    else
        add_acknowledgement(exchange, last_psn, SYNDROME_ACK);
}

/* A responder NAKs only the first packet that is ahead, until the right one has come. */
static void add_sequence_nak(struct exchange *exchange, uint32_t expected)
{
    struct captured_counts *counts = exchange_counts(exchange->request->qp);
    if (!counts->has_sequence_nak)
        add_acknowledgement(exchange, expected, SYNDROME_SEQUENCE_ERROR);
    counts->has_sequence_nak = true;
}

static void add_answer(struct exchange *exchange, enum verdict verdict)
{
    const struct request *request = exchange->request;
    struct qp *qp = request->qp;
    if (request->is_out_of_sequence) {
        if (((exchange->psn - request->expected_psn) & MASK_24) < HALF_OF_PSNS)
            add_sequence_nak(exchange, request->expected_psn);
        else if (verdict == DONE) /* It is taken for a duplicate. */
            add_success(exchange, request->expected_psn - 1, NULL);
    } else if (verdict == DONE) {
        exchange_counts(qp)->msn++;
        add_success(exchange, exchange->psn + request_packets(request) - 1, request->response);
    } else if (verdict == RNR_NAK) {
        add_acknowledgement(exchange, exchange->psn + packet_that_takes_receive(request),
                            SYNDROME_RNR | qp->path.settings.min_rnr_timer);
    } else if (verdict == REJECTED) {
        uint32_t refused = min_u64(request->refused_at / mtu_bytes(qp->settings.mtu),
                                   request_packets(request) - 1);
        add_acknowledgement(exchange, exchange->psn + refused, segment_syndrome(request->status));
    }
}

/* Run @send. What only a capture needs to know is cleared here, and not for every request. */
static enum verdict send_and_observe(struct request *request,
                                     enum verdict (*send)(struct request *))
{
    request->is_out_of_sequence = false;
    request->refused_at = 0;
    return send(request);
}

/* Waiting for a busy peer is the fabric's own affair, so the next attempt is the same packets. */
COLD enum verdict captured_attempt(struct request *request, enum verdict (*send)(struct request *))
{
    struct retries *retries = &request->qp->sq.retries;
    struct exchange exchange;
    if (!exchange_start(&exchange, request, request->qp->psn) ||
        !exchange_has_what_it_sends(&exchange))
        return send(request);
    if (!retries->is_captured && is_iwarp(request))
        captured_iwarp_request(&exchange);
    else if (!retries->is_captured)
        record_request(&exchange, retries->rnr_naks ? packet_that_takes_receive(request) : 0);
    exchange.batch.time_ns = monotonic_ns();
    enum verdict verdict = send_and_observe(request, send);
    retries->is_captured = verdict == BUSY || (verdict == DROPPED && is_iwarp(request));
    (is_iwarp(request) ? captured_iwarp_answer : add_answer)(&exchange, verdict);
    capture_flush(&exchange.batch);
    return verdict;
}

static uint32_t psn_of_oldest(struct qp *qp)
{
    uint32_t psn = qp->psn;
    for (const struct wqe *wqe = qp->sq.oldest; wqe != qp->sq.next; wqe = wqe->next) {
        struct request request;
        request_init(&request, qp, &wqe->wr);
        psn -= request.operation->is_local ? 0 : request_packets(&request);
    }
    return psn;
}

COLD enum verdict captured_duplicate(struct request *request,
                                     enum verdict (*send)(struct request *))
{
    struct qp *qp = request->qp;
    struct exchange exchange;
    if (!start_unless_iwarp(&exchange, request, psn_of_oldest(qp)))
        return send(request);
    exchange.batch.comment = model_wire_loses_all() ? "Lost to the loss fault" : NULL;
    record_request(&exchange, 0);
    enum verdict verdict = send(request);
    if (verdict == DONE)
        add_success(&exchange, qp->psn - 1, qp->sq.oldest->response);
    capture_flush(&exchange.batch);
    return verdict;
}

COLD enum verdict captured_read_again(struct request *request,
                                      enum verdict (*send)(struct request *))
{
    struct exchange exchange;
    if (!start_unless_iwarp(&exchange, request, psn_of_oldest(request->qp)))
        return send(request);
    record_request(&exchange, 0);
    enum verdict verdict = send_and_observe(request, send);
    if (verdict == DONE)
        add_response(&exchange, request->response);
    else
        add_answer(&exchange, verdict);
    capture_flush(&exchange.batch);
    return verdict;
}

COLD void captured_unreliable(struct request *request, uint32_t psn)
{
    struct exchange exchange;
    bool has_waited = psn == request->qp->psn && request->qp->sq.retries.busy;
    if (!has_waited && exchange_start(&exchange, request, psn) && exchange.has_buffers)
        record_request(&exchange, 0);
}

COLD void captured_loss(struct request *request, const char *fault)
{
    struct exchange exchange;
    char comment[64];
    if (!model_has_captures() || !start_unless_iwarp(&exchange, request, request->qp->psn) ||
        !exchange_has_what_it_sends(&exchange))
        return;
    snprintf(comment, sizeof comment, "Lost to the %s fault", fault);
    exchange.batch.comment = comment;
    record_request(&exchange, 0);
}
