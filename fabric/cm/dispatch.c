#include "cm/dispatch.h"

#include "cm/address.h"
#include "cm/encode.h"
#include "cm/owners.h"
#include "cm/ports.h"
#include "cm/query.h"
#include "engine/wire.h"
#include "model/wire.h"
#include "packet/capture.h"
#include "udp/unreachable.h"

#include <sys/param.h>

enum {
    EXPLAIN_INTERVAL_MS = 100,
    MAX_ACK_TIMEOUT = 22 /* 17 s, so that a requester cannot make our QP wait for hours */
};

static const struct model_port *wire_port(void)
{
    return model_port_at(0);
}

void cm_send_mad(const struct udp_route *to, const struct mad *mad)
{
    static _Atomic uint32_t psn;
    struct udp_batch batch = {0};
    uint8_t bytes[MAD_BYTES];
    struct packet packet = mad_write(mad, bytes);
    packet.psn = psn++;
    udp_add(&batch, to, &packet);
    udp_flush(&batch);
}

struct mad cm_answer_to(const struct mad *mad, enum mad_type type)
{
    return (struct mad){.type = type,
                        .transaction = mad->transaction,
                        .local_id = mad->remote_id,
                        .remote_id = mad->local_id,
                        .service_id = mad->service_id,
                        .subject = mad->type == MAD_REQ   ? MAD_ABOUT_REQ
                                   : mad->type == MAD_REP ? MAD_ABOUT_REP
                                                          : MAD_ABOUT_OTHER};
}

static void answer(struct model_ip sender, const struct mad *mad)
{
    cm_send_mad(&(struct udp_route){.address = sender, .hop_limit = CM_ROUTED_HOP_LIMIT}, mad);
}

static void reject(struct model_ip sender, const struct mad *mad, enum mad_reason reason)
{
    bool is_datagram = mad->type == MAD_SIDR_REQ;
    struct mad rejection = cm_answer_to(mad, is_datagram ? MAD_SIDR_REP : MAD_REJ);
    rejection.reason = !is_datagram                    ? reason
                       : reason == MAD_NO_SUCH_SERVICE ? MAD_SIDR_NO_SUCH_SERVICE
                                                       : MAD_SIDR_REJECTED;
    if (reason == MAD_BAD_MTU) {
        rejection.info = (uint64_t)wire_port()->mtu << 60;
        rejection.info_bytes = 1;
    }
    answer(sender, &rejection);
}

static bool is_request(const struct mad *mad)
{
    return mad->type == MAD_REQ || mad->type == MAD_SIDR_REQ;
}

/* The kernel ignores a stray REP or RTU, and so leaves its sender waiting. */
void cm_answer_stray(struct model_ip sender, const struct mad *mad)
{
    if (mad->type == MAD_DREQ) {
        struct mad reply = cm_answer_to(mad, MAD_DREP);
        answer(sender, &reply);
    } else if (is_request(mad) || mad->type == MAD_REP || mad->type == MAD_RTU) {
        reject(sender, mad, MAD_STALE);
    }
}

/* A requester that gives up before the REP does not know our id. */
uint32_t cm_addressee(struct model_ip sender, const struct mad *mad)
{
    if (is_request(mad) || (mad->type == MAD_REJ && !mad->remote_id))
        return cm_answering_id(sender, mad->local_id);
    return mad->remote_id;
}

bool cm_may_explain_request(void)
{
    static _Atomic uint64_t next_ms;
    uint64_t due_ms = next_ms, now_ms = cm_now_ms();
    return now_ms >= due_ms && cas64(&next_ms, due_ms, now_ms + EXPLAIN_INTERVAL_MS);
}

static bool refuse(struct model_ip sender, const struct mad *mad, enum mad_reason reason,
                   const char *why)
{
    if (cm_may_explain_request())
        model_explain("rdma_cm: a request from %s for port %u is rejected: %s",
                      MODEL_IP_TEXT(sender), (uint16_t)mad->service_id, why);
    reject(sender, mad, reason);
    return false;
}

static bool is_rdma_cm_service(uint64_t service_id)
{
    uint64_t space = service_id >> 16;
    return space == RDMA_PS_TCP || space == RDMA_PS_UDP || space == RDMA_PS_IB ||
           space == RDMA_PS_IPOIB;
}

static bool has_these_ends(struct model_ip source, struct model_ip destination,
                           struct model_ip sender)
{
    return model_ip_equal(source, sender) && model_ip_equal(destination, model_wire_address());
}

