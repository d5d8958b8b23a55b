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

#include "queues/qp.h"

enum verdict {
    DONE,
    FAILED,     /* at this end, with request.status */
    REJECTED,   /* by the responder, with request.status */
    DROPPED,    /* no answer comes */
    RNR_NAK,    /* no receive is posted */
    BUSY,       /* no fault of anyone's: try again soon */
    AWAITS_PEER /* until the peer has spoken */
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
    unsigned qp_types;        /* a bit for each enum ibv_qp_type */
    unsigned required_access; /* that it needs; 0 for a SEND */
    unsigned slot_flags;
    bool takes_receive, is_rd_atomic, is_local;
};

struct request {
    struct qp *qp;
    const struct ibv_send_wr *wr;
    const struct operation *operation;
    uint32_t length;
    enum ibv_wc_status status;
    bool lacks_buffers;   /* a read or atomic whose lkey will fail when the response comes */
    bool has_ends_placed; /* a write whose first and last WRITE_END_BYTES are there already */
    bool predates_fault;  /* it was posted while its link was good */
    void *response;       /* where a read or atomic puts its result, if not in its buffers */
    struct accessor *accessor;
    uint64_t destination; /* tells apart the places that one queue pair can send to */

    /* For a datagram: */
    const struct ibv_ah_attr *address;
    uint32_t dest_qpn;
    bool is_multicast;

    struct iovec pieces[1 + MAX_SGE]; /* the first is for a GRH */
    char reason[352];                 /* if explaining, and the verdict is not DONE */
};

/* Set the status and the reason, and return @verdict. */
enum verdict request_verdict(struct request *request, enum verdict verdict,
                             enum ibv_wc_status status, const char *format, ...)
    __attribute__((format(printf, 4, 5), cold));

#define request_dropped(request, ...) request_verdict(request, DROPPED, IBV_WC_SUCCESS, __VA_ARGS__)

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

/* Have the responder refuse, and unless the service is unreliable fail too. */
enum verdict responder_rejects(struct request *request);

/* The verdict on a copy that was not done. */
enum verdict copy_verdict(struct request *request, enum copy_result result);

enum {
    OPERATION_COUNT = IBV_WR_SEND_WITH_INV + 1
};

extern const struct operation operations_by_opcode[OPERATION_COUNT];

/* Start a request for @wr, whose opcode and SGE count are known to be in range. */
void request_init(struct request *request, struct qp *qp, const struct ibv_send_wr *wr);

/* Find the local buffers, or return false with the request failed. */
bool request_gather(struct request *request);

/* Store a read's or atomic's response in its buffers, or return false with the request failed. */
bool request_scatter(struct request *request, void *response);

/* Call when key_find() has failed. Returns whether a hole was why, and then names the mistake. */
bool report_remapping(const struct request *request, const struct scope *scope,
                      const struct ibv_sge *range, unsigned access);

#define REJECT(status, ...) \
    (request_verdict(request, REJECTED, status, __VA_ARGS__), responder_rejects(request))

#endif
