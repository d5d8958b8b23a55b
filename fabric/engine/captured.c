#include "engine/captured.h"

#include "engine/segment.h"
#include "engine/wqe.h"
#include "memory/key_check.h"
#include "packet/capture.h"

#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* One request and its answer. */
struct exchange {
    const struct request *request;
    uint32_t psn; /* of its first packet */
    struct capture_batch batch;
    bool has_buffers; /* their keys are valid */
    struct iovec buffers[MAX_SGE];
};

static bool is_datagram(const struct request *request)
{
    return request->qp->ibv.qp_type == IBV_QPT_UD;
}

static const struct ibv_ah_attr *address_of(const struct request *request)
{
    return is_datagram(request) ? request->address : &request->qp->settings.address;
}

static model_id owner_of(uint32_t qpn)
{
    uint64_t status;
    struct qp_record *record = record_find(qpn, &status);
    return record ? record->owner : 0;
}

bool captured_qp(const struct qp *qp)
{
    return qp->port->link != MODEL_IWARP && capture_wants(owner_of(qp->settings.dest_qpn));
}

/* As request_gather(), but it reports nothing. */
static bool find_buffers(const struct request *request, struct iovec *buffers)
{
    const struct ibv_send_wr *wr = request->wr;
    for (int i = 0; i < wr->num_sge; i++) {
        const struct ibv_sge *buffer = &wr->sg_list[i];
        struct place place = {.address = buffer->addr};
        if (!(wr->send_flags & IBV_SEND_INLINE) && buffer->length &&
            !key_find(&request->qp->scope, buffer, ACCESS_LOCAL, &place))
            return false;
        buffers[i] = (struct iovec){(void *)place.address, buffer->length};
    }
    return true;
}

static bool can_send(const struct request *request)
{
    const struct model_port *port = request->qp->port;
    const struct ibv_ah_attr *address = address_of(request);
    if (port->link == MODEL_IWARP)
        return false;
    if (address->is_global && !model_port_gid(port, address->grh.sgid_index))
        return false;
    if (request->operation->required_access == IBV_ACCESS_REMOTE_ATOMIC &&
        request->length != sizeof(uint64_t))
        return false;
    return request->predates_fault || model_reach(port, port) == MODEL_REACHED;
}

/* Returns false if nobody captures the request, or it does not leave its port. */
static bool start(struct exchange *exchange, const struct request *request, uint32_t psn)
{
    uint32_t qpn = is_datagram(request) ? request->dest_qpn : request->qp->settings.dest_qpn;
    model_id peer = owner_of(qpn);
    if (!capture_wants(peer) || !can_send(request))
        return false;
    *exchange = (struct exchange){.request = request, .psn = psn, .batch.peer = peer};
    exchange->has_buffers = find_buffers(request, exchange->buffers);
    return true;
}

/* The kernel does the copy if it may, so that memory which has been unmapped causes no crash. */
static void read_payload(struct cursor *source, uint8_t *payload, size_t size)
{
    int saved = errno;
    for (size_t done = 0; done < size;) {
        struct iovec from = cursor_next(source, size - done), to = {payload + done, from.iov_len};
        if (syscall(SYS_process_vm_readv, gettid(), &to, 1UL, &from, 1UL, 0UL) < 0 &&
            errno != EFAULT)
            memcpy(to.iov_base, from.iov_base, from.iov_len);
        done += from.iov_len;
    }
    errno = saved;
}

/* Add a packet with the next bytes of @source, or with zeros if that is NULL. */
static void add(struct exchange *exchange, const struct frame_route *route, struct packet packet,
                struct cursor *source)
{
    uint8_t payload[MAX_PAYLOAD_BYTES];
    memset(payload, 0, packet.payload_bytes);
    if (source)
        read_payload(source, payload, packet.payload_bytes);
    packet.payload = payload;
    capture_add(&exchange->batch, route, &packet);
}

/* Record the request's packets from @first on. */
static void record_request(struct exchange *exchange, uint32_t first)
{
    const struct request *request = exchange->request;
    struct frame_route route = frame_route(request->qp->port, address_of(request));
    struct cursor source = {exchange->buffers, 0};
    uint32_t count = request->operation->is_rd_atomic ? 1 : request_packets(request);
    uint32_t offset = first * mtu_bytes(request->qp->settings.mtu);
    for (uint32_t skipped = 0; skipped < offset;)
        skipped += cursor_next(&source, offset - skipped).iov_len;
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

/* The count of requests that the responder has completed, which restarts with the connection. */
static uint32_t *message_count(struct qp *qp)
{
    if (qp->captured.generation != status_generation(qp->status)) {
        qp->captured.generation = status_generation(qp->status);
        qp->captured.msn = 0;
    }
    return &qp->captured.msn;
}

static struct packet answer(struct qp *qp, enum packet_operation operation, uint32_t psn,
                            uint8_t syndrome)
{
    struct packet packet = segment_start(qp, operation, psn);
    packet.pkey = qp->path.to->pkeys[qp->path.settings.pkey_index];
    packet.dest_qpn = qp->ibv.qp_num;
    packet.syndrome = syndrome;
    packet.msn = *message_count(qp);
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
        if (source)
            read_payload(source, (uint8_t *)&packet.original, sizeof packet.original);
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

static void add_answer(struct exchange *exchange, enum verdict verdict)
{
    const struct request *request = exchange->request;
    struct qp *qp = request->qp;
    if (verdict == DONE) {
        ++*message_count(qp);
        add_success(exchange, exchange->psn + request_packets(request) - 1, request->response);
    } else if (verdict == RNR_NAK) {
        add_acknowledgement(exchange, exchange->psn + packet_that_takes_receive(request),
                            SYNDROME_RNR | qp->path.settings.min_rnr_timer);
    } else if (verdict == REJECTED) {
        add_acknowledgement(exchange, exchange->psn, segment_syndrome(request->status));
    }
}

static bool has_what_it_sends(const struct exchange *exchange)
{
    return exchange->has_buffers || exchange->request->operation->is_rd_atomic;
}

/* Waiting for a busy peer is the fabric's own affair, so the next attempt is the same packets. */
COLD enum verdict captured_attempt(struct request *request, enum verdict (*send)(struct request *))
{
    struct qp *qp = request->qp;
    struct exchange exchange;
    if (!start(&exchange, request, qp->psn) || !has_what_it_sends(&exchange))
        return send(request);
    if (!qp->sq.retries.is_captured)
        record_request(&exchange, qp->sq.retries.rnr_naks ? packet_that_takes_receive(request) : 0);
    exchange.batch.time_ns = monotonic_ns();
    enum verdict verdict = send(request);
    qp->sq.retries.is_captured = verdict == BUSY;
    add_answer(&exchange, verdict);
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
    if (!start(&exchange, request, psn_of_oldest(qp)))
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
    if (!start(&exchange, request, psn_of_oldest(request->qp)))
        return send(request);
    record_request(&exchange, 0);
    enum verdict verdict = send(request);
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
    if (!has_waited && start(&exchange, request, psn) && exchange.has_buffers)
        record_request(&exchange, 0);
}

COLD void captured_loss(struct request *request, const char *fault)
{
    struct exchange exchange;
    char comment[64];
    if (!model_has_captures() || !start(&exchange, request, request->qp->psn) ||
        !has_what_it_sends(&exchange))
        return;
    snprintf(comment, sizeof comment, "Lost to the %s fault", fault);
    exchange.batch.comment = comment;
    record_request(&exchange, 0);
}
