/*
 * The headers and checksums that a link puts around a packet.
 *
 *     InfiniBand    | LRH | GRH, if global | packet | ICRC | VCRC |
 *     RoCE v1       | Ethernet | GRH | packet | ICRC |
 *     RoCE v2       | Ethernet | IPv4 or IPv6 | UDP | packet | ICRC |
 *     iWARP         | Ethernet | IPv4 or IPv6 | TCP | what iwarp.h describes |
 */
#ifndef FABRIC_PACKET_FRAME_H
#define FABRIC_PACKET_FRAME_H

#include "model/topology.h"
#include "packet/icrc.h"

#include <netinet/tcp.h>

enum {
    MAX_FRAME_BYTES = 14 + 40 + 8 + MAX_PACKET_BYTES + ICRC_BYTES
};

enum frame_kind {
    FRAME_ROCE_V2,
    FRAME_ROCE_V1,
    FRAME_TCP,
    FRAME_IB_LOCAL,
    FRAME_IB_GLOBAL
};

struct frame_route {
    enum frame_kind kind;
    struct icrc_headers ip; /* its addresses are the GIDs, also where there is no IP header */
    uint32_t flow_label;
    uint8_t traffic_class, hop_limit;
    uint8_t service_level; /* on InfiniBand, as are the LIDs */
    uint16_t source_lid, destination_lid;
    uint16_t destination_port, mss; /* of TCP */
};

/* The route of a packet that leaves @port for @address. */
struct frame_route frame_route(const struct model_port *port, const struct ibv_ah_attr *address);

/* The route of an answer. */
struct frame_route frame_route_back(const struct frame_route *route);

/* Where in a frame the packet starts. */
size_t frame_header_bytes(const struct frame_route *route);

/* Complete a frame in which a packet of @size bytes is in place. Returns the frame's size. */
size_t frame_finish(const struct frame_route *route, uint8_t *frame, size_t size);

/* The same for RoCE v2 if an ICRC, right or wrong, follows those bytes already. */
size_t frame_finish_udp(const struct frame_route *route, uint8_t *frame, size_t size);

/* The same for a TCP segment with @size bytes in place, and none if it is a SYN. Its numbers are 0.
 */
size_t frame_finish_tcp(const struct frame_route *route, uint8_t *frame, uint8_t flags,
                        size_t size);

struct tcp_segment {
    struct tcp_end {
        uint8_t address[16], port[2];
    } source, destination;
    uint8_t flags, *header;
    size_t payload_bytes;
};

/* Read such a frame. Returns false if it is too short. */
bool frame_parse_tcp(uint8_t *frame, size_t size, struct tcp_segment *segment);

/* Give it its sequence and acknowledgement numbers. */
void frame_number_tcp(const struct tcp_segment *segment, uint32_t sequence, uint32_t acknowledged);

#endif
