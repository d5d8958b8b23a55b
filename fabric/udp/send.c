/* Gathering packets into datagrams that the kernel cuts up again (UDP_SEGMENT). */
#include "udp/send.h"

#include "base/raw.h"
#include "model/explain.h"
#include "model/wire.h"
#include "packet/capture.h"
#include "udp/forward.h"
#include "udp/port.h"

#include <errno.h>
#include <stdlib.h>

enum {
    MAX_DATAGRAM_BYTES = 65507,
    MAX_SEGMENTS = 64,
    POOL_SIZE = 8
};

/* Packets for one QP, each followed by room for its ICRC. All but the last have the same size. */
struct udp_datagram {
    struct udp_route to;
    uint32_t dest_qpn;
    uint32_t size, segment_size, count;
    uint32_t counted_packets, counted_bytes;
    uint8_t bytes[MAX_DATAGRAM_BYTES];
};

static _Atomic(struct udp_datagram *) pool[POOL_SIZE];

static struct udp_datagram *take_datagram(void)
{
    struct udp_datagram *datagram = NULL;
    for (unsigned i = 0; i < POOL_SIZE && !datagram; i++)
        if (READ_ONCE(pool[i]))
            datagram = atomic_exchange(&pool[i], NULL);
    if (!datagram && (datagram = malloc(sizeof *datagram)))
        memset(datagram, 0, offsetof(struct udp_datagram, bytes));
    return datagram;
}

static void give_back_datagram(struct udp_datagram *datagram)
{
    datagram->size = datagram->count = 0;
    for (unsigned i = 0; i < POOL_SIZE; i++)
        if (atomic_compare_exchange_strong(&pool[i], &(struct udp_datagram *){NULL}, datagram))
            return;
    free(datagram);
}

/* Packet @index, with its ICRC. */
static struct datagram segment_at(const struct udp_datagram *datagram, unsigned index)
{
    size_t offset = (size_t)index * datagram->segment_size;
    return (struct datagram){datagram->bytes + offset,
                             min_u64(datagram->segment_size, datagram->size - offset), 0};
}

static const char *cure_for(int error)
{
    switch (error) {
    case EPERM:
        return "a firewall on this machine refuses it; allow UDP to port 4791";
    case EACCES:
        return "that is a broadcast address, or a route prohibits it";
    case ENETUNREACH:
    case EHOSTUNREACH:
    case EADDRNOTAVAIL:
    case ENETDOWN:
    case EINVAL:
        return "no route leads there from the address of --wire; see `ip route get`";
    case ENOBUFS:
        return "the interface's queue is full";
    case EAGAIN:
        return "the send buffer stays full, and no other socket can be made; see `ulimit -n`";
    case EBADF:
    case ENOTSOCK:
        return "the program has closed the fabric's socket";
    default:
        return "`verbena doctor` may tell why";
    }
}

static COLD void explain_failure(const struct udp_datagram *datagram, int error)
{
    static _Atomic uint64_t last_ns;
    static _Atomic bool has_complained;
    if (error != EMSGSIZE) {
        if (is_due(&last_ns, EXPLAIN_INTERVAL_NS))
            model_refuse(error, "wire: a packet to %s is lost: %s",
                         MODEL_IP_TEXT(datagram->to.address), cure_for(error));
    } else if (!atomic_exchange(&has_complained, true)) {
        unsigned ip_bytes =
            datagram->segment_size + (model_ip_is_v4(datagram->to.address) ? 28 : 48);
        model_complain(
            "wire: packets of %u bytes are lost, because the path to %s has a smaller "
            "MTU; lower the queue pair's path_mtu, or this interface's MTU to the path's",
            ip_bytes, MODEL_IP_TEXT(datagram->to.address));
    }
}

static COLD void record_segments(const struct udp_datagram *datagram, unsigned first,
                                 unsigned count)
{
    struct capture_batch batch = {0};
    struct frame_route route = socket_frame_route(&datagram->to, ROCE_UDP_PORT);
    for (; route.ip.identification < count; route.ip.identification++) {
        struct datagram segment = segment_at(datagram, first + route.ip.identification);
        capture_add_datagram(&batch, &route, segment.bytes, segment.size);
    }
    capture_flush(&batch);
}

