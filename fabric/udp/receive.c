/* Reading datagrams, which may hold many packets (UDP_GRO), and checking each packet. */
#include "base/raw.h"
#include "model/explain.h"
#include "model/wire.h"
#include "packet/capture.h"
#include "packet/drops.h"
#include "packet/probe.h"
#include "queues/record.h"
#include "udp/forward.h"
#include "udp/port.h"
#include "udp/send.h"
#include "udp/steering.h"
#include "udp/unreachable.h"

#include <errno.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

enum {
    BATCH = 4,
    MAX_READS_AT_ONCE = 8,
    MAX_FORWARDED_AT_ONCE = 16,
    MAX_OTHER_OWNERS = 128 /* the most packets that the kernel puts in one datagram */
};

typedef void handler(const struct packet *packet, const struct udp_route *from);

static struct {
    bool is_streaming; /* the last read found something */
    struct mmsghdr messages[BATCH];
    struct {
        struct iovec vector;
        struct sockaddr_in6 source;
        _Alignas(struct cmsghdr) char controls[3 * CMSG_SPACE(sizeof(int))];
    } parts[BATCH];
    _Alignas(CACHE_LINE) uint8_t buffers[BATCH][MAX_ARRIVAL_BYTES];
} input;

static void prepare_message(unsigned index)
{
    input.parts[index].vector = (struct iovec){input.buffers[index], MAX_ARRIVAL_BYTES};
    input.messages[index].msg_hdr =
        (struct msghdr){.msg_name = &input.parts[index].source,
                        .msg_namelen = sizeof input.parts[index].source,
                        .msg_iov = &input.parts[index].vector,
                        .msg_iovlen = 1,
                        .msg_control = input.parts[index].controls,
                        .msg_controllen = sizeof input.parts[index].controls};
}

static void read_control(const struct cmsghdr *control, struct arrival *arrival)
{
    int value = *CMSG_DATA(control), type = control->cmsg_type; /* IP_TOS comes as one byte */
    if (control->cmsg_len == CMSG_LEN(sizeof value))
        memcpy(&value, CMSG_DATA(control), sizeof value);
    if (control->cmsg_level == SOL_UDP)
        arrival->datagram.segment_size = value;
    else if (type == (control->cmsg_level == IPPROTO_IP ? IP_TOS : IPV6_TCLASS))
        arrival->from.traffic_class = value;
    else
        arrival->from.hop_limit = value;
}

static struct arrival read_message(unsigned index)
{
    struct msghdr *message = &input.messages[index].msg_hdr;
    unsigned size = input.messages[index].msg_len;
    struct arrival arrival = {.datagram = {input.buffers[index], size, size}};
    model_ip_from_sockaddr(message->msg_name, &arrival.from.address, &arrival.source_port);
    for (struct cmsghdr *control = CMSG_FIRSTHDR(message); control;
         control = CMSG_NXTHDR(message, control))
        read_control(control, &arrival);
    return arrival;
}

/* The reading of one datagram. */
struct reading {
    const struct arrival *arrival;
    struct icrc_headers headers;
    struct capture_batch capture;
    unsigned taken, counted_packets, counted_bytes;
    unsigned other_count;
    model_id *others; /* the owners to forward it to */
};

static COLD void drop(const struct arrival *arrival, enum drop_cause cause)
{
    static _Atomic uint64_t last_ns[DROP_CAUSE_COUNT];
    drops_add(cause, arrival->from.address);
    if (is_due(&last_ns[cause], EXPLAIN_INTERVAL_NS))
        model_explain("wire: a packet from %s is dropped: %s", MODEL_IP_TEXT(arrival->from.address),
                      cause == DROP_MALFORMED
                          ? "it is no RoCE v2 packet that this card knows"
                          : "its ICRC is wrong; the usual cause is a NAT, which RoCE cannot cross, "
                            "so use addresses that reach each other directly");
}

static COLD void take_other_bytes(const struct arrival *arrival, const uint8_t *bytes, size_t size)
{
    if (probe_parse(bytes, size, &(struct probe){0}))
        probe_answer(udp_socket, (uint8_t *)bytes, size, arrival->from.address,
                     arrival->source_port);
    else
        drop(arrival, DROP_MALFORMED);
}

/* Only a captured process is sure to have asked for hop limits. */
static COLD void record_packet(struct reading *reading, const uint8_t *bytes, size_t size,
                               bool is_management)
{
    const struct udp_route *from = &reading->arrival->from;
    struct frame_route route = {.ip = reading->headers,
                                .traffic_class = from->traffic_class,
                                .hop_limit = from->hop_limit ? from->hop_limit : IPDEFTTL};
    if (is_management)
        capture_offer(&route, bytes, size);
    else if (capture_is_on)
        capture_add_datagram(&reading->capture, &route, bytes, size);
}

static void add_other_owner(struct reading *reading, model_id owner)
{
    for (unsigned i = 0; i < reading->other_count; i++)
        if (reading->others[i] == owner)
            return;
    if (reading->other_count < MAX_OTHER_OWNERS)
        reading->others[reading->other_count++] = owner;
}