static bool check_request(struct model_ip sender, const struct mad *mad,
                          struct mad_ip_header *header)
{
    bool is_connection = mad->type == MAD_REQ;
    if (!is_rdma_cm_service(mad->service_id) || !mad_parse_ip_header(mad, header))
        return refuse(sender, mad, MAD_NO_SUCH_SERVICE, "it is not for a service of rdma_cm");
    if (!has_these_ends(header->source, header->destination, sender) ||
        (is_connection && !has_these_ends(mad->local_gid, mad->remote_gid, sender)))
        return refuse(sender, mad, MAD_BAD_GID, "the addresses in it are not those of its packet");
    if (is_connection && mad->transport != MAD_RC && mad->transport != MAD_UC)
        return refuse(sender, mad, MAD_BAD_TRANSPORT, "only RC and UC connect across the wire");
    if (is_connection && (mad->mtu < IBV_MTU_256 || mad->mtu > wire_port()->mtu))
        return refuse(sender, mad, MAD_BAD_MTU, "this port cannot carry its MTU");
    return true;
}

static void place(struct cm_end *end, struct model_ip ip, uint16_t port)
{
    uint32_t scope = model_ip_is_link_local(ip) ? cm_wire_ifindex() : 0;
    end->address =
        (struct cm_address){.family = model_ip_family(ip), .ip = ip, .port = port, .scope = scope};
    end->gid = model_ip_to_gid(ip);
    end->port_index = wire_port()->index;
    end->pkey = MODEL_DEFAULT_PKEY;
}

bool cm_admit_request(struct model_ip sender, const struct mad *mad, struct cm_message *request)
{
    struct mad_ip_header header = {0};
    if (!check_request(sender, mad, &header))
        return false;
    cm_decode(mad, request);
    request->port_space = mad->service_id >> 16;
    request->qp_type = mad->type == MAD_SIDR_REQ  ? IBV_QPT_UD
                       : mad->transport == MAD_UC ? IBV_QPT_UC
                                                  : IBV_QPT_RC;
    place(&request->from, sender, header.source_port);
    place(&request->to, model_wire_address(), (uint16_t)mad->service_id);
    request->path = (struct cm_path){
        .gid_type = IBV_GID_TYPE_ROCE_V2,
        .mtu = mad->mtu,
        .traffic_class = mad->traffic_class,
        .packet_life = MIN(MAX(mad->ack_timeout, 1), MAX_ACK_TIMEOUT) - 1,
    };
    return true;
}

/* Returns 0 if the request has been rejected, or is to be dropped. */
static model_id find_listener(struct model_ip sender, const struct mad *mad)
{
    struct cm_message request;
    model_id listener = 0;
    if (cm_admit_request(sender, mad, &request) &&
        !cm_read_listener(request.port_space, &request.to, &listener) && !listener)
        refuse(sender, mad, MAD_NO_SUCH_SERVICE, "nothing listens there");
    return listener;
}

/* If the FIFO is full the MAD is lost, as it may be on the wire. */
static void pass_on(model_id process, const struct packet *packet, struct model_ip peer, int error)
{
    struct cm_message message;
    memset(&message, 0, sizeof message);
    message.type = CM_MAD;
    message.reason = error;
    message.from.address.ip = peer;
    message.to.process = process;
    memcpy(message.mad, packet->payload, MAD_BYTES);
    cm_try_to_post(&message);
}

static void dispatch(const struct packet *packet, struct model_ip sender, const struct mad *mad)
{
    model_id process = cm_owner_of(cm_addressee(sender, mad));
    if (!process && is_request(mad))
        process = find_listener(sender, mad);
    else if (!process)
        cm_answer_stray(sender, mad);
    if (!process)
        return;
    capture_claim(process);
    pass_on(process, packet, sender, 0);
}

/* This may run inside ibv_poll_cq(), which is no cancellation point. */
static void on_packet(const struct packet *packet, const struct udp_route *from)
{
    struct mad mad;
    int state;
    if (!mad_parse(packet, &mad))
        return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    if (cm_open_owners() == 0)
        dispatch(packet, from->address, &mad);
    pthread_setcancelstate(state, NULL);
}

static void on_unreachable(const struct packet *sent, const struct udp_route *to, int error)
{
    struct mad mad;
    int state;
    if (!mad_parse(sent, &mad) || !error)
        return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    model_id process = cm_open_owners() ? 0 : cm_owner_of(mad.local_id);
    if (process)
        pass_on(process, sent, to->address, error);
    pthread_setcancelstate(state, NULL);
}

__attribute__((constructor)) static void take_management_packets(void)
{
    wire_on_management(on_packet);
    udp_on_unreachable(on_unreachable);
}
