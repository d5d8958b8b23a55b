#include "packet/frame.h"

#include "model/faults.h"
#include "packet/bytes.h"
#include "packet/crc32.h"

#include <net/ethernet.h>
#include <netinet/ip.h>

enum {
    LRH_BYTES = 8,
    IPV4_BYTES = 20,
    IPV6_BYTES = 40, /* a GRH has the same layout */
    UDP_BYTES = 8,
    TCP_BYTES = 20,
    TCP_SYN_OPTION_BYTES = 8,
    VCRC_BYTES = 2,
    ETHERTYPE_ROCE_V1 = 0x8915,
    NEXT_HEADER_BTH = 0x1b,
    LINK_NEXT_HEADER_BTH = 2,
    LINK_NEXT_HEADER_GRH = 3,
    VCRC_POLYNOMIAL = 0xd008 /* 0x100b, reflected */
};

struct frame_route frame_route(const struct model_port *port, const struct ibv_ah_attr *address)
{
    const struct model_gid *source = model_port_gid(port, address->grh.sgid_index);
    uint32_t label = address->grh.flow_label & IB_GRH_FLOWLABEL_MASK;
    struct frame_route route = {
        .ip.destination = model_gid_to_ip(&address->grh.dgid),
        .ip.source_port = ibv_flow_label_to_udp_sport(label),
        .flow_label = label,
        .traffic_class = address->grh.traffic_class,
        .hop_limit = address->grh.hop_limit,
        .service_level = address->sl,
        .source_lid = port->lid | (address->src_path_bits & ((1U << port->lmc) - 1)),
        .destination_lid = address->dlid,
    };
    if (source)
        route.ip.source = model_gid_to_ip(&source->gid);
    if (port->link == MODEL_IB)
        route.kind = address->is_global ? FRAME_IB_GLOBAL : FRAME_IB_LOCAL;
    else if (source && source->type != IBV_GID_TYPE_ROCE_V2)
        route.kind = FRAME_ROCE_V1;
    return route;
}

struct frame_route frame_route_back(const struct frame_route *route)
{
    struct frame_route back = *route;
    back.ip.source = route->ip.destination;
    back.ip.destination = route->ip.source;
    back.source_lid = route->destination_lid;
    back.destination_lid = route->source_lid;
    if (route->kind == FRAME_TCP) {
        back.ip.source_port = route->destination_port;
        back.destination_port = route->ip.source_port;
    }
    return back;
}

static uint8_t next_header(const struct frame_route *route)
{
    if (route->kind == FRAME_TCP)
        return IPPROTO_TCP;
    return route->kind == FRAME_ROCE_V2 ? IPPROTO_UDP : NEXT_HEADER_BTH;
}

static bool is_ipv4(const struct frame_route *route)
{
    return next_header(route) != NEXT_HEADER_BTH && model_ip_is_v4(route->ip.source);
}

size_t frame_header_bytes(const struct frame_route *route)
{
    switch (route->kind) {
    case FRAME_ROCE_V2:
        return ETH_HLEN + (is_ipv4(route) ? IPV4_BYTES : IPV6_BYTES) + UDP_BYTES;
    case FRAME_TCP:
        return ETH_HLEN + (is_ipv4(route) ? IPV4_BYTES : IPV6_BYTES) + TCP_BYTES;
    case FRAME_ROCE_V1:
        return ETH_HLEN + IPV6_BYTES;
    default:
        return LRH_BYTES + (route->kind == FRAME_IB_GLOBAL ? IPV6_BYTES : 0);
    }
}

static void put_bytes(uint8_t **at, const void *bytes, size_t size)
{
    *at = mempcpy(*at, bytes, size);
}

/* An address that no interface of the topology has gets a locally administered one. */
static void put_mac(uint8_t **at, struct model_ip ip)
{
    const struct model_address *address = model_find_address(model_topology(), ip);
    uint64_t low = model_ip_low_word(ip);
    if (address)
        put_bytes(at, model_topology()->interfaces[address->interface].mac, ETH_ALEN);
    else if (!model_ip_is_multicast(ip))
        put_field(at, ETH_ALEN, 0x020000000000 | low);
    else if (model_ip_is_v4(ip))
        put_field(at, ETH_ALEN, 0x01005e000000 | (low & 0x7fffff));
    else
        put_field(at, ETH_ALEN, 0x333300000000 | low);
}

static void put_ethernet(uint8_t **at, const struct frame_route *route, uint16_t type)
{
    put_mac(at, route->ip.destination);
    put_mac(at, route->ip.source);
    put_field(at, 2, type);
}

