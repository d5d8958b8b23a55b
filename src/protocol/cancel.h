/* Stopping operations before their end, and finding the async ones by their user pointer. */
#pragma once

#include "protocol/conn.h"

/*
 * Have @op finish with @code, now or once the card and the peer have let go of it. If it is too
 * late for that, @op runs to its end. Returns whether it may still finish with @code. Repeating the
 * call does no harm. vbi_worker_run() must follow.
 */
bool vbi_op_stop(struct vbi_op *op, int code);

/* The stopped @op can wait no longer: if it is a put list, leave its current piece unfinished. */
void vbi_op_cut_short(struct vbi_op *op);

/* vbi_op_stop() with VB_ECANCELED, for each async operation of @conn that carries @user. */
bool vbi_conn_cancel(struct vbi_conn *conn, const void *user);
