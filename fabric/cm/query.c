#include "cm/query.h"

#include "cm/address.h"
#include "cm/bind.h"
#include "cm/ids.h"
#include "model/route.h"

#include <endian.h>
#include <infiniband/sa.h>
#include <sys/param.h>

enum {
    UDP_QKEY = 0x01234567,
    IPOIB_QKEY = 0x0b1b,
    IB_ROUTED_HOP_LIMIT = 255,
    EXACTLY = 2 << 6, /* a path record's selector */
};

uint32_t cm_qkey(uint16_t port_space)
{
    return port_space == RDMA_PS_IPOIB ? IPOIB_QKEY : UDP_QKEY;
}

static bool crosses_ib_router(const struct cm_id *id)
{
    const struct model_port *from = cm_port(&id->local), *to = cm_port(&id->peer);
    return from && to && model_ib_router_joins(from, to);
}

uint8_t cm_path_hop_limit(const struct cm_path *path, const struct model_port *from,
                          const struct model_port *to)
{
    if (path->gid_type == IBV_GID_TYPE_IB)
        return from && to && model_ib_router_joins(from, to) ? IB_ROUTED_HOP_LIMIT : 0;
    return path->gid_type == IBV_GID_TYPE_ROCE_V2 ? CM_ROUTED_HOP_LIMIT : 1;
}

uint8_t cm_hop_limit(const struct cm_id *id)
{
    return cm_path_hop_limit(&id->path, cm_port(&id->local), cm_port(&id->peer));
}

static uint16_t source_lid(const struct cm_id *id)
{
    return cm_port(&id->local) ? cm_port(&id->local)->lid : 0;
}

uint16_t cm_destination_lid(const struct cm_id *id)
{
    const struct model_port *from = cm_port(&id->local), *to = cm_port(&id->peer);
    return from && to ? model_next_lid(from, to) : 0;
}

/* On InfiniBand the rate is the slower port's. Over Ethernet it is the local port's. */
uint8_t cm_path_rate(const struct model_port *from, const struct model_port *to)
{
    if (!from)
        return IBV_RATE_MAX;
    bool peer_is_slower = to && from->link == MODEL_IB && to->speed_mbps < from->speed_mbps;
    return model_port_rate(peer_is_slower ? to : from).static_rate;
}

static uint8_t path_rate(const struct cm_id *id)
{
    return cm_path_rate(cm_port(&id->local), cm_port(&id->peer));
}

static uint16_t write_end(const struct cm_id *id, const struct cm_end *end, bool as_gid, void *out)
{
    struct cm_address address = end->address;
    if (as_gid && address.family != AF_IB)
        address =
            (struct cm_address){AF_IB, model_gid_to_ip(&end->gid), address.port, id->local.pkey, 0};
    return cm_write_address(&address, id->port_space, out);
}

static void query_addresses(const struct cm_id *id, bool as_gid, void *out, size_t size)
{
    struct rdma_ucm_query_addr_resp answer;
    const struct model_port *port = cm_port(&id->local);
    memset(&answer, 0, sizeof answer);
    answer.src_size = write_end(id, &id->local, as_gid, &answer.src_addr);
    answer.dst_size = write_end(id, &id->peer, as_gid, &answer.dst_addr);
    if (port) {
        answer.node_guid = htobe64(model_device_at(port->device)->node_guid);
        answer.ibdev_index = model_device_number(model_device_at(port->device));
        answer.port_num = port->number;
        answer.pkey = htobe16(id->local.pkey);
    }
    memcpy(out, &answer, MIN(size, sizeof answer));
}

