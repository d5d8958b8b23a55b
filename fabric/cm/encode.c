#include "cm/encode.h"

#include "cm/query.h"
#include "cm/streams.h"
#include "model/route.h"
#include "packet/capture.h"
#include "queues/qp.h"

#include <sys/param.h>

enum {
    RESPONSE_TIME = 20, /* 4.3 s */
    MAX_RETRIES = 15
};

static enum mad_type type_of(const struct cm_message *message)
{
    if (message->qp_type == IBV_QPT_UD)
        return message->type == CM_REQUEST ? MAD_SIDR_REQ : MAD_SIDR_REP;
    switch (message->type) {
    case CM_REQUEST:
        return MAD_REQ;
    case CM_REPLY:
        return MAD_REP;
    case CM_READY:
        return MAD_RTU;
    case CM_DISCONNECT:
        return MAD_DREQ;
    default:
        return message->answers == CM_DISCONNECT ? MAD_DREP : MAD_REJ;
    }
}

static uint64_t service_id(const struct cm_message *message, const struct cm_end *server)
{
    return (uint64_t)message->port_space << 16 | server->address.port;
}

static void encode_service(const struct cm_message *request, struct mad *mad)
{
    struct mad_ip_header header = {request->from.address.ip, request->to.address.ip,
                                   request->from.address.port};
    mad->service_id = service_id(request, &request->to);
    mad->pkey = request->from.pkey;
    if (request->from.address.family == AF_IB)
        return;
    memmove(mad->private_data + MAD_IP_HEADER_BYTES, mad->private_data,
            sizeof mad->private_data - MAD_IP_HEADER_BYTES);
    mad_write_ip_header(&header, mad);
}

static void encode_path(const struct cm_message *request, struct mad *mad)
{
    const struct model_port *from = cm_port(&request->from), *to = cm_port(&request->to);
    mad->local_gid = model_gid_to_ip(&request->from.gid);
    mad->remote_gid = model_gid_to_ip(&request->to.gid);
    mad->hop_limit = cm_path_hop_limit(&request->path, from, to);
    mad->is_subnet_local = mad->hop_limit <= 1;
    mad->local_lid = mad->is_subnet_local ? from->lid : PERMISSIVE_LID;
    mad->remote_lid = mad->is_subnet_local ? to->lid : PERMISSIVE_LID;
    mad->mtu = request->path.mtu;
    mad->rate = cm_path_rate(from, to);
    mad->traffic_class = request->path.traffic_class;
    mad->service_level = request->path.service_level;
    mad->ack_timeout = request->path.packet_life + 1;
}

static void encode_queue_pair(const struct cm_message *message, struct mad *mad)
{
    const struct rdma_ucm_conn_param *param = &message->param;
    bool is_xrc = message->qp_type == IBV_QPT_XRC_SEND || message->qp_type == IBV_QPT_XRC_RECV;
    *(is_xrc && mad->type == MAD_REP ? &mad->eecn : &mad->qpn) = message->from.qpn;
    mad->psn = message->from.psn;
    mad->transport = is_xrc ? MAD_EXTENDED : message->qp_type == IBV_QPT_UC ? MAD_UC : MAD_RC;
    mad->extended_transport = is_xrc;
    mad->has_srq = param->srq != 0;
    mad->flow_control = param->flow_control != 0;
    mad->responder_resources = param->responder_resources;
    mad->initiator_depth = param->initiator_depth;
    mad->retry_count = MIN(param->retry_count, CM_MAX_RETRY_COUNT);
    mad->rnr_retry_count = MIN(param->rnr_retry_count, CM_MAX_RETRY_COUNT);
}

static void encode_rejection(const struct cm_message *message, struct mad *mad)
{
    mad->reason = message->reason;
    mad->subject = message->answers == CM_REQUEST ? MAD_ABOUT_REQ
                   : message->answers == CM_REPLY ? MAD_ABOUT_REP
                                                  : MAD_ABOUT_OTHER;
    if (mad->reason == MAD_TIMED_OUT) {
        mad->info = mad->guid;
        mad->info_bytes = sizeof mad->guid;
    }
}

static void encode_datagram_reply(const struct cm_message *message, struct mad *mad)
{
    mad->service_id = service_id(message, &message->from);
    if (message->type == CM_REPLY) {
        mad->qpn = message->from.qpn;
        mad->qkey = cm_qkey(message->port_space);
    } else {
        mad->reason =
            message->reason == MAD_NO_SUCH_SERVICE ? MAD_SIDR_NO_SUCH_SERVICE : MAD_SIDR_REJECTED;
    }
}