/* Give @count packets from @first their ICRCs. The kernel numbers their IP headers from 0. */
static struct datagram append_icrcs(struct udp_datagram *datagram, unsigned first, unsigned count,
                                    uint16_t source_port)
{
    struct icrc_headers headers = {model_wire_address(), datagram->to.address, source_port, 0};
    struct datagram all = {segment_at(datagram, first).bytes, 0, datagram->segment_size};
    for (; headers.identification < count; headers.identification++) {
        struct datagram segment = segment_at(datagram, first + headers.identification);
        icrc_append(&headers, (uint8_t *)segment.bytes, segment.size - ICRC_BYTES);
        all.size += segment.size;
    }
    return all;
}

/*
 * Packets stay in the send buffer for seconds while ARP looks for their host, and two absent hosts
 * can fill it. A run of ICMP errors can fail one call after another. Neither must cut off the other
 * peers. Any source port will do.
 */
static COLD int send_from_new_socket(struct udp_datagram *datagram, unsigned first, unsigned count)
{
    int saved = errno, fd = socket_create(), error = EAGAIN;
    if (fd >= 0) {
        if (!socket_bind(fd, 0))
            error = socket_send_to(fd, &datagram->to, ROCE_UDP_PORT,
                                   append_icrcs(datagram, first, count, socket_port(fd)), 0);
        raw_close(fd);
    }
    errno = saved;
    return error;
}

/* Send @count packets from @first in one call. */
static int send_segments(struct udp_datagram *datagram, unsigned first, unsigned count)
{
    static _Atomic bool is_stalled;
    struct datagram all = append_icrcs(datagram, first, count, ROCE_UDP_PORT);
    if (UNLIKELY(capture_is_on)) /* before its answer can be recorded */
        record_segments(datagram, first, count);
    /* Once waiting for room has not helped, do not wait again until there is some. */
    bool was_stalled = READ_ONCE(is_stalled);
    int error = udp_send(&datagram->to, ROCE_UDP_PORT, all, was_stalled ? MSG_DONTWAIT : 0);
    if (was_stalled != (error == EAGAIN))
        WRITE_ONCE(is_stalled, !was_stalled);
    bool socket_is_at_fault = UNLIKELY(error) && (error == EAGAIN || may_come_from_icmp(error));
    return socket_is_at_fault ? send_from_new_socket(datagram, first, count) : error;
}

static int send_singly(struct udp_datagram *datagram)
{
    int error = 0;
    for (unsigned i = 0; i < datagram->count; i++) {
        int result = send_segments(datagram, i, 1);
        error = error ? error : result;
    }
    return error;
}

static void transmit(struct udp_datagram *datagram)
{
    bool segments = datagram->count > 1 && READ_ONCE(udp_can_segment);
    int error = segments ? send_segments(datagram, 0, datagram->count) : send_singly(datagram);
    if (UNLIKELY(segments && (error == EIO || error == EINVAL || error == EMSGSIZE))) {
        /* If they can leave one by one, it was the segmenting that was refused. */
        error = send_singly(datagram);
        if (!error)
            udp_can_segment = false;
    }
    if (UNLIKELY(error))
        explain_failure(datagram, error);
}

/* The destination QP must be the same, because all of a datagram arrives at one process. */
static bool can_append(const struct udp_datagram *datagram, const struct udp_route *to,
                       uint32_t dest_qpn, size_t size)
{
    return datagram->size == datagram->count * datagram->segment_size &&
           size <= datagram->segment_size && datagram->size + size <= MAX_DATAGRAM_BYTES &&
           datagram->count < MAX_SEGMENTS && dest_qpn == datagram->dest_qpn &&
           !memcmp(to, &datagram->to, sizeof *to);
}

/* Make room for @size bytes, first emptying the datagram with @send if need be. */
static uint8_t *append(struct udp_datagram *datagram, const struct udp_route *to, uint32_t dest_qpn,
                       size_t size, void (*send)(struct udp_datagram *))
{
    if (datagram->count && !can_append(datagram, to, dest_qpn, size)) {
        send(datagram);
        datagram->size = datagram->count = 0;
    }
    if (!datagram->count) {
        datagram->to = *to;
        datagram->dest_qpn = dest_qpn;
        datagram->segment_size = size;
    }
    datagram->count++;
    datagram->size += size;
    return datagram->bytes + datagram->size - size;
}

