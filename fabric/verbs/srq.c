/* Shared receive queues, plain and XRC. */
#include "queues/srq.h"
#include "memory/access_wait.h"
#include "model/explain.h"
#include "model/faults.h"
#include "queues/events.h"
#include "queues/record.h"
#include "verbs/entry.h"
#include "verbs/ops.h"

enum {
    XRC_ATTRIBUTES = IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ
};

static const char creating[] = "ibv_create_srq";

static bool is_xrc(const struct ibv_srq_init_attr_ex *attr)
{
    return (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) && attr->srq_type == IBV_SRQT_XRC;
}

static int check_attr(struct ibv_context *context, const struct ibv_srq_init_attr_ex *attr)
{
    if (attr->comp_mask >= IBV_SRQ_INIT_ATTR_TM ||
        ((attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) && attr->srq_type > IBV_SRQT_XRC))
        return model_refuse(EOPNOTSUPP, "%s: the device has no tag matching", creating);
    if (check_feature(creating, context, MODEL_SRQ) ||
        (is_xrc(attr) && check_feature(creating, context, MODEL_XRC)))
        return EOPNOTSUPP;
    if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !attr->pd || attr->pd->context != context)
        return model_refuse(EINVAL, "%s: it needs a protection domain of this context", creating);
    if (is_xrc(attr) &&
        ((attr->comp_mask & XRC_ATTRIBUTES) != XRC_ATTRIBUTES || !attr->xrcd || !attr->cq ||
         attr->cq->context != context || attr->xrcd->context != context))
        return model_refuse(EINVAL, "%s: for XRC it needs a domain and a CQ of this context",
                            creating);
    if (is_xrc(attr) && object_is_inherited(&((struct cq *)attr->cq)->object))
        return refuse_inherited(creating);
    if (check_limit(creating, "max_wr", attr->attr.max_wr, 1, MAX_WR))
        return EINVAL;
    return check_limit(creating, "max_sge", attr->attr.max_sge, 0, MAX_SGE);
}

static int offer_to_domain(struct srq *srq, const struct ibv_srq_init_attr_ex *attr)
{
    srq->xrcd = (struct xrcd *)attr->xrcd;
    srq->cq = (struct cq *)attr->cq;
    if (cq_add_receives(srq->cq, srq->rq.depth))
        return ENOMEM;
    srq->record = record_create(&(struct identity){
        .type = TYPE_XRC_SRQ,
        .device = context_of(srq->ibv.context)->device->index,
        .rq = arena_offset(srq->rq.shared),
        .cq = arena_offset(srq->cq->shared),
        .pd = srq->rq.scope.pd,
        .receive_pd = srq->rq.scope.pd,
        .xrcd = srq->xrcd->id,
    });
    if (!srq->record) {
        cq_remove_receives(srq->cq, srq->rq.depth);
        return ENOMEM;
    }
    srq->ibv.handle = status_number(srq->record->status);
    srq->xrcd->object.users++;
    srq->cq->object.users++;
    return 0;
}

static void withdraw_from_domain(struct srq *srq)
{
    record_clear(srq->record);
    accessors_await_qp(srq->ibv.handle);
    cq_drain_ring_or_wait(srq->cq);
    cq_purge(srq->cq, 0, &srq->rq);
    record_destroy(srq->record);
    cq_remove_receives(srq->cq, srq->rq.depth);
    srq->xrcd->object.users--;
    srq->cq->object.users--;
}

static int create_queue(struct srq *srq, const struct ibv_srq_init_attr_ex *attr)
{
    if (rq_create(&srq->rq, attr->attr.max_wr, attr->attr.max_sge, ((struct pd *)attr->pd)->id))
        return ENOMEM;
    srq->rq.shared->is_srq = true;
    if (is_xrc(attr) && offer_to_domain(srq, attr)) {
        rq_destroy(&srq->rq);
        return ENOMEM;
    }
    srq->rq.scope.number = srq->ibv.handle;
    return 0;
}

