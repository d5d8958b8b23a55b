#include "engine/wqe.h"

#include "model/explain.h"

#include <errno.h>
#include <stdlib.h>

#define REFUSE(error, format, ...) \
    model_refuse(error, "ibv_post_send: QP %#x" format, qp->ibv.qp_num, __VA_ARGS__)

static int check_features(const struct request *request)
{
    const struct qp *qp = request->qp;
    const struct model_device *device = qp->object.context->device;
    const struct operation *operation = request->operation;
    const struct ibv_send_wr *wr = request->wr;
    if (operation->required_access == IBV_ACCESS_REMOTE_ATOMIC && (device->without & MODEL_ATOMICS))
        return REFUSE(EOPNOTSUPP, ": %s has no atomics", device->name);
    if (device->is_iwarp && (operation->slot_flags & SLOT_IMMEDIATE))
        return REFUSE(EOPNOTSUPP, ": %s: iWARP has no immediate data", operation->name);
    if (device->is_iwarp && operation->is_rd_atomic && wr->num_sge > 1)
        return REFUSE(EINVAL, ": a READ on iWARP takes one SGE, not %d", wr->num_sge);
    if (wr->opcode == IBV_WR_BIND_MW && !wr->bind_mw.mw)
        return REFUSE(EINVAL, ": %s names no window", operation->name);
    if (qp->ibv.qp_type == IBV_QPT_UD && !wr->wr.ud.ah)
        return REFUSE(EINVAL, ": a UD %s needs an address handle in wr.ud.ah", operation->name);
    return 0;
}

static inline int check_inline(const struct request *request)
{
    const struct qp *qp = request->qp;
    if (UNLIKELY(request->operation->is_rd_atomic))
        return REFUSE(EINVAL, ": %s cannot be IBV_SEND_INLINE", request->operation->name);
    if (UNLIKELY(request->length > qp->cap.max_inline_data))
        return REFUSE(ENOMEM, ": %u bytes are IBV_SEND_INLINE, but its max_inline_data is %u",
                      request->length, qp->cap.max_inline_data);
    return 0;
}

int wqe_check(struct request *request, struct qp *qp, const struct ibv_send_wr *wr,
              uint32_t earlier)
{
    if (UNLIKELY(qp_state(qp) < IBV_QPS_RTS))
        return REFUSE(EINVAL, " is in %s; it can send once it is in RTS", state_name(qp_state(qp)));
    if (UNLIKELY((unsigned)wr->opcode >= OPERATION_COUNT))
        return REFUSE(EOPNOTSUPP, ": the device has no opcode %d", wr->opcode);
    const struct operation *operation = &operations_by_opcode[wr->opcode];
    if (UNLIKELY(!(operation->qp_types & 1U << qp->ibv.qp_type)))
        return REFUSE(EINVAL, " is %s, which cannot do %s", type_name(qp->ibv.qp_type),
                      operation->name);
    if (UNLIKELY((unsigned)wr->num_sge > qp->cap.max_send_sge && !operation->is_local))
        return REFUSE(ENOMEM, ": num_sge is %d, but its max_send_sge is %u", wr->num_sge,
                      qp->cap.max_send_sge);
    if (UNLIKELY(qp->posted + earlier - ACQUIRE(qp->released) >= qp->cap.max_send_wr))
        return REFUSE(ENOMEM,
                      ": the send queue is full: its %u places come back only when a completion "
                      "is polled, so some requests must be IBV_SEND_SIGNALED",
                      qp->cap.max_send_wr);
    request_init(request, qp, wr);
    bool is_plain = wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_RDMA_WRITE;
    int error = is_plain && qp->ibv.qp_type != IBV_QPT_UD ? 0 : check_features(request);
    return error || !(wr->send_flags & IBV_SEND_INLINE) ? error : check_inline(request);
}

static void copy_objects(struct wqe *wqe, const struct qp *qp)
{
    struct ibv_send_wr *wr = &wqe->wr;
    if (qp->ibv.qp_type == IBV_QPT_UD) {
        wqe->ah.address = ((struct ah *)wr->wr.ud.ah)->address;
        wqe->ah.id = ((struct ah *)wr->wr.ud.ah)->id;
        wqe->ah.ibv = *wr->wr.ud.ah;
        wr->wr.ud.ah = &wqe->ah.ibv;
    } else if (wr->opcode == IBV_WR_BIND_MW) {
        wqe->mw = *wr->bind_mw.mw;
        wqe->mr = wr->bind_mw.bind_info.mr ? *wr->bind_mw.bind_info.mr : (struct ibv_mr){0};
        wr->bind_mw.mw = &wqe->mw;
        wr->bind_mw.bind_info.mr = &wqe->mr;
    }
}

struct wqe *wqe_copy(struct request *request, bool whole)
{
    const struct ibv_send_wr *wr = request->wr;
    int count = request->operation->is_local ? 0 : wr->num_sge;
    bool carries_data = count && (whole || (wr->send_flags & IBV_SEND_INLINE));
    struct wqe *wqe = malloc(sizeof(*wqe) + count * sizeof(struct ibv_sge) +
                             (carries_data ? request->length : 0));
    if (!wqe)
        return NULL;
    *wqe = (struct wqe){.wr = *wr};
    wqe->wr.sg_list = wqe->sges;
    wqe->wr.num_sge = carries_data ? 1 : count;
    copy_objects(wqe, request->qp);
    if (carries_data && (whole || request_gather(request))) {
        struct cursor payload = request_payload(request);
        cursor_copy(&payload, TO_PEER, &wqe->sges[count], request->length);
        wqe->sges[0] = (struct ibv_sge){(uintptr_t)&wqe->sges[count], request->length, 0};
        wqe->wr.send_flags |= IBV_SEND_INLINE;
    } else if (count) {
        memcpy(wqe->sges, wr->sg_list, count * sizeof(struct ibv_sge));
    }
    return wqe;
}
