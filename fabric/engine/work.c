#include "engine/work.h"

#include "engine/remapping.h"
#include "engine/requester.h"
#include "memory/visit.h"
#include "model/explain.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    RELIABLE = 1 << IBV_QPT_RC | 1 << IBV_QPT_XRC_SEND,
    CONNECTED = RELIABLE | 1 << IBV_QPT_UC,
    ANY = CONNECTED | 1 << IBV_QPT_UD
};

const struct operation work_operations[] = {
    [IBV_WR_SEND] = {"SEND", IBV_WC_SEND, ANY, .takes_receive = true},
    [IBV_WR_SEND_WITH_IMM] = {"SEND_WITH_IMM", IBV_WC_SEND, ANY, 0, SLOT_IMMEDIATE,
                              .takes_receive = true},
    [IBV_WR_SEND_WITH_INV] = {"SEND_WITH_INV", IBV_WC_SEND, CONNECTED, 0, SLOT_INVALIDATED,
                              .takes_receive = true},
    [IBV_WR_RDMA_WRITE] = {"RDMA_WRITE", IBV_WC_RDMA_WRITE, CONNECTED,
                           .remote_access = IBV_ACCESS_REMOTE_WRITE},
    [IBV_WR_RDMA_WRITE_WITH_IMM] = {"RDMA_WRITE_WITH_IMM", IBV_WC_RDMA_WRITE, CONNECTED,
                                    IBV_ACCESS_REMOTE_WRITE, SLOT_IMMEDIATE | SLOT_WRITE,
                                    .takes_receive = true},
    [IBV_WR_RDMA_READ] = {"RDMA_READ", IBV_WC_RDMA_READ, RELIABLE, IBV_ACCESS_REMOTE_READ,
                          .fetches = true},
    [IBV_WR_ATOMIC_CMP_AND_SWP] = {"ATOMIC_CMP_AND_SWP", IBV_WC_COMP_SWAP, RELIABLE,
                                   IBV_ACCESS_REMOTE_ATOMIC, .fetches = true},
    [IBV_WR_ATOMIC_FETCH_AND_ADD] = {"ATOMIC_FETCH_AND_ADD", IBV_WC_FETCH_ADD, RELIABLE,
                                     IBV_ACCESS_REMOTE_ATOMIC, .fetches = true},
    [IBV_WR_LOCAL_INV] = {"LOCAL_INV", IBV_WC_LOCAL_INV, CONNECTED, .is_local = true},
    [IBV_WR_BIND_MW] = {"BIND_MW", IBV_WC_BIND_MW, CONNECTED, .is_local = true},
};

enum verdict request_ends(struct request *request, enum verdict verdict, enum ibv_wc_status status,
                          const char *format, ...)
{
    request->status = status;
    if (model_explaining()) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(request->reason, sizeof(request->reason), format, arguments);
        va_end(arguments);
    }
    return verdict;
}

void request_explain(const struct request *request, const char *outcome, ...)
{
    if (!model_explaining())
        return;
    char text[160];
    va_list arguments;
    va_start(arguments, outcome);
    vsnprintf(text, sizeof(text), outcome, arguments);
    va_end(arguments);
    model_explain("QP %#x %s (wr_id %#" PRIx64 ") %s: %s", request->qp->ibv.qp_num,
                  request->operation->name, request->wr->wr_id, text, request->reason);
}

static inline uint64_t total_length(const struct ibv_send_wr *wr)
{
    uint64_t length = 0;
    for (int i = 0; i < wr->num_sge; i++)
        length += wr->sg_list[i].length;
    return length;
}

void work_describe(struct request *request, struct qp *qp, const struct ibv_send_wr *wr)
{
    request->qp = qp;
    request->wr = wr;
    request->operation = &work_operations[wr->opcode];
    request->length = request->operation->is_local ? 0 : smaller(total_length(wr), UINT32_MAX);
    request->status = IBV_WC_SUCCESS;
    request->destination = qp_destination(qp, wr);
    request->response = NULL;
    request->has_ends_placed = request->may_outrun_fault = false;
}

#define REFUSE(error, format, ...) \
    model_refuse(error, "ibv_post_send: QP %#x" format, qp->ibv.qp_num, __VA_ARGS__)