static void query_path(const struct cm_id *id, void *out, size_t size)
{
    struct {
        uint32_t count, reserved;
        struct ibv_path_data data;
    } answer = {.count = id->has_path,
                .data.flags = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL};
    answer.data.path = (struct ibv_path_record){
        .service_id = htobe64((uint64_t)id->port_space << 16 | id->peer.address.port),
        .dgid = id->peer.gid,
        .sgid = id->local.gid,
        .dlid = htobe16(cm_destination_lid(id)),
        .slid = htobe16(source_lid(id)),
        .flowlabel_hoplimit = htobe32(cm_hop_limit(id)),
        .tclass = id->path.traffic_class,
        .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1,
        .pkey = htobe16(id->local.pkey),
        .qosclass_sl = htobe16(id->path.service_level),
        .mtu = EXACTLY | id->path.mtu,
        .rate = EXACTLY | path_rate(id),
        .packetlifetime = EXACTLY | id->path.packet_life,
    };
    memcpy(out, &answer, MIN(size, sizeof answer));
}

int cm_query(const struct cm_id *id, uint32_t option, void *out, size_t size)
{
    if (option == RDMA_USER_CM_QUERY_PATH)
        query_path(id, out, size);
    else if (option == RDMA_USER_CM_QUERY_ADDR || option == RDMA_USER_CM_QUERY_GID)
        query_addresses(id, option == RDMA_USER_CM_QUERY_GID, out, size);
    else
        return ENOSYS;
    return 0;
}

static void describe_path(const struct cm_id *id, struct ib_user_path_rec *path)
{
    memcpy(path->dgid, &id->peer.gid, sizeof path->dgid);
    memcpy(path->sgid, &id->local.gid, sizeof path->sgid);
    path->pkey = htobe16(id->local.pkey);
    if (!id->has_path)
        return;
    path->dlid = htobe16(cm_destination_lid(id));
    path->slid = htobe16(source_lid(id));
    path->reversible = path->numb_path = 1;
    path->hop_limit = cm_hop_limit(id);
    path->traffic_class = id->path.traffic_class;
    path->sl = id->path.service_level;
    path->mtu = id->path.mtu;
    path->rate = path_rate(id);
    path->packet_life_time = id->path.packet_life;
    path->mtu_selector = path->rate_selector = path->packet_life_time_selector = EXACTLY >> 6;
}

/* The answer has no room for all of an AF_IB address. */
static void write_short_end(const struct cm_id *id, const struct cm_end *end,
                            struct sockaddr_in6 *out)
{
    struct sockaddr_storage whole;
    size_t size = write_end(id, end, false, &whole);
    memcpy(out, &whole, MIN(size, sizeof *out));
}

int cm_query_route(const struct cm_id *id, void *out, size_t size)
{
    struct rdma_ucm_query_route_resp answer;
    const struct model_port *port = cm_port(&id->local);
    if (size < offsetof(struct rdma_ucm_query_route_resp, ibdev_index))
        return cm_refuse(ENOSPC, "%zu bytes are too few for a route", size);
    memset(&answer, 0, sizeof answer);
    write_short_end(id, &id->local, &answer.src_addr);
    write_short_end(id, &id->peer, &answer.dst_addr);
    if (port) {
        answer.node_guid = htobe64(model_device_at(port->device)->node_guid);
        answer.ibdev_index = model_device_number(model_device_at(port->device));
        answer.port_num = port->number;
        answer.num_paths = id->has_path;
        describe_path(id, &answer.ib_route[0]);
    }
    memcpy(out, &answer, MIN(size, sizeof answer));
    return 0;
}

void cm_address_vector(const struct cm_id *id, const union ibv_gid *gid, uint16_t lid,
                       struct ib_uverbs_ah_attr *out)
{
    const struct model_port *port = cm_port(&id->local);
    *out = (struct ib_uverbs_ah_attr){
        .dlid = lid,
        .sl = model_topology()->networks[port->network].service_level,
        .static_rate = path_rate(id),
        .is_global = port->link != MODEL_IB || crosses_ib_router(id) ||
                     model_ip_is_multicast(model_gid_to_ip(gid)),
        .port_num = port->number,
    };
    if (!out->is_global)
        return;
    memcpy(out->grh.dgid, gid, sizeof *gid);
    out->grh.sgid_index = cm_gid_index(id);
    out->grh.hop_limit = cm_hop_limit(id);
    out->grh.traffic_class = id->path.traffic_class;
}

