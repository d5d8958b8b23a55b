#include "engine/responder.h"

#include "engine/deliver.h"
#include "engine/fast_path.h"
#include "engine/pending_sends.h"
#include "memory/copy.h"
#include "memory/key_check.h"

#include <inttypes.h>

enum {
    HALF_OF_PSNS = 1 << 23
};

static COLD enum verdict refuse_size(struct request *request)
{
    const struct qp *qp = request->qp;
    const struct path *path = &qp->path;
    uint32_t wire_bytes = mtu_bytes(min_u64(qp->port->mtu, path->to->mtu));
    uint32_t ours = qp->ibv.qp_type == IBV_QPT_UD ? request->length : mtu_bytes(qp->settings.mtu);
    if (min_u64(ours, request->length) > wire_bytes)
        return request_dropped(request, "its packets of %u bytes exceed a port's active MTU of %u",
                               (unsigned)min_u64(ours, request->length), wire_bytes);
    return REJECT(IBV_WC_REM_INV_REQ_ERR, "the two MTUs differ: path_mtu is %u here, %u at QP %#x",
                  ours, mtu_bytes(path->settings.mtu), status_number(path->status));
}

static COLD enum verdict refuse_psn(struct request *request, uint32_t expected)
{
    uint32_t psn = request->qp->psn & MASK_24;
    request->is_out_of_sequence = true;
    request->expected_psn = expected;
    request_dropped(request,
                    "its PSN is %#x, but QP %#x expects %#x: sq_psn must equal the peer's rq_psn",
                    psn, status_number(request->qp->path.status), expected);
    if (((psn - expected) & MASK_24) < HALF_OF_PSNS || request->operation->is_rd_atomic)
        return DROPPED;
    request_explain(request, "is acknowledged as a duplicate, and not delivered");
    return DONE;
}

static COLD enum verdict refuse_key(struct request *request, const struct ibv_sge *range)
{
    const struct operation *operation = request->operation;
    const struct scope *scope = &request->qp->path.sink.scope;
    bool is_remapped = report_remapping(request, scope, range, operation->required_access);
    request_verdict(request, REJECTED, is_remapped ? IBV_WC_REM_OP_ERR : IBV_WC_REM_ACCESS_ERR,
                    "the %s", KEY_TEXT(scope, range, operation->required_access));
    /* Immediate data is in the last packet, so a longer write fails before it takes a receive. */
    bool fails_receive =
        operation->takes_receive && request_packets(request) == 1 && qp_is_reliable(request->qp);
    return fails_receive ? deliver_refusal(request) : responder_rejects(request);
}

static inline enum verdict find_target(struct request *request, const struct ibv_sge *range,
                                       struct place *target)
{
    const struct path *path = &request->qp->path;
    const struct sink *sink = &path->sink;
    unsigned access = request->operation->required_access;
    if (UNLIKELY(!(path->settings.access & access)))
        return REJECT(IBV_WC_REM_ACCESS_ERR, "the qp_access_flags of QP %#x lack %s",
                      status_number(path->status), access_flag_name(access));
    if (UNLIKELY(request->operation->is_rd_atomic && !path->settings.max_dest_rd_atomic))
        return REJECT(IBV_WC_REM_INV_REQ_ERR,
                      "the max_dest_rd_atomic (responder_resources, under rdma_cm) of QP %#x is 0",
                      status_number(path->status));
    if (!range->length)
        return DONE;
    if (UNLIKELY(rq_may_cover(sink->rq, range)) &&
        !copy_pending_sends(request->accessor, sink, range))
        return request_verdict(request, BUSY, IBV_WC_SUCCESS,
                               "an earlier SEND to those bytes has not been copied yet");
    return LIKELY(key_find(&sink->scope, range, access, target)) ? DONE
                                                                 : refuse_key(request, range);
}

static COLD enum copy_result write_part(struct request *request, struct place target,
                                        uint32_t offset, uint32_t length)
{
    struct cursor local = request_payload(request);
    cursor_skip(&local, offset);
    target.address += offset;
    target.file_offset += offset;
    return length ? copy_bytes(request->accessor, TO_PEER, &target, &local, length) : COPY_DONE;
}

static COLD enum verdict write_middle(struct request *request, const struct place *target)
{
    uint32_t head = write_head_bytes(request->length);
    enum copy_result result =
        write_part(request, *target, head, request->length - head - WRITE_END_BYTES);
    return result == COPY_DONE ? DONE : copy_verdict(request, result);
}

static inline enum verdict read_or_write(struct request *request)
{
    const struct ibv_send_wr *wr = request->wr;
    struct ibv_sge range = {wr->wr.rdma.remote_addr, request->length, wr->wr.rdma.rkey};
    struct place target;
    enum verdict verdict = find_target(request, &range, &target);
    if (UNLIKELY(verdict != DONE))
        return verdict;
    if (request->operation->takes_receive)
        return deliver_write(request, &target);
    if (!request->length || UNLIKELY(request->lacks_buffers))
        return DONE;
    if (UNLIKELY(request->has_ends_placed))
        return write_middle(request, &target);
    struct cursor local = request_payload(request);
    enum copy_result result =
        copy_bytes(request->accessor, request->operation->is_rd_atomic ? FROM_PEER : TO_PEER,
                   &target, &local, request->length);
    return LIKELY(result == COPY_DONE) ? DONE : copy_verdict(request, result);
}

