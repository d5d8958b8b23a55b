#include "engine/path_lookup.h"

#include "model/joins.h"
#include "shared/counters.h"

#include <stdio.h>

struct address_text {
    char text[64];
};

static struct address_text format_address(const struct model_port *from,
                                          const struct ibv_ah_attr *address)
{
    struct address_text out;
    if (from->link == MODEL_IB)
        snprintf(out.text, sizeof(out.text), "LID %#x", address->dlid);
    else
        snprintf(out.text, sizeof(out.text), "GID %s", GID_TEXT(&address->grh.dgid));
    return out;
}

static enum model_reach follow(const struct model_port *from, const struct settings *settings,
                               const struct ibv_ah_attr *address, struct model_arrival *arrival)
{
    if (from->link != MODEL_IWARP)
        return model_route(from, address, arrival);
    *arrival = (struct model_arrival){.port = model_port_at(settings->iwarp_peer)};
    return model_reach(from, arrival->port);
}

static enum verdict find_port(struct request *request, struct path *path)
{
    struct qp *qp = request->qp;
    const struct ibv_ah_attr *address =
        qp->ibv.qp_type == IBV_QPT_UD ? request->address : &qp->settings.address;
    enum model_reach reach = follow(qp->port, &qp->settings, address, &path->arrival);
    path->to = path->arrival.port;
    if (reach == MODEL_REACHED)
        return DONE;
    return request_dropped(request, "from %s to %s: %s", MODEL_PORT_TEXT(qp->port),
                           path->to ? MODEL_PORT_TEXT(path->to)
                                    : format_address(qp->port, address).text,
                           model_reach_text(reach));
}

static const struct model_port *responder_port(const struct path *path, struct qp_record *record)
{
    return model_device_port(model_device_at(record->device), path->settings.port);
}

static enum verdict find_member_port(struct request *request, struct path *path,
                                     struct qp_record *member)
{
    const struct model_port *from = request->qp->port, *to = responder_port(path, member);
    enum model_reach reach = model_route_to_member(from, request->address, to, &path->arrival);
    path->to = to;
    if (reach != MODEL_REACHED)
        return request_dropped(request, "to %s: %s", MODEL_PORT_TEXT(to), model_reach_text(reach));
    if (to->link == MODEL_IB && !model_group_is_joined(to, &request->address->grh.dgid))
        return request_dropped(request,
                               "QP %#x is attached to the group, but nothing on %s has joined it; "
                               "see rdma_join_multicast",
                               request->dest_qpn, MODEL_PORT_TEXT(to));
    return DONE;
}

static enum verdict check_partition(struct request *request, const struct path *path)
{
    const struct qp *qp = request->qp;
    if (qp->port->link == MODEL_IWARP)
        return DONE;
    uint16_t ours = qp->port->pkeys[qp->settings.pkey_index];
    uint16_t theirs = path->to->pkeys[path->settings.pkey_index];
    if (!((ours ^ theirs) & ~MODEL_FULL_MEMBER) && ((ours | theirs) & MODEL_FULL_MEMBER))
        return DONE;
    shared->ports[path->to->index].bad_pkeys++;
    return request_dropped(request, "its P_Key %#x does not match QP %#x's, %#x", ours,
                           status_number(path->status), theirs);
}

/* With an LMC a port has several LIDs. A connected QP accepts only the one that it sends to. */
static enum verdict check_path_bits(struct request *request, const struct path *path,
                                    const struct model_arrival *back)
{
    uint16_t ours = request->qp->settings.address.dlid, theirs = path->settings.address.dlid;
    if (path->to->link != MODEL_IB ||
        (theirs == path->arrival.source_lid && ours == back->source_lid))
        return DONE;
    return request_dropped(request,
                           "it goes from LID %#x to %#x, but QP %#x answers from LID %#x to %#x; "
                           "match each end's src_path_bits to the other's dlid",
                           path->arrival.source_lid, ours, status_number(path->status),
                           back->source_lid, theirs);
}

/* The responder sends its ACKs to its own address vector, which must lead back to this QP. */
static enum verdict check_return_path(struct request *request, const struct path *path)
{
    const struct qp *qp = request->qp;
    uint32_t number = status_number(path->status);
    if (path->settings.dest_qpn != qp->ibv.qp_num)
        return request_dropped(request, "QP %#x is connected to dest_qp_num %#x, not to this QP",
                               number, path->settings.dest_qpn);
    struct model_arrival back;
    enum model_reach reach = follow(path->to, &path->settings, &path->settings.address, &back);
    if (reach == MODEL_REACHED && back.port == qp->port)
        return check_path_bits(request, path, &back);
    return request_dropped(request, "QP %#x answers to %s: %s", number,
                           format_address(path->to, &path->settings.address).text,
                           reach ? model_reach_text(reach) : "that is another port");
}

