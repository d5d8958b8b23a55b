#include "engine/grh.h"

#include "engine/request.h"

#include <netinet/ip.h>

enum {
    NEXT_HEADER_IB = 0x1b,
    TRANSPORT_BYTES = 12 + 8 + 4, /* base and datagram headers, and the CRC */
    UDP_BYTES = 8,
    /* Where InfiniBand has a service level, RoCE cards give the kind of header, and UCX reads it.
     */
    HEADER_ROCE_V1 = 0,
    HEADER_IPV6 = 1,
    HEADER_IPV4 = 2
};

static uint16_t ip_checksum(const struct iphdr *header)
{
    uint16_t words[sizeof(*header) / 2];
    uint32_t sum = 0;
    memcpy(words, header, sizeof(words));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        sum += words[i];
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

static void build_ipv4(const struct ibv_global_route *route, const union ibv_gid *source,
                       uint32_t bytes, uint8_t hop_limit, uint8_t grh[GRH_BYTES])
{
    struct iphdr header = {
        .version = 4,
        .ihl = sizeof(header) / 4,
        .tos = route->traffic_class,
        .tot_len = htons(sizeof(header) + bytes),
        .frag_off = htons(IP_DF),
        .ttl = hop_limit,
        .protocol = IPPROTO_UDP,
        .saddr = htonl(model_ip_low_word(model_gid_to_ip(source))),
        .daddr = htonl(model_ip_low_word(model_gid_to_ip(&route->dgid))),
    };
    header.check = ip_checksum(&header);
    memset(grh, 0, GRH_BYTES - sizeof(header));
    memcpy(grh + GRH_BYTES - sizeof(header), &header, sizeof(header));
}

uint8_t grh_build(const struct request *request, uint8_t grh[GRH_BYTES])
{
    static const struct model_gid moved_away;
    const struct ibv_global_route *route = &request->address->grh;
    uint8_t hop_limit = route->hop_limit - request->qp->path.arrival.is_routed;
    const struct model_gid *source = model_port_gid(request->qp->port, route->sgid_index);
    source = source ? source : &moved_away;
    bool is_v2 = source->type == IBV_GID_TYPE_ROCE_V2;
    uint32_t bytes = round_up(request->length, 4) + TRANSPORT_BYTES + (is_v2 ? UDP_BYTES : 0);
    if (is_v2 && model_ip_is_v4(model_gid_to_ip(&source->gid))) {
        build_ipv4(route, &source->gid, bytes, hop_limit, grh);
        return HEADER_IPV4;
    }
    struct ibv_grh header = {
        .version_tclass_flow = htonl(6U << 28 | route->traffic_class << 20 |
                                     (route->flow_label & IB_GRH_FLOWLABEL_MASK)),
        .paylen = htons(bytes),
        .next_hdr = is_v2 ? IPPROTO_UDP : NEXT_HEADER_IB,
        .hop_limit = hop_limit,
        .sgid = source->gid,
        .dgid = route->dgid,
    };
    memcpy(grh, &header, sizeof(header));
    if (request->qp->port->link == MODEL_IB)
        return request->address->sl;
    return is_v2 ? HEADER_IPV6 : HEADER_ROCE_V1;
}