void cm_encode(const struct cm_message *message, struct mad *mad)
{
    bool is_answer = message->type == CM_REPLY || message->answers == CM_REQUEST ||
                     message->answers == CM_DISCONNECT;
    *mad = (struct mad){
        .type = type_of(message),
        .transaction = is_answer ? message->to.transaction : message->from.transaction,
        .local_id = message->from.communication_id,
        .remote_id = message->to.communication_id,
        .guid = model_device_at(cm_port(&message->from)->device)->node_guid,
        .local_response_time = RESPONSE_TIME,
        .remote_response_time = RESPONSE_TIME,
        .max_retries = MAX_RETRIES,
    };
    memcpy(mad->private_data, message->param.private_data, sizeof mad->private_data);
    if (message->type == CM_REQUEST)
        encode_service(message, mad);
    if (mad->type == MAD_REQ)
        encode_path(message, mad);
    if (mad->type == MAD_REQ || mad->type == MAD_REP)
        encode_queue_pair(message, mad);
    else if (mad->type == MAD_REJ)
        encode_rejection(message, mad);
    else if (mad->type == MAD_DREQ)
        mad->qpn = message->to.qpn;
    else if (mad->type == MAD_SIDR_REP)
        encode_datagram_reply(message, mad);
}

/* A peer's card may have more room for reads than ours, and programs pass these numbers on. */
static void decode_parameters(const struct mad *mad, unsigned skipped,
                              struct rdma_ucm_conn_param *param)
{
    param->qp_num = mad->qpn;
    param->srq = mad->has_srq;
    param->flow_control = mad->flow_control;
    param->responder_resources = MIN(mad->responder_resources, max_rd_atomic());
    param->initiator_depth = MIN(mad->initiator_depth, max_rd_atomic());
    param->retry_count = mad->retry_count;
    param->rnr_retry_count = mad->rnr_retry_count;
    param->private_data_len = mad_private_bytes(mad->type) - skipped;
    memcpy(param->private_data, mad->private_data + skipped, param->private_data_len);
}

void cm_decode(const struct mad *mad, struct cm_message *message)
{
    static const uint8_t types[MAD_TYPE_COUNT] = {
        [MAD_REQ] = CM_REQUEST,      [MAD_REJ] = CM_GONE,        [MAD_REP] = CM_REPLY,
        [MAD_RTU] = CM_READY,        [MAD_DREQ] = CM_DISCONNECT, [MAD_DREP] = CM_GONE,
        [MAD_SIDR_REQ] = CM_REQUEST, [MAD_SIDR_REP] = CM_REPLY,
    };
    memset(message, 0, sizeof *message);
    message->type = types[mad->type];
    message->reason = mad->reason;
    if (mad->type == MAD_SIDR_REP && mad->reason != MAD_SIDR_SUCCESS) {
        message->type = CM_GONE;
        message->reason =
            mad->reason == MAD_SIDR_NO_SUCH_SERVICE ? MAD_NO_SUCH_SERVICE : MAD_BY_PROGRAM;
    }
    message->from.is_across_wire = true;
    message->from.communication_id = mad->local_id;
    message->from.transaction = mad->transaction;
    message->from.qpn = mad->qpn;
    message->from.psn = mad->psn;
    decode_parameters(mad, message->type == CM_REQUEST ? MAD_IP_HEADER_BYTES : 0, &message->param);
}

static struct frame_route route_of(const struct cm_message *message)
{
    const struct model_port *from = cm_port(&message->from), *to = cm_port(&message->to);
    struct ibv_ah_attr vector = {
        .grh = {.dgid = message->to.gid,
                .sgid_index =
                    MAX(model_gid_index(from, &message->from.gid, message->path.gid_type), 0),
                .hop_limit = cm_path_hop_limit(&message->path, from, to),
                .traffic_class = message->path.traffic_class},
        .dlid = model_next_lid(from, to),
        .sl = message->path.service_level,
        .is_global = from->link != MODEL_IB || model_ib_router_joins(from, to)};
    return frame_route(from, &vector);
}

void cm_capture(const struct cm_message *message)
{
    static uint32_t psn;
    if (!capture_wants(message->to.process))
        return;
    if (cm_port(&message->from)->link == MODEL_IWARP) {
        cm_capture_stream(message);
        return;
    }
    struct capture_batch batch = {.peer = message->to.process};
    struct frame_route route = route_of(message);
    struct mad mad;
    uint8_t bytes[MAD_BYTES];
    cm_encode(message, &mad);
    struct packet packet = mad_write(&mad, bytes);
    packet.psn = psn++;
    capture_add(&batch, &route, &packet);
    capture_flush(&batch);
}
