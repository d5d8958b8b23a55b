/*
 * The connection manager's management datagrams (MADs), from chapter 12 of InfiniBand's
 * specification. Each is the 256-byte payload of a UD packet to QP 1.
 *
 *     | common header, 24 bytes | the fields of its type | private data, to the end |
 */
#ifndef FABRIC_PACKET_MAD_H
#define FABRIC_PACKET_MAD_H

#include "model/ip.h"
#include "packet/packet.h"

#define MAD_QKEY UINT32_C(0x80010000)

/* The private data of a REJ that no peer sent, by which `verbena doctor` tells it from an answer.
 */
#define MAD_MADE_FROM_ICMP "ICMP port unreachable"

enum {
    MAD_BYTES = 256,
    MAD_MAX_PRIVATE_BYTES = 224,
    MAD_IP_HEADER_BYTES = 36
};

/* In the order of their attribute ids. */
enum mad_type {
    MAD_REQ,
    MAD_MRA, /* "received, but the answer will take longer" */
    MAD_REJ,
    MAD_REP,
    MAD_RTU,
    MAD_DREQ,
    MAD_DREP,
    MAD_SIDR_REQ, /* asks for a datagram service's QP number */
    MAD_SIDR_REP,
    MAD_TYPE_COUNT
};

/* The message that an MRA or a REJ answers. */
enum mad_subject {
    MAD_ABOUT_REQ,
    MAD_ABOUT_REP,
    MAD_ABOUT_OTHER
};

enum mad_transport {
    MAD_RC,
    MAD_UC,
    MAD_EXTENDED = 3 /* XRC, if extended_transport is 1 */
};

/* Of a REJ. */
enum mad_reason {
    MAD_TIMED_OUT = 4, /* the information is the sender's GUID */
    MAD_NO_SUCH_SERVICE = 8,
    MAD_BAD_TRANSPORT = 9,
    MAD_STALE = 10,
    MAD_BAD_GID = 12,
    MAD_BAD_MTU = 26, /* the information's first four bits are an acceptable MTU */
    MAD_BY_PROGRAM = 28
};

/* Of a SIDR_REP. */
enum mad_status {
    MAD_SIDR_SUCCESS,
    MAD_SIDR_NO_SUCH_SERVICE,
    MAD_SIDR_REJECTED
};

/*
 * "Local" is the sender. A field that the type lacks is ignored, and is 0 after parsing; of the
 * others, only as many low bits are written as the field has. Times are powers of two of 4.096 us.
 */
struct mad {
    enum mad_type type;
    uint64_t transaction;
    uint64_t local_id, remote_id; /* communication ids; SIDR has only the requester's */
    uint64_t service_id, guid, pkey, qkey;
    uint64_t qpn;  /* the sender's, but in a DREQ the receiver's */
    uint64_t psn;  /* the first that the sender expects to receive */
    uint64_t eecn; /* of a REP: the QP number, for XRC */
    uint64_t transport, extended_transport, has_srq, flow_control;
    uint64_t responder_resources, initiator_depth, retry_count, rnr_retry_count;
    uint64_t local_response_time, remote_response_time, max_retries; /* of these messages */

    uint64_t local_lid, remote_lid; /* a REQ's path */
    struct model_ip local_gid, remote_gid;
    uint64_t mtu, rate, traffic_class, hop_limit, service_level, is_subnet_local, ack_timeout;

    uint64_t subject, service_time;
    uint64_t reason;           /* or a SIDR_REP's status */
    uint64_t info_bytes, info; /* the first 8 bytes of a REJ's additional information */
    uint8_t private_data[MAD_MAX_PRIVATE_BYTES];
};

const char *mad_name(enum mad_type type);
unsigned mad_private_bytes(enum mad_type type);

/* Write @mad to @bytes, and return the packet that carries them. */
struct packet mad_write(const struct mad *mad, uint8_t bytes[MAD_BYTES]);

/* Read an untrusted packet. Returns false if it is not one of these messages. */
bool mad_parse(const struct packet *packet, struct mad *mad);

/* The same for the payload alone. */
bool mad_parse_bytes(const uint8_t bytes[MAD_BYTES], struct mad *mad);

/* What rdma_cm puts first in the private data of a REQ or SIDR_REQ. */
struct mad_ip_header {
    struct model_ip source, destination;
    uint16_t source_port; /* the other is the low 16 bits of the service id */
};

void mad_write_ip_header(const struct mad_ip_header *header, struct mad *mad);
bool mad_parse_ip_header(const struct mad *mad, struct mad_ip_header *header);

#endif
