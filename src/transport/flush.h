/*
 * What a flush waits for, and the failures that keep a flush or a close from succeeding.
 *
 * A flush holds up later operations only until the earlier ones have reached the peer. It then
 * waits aside for the earlier quiet receives, whose messages may answer those later operations.
 *
 * An async send or put that fails alone leaves a hole in what the peer got, so every later flush
 * fails. A get, an atomic or a quiet receive leaves none, and counts only until its event is read.
 */
#ifndef VBI_FLUSH_H
#define VBI_FLUSH_H

#include "transport/conn.h"

/* Give a new flush or quiet receive its place among the others. */
void vbi_flush_list(struct vbi_op *op);

/* Take it out again, as it finishes. Gives the flush that waited only for it, or NULL. */
struct vbi_op *vbi_flush_unlist(struct vbi_op *op);

/* A step of pump.c's. */
int vbi_flush_step(struct vbi_conn *conn, struct vbi_op *op);

/* All that was sent before @flush has arrived. */
void vbi_flush_arrive(struct vbi_op *flush);

/* It has nothing left to wait for. */
void vbi_flush_finish(struct vbi_op *flush);

/* The async @op fails alone, with this thread's last failure; and later its event is read. */
void vbi_flush_note_failure(struct vbi_op *op, int code);
void vbi_flush_forget_failure(const struct vbi_op *op);

/* Fail if such an operation keeps a flush or a close of @conn from succeeding. */
int vbi_flush_check(struct vbi_conn *conn);

/* On closing, which cancels the quiet receives that these flushes would vouch for. */
void vbi_flush_cancel_behind_receives(struct vbi_conn *conn);

#endif
