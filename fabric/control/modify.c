#include "control/modify.h"

#include "control/address.h"
#include "engine/completer.h"
#include "engine/qp_state.h"
#include "engine/requester.h"
#include "engine/transmit.h"
#include "engine/wire_qp.h"
#include "model/explain.h"

#include <errno.h>
#include <stdio.h>

enum {
    MAX_TIMER = 31,
    MAX_RETRIES = 7,

    PATH = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
    RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    REQUESTER = IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY,
    UD_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
    UD_RTR = IBV_QP_PKEY_INDEX | IBV_QP_QKEY,
    UD_RTS = IBV_QP_CUR_STATE | IBV_QP_QKEY,
    INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
    RTR = IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX,
    UC_RTS = IBV_QP_CUR_STATE | IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE,
    RC_RTS = UC_RTS | IBV_QP_MIN_RNR_TIMER,
    UC_SQD = RTR | IBV_QP_AV | IBV_QP_PATH_MIG_STATE,
    RC_SQD = UC_SQD | IBV_QP_PORT | IBV_QP_TIMEOUT | REQUESTER | RESPONDER,
    NOTIFY = IBV_QP_EN_SQD_ASYNC_NOTIFY
};

/* The columns are UD, UC and RC. XRC uses RC's, without the requester's or responder's bits. */
static const struct transition {
    enum ibv_qp_state from, to;
    unsigned required[3], optional[3];
} transitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, {UD_INIT, INIT, INIT}, {0}},
    {IBV_QPS_INIT, IBV_QPS_INIT, {0}, {UD_INIT, INIT, INIT}},
    {IBV_QPS_INIT, IBV_QPS_RTR, {0, PATH, PATH | RESPONDER}, {UD_RTR, RTR, RTR}},
    {IBV_QPS_RTR,
     IBV_QPS_RTS,
     {IBV_QP_SQ_PSN, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | REQUESTER},
     {UD_RTS, UC_RTS, RC_RTS}},
    {IBV_QPS_RTS, IBV_QPS_RTS, {0}, {UD_RTS, UC_RTS, RC_RTS}},
    {IBV_QPS_RTS, IBV_QPS_SQD, {0}, {NOTIFY, NOTIFY, NOTIFY}},
    {IBV_QPS_SQD, IBV_QPS_RTS, {0}, {UD_RTS, UC_RTS, RC_RTS}},
    {IBV_QPS_SQD, IBV_QPS_SQD, {0}, {UD_RTR, UC_SQD, RC_SQD}},
    {IBV_QPS_SQE, IBV_QPS_RTS, {0}, {UD_RTS, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS, 0}},
};

static const struct transition *find_transition(enum ibv_qp_state from, enum ibv_qp_state to)
{
    static const struct transition plain;
    for (size_t i = 0; i < COUNT_OF(transitions); i++)
        if (transitions[i].from == from && transitions[i].to == to)
            return &transitions[i];
    return to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET) ? &plain : NULL;
}

static int refuse_bits(struct qp *qp, enum ibv_qp_state to, const char *verdict, unsigned bits)
{
    static const char *const names[] = {"STATE",
                                        "CUR_STATE",
                                        "EN_SQD_ASYNC_NOTIFY",
                                        "ACCESS_FLAGS",
                                        "PKEY_INDEX",
                                        "PORT",
                                        "QKEY",
                                        "AV",
                                        "PATH_MTU",
                                        "TIMEOUT",
                                        "RETRY_CNT",
                                        "RNR_RETRY",
                                        "RQ_PSN",
                                        "MAX_QP_RD_ATOMIC",
                                        "ALT_PATH",
                                        "MIN_RNR_TIMER",
                                        "SQ_PSN",
                                        "MAX_DEST_RD_ATOMIC",
                                        "PATH_MIG_STATE",
                                        "CAP",
                                        "DEST_QPN"};
    char list[512] = "";
    int length = 0;
    for (size_t bit = 0; bit < COUNT_OF(names); bit++)
        if (bits & 1U << bit)
            length += snprintf(list + length, sizeof(list) - length, " IBV_QP_%s", names[bit]);
    if (bits >> COUNT_OF(names))
        snprintf(list + length, sizeof(list) - length, " %#x", bits & ~0U << COUNT_OF(names));
    return model_refuse(EINVAL, "ibv_modify_qp: %s QP %#x, %s to %s: attr_mask %s%s",
                        type_name(qp->ibv.qp_type), qp->ibv.qp_num, state_name(qp_state(qp)),
                        state_name(to), verdict, list);
}

static unsigned bits_that_apply(const struct qp *qp)
{
    if (qp->ibv.qp_type == IBV_QPT_XRC_SEND)
        return ~(unsigned)RESPONDER;
    return qp->ibv.qp_type == IBV_QPT_XRC_RECV ? ~(unsigned)REQUESTER : ~0U;
}