/* Store the Internet checksum of the bytes, and of the words in @sum, at @field. */
static void store_checksum(uint8_t *field, const uint8_t *bytes, size_t size, uint64_t sum)
{
    for (const uint8_t *end = bytes + size - size % 2; bytes < end;)
        sum += get_field(&bytes, 2);
    if (size % 2)
        sum += *bytes << 8;
    put_field(&field, 2, 0xffff - sum % 0xffff);
}

/* Only UDP writes zero as ones. */
static void store_zero_plainly(uint8_t *checksum)
{
    if (checksum[0] == 0xff && checksum[1] == 0xff)
        put_field(&checksum, 2, 0);
}

static void put_ipv4(uint8_t **at, const struct frame_route *route, size_t payload_bytes)
{
    uint8_t *header = *at;
    put_field(at, 1, IPVERSION << 4 | IPV4_BYTES / 4);
    put_field(at, 1, route->traffic_class);
    put_field(at, 2, IPV4_BYTES + payload_bytes);
    put_field(at, 2, route->ip.identification);
    put_field(at, 2, IP_DF);
    put_field(at, 1, route->hop_limit);
    put_field(at, 1, next_header(route));
    put_field(at, 2, 0);
    put_field(at, 4, model_ip_low_word(route->ip.source));
    put_field(at, 4, model_ip_low_word(route->ip.destination));
    uint8_t *checksum = header + offsetof(struct iphdr, check);
    store_checksum(checksum, header, IPV4_BYTES, 0);
    store_zero_plainly(checksum);
}

static void put_ipv6(uint8_t **at, const struct frame_route *route, size_t payload_bytes)
{
    put_field(at, 4, 6U << 28 | route->traffic_class << 20 | route->flow_label);
    put_field(at, 2, payload_bytes);
    put_field(at, 1, next_header(route));
    put_field(at, 1, route->hop_limit);
    put_bytes(at, &route->ip.source, sizeof route->ip.source);
    put_bytes(at, &route->ip.destination, sizeof route->ip.destination);
}

/* Returns the place of the @length bytes that follow the IP header. */
static uint8_t *put_ip(uint8_t *frame, const struct frame_route *route, size_t length)
{
    put_ethernet(&frame, route, is_ipv4(route) ? ETHERTYPE_IP : ETHERTYPE_IPV6);
    (is_ipv4(route) ? put_ipv4 : put_ipv6)(&frame, route, length);
    return frame;
}

/* The checksum of UDP or TCP also covers the IP addresses, which come just before its @header. */
static void store_transport_checksum(uint8_t *field, const struct frame_route *route,
                                     const uint8_t *header, size_t length)
{
    size_t addresses = is_ipv4(route) ? 8 : 32;
    memset(field, 0, 2);
    store_checksum(field, header - addresses, addresses + length, next_header(route) + length);
}

size_t frame_finish_udp(const struct frame_route *route, uint8_t *frame, size_t size)
{
    size_t length = UDP_BYTES + size + ICRC_BYTES;
    uint8_t *udp = put_ip(frame, route, length), *at = udp;
    put_field(&at, 2, route->ip.source_port);
    put_field(&at, 2, ROCE_UDP_PORT);
    put_field(&at, 2, length);
    store_transport_checksum(at, route, udp, length);
    return udp + length - frame;
}

/* The window is the largest, since a message of any length is acknowledged only at its end. */
static void put_syn_options(uint8_t **at, const struct frame_route *route)
{
    put_bytes(at, (uint8_t[]){TCPOPT_MAXSEG, TCPOLEN_MAXSEG}, 2);
    put_field(at, 2, route->mss);
    put_bytes(at, (uint8_t[]){TCPOPT_NOP, TCPOPT_WINDOW, TCPOLEN_WINDOW, TCP_MAX_WINSHIFT}, 4);
}

size_t frame_finish_tcp(const struct frame_route *route, uint8_t *frame, uint8_t flags, size_t size)
{
    size_t header_bytes = TCP_BYTES + (flags & TH_SYN ? TCP_SYN_OPTION_BYTES : 0),
           length = header_bytes + size;
    uint8_t *tcp = put_ip(frame, route, length), *at = tcp;
    put_field(&at, 2, route->ip.source_port);
    put_field(&at, 2, route->destination_port);
    put_field(&at, 8, 0);
    put_field(&at, 1, header_bytes / 4 << 4);
    put_field(&at, 1, flags);
    put_field(&at, 2, UINT16_MAX); /* the window */
    put_field(&at, 4, 0);
    if (flags & TH_SYN)
        put_syn_options(&at, route);
    store_transport_checksum(tcp + offsetof(struct tcphdr, th_sum), route, tcp, length);
    return tcp + length - frame;
}

