#include "engine/captured_iwarp.h"

#include "packet/iwarp.h"

/* Add the FPDUs of a message with @length bytes of payload, which are zeros if @source is NULL. */
static void add_message(struct exchange *exchange, const struct frame_route *route,
                        struct fpdu fpdu, struct cursor *source, uint32_t length)
{
    uint8_t payload[MAX_PAYLOAD_BYTES];
    uint32_t mtu = mtu_bytes(exchange->request->qp->settings.mtu);
    fpdu.payload = payload;
    for (; !fpdu.is_last; fpdu.offset += mtu) {
        fpdu.payload_bytes = min_u64(mtu, length - fpdu.offset);
        fpdu.is_last = fpdu.offset + fpdu.payload_bytes == length;
        exchange_read(source, payload, fpdu.payload_bytes);
        capture_add_fpdu(&exchange->batch, route, &fpdu);
    }
}

static struct tagged_buffer sink_of_read(const struct ibv_send_wr *wr)
{
    return wr->num_sge ? (struct tagged_buffer){wr->sg_list->lkey, wr->sg_list->addr}
                       : (struct tagged_buffer){0};
}

static struct fpdu describe(const struct request *request)
{
    const struct ibv_send_wr *wr = request->wr;
    struct captured_counts *counts = exchange_counts(request->qp);
    if (!request->operation->required_access) {
        bool invalidates = wr->opcode == IBV_WR_SEND_WITH_INV;
        enum rdmap_opcode plain =
            wr->send_flags & IBV_SEND_SOLICITED ? RDMAP_SEND_SOLICITED : RDMAP_SEND;
        return (struct fpdu){.opcode = plain + invalidates,
                             .msn = ++counts->msn,
                             .invalidate_stag = invalidates ? wr->invalidate_rkey : 0};
    }
    struct tagged_buffer remote = {wr->wr.rdma.rkey, wr->wr.rdma.remote_addr};
    if (wr->opcode == IBV_WR_RDMA_WRITE)
        return (struct fpdu){.opcode = RDMAP_WRITE, .sink = remote};
    return (struct fpdu){.opcode = RDMAP_READ_REQUEST,
                         .msn = ++counts->read_msn,
                         .sink = sink_of_read(wr),
                         .source = remote,
                         .read_bytes = request->length};
}

void captured_iwarp_request(struct exchange *exchange)
{
    const struct request *request = exchange->request;
    add_message(exchange, &request->qp->iwarp_route, describe(request),
                &(struct cursor){exchange->buffers, 0},
                request->operation->is_rd_atomic ? 0 : request->length);
    capture_flush(&exchange->batch);
}

static void add_read_response(struct exchange *exchange, const struct frame_route *back)
{
    const struct request *request = exchange->request;
    struct iovec held = {request->response, request->length};
    struct cursor cursor = {request->response ? &held : exchange->buffers, 0};
    add_message(exchange, back,
                (struct fpdu){.opcode = RDMAP_READ_RESPONSE, .sink = sink_of_read(request->wr)},
                request->response || exchange->has_buffers ? &cursor : NULL, request->length);
}

static enum terminate_cause cause_of_refusal(const struct request *request)
{
    if (request->status == IBV_WC_REM_ACCESS_ERR)
        return TERMINATE_PROTECTION;
    if (request->status == IBV_WC_REM_INV_REQ_ERR)
        return request->operation->takes_receive ? TERMINATE_TOO_LONG : TERMINATE_NO_BUFFER;
    return request->qp->path.responder->marks & MARK_FATAL ? TERMINATE_NO_BUFFER
                                                           : TERMINATE_OPERATION;
}

void captured_iwarp_answer(struct exchange *exchange, enum verdict verdict)
{
    const struct request *request = exchange->request;
    const struct frame_route *route = &request->qp->iwarp_route;
    struct frame_route back = frame_route_back(route);
    if (verdict == REJECTED) {
        struct fpdu end = {.opcode = RDMAP_TERMINATE, .msn = 1, .cause = cause_of_refusal(request)};
        add_message(exchange, &back, end, NULL, 0);
    } else if (verdict == DONE && request->operation->is_rd_atomic) {
        add_read_response(exchange, &back);
        capture_add_tcp(&exchange->batch, route, TH_ACK, NULL, 0);
    } else if (verdict == DONE) {
        capture_add_tcp(&exchange->batch, &back, TH_ACK, NULL, 0);
    }
}
