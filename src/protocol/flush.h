/*
 * What a flush waits for, and the failures that keep a flush or a close from succeeding.
 *
 * A flush holds up later operations only until the earlier ones have reached the peer. It then
 * waits aside for the earlier quiet receives, whose messages may answer those later operations.
 *
 * An async send or put that fails alone leaves a hole in what the peer got, so every later flush
 * fails. A get, an atomic or a quiet receive leaves none, and counts only until its event is read.
 */
#pragma once

#include "protocol/conn.h"

/* Called by progress.c for an operation that is due. */
int vbi_flush_step(struct vbi_op *op);

/* All that was sent before @flush has arrived. */
void vbi_flush_arrive(struct vbi_op *flush);

/* Finish the flushes that have nothing left to wait for. */
void vbi_flushes_finish(struct vbi_conn *conn);

/* Fail if an async operation that failed alone keeps a flush or a close from succeeding. */
int vbi_flush_check(struct vbi_conn *conn);

/* Closing cancels quiet receives, so cancel the flushes that wait for them. */
void vbi_flush_cancel_behind_receives(struct vbi_conn *conn);