static int check_mask(struct qp *qp, enum ibv_qp_state to, unsigned mask)
{
    const struct transition *transition = find_transition(qp_state(qp), to);
    if (!transition)
        return model_refuse(EINVAL,
                            "ibv_modify_qp: QP %#x cannot go from %s to %s; the way is RESET, "
                            "INIT, RTR, RTS, and out of ERR only through RESET",
                            qp->ibv.qp_num, state_name(qp_state(qp)), state_name(to));
    int column = qp_is_reliable(qp) ? 2 : qp->ibv.qp_type == IBV_QPT_UC;
    unsigned required = transition->required[column] & bits_that_apply(qp);
    unsigned extra = mask & ~(required | transition->optional[column] | IBV_QP_STATE);
    if (required & ~mask)
        return refuse_bits(qp, to, "lacks", required & ~mask);
    return extra ? refuse_bits(qp, to, "must not have", extra) : 0;
}

static int check_ranges(struct qp *qp, const struct ibv_qp_attr *attr, unsigned mask)
{
    const struct model_device *device = qp->object.context->device;
    const struct model_port *port =
        model_device_port(device, mask & IBV_QP_PORT ? attr->port_num : qp->settings.port);
    const struct {
        unsigned bit;
        const char *name;
        unsigned value, lowest, highest;
    } ranges[] = {
        {IBV_QP_CUR_STATE, "cur_qp_state", attr->cur_qp_state, qp_state(qp), qp_state(qp)},
        {IBV_QP_PORT, "port_num", attr->port_num, 1, device->ports.count},
        {IBV_QP_PKEY_INDEX, "pkey_index", attr->pkey_index, 0,
         port && port->pkey_count ? port->pkey_count - 1 : 0},
        {IBV_QP_PATH_MTU, "path_mtu (an enum ibv_mtu)", attr->path_mtu, IBV_MTU_256, IBV_MTU_4096},
        {IBV_QP_DEST_QPN, "dest_qp_num", attr->dest_qp_num, 0, MASK_24},
        {IBV_QP_TIMEOUT, "timeout", attr->timeout, 0, MAX_TIMER},
        {IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", attr->min_rnr_timer, 0, MAX_TIMER},
        {IBV_QP_RETRY_CNT, "retry_cnt", attr->retry_cnt, 0, MAX_RETRIES},
        {IBV_QP_RNR_RETRY, "rnr_retry", attr->rnr_retry, 0, MAX_RETRIES},
        {IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", attr->max_rd_atomic, 0, max_rd_atomic()},
        {IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr->max_dest_rd_atomic, 0,
         max_rd_atomic()},
        {IBV_QP_AV, "ah_attr.port_num", attr->ah_attr.port_num, port ? port->number : 0,
         port ? port->number : 0},
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if ((mask & ranges[i].bit) &&
            (ranges[i].value < ranges[i].lowest || ranges[i].value > ranges[i].highest))
            return model_refuse(EINVAL, "ibv_modify_qp: QP %#x: %s is %u, outside %u to %u",
                                qp->ibv.qp_num, ranges[i].name, ranges[i].value, ranges[i].lowest,
                                ranges[i].highest);
    return 0;
}

static int check_values(struct qp *qp, const struct ibv_qp_attr *attr, unsigned mask)
{
    int error = check_ranges(qp, attr, mask);
    if (error)
        return error;
    if ((mask & IBV_QP_ALT_PATH) ||
        ((mask & IBV_QP_PATH_MIG_STATE) && attr->path_mig_state != IBV_MIG_MIGRATED))
        return model_refuse(qp->port && qp->port->link == MODEL_IB ? EOPNOTSUPP : EINVAL,
                            "ibv_modify_qp: QP %#x: the device has no alternate paths",
                            qp->ibv.qp_num);
    if ((mask & IBV_QP_QKEY) && (attr->qkey & QKEY_CONTROLLED))
        return model_refuse(EPERM, "ibv_modify_qp: QP %#x: Q_Key %#x is privileged: bit 31 is set",
                            qp->ibv.qp_num, attr->qkey);
    if ((mask & IBV_QP_AV) && qp_state(qp) == IBV_QPS_SQD &&
        wire_leads_to(&attr->ah_attr) != qp->crosses_wire)
        return model_refuse(EINVAL,
                            "ibv_modify_qp: QP %#x: a connection cannot move between this address "
                            "and one across the wire; go through RESET",
                            qp->ibv.qp_num);
    return mask & IBV_QP_AV ? check_address("ibv_modify_qp", qp->object.context, &attr->ah_attr)
                            : 0;
}

static void apply(struct settings *settings, const struct ibv_qp_attr *attr, unsigned mask)
{
#define TAKE(bit, field, value) (settings->field = mask & (bit) ? (value) : settings->field)
    TAKE(IBV_QP_AV, address, attr->ah_attr);
    TAKE(IBV_QP_QKEY, qkey, attr->qkey);
    TAKE(IBV_QP_SQ_PSN, sq_psn, attr->sq_psn & MASK_24);
    TAKE(IBV_QP_RQ_PSN, rq_psn, attr->rq_psn & MASK_24);
    TAKE(IBV_QP_DEST_QPN, dest_qpn, attr->dest_qp_num);
    TAKE(IBV_QP_PKEY_INDEX, pkey_index, attr->pkey_index);
    TAKE(IBV_QP_PORT, port, attr->port_num);
    TAKE(IBV_QP_ACCESS_FLAGS, access, attr->qp_access_flags);
    TAKE(IBV_QP_PATH_MTU, mtu, attr->path_mtu);
    TAKE(IBV_QP_TIMEOUT, timeout, attr->timeout);
    TAKE(IBV_QP_RETRY_CNT, retry_cnt, attr->retry_cnt);
    TAKE(IBV_QP_RNR_RETRY, rnr_retry, attr->rnr_retry);
    TAKE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, attr->min_rnr_timer);
    TAKE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, attr->max_rd_atomic);
    TAKE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, attr->max_dest_rd_atomic);
#undef TAKE
}