static int create(struct srq *srq, struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
    int error = check_attr(context, attr);
    if (error)
        return error;
    attr->attr.max_sge += !attr->attr.max_sge;
    error = pin_ring(creating, context, &srq->object,
                     (size_t)attr->attr.max_wr * attr->attr.max_sge * PINNED_PER_SGE);
    if (error)
        return error;
    srq->ibv = (struct ibv_srq){.context = context,
                                .srq_context = attr->srq_context,
                                .pd = attr->pd,
                                .handle = shared_serial(),
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .cond = PTHREAD_COND_INITIALIZER};
    if (create_queue(srq, attr)) {
        object_unpin(&srq->object);
        return refuse_no_memory(creating);
    }
    ((struct pd *)attr->pd)->object.users++;
    object_add(&srq->object, KIND_SRQ, context_of(context));
    return 0;
}

struct ibv_srq *op_create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
    if (ENTER_TO_CREATE(ibv_create_srq, context, KIND_SRQ))
        return NULL;
    struct srq *srq = calloc(1, sizeof(*srq));
    return verb_leave_with(srq, srq ? create(srq, context, attr) : ENOMEM);
}

MODEL_EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
    struct ibv_srq_init_attr_ex ex = {.srq_context = attr->srq_context,
                                      .attr = attr->attr,
                                      .comp_mask = IBV_SRQ_INIT_ATTR_PD,
                                      .pd = pd};
    struct ibv_srq *srq = op_create_srq_ex(pd->context, &ex);
    attr->attr = ex.attr;
    return srq;
}

int op_get_srq_num(struct ibv_srq *ibv, uint32_t *number)
{
    if (!((struct srq *)ibv)->record)
        return model_refuse(EOPNOTSUPP, "ibv_get_srq_num: only an XRC SRQ has a number");
    *number = ibv->handle;
    return 0;
}

static int modify(struct srq *srq, const struct ibv_srq_attr *attr, unsigned mask)
{
    static const char call[] = "ibv_modify_srq";
    if (mask & ~IBV_SRQ_LIMIT)
        return model_refuse(EOPNOTSUPP, "%s: the device cannot resize an SRQ", call);
    if (!mask)
        return 0;
    if (check_limit(call, "srq_limit", attr->srq_limit, 0, srq->rq.depth))
        return EINVAL;
    srqs_review_limits(); /* Raise any event from the last arming before arming again. */
    srq->rq.shared->limit = attr->srq_limit;
    return 0;
}

MODEL_EXPORT int ibv_modify_srq(struct ibv_srq *ibv, struct ibv_srq_attr *attr, int mask)
{
    struct srq *srq = (struct srq *)ibv;
    int error = ENTER_OBJECT(ibv_modify_srq, &srq->object);
    return error ? error : verb_leave(modify(srq, attr, mask));
}

MODEL_EXPORT int ibv_query_srq(struct ibv_srq *ibv, struct ibv_srq_attr *attr)
{
    struct srq *srq = (struct srq *)ibv;
    int error = ENTER_OBJECT(ibv_query_srq, &srq->object);
    if (error)
        return error;
    *attr = (struct ibv_srq_attr){srq->rq.depth, srq->rq.shared->max_sge, srq->rq.shared->limit};
    return verb_leave(0);
}

__attribute__((flatten)) int op_post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr,
                                              struct ibv_recv_wr **bad)
{
    struct srq *srq = (struct srq *)ibv;
    int error = UNLIKELY(object_is_inherited(&srq->object))
                    ? refuse_inherited("ibv_post_srq_recv")
                    : model_call_fails(MODEL_CALL_ibv_post_srq_recv);
    if (LIKELY(!error))
        return rq_post(&srq->rq, wr, bad, "ibv_post_srq_recv: SRQ");
    *bad = wr;
    return error;
}

MODEL_EXPORT int ibv_destroy_srq(struct ibv_srq *ibv)
{
    static const char call[] = "ibv_destroy_srq";
    struct srq *srq = (struct srq *)ibv;
    int result;
    if (!verb_enter_to_destroy(call, &srq->object, &result))
        return result;
    if (srq->record)
        withdraw_from_domain(srq);
    rq_destroy(&srq->rq);
    ((struct pd *)ibv->pd)->object.users--;
    uint32_t events = events_withdraw(&srq->object);
    object_remove(&srq->object);
    verb_leave(0);

    await_acknowledgements(call, &ibv->mutex, &ibv->cond, &ibv->events_completed, events);
    free(srq);
    return 0;
}