static int attributes_for_init(const struct cm_id *id, struct ib_uverbs_qp_attr *out)
{
    const struct model_port *port = cm_port(&id->local);
    int pkey_index = model_pkey_index(port, id->local.pkey);
    if (pkey_index < 0)
        return cm_refuse(ENOENT, "P_Key %#x is not in the table of %s", id->local.pkey,
                         MODEL_PORT_TEXT(port));
    out->pkey_index = pkey_index;
    out->qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                        (cm_is_datagram(id) ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    out->qkey = cm_qkey(id->port_space);
    if (cm_is_datagram(id) || id->state < CM_REQUEST_SENT)
        return 0;
    out->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (id->responder_resources)
        out->qp_access_flags |= IBV_ACCESS_REMOTE_READ;
    if (id->responder_resources && !(model_device_at(port->device)->without & MODEL_ATOMICS))
        out->qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    return 0;
}

static void attributes_for_rtr(const struct cm_id *id, struct ib_uverbs_qp_attr *out)
{
    out->qp_attr_mask =
        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    cm_address_vector(id, &id->peer.gid, cm_destination_lid(id), &out->ah_attr);
    out->path_mtu = id->path.mtu;
    out->dest_qp_num = id->peer.qpn;
    out->rq_psn = id->local.psn;
    out->max_dest_rd_atomic = id->responder_resources;
    if (id->qp_type == IBV_QPT_RC || id->qp_type == IBV_QPT_XRC_RECV)
        out->qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
}

static void attributes_for_rts(const struct cm_id *id, struct ib_uverbs_qp_attr *out)
{
    out->qp_attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
    out->sq_psn = id->peer.psn;
    out->timeout = id->ack_timeout_set ? id->ack_timeout : id->path.packet_life + 1;
    out->retry_cnt = id->retry_count;
    out->rnr_retry = id->rnr_retry_count;
    out->max_rd_atomic = id->initiator_depth;
    if (id->qp_type != IBV_QPT_UC)
        out->qp_attr_mask |= IBV_QP_TIMEOUT;
    if (id->qp_type == IBV_QPT_RC || id->qp_type == IBV_QPT_XRC_SEND)
        out->qp_attr_mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
}

/* On iWARP the connection itself moves the queue pair to RTS. */
static void attributes_for_iwarp(const struct cm_id *id, struct ib_uverbs_qp_attr *out)
{
    bool connecting = id->state >= CM_REQUEST_SENT;
    out->qp_attr_mask = IBV_QP_PORT;
    if (connecting && out->qp_state == IBV_QPS_RTS)
        return;
    out->qp_attr_mask |= IBV_QP_STATE | IBV_QP_ACCESS_FLAGS;
    out->qp_access_flags = connecting ? IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ : 0;
}

int cm_queue_pair_attributes(const struct cm_id *id, enum ibv_qp_state state,
                             struct ib_uverbs_qp_attr *out)
{
    if (!cm_port(&id->local))
        return cm_refuse(EINVAL, "the id has no device; bind it to an address, or resolve one");
    memset(out, 0, sizeof *out);
    out->qp_state = state;
    out->port_num = cm_port(&id->local)->number;
    if (cm_is_iwarp(id))
        attributes_for_iwarp(id, out);
    else if (cm_is_datagram(id) || id->state < CM_REQUEST_SENT ||
             (state == IBV_QPS_INIT && id->state <= CM_ESTABLISHED))
        return attributes_for_init(id, out);
    else if (id->state < CM_REQUEST_RECEIVED || id->state > CM_ESTABLISHED)
        return cm_refuse_state(id, "connecting, and have had a message from its peer");
    else if (state == IBV_QPS_RTR)
        attributes_for_rtr(id, out);
    else if (state == IBV_QPS_RTS)
        attributes_for_rts(id, out);
    else
        return cm_refuse(EINVAL, "there are attributes only for INIT, RTR and RTS");
    return 0;
}
