#include "engine/segment.h"

static enum packet_service service_of(const struct qp *qp)
{
    switch (qp->ibv.qp_type) {
    case IBV_QPT_RC:
        return SERVICE_RC;
    case IBV_QPT_UC:
        return SERVICE_UC;
    case IBV_QPT_UD:
        return SERVICE_UD;
    default:
        return SERVICE_XRC;
    }
}

struct packet segment_start(const struct qp *qp, enum packet_operation operation, uint32_t psn)
{
    return (struct packet){.service = service_of(qp),
                           .operation = operation,
                           .pkey = qp->port->pkeys[qp->settings.pkey_index],
                           .dest_qpn = qp->settings.dest_qpn,
                           .psn = psn & MASK_24};
}

static enum packet_operation operation_of(enum ibv_wr_opcode opcode, bool is_first, bool is_last)
{
    static const uint8_t operations[OPERATION_COUNT][4] = {
        [IBV_WR_SEND] = {OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST, OP_SEND_ONLY},
        [IBV_WR_SEND_WITH_IMM] = {OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST_IMMEDIATE,
                                  OP_SEND_ONLY_IMMEDIATE},
        [IBV_WR_SEND_WITH_INV] = {OP_SEND_MIDDLE, OP_SEND_FIRST, OP_SEND_LAST_INVALIDATE,
                                  OP_SEND_ONLY_INVALIDATE},
        [IBV_WR_RDMA_WRITE] = {OP_WRITE_MIDDLE, OP_WRITE_FIRST, OP_WRITE_LAST, OP_WRITE_ONLY},
        [IBV_WR_RDMA_WRITE_WITH_IMM] = {OP_WRITE_MIDDLE, OP_WRITE_FIRST, OP_WRITE_LAST_IMMEDIATE,
                                        OP_WRITE_ONLY_IMMEDIATE},
    };
    switch (opcode) {
    case IBV_WR_RDMA_READ:
        return OP_READ_REQUEST;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
        return OP_COMPARE_SWAP;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        return OP_FETCH_ADD;
    default:
        return operations[opcode][is_first + 2 * is_last];
    }
}

static void describe_target(struct packet *packet, const struct request *request, uint32_t offset)
{
    const struct ibv_send_wr *wr = request->wr;
    if (request->qp->ibv.qp_type == IBV_QPT_UD) {
        uint32_t qkey = wr->wr.ud.remote_qkey;
        packet->dest_qpn = wr->wr.ud.remote_qpn & MASK_24;
        packet->qkey = qkey & QKEY_CONTROLLED ? request->qp->settings.qkey : qkey;
        packet->source_qpn = request->qp->ibv.qp_num;
    } else if (request->operation->required_access == IBV_ACCESS_REMOTE_ATOMIC) {
        bool swaps = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
        packet->address = wr->wr.atomic.remote_addr;
        packet->rkey = wr->wr.atomic.rkey;
        packet->swap_or_add = swaps ? wr->wr.atomic.swap : wr->wr.atomic.compare_add;
        packet->compare = swaps ? wr->wr.atomic.compare_add : 0;
    } else if (request->operation->required_access) {
        packet->address = wr->wr.rdma.remote_addr + offset;
        packet->rkey = wr->wr.rdma.rkey;
        packet->length = request->length - offset;
    }
}

struct packet segment_request(const struct request *request, uint32_t psn, uint32_t index)
{
    const struct qp *qp = request->qp;
    const struct ibv_send_wr *wr = request->wr;
    const struct operation *operation = request->operation;
    uint32_t mtu = mtu_bytes(qp->settings.mtu), offset = index * mtu;
    bool is_last = operation->is_rd_atomic || index + 1 == request_packets(request);
    struct packet packet =
        segment_start(qp, operation_of(wr->opcode, !index, is_last), psn + index);
    describe_target(&packet, request, offset);
    packet.srqn = qp_destination(qp, wr);
    packet.is_solicited =
        is_last && operation->takes_receive && (wr->send_flags & IBV_SEND_SOLICITED);
    packet.wants_ack = is_last && qp_is_reliable(qp);
    packet.immediate = operation->slot_flags & SLOT_IMMEDIATE ? wr->imm_data : 0;
    packet.invalidate_rkey = operation->slot_flags & SLOT_INVALIDATED ? wr->invalidate_rkey : 0;
    if (!operation->is_rd_atomic)
        packet.payload_bytes = is_last ? request->length - offset : mtu;
    return packet;
}

enum packet_operation segment_read_response(uint32_t index, uint32_t count)
{
    if (index + 1 == count)
        return index ? OP_READ_RESPONSE_LAST : OP_READ_RESPONSE_ONLY;
    return index ? OP_READ_RESPONSE_MIDDLE : OP_READ_RESPONSE_FIRST;
}

uint8_t segment_syndrome(enum ibv_wc_status status)
{
    if (status == IBV_WC_REM_INV_REQ_ERR)
        return SYNDROME_INVALID_REQUEST;
    return status == IBV_WC_REM_ACCESS_ERR ? SYNDROME_ACCESS_ERROR : SYNDROME_OPERATION_ERROR;
}

enum ibv_wc_status segment_status(uint8_t syndrome)
{
    if (syndrome == SYNDROME_INVALID_REQUEST)
        return IBV_WC_REM_INV_REQ_ERR;
    return syndrome == SYNDROME_ACCESS_ERROR ? IBV_WC_REM_ACCESS_ERR : IBV_WC_REM_OP_ERR;
}
