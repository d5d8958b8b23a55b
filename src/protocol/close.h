/* The ways in which a connection ends. */
#pragma once

#include "protocol/conn.h"

/* Stop receiving, deliver what was sent, and then end. */
void vbi_conn_close(struct vbi_conn *conn);

/* Advance a closing connection. Once all is delivered, returns the code that ends it. */
int vbi_close_step(struct vbi_conn *conn);

/*
 * End it now, for the reason in this thread's last failure. Every open operation finishes with
 * @code, and messages that had arrived stay readable. @expected, if known, is the peer's next
 * frame.
 */
void vbi_conn_end(struct vbi_conn *conn, int code, const uint32_t *expected);

/*
 * Fail it for the program, likewise. One between ranks loses only the user's stream, at both ends,
 * so that collective operations go on.
 */
void vbi_conn_fail(struct vbi_conn *conn, int code);

/* The peer has aborted the user's stream. */
int vbi_conn_on_abort(struct vbi_conn *conn);

/* Cancel a stream's operations that have not begun, and drop its messages. */
void vbi_stream_abandon(struct vbi_stream *stream);

/* Drop the works of @op that stopped links have given back. False if there were none. */
bool vbi_op_drop_resends(struct vbi_op *op);

/* Cancel an operation that has begun. False if the card still needs its buffer. */
bool vbi_op_recall(struct vbi_op *op);
