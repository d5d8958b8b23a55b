/*
 * The shared half of a queue pair. Its whole state is one word, which the owner changes with
 * ibv_modify_qp and a peer by breaking the rules:
 *
 *     63        40 39      24 23       8 7     0
 *     |  number   |   life   |  version | state |
 *
 * The version counts changes, so an equal word means that nothing need be looked up again. A life
 * ends in ERR, in RESET or with the queue pair, and nothing is delivered from one life to the next.
 */
#ifndef FABRIC_QUEUES_RECORD_H
#define FABRIC_QUEUES_RECORD_H

#include "shared/references.h"

#define STATE_GONE IBV_QPS_UNKNOWN

enum {
    TYPE_XRC_SRQ = 0x80, /* beside enum ibv_qp_type */
    MASK_24 = 0xffffff,  /* queue pair numbers and PSNs */
    MULTICAST_QPN = 0xffffff
};

/* What peers have done to a queue pair. */
enum mark {
    MARK_RECEIVED = 1 << 0,
    MARK_RECEIVED_IN_RTR = 1 << 1,
    MARK_ACCESS_ERROR = 1 << 2,
    MARK_REQUEST_ERROR = 1 << 3,
    MARK_FATAL = 1 << 4
};

/* What ibv_modify_qp sets. */
struct settings {
    struct ibv_ah_attr address;
    uint32_t qkey, sq_psn, rq_psn, dest_qpn;
    uint16_t pkey_index;
    uint16_t iwarp_peer; /* a port's index */
    uint8_t port, access, mtu;
    uint8_t timeout, retry_cnt, rnr_retry, min_rnr_timer;
    uint8_t max_rd_atomic, max_dest_rd_atomic;
    bool iwarp_accepted;
};

/* What is fixed when it is created. */
struct identity {
    uint32_t type, device, rq, cq;
    uint64_t pd, receive_pd, xrcd;
};

static inline enum ibv_qp_state status_state(uint64_t status)
{
    return status & 0xff;
}

static inline uint32_t status_number(uint64_t status)
{
    return status >> 40;
}

/* The number and the life together. */
static inline uint64_t status_generation(uint64_t status)
{
    return status >> 24;
}

static inline bool state_receives(enum ibv_qp_state state)
{
    return state >= IBV_QPS_RTR && state <= IBV_QPS_SQE;
}

static inline uint32_t mtu_bytes(enum ibv_mtu mtu)
{
    return 128U << mtu;
}

static inline uint32_t count_packets(uint32_t length, enum ibv_mtu mtu)
{
    return length ? ((length - 1) >> (7 + mtu)) + 1 : 1;
}

const char *state_name(enum ibv_qp_state state);
const char *type_name(unsigned type);

/* In RESET, with a number that has not been in use lately; or NULL. */
struct qp_record *record_create(const struct identity *identity);
void record_destroy(struct qp_record *record);

/* End the life in a record that this process has taken over from a dead one. */
void record_clear(struct qp_record *record);

/* The record of a number and its status, or NULL if it is gone or its process has died. */
struct qp_record *record_find(uint32_t number, uint64_t *status);

/* Change the state, unless the status is no longer @from. */
bool record_move(struct qp_record *record, uint64_t from, enum ibv_qp_state state);

/* Move to ERR, unless the life of @status has ended, and tell whoever holds the queue pair. */
void record_fail(struct qp_record *record, uint64_t status, unsigned marks);

/* Add marks, and tell whoever holds the queue pair. */
void record_mark(struct qp_record *record, unsigned marks);

/* Fields are whole but need not be of one version: check the status afterwards. */
void record_load(struct qp_record *record, struct settings *settings);
void record_store(struct qp_record *record, const struct settings *settings);

/* Tagged with the life, so that a sender from an earlier one cannot upset it. */
static inline void record_expect_psn(struct qp_record *record, uint64_t status, uint32_t psn)
{
    WRITE_ONCE(record->expected_psn, status_generation(status) << 24 | (psn & MASK_24));
}

/* The name under which processes hold an XRC receive QP. */
static inline struct reference_name record_reference_name(struct qp_record *record)
{
    return (struct reference_name){{record->xrcd}};
}

/* Give an XRC receive QP to a living process that holds it. Returns whether there is one. */
bool record_find_new_owner(struct qp_record *record);

#endif
