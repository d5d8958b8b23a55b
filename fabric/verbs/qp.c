/* Creating, querying and destroying queue pairs. */
#include "control/qp.h"
#include "control/address.h"
#include "control/modify.h"
#include "engine/qp_state.h"
#include "engine/wire.h"
#include "model/explain.h"
#include "model/wire.h"
#include "queues/events.h"
#include "verbs/batch.h"
#include "verbs/entry.h"
#include "verbs/ops.h"

enum {
    KNOWN_ATTRIBUTES = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
                       IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
    OPEN_ATTRIBUTES = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE
};

static const char creating[] = "ibv_create_qp";

static int check_type(struct ibv_context *context, enum ibv_qp_type type)
{
    const struct model_device *device = context_of(context)->device;
    if (type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV)
        return check_feature(creating, context, MODEL_XRC);
    if (type == IBV_QPT_UD && check_feature(creating, context, MODEL_UD))
        return EOPNOTSUPP;
    if (type == IBV_QPT_RC || (!device->is_iwarp && (type == IBV_QPT_UC || type == IBV_QPT_UD)))
        return 0;
    bool exists = type == IBV_QPT_UC || type == IBV_QPT_UD || type == IBV_QPT_RAW_PACKET ||
                  type == IBV_QPT_DRIVER;
    return model_refuse(exists ? EOPNOTSUPP : EINVAL, "%s: %s has no QPs of qp_type %d%s", creating,
                        device->name, type, device->is_iwarp ? "; iWARP has only RC" : "");
}

static int take_flags(struct qp *qp, const struct ibv_qp_init_attr_ex *attr)
{
    const struct model_device *device = context_of(qp->ibv.context)->device;
    uint32_t flags = attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS ? attr->create_flags : 0;
    if (attr->comp_mask & ~KNOWN_ATTRIBUTES)
        return model_refuse(EOPNOTSUPP, "%s: the device has nothing for comp_mask bits %#x",
                            creating, attr->comp_mask & ~KNOWN_ATTRIBUTES);
    qp->blocks_loopback = flags == IBV_QP_CREATE_BLOCK_SELF_MCAST_LB &&
                          attr->qp_type == IBV_QPT_UD &&
                          device->loopback_flag != MODEL_LOOPBACK_REFUSED;
    if (flags && !qp->blocks_loopback)
        return model_refuse(EOPNOTSUPP, "%s: %s refuses create_flags %#x on a %s QP", creating,
                            device->name, flags, type_name(attr->qp_type));
    return 0;
}

static int check_part(struct qp *qp, const char *name, const struct object *object)
{
    if (object && object->context == context_of(qp->ibv.context))
        return 0;
    model_refuse(EINVAL, "%s: %s QPs need %s, made with the same context", creating,
                 type_name(qp->ibv.qp_type), name);
    return EINVAL;
}

#define CHECK_PART(name, part) check_part(qp, name, (part) ? &(part)->object : NULL)

static int take_domain(struct qp *qp, struct ibv_xrcd *xrcd)
{
    qp->xrcd = (struct xrcd *)xrcd;
    return CHECK_PART("xrcd", qp->xrcd);
}

static int take_queues(struct qp *qp, const struct ibv_qp_init_attr_ex *attr)
{
    struct pd *pd = attr->comp_mask & IBV_QP_INIT_ATTR_PD ? (struct pd *)attr->pd : NULL;
    bool receives = attr->qp_type != IBV_QPT_XRC_SEND;
    qp->send_cq = (struct cq *)attr->send_cq;
    qp->recv_cq = receives ? (struct cq *)attr->recv_cq : NULL;
    qp->srq = receives ? (struct srq *)attr->srq : NULL;
    if (CHECK_PART("pd", pd) || CHECK_PART("send_cq", qp->send_cq) ||
        (receives && CHECK_PART("recv_cq", qp->recv_cq)) || (qp->srq && CHECK_PART("srq", qp->srq)))
        return EINVAL;
    if (qp->srq && (qp->srq->record || attr->qp_type == IBV_QPT_UC))
        return model_refuse(EINVAL, "%s: only RC and UD QPs take an SRQ, and not an XRC one",
                            creating);
    if (object_is_inherited(&qp->send_cq->object) ||
        (qp->recv_cq && object_is_inherited(&qp->recv_cq->object)) ||
        (qp->srq && object_is_inherited(&qp->srq->object)))
        return refuse_inherited(creating);
    qp->scope.pd = pd->id;
    qp->ibv.send_cq = attr->send_cq;
    qp->ibv.recv_cq = attr->recv_cq;
    qp->ibv.srq = attr->srq;
    return 0;
}