/* One sequence for the process, so a run repeats if its packets leave in the same order. */
static bool draw(enum model_wire_fault fault)
{
    static _Atomic uint64_t shared_stream;
    uint64_t before = shared_stream;
    for (;;) {
        uint64_t stream = before ? before : model_random_stream(ROCE_UDP_PORT);
        bool hits = model_draw_fault(fault, &stream);
        if (stream == before || atomic_compare_exchange_weak(&shared_stream, &before, stream))
            return hits;
    }
}

/* Copy packet @index to @out twice, once or not at all. */
static void copy_with_faults(const struct udp_datagram *datagram, unsigned index,
                             struct udp_datagram *out)
{
    struct datagram segment = segment_at(datagram, index);
    struct packet packet;
    bool is_ack = packet_parse(segment.bytes, segment.size - ICRC_BYTES, &packet) &&
                  packet.operation == OP_ACKNOWLEDGE;
    if (draw(MODEL_LOSS) || (is_ack && draw(MODEL_ACK_LOSS)))
        return;
    for (unsigned copies = 1 + draw(MODEL_DUPLICATION); copies; copies--)
        memcpy(append(out, &datagram->to, datagram->dest_qpn, segment.size, transmit),
               segment.bytes, segment.size);
}

static void transmit_and_give_back(struct udp_datagram *datagram)
{
    if (datagram) {
        transmit(datagram);
        give_back_datagram(datagram);
    }
}

static _Atomic uint64_t late_since_ns;

void udp_send_late_packet(void)
{
    if (monotonic_ns() - late_since_ns >= (uint64_t)LATE_PACKET_MS * MS)
        transmit_and_give_back(atomic_exchange(&udp_late_packet, NULL));
}

static void hold_back(const struct udp_datagram *datagram, unsigned index)
{
    struct udp_datagram *late = take_datagram();
    if (!late)
        return;
    copy_with_faults(datagram, index, late);
    late_since_ns = monotonic_ns();
    transmit_and_give_back(atomic_exchange(&udp_late_packet, late));
    forward_wake_self(); /* so that udp_wait() shortens its sleep */
}

static void transmit_with_faults(const struct udp_datagram *datagram)
{
    struct udp_datagram *out = take_datagram();
    if (!out)
        return;
    struct udp_datagram *overtaken = atomic_exchange(&udp_late_packet, NULL);
    for (unsigned i = 0; i < datagram->count; i++) {
        if ((overtaken && !i) || !draw(MODEL_REORDERING)) {
            copy_with_faults(datagram, i, out);
        } else if (i + 1 < datagram->count) {
            copy_with_faults(datagram, i + 1, out);
            copy_with_faults(datagram, i++, out);
        } else {
            hold_back(datagram, i);
        }
    }
    transmit_and_give_back(out);
    transmit_and_give_back(overtaken);
}

static void send_datagram(struct udp_datagram *datagram)
{
    if (LIKELY(socket_link_is_up())) {
        if (UNLIKELY(model_wire_is_faulty()))
            transmit_with_faults(datagram);
        else
            transmit(datagram);
        if (datagram->counted_packets) {
            udp_traffic()->packets_out += datagram->counted_packets;
            udp_traffic()->bytes_out += datagram->counted_bytes;
        }
    }
    datagram->counted_packets = datagram->counted_bytes = 0;
}

uint8_t *udp_add(struct udp_batch *batch, const struct udp_route *to, const struct packet *packet)
{
    if (!batch->datagram && !(batch->datagram = take_datagram()))
        return NULL;
    struct udp_datagram *datagram = batch->datagram;
    uint8_t *place =
        append(datagram, to, packet->dest_qpn, packet_size(packet) + ICRC_BYTES, send_datagram);
    datagram->counted_packets += is_counted(packet);
    datagram->counted_bytes += packet->payload_bytes;
    return packet_write(packet, place);
}

void udp_flush(struct udp_batch *batch)
{
    struct udp_datagram *datagram = batch->datagram;
    if (!datagram)
        return;
    send_datagram(datagram);
    give_back_datagram(datagram);
    batch->datagram = NULL;
}
