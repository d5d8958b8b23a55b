/* Messages that do not fit one frame; frame.h has the protocol. The steps are pump.c's. */
#ifndef VBI_LARGE_H
#define VBI_LARGE_H

#include "transport/conn.h"

/* A VBI_ANNOUNCE frame in an inbox. */
struct vbi_announcement {
    struct vbi_msg msg;       /* len is the whole message's */
    struct vbi_remote remote; /* key_count is 0 unless the sender offers its memory */
};

static inline bool vbi_wants_zero_copy(const struct vbi_conn *conn, const struct vbi_op *op)
{
    return op->mem && op->len >= conn->engine->tuning.zero_copy_bytes;
}

int vbi_announce_step(struct vbi_conn *conn, struct vbi_op *op);
int vbi_push_step(struct vbi_conn *conn, struct vbi_op *op);
int vbi_withdraw_step(struct vbi_conn *conn, struct vbi_op *op);
int vbi_fetch_step(struct vbi_conn *conn, struct vbi_op *op);
int vbi_answer_step(struct vbi_conn *conn, struct vbi_op *op);

/* Cancel a transfer of a stream that is given up. False if the card is at work on its buffer. */
bool vbi_large_recall(struct vbi_op *op);

/* Parse a frame into a message for the inbox. NULL if that ended the connection. */
struct vbi_msg *vbi_announcement_read(struct vbi_conn *conn, const struct vbi_msg *frame);

/* Start receiving an announced message into @op. The caller pumps. */
void vbi_large_receive(struct vbi_op *op, const struct vbi_msg *announced);

/* Pull an announced message into @into, or decline it if that is NULL. The caller pumps. */
int vbi_large_answer(struct vbi_conn *conn, const struct vbi_msg *announced, struct vbi_msg *into);

/* VBI_DATA; and VBI_PULL, VBI_TAKEN or VBI_DECLINED. */
void vbi_large_on_data(struct vbi_stream *stream, const struct vbi_msg *frame);
void vbi_large_on_answer(struct vbi_conn *conn, const struct vbi_msg *frame);

#endif