/* Only the connection manager moves an iWARP QP to RTS. A program may set access, or close it. */
static int check_iwarp(struct qp *qp, const struct ibv_qp_attr *attr, unsigned *mask,
                       enum ibv_qp_state *to)
{
    *mask &= IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PORT;
    if (*to == IBV_QPS_SQD || *to == IBV_QPS_SQE || qp_state(qp) == IBV_QPS_ERR)
        *to = *to == IBV_QPS_RESET ? IBV_QPS_RESET : IBV_QPS_ERR;
    else if (*to >= STATE_GONE || (*to == IBV_QPS_RTS && qp_state(qp) != IBV_QPS_RTS))
        return model_refuse(EINVAL, "ibv_modify_qp: QP %#x: on iWARP only rdma_cm connects a QP",
                            qp->ibv.qp_num);
    else if (qp_state(qp) == IBV_QPS_RTS && (*to == IBV_QPS_INIT || *to == IBV_QPS_RTR))
        *to = IBV_QPS_RTS;
    return check_ranges(qp, attr, *mask);
}

static bool commit(struct qp *qp, const struct ibv_qp_attr *attr, unsigned mask,
                   enum ibv_qp_state to)
{
    struct settings settings = qp->settings;
    apply(&settings, attr, mask);
    record_store(qp->record, &settings);
    if (mask & IBV_QP_RQ_PSN)
        record_expect_psn(qp->record, qp->status, settings.rq_psn);
    if (!record_move(qp->record, qp->status, to))
        return false;
    if (to == IBV_QPS_RESET)
        qp->record->marks = 0;
    qp->settings = settings;
    qp->port = model_device_port(qp->object.context->device, settings.port);
    if (mask & IBV_QP_SQ_PSN)
        qp->psn = settings.sq_psn;
    if (qp->wire)
        wire_qp_modified(qp, mask);
    return true;
}

/* Returns EAGAIN if a peer changed the state meanwhile. */
static int try_modify(struct qp *qp, const struct ibv_qp_attr *attr, unsigned mask)
{
    enum ibv_qp_state from = qp_state(qp), to = mask & IBV_QP_STATE ? attr->qp_state : from;
    int error;
    if (qp->object.context->device->is_iwarp)
        error = check_iwarp(qp, attr, &mask, &to);
    else if (!(error = check_mask(qp, to, mask)))
        error = check_values(qp, attr, mask);
    if (error)
        return error;
    transmit_reordered(qp);
    if (!commit(qp, attr, mask, to))
        return EAGAIN;

    qp_catch_up(qp);
    if (mask & IBV_QP_STATE)
        qp->ibv.state = to;
    if (to == IBV_QPS_RTS && from == IBV_QPS_SQD)
        requester_resume(qp);
    if (to == IBV_QPS_SQD && completer_finish_executed(qp))
        qp_catch_up(qp);
    bool wants_event = (mask & NOTIFY) && attr->en_sqd_async_notify;
    if (wants_event && qp->crosses_wire && qp->sq.oldest != qp->sq.next)
        qp->wire->requester.owes_drained_event = true;
    else if (wants_event)
        qp_raise(qp, IBV_EVENT_SQ_DRAINED);
    return 0;
}

int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, unsigned mask)
{
    int error;
    do {
        qp_lock(qp);
        error = try_modify(qp, attr, mask & bits_that_apply(qp));
        qp_unlock(qp);
    } while (error == EAGAIN);
    return error;
}