static enum verdict check_responder(struct request *request, struct path *path,
                                    struct qp_record *record)
{
    const struct qp *qp = request->qp;
    uint32_t number = status_number(path->status);
    unsigned type = qp->ibv.qp_type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : qp->ibv.qp_type;
    if (record->type != type)
        return request_dropped(request, "QP %#x is %s, not %s", number, type_name(record->type),
                               type_name(type));
    if (!state_receives(status_state(path->status)))
        return request_dropped(request, "QP %#x is in %s, and receives only in RTR or RTS", number,
                               state_name(status_state(path->status)));
    if (!path->to && find_member_port(request, path, record) != DONE)
        return DROPPED;
    if (responder_port(path, record) != path->to)
        return request_dropped(request, "the address leads to %s, but QP %#x is on %s",
                               MODEL_PORT_TEXT(path->to), number,
                               MODEL_PORT_TEXT(responder_port(path, record)));
    if (check_partition(request, path) != DONE)
        return DROPPED;
    return qp_is_reliable(qp) ? check_return_path(request, path) : DONE;
}

static uint32_t find_safe_bytes(const struct qp *qp, const struct path *path)
{
    unsigned ports = min_u64(qp->port->mtu, path->to->mtu);
    if (qp->ibv.qp_type == IBV_QPT_UD)
        return mtu_bytes(ports);
    if (qp->settings.mtu == path->settings.mtu && qp->settings.mtu <= ports)
        return UINT32_MAX;
    return mtu_bytes(min_u64(ports, min_u64(qp->settings.mtu, path->settings.mtu)));
}

static unsigned find_first_mark(const struct qp *qp, const struct path *path)
{
    if (path->settings.iwarp_accepted)
        return MARK_RECEIVED;
    bool in_rtr = status_state(path->status) == IBV_QPS_RTR && qp->ibv.qp_type != IBV_QPT_UD;
    return in_rtr ? MARK_RECEIVED_IN_RTR : 0;
}

static enum verdict find_responder(struct request *request, struct path *path)
{
    struct qp *qp = request->qp;
    bool is_datagram = qp->ibv.qp_type == IBV_QPT_UD;
    uint32_t number = is_datagram ? request->dest_qpn : qp->settings.dest_qpn;
    path->responder = NULL;
    path->changes = model_changes();
    path->to = NULL;
    if (!(is_datagram && request->is_multicast) && find_port(request, path) != DONE)
        return DROPPED;
    struct qp_record *record = record_find(number, &path->status);
    if (!record)
        return request_dropped(
            request,
            "there is no QP %#x: the number is wrong, the QP has been destroyed, "
            "or its process has ended",
            number);
    record_load(record, &path->settings);
    if (record->status != path->status)
        return DONE; /* The settings changed while we read them. The caller tries again. */
    if (check_responder(request, path, record) != DONE)
        return DROPPED;

    path->responder = record;
    path->safe_bytes = find_safe_bytes(qp, path);
    path->first_mark = find_first_mark(qp, path) & ~record->marks;
    counters_set_ports(qp->record,
                       is_datagram && request->is_multicast ? MODEL_NONE : qp->port->index,
                       path->to->index);
    return DONE;
}

static void load_sink(struct sink *sink, struct qp_record *record, uint64_t status)
{
    struct scope scope = {record->owner, status_number(status), record->pd};
    *sink = (struct sink){record, status, scope, arena_at(record->rq), arena_at(record->cq), scope};
    sink->receive_scope.pd = record->receive_pd;
}

static enum verdict find_xrc_sink(struct request *request, struct path *path)
{
    uint64_t status;
    uint32_t number = request->destination;
    struct qp_record *srq = record_find(number, &status);
    if (srq && srq->type == TYPE_XRC_SRQ && srq->xrcd == path->responder->xrcd) {
        load_sink(&path->sink, srq, status);
        return DONE;
    }
    request_verdict(
        request, REJECTED, IBV_WC_REM_INV_REQ_ERR,
        "remote_srqn %#x is no SRQ in the XRC domain of QP %#x, or its process has ended", number,
        status_number(path->status));
    return responder_rejects(request);
}

COLD enum verdict path_lookup(struct request *request)
{
    struct path *path = &request->qp->path;
    bool is_xrc = request->qp->ibv.qp_type == IBV_QPT_XRC_SEND;
    path->fast.opcodes = 0;
    path->claim = (struct claim){0};
    bool same_responder = is_xrc && path_is_current(path, path->destination);
    enum verdict verdict = same_responder ? DONE : find_responder(request, path);
    if (verdict != DONE || !path->responder)
        return verdict;
    if (is_xrc)
        verdict = find_xrc_sink(request, path);
    else
        load_sink(&path->sink, path->responder, path->status);
    path->destination = request->destination;
    if (verdict != DONE)
        path->responder = NULL;
    return verdict;
}

COLD void path_lead_to(struct qp *peer, const struct qp *qp)
{
    struct path *path = &peer->path;
    *path = (struct path){
        .responder = qp->record, .status = qp->status, .to = qp->port, .settings = qp->settings};
    path->safe_bytes = qp->ibv.qp_type == IBV_QPT_UD ? mtu_bytes(qp->port->mtu) : UINT32_MAX;
    path->first_mark = find_first_mark(peer, path) & ~qp->record->marks;
    load_sink(&path->sink, qp->record, qp->status);
}
