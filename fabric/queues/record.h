/*
 * The shared half of a queue pair. Its state is one word, the status, which the owner changes with
 * ibv_modify_qp and a peer by causing an error:
 *
 *     63        40 39        24 23       8 7     0
 *     |  number   | generation |  version | state |
 *
 * The version counts changes, so a cached path is valid while the word is equal. The generation
 * advances on ERR, RESET and destruction. Nothing sent to one generation is delivered to the next.
 */
#ifndef FABRIC_QUEUES_RECORD_H
#define FABRIC_QUEUES_RECORD_H

#include "shared/references.h"

#define STATE_GONE IBV_QPS_UNKNOWN

enum {
    TYPE_XRC_SRQ = 0x80, /* extends enum ibv_qp_type */
    MASK_24 = 0xffffff,  /* queue pair numbers and PSNs */
    MULTICAST_QPN = 0xffffff
};

/* Flags that peers set on a queue pair. The owner turns most into asynchronous events. */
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

/* The generation, with the queue pair's number above it. */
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

/* In RESET, with a number that has not been in use lately; or NULL. Needs the control lock. */
struct qp_record *record_create(const struct identity *identity);
void record_destroy(struct qp_record *record);

/*
 * With --wire, a process claims adjacent records in blocks, so that the kernel can steer packets by
 * a short list of them. Have @notify called for each new block, before any of it is used.
 */
void record_on_new_block(void (*notify)(void));

/* Mark the queue pair as destroyed, and move its traffic counts to its ports. */
void record_clear(struct qp_record *record);

/* The record of a number and its status, or NULL if it is gone or its process has died. */
struct qp_record *record_find(uint32_t number, uint64_t *status);

/* Change the state, unless the status is no longer @from. */
bool record_move(struct qp_record *record, uint64_t from, enum ibv_qp_state state);

/* Move to ERR, unless the generation of @status has ended. Notify the processes that use it. */
void record_fail(struct qp_record *record, uint64_t status, unsigned marks);

/* Add marks, and notify the processes that use the queue pair. */
void record_mark(struct qp_record *record, unsigned marks);

/* This may mix fields of two versions, so check afterwards that the status is unchanged. */
void record_load(struct qp_record *record, struct settings *settings);
void record_store(struct qp_record *record, const struct settings *settings);

/* The PSN is tagged with the generation, so a late store by an earlier sender is ignored. */
static inline void record_expect_psn(struct qp_record *record, uint64_t status, uint32_t psn)
{
    WRITE_ONCE(record->expected_psn, status_generation(status) << 24 | (psn & MASK_24));
}

/* The name of the references to an XRC receive QP. */
static inline struct reference_name record_reference_name(struct qp_record *record)
{
    return (struct reference_name){{record->xrcd}};
}

/* Give an XRC receive QP to a living process that has it open. Returns whether there is one. */
bool record_find_new_owner(struct qp_record *record);

#endif
