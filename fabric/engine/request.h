/*
 * One attempt at a work request. The sender's thread does the work of both cards:
 *
 *     requester.c  the send queue: posting, executing and completing; retries
 *     schedule.h   when those happen, if not at once
 *     transmit.c   loss, duplication and reordering; multicast
 *     link.c       which queue pair a packet reaches, if any
 *     responder.c  the responder's checks, and one-sided operations
 *     deliver.c    taking a receive and completing it
 */
#ifndef FABRIC_ENGINE_REQUEST_H
#define FABRIC_ENGINE_REQUEST_H

#include "memory/copy.h"
#include "queues/qp.h"

enum verdict {
    DONE,
    FAILED,    /* at this end, with request.status */
    REJECTED,  /* by the responder, with request.status */
    DROPPED,   /* no answer comes */
    NOT_READY, /* no receive is posted */
    BUSY,      /* no fault of anyone's: try again soon */
    HELD       /* until the peer has spoken */
};

enum {
    WRITE_END_BYTES = 8
};

/* The bytes at the start of a write that are placed early; its last WRITE_END_BYTES always are. */
static inline uint32_t write_head_bytes(uint32_t length)
{
    return length > 2 * WRITE_END_BYTES ? WRITE_END_BYTES : 0;
}

struct operation {
    const char *name;
    enum ibv_wc_opcode completion;
    unsigned qp_types;      /* a bit for each enum ibv_qp_type */
    unsigned remote_access; /* that it needs; 0 for a SEND */
    unsigned slot_flags;
    bool takes_receive, fetches, is_local;
};

struct request {
    struct qp *qp;
    const struct ibv_send_wr *wr;
    const struct operation *operation;
    uint32_t length;
    enum ibv_wc_status status;
    bool lacks_buffers;    /* a read or atomic whose lkey will fail when the response comes */
    bool has_ends_placed;  /* a write whose first and last WRITE_END_BYTES are there already */
    bool may_outrun_fault; /* it was posted while its link was good */
    void *response;        /* where a read or atomic puts its result, if not in its buffers */
    struct visitor *visitor;
    uint64_t destination; /* tells apart the places that one queue pair can send to */

    /* For a datagram: */
    const struct ibv_ah_attr *address;
    uint32_t dest_qpn;
    bool is_multicast;

    struct iovec pieces[1 + MAX_SGE]; /* the first is for a GRH */
    char reason[352];                 /* if explaining, and the verdict is not DONE */
};

/* Set the status and the reason, and return @verdict. */
enum verdict request_ends(struct request *request, enum verdict verdict, enum ibv_wc_status status,
                          const char *format, ...) __attribute__((format(printf, 4, 5), cold));

#define request_drops(request, ...) request_ends(request, DROPPED, IBV_WC_SUCCESS, __VA_ARGS__)

/* Explain the reason, after "QP 0x12 SEND (wr_id 7) " and @outcome. */
void request_explain(const struct request *request, const char *outcome, ...)
    __attribute__((format(printf, 2, 3), cold));

static inline struct cursor request_payload(struct request *request)
{
    return (struct cursor){&request->pieces[1], 0};
}

static inline uint32_t request_packets(const struct request *request)
{
    const struct qp *qp = request->qp;
    return qp->ibv.qp_type == IBV_QPT_UD ? 1 : count_packets(request->length, qp->settings.mtu);
}

enum verdict transmit(struct request *request);

/* Send a packet that has been held back, with no further faults. */
void transmit_late(struct request *request);

/* Send a request that has executed again. Returns DONE if the responder acknowledges it. */
enum verdict transmit_duplicate(struct request *request);

/* Place the ends of an RDMA WRITE ahead of the rest. Returns false, harmlessly, at any doubt. */
bool transmit_write_ends(struct request *request);

/* Have the responder read again for an RDMA READ that has executed, as it does for a duplicate. */
enum verdict transmit_read_again(struct request *request);

/* The port that the request is addressed to; NULL for a group, or if there is none. */
const struct model_port *transmit_destination(struct request *request);

enum verdict link_resolve(struct request *request);

/* These run during a visit, with a current link. */
enum verdict respond(struct request *request);
enum verdict respond_to_write_ends(struct request *request);
enum verdict respond_to_read_again(struct request *request);
enum verdict deliver_send(struct request *request);
enum verdict deliver_write(struct request *request, const struct place *target);

/* Fail the receive that a refused write with immediate data would have completed. */
enum verdict deliver_refusal(struct request *request);

/* Fill the first @length bytes of a receive's buffers, but for the first @skip of those. */
enum copy_result deliver_bytes(struct visitor *visitor, const struct scope *scope,
                               const struct taken_receive *receive, uint32_t skip, uint32_t length,
                               struct cursor *payload);

/* Have the responder refuse, and unless the service is unreliable fail too. */
enum verdict responder_rejects(struct request *request);

/* The verdict on a copy that was not done. */
enum verdict copy_verdict(struct request *request, enum copy_result result);

/* What a datagram's receiver finds in its first 40 bytes. Returns the value for wc.sl. */
uint8_t grh_build(const struct request *request, uint8_t grh[GRH_BYTES]);

#endif
