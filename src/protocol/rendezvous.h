/*
 * Messages that wait at their sender until the receiver has a buffer for them. Each end that has
 * registered its buffer saves its own copy.
 *
 *   both registered             the receiver registered        otherwise
 *   RTS(length, keys) -->       RTS(length) -->                RTS(length) -->
 *     <-- RDMA reads, striped     <-- CTS(range, keys)           <-- CTS(range)
 *     <-- FIN                   RDMA writes -->                DATA, DATA, ... -->
 *                               DATA, empty -->
 *
 * A registered sender's DATA goes straight from its buffer. Keys open only one piece of memory, so
 * a sender with a list offers none, and a receiver with a list asks for one range after another.
 * The same goes for a buffer that is longer than a card can register at once.
 *
 * Unless both are registered, a long message on several rails goes as slices.h says. In a stream,
 * copy_costs.h may have an end copy though it is registered, or register so as not to copy.
 *
 * Each key works on one link only. Once the links have changed, what is left travels in DATA.
 */
#pragma once

#include "protocol/eager.h"

/* An RTS in an unexpected queue. */
struct vbi_rts {
    struct vbi_msg msg; /* len is the whole message's */
    uint8_t flags;
    struct vbi_remote remote;
};

static inline bool vbi_wants_zero_copy(const struct vbi_op *op)
{
    return op->len >= op->conn->worker->tuning.zero_copy_bytes && vbi_op_registration(op) &&
           (op->mem || op->len > vbi_eager_max(op->conn));
}

/* Steps of progress.c: the sender's, the receiver's, and one for both. */
int vbi_rts_step(struct vbi_op *op);
int vbi_data_step(struct vbi_op *op);
int vbi_slices_step(struct vbi_op *op);
int vbi_declined_step(struct vbi_op *op);
int vbi_read_step(struct vbi_op *op);
int vbi_cts_step(struct vbi_op *op);
int vbi_answer_step(struct vbi_op *op);
int vbi_invalidate_step(struct vbi_op *op);

/*
 * End a stopped send that has bound windows, and has yet to send its RTS. A bind may still be in
 * flight, and only the completion of an invalidation behind it shows that the window can be freed.
 */
void vbi_rts_withdraw(struct vbi_op *op);

/* Make a message for the unexpected queue from a VBI_RTS frame. */
int vbi_rts_read(const struct vbi_msg *frame, struct vbi_msg **rts);

/* Start receiving that message into @op; or into the message @into, or declining it if NULL. */
void vbi_rendezvous_receive(struct vbi_op *op, const struct vbi_msg *rts);
int vbi_rendezvous_answer(const struct vbi_msg *rts, struct vbi_msg *into);

/* VBI_DATA; and VBI_CTS, VBI_FIN or VBI_DECLINE. */
int vbi_on_data(struct vbi_conn *conn, const struct vbi_msg *frame);
int vbi_on_answer(struct vbi_conn *conn, const struct vbi_msg *frame);