static model_id owner_of(uint32_t qpn)
{
    uint64_t status;
    struct qp_record *record = record_find(qpn, &status);
    return record ? record->owner : 0;
}

/* The process that read the socket deals with all that no other owns. */
static void take_packet(struct reading *reading, const uint8_t *bytes, size_t size, handler *handle)
{
    const struct arrival *arrival = reading->arrival;
    struct packet packet;
    if (size < ICRC_BYTES || !packet_parse(bytes, size - ICRC_BYTES, &packet)) {
        if (!arrival->was_forwarded)
            take_other_bytes(arrival, bytes, size);
        return;
    }
    model_id owner = owner_of(packet.dest_qpn);
    if (owner != model_self && (owner || arrival->was_forwarded)) {
        if (!arrival->was_forwarded)
            add_other_owner(reading, owner);
        return;
    }
    bool is_intact = icrc_check(&reading->headers, bytes, size - ICRC_BYTES);
    bool is_management = packet.dest_qpn == MANAGEMENT_QPN;
    if (UNLIKELY(capture_is_on || is_management))
        record_packet(reading, bytes, size, is_management);
    if (!is_intact) {
        drop(arrival, DROP_BAD_ICRC);
    } else if (owner || is_management) {
        reading->taken++;
        reading->counted_packets += is_counted(&packet);
        reading->counted_bytes += packet.payload_bytes;
        handle(&packet, &arrival->from);
    }
    if (UNLIKELY(is_management))
        capture_claim(model_self);
}

/* The kernel steers a datagram by its first packet. */
static COLD void forward(const struct reading *reading, bool went_astray)
{
    for (unsigned i = 0; i < reading->other_count; i++)
        forward_to(reading->others[i], reading->arrival);
    if (went_astray)
        steering_repair();
}

static unsigned take_packets(const struct arrival *arrival, handler *handle)
{
    model_id others[MAX_OTHER_OWNERS];
    struct reading reading = {
        .arrival = arrival,
        .headers = {arrival->from.address, model_wire_address(), arrival->source_port, 0},
        .others = others};
    const struct datagram *datagram = &arrival->datagram;
    bool went_astray = false;
    for (size_t at = 0; at < datagram->size; at += datagram->segment_size) {
        take_packet(&reading, (const uint8_t *)datagram->bytes + at,
                    min_u64(datagram->segment_size, datagram->size - at), handle);
        reading.headers.identification++;
        went_astray |= !at && reading.other_count;
    }
    if (reading.counted_packets) {
        udp_traffic()->packets_in += reading.counted_packets;
        udp_traffic()->bytes_in += reading.counted_bytes;
    }
    if (UNLIKELY(capture_is_on))
        capture_flush(&reading.capture);
    if (UNLIKELY(reading.other_count))
        forward(&reading, went_astray);
    return reading.taken;
}

static unsigned take_arrival(const struct arrival *arrival, handler *handle)
{
    if (steering_take_probe(arrival->datagram))
        return 0;
    if (!model_is_across_wire(arrival->from.address) || !socket_link_is_up())
        return 0;
    return take_packets(arrival, handle);
}

static unsigned take_forwarded(handler *handle)
{
    struct arrival arrival;
    unsigned count = 0;
    for (int i = 0; i < MAX_FORWARDED_AT_ONCE && forward_take(&arrival, input.buffers[0]); i++)
        count += take_packets(&arrival, handle);
    return count;
}

/* Looking for a second datagram would delay a lone one, so only a stream is read in batches. */
static int read_socket(void)
{
    if (input.is_streaming)
        return syscall(SYS_recvmmsg, udp_socket, input.messages, BATCH, MSG_DONTWAIT, NULL);
    long size = syscall(SYS_recvmsg, udp_socket, &input.messages[0].msg_hdr, MSG_DONTWAIT);
    input.messages[0].msg_len = size;
    return size < 0 ? -1 : 1;
}

static unsigned take_from_socket(handler *handle)
{
    if (UNLIKELY(!input.messages[0].msg_hdr.msg_iov))
        for (unsigned i = 0; i < BATCH; i++)
            prepare_message(i);
    int arrived = read_socket();
    input.is_streaming = arrived > 0;
    if (UNLIKELY(arrived < 0 && errno != EAGAIN))
        udp_has_errors = true;
    unsigned count = 0;
    for (int i = 0; i < arrived; i++) {
        struct arrival arrival = read_message(i);
        prepare_message(i);
        count += take_arrival(&arrival, handle);
    }
    return count;
}

unsigned udp_receive(handler *handle)
{
    int saved = errno;
    unsigned count = take_forwarded(handle); /* first, since they are older */
    count += take_from_socket(handle);
    /* Callers take 0 for an empty socket, so look behind probes and packets for others. */
    for (int reads = 1; !count && input.is_streaming && reads < MAX_READS_AT_ONCE; reads++)
        count += take_from_socket(handle);
    if (UNLIKELY(READ_ONCE(udp_has_errors)))
        unreachable_read();
    if (UNLIKELY(READ_ONCE(udp_late_packet)))
        udp_send_late_packet();
    if (READ_ONCE(steering_is_shared))
        steering_keep_up();
    errno = saved;
    return count;
}