static int check_features(const struct request *request)
{
    const struct qp *qp = request->qp;
    const struct model_device *device = qp->object.context->device;
    const struct operation *operation = request->operation;
    const struct ibv_send_wr *wr = request->wr;
    if (operation->remote_access == IBV_ACCESS_REMOTE_ATOMIC && (device->without & MODEL_ATOMICS))
        return REFUSE(EOPNOTSUPP, ": %s has no atomics", device->name);
    if (device->is_iwarp && (operation->slot_flags & SLOT_IMMEDIATE))
        return REFUSE(EOPNOTSUPP, ": %s: iWARP has no immediate data", operation->name);
    if (device->is_iwarp && operation->fetches && wr->num_sge > 1)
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
    if (UNLIKELY(request->operation->fetches))
        return REFUSE(EINVAL, ": %s cannot be IBV_SEND_INLINE", request->operation->name);
    if (UNLIKELY(request->length > qp->cap.max_inline_data))
        return REFUSE(ENOMEM, ": %u bytes are IBV_SEND_INLINE, but its max_inline_data is %u",
                      request->length, qp->cap.max_inline_data);
    return 0;
}

int work_check(struct request *request, struct qp *qp, const struct ibv_send_wr *wr,
               uint32_t earlier)
{
    if (UNLIKELY(qp_state(qp) < IBV_QPS_RTS))
        return REFUSE(EINVAL, " is in %s; it can send once it is in RTS", state_name(qp_state(qp)));
    if (UNLIKELY((unsigned)wr->opcode >= COUNT_OF(work_operations)))
        return REFUSE(EOPNOTSUPP, ": the device has no opcode %d", wr->opcode);
    const struct operation *operation = &work_operations[wr->opcode];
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
    work_describe(request, qp, wr);
    bool is_plain = wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_RDMA_WRITE;
    int error = is_plain && qp->ibv.qp_type != IBV_QPT_UD ? 0 : check_features(request);
    return error || !(wr->send_flags & IBV_SEND_INLINE) ? error : check_inline(request);
}

static inline unsigned local_access(const struct request *request)
{
    if (!request->operation->fetches)
        return ACCESS_LOCAL;
    /* On iWARP the answer to a read is a write by the peer. */
    bool is_iwarp = request->qp->port->link == MODEL_IWARP;
    return ACCESS_LOCAL | IBV_ACCESS_LOCAL_WRITE | (is_iwarp ? IBV_ACCESS_REMOTE_WRITE : 0);
}

static COLD bool fail_buffer(struct request *request, const struct ibv_sge *buffer)
{
    remapping_name(request, &request->qp->scope, buffer, local_access(request));
    request_ends(request, FAILED, IBV_WC_LOC_PROT_ERR, "its %s",
                 KEY_TEXT(&request->qp->scope, buffer, local_access(request)));
    return false;
}

bool work_gather(struct request *request)
{
    const struct ibv_send_wr *wr = request->wr;
    for (int i = 0; i < wr->num_sge; i++) {
        const struct ibv_sge *buffer = &wr->sg_list[i];
        struct place place = {.address = buffer->addr};
        if (!(wr->send_flags & IBV_SEND_INLINE) && buffer->length &&
            UNLIKELY(!key_find(&request->qp->scope, buffer, local_access(request), &place)))
            return fail_buffer(request, buffer);
        request->pieces[1 + i] = (struct iovec){(void *)place.address, buffer->length};
    }
    return true;
}

bool work_scatter(struct request *request, void *response)
{
    /* The visit keeps the buffers from being deregistered meanwhile. */
    struct visitor *visitor = visitor_get();
    if (visitor)
        visit_begin(visitor, model_self, 0, 0);
    bool found = work_gather(request);
    struct cursor local = request_payload(request);
    if (found)
        cursor_copy(&local, FROM_PEER, response, request->length);
    if (visitor)
        visit_end(visitor);
    return found;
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

struct wqe *work_copy(struct request *request, bool whole)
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
    if (carries_data && (whole || work_gather(request))) {
        struct cursor payload = request_payload(request);
        cursor_copy(&payload, TO_PEER, &wqe->sges[count], request->length);
        wqe->sges[0] = (struct ibv_sge){(uintptr_t)&wqe->sges[count], request->length, 0};
        wqe->wr.send_flags |= IBV_SEND_INLINE;
    } else if (count) {
        memcpy(wqe->sges, wr->sg_list, count * sizeof(struct ibv_sge));
    }
    return wqe;
}
