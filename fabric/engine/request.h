/*
 * One attempt to execute a work request. The sender's thread does the work of both cards:
 *
 *     requester.c    posts WQEs and executes them in order; retry.c has its timers
 *     transmit.c     sends to the responder that path_lookup.c finds, with the wire's faults
 *     responder.c    checks the request, and executes reads, writes and atomics
 *     deliver.c      the responder's part for messages: takes a receive and completes it
 *     completer.c    completes WQEs in order when their ACKs arrive
 *
 * With a peer across a real network, packets take the place of transmit.c: see wire.h.
 */
#ifndef FABRIC_ENGINE_REQUEST_H
#define FABRIC_ENGINE_REQUEST_H

#include "queues/qp.h"

enum verdict {
    DONE,
    FAILED,     /* at the requester, with request.status */
    REJECTED,   /* the responder sent a NAK, with request.status */
    DROPPED,    /* no response will come */
    RNR_NAK,    /* the responder has no receive posted */
    BUSY,       /* a passing conflict inside the fabric: try again soon */
    AWAITS_PEER /* on iWARP, the peer must send first */
};

enum {
    OPERATION_COUNT = IBV_WR_SEND_WITH_INV + 1,
    WRITE_END_BYTES = 8
};

/* How many leading bytes of a write --strict places early, with its last WRITE_END_BYTES. */
static inline uint32_t write_head_bytes(uint32_t length)
{
    return length > 2 * WRITE_END_BYTES ? WRITE_END_BYTES : 0;
}

struct operation {
    const char *name;
    enum ibv_wc_opcode completion;
    unsigned qp_types;        /* a bit for each enum ibv_qp_type */
    unsigned required_access; /* the remote access flag; 0 for a SEND */
    unsigned slot_flags;
    bool takes_receive, is_rd_atomic, is_local;
};

extern const struct operation operations_by_opcode[OPERATION_COUNT];

struct request;

/* A message that arrives from the wire, where each packet is a request of its own. */
struct inbound {
    uint32_t offset; /* of this packet's payload */
    bool is_last;
    bool has_receive; /* it has been taken, and not completed */
    struct taken_receive receive;
    struct model_gid source;                     /* of a datagram */
    void (*on_success)(struct request *request); /* called before the program can see the CQE */
};

struct request {
    struct qp *qp;
    const struct ibv_send_wr *wr;
    const struct operation *operation;
    uint32_t length;
    enum ibv_wc_status status;
    bool lacks_buffers;      /* a read or atomic whose lkey will fail when the response comes */
    bool has_ends_placed;    /* a write whose first and last WRITE_END_BYTES are there already */
    bool predates_fault;     /* it was posted before its path failed */
    void *response;          /* where a read or atomic puts its result, if not in its buffers */
    struct inbound *inbound; /* NULL unless it has come from the wire */
    struct accessor *accessor;
    uint64_t destination; /* identifies the XRC SRQ, or the UD address and QP */

    /* For the answer that a capture shows: */
    bool is_out_of_sequence;
    uint32_t expected_psn;
    uint32_t refused_at; /* the first byte that the responder could not take */

    /* For a datagram: */
    const struct ibv_ah_attr *address;
    uint32_t dest_qpn;
    bool is_multicast;

    struct iovec pieces[1 + MAX_SGE]; /* the first is for a GRH */
    char reason[352];                 /* set under --explain, unless the verdict is DONE */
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

/* The responder sends a NAK, and a reliable one also moves to ERR. Returns REJECTED. */
enum verdict responder_rejects(struct request *request);
#define REJECT(status, ...) \
    (request_verdict(request, REJECTED, status, __VA_ARGS__), responder_rejects(request))

/* The verdict for a copy that was interrupted or faulted. */
enum verdict copy_verdict(struct request *request, enum copy_result result);

/* Start a request for @wr, whose opcode and SGE count are known to be in range. */
void request_init(struct request *request, struct qp *qp, const struct ibv_send_wr *wr);

/* Returns FAILED unless the atomic has a buffer of the right size. */
enum verdict request_check_atomic(struct request *request);

/* Find the local buffers, or return false with the request failed. */
bool request_gather(struct request *request);

/* Store a read's or atomic's response in its buffers, or return false with the request failed. */
bool request_scatter(struct request *request, void *response);

/* Call when key_find() has failed. If a hole was the cause, report it and return true. */
bool report_remapping(const struct request *request, const struct scope *scope,
                      const struct ibv_sge *range, unsigned access);

#endif