bool frame_parse_tcp(uint8_t *frame, size_t size, struct tcp_segment *segment)
{
    bool is_v4 = size > ETH_HLEN && frame[ETH_HLEN] >> 4 == IPVERSION;
    size_t start = ETH_HLEN + (is_v4 ? IPV4_BYTES : IPV6_BYTES), address_bytes = is_v4 ? 4 : 16;
    if (size < start + TCP_BYTES)
        return false;
    uint8_t *tcp = frame + start;
    *segment = (struct tcp_segment){.flags = tcp[offsetof(struct tcphdr, th_flags)], .header = tcp};
    segment->payload_bytes = segment->flags & TH_SYN ? 0 : size - start - TCP_BYTES;
    memcpy(segment->source.address, tcp - 2 * address_bytes, address_bytes);
    memcpy(segment->destination.address, tcp - address_bytes, address_bytes);
    memcpy(segment->source.port, tcp, 2);
    memcpy(segment->destination.port, tcp + 2, 2);
    return true;
}

void frame_number_tcp(const struct tcp_segment *segment, uint32_t sequence, uint32_t acknowledged)
{
    uint8_t *numbers = segment->header + offsetof(struct tcphdr, th_seq), *at = numbers;
    uint8_t *checksum = segment->header + offsetof(struct tcphdr, th_sum);
    put_field(&at, 4, sequence);
    put_field(&at, 4, acknowledged);
    store_checksum(checksum, numbers, 8, 0xffff - get_field(&(const uint8_t *){checksum}, 2));
    store_zero_plainly(checksum);
}

/* The ICRC takes ones for what a switch or router may change. Under a GRH that is all of the LRH.
 */
static void append_icrc(const struct frame_route *route, uint8_t *packet, size_t size)
{
    uint8_t masked[LRH_BYTES + IPV6_BYTES + BTH_BYTES], *at = masked;
    if (route->kind == FRAME_IB_LOCAL) {
        put_bytes(&at, packet - LRH_BYTES, LRH_BYTES);
        masked[0] |= 0xf0; /* the virtual lane */
    } else {
        struct frame_route ones = *route;
        ones.traffic_class = ones.hop_limit = UINT8_MAX;
        ones.flow_label = IB_GRH_FLOWLABEL_MASK;
        put_field(&at, LRH_BYTES, UINT64_MAX);
        put_ipv6(&at, &ones, size + ICRC_BYTES);
    }
    memcpy(at, packet, BTH_BYTES);
    at[4] = UINT8_MAX; /* the congestion marks */
    uint32_t crc = crc32_add(0, masked, at + BTH_BYTES - masked);
    crc = htole32(crc32_add(crc, packet + BTH_BYTES, size - BTH_BYTES));
    memcpy(packet + size, &crc, ICRC_BYTES);
}

static uint16_t vcrc_table[256];

static void fill_vcrc_table(void)
{
    for (unsigned byte = 0; byte < COUNT_OF(vcrc_table); byte++) {
        unsigned crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? VCRC_POLYNOMIAL : 0);
        vcrc_table[byte] = crc;
    }
}

static void append_vcrc(uint8_t *frame, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_vcrc_table);
    uint16_t crc = UINT16_MAX;
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ vcrc_table[(crc ^ frame[i]) & 0xff];
    crc = htole16(~crc);
    memcpy(frame + size, &crc, VCRC_BYTES);
}

static void put_lrh(uint8_t **at, const struct frame_route *route, size_t bytes)
{
    bool is_global = route->kind == FRAME_IB_GLOBAL;
    put_field(at, 1, 0); /* the virtual lane and the version */
    put_field(at, 1,
              route->service_level << 4 |
                  (is_global ? LINK_NEXT_HEADER_GRH : LINK_NEXT_HEADER_BTH));
    put_field(at, 2, route->destination_lid);
    put_field(at, 2, bytes / 4);
    put_field(at, 2, route->source_lid);
}

size_t frame_finish(const struct frame_route *route, uint8_t *frame, size_t size)
{
    size_t headers = frame_header_bytes(route), bytes = headers + size + ICRC_BYTES;
    if (route->kind == FRAME_ROCE_V2) {
        icrc_append(&route->ip, frame + headers, size);
        return frame_finish_udp(route, frame, size);
    }
    uint8_t *at = frame;
    if (route->kind == FRAME_ROCE_V1)
        put_ethernet(&at, route, ETHERTYPE_ROCE_V1);
    else
        put_lrh(&at, route, bytes);
    if (route->kind != FRAME_IB_LOCAL)
        put_ipv6(&at, route, size + ICRC_BYTES);
    append_icrc(route, at, size);
    if (route->kind == FRAME_ROCE_V1)
        return bytes;
    append_vcrc(frame, bytes);
    return bytes + VCRC_BYTES;
}
