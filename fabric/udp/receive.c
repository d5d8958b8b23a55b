/* Reading datagrams, which may hold many packets (UDP_GRO), and checking each packet. */
#include "base/raw.h"
#include "model/explain.h"
#include "model/wire.h"
#include "packet/icrc.h"
#include "packet/probe.h"
#include "queues/record.h"
#include "udp/state.h"

#include <errno.h>
#include <netinet/udp.h>

enum {
    BATCH = 4,
    BUFFER_BYTES = 65536
};

typedef void handler(const struct packet *packet, const struct udp_route *from);

struct arrival {
    struct udp_route from;
    uint16_t source_port;
    struct datagram datagram;
};

static struct {
    struct mmsghdr messages[BATCH];
    struct {
        struct iovec vector;
        struct sockaddr_in6 source;
        _Alignas(struct cmsghdr) char controls[3 * CMSG_SPACE(sizeof(int))];
    } parts[BATCH];
    _Alignas(CACHE_LINE) uint8_t buffers[BATCH][BUFFER_BYTES];
} input;

static void prepare_message(unsigned index)
{
    input.parts[index].vector = (struct iovec){input.buffers[index], BUFFER_BYTES};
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

static unsigned take_arrival(const struct arrival *arrival, handler *handle)
{
    if (!model_is_across_wire(arrival->from.address) || !socket_link_is_up())
        return 0;
    struct icrc_headers headers = {arrival->from.address, model_wire_address(),
                                   arrival->source_port, 0};
    const uint8_t *bytes = arrival->datagram.bytes, *end = bytes + arrival->datagram.size;
    unsigned count = 0;
    for (size_t size; bytes < end; bytes += size, headers.identification++) {
        size = min_u64(arrival->datagram.segment_size, end - bytes);
        struct packet packet;
        if (size < ICRC_BYTES || !packet_parse(bytes, size - ICRC_BYTES, &packet)) {
            probe_answer(udp_socket, (uint8_t *)bytes, size, headers.source, arrival->source_port);
            continue;
        }
        if (!icrc_check(&headers, bytes, size - ICRC_BYTES))
            continue;
        uint64_t status;
        struct qp_record *record = record_find(packet.dest_qpn, &status);
        if (packet.dest_qpn != MANAGEMENT_QPN && (!record || record->owner != model_self))
            continue;
        handle(&packet, &arrival->from);
        count++;
    }
    return count;
}

unsigned udp_receive(handler *handle)
{
    if (UNLIKELY(!input.messages[0].msg_hdr.msg_iov))
        for (unsigned i = 0; i < BATCH; i++)
            prepare_message(i);
    int saved = errno;
    int arrived = syscall(SYS_recvmmsg, udp_socket, input.messages, BATCH, MSG_DONTWAIT, NULL);
    errno = saved;
    unsigned count = 0;
    for (int i = 0; i < arrived; i++) {
        struct arrival arrival = read_message(i);
        prepare_message(i);
        count += take_arrival(&arrival, handle);
    }
    return count;
}
