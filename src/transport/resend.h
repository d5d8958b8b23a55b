/*
 * What becomes of the works that stopped links give back.
 *
 * A frame is sent again unless the peer has it. A get starts again, and an atomic is in doubt.
 *
 * A put is repeated only if its card had not acknowledged it and nothing later can have told the
 * peer of it, for the peer may have overwritten it since. Every put is signalled, so the first is
 * known. Only a message or a notification can tell: atomics wait for earlier puts to be
 * acknowledged, and a get has no effect until it completes, which acknowledges them too.
 */
#ifndef VBI_RESEND_H
#define VBI_RESEND_H

#include "transport/conn.h"

/* What fails on this many links in a row is itself the cause. */
enum {
    VBI_ATTEMPTS_MAX = 16
};

int vbi_fail_for_good(const struct vbi_conn *conn);

/* From a stopped send queue. */
void vbi_conn_take_back(struct vbi_conn *conn, struct vbi_work *work);

/* Its works up to @position had succeeded before it stopped. */
void vbi_conns_hear_late_completion(const struct vbi_sq *sq, uint32_t position);

/* The peer expects frame @expected next: settle what is not to be sent again. */
void vbi_conn_resume(struct vbi_conn *conn, uint32_t expected);

/* Post the rest. VB_EAGAIN if some must wait. */
int vbi_resend_step(struct vbi_conn *conn);

/* The user's stream has failed: drop its works, and leave its operations to the caller. */
void vbi_resend_drop_user_stream(struct vbi_conn *conn);

/* Drop the reads and binds of @op that stopped links gave back. */
void vbi_resend_drop_op(const struct vbi_op *op);

#endif