/* Give exactly the requested capacities, so that no program relies on a card's rounding up. */
static int take_capacities(struct qp *qp, struct ibv_qp_cap cap)
{
    if (!qp->recv_cq || qp->srq)
        cap.max_recv_wr = cap.max_recv_sge = 0;
    if (check_limit(creating, "cap.max_send_wr", cap.max_send_wr, 0, MAX_WR) ||
        check_limit(creating, "cap.max_recv_wr", cap.max_recv_wr, 0, MAX_WR) ||
        check_limit(creating, "cap.max_send_sge", cap.max_send_sge, 0, MAX_SGE) ||
        check_limit(creating, "cap.max_recv_sge", cap.max_recv_sge, 0, MAX_SGE) ||
        check_limit(creating, "cap.max_inline_data", cap.max_inline_data, 0, MAX_INLINE_BYTES))
        return EINVAL;
    cap.max_send_sge += !cap.max_send_sge;
    cap.max_recv_sge += cap.max_recv_wr && !cap.max_recv_sge;
    /* Every card can inline what its SGEs would take, and stock programs rely on that. */
    if (cap.max_inline_data < cap.max_send_sge * sizeof(struct ibv_sge))
        cap.max_inline_data = cap.max_send_sge * sizeof(struct ibv_sge);
    qp->cap = cap;
    size_t send_bytes = cap.max_send_wr * (PINNED_PER_SEND + cap.max_inline_data);
    return pin_ring(creating, qp->ibv.context, &qp->object,
                    send_bytes + (size_t)cap.max_recv_wr * cap.max_recv_sge * PINNED_PER_SGE);
}

static void count_uses(struct qp *qp, int change)
{
    struct object *parts[] = {
        qp->scope.pd ? &((struct pd *)qp->ibv.pd)->object : NULL,
        qp->send_cq ? &qp->send_cq->object : NULL,
        qp->recv_cq ? &qp->recv_cq->object : NULL,
        qp->srq ? &qp->srq->object : NULL,
        qp->xrcd ? &qp->xrcd->object : NULL,
    };
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i])
            parts[i]->users += change;
}

static struct qp *allocate(struct ibv_context *context, enum ibv_qp_type type, void *qp_context)
{
    struct qp *qp = calloc(1, sizeof(*qp));
    if (qp)
        qp->ibv = (struct ibv_qp){.context = context,
                                  .qp_context = qp_context,
                                  .qp_type = type,
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .cond = PTHREAD_COND_INITIALIZER};
    return qp;
}

static struct ibv_qp *finish(struct qp *qp, int error)
{
    if (qp && error) {
        object_unpin(&qp->object);
        batch_destroy(qp);
    } else if (qp) {
        count_uses(qp, 1);
        object_add(&qp->object, KIND_QP, context_of(qp->ibv.context));
    }
    return verb_leave_with(qp, error);
}

static int create(struct qp *qp, struct ibv_qp_init_attr_ex *attr)
{
    /* Set it even where it is unused: librdmacm reads it back from an XRC receive QP. */
    qp->ibv.pd = attr->pd;
    int error = check_type(qp->ibv.context, attr->qp_type);
    if (error || (error = take_flags(qp, attr)))
        return error;
    if (attr->qp_type == IBV_QPT_XRC_RECV)
        error = take_domain(qp, attr->comp_mask & IBV_QP_INIT_ATTR_XRCD ? attr->xrcd : NULL);
    else if (!(error = take_queues(qp, attr)))
        error = take_capacities(qp, attr->cap);
    if (!error && (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
        error = batch_create(qp, attr->send_ops_flags);
    if (error)
        return error;
    if (model_has_wire() && (error = wire_start()))
        return error;
    qp->signals_all = attr->sq_sig_all;
    if (qp_create(qp))
        return refuse_no_memory(creating);
    attr->cap = qp->cap;
    return 0;
}

struct ibv_qp *op_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    if (ENTER_TO_CREATE(ibv_create_qp, context, KIND_QP))
        return NULL;
    struct qp *qp = allocate(context, attr->qp_type, attr->qp_context);
    return finish(qp, qp ? create(qp, attr) : ENOMEM);
}

MODEL_EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    struct ibv_qp_init_attr_ex ex = {.qp_context = attr->qp_context,
                                     .send_cq = attr->send_cq,
                                     .recv_cq = attr->recv_cq,
                                     .srq = attr->srq,
                                     .cap = attr->cap,
                                     .qp_type = attr->qp_type,
                                     .sq_sig_all = attr->sq_sig_all,
                                     .comp_mask = IBV_QP_INIT_ATTR_PD,
                                     .pd = pd};
    struct ibv_qp *qp = op_create_qp_ex(pd->context, &ex);
    attr->cap = ex.cap;
    return qp;
}

