/*
 * A short way for the commonest requests: a SEND or RDMA WRITE on a reliable connection that has
 * just worked, into a slot or into memory that plain stores reach.
 *
 * It remembers the answers to the general way's questions (request.h), and checks only that they
 * still hold. It never fails: at the least doubt it declines, having changed nothing, and the
 * request takes the general way, which knows every error and how to word it.
 */
#ifndef FABRIC_ENGINE_FAST_PATH_H
#define FABRIC_ENGINE_FAST_PATH_H

#include "base/shared.h"

struct qp;

/* A key that has been checked. The answer holds while its record's generation stays the same. */
struct known_key {
    uint32_t key, generation;
    _Atomic uint32_t *current; /* NULL if none is known */
    uint64_t iova, length;
    char *view; /* where plain stores reach its first byte, or NULL */
};

struct fast_path {
    unsigned opcodes; /* a bit for each that may go this way; 0 until a request has been done */
    uint32_t max_bytes[2];        /* without and with IBV_SEND_INLINE */
    uint32_t rq, qpn;             /* for the slots */
    uint32_t slots_taken, streak; /* tell a stream from a dialogue */
    struct known_key local, receive, remote;
};

/* Call when a request has been done the general way, and so the link is good. */
void fast_path_open(struct qp *qp);

/*
 * Needs the lock, room in the send queue and no backlog. Returns whether it has done the request,
 * and then sets *@length.
 */
bool fast_path_send(struct qp *qp, const struct ibv_send_wr *wr, uint32_t *length);

#endif
