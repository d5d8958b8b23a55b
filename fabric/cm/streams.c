#include "cm/streams.h"

#include "packet/capture.h"
#include "queues/record.h"

#include <netinet/ip.h>

struct frame_route cm_stream_route(const struct cm_end *from, const struct cm_end *to)
{
    uint32_t mtu = mtu_bytes(min_u64(cm_port(from)->mtu, cm_port(to)->mtu));
    return (struct frame_route){.kind = FRAME_TCP,
                                .ip = {from->address.ip, to->address.ip, from->address.port, 0},
                                .destination_port = to->address.port,
                                .mss = mtu + FPDU_OVERHEAD_BYTES,
                                .hop_limit = IPDEFTTL};
}

static void add_mpa(struct capture_batch *batch, const struct frame_route *route,
                    enum mpa_frame kind, const struct rdma_ucm_conn_param *param)
{
    uint8_t bytes[MAX_MPA_FRAME_BYTES];
    size_t size = mpa_write(kind, param->private_data, param->private_data_len, bytes);
    capture_add_tcp(batch, route, TH_PUSH | TH_ACK, bytes, size);
}

/* Opening and closing both take three segments. */
static void add_handshake(struct capture_batch *batch, const struct frame_route *route,
                          uint8_t flags)
{
    struct frame_route back = frame_route_back(route);
    capture_add_tcp(batch, route, flags, NULL, 0);
    capture_add_tcp(batch, &back, flags | TH_ACK, NULL, 0);
    capture_add_tcp(batch, route, TH_ACK, NULL, 0);
}

void cm_capture_stream(const struct cm_message *message)
{
    struct capture_batch batch = {.peer = message->to.process};
    struct frame_route route = cm_stream_route(&message->from, &message->to);
    if (message->type == CM_REQUEST && !message->to.process) {
        capture_add_tcp(&batch, &route, TH_SYN, NULL, 0);
    } else if (message->type == CM_REQUEST) {
        add_handshake(&batch, &route, TH_SYN);
        add_mpa(&batch, &route, MPA_REQUEST, &message->param);
    } else if (message->type == CM_REPLY) {
        add_mpa(&batch, &route, MPA_REPLY, &message->param);
    } else if (message->reason == MAD_NO_SUCH_SERVICE) {
        capture_add_tcp(&batch, &route, TH_RST | TH_ACK, NULL, 0);
    } else {
        if (message->answers == CM_REQUEST)
            add_mpa(&batch, &route, MPA_REJECTION, &message->param);
        add_handshake(&batch, &route, TH_FIN | TH_ACK);
    }
    capture_flush(&batch);
}