static enum verdict do_atomic(struct request *request)
{
    const struct ibv_send_wr *wr = request->wr;
    struct ibv_sge range = {wr->wr.atomic.remote_addr, sizeof(uint64_t), wr->wr.atomic.rkey};
    if (request_check_atomic(request) != DONE)
        return FAILED;
    if (model_device_at(request->qp->path.to->device)->without & MODEL_ATOMICS)
        return REJECT(IBV_WC_REM_INV_REQ_ERR, "the peer's device has no atomics");
    struct place target = {.address = range.addr};
    enum verdict verdict =
        range.addr % sizeof(uint64_t) ? DONE : find_target(request, &range, &target);
    if (verdict != DONE)
        return verdict;
    if (target.address % sizeof(uint64_t))
        return REJECT(IBV_WC_REM_INV_REQ_ERR, "remote_addr %#" PRIx64 " is not aligned to 8 bytes",
                      range.addr);

    uint64_t old;
    struct atomic_op op = {wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP, wr->wr.atomic.compare_add,
                           wr->wr.atomic.swap};
    enum copy_result result = copy_atomic(request->accessor, &target, &op, &old);
    if (result != COPY_DONE)
        return copy_verdict(request, result);
    struct cursor local = request_payload(request);
    if (!request->lacks_buffers)
        cursor_copy(&local, FROM_PEER, &old, sizeof(old));
    return DONE;
}

static inline enum verdict execute(struct request *request)
{
    unsigned access = request->operation->required_access;
    if (!access)
        return deliver_send(request);
    return access == IBV_ACCESS_REMOTE_ATOMIC ? do_atomic(request) : read_or_write(request);
}

static enum verdict check_qkey(struct request *request)
{
    const struct path *path = &request->qp->path;
    uint32_t qkey = request->wr->wr.ud.remote_qkey;
    if (qkey & QKEY_CONTROLLED)
        qkey = request->qp->settings.qkey;
    if (LIKELY(qkey == path->settings.qkey))
        return DONE;
    shared->ports[path->to->index].bad_qkeys++;
    return request_dropped(request, "its Q_Key is %#x, but QP %#x has %#x", qkey,
                           status_number(path->status), path->settings.qkey);
}

static inline bool is_out_of_sequence(const struct qp *qp)
{
    uint64_t expected = READ_ONCE(qp->path.responder->expected_psn);
    return ((expected ^ qp->psn) & MASK_24) && expected >> 24 == status_generation(qp->path.status);
}

enum verdict respond_to_write_ends(struct request *request)
{
    const struct path *path = &request->qp->path;
    const struct ibv_send_wr *wr = request->wr;
    struct ibv_sge range = {wr->wr.rdma.remote_addr, request->length, wr->wr.rdma.rkey};
    struct place target;
    if (request->length > path->safe_bytes || is_out_of_sequence(request->qp) ||
        !(path->settings.access & IBV_ACCESS_REMOTE_WRITE) ||
        (rq_may_cover(path->sink.rq, &range) &&
         !copy_pending_sends(request->accessor, &path->sink, &range)) ||
        !key_find(&path->sink.scope, &range, IBV_ACCESS_REMOTE_WRITE, &target))
        return BUSY;
    enum copy_result result = write_part(request, target, 0, write_head_bytes(request->length));
    if (result == COPY_DONE)
        result = write_part(request, target, request->length - WRITE_END_BYTES, WRITE_END_BYTES);
    return result == COPY_DONE ? DONE : BUSY;
}

enum verdict respond_check_target(struct request *request, const struct ibv_sge *range)
{
    return find_target(request, range, &(struct place){0});
}

enum verdict respond_to_read_again(struct request *request)
{
    return read_or_write(request);
}

enum verdict respond(struct request *request)
{
    struct qp *qp = request->qp;
    struct path *path = &qp->path;
    if (UNLIKELY(path->first_mark)) {
        record_mark(path->responder, path->first_mark);
        path->first_mark = 0;
    }
    if (UNLIKELY(request->length > path->safe_bytes))
        return refuse_size(request);
    if (qp->ibv.qp_type == IBV_QPT_UD && check_qkey(request) != DONE)
        return DROPPED;

    bool is_reliable = qp_is_reliable(qp);
    if (is_reliable && UNLIKELY(is_out_of_sequence(qp)))
        return refuse_psn(request, READ_ONCE(path->responder->expected_psn) & MASK_24);
    enum verdict verdict = execute(request);
    if (LIKELY(is_reliable && verdict == DONE)) {
        record_expect_psn(path->responder, path->status, qp->psn + request_packets(request));
        fast_path_open(qp);
    }
    return verdict;
}
