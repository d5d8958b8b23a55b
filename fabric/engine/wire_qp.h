/* What a queue pair keeps for the wire, and how it sends. All of it needs the queue pair's lock. */
#ifndef FABRIC_ENGINE_WIRE_QP_H
#define FABRIC_ENGINE_WIRE_QP_H

#include "engine/request.h"
#include "udp/final.h"

/* Packets that arrive after a lost one. */
struct gap {
    bool is_open;
    uint32_t latest_psn;
};

/* Whether this packet is the first of the gap, or shows that the retransmission was lost too. */
static inline bool gap_is_new(struct gap *gap, uint32_t psn)
{
    bool is_new = !gap->is_open || is_after(gap->latest_psn, psn);
    *gap = (struct gap){true, psn};
    return is_new;
}

/* PSNs here count on past 24 bits. Windows are in packets. */
struct wire_requester {
    uint32_t oldest_psn; /* the first that is not acknowledged */
    uint32_t next_psn;   /* the next to send, which a loss moves back */
    uint32_t new_psn;    /* the first that has never been sent */
    struct wqe *sending; /* the WQE of next_psn, or NULL if there is none yet */
    uint32_t window, window_credit, unrequested; /* the last: sent since an ACK was asked for */
    bool has_lost, is_probing, owes_drained_event;
    uint8_t rewinds, timeouts; /* since the last acknowledgement */
    struct gap gap;

    /* Where each read request and atomic in flight ends. */
    uint32_t response_ends[WIRE_MAX_RD_ATOMIC];
    uint8_t first_awaited, awaited;

    uint64_t probe_due_ns, timeout_due_ns; /* 0 while no timer runs */
    uint64_t timer_ns;                     /* what the queue pair's timer was last set for */
    uint64_t probe_wait_ns, round_trip_ns;
    uint64_t timed_since_ns; /* 0 unless the round trip of timed_psn is being measured */
    uint32_t timed_psn;
};

struct wire_responder {
    uint32_t expected_psn, msn;
    /* The latest packet of a SEND or WRITE. rxe takes an ACK of a read or atomic for its response.
     */
    uint32_t ack_psn;
    struct gap gap;
    unsigned message;      /* PACKET_SEND or PACKET_WRITE while one is unfinished, or 0 */
    struct ibv_sge target; /* of that write */
    struct inbound inbound;
    bool owes_ack;
    struct final_packet *final_ack;

    /* The latest atomics' results, for duplicates. */
    struct {
        uint32_t psn;
        uint64_t original;
    } atomics[WIRE_MAX_RD_ATOMIC];
    uint64_t atomic_count;
};

struct wire_qp {
    struct qp *qp;
    struct udp_route route; /* to the peer, if it is connected */
    struct udp_batch batch; /* empty while the lock is free */
    struct wire_requester requester;
    struct wire_responder responder;
    struct node owing; /* under the receiver's lock */
    struct qp peer;    /* stands in for the sender of a packet, as responder.c expects one */
};

/* Returns NULL if out of memory. It is freed with free(). */
struct wire_qp *wire_qp_create(struct qp *qp);

/* Take over the settings that ibv_modify_qp has changed. */
void wire_qp_modified(struct qp *qp, unsigned mask);

/* The queue pair has moved to ERR or RESET, or is being destroyed. */
void wire_qp_stop(struct qp *qp);

/* Whether packets to this address leave through the UDP port. */
bool wire_leads_to(const struct ibv_ah_attr *address);

/* Start a remote access to this process, which keeps its keys valid. NULL if out of memory. */
struct accessor *wire_access_begin(const struct qp *qp);
void wire_access_end(struct accessor *accessor);

/* The bytes of a gathered request, from @offset on. */
struct cursor wire_payload_from(struct request *request, uint32_t offset);

/* Add a packet to the batch, with the next bytes of @payload. */
void wire_add(struct qp *qp, const struct udp_route *to, const struct packet *packet,
              struct cursor *payload);

/* Add all the packets of a UC or UD request. Returns DONE, FAILED or BUSY. */
enum verdict wire_add_unreliable(struct request *request, const struct ibv_ah_attr *address);

/* An ACK or NAK. */
struct packet wire_acknowledgement(const struct qp *qp, uint8_t syndrome, uint32_t psn);

/* Send the batch. If it has packets, an ACK that is owed goes with them. */
void wire_flush(struct qp *qp);

/* Send the batch, and any ACK that is owed. */
void wire_send_ack(struct qp *qp);

#endif