static int open_existing(struct qp *qp, const struct ibv_qp_open_attr *attr)
{
    static const char call[] = "ibv_open_qp";
    if ((attr->comp_mask & ~IBV_QP_OPEN_ATTR_CONTEXT) != OPEN_ATTRIBUTES || !attr->xrcd ||
        attr->qp_type != IBV_QPT_XRC_RECV)
        return model_refuse(EINVAL, "%s: it needs a number, a domain and the type XRC_RECV", call);
    int error = take_domain(qp, attr->xrcd);
    if (error || (error = qp_open(qp, attr->qp_num)) != EINVAL)
        return error;
    return model_refuse(EINVAL,
                        "%s: the domain has no QP %#x; one lasts only while a process holds it",
                        call, attr->qp_num);
}

struct ibv_qp *op_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
    if (ENTER(ibv_open_qp, context))
        return NULL;
    struct qp *qp = allocate(context, IBV_QPT_XRC_RECV,
                             attr->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT ? attr->qp_context : NULL);
    return finish(qp, qp ? open_existing(qp, attr) : ENOMEM);
}

MODEL_EXPORT int ibv_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
    struct qp *qp = (struct qp *)ibv;
    if (mask & IBV_QP_AV)
        neighbour_await(qp->object.context->device, &attr->ah_attr);
    int error = ENTER_OBJECT(ibv_modify_qp, &qp->object);
    return error ? error : verb_leave(qp_modify(qp, attr, mask));
}

static struct ibv_qp_attr describe(const struct qp *qp)
{
    const struct settings *settings = &qp->settings;
    bool counts_psns = qp_is_reliable(qp) && state_receives(qp_state(qp));
    return (struct ibv_qp_attr){
        .qp_state = qp_state(qp),
        .cur_qp_state = qp_state(qp),
        .path_mtu = qp->ibv.qp_type == IBV_QPT_UD && qp->port ? qp->port->mtu : settings->mtu,
        .qkey = settings->qkey,
        .rq_psn = counts_psns ? qp->record->expected_psn & MASK_24 : settings->rq_psn,
        .sq_psn = qp->psn & MASK_24,
        .dest_qp_num = settings->dest_qpn,
        .qp_access_flags = settings->access,
        .cap = qp->cap,
        .ah_attr = settings->address,
        .pkey_index = settings->pkey_index,
        .max_rd_atomic = settings->max_rd_atomic,
        .max_dest_rd_atomic = settings->max_dest_rd_atomic,
        .min_rnr_timer = settings->min_rnr_timer,
        .port_num = settings->port,
        .timeout = settings->timeout,
        .retry_cnt = settings->retry_cnt,
        .rnr_retry = settings->rnr_retry,
    };
}

MODEL_EXPORT int ibv_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
                              struct ibv_qp_init_attr *init)
{
    struct qp *qp = (struct qp *)ibv;
    int error = ENTER_OBJECT(ibv_query_qp, &qp->object);
    if (error)
        return error;
    qp_lock(qp);
    *attr = describe(qp);
    qp_unlock(qp);
    if (mask & IBV_QP_STATE)
        ibv->state = attr->qp_state;
    *init = (struct ibv_qp_init_attr){ibv->qp_context, ibv->send_cq, ibv->recv_cq,   ibv->srq,
                                      qp->cap,         ibv->qp_type, qp->signals_all};
    return verb_leave(0);
}

/* Only writes are in order: a small SEND reaches its buffer only when the receiver polls. */
MODEL_EXPORT int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode opcode,
                                            uint32_t flags)
{
    bool is_write = opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    return is_write && !flags && !model_is_strict() && qp->qp_type != IBV_QPT_UD &&
           !(context_of(qp->context)->device->without & MODEL_IN_ORDER);
}

MODEL_EXPORT int ibv_destroy_qp(struct ibv_qp *ibv)
{
    static const char call[] = "ibv_destroy_qp";
    struct qp *qp = (struct qp *)ibv;
    int result;
    if (!verb_enter_to_destroy(call, &qp->object, &result))
        return result;
    qp_destroy(qp);
    batch_destroy(qp);
    count_uses(qp, -1);
    uint32_t events = events_withdraw(&qp->object);
    object_remove(&qp->object);
    verb_leave(0);

    await_acknowledgements(call, &ibv->mutex, &ibv->cond, &ibv->events_completed, events);
    free(qp);
    return 0;
}
